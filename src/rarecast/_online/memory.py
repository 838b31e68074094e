"""What a model remembers of a store: its entities' earlier rows, and its related tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from math import nan
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.column import Column
from rarecast._core.names.identifiers import identifier_key
from rarecast._core.runner import Threads
from rarecast._core.text import text_key
from rarecast._findings.history import HISTORY_SHORT
from rarecast._findings.refusals import Allowed, enforce
from rarecast._history.checks import short_findings, unreadable_findings
from rarecast._history.live.entities import EntityIndex
from rarecast._history.live.growing import Row as MemoryRow
from rarecast._history.live.related import RelatedIndex
from rarecast._history.related.joins import Join, RowsByKey, lookup_in, needed_columns
from rarecast._history.rows import TIME, RowReader, as_read, key_of, time_of
from rarecast._history.statistics import Values
from rarecast._model.model import FrozenModel
from rarecast._online.labels import read_label
from rarecast._online.records import (
    RawRecord,
    RecordReader,
    Records,
    RecordWarning,
    with_joined_cells,
)
from rarecast._online.rows import read_or_none
from rarecast._roles.columns import times_of
from rarecast._roles.labels import label_arrivals
from rarecast._scoring.inputs import joined_history
from rarecast._store.cells import loaded_cell
from rarecast._store.format import RECORDS, Cells, Layout, Outcome, Row
from rarecast._store.store import Store
from rarecast._tables.names import quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.store.blocks import NUMBER, StoredRows
from rarecast._tables.table import Table

NUMBER_COLUMN = Column(NUMBER, "number")
_MANY_RECORDS = 20  # from so many, a request's records are checked and computed as columns
_ANY_ZONE = frozenset({"time-zone-changed"})  # a stored time has passed that check
_IGNORED = RecordWarning("option-ignored")


def stored_table(
    store: Store, layout: Layout, source: str, *, fills_silence: bool = False
) -> Table:
    """Return one table of an open store, which is read block by block."""
    rows = StoredRows(store, layout, source, fills_silence=fills_silence)
    return Table(rows.name, [rows], (), ReadOptions(allow=_ANY_ZONE))


def lookups_in(model: FrozenModel, table: Table) -> list[RowsByKey]:
    """Read those of a table's related tables that have no time, and that the model needs."""
    needed = model.joined_columns
    return [
        lookup_in(table, join, needed[join.name]) for join in model.joins if join.name in needed
    ]


def _joins_of_history(model: FrozenModel) -> list[Join]:
    """Return the related tables with no time that give a column which history features read."""
    assert model.history is not None
    needed = needed_columns(model.joins, [column.name for column in model.history.sources])
    return [join for join in model.joins if join.name in needed]


class _RecordsByTime:
    """Finds the records that were loaded by their time, where there are no entities."""

    def __init__(self, records: Table, time: Column) -> None:
        rows = RowReader(time, [NUMBER_COLUMN]).read(records, Threads())[0].whole()
        rows = rows.drop_nulls(TIME).sort(TIME)
        self._time, self._times = time, rows[TIME].to_numpy()
        self._numbers = rows[key_of(NUMBER_COLUMN)].cast(pl.Int64)

    def possible_copies(self, values: Mapping[str, Any]) -> list[int]:
        time = time_of(_cells_in(values, [self._time])[self._time.name], self._time)
        start, end = self._times.searchsorted(time), self._times.searchsorted(time, "right")
        return self._numbers[int(start) : int(end)].to_list() if start < end else []


class Memory:
    """Gives records their joined cells and history features. One thread at a time may use it."""

    def __init__(
        self,
        model: FrozenModel,
        lookups: Sequence[RowsByKey] = (),
        entities: EntityIndex | None = None,
        related: Sequence[RelatedIndex] = (),
        by_time: _RecordsByTime | None = None,
    ) -> None:
        self._by_time = by_time
        self._model, self._spec, self._entities = model, model.history, entities
        self.lookups, self._related = lookups, {index.related.name: index for index in related}
        self.history_reader = _history_reader(model)
        # The cells of the last records that were scored, as they are stored and as they were read.
        self._just_read: dict[int, tuple[Cells, dict[str, Any]]] = {}
        self._keys = self._spec.keys if self._spec else []
        columns = {name: index.columns for name, index in self._related.items()}
        columns |= {lookup.join.name: lookup.join.their_columns for lookup in lookups}
        if entities:
            columns[RECORDS] = [entities.spec.time, *entities.columns]
        self._reads_own_cells = set(columns.get(RECORDS, ())) <= set(model.columns)
        self._columns = columns  # that are read of each of the store's tables

    @classmethod
    def load(cls, model: FrozenModel, store: Store, layout: Layout) -> "Memory":
        """Read what the model needs of a store."""
        related = {name: stored_table(store, layout, name) for name in layout.columns if name}
        records = stored_table(store, layout, RECORDS, fills_silence=True).with_related(related)
        lookups = lookups_in(model, records)
        spec, indexes = model.history, []
        if spec:
            indexes = [RelatedIndex(spec, t, records, NUMBER_COLUMN) for t in spec.kept_tables]
        if not (spec and spec.features):
            time = layout.time if store.has_rows(RECORDS, without_id=True) else None
            return cls(
                model, lookups, None, indexes, _RecordsByTime(records, time) if time else None
            )
        history = joined_history(model, records, records)
        keys = [join.on for join in _joins_of_history(model)]
        entities = EntityIndex(spec, model.columns, model.classes, history, NUMBER_COLUMN, keys)
        return cls(model, lookups, entities, indexes)

    def put(self, number: int, row: Row, layout: Layout) -> None:
        """Take in a row that is new or has changed."""
        if row.source not in self._columns:
            return
        if row.source == RECORDS:
            assert self._entities is not None
            self._entities.rows.put(number, self._record(row, layout))
        elif index := self._related.get(row.source):
            index.rows.put(number, index.row(self._read(row, layout)))
        else:
            lookup, key = self._lookup(row)
            values, join = _values(row, layout), lookup.join
            cells = zip(join.columns, join.names, strict=True)
            lookup.later[key] = {
                n: _value_in(values, c.name) for c, n in cells if n in lookup.cells
            }

    def forget(self, number: int, row: Row) -> None:
        """Undo the `put` of a new row."""
        if index := self._entities if row.source == RECORDS else self._related.get(row.source):
            index.rows.put(number, None)
        elif row.source in self._columns:
            lookup, key = self._lookup(row)
            lookup.later.pop(key, None)

    def possible_copies(self, row: Row, cells: Mapping[str, Any], layout: Layout) -> list[int]:
        """Return the numbers of the rows that were loaded, and may be one that has been read."""
        if row.source == RECORDS and self._by_time:  # the model may not have read the time
            return self._by_time.possible_copies(_values(row, layout))
        if row.source == RECORDS:
            return self._entities.possible_copies(cells) if self._entities else []
        index = self._related.get(row.source)
        return index.possible_copies(index.row(cells)) if index else []

    def joined_to(self, row: Row) -> list[int]:
        """Return the numbers of the records whose history columns come from this related row."""
        if row.source == RECORDS or self._entities is None:
            return []
        joins = (join for join in _joins_of_history(self._model) if join.name == row.source)
        return [n for join in joins for n in self._entities.numbers_with(join.on, str(row.id))]

    def _lookup(self, row: Row) -> tuple[RowsByKey, int]:
        lookup = next(lookup for lookup in self.lookups if lookup.join.name == row.source)
        return lookup, identifier_key(str(row.id), lookup.join.on)

    def _read(self, row: Row, layout: Layout) -> dict[str, Any]:
        if just_read := self._just_read.get(id(row.cells)):
            return just_read[1]
        values = _values(row, layout)
        for lookup in self.lookups if row.source == RECORDS else ():
            key = _cells_in(values, [lookup.join.on])[lookup.join.on.name]
            values |= lookup.cells_of(key) or dict.fromkeys(lookup.cells.columns)
        return _cells_in(values, self._columns[row.source])

    def _record(self, row: Row, layout: Layout) -> MemoryRow:
        assert self._entities is not None
        return self._entities.row(self._read(row, layout), *self._label(row.outcome))

    def _label(self, outcome: Outcome) -> tuple[bool | None, float]:
        """Return a stored label and its time, as the model reads them in the store's table."""
        assert self._spec is not None
        labels, event = self._spec.labels, outcome.is_event(fills_silence=True)
        if labels.blocked and outcome.blocked:
            return None, nan
        if labels.time is None or not event:
            return bool(event) if labels.time else event, nan
        reported = np.array([outcome.label_time], np.float64)
        return True, label_arrivals(reported, labels, self._spec.time).item()

    def features(
        self, records: Records, history: Sequence[RawRecord] | None, allow: Allowed
    ) -> tuple[Values, Bools, list[RecordWarning]]:
        """Return the features, the records that the history is short for, and warnings for all.

        Raise DataError if the history is short for every record of the request.
        """
        allow = allow | {HISTORY_SHORT.code} if records.places else allow
        count, warnings = len(records.cells), [_IGNORED] if history and not self._spec else []
        if self._reads_own_cells:
            pairs = zip(records.rows, records.cells, strict=False)
            self._just_read = {id(row.cells): (row.cells, cells) for row, cells in pairs}
        values, is_short = np.empty((0, count), np.float32), np.zeros(count, np.bool_)
        if self._entities and (history or count >= _MANY_RECORDS):
            values, is_short, warnings = self._as_columns(self._entities, records, history, allow)
        elif self._entities:
            values, is_short = self._one_by_one(self._entities, records, allow)
        if not (self._spec and self._related):
            return values, is_short, warnings
        rows = [as_read(cells, self._spec.time, self._keys, {}) for cells in records.cells]
        blocks = [values]
        for index in self._related.values():
            refusals = [index.lack_at(row[TIME]) for row in rows]
            if any(refusals):
                enforce(filter(None, refusals[:1] if all(refusals) else ()), allow)
                is_short = is_short | [refusal is not None for refusal in refusals]
            blocks.append(np.array([index.features_of_row(row) for row in rows]).T)
        return np.concatenate(blocks), is_short, warnings

    def _one_by_one(
        self, index: EntityIndex, records: Records, allow: Allowed
    ) -> tuple[Values, Bools]:
        rows = [index.row(cells, *self._label(o)) for cells, o in _with_outcomes(records)]
        shortfall_for = partial(index.shortfall_for, is_allowed=HISTORY_SHORT.code in allow)
        with _on_trial(index, rows if rows[1:] else ()):
            lacks = list(map(shortfall_for, rows))
            if all(lacks):
                enforce(short_findings(filter(None, lacks)), allow)
            values = np.array([index.features_of_row(row) for row in rows]).T
        return values, np.array([lack is not None for lack in lacks])

    def _as_columns(
        self,
        index: EntityIndex,
        records: Records,
        history: Sequence[RawRecord] | None,
        allow: Allowed,
    ) -> tuple[Values, Bools, list[RecordWarning]]:
        assert self.history_reader is not None
        spec = index.spec
        if history and self.lookups:
            history = with_joined_cells("history", history, self.lookups, allow)[0]
        earlier = self.history_reader.read(history or (), allow)
        self._check_labels(earlier, spec.target.name)
        may_be_sparse = {c.name for c in (*spec.label_columns, *spec.of_earlier_rows)}
        # A column that a row lacks would count as missing, so the row would no longer match its
        # copy in the history.
        batch, sent = (read.batch(read.incomplete() - may_be_sparse) for read in (records, earlier))
        labels = [self._label(outcome) for _, outcome in _with_outcomes(records)]
        values, shortfalls = index.features(batch, labels, sent if history else None, allow)
        affected = np.concatenate([[], *(shortfall.times for shortfall in shortfalls)])
        is_short = np.isin(times_of(batch, spec.time), affected)
        if is_short.all():
            enforce(short_findings(shortfalls), allow)
        if not history:
            return values, is_short, []
        times = pl.Series(times_of(sent, spec.time), nan_to_null=True)
        findings = unreadable_findings(spec, times, Counter(chain(*earlier.unreadable)))
        return values, is_short, [RecordWarning(f.code) for f in enforce(findings, allow)]

    def _check_labels(self, records: Records, name: str) -> None:
        for row, cells in enumerate(records.cells):
            if (label := cells.get(name)) is not None:
                read_label(
                    label, self._model.classes, f"{records.locate(row)}, column {quoted(name)}"
                )


def _with_outcomes(records: Records) -> Iterator[tuple[dict[str, object], Outcome]]:
    outcomes = [row.outcome for row in records.rows] or repeat(Outcome(served=True))
    return zip(records.cells, outcomes, strict=False)


@contextmanager
def _on_trial(index: EntityIndex, rows: Sequence[MemoryRow]) -> Iterator[None]:
    """Let the records of one request see one another, under numbers that no stored row has."""
    for trial, row in enumerate(rows, 1):
        index.rows.put(-trial, row)
    try:
        yield
    finally:
        for trial in range(len(rows), 0, -1):
            index.rows.put(-trial, None)


def _values(row: Row, layout: Layout) -> dict[str, Any]:
    columns = layout.columns.get(row.source, {})
    return {name: loaded_cell(cell, columns.get(name)) for name, cell in row.cells.items()}


def _cells_in(values: Mapping[str, Any], columns: Sequence[Column]) -> dict[str, Any]:
    """Read a stored row. No cell is refused, as another model may have accepted the row."""
    return {c.name: read_or_none(_value_in(values, c.name), c) for c in columns}


def _value_in(values: Mapping[str, Any], name: str) -> Any:
    if name in values:
        return values[name]
    return next((value for key, value in values.items() if text_key(key) == text_key(name)), None)


def _history_reader(model: FrozenModel) -> RecordReader | None:
    """Return the reader of earlier rows, which need only the columns that history features use."""
    if (spec := model.history) is None:
        return None
    required = {column.name for column in (spec.time, *spec.own_sources)}
    columns = [*model.columns, *spec.sources, *spec.label_columns]
    return RecordReader("history", columns, {column.name for column in columns} - required)
