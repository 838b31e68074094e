"""Turning what a caller sends into a store's rows: their cells, their ids and their labels."""

import hashlib
import secrets
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from math import isnan
from statistics import median
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec import json, structs

from rarecast._core.column import Column, LabelColumns
from rarecast._core.errors import DataError
from rarecast._core.label import TRUTH
from rarecast._core.text import text_key
from rarecast._core.time.duration import DAY, SECOND, time_in_words
from rarecast._history.rows import time_of
from rarecast._online.layout import TableColumns, names_for, role_of, with_columns
from rarecast._online.memory import read_label
from rarecast._online.records import NotScalar, RawRecord
from rarecast._roles.labels import label_arrivals
from rarecast._store.cells import loaded_cell, stored_cell
from rarecast._store.format import RECORDS, Cells, Layout, Outcome, Row
from rarecast._store.store import Store
from rarecast._tables.names import quoted
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.zones import ZoneError
from rarecast._tables.store.columns import label_clock

MAX_ID_LENGTH = 200
_ID_BYTES = 12
_RECENT = 25  # records, whose median time is now where times are plain numbers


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
    """Return the text by which an id is stored: 17, 17.0 and "17" are one id."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    text = str(int(value)) if type(value) is float and is_whole else value
    text = str(text).strip() if type(text) in (int, str) else ""
    if not (0 < len(text) <= MAX_ID_LENGTH and text.isprintable()):
        raise DataError(
            f"{place}: an id is a whole number, or a text of 1 to {MAX_ID_LENGTH} printable "
            "characters. Give each record its own."
        )
    return text


def differing(old: Cells, new: Cells, names: Iterable[str]) -> str | None:
    """Return the first of these columns that both rows have, with different values."""
    shared = (name for name in names if name in old and name in new and old[name] != new[name])
    return next((name for name in shared if text_key(old[name]) != text_key(new[name])), None)


class RowMaker:
    """Makes rows for one store. It adds a column to the layout when a new key comes."""

    def __init__(self, store: Store, layout: Layout, tables: Mapping[str, TableColumns]) -> None:
        self._store, self.layout, self.tables = store, layout, tables
        self._secret = store.secret()
        self._shape = lru_cache(maxsize=256)(self._shape_of)

    def cells(self, source: str, record: RawRecord, read: Mapping[str, Any]) -> Cells:
        """Return the cells to store. ``read`` has those that the model has read."""
        cells: Cells = {}
        for key, name, column, read_as in self._shape(source, tuple(record)).fields:
            if type(value := record[key]) is NotScalar:
                continue
            if column is None:
                cells[name] = value
            else:
                is_read = read_as is not None and read_as in read
                cell = read[str(read_as)] if is_read else _read_or_none(value, column)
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
        if (key := self._shape(RECORDS, tuple(record)).roles.get("id")) is None:
            raise DataError(f"{place} has no {quoted(self.layout.id)}, which is its id. Add it.")
        return id_text(record[key], f"{place}, column {quoted(key)}")

    def draw(self, id_: str) -> float:
        """Return a uniform number from 0 up to 1, which only the id and the secret give."""
        return int.from_bytes(self._keyed(b"audit", id_.encode())[:6]) / 2**48

    def _keyed(self, purpose: bytes, content: bytes) -> bytes:
        return hashlib.blake2b(
            content, digest_size=_ID_BYTES, key=self._secret, person=purpose
        ).digest()

    def outcome(self, record: RawRecord, cells: Cells, place: str, *, is_timed: bool) -> Outcome:
        """Read any label that a record holds itself. If labels are timed, an event needs a time."""
        keys = self._shape(RECORDS, tuple(record)).roles
        sent = {role: record[key] for role, key in keys.items() if record[key] is not None}
        blocked, audited = (
            TRUTH.get(text_key(sent[r])) if r in sent else None for r in ("blocked", "audited")
        )
        event = reported = None
        if "target" in sent and (label := _read_or_none(sent["target"], Column("", "category"))):
            where = f"{place}, column {quoted(keys['target'])}"
            event = read_label(label, self.layout.classes, where)
            if "label_time" in sent:
                reported = self.label_time(sent["label_time"], cells, place)
            elif event and is_timed:
                raise DataError(
                    f"{where}: the label is an event, and has no time. Give that too, or leave the "
                    "label out and send it to /labels."
                )
        return Outcome(
            True, event, reported, blocked=bool(blocked and not audited), audited=bool(audited)
        )

    def label_time(self, given: object, cells: Cells, place: str) -> float:
        """Read the time of a record's label, on the labels' clock. None stands for now."""
        clock, time_column = label_clock(self.layout), self.layout.time
        happened = self._time_in(cells)
        if given is None:
            return float(np.fmax(self._now(clock), _on(clock, time_column, happened)))
        try:
            try:
                reported = time_of(cast(float, read_cell(given, clock)), clock)
            except ZoneError:  # it may be written as the records' times are
                other = time_column or clock
                reported = _on(clock, other, time_of(cast(float, read_cell(given, other)), other))
        except ValueError:
            reported = np.nan
        if isnan(reported):
            raise DataError(
                f"{place}: the label's time, {quoted(given)}, cannot be read. Write it as the "
                "records' times are written, with a zone only if they have one."
            )
        if time_column and _on(time_column, clock, reported, end_of_day=True) < happened:
            raise DataError(
                f"{place}: the label's time, {quoted(given)}, is before its record's, "
                f"{time_in_words(happened, time_column)}. Correct it, and check its time zone."
            )
        return reported

    def with_defaults(self, cells: Cells, weight: Column | None) -> Cells:
        """Add what training will need and scoring did not: a date of now, and a weight of 1."""
        time_column, added = self.layout.time, dict[str, Any]()
        if time_column and time_column.kind == "date" and self.time_name not in cells:
            added[self.time_name] = stored_cell(self._now(time_column) / DAY, time_column)
        if weight:
            added |= dict.fromkeys(self.names(RECORDS, [weight]), 1.0)
        return added | cells if added else cells

    @cached_property
    def time_name(self) -> Any:
        """The stored name of the records' time, if they have one."""
        return self.layout.time and self.names(RECORDS, [self.layout.time])[0]

    @cached_property
    def id_name(self) -> str | None:
        """The stored name of the records' own id, once one has been stored."""
        return self.layout.id and next(
            iter(self.names(RECORDS, [Column(self.layout.id, "category")]))
        )

    def _time_in(self, cells: Cells) -> float:
        if (column := self.layout.time) is None:
            return np.nan
        stored = loaded_cell(
            cells.get(self.time_name), self.layout.columns[RECORDS][self.time_name]
        )
        return time_of(_read_or_none(stored, column), column)

    def _now(self, clock: Column) -> float:
        if clock.kind != "date":
            times = [self._time_in(row.cells) for row in self._store.latest_records(_RECENT)]
            return float(median([time for time in times if not isnan(time)] or [0.0]))
        now, time_column = round(time.time() * SECOND), self.layout.time
        if clock.zones != () or (time_column and time_column.zones):
            return _on(clock, time_column, now)
        return (datetime.now() - datetime(1970, 1, 1)).total_seconds() * SECOND // 1

    def _shape_of(self, source: str, keys: tuple[str, ...]) -> _RecordForm:
        roles = {key: role_of(self.layout, key) if source == RECORDS else None for key in keys}
        own, read = [key for key in keys if not roles[key]], self.tables[source].read
        if with_columns(self.layout, source, own, read) != self.layout:
            with self._store.locked():
                layout = with_columns(self._store.layout() or self.layout, source, own, read)
                self._store.set_layout(layout)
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


def _on(clock: Column, other: Column | None, moment: float, *, end_of_day: bool = False) -> float:
    """Put a time of another column on this one's clock. A bare date may stand for its day's end."""
    lag = DAY - 1 if end_of_day and clock.kind == "date" else 0.0
    columns = LabelColumns(other or clock, lag)
    return float(label_arrivals(np.array([moment], np.float64), columns, clock).item())


def _read_or_none(value: object, column: Column) -> Any:
    try:
        return read_cell(value, column)
    except ZoneError as error:
        return error.cell
    except ValueError:
        return None


def relabelled(row: Row, event: bool, reported: float | None, *, is_dated: bool) -> Outcome:
    """Return a record's outcome after a label, so that labels may come twice and in any order.

    A label keeps the earliest time given for it. Another label replaces it unless it is older.
    ``is_dated`` says that ``reported`` was given, and does not just stand for now.
    """
    old = row.outcome
    if old.event is not None and old.label_time is not None:
        if reported is None:
            return old
        is_older = is_dated and reported < old.label_time
        if not is_older if old.event == event else is_older and not old.is_tentative:
            return old
    elif old.event == event and not (is_dated and event):
        return old
    is_tentative = not is_dated and old.event is None
    return structs.replace(old, event=event, label_time=reported, is_tentative=is_tentative)
