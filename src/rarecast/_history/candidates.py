"""The history features to try on a table, in windows that suit the gaps between its rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR, MINUTE, SECOND
from rarecast._core.time.span import TimeRange
from rarecast._history.extension import partitions
from rarecast._history.rows import TIME, key_of
from rarecast._history.spec import HistoryFeature, HistorySpec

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
_ROWS_FOR_GAPS = 250_000
_PRIOR_ROWS = 2.0
_FEW_ROWS = 0.01


def candidates(
    spec: HistorySpec,
    rows: pl.DataFrame,
    entities: Sequence[Column],
    columns: Sequence[Column],
    event_rate: float,
) -> list[HistoryFeature]:
    """Return the features of each entity that recurs, on the given numbers and categories."""
    features = []
    for entity in entities:
        if not (windows := _windows(rows, entity, spec.time)):
            continue
        of = partial(HistoryFeature.of, entity=entity, window=windows[-1], time=spec.time)
        features += [of("recency"), *(of("count", window=window) for window in windows)]
        for column in (other for other in columns if other != entity):
            features += _of_column(partial(of, column=column), rows[key_of(column)], windows)
        if spec.knows_labels:
            prior = _PRIOR_ROWS * event_rate, _PRIOR_ROWS
            features += [of("event_rate", window=window, prior=prior) for window in windows]
            features += [of("event_recency"), of("rows_since_event")]
    return list(dict.fromkeys(features))


def _of_column(
    of: Callable[..., HistoryFeature], values: pl.Series, windows: Sequence[float]
) -> list[HistoryFeature]:
    if not values.dtype.is_float():
        return [of("share"), of("changed")]
    middle = windows[len(windows) // 2]
    features = [of("change"), of("sum", window=windows[0]), of("mean", window=middle)]
    if (values <= 0).sum() > _FEW_ROWS * len(values):  # a ratio would have no meaning
        return [*features, of("deviation", window=middle), of("deviation")]
    trends = [of("trend", recent=window) for window in windows[-2::-2][:_MAX_TRENDS]]
    return [*features, of("ratio", window=middle), of("ratio"), *trends]


def _windows(rows: pl.DataFrame, entity: Column, time: Column) -> list[float]:
    """Spread windows geometrically, from an entity's short gaps to the span of the table."""
    sampled = next(
        filter(len, partitions(rows, entity, -(-rows.height // _ROWS_FOR_GAPS))), rows.clear()
    )
    key = key_of(entity)
    gaps = sampled.sort(key, TIME).select(
        pl.when(pl.col(key) == pl.col(key).shift()).then(pl.col(TIME).diff())
    )
    positive = gaps.to_series().filter(gaps.to_series() > 0).to_numpy()
    if not len(positive):
        return []
    usual = _DATE_WINDOWS if time.kind == "date" else _NUMBER_WINDOWS
    shortest = usual.searchsorted(np.quantile(positive, _SHORT_GAPS)).clip(max=len(usual) - 1)
    span = TimeRange.of(rows[TIME].to_numpy(), time)
    longest = max(shortest, usual.searchsorted(span.length, "right") - 1)
    steps = np.linspace(shortest, longest, _MAX_WINDOWS).round().astype(int)
    return [float(usual[step]) for step in np.unique(steps)]
