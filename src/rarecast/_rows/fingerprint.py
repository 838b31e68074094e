"""A fingerprint of a table's content, which does not depend on its format or its parts.

Each cell's value is mixed with its row's position, and a column's results are summed, so batches
can be added in any order. It shows an accidental change; it is not proof against a forger.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rarecast._core.column import Column
from rarecast._core.hashing import hash_in_order
from rarecast._core.text import text_key
from rarecast._rows.bound import BoundTable, Rows
from rarecast._rows.row_key import cell_bits
from rarecast._scan import Collector


@dataclass(frozen=True)
class Fingerprint:
    """The sum of each column's hashes, over some rows."""

    columns: dict[str, str]  # each column's kind, by name
    sums: list[int]
    rows: int

    @classmethod
    def collector(
        cls, table: BoundTable, columns: Sequence[Column]
    ) -> "Collector[Rows, Fingerprint]":
        """Return a collector that covers these columns and the columns that have a role.

        Every row is covered, since a row that does not count may still be history for other rows.
        """
        kinds: dict[str, str] = {}
        for column in (*columns, *table.reader.columns):
            kinds.setdefault(column.name, column.kind)
        summarise = partial(cls._of_batch, kinds, table.reader.roles.target.name)
        return Collector(summarise, cls._merged, columns, takes_empty=True)

    @classmethod
    def _of_batch(cls, kinds: dict[str, str], target: str, rows: Rows) -> "Fingerprint":
        sums = []
        for name in kinds:
            cells = rows.whole.frame[name]
            if name == target:  # one format writes True or 1.0 where another has true or 1
                keys = {label: text_key(label) for label in cells.unique().drop_nulls()}
                cells = cells.replace(keys) if any(k != v for k, v in keys.items()) else cells
            sums.append(hash_in_order(cell_bits(cells), rows.start))
        return cls(kinds, sums, rows.whole.rows)

    @classmethod
    def _merged(cls, parts: Sequence["Fingerprint"]) -> "Fingerprint":
        sums = map(sum, zip(*(part.sums for part in parts), strict=True))
        return cls(parts[0].columns, list(sums), sum(part.rows for part in parts))

    def __str__(self) -> str:
        content = [self.rows, list(self.columns.items()), [total % 2**64 for total in self.sums]]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]
