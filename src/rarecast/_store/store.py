"""Reading and writing a store's rows, with the same statements in both databases.

Every write first raises one counter, and holds that row's lock until it commits. So changes become
visible in the order of their numbers, which a sequence would not ensure, and a reader that has seen
every change up to some number need only read on from there.
"""

import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import json

from rarecast._core.errors import DataError
from rarecast._store.database import WAIT_SECONDS, ConflictError, Sqlite, open_database
from rarecast._store.format import (
    FORMAT,
    RECORDS,
    TABLES,
    Cells,
    Entry,
    Layout,
    Outcome,
    Row,
    StoredAnswer,
)

T = TypeVar("T")

_FIELDS = "source, id, cells, outcome, answer, period, entity, priority"
_SELECT = f"SELECT {_FIELDS}, number, change FROM rarecast_rows"
_INSERT = f"INSERT INTO rarecast_rows ({_FIELDS}, number, change) VALUES ({', '.join('?' * 10)})"
_UPDATE = (
    f"UPDATE rarecast_rows SET ({_FIELDS}, change) = ({', '.join('?' * 9)}) "
    "WHERE number = ? AND change = ?"
)
_CELLS, _OUTCOME, _ANSWER = json.Decoder(Cells), json.Decoder(Outcome), json.Decoder(StoredAnswer)
_BLOCK_NUMBERS, _MAX_PARAMETERS = 65_536, 500


class JsonBlock(NamedTuple):
    """Some rows, as a JSON list for each of their fields."""

    numbers: str = "[]"
    cells: str = "[]"
    outcomes: str = "[]"
    ids: str = "[]"
    answers: str = "[]"


class Store:
    """A store at a path or a URL. One thread at a time may use it."""

    def __init__(self, address: str, wait: float = WAIT_SECONDS, *, writes: bool = True) -> None:
        self._database = open_database(address, wait, writes=writes)
        self.name, self.close = self._database.name, self._database.close
        self.is_local = isinstance(self._database, Sqlite)

    def create(self) -> None:
        """Make the store's tables, unless it has them."""
        database = self._database
        if isinstance(database, Sqlite):
            database.create_file()
            database.claim()
        if database.execute(database.has_store):
            return
        with database.transaction():
            database.execute(database.lock_creation)
            if not database.execute(database.has_store):
                for statement in TABLES:
                    database.execute(statement.format(key=database.key_type))
                row = FORMAT, secrets.token_hex(32)
                database.execute("INSERT INTO rarecast_store VALUES (?, ?, NULL)", *row)
                database.execute("INSERT INTO rarecast_changes VALUES (0)")

    def layout(self) -> Layout | None:
        """Return the layout; None until a service has used the store. Refuse a newer format."""
        if not self._database.execute(self._database.has_store):
            return None
        [(version,)] = self._database.execute("SELECT format FROM rarecast_store")
        if version > FORMAT:
            raise DataError(
                f"The store {self.name} has format {version}, and this release of rarecast reads "
                f"formats up to {FORMAT}. Upgrade rarecast."
            )
        [(layout,)] = self._database.execute("SELECT layout FROM rarecast_store")
        return json.decode(layout, type=Layout) if layout else None

    def set_layout(self, layout: Layout) -> None:
        """Replace the layout. Call it while `locked`."""
        self._database.execute("UPDATE rarecast_store SET layout = ?", _text(layout))

    def secret(self) -> bytes:
        """Return the key of the audit's draws and of the ids that the service makes."""
        return bytes.fromhex(self._database.execute("SELECT secret FROM rarecast_store")[0][0])

    def changes(self) -> int:
        """Count the changes so far."""
        self._database.check()
        return int(self._database.execute("SELECT total FROM rarecast_changes")[0][0])

    def changed_since(self, change: int, limit: int = 2**62) -> list[Row]:
        """Return the rows that were written after a change, in the order of their last writing."""
        return self._rows("WHERE change > ? ORDER BY change LIMIT ?", change, limit)

    def by_id(self, source: str, ids: Collection[str]) -> dict[str | None, Row]:
        """Return the rows of a table that have these ids."""
        return {row.id: row for row in self._among("source = ? AND id", ids, source)}

    def by_number(self, numbers: Collection[int]) -> list[Row]:
        """Return the rows that have these numbers."""
        return self._among("number", numbers)

    def has_rows(self, source: str, *, without_id: bool = False) -> bool:
        """Say whether a table has any row, or any that has no id."""
        only = " AND id IS NULL" if without_id else ""
        return bool(self._rows(f"WHERE {_of_table(source)}{only} LIMIT 1", source))

    def latest_records(self, count: int) -> list[Row]:
        """Return the records that came last."""
        return self._rows("WHERE source = '' ORDER BY number DESC LIMIT ?", count)

    def queue(self, period: int, count: int) -> list[Row]:
        """Return a period's records of highest priority; among equals, the earliest."""
        return self._rows("WHERE period = ? ORDER BY priority DESC, number LIMIT ?", period, count)

    def blocks(self, source: str, *, with_answers: bool) -> Iterator[JsonBlock]:
        """Yield the rows that a table has now. The blocks are in order, but not the rows of one.

        The database joins each column's values, which is several times as fast as fetching rows.
        """
        columns = ["CAST(number AS TEXT)", "cells", "outcome"]
        if with_answers:
            columns += [f"coalesce({self._database.quoted_id}, 'null')", "coalesce(answer, 'null')"]
        joined = ", ".join(f"{self._database.concat}({column}, ',')" for column in columns)
        rows = f"rarecast_rows WHERE {_of_table(source)} AND number BETWEEN ? AND ?"
        for first in range(1, self.changes() + 1, _BLOCK_NUMBERS):
            span = first, first + _BLOCK_NUMBERS - 1
            [values] = self._database.execute(f"SELECT {joined} FROM {rows}", source, *span)
            if values[0]:
                yield JsonBlock(*(f"[{items}]" for items in values))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read the store as it is now, whatever is written meanwhile."""
        with self._database.transaction(writes=False):
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out, and commit at the end."""
        with self._database.transaction():
            self._count(0)
            yield

    def check_writing(self) -> None:
        """Raise StoreError unless a commit works. It changes nothing."""
        with self._database.transaction():
            self._count(1)  # SQLite would not write a page that no statement had changed
            self._count(-1)

    def commit(self, rows: Sequence[Row]) -> int:
        """`write` the rows durably, and return the number of changes."""
        with self._database.transaction():
            return self.write(rows)

    def write(self, rows: Sequence[Row]) -> int:
        """Add the rows that have no number and replace the others, within a transaction.

        Raise ConflictError if an id is taken, or if a row has changed since it was read.
        """
        total, added, replaced = self._count(len(rows)), [], []
        for change, row in enumerate(rows, total - len(rows) + 1):
            if row.number:
                replaced.append((*_fields(row), change, row.number, row.change))
            else:
                added.append((*_fields(row), change, change))
        if added:
            self._database.execute_many(_INSERT, added)
        if replaced and self._database.execute_many(_UPDATE, replaced) < len(replaced):
            raise ConflictError
        return total

    def append(
        self, source: str, ids: Sequence[str | None], cells: Iterable[str], outcomes: Iterable[str]
    ) -> None:
        """Add rows whose cells and outcomes are JSON already, within a transaction."""
        total = self._count(len(ids))
        numbers = range(total - len(ids) + 1, total + 1)
        self._database.execute_many(
            "INSERT INTO rarecast_rows (source, number, change, id, cells, outcome) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            zip([source] * len(ids), numbers, numbers, ids, cells, outcomes, strict=True),
        )

    def _count(self, changes: int) -> int:
        statement = "UPDATE rarecast_changes SET total = total + ? RETURNING total"
        return int(self._database.execute(statement, changes)[0][0])

    def _among(self, column: str, values: Collection[object], *parameters: object) -> list[Row]:
        return list(
            chain.from_iterable(
                self._rows(f"WHERE {column} IN ({', '.join('?' * len(some))})", *parameters, *some)
                for some in _batched(values, _MAX_PARAMETERS)
            )
        )

    def _rows(self, clauses: str, *parameters: object) -> list[Row]:
        try:
            return list(map(_row, self._database.execute(f"{_SELECT} {clauses}", *parameters)))
        except msgspec.DecodeError:
            raise damaged(self.name) from None


def damaged(name: str) -> DataError:
    """Return the error for a row that is not as the service wrote it."""
    return DataError(f"The store {name} has a row that was changed by hand. Restore a backup.")


def _of_table(source: str) -> str:
    """Return the condition for one table's rows, in the form that an index serves."""
    return "source = ?" if source == RECORDS else "source <> '' AND source = ?"


def _batched(values: Iterable[T], size: int) -> Iterator[list[T]]:
    values = iter(values)
    return iter(lambda: list(islice(values, size)), [])


def _text(value: object) -> str:
    return json.encode(value).decode()


def _fields(row: Row) -> tuple[object, ...]:
    entry = msgspec.structs.astuple(row.entry) if row.entry else (None, None, None)
    answer = _text(row.answer) if row.answer else None
    return row.source, row.id, _text(row.cells), _text(row.outcome), answer, *entry


def _row(fields: tuple[Any, ...]) -> Row:
    source, id_, cells, outcome, answer, period, entity, priority, number, change = fields
    return Row(
        source,
        id_,
        _CELLS.decode(cells),
        _OUTCOME.decode(outcome),
        answer and _ANSWER.decode(answer),
        None if period is None else Entry(period, entity, priority),
        number,
        change,
    )
