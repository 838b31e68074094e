"""The key that keeps rows together where training finds copies, or something that recurs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.hashing import hash_pairs, hash_texts
from rarecast._core.names.identifiers import identifier_keys


@dataclass(frozen=True)
class RowKey:
    """Rows that agree in these columns form a group. A row's group needs no other row."""

    columns: tuple[Column, ...]
    with_time: bool  # whether the rows must have the same time too
    common: Ints  # keys that too many rows share to be one thing, such as an empty cell's key
    # The positions, in order, of rows that no key tells to belong together, and their groups.
    linked: tuple[Ints, Ints] | None = None

    def groups(self, frame: pl.DataFrame, position: Ints, time: Floats | None) -> Ints:
        """Return each row's group. A row with a common key is a group of its own."""
        cells = [cell_keys(frame, column) for column in self.columns]
        if self.with_time and time is not None:
            cells.append(time.view(np.int64))
        keys = joint_keys(cells)
        groups = np.where(np.isin(keys, self.common), position, keys)
        if self.linked is not None:
            positions, linked_groups = self.linked
            place = positions.searchsorted(position).clip(max=len(positions) - 1)
            groups = np.where(positions[place] == position, linked_groups[place], groups)
        return groups


def cell_keys(frame: pl.DataFrame, column: Column) -> Ints:
    """Return a key for each cell. Adjacent numbers, and adjacent dates, have adjacent keys."""
    cells = frame[column.name].alias("")
    if column.kind == "text":  # a message that is sent again often has a new reference or amount
        cells = cells.str.replace_all(r"\w*\d\w*", "0")
    return identifier_keys(cells, column) if column.kind == "category" else cell_bits(cells)


def joint_keys(columns: Iterable[Ints]) -> Ints:
    """Return a key for each row, from the keys of its cells. One column keeps its keys."""
    return reduce(hash_pairs, columns)


def cell_bits(cells: pl.Series) -> Ints:
    """Return 64 bits for each cell, which are equal where the cells are."""
    if cells.dtype == pl.String:
        return hash_texts(cells)
    if cells.dtype == pl.Float64:
        # Adding zero merges -0.0 with 0.0. Reading has made every NaN a null, with one bit pattern.
        return np.asarray(cells.to_numpy() + 0.0).view(np.int64)
    return cells.to_physical().fill_null(-(2**63)).to_numpy(writable=True)
