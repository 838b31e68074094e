"""A fingerprint of a table's content, which does not depend on its format or its parts.

Each cell's value is mixed with its row's position, and a column's results are summed, so batches
can be added in any order. It shows an accidental change; it is not proof against a forger.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.column import Column
from rarecast._core.hashing import hash_in_order, hash_texts
from rarecast._core.text import text_key
from rarecast._tables.table import Batch


@dataclass
class Fingerprint:
    """The sums of the rows that have been added so far."""

    columns: dict[str, str]  # the kind of each, by name
    target: str
    sums: list[int]
    rows: int = 0

    @classmethod
    def empty(cls, columns: Iterable[Column], target: Column) -> "Fingerprint":
        """Start with no rows."""
        kinds: dict[str, str] = {}
        for column in columns:
            kinds.setdefault(column.name, column.kind)
        return cls(kinds, target.name, [0] * len(kinds))

    def add(self, batch: Batch, start: int) -> None:
        """Add a batch whose first row has this position in the table."""
        for j, name in enumerate(self.columns):
            cells = batch.frame[name]
            if name == self.target:  # one format writes True or 1.0 where another has true or 1
                keys = {label: text_key(label) for label in cells.unique().drop_nulls()}
                cells = cells.replace(keys) if any(k != v for k, v in keys.items()) else cells
            self.sums[j] += hash_in_order(cell_bits(cells), start)
        self.rows += batch.rows

    def merge(self, other: "Fingerprint") -> None:
        """Add the rows of another part."""
        self.sums = [own + more for own, more in zip(self.sums, other.sums, strict=True)]
        self.rows += other.rows

    def __str__(self) -> str:
        content = [self.rows, list(self.columns.items()), [each % 2**64 for each in self.sums]]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


def cell_bits(cells: pl.Series) -> Ints:
    """Return 64 bits for each cell, which are equal where the cells are."""
    if cells.dtype == pl.String:
        return hash_texts(cells)
    if cells.dtype == pl.Float64:
        # Adding zero merges -0.0 with 0.0. Reading has made every NaN a null, with one bit pattern.
        return np.asarray(cells.to_numpy() + 0.0).view(np.int64)
    return cells.to_physical().fill_null(-(2**63)).to_numpy(writable=True)
