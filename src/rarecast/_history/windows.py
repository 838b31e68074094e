"""A table's rows sorted by key and time, and the windows of them that a row looks back on.

Binary searches and running sums answer every question about a window. The code is the same for one
row, given as scalars, and for many, given as arrays. The sums are of integers, so a value does not
depend on the order of the rows, or on any row outside its window.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from math import inf, nextafter
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct

from rarecast._core.column import Column
from rarecast._core.time.duration import Duration
from rarecast._history.rows import EVENT, TIME, has_level, key_of, known_events

PerRow = Any  # a scalar for one row, or an array for many
F = TypeVar("F", bound=Callable[..., Any])

# Numbers are summed in 128-bit fixed point, with room for 2**29 rows of the largest number.
RESOLUTION, LARGEST = 2.0**-40, 2.0**57
_ABSENT = -1


def where(condition: PerRow, chosen: PerRow, other: PerRow) -> PerRow:
    """Do what `np.where` does, far more quickly for one row."""
    if type(condition) is bool:
        return chosen if condition else other
    return np.where(condition, chosen, other)


def _just_after(time: PerRow) -> PerRow:
    return nextafter(time, inf) if type(time) is float else np.nextafter(time, inf)


def _remembered(method: F) -> F:
    """Cache a method's results on its object, which stays picklable."""

    @wraps(method)
    def cached(self: Any, *arguments: object) -> Any:
        if (call := (method.__name__, *arguments)) not in self._results:
            self._results[call] = method(self, *arguments)
        return self._results[call]

    return cached  # type: ignore[return-value]


class RowTimes(Protocol):
    """The times of some rows, in order within each owner."""

    def first_at(self, owner: PerRow, time: PerRow) -> PerRow:
        """Return the index of the owner's first row at or after a time. NaN is after all."""

    def last_of(self, start: PerRow, end: PerRow) -> PerRow:
        """Return the time of the last row from ``start`` up to ``end``; NaN if there is none."""


class Numbers(Protocol):
    """A column of numbers, ready for the sum, the mean or an extreme of any span of it."""

    def sum(self, span: "Span") -> PerRow:
        """Add up the numbers, exactly."""

    def mean(self, span: "Span") -> PerRow:
        """Return the mean of the numbers that are not missing."""

    def extreme(self, span: "Span", of_two: np.ufunc) -> PerRow:
        """Reduce the numbers by `np.fmin` or `np.fmax`."""


class EarlierRows(Protocol):
    """The rows that have a key and a time: `SortedRows`, or the `KeyRows` of a service."""

    key: str

    @property
    def all(self) -> RowTimes:
        """Every row."""

    @property
    def labelled(self) -> RowTimes:
        """The rows that have a label."""

    @property
    def events(self) -> RowTimes:
        """The events, each at the time from which it counts."""

    def owner_of(self, keys: PerRow) -> PerRow:
        """Return the number that stands for each key in the timelines."""

    def numbers(self, column: Column) -> Numbers:
        """Return a column of numbers, in the order of `all`."""

    def with_value(self, column: Column) -> RowTimes:
        """Return the rows in which a number is not missing."""

    def with_level(self, column: Column, level: str) -> RowTimes:
        """Return the rows that have one level of a category, or in which a flag is set."""

    def alike(self, column: Column, owner: PerRow, cell: PerRow) -> tuple[RowTimes, PerRow]:
        """Return a timeline, and who in it owns the owner's rows that have this category."""


class _Ranks:
    """Numbers the distinct values of a column of keys, in their order."""

    def __init__(self, keys: pl.Series) -> None:
        self._keys = np.append(keys.unique().sort().to_numpy(), np.iinfo(np.int64).max)
        self.count = len(self._keys)

    def of(self, keys: PerRow) -> PerRow:
        """Return each key's number, or `_ABSENT`."""
        ranks = self._keys.searchsorted(keys)
        return (ranks - _ABSENT) * (self._keys[ranks] == keys) + _ABSENT


class _KeyedTimes:
    """The `RowTimes` of a table."""

    def __init__(self, places: PerRow) -> None:
        # A place is owner + time * 1j, as NumPy orders complex numbers by their real part first.
        self.places = np.append(places, complex(np.nan, np.nan))

    def first_at(self, owner: PerRow, time: PerRow) -> PerRow:
        return self.places.searchsorted(owner + time * 1j)

    def last_of(self, start: PerRow, end: PerRow) -> PerRow:
        return np.where(end > start, self.places[end - 1].imag, np.nan)


class Span(Struct, frozen=True, eq=False, gc=False):
    """Consecutive rows of a timeline, without the row at ``end``."""

    timeline: RowTimes
    start: PerRow
    end: PerRow

    @property
    def size(self) -> PerRow:
        """The number of rows."""
        return self.end - self.start

    @property
    def last_time(self) -> PerRow:
        """The time of the last row; NaN if there is none."""
        return self.timeline.last_of(self.start, self.end)


class _TableNumbers:
    """The `Numbers` of a table."""

    def __init__(self, cells: pl.Series) -> None:
        self.values = in_fixed_point(cells.to_numpy())
        scaled = pl.Series(np.append(0, np.nan_to_num(self.values) / RESOLUTION))
        self._sums = scaled.cast(pl.Int128).cum_sum()
        self._counts = np.append(0, np.cumsum(~np.isnan(self.values)))

    def sum(self, span: Span) -> PerRow:
        exact = self._sums.gather(span.end) - self._sums.gather(span.start)
        return exact.cast(pl.Float64).to_numpy() * RESOLUTION

    def mean(self, span: Span) -> PerRow:
        return self.sum(span) / (self._counts[span.end] - self._counts[span.start])

    def extreme(self, span: Span, of_two: np.ufunc) -> PerRow:
        """Cover each span by two runs whose length is a power of two, so long spans cost little."""
        extremes, runs, length = np.full(len(span.end), np.nan), self.values, 1
        lengths = span.size
        while length <= lengths.max(initial=0):
            rows = np.flatnonzero((length <= lengths) & (lengths < 2 * length))
            extremes[rows] = of_two(runs[span.start[rows]], runs[span.end[rows] - length])
            runs, length = of_two(runs[:-length], runs[length:]), 2 * length
        return extremes


def in_fixed_point(numbers: PerRow) -> PerRow:
    """Round numbers to the resolution of the sums. One that is too large becomes missing."""
    if type(numbers) is float:
        return round(numbers / RESOLUTION) * RESOLUTION if abs(numbers) < LARGEST else np.nan
    usable = np.where(abs(numbers) < LARGEST, numbers, np.nan)
    return np.rint(usable / RESOLUTION) * RESOLUTION


class SortedRows:
    """The `EarlierRows` of a table. Threads may share them, and they pickle."""

    def __init__(self, rows: pl.DataFrame, key: Column) -> None:
        self.key = key_of(key)
        self._rows = rows.drop_nulls([self.key, TIME]).sort(self.key, TIME)
        self.owner_of = _Ranks(self._rows[self.key]).of
        self.all = _KeyedTimes(self._places(self._rows))
        self._results: dict[object, Any] = {}

    def _places(self, rows: pl.DataFrame) -> PerRow:
        return self.owner_of(rows[self.key].to_numpy()) + rows[TIME].to_numpy() * 1j

    def _where(self, is_wanted: PerRow) -> _KeyedTimes:
        return _KeyedTimes(self.all.places[:-1][is_wanted])

    @_remembered
    def numbers(self, column: Column) -> _TableNumbers:
        """Return a column of numbers."""
        return _TableNumbers(self._rows[key_of(column)])

    @_remembered
    def with_value(self, column: Column) -> _KeyedTimes:
        """Return the rows in which a number is not missing."""
        return self._where(~np.isnan(self.numbers(column).values))

    @_remembered
    def with_level(self, column: Column, level: str) -> _KeyedTimes:
        """Return the rows that have one level of a category, or in which a flag is set."""
        return self._where(has_level(self._rows, column, level).to_numpy())

    def alike(self, column: Column, owner: PerRow, cell: PerRow) -> tuple[_KeyedTimes, PerRow]:
        """Return a timeline, and who in it owns the owner's rows that have this category."""
        levels, timeline = self._by_level(column)
        return timeline, _paired(owner, levels.of(cell), levels)

    @_remembered
    def _by_level(self, column: Column) -> tuple[_Ranks, _KeyedTimes]:
        """Return a category's levels, and a timeline whose owners are pairs of key and level."""
        cells, places = self._rows[key_of(column)].fill_null(0), self.all.places[:-1]
        levels = _Ranks(cells)
        owners = _paired(places.real, levels.of(cells.to_numpy()), levels)
        return levels, _KeyedTimes(np.sort(owners + places.imag * 1j))

    @cached_property
    def labelled(self) -> _KeyedTimes:
        """The rows that have a label."""
        return self._where(self._rows[EVENT].is_not_null().to_numpy())

    @cached_property
    def events(self) -> _KeyedTimes:
        """The events, each at the time from which it counts."""
        return _KeyedTimes(np.sort(self._places(known_events(self._rows))))


def _paired(owner: PerRow, level: PerRow, levels: _Ranks) -> PerRow:
    """Give each pair a number. If either part is absent, no row has that number."""
    return owner * levels.count + level


class Past:
    """What one row, or each of many, can see: its key's rows at strictly earlier times.

    ``cells`` are the rows' own, by `key_of`. None of their times or keys may be missing. A missing
    number is NaN, and a missing category is 0. ``unit`` is the length of one day, or else 1.
    """

    def __init__(
        self, rows: EarlierRows, cells: Mapping[str, PerRow], delay: Duration, unit: float
    ) -> None:
        self.rows, self.cells, self.now = rows, cells, cells[TIME]
        self.owner, self._unit = rows.owner_of(cells[rows.key]), unit
        # The last time whose labels are old enough.
        self.known_until: PerRow = delay.before(self.now) if delay.length else self.now
        self._starts: dict[tuple[RowTimes, float], PerRow] = {}
        self._known_ends: dict[RowTimes, PerRow] = {}

    def start(self, timeline: RowTimes, length: float) -> PerRow:
        """Return the index of the first row that is no older than this."""
        if (index := self._starts.get((timeline, length))) is None:
            index = self._starts[timeline, length] = timeline.first_at(
                self.owner, self.now - length
            )
        return index

    def since(self, time: PerRow) -> PerRow:
        """Return how long ago a time was."""
        return (self.now - time) / self._unit

    def known_end(self, timeline: RowTimes) -> PerRow:
        """Return the index after the last label that is old enough, and strictly earlier."""
        if self.known_until is self.now:
            return self.start(timeline, 0)
        if timeline not in self._known_ends:
            after = _just_after(self.known_until)
            before = where(after < self.now, after, self.now)
            self._known_ends[timeline] = timeline.first_at(self.owner, before)
        return self._known_ends[timeline]


class Window(Struct, gc=False):
    """The latest stretch of a past, with the column and the level that a statistic is about."""

    past: Past
    length: float
    column: Any  # a Column, for the methods that read one
    level: str | None = None

    def lasting(self, length: float) -> "Window":
        """Return the window of another length."""
        return Window(self.past, length, self.column, self.level)

    def _of(self, timeline: RowTimes) -> Span:
        return Span(timeline, self.past.start(timeline, self.length), self.past.start(timeline, 0))

    @property
    def rows(self) -> Span:
        """All the rows."""
        return self._of(self.past.rows.all)

    @property
    def matching(self) -> Span:
        """The rows that have the level, or all the rows if there is none."""
        if self.level is None:
            return self.rows
        return self._of(self.past.rows.with_level(self.column, self.level))

    @property
    def valued(self) -> Span:
        """The rows in which the number is not missing."""
        return self._of(self.past.rows.with_value(self.column))

    @property
    def alike(self) -> Span:
        """The rows that have the row's own level of the category."""
        past = self.past
        timeline, owner = past.rows.alike(self.column, past.owner, past.cells[key_of(self.column)])
        first_at = timeline.first_at
        return Span(timeline, first_at(owner, past.now - self.length), first_at(owner, past.now))

    @property
    def own(self) -> PerRow:
        """The row's own number."""
        return in_fixed_point(self.past.cells[key_of(self.column)])

    @property
    def numbers(self) -> Numbers:
        """The column of numbers."""
        return self.past.rows.numbers(self.column)

    def mean(self) -> PerRow:
        """Return the mean of the numbers."""
        return self.numbers.mean(self.rows)

    def mean_at_end_of(self, span: Span) -> PerRow:
        """Return the mean number of the rows that share a span's last time."""
        timeline, end = self.past.rows.all, self.rows.end
        start = timeline.first_at(self.past.owner, span.last_time)
        return self.numbers.mean(Span(timeline, where(start < end, start, end), end))

    def _known(self, timeline: RowTimes) -> Span:
        start = timeline.first_at(self.past.owner, self.past.known_until - self.length)
        return Span(timeline, start, self.past.known_end(timeline))

    @property
    def labelled(self) -> Span:
        """The rows with a known label. Their window ends a label's delay before the row."""
        return self._known(self.past.rows.labelled)

    @property
    def events(self) -> Span:
        """The events that count in that window."""
        return self._known(self.past.rows.events)

    def labelled_after(self, time: PerRow) -> PerRow:
        """Count the rows with a known label after a time; NaN where the time is."""
        timeline = self.past.rows.labelled
        start = timeline.first_at(self.past.owner, _just_after(time))
        return where(time != time, np.nan, self.past.known_end(timeline) - start)
