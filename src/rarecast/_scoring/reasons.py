"""Each row's strongest columns, with their values and their effects on the log-odds."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.time.zones import clock_of
from rarecast._features.text.scorer import TextScorer
from rarecast._scoring.words import strongest_words

_ROUNDING = 1e-12  # a smaller contribution is what is left of terms that cancel
FEATURE_DIGITS, SHORT_DIGITS = 6, 3  # shown of a history feature, and of a time in a short unit
SHORT_UNITS = {"h": 24, "min": 24 * 60, "s": 24 * 60 * 60}  # how many a day has


def reason_names(count: int) -> list[str]:
    """Return the names of the columns that hold this many reasons."""
    return [f"reason_{k + 1}{part}" for k in range(count) for part in ("", "_value", "_effect")]


def with_local_times(frame: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
    """Put the frame's dates on their local clocks, as a reason shows them."""
    shown = frame.to_dict()
    for column in (column for column in columns if column.zones and column.name in shown):
        ticks = shown[column.name].to_physical()
        offsets = pl.Series(clock_of(column.zones).offset(ticks.to_numpy()).astype(np.int64))
        shown[column.name] = (ticks + offsets).cast(pl.Datetime("us"))
    return pl.DataFrame(shown)


def strongest(
    frame: pl.DataFrame,
    effects: Floats,
    count: int,
    scorers: Sequence[TextScorer | None],
    own_inputs: int,
    in_days: Collection[str] = (),
) -> list[pl.Series]:
    """Pick the largest effects of either sign; among equals, the earlier column.

    ``effects`` has a column for each of the frame's first columns, and so has ``scorers``. The
    columns after the first ``own_inputs`` are history features, of which those named ``in_days``
    are lengths of time.
    """
    rows, width = effects.shape
    chosen = largest(effects, count)
    names = pl.Series(frame.columns[:width], dtype=pl.String)
    # Only the chosen cells are turned into text, column by column, and then put back in order.
    order = np.argsort(chosen.astype(np.min_scalar_type(width)), axis=None, kind="stable")
    bounds = np.searchsorted(chosen.ravel()[order], np.arange(1, width))
    shown = [names.clear()]
    for column, cells in enumerate(np.split(order, bounds)):
        if not len(cells):
            continue
        values, scorer = frame.to_series(column).alias("").gather(cells // count), scorers[column]
        if names[column] in in_days:
            values = _length_of_time(values)
        elif column >= own_inputs:  # history features have only single precision
            values = values.round_sig_figs(FEATURE_DIGITS)
        shown.append(
            _words(scorer, values, effects[cells // count, column])
            if scorer
            else cells_as_text(values)
        )
    texts = pl.concat(shown)
    positions = np.empty((rows, count), np.int64)
    positions.ravel()[order] = np.arange(len(order))
    sizes = np.take_along_axis(effects, chosen, axis=1)
    columns = [
        column
        for k in range(count)
        for column in (
            names.gather(chosen[:, k]),
            texts.gather(positions[:, k]),
            pl.Series(sizes[:, k]),
        )
    ]
    return [column.alias(name) for column, name in zip(columns, reason_names(count), strict=True)]


def most_adverse(
    frame: pl.DataFrame,
    contributions: Floats,
    count: int,
    scorers: Sequence[TextScorer | None],
    in_days: Collection[str] = (),
) -> list[pl.Series]:
    """Pick the largest contributions that raise the risk, and give null where there are fewer."""
    raising = np.where(contributions > _ROUNDING, contributions, 0.0)
    columns = strongest(frame, raising, count, scorers, frame.width, in_days)
    is_absent = [effect == 0 for effect in columns[2::3]]
    return [column.set(is_absent[index // 3], None) for index, column in enumerate(columns)]


def largest(effects: Floats, count: int) -> Ints:
    """Return the columns of each row's largest effects. For a few, this is quicker than a sort."""
    sizes, rows = np.abs(effects, order="C"), np.arange(len(effects))
    chosen = np.empty((len(effects), count), np.int64)
    for k in range(count):
        chosen[:, k] = sizes.argmax(axis=1)
        sizes[rows, chosen[:, k]] = -1
    return chosen


def _words(scorer: TextScorer, texts: pl.Series, effects: Floats) -> pl.Series:
    words = strongest_words(scorer, texts.to_list(), effects >= 0)
    return pl.Series(words, dtype=pl.String)


def _length_of_time(days: pl.Series) -> pl.Series:
    """Write a day or more as a plain number of days, and less in a unit that suits it."""
    shown, is_short = cells_as_text(days.round_sig_figs(FEATURE_DIGITS)), (days > 0) & (days < 1)
    for unit, in_a_day in SHORT_UNITS.items():
        length = (days * in_a_day).round_sig_figs(SHORT_DIGITS)
        shown = (cells_as_text(length) + f" {unit}").zip_with(is_short.fill_null(False), shown)
        is_short &= length < 1
    return shown


def cells_as_text(values: pl.Series) -> pl.Series:
    """Write values as a reason shows them."""
    if values.dtype == pl.Float64:
        return values.cast(pl.String).str.strip_suffix(".0")
    if values.dtype == pl.Datetime:
        return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return values.cast(pl.String)


def contribution_frame(names: Sequence[str], baseline: float, values: Floats) -> pl.DataFrame:
    """Lay out what `FrozenModel.contributions` returns. A row of NaN has no score."""
    columns = dict(zip(names, values.T, strict=True))
    name = "baseline"
    while name in columns:
        name += "_"
    columns[name] = np.where(np.isnan(values[:, 0]), np.nan, baseline)
    return pl.DataFrame([pl.Series(*column, nan_to_null=True) for column in columns.items()])
