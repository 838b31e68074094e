"""Adding the rows of a file to a store. A row that the store has already counts once."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
from msgspec import json, structs

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import STRING_KINDS, Column, Kind, LabelColumns
from rarecast._core.errors import DataError
from rarecast._core.names.identifiers import identifiers
from rarecast._core.runner import Threads
from rarecast._history.copies import paired
from rarecast._history.rows import COUNTS, RowReader, key_of
from rarecast._online.labels import refiled
from rarecast._online.layout import TableColumns, names_for, role_of, with_columns
from rarecast._online.memory import NUMBER_COLUMN, stored_table
from rarecast._online.rows import are_unrelated, id_text
from rarecast._roles.columns import events_of, times_of
from rarecast._roles.labels import LabelCells, label_arrivals
from rarecast._store.cells import stored_cells
from rarecast._store.format import RECORDS, Cells, Layout, Outcome, Row
from rarecast._store.store import Store
from rarecast._tables.names import quoted
from rarecast._tables.parsing.reader import is_readable
from rarecast._tables.store.columns import label_clock
from rarecast._tables.table import Batch, Table


def signature(table: Table) -> str | None:
    """Identify a table's files by their names, sizes and times; None unless all are on a disk."""
    paths = [path for path in table.paths if isinstance(path, Path) and path.is_file()]
    if not paths or len(paths) < len(table.paths):
        return None
    files = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in paths]
    options = replace(table.options, allow=frozenset())
    return hashlib.sha256(repr((files, options)).encode()).hexdigest()


def fill(
    store: Store,
    layout: Layout,
    source: str,
    table: Table,
    known: TableColumns,
    counts: Bools | None = None,
) -> Layout:
    """Add a table's rows, or those that ``counts`` marks, to a store that is locked.

    A stored record takes any newer label, and a related row with no time is replaced.
    """
    roles = {name: role_of(layout, name) if source == RECORDS else None for name in table.columns}
    own = [n for n in table.columns if not roles[n] and n not in table.index and _is_flat(table, n)]
    before, layout = layout, with_columns(layout, source, own, known.read)
    names = {key: name for key, name in names_for(layout, source, own).items() if name}
    key = _id_column(layout, source, table, known)
    filler = _Filler(store, layout, source, table, {r: n for n, r in roles.items() if r}, known)
    columns = {name: filler.column(key, name) for key, name in names.items()}
    numbers = _stored_numbers(store, before, source, table, known, key)
    start = 0
    for batch in filler.batches(list(columns.values())):
        rows = slice(start, start := start + batch.rows)
        kept = np.arange(batch.rows) if counts is None else np.flatnonzero(counts[rows])
        filler.add(batch.take(kept), columns, None if numbers is None else numbers[rows][kept])
    signed = signature(table)
    return structs.replace(layout, filled_from=layout.filled_from | {source: signed or ""})


def _is_flat(table: Table, name: str) -> bool:
    return all(dtype is None or is_readable(dtype) for dtype in table.dtypes(name))


def _id_column(layout: Layout, source: str, table: Table, known: TableColumns) -> Column | None:
    if known.key and not known.time:
        return structs.replace(known.key, name=table.find(known.key.name))
    has_ids = source == RECORDS and layout.id is not None and table.has(layout.id)
    return table.category(str(layout.id)) if has_ids else None


def _stored_numbers(
    store: Store, layout: Layout, source: str, table: Table, known: TableColumns, key: Column | None
) -> Ints | None:
    """Match rows that have no ids by their cells. Return each row's number in the store, or 0."""
    if not store.has_rows(source, without_id=key is not None):
        return None
    stored = stored_table(store, layout, source)
    if known.time is None or not table.has(known.time.name):
        raise DataError(
            f"The store {store.name} has rows already, and with neither an id nor a time, those of "
            f"{table.name} cannot be told from them. Leave that file out, or give a new --store."
        )
    shared = [c for c in known.read if table.has(c.name) and stored.has(c.name)]
    shared = list({stored.find(column.name): column for column in reversed(shared)}.values())
    ids = [Column(str(layout.id), "category")] if key and stored.has(str(layout.id)) else []
    reader = RowReader(known.time, (), identity=shared)
    old, new = (
        of.read(rows, Threads())[0].whole().with_columns(pl.lit(True).alias(COUNTS))
        for of, rows in ((replace(reader, columns=[NUMBER_COLUMN, *ids]), stored), (reader, table))
    )
    old = old.filter(*(pl.col(key_of(column)).is_null() for column in ids)) if ids else old
    pairs, numbers = paired(old, new, (), known.time), np.zeros(new.height, np.int64)
    numbers[pairs["index_right"]] = old[key_of(NUMBER_COLUMN)].gather(pairs["index"])
    return numbers


class _Filler:
    """Writes the batches of one table."""

    def __init__(
        self,
        store: Store,
        layout: Layout,
        source: str,
        table: Table,
        roles: dict[str, str],
        known: TableColumns,
    ) -> None:
        self._store, self._layout, self._source, self._table = store, layout, source, table
        self._key, self._spelt = _id_column(layout, source, table, known), layout.columns[source]
        self._known = known
        names = names_for(layout, source, list(dict.fromkeys(c.name for c in known.read)))
        self._compared = list(filter(None, names.values()))
        self._first_change = store.changes()  # a row with a greater number is from this table
        self._target = table.category(roles["target"]) if "target" in roles else None
        kinds: dict[str, Kind] = {"blocked": "category", "logged": "number", "audited": "category"}
        columns = {role: Column(roles[role], kind) for role, kind in kinds.items() if role in roles}
        if "label_time" in roles:
            columns["time"] = structs.replace(label_clock(layout), name=roles["label_time"])
        self._labels = LabelColumns(**cast(Any, columns))

    def column(self, key: str, name: str) -> Column:
        """Decide how to read the table's column ``key``, which the store calls ``name``."""
        table = self._table
        read = [c for c in self._known.read if table.has(c.name) and table.find(c.name) == key]
        if column := self._spelt[name] or next(iter(read), None):
            return structs.replace(column, name=key)
        # Text that no model reads stays as it is written, like that of a request.
        is_id = self._key is not None and key == self._key.name
        is_typed = all(
            d and (d.is_float() or d.is_temporal() or d.is_decimal()) for d in table.dtypes(key)
        )
        return table.infer([key])[0][0] if is_typed and not is_id else table.category(key)

    def batches(self, columns: Sequence[Column]) -> Iterator[Batch]:
        """Stream the table with its labels."""
        wanted = [*columns, *filter(None, [self._target]), *self._labels.columns]
        for part in self._table.parts:
            yield from part.batches(wanted, strict=False)

    def add(self, batch: Batch, columns: dict[str, Column], numbers: Ints | None) -> None:
        """Write the rows that are new, and change those that the store has."""
        ids, outcomes = self._ids(batch), self._outcomes(batch)
        frame = pl.DataFrame({name: self._cells(batch, c, ids) for name, c in columns.items()})
        cells = frame.write_ndjson().split("\n")[:-1]
        by_id = self._store.by_id(self._source, set(filter(None, ids)))
        matched = [] if numbers is None else numbers.tolist()
        by_number = {row.number: row for row in self._store.by_number(set(matched) - {0})}
        new, changed, firsts = [], {}, dict[str, int]()
        for index, id_ in enumerate(ids):
            if id_ is not None and (first := firsts.setdefault(id_, index)) != index:
                self._check_copy(batch, index, cells[first] == cells[index])
            elif old := by_id.get(id_) or (matched and by_number.get(matched[index])):
                if old.number > self._first_change:
                    self._check_copy(batch, index, old.cells == json.decode(cells[index]))
                elif old.id and self._is_another(old, cells[index]):
                    raise DataError(
                        f"{batch.locate(index)}: the store has another record with this id. Give "
                        "each record an id of its own, or give a new --store."
                    )
                elif (row := self._updated(old, id_, cells[index], outcomes[index])) != old:
                    changed[old.number] = row
            else:
                new.append(index)
        self._store.write(list(changed.values()))
        fields: list[list[Any]] = [[values[i] for i in new] for values in (ids, cells, outcomes)]
        self._store.append(self._source, *fields)

    def _is_another(self, old: Row, cells: str) -> bool:
        if self._source != RECORDS or self._key is None:
            return False
        return are_unrelated(old.cells, json.decode(cells), self._compared)

    def _check_copy(self, batch: Batch, index: int, is_same: bool) -> None:
        assert self._key is not None
        if not is_same:
            raise DataError(
                f"{batch.locate(index)}, column {quoted(self._key.name)}: an earlier row has the "
                "same key, and other values. Give each row its own."
            )

    def _updated(self, old: Row, id_: str | None, cells: str, outcome: str) -> Row:
        if self._source != RECORDS:
            return structs.replace(old, cells=json.decode(cells, type=Cells)) if id_ else old
        filed = json.decode(outcome, type=Outcome)
        if id_ and not old.id:
            old = structs.replace(old, id=id_, cells=json.decode(cells, type=Cells) | old.cells)
        if filed.event is None:
            return old
        return structs.replace(old, outcome=refiled(old.outcome, filed.event, filed.label_time))

    def _cells(self, batch: Batch, column: Column, ids: list[str | None]) -> pl.Series:
        cells = batch.frame[column.name].alias("")
        if column.kind not in STRING_KINDS:
            return stored_cells(cells, column)
        dtype = self._table.dtype(column.name)
        if dtype == pl.Boolean and cells.is_in(["true", "false"]).all():
            return cells == "true"
        is_id = self._source == RECORDS and self._key and column.name == self._key.name
        cells = pl.Series(ids, dtype=pl.String) if is_id else cells
        numbers = (
            cells.cast(pl.Int64, strict=False) if is_id or (dtype and dtype.is_integer()) else cells
        )
        return numbers if numbers.cast(pl.String).equals(cells) else cells

    def _ids(self, batch: Batch) -> list[str | None]:
        if self._key is None:
            return [None] * batch.rows
        names = batch.frame[self._key.name]
        names = names if self._source == RECORDS else identifiers(names, self._key)
        return [name and id_text(name, self._table.name) for name in names.to_list()]

    def _outcomes(self, batch: Batch) -> list[str]:
        time, clock = self._layout.time, self._layout.label_time
        if self._target is None:
            if self._source != RECORDS or not (time and clock and time.name in batch.frame):
                return ["{}"] * batch.rows
            # With a time, an empty label is unknown. With none it would mean "no event so far".
            outcomes: dict[str, Any] = {
                "label_time": label_arrivals(times_of(batch, time), LabelColumns(time), clock)
            }
        else:
            cells, reported = LabelCells(batch, self._target, self._labels), self._labels.time
            outcomes = {
                "event": events_of(cells.written, batch, self._layout.classes),
                "label_time": times_of(batch, reported) if reported else None,
                "blocked": cells.blocked,
                "audited": cells.audited,
                "logged": cells.logged,
            }
        names = list(outcomes)
        rows = pl.DataFrame(outcomes, nan_to_null=True).iter_rows()
        return [_encoded(*zip(names, row, strict=True)) for row in rows]


@lru_cache(maxsize=64)
def _encoded(*fields: tuple[str, Any]) -> str:
    return json.encode(Outcome(**dict(fields))).decode()
