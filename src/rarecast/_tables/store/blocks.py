"""Reading one table of an open store, a block of rows at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter, methodcaller
from typing import Any, cast

import msgspec
import polars as pl

from rarecast._core.runner import Threads
from rarecast._store.cells import in_zone, loaded_cells
from rarecast._store.format import RECORDS, Layout, Outcome, Score
from rarecast._store.store import Store, damaged
from rarecast._tables.formats.source import Chunk, Source, row_locator
from rarecast._tables.names import ColumnNames
from rarecast._tables.parsing.values import column_of
from rarecast._tables.store.columns import OF_ROLES, StoreColumns, label_clock, label_values

NUMBER, SERVED = "number in the store", "served by the store"  # columns that users never see

_Getters = dict[str, Callable[[Any], Any]]


class _Scores(msgspec.Struct, gc=False):
    """The part of an `StoredAnswer` that the table shows."""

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
        with_answers = bool(added - {None, "target", *OF_ROLES.values()})
        blocks = self._store.blocks(self._table, with_answers=with_answers)
        convert = partial(self._chunk, headings, *_line_decoder(cells))
        # The database and Polars release the GIL, so one block is fetched while another is decoded.
        return Threads(2).map(convert, chain([next(blocks, b"")], blocks))

    def _chunk(
        self, headings: dict[str, str], decoder: Any, getters: _Getters, block: bytes
    ) -> Chunk:
        try:
            lines = sorted(decoder.decode_lines(block), key=attrgetter("number"))
        except msgspec.DecodeError:
            raise damaged(self._store.name) from None
        records, numbers = [line.cells for line in lines], self._column(lines, NUMBER)
        columns = {
            name: self._cells(list(map(getters[heading], records)), heading)
            if heading in getters
            else numbers
            if heading == NUMBER
            else self._column(lines, self._added.get(heading, heading))
            for name, heading in headings.items()
        }
        return Chunk(columns, len(lines), row_locator(self.name, "row", cast(Any, numbers)))

    def _cells(self, values: list[Any], heading: str) -> pl.Series:
        column = self._stored[heading]
        return loaded_cells(values, column) if column else column_of(values, None)

    def _column(self, lines: list[Any], usual: str) -> pl.Series:
        """Return one of the columns that the store adds."""
        layout = self._layout
        if usual == "target":
            fills = self._fills_silence
            events = [line.outcome.is_event(fills) for line in lines]
            return label_values(layout).gather(pl.Series(events, dtype=pl.Boolean).cast(pl.UInt8))
        if usual == "label_time":
            times = pl.Series([line.outcome.label_time for line in lines], dtype=pl.Float64)
            clock = label_clock(layout)
            return in_zone(times, clock) if clock.kind == "date" else times
        if field := _PLAIN_FIELDS.get(usual):
            return pl.Series(list(map(attrgetter(field[0]), lines)), dtype=field[1])
        kind, _, name = usual.rpartition("_")
        scores = (line.answer and getattr(line.answer, kind or "score") for line in lines)
        values = [score and getattr(score, name) for score in scores]
        dtype: Any = {"probability": pl.Float64, "prediction": label_values(layout).dtype}.get(name)
        return pl.Series(values, dtype=dtype or pl.String, strict=False)


_PLAIN_FIELDS: dict[str, tuple[str, Any]] = {
    NUMBER: ("number", pl.Int64),
    SERVED: ("outcome.served", pl.Boolean),
    "id": ("id", pl.String),
    "blocked": ("outcome.blocked", pl.Boolean),
    "audited": ("outcome.audited", pl.Boolean),
    "probability": ("outcome.logged", pl.Float64),
}


def _line_decoder(names: Sequence[str]) -> tuple[Any, _Getters]:
    """Return a decoder that builds only these cells, and what gets each of them from a record."""
    if any(msgspec.json.encode(name)[1:-1] != name.encode() for name in names):
        # msgspec matches no field whose name must be escaped.
        cells: Any = dict[str, Any]
        getters: _Getters = {name: methodcaller("get", name) for name in names}
    else:
        renamed = {f"cell_{index}": name for index, name in enumerate(names)}
        fields = [(field, Any, None) for field in renamed]
        cells = msgspec.defstruct("Cells", fields, rename=renamed, gc=False)
        getters = {name: attrgetter(field) for field, name in renamed.items()}
    parts = [("number", int), ("cells", cells), ("outcome", Outcome)]
    scores = [("id", str | None, None), ("answer", _Scores | None, None)]
    line = msgspec.defstruct("Line", [*parts, *scores], array_like=True, gc=False)
    return msgspec.json.Decoder(line), getters
