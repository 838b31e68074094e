"""The history features to try on a table, in windows that suit the gaps between its rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR, MINUTE, SECOND
from rarecast._core.time.span import TimeRange
from rarecast._history.partitions import bucket_of
from rarecast._history.related.outline import common_levels
from rarecast._history.rows import TIME, key_of
from rarecast._history.spec import HistorySpec, RelatedSpec
from rarecast._history.statistics import HistoryFeature

# Windows are rounded to lengths that people use.
_DATE_WINDOWS = np.array(
    [
        *(SECOND * n for n in (1, 10)),
        *(MINUTE * n for n in (1, 10)),
        *(HOUR * n for n in (1, 6)),
        *(DAY * n for n in (1, 3, 7, 14, 30, 60, 90, 180)),
        *(365 * DAY * n for n in (1, 2, 3, 5, 10, 20, 50)),
    ]
)
_NUMBER_WINDOWS = np.array([float(f"{n}e{power}") for power in range(-9, 19) for n in (1, 2, 5)])
_MAX_WINDOWS, _MAX_TRENDS = 7, 2
_SHORT_GAPS = 0.1  # the quantile of the gaps that the shortest window covers
_SHORT_WAITS = 0.02  # the same, of the times since a row's last related row
_ROWS_FOR_GAPS = 250_000
_PRIOR_ROWS = 2.0
_FEW_ROWS, _FEW_PERIODS = 0.01, 6
_MAX_NUMBERS, _MAX_CATEGORIES, _MAX_LEVELS = 40, 8, 8  # of the columns that are summarised

Make = Callable[..., HistoryFeature]


class Summarised(NamedTuple):
    """The columns of earlier rows to summarise: numbers, and the levels to count."""

    numbers: Sequence[Column]
    levels: Mapping[Column, Sequence[str]]

    @classmethod
    def of(cls, columns: Sequence[Column], sample: pl.DataFrame) -> "Summarised":
        """Choose from an outline's sample. A number that is 0 or 1 is a flag, with one level."""
        numbers = [column for column in columns if column.kind == "number"][:_MAX_NUMBERS]
        categories = (column for column in columns if column.kind == "category")
        common = [
            (c, levels) for c in categories if (levels := common_levels(sample, c, _MAX_LEVELS))
        ]
        flags = {
            column: ["true" if column.boolean else "1"]
            for column in numbers
            if set(sample[key_of(column)].drop_nulls().unique()) == {0, 1}
        }
        return cls([c for c in numbers if c not in flags], dict(common[:_MAX_CATEGORIES]) | flags)


def own_candidates(
    spec: HistorySpec,
    rows: pl.DataFrame,
    entities: Sequence[Column],
    columns: Sequence[Column],
    of_earlier_rows: Summarised,
    event_rate: float,
) -> list[HistoryFeature]:
    """Return the features of each entity that recurs.

    A row's own ``columns`` are compared with their past. The labelled rows have no value in the
    columns ``of_earlier_rows``, so those are only summarised.
    """
    features, span = [], TimeRange.of(rows[TIME].to_numpy(), spec.time)
    for entity in entities:
        if not len(gaps := _gaps(rows, entity)):
            continue
        windows = _windows(float(np.quantile(gaps, _SHORT_GAPS)), span.length, spec.time)
        of = partial(HistoryFeature.of, entity=entity, window=windows[-1], time=spec.time)
        features += [of("recency"), *(of("count", window=window) for window in windows)]
        for column in (other for other in columns if other != entity):
            features += _comparisons(partial(of, column=column), rows[key_of(column)], windows)
        features += _summaries(of, of_earlier_rows, windows, windows[len(windows) // 2])
        if spec.knows_labels:
            prior = _PRIOR_ROWS * event_rate, _PRIOR_ROWS
            if span.length < _FEW_PERIODS * np.median(gaps):
                # In a short panel, each period to come adds much to what a rate knows.
                windows[-1] = _windows(2 * span.length, 0, spec.time)[0]
            features += [of("event_rate", window=window, prior=prior) for window in windows]
            features += [of("event_recency"), of("rows_since_event")]
    return list(dict.fromkeys(features))


def related_candidates(
    related: RelatedSpec,
    time: Column,
    waits: Floats,
    longest: float,
    columns: Summarised,
) -> list[HistoryFeature]:
    """Return the features of a related table.

    ``waits`` are the times since some rows' last related rows, and ``longest`` is the most past
    that any row has.
    """
    short, usual = np.quantile(waits, [_SHORT_WAITS, 0.5])
    windows = _windows(short, longest, time)
    if windows[-1] < usual:  # as where the table is one snapshot
        windows = _windows(usual, usual, time)
    of = partial(
        HistoryFeature.of, entity=related.on, window=windows[-1], time=time, table=related.name
    )
    features = [of("recency"), *(of("count", window=window) for window in windows)]
    return list(dict.fromkeys([*features, *_summaries(of, columns, windows, usual)]))


def _comparisons(of: Make, values: pl.Series, windows: Sequence[float]) -> list[HistoryFeature]:
    if not values.dtype.is_float():
        return [of("share"), of("changed")]
    middle = windows[len(windows) // 2]
    features = [of("change"), of("sum", window=windows[0]), of("mean", window=middle)]
    if (values <= 0).sum() > _FEW_ROWS * len(values):  # a ratio would have no meaning
        return [*features, of("deviation", window=middle), of("deviation")]
    trends = [of("trend", recent=window) for window in windows[-2::-2][:_MAX_TRENDS]]
    return [*features, of("ratio", window=middle), of("ratio"), *trends]


def _summaries(
    of: Make, columns: Summarised, windows: Sequence[float], usual_wait: float
) -> Iterator[HistoryFeature]:
    """Summarise numbers in the windows that mostly have a row, and levels in short ones too."""
    filled = _spread([window for window in windows if window >= usual_wait], 3)
    for column in columns.numbers:
        yield of("last", column=column)
        for statistic, window in product(("mean", "sum"), filled):
            yield of(statistic, column=column, window=window)
        for statistic in ("min", "max"):
            yield of(statistic, column=column, window=filled[len(filled) // 2])
    for column, levels in columns.levels.items():
        for of_level in (partial(of, column=column, level=level) for level in levels):
            yield from (of_level("recency"), of_level("fraction"))
            yield from (of_level("count", window=window) for window in _spread(windows, 4))


def _spread(windows: Sequence[float], count: int) -> list[float]:
    steps = np.linspace(0, len(windows) - 1, count).round().astype(int)
    return [float(windows[step]) for step in np.unique(steps)]


def _gaps(rows: pl.DataFrame, entity: Column) -> Floats:
    """Return the times between the rows of a sample of the entities."""
    key = key_of(entity)
    bucket = bucket_of(key, -(-rows.height // _ROWS_FOR_GAPS))
    rows = rows.select(key, TIME).drop_nulls()
    gaps = (
        rows.filter(bucket == bucket.min())
        .sort(key, TIME)
        .select(pl.when(pl.col(key) == pl.col(key).shift()).then(pl.col(TIME).diff()))
        .to_series()
    )
    return gaps.filter(gaps > 0).to_numpy()


def _windows(shortest: float, longest: float, time: Column) -> list[float]:
    """Spread windows geometrically, from one that covers ``shortest`` to one within ``longest``."""
    usual = _DATE_WINDOWS if time.kind == "date" else _NUMBER_WINDOWS
    first = min(int(usual.searchsorted(shortest)), len(usual) - 1)
    last = max(first, int(usual.searchsorted(longest, "right")) - 1)
    return _spread(usual[first : last + 1].tolist(), _MAX_WINDOWS)
