"""One entity column's rows, sorted once, so that a few binary searches give a row's features.

`statistics` computes the same values, to the bit, for whole columns. It sorts the rows on every
call, which costs milliseconds however few they are.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import product
from math import inf, nan
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY
from rarecast._history.rows import EVENT, TIME, key_of, known_events
from rarecast._history.spec import OF_CATEGORIES, OF_LABELS, OF_NUMBERS, HistoryFeature, HistorySpec
from rarecast._history.statistics import LARGEST, RESOLUTION, RunningSum, Values, fixed_point


class EntityIndex:
    """The rows that have this entity and a time, sorted by key and time, with running sums."""

    def __init__(self, spec: HistorySpec, entity: Column, rows: pl.DataFrame) -> None:
        self.features = {
            j: feature for j, feature in enumerate(spec.features) if feature.entity == entity
        }
        self.delay = spec.delay
        self.unit = DAY if spec.time.kind == "date" else 1.0
        self.key = key_of(entity)
        rows = rows.with_row_index().drop_nulls([self.key, TIME]).sort(self.key, TIME)
        self._positions = rows["index"].to_numpy()
        self._keys, self.times = rows[self.key].to_numpy(), rows[TIME].to_numpy()
        self.labels, events = RunningSum(rows[EVENT].is_not_null()), known_events(rows)
        events = events.sort(self.key, TIME)
        self._event_keys, self._event_times = events[self.key].to_numpy(), events[TIME].to_numpy()
        # The running sums of each column's values, and of their count.
        self.sums: dict[str, tuple[RunningSum, RunningSum]] = {}
        self.categories: dict[str, Ints] = {}
        for key in self._columns_of(OF_NUMBERS):
            fixed = fixed_point(rows[key])
            self.sums[key] = RunningSum(fixed), RunningSum(fixed.is_not_null())
        for key in self._columns_of(OF_CATEGORIES):
            self.categories[key] = rows[key].fill_null(0).to_numpy()

    def _columns_of(self, statistics: tuple[str, ...]) -> set[str]:
        features = self.features.values()
        return {key_of(f.column) for f in features if f.column and f.statistic in statistics}

    def range_of(self, key: int) -> tuple[int, int]:
        """Return where an entity's sorted rows start and end."""
        return int(self._keys.searchsorted(key)), int(self._keys.searchsorted(key, "right"))

    def event_times(self, key: int) -> Floats:
        """Return the times from which an entity's events count, in order."""
        keys = self._event_keys
        return self._event_times[keys.searchsorted(key) : keys.searchsorted(key, "right")]

    def positions(self, key: int) -> Ints:
        """Return where an entity's rows are in the frame that was indexed."""
        return self._positions[slice(*self.range_of(key))]


def index_entities(spec: HistorySpec, rows: pl.DataFrame) -> list[EntityIndex]:
    """Index some rows, which all count as history, by each entity column."""
    return [EntityIndex(spec, entity, rows) for entity in spec.entities]


def look_up(
    spec: HistorySpec, entities: Sequence[EntityIndex], rows: Sequence[Mapping[str, Any]]
) -> Values:
    """Return an array of features by rows, for rows in `RowReader`'s form."""
    values = [[nan] * len(rows) for _ in spec.features]
    for (position, row), index in product(enumerate(rows), entities):
        if row[TIME] is not None and row[index.key] is not None:
            past = _RowPast(index, row)
            for j, feature in index.features.items():
                values[j][position] = past.value(feature)
    with np.errstate(over="ignore"):
        single = np.array(values, np.float32).reshape(len(values), len(rows))
    single[np.isinf(single)] = np.nan
    return single


class _RowPast:
    """The statistics of one row's past. A range is of sorted rows, without its end."""

    def __init__(self, index: EntityIndex, row: Mapping[str, Any]) -> None:
        self._index, self._row, self._now = index, row, row[TIME]
        self._first, last = index.range_of(row[index.key])
        self._end = bisect_left(index.times, self._now, self._first, last)
        self._known_until = float(index.delay.before(np.array([self._now]))[0])

    def value(self, feature: HistoryFeature) -> float:
        """Return one feature; NaN where it is undefined."""
        if feature.statistic in OF_LABELS:
            return self._of_labels(feature)
        start = self._first_at(self._now - feature.window)
        if feature.column is not None:
            of_column = self._of_category if feature.statistic in OF_CATEGORIES else self._of_number
            return of_column(feature, key_of(feature.column), start)
        if feature.statistic == "count":
            return self._end - start
        return self._since(self._index.times[self._end - 1]) if start < self._end else nan

    def _first_at(self, time: float) -> int:
        return bisect_left(self._index.times, time, self._first, self._end)

    def _first_after(self, time: float) -> int:
        return bisect_right(self._index.times, time, self._first, self._end)

    def _start_of_last(self, start: int) -> int:
        """Return the start of the rows that share the last time, in a range that may be empty."""
        return self._first_at(self._index.times[self._end - 1]) if start < self._end else start

    def _since(self, time: float) -> float:
        return float((self._now - float(time)) / self._index.unit)

    def _of_number(self, feature: HistoryFeature, key: str, start: int) -> float:
        total, count = self._index.sums[key]

        def mean(start: int) -> float:
            return _ratio(
                total.of_one(start, self._end) * RESOLUTION, count.of_one(start, self._end)
            )

        match feature.statistic:
            case "sum":
                return total.of_one(start, self._end) * RESOLUTION
            case "mean":
                return mean(start)
            case "trend":
                return _ratio(mean(self._first_at(self._now - feature.recent)), mean(start))
            case "change":
                start = self._start_of_last(start)
        cell = inf if self._row[key] is None else self._row[key]
        current: float = round(cell / RESOLUTION) * RESOLUTION if abs(cell) < LARGEST else nan
        return (
            _ratio(current, mean(start)) if feature.statistic == "ratio" else current - mean(start)
        )

    def _of_category(self, feature: HistoryFeature, key: str, start: int) -> float:
        if start == self._end:
            return nan
        if feature.statistic == "changed":
            start = self._start_of_last(start)
        earlier = self._index.categories[key][start : self._end]
        alike = int(np.count_nonzero(earlier == (self._row[key] or 0)))
        return alike / len(earlier) if feature.statistic == "share" else float(not alike)

    def _of_labels(self, feature: HistoryFeature) -> float:
        index = self._index
        start = self._first_at(self._known_until - feature.window)
        end = self._first_after(self._known_until)
        times = index.event_times(self._row[index.key])
        known = min(bisect_right(times, self._known_until), bisect_left(times, self._now))
        events = known - bisect_left(times, self._known_until - feature.window, hi=known)
        if feature.statistic == "event_rate":
            rows = index.labels.of_one(start, end)
            return _ratio(events + feature.prior_events, rows + feature.prior_rows)
        if not events:
            return nan
        last = times[known - 1]
        if feature.statistic == "event_recency":
            return self._since(last)
        return index.labels.of_one(self._first_after(last), end)


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else nan
