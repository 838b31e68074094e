"""One key's earlier rows, in plain arrays that take a new row at once.

They answer the same questions as `SortedRows`, with the same bits, in a time that hardly depends on
their number. What a statistic asks for is built when it is first asked for, and then kept current.
"""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import fsum, nan
from typing import Any

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._history.rows import ARRIVAL, EVENT, TIME, key_of, level_key
from rarecast._history.windows import LARGEST, RESOLUTION, PerRow, Span, in_fixed_point

Cells = Mapping[str, PerRow]
_BLOCK = 16  # the rows between two running totals
_EXACT = 2**53 * RESOLUTION  # a float holds any smaller sum exactly
_LONG_BLOCK = 1024  # the rows that share an extreme


class _Times:
    """The `RowTimes` of one key."""

    __slots__ = ("times",)

    def __init__(self, times: Floats) -> None:
        self.times = array("d", times.tobytes())

    def first_at(self, owner: int, time: float) -> int:
        return bisect_left(self.times, time) if time == time else len(self.times)

    def last_of(self, start: int, end: int) -> float:
        return self.times[end - 1] if end > start else nan

    def add(self, time: float) -> None:
        insort(self.times, time)

    def remove(self, time: float) -> None:
        del self.times[bisect_right(self.times, time) - 1]


def _sum_and_count(values: Sequence[float]) -> tuple[int, int]:
    total = fsum(values)
    if abs(total) < _EXACT:  # and so it is not NaN
        return int(total / RESOLUTION), len(values)
    whole = [int(value / RESOLUTION) for value in values if value == value]
    return sum(whole), len(whole)


class _KeyNumbers:
    """The `Numbers` of one key."""

    __slots__ = ("_extremes", "_totals", "_values")

    def __init__(self, cells: Floats) -> None:
        self._values = array("d", in_fixed_point(cells).tobytes())
        self._totals = [(0, 0)]  # the `_sum_and_count` before each block, as far as is known
        self._extremes: dict[np.ufunc, array[float]] = {}  # of each long block

    def insert(self, index: int, cell: float) -> None:
        self._values.insert(index, in_fixed_point(float(cell)))
        self._changed_from(index)

    def delete(self, index: int) -> None:
        del self._values[index]
        self._changed_from(index)

    def _changed_from(self, index: int) -> None:
        del self._totals[index // _BLOCK + 1 :]
        for extremes in self._extremes.values():
            del extremes[index // _LONG_BLOCK :]

    def _sum_and_count(self, start: int, end: int) -> tuple[int, int]:
        """Return the exact sum, in units of the resolution, and count the numbers."""
        first, last = -(-start // _BLOCK), end // _BLOCK
        if last - first < 2:
            return _sum_and_count(self._values[start:end])
        values, totals = self._values, self._totals
        for block in range(len(totals) - 1, last):
            total, count = _sum_and_count(values[block * _BLOCK : (block + 1) * _BLOCK])
            totals.append((totals[-1][0] + total, totals[-1][1] + count))
        total, count = _sum_and_count(values[start : first * _BLOCK] + values[last * _BLOCK : end])
        return total + totals[last][0] - totals[first][0], count + totals[last][1] - totals[first][
            1
        ]

    def sum(self, span: Span) -> float:
        return self._sum_and_count(span.start, span.end)[0] * RESOLUTION

    def mean(self, span: Span) -> float:
        total, count = self._sum_and_count(span.start, span.end)
        return total * RESOLUTION / count

    def extreme(self, span: Span, of_two: np.ufunc) -> Any:
        values, start, end = self._values, span.start, span.end
        first, last = -(-start // _LONG_BLOCK), end // _LONG_BLOCK
        if first >= last:
            return of_two.reduce(values[start:end], initial=nan)
        blocks = self._extremes.setdefault(of_two, array("d"))
        if len(blocks) < last:
            new = np.array(values[len(blocks) * _LONG_BLOCK : last * _LONG_BLOCK])
            blocks.extend(of_two.reduce(new.reshape(-1, _LONG_BLOCK), axis=1))
        edges = values[start : first * _LONG_BLOCK] + values[last * _LONG_BLOCK : end]
        return of_two.reduce(edges + blocks[first:last])


class _LevelTimes(dict[int, _Times]):
    """The rows of each level of a category. A level's timeline is made when it is first used."""

    def __init__(self, levels: Ints, times: Floats) -> None:
        order = levels.argsort(kind="stable")
        self._levels, self._times = levels[order], times[order]

    def __missing__(self, level: int) -> _Times:
        start, end = self._levels.searchsorted(level), self._levels.searchsorted(level, "right")
        timeline = self[level] = _Times(self._times[start:end])
        return timeline


def _has_value(name: str, cells: Cells) -> tuple[PerRow, PerRow]:
    return abs(cells[name]) < LARGEST, cells[TIME]


def _has_level(name: str, level: int, cells: Cells) -> tuple[PerRow, PerRow]:
    return cells[name] == level, cells[TIME]


def _is_labelled(cells: Cells) -> tuple[PerRow, PerRow]:
    return cells[EVENT] >= 0, cells[TIME]


def _is_event(cells: Cells) -> tuple[PerRow, PerRow]:
    return cells[EVENT] == 1, cells[ARRIVAL]


class _Gathered(dict[str, Any]):
    """Some rows of growing columns, as NumPy arrays."""

    def __init__(self, columns: Mapping[str, "array[Any]"], positions: PerRow) -> None:
        self._columns, self._positions = columns, positions

    def __missing__(self, name: str) -> PerRow:
        cells = self[name] = gathered(self._columns[name], self._positions)
        return cells


def gathered(column: "array[Any]", positions: PerRow) -> PerRow:
    """Return some cells of a growing column."""
    return np.frombuffer(column, column.typecode).take(positions)


# Takes the cells of one row or of many. Says which are in a timeline, and at what time.
_Choice = Callable[[Cells], tuple[PerRow, PerRow]]


class KeyRows:
    """The `EarlierRows` of one key, which are at some ``positions`` of a table's ``columns``."""

    def __init__(self, key: str, columns: Mapping[str, "array[Any]"], positions: Ints) -> None:
        times = gathered(columns[TIME], positions)
        order = times.argsort(kind="stable")[: np.count_nonzero(times == times)]
        self.key, self._columns = key, columns
        self.all, self.positions = _Times(times[order]), array("q", positions[order].tobytes())
        self._numbers: dict[str, _KeyNumbers] = {}
        self._levels: dict[str, _LevelTimes] = {}
        self._chosen: dict[object, tuple[_Choice, _Times]] = {}

    def add(self, position: int, row: Cells) -> None:
        """Take in a row that has a time."""
        index = bisect_right(self.all.times, row[TIME])
        self.all.times.insert(index, row[TIME])
        self.positions.insert(index, position)
        for name, numbers in self._numbers.items():
            numbers.insert(index, row[name])
        self._apply(_Times.add, row)

    def remove(self, position: int, row: Cells) -> None:
        """Undo `add`."""
        index = bisect_right(self.all.times, row[TIME]) - 1
        while self.positions[index] != position:
            index -= 1
        del self.all.times[index], self.positions[index]
        for numbers in self._numbers.values():
            numbers.delete(index)
        self._apply(_Times.remove, row)

    def relabel(self, old: Cells, new: Cells) -> None:
        """Change a row's label."""
        for choose, timeline in self._chosen.values():
            (was_in, old_time), (is_in, new_time) = before, after = choose(old), choose(new)
            if was_in and before != after:
                timeline.remove(old_time)
            if is_in and before != after:
                timeline.add(new_time)

    def _apply(self, change: Callable[[_Times, float], None], row: Cells) -> None:
        for name, levels in self._levels.items():
            change(levels[row[name]], row[TIME])
        for choose, timeline in self._chosen.values():
            is_in, time = choose(row)
            if is_in:
                change(timeline, time)

    def _where(self, name: object, choice: Callable[[], _Choice]) -> _Times:
        if name not in self._chosen:
            are_in, times = (choose := choice())(_Gathered(self._columns, self.positions))
            self._chosen[name] = choose, _Times(np.sort(times[are_in], kind="stable"))
        return self._chosen[name][1]

    @property
    def labelled(self) -> _Times:
        """The rows that have a label."""
        return self._where("labelled", lambda: _is_labelled)

    @property
    def events(self) -> _Times:
        """The events, each at the time from which it counts."""
        return self._where("events", lambda: _is_event)

    def owner_of(self, keys: int) -> int:
        """Return 0, as the timelines have one owner."""
        return 0

    def numbers(self, column: Column) -> _KeyNumbers:
        """Return a column of numbers."""
        if (name := key_of(column)) not in self._numbers:
            self._numbers[name] = _KeyNumbers(gathered(self._columns[name], self.positions))
        return self._numbers[name]

    def with_value(self, column: Column) -> _Times:
        """Return the rows in which a number is not missing."""
        return self._where(name := key_of(column), lambda: partial(_has_value, name))

    def with_level(self, column: Column, level: str) -> _Times:
        """Return the rows that have one level of a category, or in which a flag is set."""
        name = key_of(column)
        return self._where(
            (name, level), lambda: partial(_has_level, name, level_key(column, level))
        )

    def alike(self, column: Column, owner: int, cell: int) -> tuple[_Times, int]:
        """Return the rows that have this category, and their owner."""
        if (name := key_of(column)) not in self._levels:
            levels = gathered(self._columns[name], self.positions)
            self._levels[name] = _LevelTimes(levels, np.array(self.all.times))
        return self._levels[name][cell], owner
