"""The service's store as a table: its records with their labels and scores, and related tables."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter, methodcaller
from typing import Any, cast

import msgspec
import numpy as np
import polars as pl

from rarecast._core.column import Column, LabelColumns
from rarecast._core.errors import DataError, UsageError
from rarecast._core.label import Label
from rarecast._core.text import text_key
from rarecast._core.time.duration import Duration
from rarecast._core.time.span import TimeRange
from rarecast._store.cells import in_zone, loaded_cells
from rarecast._store.database import StoreError
from rarecast._store.format import RECORDS, Layout, Outcome, Score
from rarecast._store.store import Store, damaged
from rarecast._tables.formats.source import CHUNK_ROWS, Chunk, MemorySource, Source, row_locator
from rarecast._tables.names import ColumnNames
from rarecast._tables.parsing.values import column_of

_OF_SCORES = ("prediction", "action", "model")
_OWN_COLUMNS = (
    *("id", "label_time", "probability", "prediction", "action", "blocked", "audited", "model"),
    *("shadow_probability", *(f"shadow_{name}" for name in _OF_SCORES)),
)
_OF_ROLES = {"label_time": "label_time", "blocked": "blocked", "logged": "probability"}
_OF_ROLES |= {"audited": "audited"}
NUMBER, SERVED = "number in the store", "served by the store"  # columns that users never see
_WALL_CLOCK = Column("", "date", zones=("UTC",))


def label_clock(layout: Layout) -> Column:
    """Return the column on whose clock the labels' times are."""
    return layout.label_time or _WALL_CLOCK


@dataclass(frozen=True)
class StoreColumns:
    """The names of the columns that a store adds to its records."""

    layout: Layout
    names: dict[str, str]  # by their usual names; a record's own column keeps such a name
    identity: str = ""  # of the store and its copies
    last_number: int = 0  # of the records, when the table was opened

    @classmethod
    def of(cls, layout: Layout) -> "StoreColumns":
        """Name the columns."""
        taken = {*map(text_key, layout.columns.get(RECORDS, ())), text_key(layout.target)}
        names = {}
        for usual in _OWN_COLUMNS:
            name = usual
            while name in taken or _OF_ROLES.get(layout.roles.get(name, ""), usual) != usual:
                name += "_"
            names[usual] = name
        return cls(layout, names | ({"id": layout.id} if layout.id else {}))

    @property
    def added(self) -> dict[str, str]:
        """The usual name of each added column. A role is also there under a model's name for it."""
        own = {name: usual for usual, name in self.names.items() if name != self.layout.id}
        roles = {name: _OF_ROLES[role] for name, role in self.layout.roles.items()}
        return {self.layout.target: "target"} | own | roles

    def event(self, pos_label: object) -> Label:
        """Return the event's label. Refuse another, under which silence would be misread."""
        classes = self.layout.classes
        if pos_label is not None and not classes.is_event(str(pos_label)):
            raise UsageError(
                f'The store\'s event is "{classes.positive}". Leave out pos_label (--pos-label).'
            )
        return classes.positive

    @property
    def label_values(self) -> pl.Series:
        """The target's cells for a non-event and for an event."""
        return _labels(self.layout)

    @property
    def labels(self) -> LabelColumns:
        """The columns about the labels. Their times mean nothing unless the records have one."""
        names, time = self.names, self.layout.label_time
        return LabelColumns(
            time and Column(names["label_time"], time.kind, zones=time.zones),
            blocked=Column(names["blocked"], "category"),
            logged=Column(names["probability"], "number"),
            audited=Column(names["audited"], "category"),
        )


class _Scores(msgspec.Struct, gc=False):
    """The part of an `Answer` that the table shows."""

    score: Score
    shadow: Score | None = None


class StoredRows(Source):
    """One table of an open store, read block by block. It has `NUMBER` and `SERVED` too.

    With ``fills_silence``, a record that was let through and has got no label is a non-event.
    """

    def __init__(self, store: Store, layout: Layout, table: str, *, fills_silence: bool) -> None:
        self._store, self._layout, self._table = store, layout, table
        self._fills_silence = fills_silence
        self._stored = layout.columns.get(table, {})
        self._added = StoreColumns.of(layout).added if table == RECORDS else {}
        self._headings = [*self._stored, *self._added, NUMBER, SERVED]
        name = f"{store.name}{table and f' ({table})'}"
        super().__init__(name, ColumnNames(name, self._headings), None, {"format": "store"})

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block."""
        headings = {name: self._headings[self.names.positions[name]] for name in names}
        cells = [heading for heading in headings.values() if heading in self._stored]
        added = {self._added.get(heading) for heading in headings.values()}
        with_answers = bool(added - {None, "target", *_OF_ROLES.values()})
        blocks = self._store.blocks(self._table, with_answers=with_answers)
        record_type, getters = _record_type(cells)
        for lines in _decoded(blocks, record_type, self._store.name):
            records = [line.cells for line in lines]
            columns = {
                name: self._cells(list(map(getters[heading], records)), heading)
                if heading in getters
                else self._column(lines, self._added.get(heading, heading))
                for name, heading in headings.items()
            }
            places = [line.number for line in lines]
            yield Chunk(columns, len(lines), row_locator(self.name, "row number", places))

    def _cells(self, values: list[Any], heading: str) -> pl.Series:
        column = self._stored[heading]
        return loaded_cells(values, column) if column else column_of(values, None)

    def _column(self, lines: list[Any], usual: str) -> pl.Series:
        """Return one of the columns that the store adds."""
        layout = self._layout
        if usual == "target":
            fills = self._fills_silence
            events = [line.outcome.is_event(fills) for line in lines]
            return _labels(layout).gather(pl.Series(events, dtype=pl.Boolean).cast(pl.UInt8))
        if usual == "label_time":
            times = pl.Series([line.outcome.label_time for line in lines], dtype=pl.Float64)
            clock = label_clock(layout)
            return in_zone(times, clock) if clock.kind == "date" else times
        if field := _PLAIN_FIELDS.get(usual):
            return pl.Series(list(map(attrgetter(field[0]), lines)), dtype=field[1])
        kind, _, name = usual.rpartition("_")
        scores = (line.answer and getattr(line.answer, kind or "score") for line in lines)
        values = [score and getattr(score, name) for score in scores]
        dtype: Any = {"probability": pl.Float64, "prediction": _labels(layout).dtype}.get(name)
        return pl.Series(values, dtype=dtype or pl.String, strict=False)


_PLAIN_FIELDS: dict[str, tuple[str, Any]] = {
    NUMBER: ("number", pl.Int64),
    SERVED: ("outcome.served", pl.Boolean),
    "id": ("id", pl.String),
    "blocked": ("outcome.blocked", pl.Boolean),
    "audited": ("outcome.audited", pl.Boolean),
    "probability": ("outcome.logged", pl.Float64),
}


def _labels(layout: Layout) -> pl.Series:
    return pl.Series([layout.classes.negative, layout.classes.positive], strict=False)


def _record_type(names: Sequence[str]) -> tuple[Any, dict[str, Callable[[Any], Any]]]:
    """Return a type that decodes only these cells, and what gets each of them from it."""
    if any(msgspec.json.encode(name)[1:-1] != name.encode() for name in names):
        # msgspec matches no field whose name must be escaped.
        return dict[str, Any], {name: methodcaller("get", name) for name in names}
    renamed = {f"cell_{index}": name for index, name in enumerate(names)}
    fields = [(field, Any, None) for field in renamed]
    record_type = msgspec.defstruct("Cells", fields, rename=renamed, gc=False)
    return record_type, {name: attrgetter(field) for field, name in renamed.items()}


def _decoded(blocks: Iterator[bytes], cells: Any, store: str) -> Iterator[list[Any]]:
    """Decode each block, and put its lines in order. A table with no rows has one empty block."""
    parts = [("number", int), ("cells", cells), ("outcome", Outcome)]
    scores = [("id", str | None, None), ("answer", _Scores | None, None)]
    decoder = msgspec.json.Decoder(
        msgspec.defstruct("Line", [*parts, *scores], array_like=True, gc=False)
    )
    for block in chain([next(blocks, b"")], blocks):
        try:
            yield sorted(decoder.decode_lines(block), key=attrgetter("number"))
        except msgspec.DecodeError:
            raise damaged(store) from None


class StoreSlice(MemorySource):
    """Some rows of a store's table, as they were when it was opened."""

    store_columns: StoreColumns | None = None  # None for a related table
    numbers: pl.Series  # in the store
    served: pl.Series  # whether each row came in a request

    def cells(self, name: str) -> pl.Series:
        """Return one column."""
        return self._columns[self._position(name)]

    @property
    def silent(self) -> pl.Series:
        """Marks the records that were let through, and have got no label."""
        own = self.store_columns
        assert own is not None
        is_empty = self.cells(own.layout.target).is_null()
        return self.served & is_empty & ~self.cells(own.names["blocked"])

    def only(self, kept: pl.Series) -> "StoreSlice":
        """Keep the marked rows."""
        piece = copy(self)
        piece._columns = [column.filter(kept) for column in self._columns]
        piece.numbers, piece.served = self.numbers.filter(kept), self.served.filter(kept)
        piece._rows = cast(Any, piece.numbers)
        return piece

    def with_silence_filled(self) -> "StoreSlice":
        """Make the silent records non-events."""
        own = self.store_columns
        assert own is not None
        piece, labels = copy(self), self.cells(own.layout.target)
        filled = labels.fill_null(own.label_values[0]).zip_with(self.silent, labels)
        piece._columns = list(self._columns)
        piece._columns[self._position(own.layout.target)] = filled
        return piece

    def _position(self, name: str) -> int:
        return self.names.positions[self.names.find(name)]


def open_store(address: str) -> list[Source]:
    """Read a store into memory, at one moment, so that every pass sees the same rows."""
    with closing(Store(address, writes=False)) as store:
        try:
            with store.snapshot():
                if (layout := store.layout()) is None:
                    raise DataError(f"{store.name} has no store. `rarecast serve` makes one.")
                tables = {name: _slices(store, layout, name) for name in {RECORDS, *layout.columns}}
        except StoreError as error:
            raise DataError(str(error)) from None
    records = tables.pop(RECORDS)
    records[0].related = tables
    return records


def _slices(store: Store, layout: Layout, table: str) -> list[Source]:
    rows = StoredRows(store, layout, table, fills_silence=False)
    chunks = list(rows.chunks(rows.names.columns))
    columns = {n: _joined([c.columns.pop(n) for c in chunks]) for n in rows.names.columns}
    numbers, served = columns.pop(NUMBER), columns.pop(SERVED)
    own = None
    if table == RECORDS:
        identity = hashlib.sha256(b"identity" + store.secret()).hexdigest()[:16]
        last = numbers[-1] if len(numbers) else 0
        own = replace(StoreColumns.of(layout), identity=identity, last_number=last)
    if own and layout.time and layout.label_delay is not None:
        target, time = (rows.names.find(name) for name in (layout.target, layout.time.name))
        is_due = served & ~columns[own.names["blocked"]] & _is_due(columns[time], layout)
        filled = columns[target].fill_null(_labels(layout)[0])
        columns[target] = filled.zip_with(is_due, columns[target])
    names, slices = ColumnNames(rows.name, columns), list[Source]()
    for start in range(0, len(numbers) or 1, CHUNK_ROWS):
        cut = [column.slice(start, CHUNK_ROWS) for column in (numbers, *columns.values())]
        piece = StoreSlice(rows.name, names, cut[1:], cast(Any, cut[0]), rows.details)
        piece.store_columns, piece.numbers = own, cut[0]
        piece.served = served.slice(start, CHUNK_ROWS)
        piece.spellings = {n: c for n, c in layout.columns.get(table, {}).items() if c}
        slices.append(piece)
    return slices


def _is_due(cells: pl.Series, layout: Layout) -> pl.Series:
    """Mark the rows that are older than the labels' delay."""
    assert layout.time is not None
    times = cells.to_physical().cast(pl.Float64, strict=False).to_numpy()
    today = np.array([TimeRange.of(times, layout.time).last])
    return pl.Series(times <= Duration(layout.label_delay or 0.0).before(today))


def _joined(pieces: list[pl.Series]) -> pl.Series:
    """Join a column's blocks. Cells that were stored as they were sent may be of several types."""
    types = {piece.dtype for piece in pieces} - {pl.Null()}
    if len(types) > 1:
        return column_of([value for piece in pieces for value in piece], None)
    return pl.concat([piece.cast(*types) for piece in pieces] if types else pieces)
