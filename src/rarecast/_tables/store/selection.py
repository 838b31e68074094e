"""The records of a store that is open as a table: what is known of their labels, and subsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Ints
from rarecast._tables.store.columns import StoreColumns
from rarecast._tables.store.snapshot import StoreSlice
from rarecast._tables.table import Table


@dataclass(frozen=True)
class StoreRows:
    """A table that is a store's records, in memory."""

    table: Table
    columns: StoreColumns
    slices: Sequence[StoreSlice]

    @classmethod
    def of(cls, table: Table) -> "StoreRows | None":
        """Return None for any other table, and for a view of a store, such as a join."""
        slices = [part.source for part in table.parts if isinstance(part.source, StoreSlice)]
        return cls(table, table.store, slices) if slices and table.store else None

    def cells(self, name: str) -> pl.Series:
        """Return a whole column."""
        return pl.concat(piece.cells(name) for piece in self.slices)

    @property
    def numbers(self) -> Ints:
        """Each row's number in the store, which rises with every new row."""
        return pl.concat(piece.numbers for piece in self.slices).to_numpy()

    @property
    def served(self) -> Bools:
        """Marks the rows that came in a request, and not from a file."""
        return pl.concat(piece.served for piece in self.slices).to_numpy()

    @property
    def silent(self) -> Bools:
        """Marks the records that were let through, and have got no label."""
        return pl.concat(piece.silent for piece in self.slices).to_numpy()

    @property
    def assumed(self) -> Bools:
        """Marks the records that are non-events only because no label came within the delay."""
        return pl.concat(piece.assumed for piece in self.slices).to_numpy()

    def flags(self, usual: str) -> Bools:
        """Return "blocked" or "audited"."""
        return self.cells(self.columns.names[usual]).to_numpy()

    def labelled_as(self, *, event: bool) -> Bools:
        """Mark the events, or the non-events, that no block hides."""
        layout = self.columns.layout
        labels = self.cells(layout.target) == self.columns.label_values[int(event)]
        return np.asarray(labels.fill_null(False).to_numpy() & ~self.flags("blocked"))

    def only(self, kept: Bools) -> "StoreRows":
        """Keep the marked rows."""
        ends = list(accumulate(len(piece.numbers) for piece in self.slices))
        pairs = zip(self.slices, np.split(kept, ends[:-1]), strict=True)
        slices = [piece.only(pl.Series(rows)) for piece, rows in pairs]
        slices = [piece for piece in slices if len(piece.numbers)] or slices[:1]
        return StoreRows(self.table.with_sources(slices, ()), self.columns, slices)

    def with_silence_filled(self) -> "StoreRows":
        """Make the silent records non-events, for a reader that allows for late labels."""
        return self.with_value(
            self.columns.layout.target, self.silent, self.columns.label_values[0]
        )

    def with_value(self, name: str, rows: Bools, value: Any) -> "StoreRows":
        """Put one value in the marked rows of a column."""
        cells = self.cells(name).clone().scatter(np.flatnonzero(rows), value)
        starts = accumulate((len(piece.numbers) for piece in self.slices), initial=0)
        slices = [
            piece.with_cells(name, cells.slice(start, len(piece.numbers)))
            for piece, start in zip(self.slices, starts, strict=False)
        ]
        return StoreRows(self.table.with_sources(slices, self.table.paths), self.columns, slices)
