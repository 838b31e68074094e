"""The history features to try on a table, in windows that suit the gaps between its rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR, MINUTE, SECOND
from rarecast._core.time.span import TimeRange
from rarecast._history.partitions import bucket_of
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

Make = Callable[..., HistoryFeature]


def own_candidates(
    spec: HistorySpec,
    rows: pl.DataFrame,
    entities: Sequence[Column],
    columns: Sequence[Column],
    of_earlier_rows: Sequence[Column],
    event_rate: float,
) -> list[HistoryFeature]:
    """Return the features of each entity that recurs.

    A row's own ``columns`` are compared with their past. The labelled rows have no value in the
    numbers ``of_earlier_rows``, so those are only summarised.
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
        for column in of_earlier_rows:
            features += _summaries(partial(of, column=column), windows[len(windows) // 2 :])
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
    numbers: Sequence[Column],
    levels: Mapping[Column, Sequence[str]],
) -> list[HistoryFeature]:
    """Return the features of a related table.

    ``waits`` are the times since some rows' last related rows, and ``longest`` is the most past
    that any row has. ``levels`` are the common values of its categories and its flags.
    """
    short, usual = np.quantile(waits, [_SHORT_WAITS, 0.5])
    windows = _windows(short, longest, time)
    if windows[-1] < usual:  # as where the table is one snapshot
        windows = _windows(usual, usual, time)
    filled = [window for window in windows if window >= usual]  # most of these have a row
    of = partial(
        HistoryFeature.of, entity=related.on, window=windows[-1], time=time, table=related.name
    )
    features = [of("recency"), *(of("count", window=window) for window in windows)]
    for column in numbers:
        features += _summaries(partial(of, column=column), filled)
    for column, values in levels.items():
        for of_level in (partial(of, column=column, level=level) for level in values):
            counts = (of_level("count", window=window) for window in _spread(windows, 4))
            features += [of_level("recency"), of_level("fraction"), *counts]
    return list(dict.fromkeys(features))


def _comparisons(of: Make, values: pl.Series, windows: Sequence[float]) -> list[HistoryFeature]:
    if not values.dtype.is_float():
        return [of("share"), of("changed")]
    middle = windows[len(windows) // 2]
    features = [of("change"), of("sum", window=windows[0]), of("mean", window=middle)]
    if (values <= 0).sum() > _FEW_ROWS * len(values):  # a ratio would have no meaning
        return [*features, of("deviation", window=middle), of("deviation")]
    trends = [of("trend", recent=window) for window in windows[-2::-2][:_MAX_TRENDS]]
    return [*features, of("ratio", window=middle), of("ratio"), *trends]


def _summaries(of: Make, windows: Sequence[float]) -> list[HistoryFeature]:
    three = _spread(windows, 3)
    totals = (of(statistic, window=window) for statistic in ("mean", "sum") for window in three)
    middle = three[len(three) // 2]
    return [of("last"), *totals, of("min", window=middle), of("max", window=middle)]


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
