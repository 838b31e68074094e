"""Turning what a caller sends into a store's rows: their cells and their ids."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import json

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.text import text_key
from rarecast._online.layout import TableColumns, names_for, role_of, with_columns
from rarecast._online.records import NotScalar, RawRecord
from rarecast._store.cells import stored_cell
from rarecast._store.format import RECORDS, Cells, Layout
from rarecast._store.store import Store
from rarecast._tables.names import quoted
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.zones import ZoneError

MAX_ID_LENGTH = 200
_ID_BYTES = 12
_WHOLE, _CODE = re.compile(r"(-?[0-9]+)[.,]0"), re.compile(r"[\w-]+")
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


class _Field(NamedTuple):
    """What becomes of one key of a record."""

    key: str
    name: str  # in the store
    column: Column | None  # None if it is stored as it was sent
    read_as: str | None  # the name under which the model has read it in the same way


class _RecordForm(NamedTuple):
    """What becomes of the records that have one list of keys."""

    fields: list[_Field]
    roles: dict[str, str]  # the key that has each role


def id_text(value: object, place: str) -> str:
    """Return the text by which an id is stored: 17, 17.0, "17" and "17.0" are one id."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    text = str(int(value)) if type(value) is float and is_whole else value
    text = str(text).strip() if type(text) in (int, str) else ""
    text = whole[1] if (whole := _WHOLE.fullmatch(text)) else text
    if not (0 < len(text) <= MAX_ID_LENGTH and text.isprintable()):
        raise DataError(
            f"{place}: an id is a whole number, or a text of 1 to {MAX_ID_LENGTH} printable "
            "characters. Give each record its own."
        )
    return text


def differing(old: Cells, new: Cells, names: Iterable[str]) -> list[str]:
    """Return those of these columns that both rows have, with different values."""
    return [n for n in names if n in old and n in new and not _is_same(old[n], new[n])]


def codes_in(old: Cells, new: Cells) -> list[str]:
    """Return the columns in which both rows have a code, which has only one spelling."""
    return [
        name
        for name in old.keys() & new.keys()
        if all(type(c) in (int, str) and _CODE.fullmatch(str(c)) for c in (old[name], new[name]))
    ]


def are_unrelated(old: Cells, new: Cells, names: Sequence[str]) -> bool:
    """Say whether two rows with one id differ too much for one to be the other, corrected."""
    return 2 * len(differing(old, new, names)) > sum(n in old and n in new for n in names)


def _is_same(old: object, new: object) -> bool:
    if isinstance(old, float) and isinstance(new, float):  # a file may have single precision
        return old == new or (abs(new) < _MAX_FLOAT32 and old == float(np.float32(new)))
    return old == new or text_key(old) == text_key(new)


class RowMaker:
    """Makes rows for one store. It adds a column to the layout when a new key comes."""

    def __init__(self, store: Store, layout: Layout, tables: Mapping[str, TableColumns]) -> None:
        self.store, self.layout, self.tables = store, layout, tables
        self._secret = store.secret()
        self._form = lru_cache(maxsize=256)(self._form_of)

    def cells(self, source: str, record: RawRecord, read: Mapping[str, Any]) -> Cells:
        """Return the cells to store. ``read`` has those that the model has read."""
        cells: Cells = {}
        for key, name, column, read_as in self._form(source, tuple(record)).fields:
            if type(value := record[key]) is NotScalar:
                continue
            if column is None:
                cells[name] = value
            else:
                is_read = read_as is not None and read_as in read
                cell = read[str(read_as)] if is_read else read_or_none(value, column)
                cells[name] = stored_cell(cell, column)
        return cells

    def names(self, source: str, columns: Sequence[Column]) -> list[str]:
        """Return the stored names of some columns."""
        names = names_for(self.layout, source, list(dict.fromkeys(c.name for c in columns)))
        return list(filter(None, names.values()))

    def ids(self, rows: Sequence[Cells], time_name: str | None) -> list[str]:
        """Make ids. Rows that have a time get the same ids whenever they are sent again."""
        ids, earlier = [], Counter[bytes]()
        for cells in rows:
            if time_name is None or cells.get(time_name) is None:
                ids.append(secrets.token_hex(_ID_BYTES))
                continue
            content = json.encode(cells, order="sorted")
            earlier[content] += 1  # equal rows of one request all count
            ids.append(self._keyed(b"id", b"%d " % earlier[content] + content).hex())
        return ids

    def own_id(self, record: RawRecord, place: str) -> str:
        """Return the id that a record holds."""
        if (key := self._form(RECORDS, tuple(record)).roles.get("id")) is None:
            raise DataError(f"{place} has no {quoted(self.layout.id)}, which is its id. Add it.")
        return id_text(record[key], f"{place}, column {quoted(key)}")

    def roles_in(self, record: RawRecord) -> dict[str, object]:
        """Return what a record says of its own label, by role."""
        keys = self._form(RECORDS, tuple(record)).roles
        return {role: record[key] for role, key in keys.items() if record[key] is not None}

    def draw(self, id_: str) -> float:
        """Return a uniform number from 0 up to 1, which only the id and the secret give."""
        return int.from_bytes(self._keyed(b"audit", id_.encode())[:6]) / 2**48

    def _keyed(self, purpose: bytes, content: bytes) -> bytes:
        return hashlib.blake2b(
            content, digest_size=_ID_BYTES, key=self._secret, person=purpose
        ).digest()

    @cached_property
    def time_name(self) -> Any:
        """The stored name of the records' time, if they have one."""
        return self.layout.time and self.names(RECORDS, [self.layout.time])[0]

    @cached_property
    def id_name(self) -> str | None:
        """The stored name of the records' own id, if they have one."""
        return self.layout.id and next(
            iter(self.names(RECORDS, [Column(self.layout.id, "category")]))
        )

    def _form_of(self, source: str, keys: tuple[str, ...]) -> _RecordForm:
        roles = {key: role_of(self.layout, key) if source == RECORDS else None for key in keys}
        own, read = [key for key in keys if not roles[key]], self.tables[source].read
        if with_columns(self.layout, source, own, read) != self.layout:
            with self.store.locked():
                layout = with_columns(self.store.layout() or self.layout, source, own, read)
                self.store.set_layout(layout)
            self.layout = layout
        columns = self.layout.columns[source]
        by_key = {text_key(column.name): column for column in reversed(read)}
        fields = []
        for key, name in names_for(self.layout, source, own).items():
            if name is not None:
                ours = next((c for c in read if c.name == key), by_key.get(text_key(key)))
                is_alike = ours and columns[name] and _clock_of(ours) == _clock_of(columns[name])
                fields.append(
                    _Field(key, name, columns[name], ours.name if ours and is_alike else None)
                )
        by_role = {role: key for key, role in roles.items() if role}
        if self.layout.id is not None:
            ids = [key for key in keys if text_key(key) == text_key(self.layout.id)]
            by_role |= {"id": self.layout.id if self.layout.id in ids else ids[0]} if ids else {}
        return _RecordForm(fields, by_role)


def _clock_of(column: Any) -> tuple[str, bool]:
    return column.kind, bool(column.zones)


def read_or_none(value: object, column: Column) -> Any:
    """Read a cell whose faults are no reason to refuse its record."""
    try:
        return read_cell(value, column)
    except ZoneError as error:
        return error.cell
    except ValueError:
        return None
