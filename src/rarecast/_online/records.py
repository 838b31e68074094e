"""Reading records cell by cell, so that each has its own warnings and none affects another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._features.text.terms import MAX_CHARACTERS
from rarecast._findings.history import KEYS_NEW
from rarecast._findings.refusals import Allowed, enforce
from rarecast._history.related.joins import RowsByKey
from rarecast._history.related.matching import NEARLY_ALL
from rarecast._scoring.scorer import name_in
from rarecast._store.format import Row
from rarecast._tables.names import ColumnNames, quoted
from rarecast._tables.parsing.cells import AmbiguousCellError, read_cell, typed_series
from rarecast._tables.parsing.values import column_of
from rarecast._tables.parsing.zones import ZoneError, zone_refusal
from rarecast._tables.table import Batch


class NotScalar:
    """Stands for a list, an object or a number out of range, which only an unused key may hold."""


Scalar = str | int | float | bool | None
RawRecord = Mapping[str, Scalar | NotScalar]

_UNAMBIGUOUS = {
    "category": "text, in quotes and with any leading zeros",
    "number": "a number, without quotes",
    "date": 'year, month and day: "2025-01-31"',
}


class RecordWarning(Struct, frozen=True):
    """A finding's code, and the column that it is about, if there is one."""

    code: str
    column: str | None = None


@dataclass(frozen=True)
class Records:
    """Records that have been read, under the model's names for their columns."""

    name: str  # of the request's list that held them, for messages
    columns: Sequence[Column]
    # As `read_cell` returns them. An optional column that a record lacks has no key.
    cells: list[dict[str, Any]] = field(default_factory=list)
    unreadable: list[list[str]] = field(default_factory=list)  # each record's unreadable columns
    sent: list[RawRecord] = field(default_factory=list)  # the values before they were read
    of_joins: Sequence[list[RecordWarning]] = ()  # each record's warnings, if any table was joined
    rows: Sequence[Row] = ()  # as they are to be stored, if they are
    places: Sequence[int] = ()  # their positions in the request, if it had others too

    def locate(self, row: int) -> str:
        """Return a record's place, for a message."""
        return f"{self.name}[{self.places[row] if self.places else row}]"

    def take(self, rows: Sequence[int]) -> "Records":
        """Return some of the records."""
        lists = self.cells, self.unreadable, self.sent, self.of_joins
        taken: list[Any] = [[of_all[row] for row in rows if of_all] for of_all in lists]
        return replace(Records(self.name, self.columns, *taken), places=rows)

    def batch(self, without: Collection[str] = ()) -> Batch:
        """Return the columns that any record has, as a table would give them."""
        frame = {
            column.name: typed_series([row.get(column.name) for row in self.cells], column)
            for column in self.columns
            if column.name not in without and any(column.name in row for row in self.cells)
        }
        unreadable = {
            name: np.array([name in names for names in self.unreadable])
            for name in set().union(*self.unreadable)
        }
        dates = {
            column.name: column_of([record.get(column.name) for record in self.sent], None)
            for column in self.columns
            if column.kind == "date"
        }
        return Batch(
            pl.DataFrame(frame), pl.DataFrame(), len(self.cells), self.locate, unreadable, (), dates
        )

    def incomplete(self) -> set[str]:
        """Return the columns that some record lacks."""
        names = (column.name for column in self.columns)
        return {name for name in names if not all(name in row for row in self.cells)}


class RecordReader:
    """Reads some columns of records. Their keys are matched as a table's column names are."""

    def __init__(self, name: str, columns: Sequence[Column], optional: Collection[str]) -> None:
        self.name, self.optional = name, frozenset(optional)
        self.columns = list({column.name: column for column in columns}.values())
        self._names = frozenset(column.name for column in columns)

    def read(self, records: Sequence[RawRecord], allow: Allowed) -> Records:
        """Read every record. A cell that is not of its column's kind becomes missing."""
        result, keys_by_layout = Records(self.name, self.columns), {}
        for row, record in enumerate(records):
            if not record.keys() >= self._names:
                if (layout := tuple(record)) not in keys_by_layout:
                    keys_by_layout[layout] = self._keys(layout, result.locate(row))
                record = {name: record[key] for name, key in keys_by_layout[layout].items()}
            cells, unreadable = self._cells(record, result.locate(row), allow)
            result.sent.append(record)
            result.cells.append(cells)
            result.unreadable.append(unreadable)
        return result

    def _keys(self, keys: Sequence[str], place: str) -> dict[str, str]:
        """Return the key that holds each column."""
        names, name_by_key = ColumnNames(place, keys), dict[str, str]()
        needed = [c.name for c in self.columns if c.name not in self.optional or names.has(c.name)]
        try:
            found = names.find_all([name_in(names, name) for name in needed])
        except DataError as error:
            raise DataError(f"{error} Give each column once, as null if it has no value.") from None
        for name, spelling in zip(needed, found, strict=True):
            key = keys[names.positions[spelling]]
            if (other := name_by_key.setdefault(key, name)) != name:
                raise DataError(
                    f"{place} has one column {quoted(key)}, but both {quoted(other)} and "
                    f"{quoted(name)} are needed. Add the other."
                )
        return {name: key for key, name in name_by_key.items()}

    def _cells(
        self, record: RawRecord, place: str, allow: Allowed
    ) -> tuple[dict[str, Any], list[str]]:
        cells, unreadable = {}, []
        for column in self.columns:
            if (name := column.name) not in record:
                continue
            value = record[name]
            if type(value) is NotScalar:
                raise DataError(
                    f"{place}, column {quoted(name)}: the value is a list, an object or a number "
                    "out of range. Give one number, string or boolean, or null."
                )
            # Parsing holds the GIL, and the encoder remembers the spellings of categories.
            if type(value) is str and len(value) > MAX_CHARACTERS and column.kind != "text":
                raise DataError(
                    f"{place}, column {quoted(name)}: the value has {len(value):,} characters, and "
                    f"the limit for a {column.kind} is {MAX_CHARACTERS:,}. Fix the value."
                )
            try:
                cells[name] = read_cell(value, column)
            except AmbiguousCellError:
                raise DataError(
                    f"{place}, column {quoted(name)}: {quoted(value)} can be read in two ways. "
                    f"Write it as {_UNAMBIGUOUS[column.kind]}."
                ) from None
            except ZoneError as error:
                enforce([zone_refusal(place, value, column)], allow)
                cells[name] = error.cell
            except ValueError:
                cells[name] = None
                unreadable.append(name)
        return cells, unreadable


def with_joined_cells(
    name: str, records: Sequence[RawRecord], lookups: Sequence[RowsByKey], allow: Allowed
) -> tuple[Sequence[RawRecord], list[list[RecordWarning]]]:
    """Add the columns of related tables with no time. Warn of a key that unusually has no row.

    Earlier rows, in ``history``, need only the keys that their features use.
    """
    warnings: list[list[RecordWarning]] = [[] for _ in records]
    for lookup in lookups:
        on, extended = lookup.join.on, list[RawRecord]()
        keys = RecordReader(name, [on], [on.name] if name == "history" else ()).read(records, allow)
        for record, key, of_record in zip(records, keys.cells, warnings, strict=True):
            cells = lookup.cells_of(key.get(on.name))
            if cells is None and lookup.join.matched_share >= NEARLY_ALL:
                of_record.append(RecordWarning(KEYS_NEW.code, on.name))
            added = cells or dict.fromkeys(lookup.cells.columns if key else ())
            extended.append({**record, **added})
        records = extended
    return records, warnings
