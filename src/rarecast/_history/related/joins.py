"""Related tables with no time: each has one row for a key, whose columns become the row's own.

The join is a view of the table, so every later step treats those columns as it treats any other.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, structs

from rarecast._core.arrays import Ints
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.names.identifiers import identifier_key, identifier_keys
from rarecast._core.privacy import MIN_ROWS
from rarecast._core.runner import Runner, Threads
from rarecast._core.text import text_key
from rarecast._findings.history import KEYS_LOST, KEYS_NEW, KEYS_UNMATCHED
from rarecast._findings.refusals import enforce
from rarecast._history.related.matching import (
    NEARLY_ALL,
    are_far_fewer,
    are_many_more,
    hardly_match,
)
from rarecast._history.related.relations import Relation, naming_the_table, related_table
from rarecast._roles.names import settle_names
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.formats.source import Chunk, Source, SourceView
from rarecast._tables.names import ColumnNames, quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.reader import ColumnReader
from rarecast._tables.table import Batch, Table

_MANY_LEVELS = 20


class Join(Struct, frozen=True):
    """How a related table with no time adds its columns to the rows."""

    name: str
    on: Column  # the key in the rows
    key: str  # the key in the related table
    columns: tuple[Column, ...]  # of the related table
    names: tuple[str, ...]  # what each of them is called in the rows
    matched_share: float = 1.0  # of the training rows

    @property
    def their_columns(self) -> list[Column]:
        """The related table's key, and then its other columns."""
        return [structs.replace(self.on, name=self.key), *self.columns]


@dataclass(frozen=True)
class RowsByKey:
    """A related table in memory, in the order of its keys."""

    join: Join
    keys: Ints
    cells: pl.DataFrame  # under their names in the rows
    example: str | None  # one key as it is written
    later: dict[int, dict[str, Any]] = field(default_factory=dict)  # a service's new rows, by key

    @classmethod
    def of(cls, join: Join, table: Table, needed: Collection[str]) -> "RowsByKey":
        """Read the columns that the table has. It must have those of the ``needed`` names."""
        pairs = zip(join.columns, join.names, strict=True)
        names = {column: name for column, name in pairs if name in needed or table.has(column.name)}
        key = table.category(join.key, structs.replace(join.on, labels=()))
        table.find_all([column.name for column in names])
        batches = [b for part in table.parts for b in part.batches([key, *names], strict=False)]
        for batch in batches:
            _refuse_unreadable(batch, [c.name for c, name in names.items() if name in needed])
        rows = pl.concat(batch.frame for batch in batches)
        rows = rows.filter(rows[key.name].is_not_null())
        keys, cells = identifier_keys(rows[key.name], join.on), rows[:, 1:]
        distinct, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        if len(distinct) < len(keys) and cells.width:  # whole copies of a row are that one row
            hashes = cells.hash_rows().to_numpy()
            if len(others := np.flatnonzero(hashes != hashes[first][inverse])):
                raise DataError(
                    f'column "{key.name}" has {quoted(rows[key.name][int(others[0])])} in several '
                    "rows that differ. A table with no time needs one row for each key. If its "
                    f'rows have a time, name it as "time" (--related-time {join.name}=COL).'
                )
        named = pl.DataFrame({name: cells[c.name].gather(first) for c, name in names.items()})
        return cls(join, distinct, named, rows[key.name][0] if rows.height else None)

    def rows_of(self, names: pl.Series) -> pl.Series:
        """Return the index of each key's row; null where there is none."""
        keys = identifier_keys(names, self.join.on)
        rows = self.keys.searchsorted(keys)
        is_found = (np.append(self.keys, 0)[rows] == keys) & (rows < len(self.keys))
        return pl.Series(rows).set(~pl.Series(is_found) | names.is_null(), None)

    def cells_of(self, name: str | None) -> dict[str, Any] | None:
        """Return one key's row, if it has one."""
        if name is None:
            return None
        if (key := identifier_key(name, self.join.on)) in self.later:
            return self.later[key]
        row = int(self.keys.searchsorted(key))
        return self.cells.row(row, named=True) if key in self.keys[row : row + 1] else None

    @cached_property
    def personal(self) -> list[str]:
        """The categories whose values mostly belong to a few keys each, as people's names do."""
        counts = (
            (c.name, c.drop_nulls().unique_counts()) for c in self.cells if c.dtype == pl.String
        )
        return [
            n
            for n, keys in counts
            if len(keys) > _MANY_LEVELS and (keys < MIN_ROWS).sum() > len(keys) / 2
        ]

    @cached_property
    def digest(self) -> str:
        """Identifies the content."""
        hashes = (column.alias("").hash().to_numpy() for column in self.cells)
        return hashlib.sha256(b"".join(h.tobytes() for h in (self.keys, *hashes))).hexdigest()


def _refuse_unreadable(batch: Batch, names: Sequence[str]) -> None:
    for name in filter(batch.unreadable_rows.__contains__, names):
        raise DataError(
            f'{batch.locate(int(batch.unreadable_rows[name].argmax()))}, column "{name}": the cell '
            "is not of the kind that training had. Fix it, or empty it."
        )


class _Joined(SourceView):
    """A source with the columns of a lookup. They replace any of its own that have their names."""

    def __init__(self, source: Source, options: ReadOptions, lookup: RowsByKey) -> None:
        super().__init__(source)
        self._options, self._lookup = options, lookup
        self.lookups = (*_lookups_of(source), lookup)
        self.digest = source.digest + lookup.digest
        added = [name for name in lookup.cells.columns if not source.names.has(name)]
        self.names = ColumnNames(self.name, [*source.names.columns, *added])
        self._added = {self.names.find(cells.name): cells.alias("") for cells in lookup.cells}
        self.dtypes = self.dtypes and self.dtypes | {n: c.dtype for n, c in self._added.items()}

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        stored = [name for name in names if name not in self._added]
        if len(stored) == len(names):
            yield from self.source.chunks(names, numbers)
            return
        on = self._lookup.join.on
        key, reader = self.names.find(on.name), ColumnReader(on, self.source, self._options, True)
        parsed = set(numbers) & set(stored) - {key}
        for chunk in self.source.chunks(list(dict.fromkeys([*stored, key])), parsed):
            rows = self._lookup.rows_of(reader.read(chunk.columns[key], chunk.locate)[0])
            columns = {
                name: self._added[name].gather(rows) if name in self._added else chunk.columns[name]
                for name in names
            }
            yield replace(chunk, columns=columns, findings=[*chunk.findings, *reader.findings])

    def pieces(self) -> Sequence[Source]:
        return [_Joined(piece, self._options, self._lookup) for piece in self.source.pieces()]


def joins_of(table: Table) -> tuple[Join, ...]:
    """Return the joins that a table has had, in order."""
    return tuple(lookup.join for lookup in _lookups_of(table.parts[0].source))


def personal_columns(table: Table) -> list[str]:
    """Return the joined categories whose values mostly belong to a few keys each."""
    return [name for lookup in _lookups_of(table.parts[0].source) for name in lookup.personal]


def _lookups_of(source: Source) -> tuple[RowsByKey, ...]:
    return getattr(source, "lookups", ())


def joined(table: Table, lookup: RowsByKey, findings: Sequence[Finding] = ()) -> Table:
    """Return the table with the columns of a lookup."""
    result = copy(table)
    result.parts = tuple(
        replace(part, source=_Joined(part.source, part.options, lookup)) for part in table.parts
    )
    result.columns = result.parts[0].source.names.columns
    result.findings = [*table.findings, *enforce(findings, table.allow)]
    return result


class _Matches(NamedTuple):
    """How some rows' keys fare in a lookup."""

    rows: int
    matched: int
    found: Ints  # the lookup's rows that were matched
    keys: int  # a lower bound on the distinct keys
    example: str | None  # a key with no match

    @classmethod
    def of(cls, table: Table, lookup: RowsByKey, runner: Runner) -> "_Matches":
        on = lookup.join.on
        counter = Collector(partial(cls._of_batch, lookup), cls._merged, [on], takes_empty=True)
        return collect(batches_of(table, runner), counter)

    @classmethod
    def _of_batch(cls, lookup: RowsByKey, batch: Batch) -> "_Matches":
        names = batch.frame[lookup.join.on.name]
        rows = lookup.rows_of(names)
        example = next(iter(names.filter(rows.is_null()).drop_nulls().head(1)), None)
        found = rows.drop_nulls().unique().to_numpy()
        return cls(batch.rows, rows.count(), found, names.n_unique(), example)

    @classmethod
    def _merged(cls, parts: Sequence["_Matches"]) -> "_Matches":
        rows, matched, found, keys, examples = zip(*parts, strict=True)
        example = next(filter(None, examples), None)
        return cls(sum(rows), sum(matched), np.unique(np.concatenate(found)), max(keys), example)

    @property
    def share(self) -> float:
        return self.matched / max(self.rows, 1)


def joined_for_training(
    table: Table, name: str, relation: Relation, types: Mapping[str, str], runner: Runner
) -> Table:
    """Decide how to read a related table, and join it. ``types`` may name any of its columns."""
    related = related_table(table, name, [relation.key])
    with naming_the_table(name):
        on, key = table.category(relation.on), related.category(relation.key)
        [key], findings = settle_names(related, [key], Threads())
        theirs = [n for n in related.columns if n != key.name and n not in related.index]
        if not theirs:
            raise DataError(
                "it has no column but its key, so there is nothing to join. If being listed is "
                "what matters, add a column that is 1 in every row."
            )
        names = [f"{name}: {n}" if table.has(n) else n for n in theirs]
        by_key = {text_key(given): kind for given, kind in types.items()}
        pairs = zip(theirs, map(text_key, names), strict=True)
        kinds = {their: by_key[our] for their, our in pairs if our in by_key}
        columns, more_findings = related.infer(theirs, kinds)
        on = structs.replace(on, cased=key.cased, zeros=key.zeros)
        lookup = RowsByKey.of(Join(name, on, key.name, columns, tuple(names)), related, names)
    findings += [*related.findings, *more_findings]
    matches = _Matches.of(table, lookup, runner)
    if hardly_match(matches.share, len(matches.found) / max(len(lookup.keys), 1)):
        ours, theirs_ = (quoted(example or "") for example in (matches.example, lookup.example))
        findings.append(
            KEYS_UNMATCHED(table=name, on=on.name, key=key.name, ours=ours, theirs=theirs_)
        )
    join = structs.replace(lookup.join, matched_share=matches.share)
    return joined(table, replace(lookup, join=join), findings)


def needed_columns(joins: Sequence[Join], wanted: Collection[str]) -> dict[str, set[str]]:
    """Return, by related table, the columns that give the ``wanted`` names or a later key."""
    keys, needed = set(map(text_key, wanted)), {}
    for join in reversed(joins):
        if names := {name for name in join.names if text_key(name) in keys}:
            needed[join.name] = names
            keys.add(text_key(join.on.name))
    return needed


def lookup_in(table: Table, join: Join, needed: Collection[str]) -> RowsByKey:
    """Read the related table that a model's join names."""
    related = related_table(table, join.name, [join.key, *(c.name for c in join.columns)])
    with naming_the_table(join.name):
        return RowsByKey.of(join, related, needed)


def joined_for_scoring(table: Table, lookup: RowsByKey, runner: Runner) -> Table:
    """Join a table that a model needs, and compare its matches with those of training."""
    join, matches = lookup.join, _Matches.of(table, lookup, runner)
    unmatched, usual = matches.rows - matches.matched, 1 - join.matched_share
    values = {"table": join.name, "on": join.on.name, "count": unmatched, "usual": usual}
    are_many = are_many_more(unmatched, matches.rows, usual)
    if are_many or are_far_fewer(matches.share, join.matched_share, matches.keys):
        return joined(table, lookup, [KEYS_LOST(**values, share=1 - matches.share)])
    is_new = unmatched and join.matched_share >= NEARLY_ALL
    return joined(table, lookup, [KEYS_NEW(**values)] if is_new else [])


def joined_like(model_table: Table, table: Table, runner: Runner) -> Table:
    """Give a table the related tables and the joins of a training table."""
    table = table.with_related(model_table.related)
    for join in joins_of(model_table):
        table = joined_for_scoring(table, lookup_in(table, join, join.names), runner)
    return table
