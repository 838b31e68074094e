"""Reading the few columns that history needs into one compact frame."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.column import STRING_KINDS, Column, LabelColumns
from rarecast._core.hashing import hash_rows
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._core.time.duration import DAY
from rarecast._roles.columns import entity_keys, times_of
from rarecast._roles.labels import LabelCells
from rarecast._tables.table import Batch, Part, Table

TIME, EVENT = "time", "event"  # null where there is none
ARRIVAL = "arrival"  # when an event was reported, where labels have times
OUTPUT = "output"  # the position of a row whose features are wanted; otherwise null
COUNTS = "counts"  # whether the row is history for later rows; a second copy of a row is not
IDENTITY = "identity"


def key_of(column: Column) -> str:
    """Return a column's name in the frame, which no user's name can collide with."""
    return f"{column.kind} {column.name}"


def label_names(rows: pl.DataFrame) -> list[str]:
    """Return the columns that hold the rows' labels."""
    return [name for name in (EVENT, ARRIVAL) if name in rows]


def known_events(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the events, each with the time from which it counts as its time."""
    events = rows.filter(EVENT)
    return events.with_columns(pl.max_horizontal(TIME, ARRIVAL)) if ARRIVAL in rows else events


@dataclass(frozen=True)
class RowReader:
    """Reads times, labels, numbers, and categories as 64-bit keys. Bad cells become missing."""

    time: Column
    columns: Sequence[Column]
    target: Column | None
    classes: Classes
    codes: Mapping[str, tuple[float, ...]]  # as in `HistorySpec`
    labels: LabelColumns  # those that a table lacks are left out
    identity: Sequence[Column] = ()  # the columns by which a row is recognised in another table

    def read(self, table: Table, runner: Runner) -> tuple[pl.DataFrame, list[int], Counter[str]]:
        """Return the rows, the size of each part, and the unreadable cells in each column."""
        frames, unreadable = zip(*runner.map(partial(_read_part, self), table.parts), strict=True)
        return pl.concat(frames), [frame.height for frame in frames], sum(unreadable, Counter())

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


def _read_part(reader: RowReader, part: Part) -> tuple[pl.DataFrame, Counter[str]]:
    labels = reader.labels.among(part.source.names.has).columns if reader.target else []
    wanted = filter(None, [reader.time, reader.target, *labels, *reader.columns, *reader.identity])
    frames, unreadable = [], Counter[str]()
    for batch in part.batches(list(dict.fromkeys(wanted)), strict=False):
        frames.append(reader.frame(batch))
        unreadable.update(batch.unreadable)
    return pl.concat(frames), unreadable


def _values(batch: Batch, column: Column) -> pl.Series:
    values = batch.frame[column.name]
    return entity_keys(values, column) if column.kind in STRING_KINDS else values
