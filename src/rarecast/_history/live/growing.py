"""A table of earlier rows in memory, by key, in which a row can be added, changed or removed."""

from array import array
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from math import isnan, nan
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.arrays import Ints
from rarecast._history.live.key_rows import KeyRows, gathered
from rarecast._history.rows import ARRIVAL, EVENT, TIME, missing_in

NO_LABEL = -1
NUMBER = "number"  # a row's number, which its store gave it
Row = Mapping[str, Any]  # as `as_read` makes it, with any `EVENT` and `ARRIVAL`

_MAX_KEYS = 20_000  # whose `KeyRows` are kept; those of any other key are built again
_TYPES = {EVENT: "b", NUMBER: "q"}


class _KeyIndex:
    """The positions of each key's rows."""

    def __init__(self, keys: "array[int]") -> None:
        cells = pl.Series(np.frombuffer(keys, np.int64).copy())
        groups = cells.to_frame("key").with_row_index().group_by("key").agg("index").sort("key")
        self._keys, self._order = groups["key"].to_numpy(), groups["index"].explode().to_numpy()
        self._starts = np.append(0, groups["index"].list.len().cum_sum().to_numpy())
        self.later: dict[int, array[int]] = {}

    def positions(self, key: int) -> Ints:
        place, later = self._keys.searchsorted(key), self.later.get(key, ())
        is_known = place < len(self._keys) and self._keys[place] == key
        first = self._order[self._starts[place] : self._starts[place + 1]] if is_known else ()
        return np.concatenate([first, later], dtype=np.int64, casting="unsafe")


class GrowingRows:
    """The rows of `RowReader`'s frames, given in the order of their `NUMBER`.

    One thread at a time may use them. A row that is removed keeps its position, and has no time.
    """

    def __init__(self, frames: Iterable[pl.DataFrame], keys: Iterable[str]) -> None:
        self._columns: dict[str, array[Any]] = {}
        for frame in frames:
            for name, cells in frame.to_dict().items():
                code = _TYPES.get(name, "d" if isnan(missing_in(name)) else "q")
                cells = cells.cast(pl.Int8).fill_null(NO_LABEL) if name == EVENT else cells
                filled = cells.fill_null(missing_in(name)) if cells.has_nulls() else cells
                column = self._columns.setdefault(name, array(code))
                column.frombytes(filled.to_numpy().astype(code).tobytes())
        self._first_rows = len(self)
        self._positions: dict[int, int] = {}  # of the later rows, by number
        self._indexes = {key: _KeyIndex(self._columns[key]) for key in keys}
        self._of_keys = OrderedDict[tuple[str, int], KeyRows]()  # the last used come last
        self._changed: set[int] = set()  # the positions of the first rows that have changed
        self.changes = 0

    def __len__(self) -> int:
        return len(self._columns[TIME])

    def of_key(self, name: str, key: int) -> KeyRows:
        """Return the rows that have one key in a column."""
        if (rows := self._of_keys.get((name, key))) is None:
            rows = KeyRows(name, self._columns, self._indexes[name].positions(key))
            self._of_keys[name, key] = rows
            if len(self._of_keys) > _MAX_KEYS:
                self._of_keys.popitem(last=False)
        self._of_keys.move_to_end((name, key))
        return rows

    def put(self, number: int, row: Row | None) -> None:
        """Add, replace or, with None, remove the row that has this number."""
        self.changes += 1
        if (position := self._position(number)) is not None:
            old = {name: column[position] for name, column in self._columns.items()}
            if position < self._first_rows:
                self._changed.add(position)
            if row is not None and _is_relabelled(old, row):
                self._relabel(position, old, row)
                return
            self._remove(position, old)
        if row is not None and not isnan(row[TIME]):
            self._append(number, row)

    def _position(self, number: int) -> int | None:
        if (position := self._positions.get(number)) is None:
            numbers = self._columns[NUMBER]
            if not self._first_rows or number > numbers[self._first_rows - 1]:
                return None
            position = bisect_left(numbers, number, hi=self._first_rows)
        is_present = self._columns[NUMBER][position] == number
        return position if is_present and not isnan(self._columns[TIME][position]) else None

    def _kept(self, row: Row) -> list[KeyRows]:
        kept = (self._of_keys.get((name, row[name])) for name in self._indexes)
        return [rows for rows in kept if rows is not None]

    def _append(self, number: int, row: Row) -> None:
        position = self._positions[number] = len(self)
        for name, column in self._columns.items():
            column.append(number if name == NUMBER else row[name])
        for name, index in self._indexes.items():
            index.later.setdefault(row[name], array("q")).append(position)
        for rows in self._kept(row):
            rows.add(position, row)

    def _remove(self, position: int, row: Row) -> None:
        for rows in self._kept(row):
            rows.remove(position, row)
        self._positions.pop(row[NUMBER], None)
        self._columns[TIME][position] = nan
        if position == len(self) - 1 >= self._first_rows:  # as after a trial: leave nothing behind
            for name, index in self._indexes.items():
                index.later[row[name]].pop()
            for column in self._columns.values():
                column.pop()

    def _relabel(self, position: int, old: Row, new: Row) -> None:
        for rows in self._kept(old):
            rows.relabel(old, new)
        for name in self._columns.keys() & {EVENT, ARRIVAL}:
            self._columns[name][position] = new[name]

    def numbers_near(self, name: str, key: int, start: float, end: float) -> list[int]:
        """Return the numbers of a key's rows from one time to another, both included."""
        rows = self.of_key(name, key)
        span = slice(bisect_left(rows.all.times, start), bisect_right(rows.all.times, end))
        return [self._columns[NUMBER][position] for position in rows.positions[span]]

    def of_keys_in(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that have any of these keys."""
        by_key = [
            self._indexes[name].positions(key)
            for name in rows.columns
            for key in rows[name].drop_nulls().unique()
        ]
        return self.frame(np.unique(np.concatenate([np.empty(0, np.int64), *by_key])))

    @property
    def changed(self) -> Ints:
        """The positions of the rows that were added or changed since the first were given."""
        first = np.fromiter(self._changed, np.int64, len(self._changed))
        return np.append(first, np.arange(self._first_rows, len(self)))

    def frame(self, positions: Ints | None = None, names: Iterable[str] = ()) -> pl.DataFrame:
        """Return some rows and columns, by default all, as `RowReader` would give them."""
        columns = {}
        for name in names or self._columns:
            column = self._columns[name]
            cells = np.array(column) if positions is None else gathered(column, positions)
            if name == EVENT:
                columns[name] = pl.Series(cells == 1).set(pl.Series(cells == NO_LABEL), None)
            else:
                series = pl.Series(cells, nan_to_null=True)
                columns[name] = series if column.typecode == "d" else series.set(series == 0, None)
        rows = pl.DataFrame(columns)
        return rows.drop_nulls(TIME) if TIME in rows else rows


def _is_relabelled(old: Row, new: Row) -> bool:
    """Say whether two rows differ in nothing but their labels."""
    names = old.keys() - {EVENT, ARRIVAL, NUMBER}
    return all(old[name] == new[name] or (isnan(old[name]) and isnan(new[name])) for name in names)
