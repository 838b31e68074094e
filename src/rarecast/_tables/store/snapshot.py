"""A store as it is at one moment, in memory."""

import hashlib
from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.errors import DataError
from rarecast._core.time.duration import Duration
from rarecast._core.time.span import TimeRange
from rarecast._store.database import StoreError
from rarecast._store.format import RECORDS, Layout
from rarecast._store.store import Store
from rarecast._tables.formats.source import CHUNK_ROWS, MemorySource, Source
from rarecast._tables.names import ColumnNames
from rarecast._tables.parsing.values import column_of
from rarecast._tables.store.blocks import NUMBER, SERVED, StoredRows
from rarecast._tables.store.columns import StoreColumns, label_values


class StoreSlice(MemorySource):
    """Some rows of a store's table, as they were when it was opened."""

    store_columns: StoreColumns | None = None  # None for a related table
    numbers: pl.Series  # in the store
    served: pl.Series  # whether each row came in a request
    assumed: pl.Series  # whether it is a non-event only because no label came within the delay

    def cells(self, name: str) -> pl.Series:
        """Return one column."""
        return self._columns[self._position(name)]

    @property
    def silent(self) -> pl.Series:
        """Marks the records that were let through, and have got no label."""
        own = self.store_columns
        assert own is not None
        is_empty = self.cells(own.layout.target).is_null()
        return self.served & is_empty & ~self.cells(own.names["blocked"])

    def only(self, kept: pl.Series) -> "StoreSlice":
        """Keep the marked rows."""
        piece = copy(self)
        piece._columns = [column.filter(kept) for column in self._columns]
        piece.numbers, piece.served = self.numbers.filter(kept), self.served.filter(kept)
        piece.assumed = self.assumed.filter(kept)
        piece._rows = cast(Any, piece.numbers)
        return piece

    def with_cells(self, name: str, cells: pl.Series) -> "StoreSlice":
        """Replace one column."""
        piece = copy(self)
        piece._columns = list(self._columns)
        piece._columns[self._position(name)] = cells
        return piece

    def _position(self, name: str) -> int:
        return self.names.positions[self.names.find(name)]


def open_store(address: str) -> list[Source]:
    """Read a store into memory, at one moment, so that every pass sees the same rows."""
    with closing(Store(address, writes=False)) as store:
        try:
            with store.snapshot():
                if (layout := store.layout()) is None:
                    raise DataError(f"{store.name} has no store. `rarecast serve` makes one.")
                tables = {name: _slices(store, layout, name) for name in {RECORDS, *layout.columns}}
        except StoreError as error:
            raise DataError(str(error)) from None
    records = tables.pop(RECORDS)
    records[0].related = tables
    return records


def _slices(store: Store, layout: Layout, table: str) -> list[Source]:
    rows = StoredRows(store, layout, table, fills_silence=False)
    chunks = list(rows.chunks(rows.names.columns))
    columns = {n: _joined([c.columns.pop(n) for c in chunks]) for n in rows.names.columns}
    numbers, served = columns.pop(NUMBER), columns.pop(SERVED)
    own, assumed = None, served & False
    if table == RECORDS:
        identity = hashlib.sha256(b"identity" + store.secret()).hexdigest()[:16]
        last = numbers[-1] if len(numbers) else 0
        own = replace(StoreColumns.of(layout), identity=identity, last_number=last)
    if own and layout.time and layout.label_delay is not None:
        target, time = (rows.names.find(name) for name in (layout.target, layout.time.name))
        is_due = served & ~columns[own.names["blocked"]] & _is_due(columns[time], layout)
        assumed = is_due & columns[target].is_null()
        filled = columns[target].fill_null(label_values(layout)[0])
        columns[target] = filled.zip_with(is_due, columns[target])
    spellings = {name: c for name, c in layout.columns.get(table, {}).items() if c}
    if own and layout.label_time:
        timed = (name for name, usual in own.added.items() if usual == "label_time")
        spellings |= {name: structs.replace(layout.label_time, name=name) for name in timed}
    names, slices = ColumnNames(rows.name, columns), list[Source]()
    for start in range(0, len(numbers) or 1, CHUNK_ROWS):
        cut = [column.slice(start, CHUNK_ROWS) for column in (numbers, *columns.values())]
        piece = StoreSlice(rows.name, names, cut[1:], cast(Any, cut[0]), rows.details)
        piece.store_columns, piece.numbers = own, cut[0]
        piece.served, piece.assumed = (
            marks.slice(start, CHUNK_ROWS) for marks in (served, assumed)
        )
        piece.spellings = spellings
        slices.append(piece)
    return slices


def _is_due(cells: pl.Series, layout: Layout) -> pl.Series:
    """Mark the rows that are older than the labels' delay."""
    assert layout.time is not None
    times = cells.to_physical().cast(pl.Float64, strict=False).to_numpy()
    today = np.array([TimeRange.of(times, layout.time).last])
    return pl.Series(times <= Duration(layout.label_delay or 0.0).before(today))


def _joined(pieces: list[pl.Series]) -> pl.Series:
    """Join a column's blocks. Cells that were stored as they were sent may be of several types."""
    types = {piece.dtype for piece in pieces} - {pl.Null()}
    if len(types) > 1:
        return column_of([value for piece in pieces for value in piece], None)
    return pl.concat([piece.cast(*types) for piece in pieces] if types else pieces)
