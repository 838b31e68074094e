"""Reading the few columns that history needs into one compact frame."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from math import isfinite, nan
from typing import Any, TypeVar

import numpy as np
import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.column import STRING_KINDS, Column, LabelColumns
from rarecast._core.hashing import hash_rows
from rarecast._core.label import Classes
from rarecast._core.names.identifiers import identifier_key
from rarecast._core.runner import Held, Runner
from rarecast._core.time.duration import DAY
from rarecast._roles.columns import entity_keys, times_of
from rarecast._roles.labels import LabelCells
from rarecast._tables.table import Batch, Part, Table

T = TypeVar("T")

TIME, EVENT = "time", "event"  # null where there is none
ARRIVAL = "arrival"  # when an event was reported, where labels have times
COUNTS = "counts"  # whether the row is history for later rows; a second copy of a row is not
IDENTITY = "identity"
_NO_CLASSES, _NO_LABELS = Classes(0, 1), LabelColumns()


def key_of(column: Column) -> str:
    """Return a column's name in the frame, which no user's name can collide with."""
    return f"{column.kind} {column.name}"


def label_names(rows: pl.DataFrame) -> list[str]:
    """Return the columns that hold the rows' labels."""
    return [name for name in (EVENT, ARRIVAL) if name in rows]


def missing_in(name: str) -> float:
    """Return what stands for a missing cell of a frame's column, where there are no nulls."""
    return nan if name in (TIME, ARRIVAL) or name.startswith("number ") else 0


def time_of(cell: float | None, time: Column) -> float:
    """Do for a cell that `read_cell` returned what `times_of` does for a column."""
    if cell is None or not isfinite(cell):
        return nan
    return float(round(cell * DAY)) if time.kind == "date" else cell


def as_read(
    cells: Mapping[str, Any],
    time: Column,
    columns: Sequence[Column],
    codes: Mapping[str, tuple[float, ...]],
) -> dict[str, Any]:
    """Turn one record's cells into a row of `RowReader`'s frames, with `missing_in` for nulls."""
    row: dict[str, Any] = {TIME: time_of(cells.get(time.name), time)}
    for column in columns:
        cell, name = cells.get(column.name), key_of(column)
        if cell is None or cell in codes.get(column.name, ()):
            row[name] = missing_in(name)
        else:
            row[name] = identifier_key(cell, column) if isinstance(cell, str) else cell
    return row


def level_key(column: Column, level: str) -> int:
    """Return the cell of the rows that have one level of a category, or in which a flag is set."""
    return identifier_key(level, column) if column.kind == "category" else 1


def has_level(rows: pl.DataFrame, column: Column, level: str) -> pl.Series:
    """Mark the rows that have one level of a category, or in which a flag is set."""
    return (rows[key_of(column)] == level_key(column, level)).fill_null(False)


def known_events(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the events, each with the time from which it counts as its time."""
    events = rows.filter(EVENT)
    return events.with_columns(pl.max_horizontal(TIME, ARRIVAL)) if ARRIVAL in rows else events


@dataclass(frozen=True)
class HeldRows:
    """The frames that `RowReader` makes of a table's parts. They stay where they were read."""

    frames: Sequence[Held[pl.DataFrame]]
    sizes: Sequence[int]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "HeldRows":
        """Hold one frame here."""
        return cls([Held(frame)], [frame.height])

    def whole(self) -> pl.DataFrame:
        """Return all the rows. Call it within a task, or a cluster's client would fetch them."""
        return pl.concat(frame.value for frame in self.frames)

    def at(self, positions: Ints, runner: Runner) -> pl.DataFrame:
        """Fetch some rows, given their rising positions in the table."""
        return pl.concat(runner.map(_take, by_part(self.frames, self.sizes, positions)))


def by_part(parts: Sequence[T], sizes: Sequence[int], positions: Ints) -> Iterator[tuple[T, Ints]]:
    """Pair each part with the positions in it, given rising positions in the whole table."""
    for part, size, end in zip(parts, sizes, accumulate(sizes), strict=True):
        yield part, positions[slice(*positions.searchsorted([end - size, end]))] - (end - size)


def _take(task: tuple[Held[pl.DataFrame], Ints]) -> pl.DataFrame:
    return task[0].value[task[1]]


@dataclass(frozen=True)
class RowReader:
    """Reads times, labels, numbers, and categories as 64-bit keys. Bad cells become missing."""

    time: Column
    columns: Sequence[Column]
    target: Column | None = None
    classes: Classes = _NO_CLASSES
    codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # as in `HistorySpec`
    labels: LabelColumns = _NO_LABELS  # those that a table lacks are left out
    identity: Sequence[Column] = ()  # the columns by which a row is recognised in another table
    optional: Sequence[Column] = ()  # those of `columns` that are empty if a table lacks them

    def read(self, table: Table, runner: Runner) -> tuple[HeldRows, Counter[str]]:
        """Return the rows, and the number of unreadable cells in each column."""
        read = runner.hold(partial(_read_part, self), table.parts)
        frames, counts = ([of_part[index] for of_part in read] for index in (0, 1))
        sizes, unreadable = zip(*(held.value for held in counts), strict=True)
        return HeldRows(frames, sizes), sum(unreadable, Counter())

    def batches(self, part: Part) -> Iterator[Batch]:
        """Stream the columns that `frame` needs."""
        labels = self.labels.among(part.source.names.has).columns if self.target else []
        own = [c for c in self.columns if c not in self.optional or part.source.names.has(c.name)]
        wanted = filter(None, [self.time, self.target, *labels, *own, *self.identity])
        return part.batches(list(dict.fromkeys(wanted)), strict=False)

    def frame(self, batch: Batch) -> pl.DataFrame:
        """Convert one batch."""
        columns = {TIME: pl.Series(times_of(batch, self.time), nan_to_null=True)}
        columns |= self._labels(batch)
        columns |= {key_of(column): self._known(batch, column) for column in self.columns}
        return pl.DataFrame(columns | self.identifying(batch))

    def _labels(self, batch: Batch) -> dict[str, pl.Series]:
        events, arrivals = (pl.Series(dtype=t).clear(batch.rows) for t in (pl.Boolean, pl.Float64))
        if self.target:
            labels = self.labels.among(batch.frame.columns.__contains__)
            cells = LabelCells(batch, self.target, labels, self.time)
            events = cells.events(self.classes)
            if labels.time:
                event = events.fill_null(False).to_numpy()
                arrivals = pl.Series(cells.arrivals(event), nan_to_null=True)
        return {EVENT: events} | ({ARRIVAL: arrivals} if self.labels.time else {})

    def _known(self, batch: Batch, column: Column) -> pl.Series:
        if column.name not in batch.frame and column in self.optional:
            return pl.Series(dtype=pl.Float64 if column.kind == "number" else pl.Int64).clear(
                batch.rows
            )
        values = _values(batch, column)
        if column.kind != "number" or not (codes := self.codes.get(column.name)):
            return values
        return values.set(pl.Series(np.isin(values.to_numpy(), codes)), None)

    def identifying(self, batch: Batch) -> dict[str, pl.Series]:
        """Return the columns by which `joined` recognises a row."""
        cells = [self.comparable(batch, column) for column in self.identity]
        return {IDENTITY: pl.Series(hash_rows(np.column_stack(cells)))} if cells else {}

    def comparable(self, batch: Batch, column: Column) -> np.ndarray:
        """Return a column as numbers that are equal where its cells are.

        Another table may hold times less precisely. So the time is left for `joined` to compare,
        and any other date counts by its day.
        """
        if column == self.time:
            return np.zeros(batch.rows)
        if column.kind == "number":
            return batch.frame[column.name].to_numpy()
        if column.kind == "date":
            return times_of(batch, column) // DAY
        # `hash_rows` keeps 24 bits of each value.
        return (_values(batch, column).to_physical() % (2**24 - 3)).cast(pl.Float64).to_numpy()


def _read_part(reader: RowReader, part: Part) -> tuple[pl.DataFrame, tuple[int, Counter[str]]]:
    frames, unreadable = [], Counter[str]()
    for batch in reader.batches(part):
        frames.append(reader.frame(batch))
        unreadable.update(batch.unreadable)
    rows = pl.concat(frames, rechunk=True)
    return rows, (rows.height, unreadable)


def _values(batch: Batch, column: Column) -> pl.Series:
    values = batch.frame[column.name]
    return entity_keys(values, column) if column.kind in STRING_KINDS else values
