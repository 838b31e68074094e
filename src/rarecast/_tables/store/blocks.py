"""Reading one table of an open store, a block of rows at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter, methodcaller
from types import GenericAlias
from typing import Any, cast

import msgspec
import polars as pl

from rarecast._core.runner import Threads
from rarecast._store.cells import in_zone, loaded_cells
from rarecast._store.format import RECORDS, Cells, Layout, Outcome, Score
from rarecast._store.store import JsonBlock, Store, damaged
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


_OUTCOMES = msgspec.json.Decoder(list[Outcome])
_ANSWERS = msgspec.json.Decoder(list[_Scores | None])
_OF_OUTCOMES: dict[str, tuple[str, Any]] = {  # the field and the type of each column
    SERVED: ("served", pl.Boolean),
    "label_time": ("label_time", pl.Float64),
    "blocked": ("blocked", pl.Boolean),
    "audited": ("audited", pl.Boolean),
    "probability": ("logged", pl.Float64),
}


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
        convert = partial(self._chunk, headings, *_cells_decoder(cells))
        # The database and Polars release the GIL, so one block is fetched while another is decoded.
        return Threads(2).map(convert, chain([next(blocks, JsonBlock())], blocks))

    def _chunk(
        self, headings: dict[str, str], decoder: Any, getters: _Getters, block: JsonBlock
    ) -> Chunk:
        try:
            records, outcomes = decoder.decode(block.cells), _OUTCOMES.decode(block.outcomes)
            answers = _ANSWERS.decode(block.answers)
        except msgspec.DecodeError:
            raise damaged(self._store.name) from None
        numbers = pl.Series(msgspec.json.decode(block.numbers), dtype=pl.Int64)

        def column(heading: str) -> pl.Series:
            if heading in getters:
                values, spelt = list(map(getters[heading], records)), self._stored[heading]
                return loaded_cells(values, spelt) if spelt else column_of(values, None)
            if (usual := self._added.get(heading, heading)) == "id":
                return pl.Series(msgspec.json.decode(block.ids), dtype=pl.String)
            if usual in (*_OF_OUTCOMES, "target"):
                return self._of_outcomes(outcomes, usual)
            return numbers if usual == NUMBER else self._of_answers(answers, usual)

        columns = {name: column(heading) for name, heading in headings.items()}
        chunk = Chunk(columns, len(numbers), row_locator(self.name, "row", cast(Any, numbers)))
        return chunk if numbers.is_sorted() else chunk.take(numbers.arg_sort().to_numpy())

    def _of_outcomes(self, outcomes: list[Outcome], usual: str) -> pl.Series:
        if usual == "target":
            events = [outcome.is_event(self._fills_silence) for outcome in outcomes]
            indexes = pl.Series(events, dtype=pl.Boolean).cast(pl.UInt8)
            return label_values(self._layout).gather(indexes)
        field, dtype = _OF_OUTCOMES[usual]
        values = pl.Series(list(map(attrgetter(field), outcomes)), dtype=dtype)
        clock = label_clock(self._layout)
        return in_zone(values, clock) if usual == "label_time" and clock.kind == "date" else values

    def _of_answers(self, answers: list[_Scores | None], usual: str) -> pl.Series:
        kind, _, name = usual.rpartition("_")
        scores = (answer and getattr(answer, kind or "score") for answer in answers)
        values = [score and getattr(score, name) for score in scores]
        dtypes: Any = {"probability": pl.Float64, "prediction": label_values(self._layout).dtype}
        return pl.Series(values, dtype=dtypes.get(name, pl.String), strict=False)


def _cells_decoder(names: Sequence[str]) -> tuple[Any, _Getters]:
    """Return a decoder that builds only these cells, and what gets each of them from a record."""
    if any(msgspec.json.encode(name)[1:-1] != name.encode() for name in names):
        # msgspec matches no field whose name must be escaped.
        return msgspec.json.Decoder(list[Cells]), {n: methodcaller("get", n) for n in names}
    renamed = {f"cell_{index}": name for index, name in enumerate(names)}
    fields = [(field, Any, None) for field in renamed]
    record = msgspec.defstruct("Record", fields, rename=renamed, gc=False)
    getters: _Getters = {name: attrgetter(field) for field, name in renamed.items()}
    return msgspec.json.Decoder(GenericAlias(list, record)), getters
