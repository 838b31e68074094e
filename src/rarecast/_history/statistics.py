"""Computing the history features of some entities, given all of their rows.

One sort by entity and time, cumulative sums and binary searches give every statistic. The sums are
of integers, so a value does not depend on the order of the rows, or on any row outside its window.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.hashing import hash_pairs
from rarecast._core.time.duration import DAY
from rarecast._history.rows import COUNTS, EVENT, OUTPUT, TIME, key_of, known_events
from rarecast._history.spec import OF_CATEGORIES, OF_LABELS, HistoryFeature, HistorySpec

Values = NDArray[np.float32]

# Numbers are summed in 128-bit fixed point, with room for 2**29 rows of the largest number.
RESOLUTION, LARGEST = 2.0**-40, 2.0**57


def compute_features(
    spec: HistorySpec, features: Sequence[HistoryFeature], rows: pl.DataFrame
) -> tuple[Ints, Values]:
    """Return the wanted rows' output positions, and an array of features by wanted rows.

    The features are all of one entity column.
    """
    past = _EntityPast(spec, rows, key_of(features[0].entity))
    values = np.empty((len(features), past.wanted.height), np.float32)
    with np.errstate(all="ignore"):
        for row, feature in zip(values, features, strict=True):
            row[:] = past.value(feature)
    values[np.isinf(values)] = np.nan
    return past.wanted[OUTPUT].to_numpy().astype(np.int64), values


def _sort_key(owner: pl.Series, times: Floats) -> pl.Series:
    """Combine a 64-bit key and a time into one integer that sorts by both."""
    bits = (times + 0.0).view(np.int64)  # adding 0 turns -0 into 0
    in_order = pl.Series(bits ^ ((bits >> 63) & np.int64(2**63 - 1)))
    return owner.cast(pl.Int128) * pl.Series([2**64], dtype=pl.Int128) + in_order


class _SortedRows:
    """The rows that count as history, sorted by key and time, and searched for the wanted rows."""

    def __init__(self, rows: pl.DataFrame, key: pl.Series, wanted: pl.Series | None = None) -> None:
        counted = rows.filter(COUNTS)
        keys = _sort_key(key.filter(rows[COUNTS]), counted[TIME].to_numpy())
        order = keys.arg_sort()
        self.rows, self._keys = counted[order], keys.gather(order)
        self._owner = key.filter(rows[OUTPUT].is_not_null()) if wanted is None else wanted
        self._times = np.append(self.rows[TIME].to_numpy(), np.nan)

    def first_at(self, times: Floats) -> Ints:
        """Return, for each wanted row, the index of its key's first row at or after a time."""
        indices = self._keys.search_sorted(_sort_key(self._owner, times), "left")
        return indices.to_numpy().astype(np.int64)

    def time_of_last(self, start: Ints, end: Ints) -> Floats:
        """Return the time of the last row of each range, or NaN if the range is empty."""
        return np.where(end > start, self._times[end - 1], np.nan)


class RunningSum:
    """Exact sums of any ranges of a column of integers or booleans. A null counts as 0."""

    def __init__(self, values: pl.Series) -> None:
        values = values.cast(pl.Int64) if values.dtype == pl.Boolean else values
        self._before = pl.concat([values.clear(1), values], rechunk=True).fill_null(0).cum_sum()

    def of(self, start: Ints, end: Ints) -> Floats:
        """Return the sum of each range."""
        return (self._before.gather(end) - self._before.gather(start)).cast(pl.Float64).to_numpy()

    def of_one(self, start: int, end: int) -> float:
        """Return the sum of one range."""
        return float(self._before[end] - self._before[start])


class _EntityPast:
    """The statistics of each wanted row's past. A range is of sorted rows, without its end."""

    def __init__(self, spec: HistorySpec, rows: pl.DataFrame, entity: str) -> None:
        self._entity, self._unit = entity, DAY if spec.time.kind == "date" else 1.0
        self._delay = spec.delay
        self._all = rows[_sort_key(rows[entity], rows[TIME].to_numpy()).arg_sort()]
        self.wanted = self._all.filter(pl.col(OUTPUT).is_not_null())
        self._now = self.wanted[TIME].to_numpy()
        self._past = _SortedRows(self._all, self._all[entity])
        self._end = self._past.first_at(self._now)
        self._starts: dict[float, Ints] = {}
        self._totals: dict[str, tuple[RunningSum, RunningSum]] = {}

    def value(self, feature: HistoryFeature) -> Floats:
        """Return one feature of every wanted row."""
        if feature.statistic in OF_LABELS:
            return self._of_labels(feature)
        start = self._start(feature.window)
        if feature.column is not None:
            of_column = self._of_category if feature.statistic in OF_CATEGORIES else self._of_number
            return of_column(feature, key_of(feature.column), start)
        if feature.statistic == "count":
            return (self._end - start).astype(np.float64)
        return self._since(self._past.time_of_last(start, self._end))

    def _since(self, times: Floats) -> Floats:
        return np.asarray((self._now - times) / self._unit)

    def _start(self, window: float) -> Ints:
        if window not in self._starts:
            self._starts[window] = self._past.first_at(self._now - window)
        return self._starts[window]

    def _of_number(self, feature: HistoryFeature, key: str, start: Ints) -> Floats:
        if key not in self._totals:
            fixed = fixed_point(self._past.rows[key])
            self._totals[key] = RunningSum(fixed), RunningSum(fixed.is_not_null())
        total, count = self._totals[key]

        def mean(start: Ints) -> Floats:
            return total.of(start, self._end) * RESOLUTION / count.of(start, self._end)

        match feature.statistic:
            case "sum":
                return total.of(start, self._end) * RESOLUTION
            case "mean":
                return mean(start)
            case "trend":
                return mean(self._start(feature.recent)) / mean(start)
            case "change":  # from the mean of the rows that share the last time
                last = self._past.time_of_last(start, self._end)
                start = self._past.first_at(np.where(np.isnan(last), self._now, last))
        current: Floats = fixed_point(self.wanted[key]).cast(pl.Float64).to_numpy() * RESOLUTION
        return current / mean(start) if feature.statistic == "ratio" else current - mean(start)

    def _of_category(self, feature: HistoryFeature, key: str, start: Ints) -> Floats:
        entities, categories = self._all[self._entity], self._all[key].fill_null(0)
        alike = _SortedRows(
            self._all, pl.Series(hash_pairs(entities.to_numpy(), categories.to_numpy()))
        )
        first, end = alike.first_at(self._now - feature.window), alike.first_at(self._now)
        if feature.statistic == "share":
            return (end - first) / (self._end - start)
        last = self._past.time_of_last(start, self._end)
        return np.where(np.isnan(last), np.nan, alike.time_of_last(first, end) != last)

    def _of_labels(self, feature: HistoryFeature) -> Floats:
        first = self._known_until - feature.window
        start, end = self._past.first_at(first), self._past.first_at(self._known_before)
        labelled = RunningSum(self._past.rows[EVENT].is_not_null())
        events = self._events.first_at(first), self._events.first_at(self._known_before)
        if feature.statistic == "event_rate":
            rows = labelled.of(start, end)
            return (events[1] - events[0] + feature.prior_events) / (rows + feature.prior_rows)
        last = self._events.time_of_last(*events)
        if feature.statistic == "event_recency":
            return self._since(last)
        after = self._past.first_at(np.nextafter(np.nan_to_num(last), np.inf))
        return np.where(np.isnan(last), np.nan, labelled.of(after, end))

    @cached_property
    def _events(self) -> _SortedRows:
        events = known_events(self._all)
        return _SortedRows(events, events[self._entity], self.wanted[self._entity])

    @cached_property
    def _known_until(self) -> Floats:
        return self._delay.before(self._now)

    @cached_property
    def _known_before(self) -> Floats:
        """The time before which labels are known: old enough, and strictly earlier."""
        return np.asarray(np.minimum(np.nextafter(self._known_until, np.inf), self._now))


def fixed_point(numbers: pl.Series) -> pl.Series:
    """Scale numbers to integers. A number that is too large, or infinite, becomes missing."""
    usable = pl.select(pl.when(numbers.abs() < LARGEST).then(numbers)).to_series()
    return (usable / RESOLUTION).round().cast(pl.Int128)
