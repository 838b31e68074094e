"""``Table``: one interface to every file and frame, read part by part and batch by batch."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Ints
from rarecast._core.cloud.address import Location
from rarecast._core.column import Column, Kind, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.runner import Runner, Threads
from rarecast._findings.refusals import Allowed, enforce
from rarecast._tables.formats.files import open_files
from rarecast._tables.formats.folders import natural_order
from rarecast._tables.formats.frames import open_frame
from rarecast._tables.formats.source import Chunk, Locate, Source
from rarecast._tables.options import ReadOptions, check_types
from rarecast._tables.parsing import errors
from rarecast._tables.parsing.column_stats import ColumnStats, collect_stats
from rarecast._tables.parsing.kinds import decide, is_mixed
from rarecast._tables.parsing.reader import ColumnReader, is_readable, kind_of
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.store.columns import StoreColumns

_DETECT = ReadOptions()
_SERIAL = Threads()
_SHARED_ROWS = 32_768
# What pandas calls an index that it has saved and read back as a column.
_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0")
_REASON_VALUE = re.compile(r"(reason_\d+)_value")
# These types can hold identifiers too long for a float, so the values decide a column's kind.
_LONG_INTEGERS = (pl.Int64, pl.UInt64, pl.Int128)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows: parsed columns in ``frame``, and unparsed ones in ``raw``."""

    frame: pl.DataFrame
    raw: pl.DataFrame
    rows: int
    locate: Locate
    unreadable_rows: dict[str, Bools]  # for each column that has an unreadable cell
    findings: tuple[Finding, ...]  # on the rows, their decimal marks and their date orders
    stored_dates: dict[str, pl.Series]  # the columns of dates, before they were parsed

    @property
    def unreadable(self) -> dict[str, int]:
        """The number of unreadable cells in each column that has any."""
        return {name: int(rows.sum()) for name, rows in self.unreadable_rows.items()}

    def take(self, rows: Ints) -> "Batch":
        """Return some of the rows. Messages still name their places in the source."""
        return replace(
            self,
            frame=self.frame[rows],
            raw=self.raw[rows] if self.raw.width else self.raw,
            rows=len(rows),
            locate=lambda row: self.locate(int(rows[row])),
            unreadable_rows={name: mask[rows] for name, mask in self.unreadable_rows.items()},
            stored_dates={name: cells[rows] for name, cells in self.stored_dates.items()},
        )


@dataclass(frozen=True)
class Part:
    """One file, or one slice of a frame: the unit of parallel work. It is picklable."""

    source: Source
    options: ReadOptions

    @property
    def name(self) -> str:
        """The part's name in messages."""
        return self.source.name

    def batches(
        self,
        columns: Sequence[Column],
        *,
        raw: Sequence[str] = (),
        strict: bool = True,
        threads: Threads = _SERIAL,
    ) -> Iterator[Batch]:
        """Stream the rows in order. A part with no rows gives one empty batch.

        An unreadable cell raises DataError if ``strict``; otherwise it is null, and counted.
        The ``threads`` share the columns of a long batch.
        """
        actual_names = self.source.names.find_all([column.name for column in columns])
        self._check_distinct(columns, actual_names)
        kept = {name: self.source.names.find(name) for name in raw}
        readers = [ColumnReader(column, self.source, self.options, strict) for column in columns]
        numbers = {
            name for name, r in zip(actual_names, readers, strict=True) if r.takes_plain_numbers
        }
        names = list(dict.fromkeys([*actual_names, *kept.values()]))
        for chunk in self._chunks(names, numbers - set(kept.values())):
            runner = threads if chunk.rows >= _SHARED_ROWS else _SERIAL
            results = runner.map(partial(_read, chunk), zip(readers, actual_names, strict=True))
            read = {column.name: result for column, result in zip(columns, results, strict=True)}
            findings = [*chunk.findings, *(f for reader in readers for f in reader.findings)]
            copied = {asked: chunk.columns[name] for asked, name in kept.items()}
            if not self.source.dtypes:  # a JSON column's type can differ from chunk to chunk
                copied = {asked: all_as_text(cells) for asked, cells in copied.items()}
            yield Batch(
                frame=pl.DataFrame({name: values for name, (values, _) in read.items()}),
                raw=pl.DataFrame(copied),
                rows=chunk.rows,
                locate=chunk.locate,
                unreadable_rows={
                    name: np.isin(np.arange(chunk.rows), rows)
                    for name, (_, rows) in read.items()
                    if rows
                },
                findings=tuple(enforce(findings, self.options.allow)),
                stored_dates={
                    column.name: chunk.columns[name]
                    for column, name in zip(columns, actual_names, strict=True)
                    if column.kind == "date"
                },
            )

    def digest(self) -> str:
        """Return a digest of what is added to the stored data; empty if nothing is."""
        return self.source.digest

    def _chunks(self, names: Sequence[str], numbers: set[str]) -> Iterator[Chunk]:
        for chunk in self.source.chunks(names, numbers):
            if chunk.is_empty is None or self.options.keeps_empty_rows:
                yield chunk
            else:
                yield chunk.take(np.flatnonzero(~chunk.is_empty))

    def _check_distinct(self, columns: Sequence[Column], actual_names: Sequence[str]) -> None:
        asked: dict[str, str] = {}
        for column, name in zip(columns, actual_names, strict=True):
            if asked.setdefault(name, column.name) != column.name:
                raise DataError(
                    f'{self.name} has one column "{name}", but both "{asked[name]}" and '
                    f'"{column.name}" are needed. Add the other.'
                )

    def stored_chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Stream the named columns as stored, with plain numbers parsed where that is safe."""
        actual_names = {name: self.source.names.find(name) for name in names}
        probe = ColumnReader(Column("", "number"), self.source, self.options, strict=True)
        numbers = set(actual_names.values()) if probe.takes_plain_numbers else set()
        for chunk in self._chunks(list(actual_names.values()), numbers):
            yield replace(
                chunk, columns={name: chunk.columns[actual_names[name]] for name in names}
            )


class Table:
    """A table that is read only when it is needed. ``scan_table`` makes one."""

    def __init__(
        self, name: str, sources: Sequence[Source], paths: Sequence[Location], options: ReadOptions
    ) -> None:
        self.name = name
        self.options = options
        self.parts = tuple(Part(source, options) for source in sources)
        self.paths = tuple(paths)
        self.columns = sources[0].names.columns
        self.details = sources[0].details
        self.index = [n for n in self.columns if n in sources[0].index or _INDEX.fullmatch(n)]
        findings = dict.fromkeys(f for source in sources for f in source.findings)
        self.findings = enforce(findings, options.allow)
        self.added: frozenset[str] = frozenset()  # computed columns, which the parts also give
        # The tables that its rows have keys of, by name. None stands for one with no rows.
        self.related: Mapping[str, Table | None] = {
            related: Table(stored[0].name, stored, (), ReadOptions(allow=options.allow))
            for related, stored in sources[0].related.items()
        }
        self.roles: Roles | None = None  # of a store's labels, which replace a model's own

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self.columns):,} columns>"

    @property
    def allow(self) -> Allowed:
        """The refusals that the user has overruled."""
        return self.options.allow

    @property
    def store(self) -> StoreColumns | None:
        """The columns that a store adds, if these are its records."""
        return getattr(self.parts[0].source, "store_columns", None)

    @property
    def stored_related(self) -> dict[str, "Table"]:
        """The related tables that came with a store, and that the user did not name."""
        return {
            name: table
            for name, table in self.related.items()
            if table and table.details["format"] == "store" and not table.store
        }

    def allowing(self, allow: Allowed) -> "Table":
        """Return the table with more refusals overruled."""
        if allow <= self.allow:
            return self
        return self._with_options(replace(self.options, allow=self.allow | allow))

    def with_related(self, related: Mapping[str, "Table | None"]) -> "Table":
        """Return the table with these related tables."""
        table = copy(self)
        table.related = related
        return table

    @property
    def all_paths(self) -> list[Location]:
        """The files of the table and of its related tables, which no output may replace."""
        tables = list(filter(None, (self, *self.related.values())))
        stores = [path for table in tables if table.store for path in table.paths]
        logs = [Path(f"{path.resolve()}-{end}") for path in stores for end in ("wal", "shm")]
        return [*(path for table in tables for path in table.paths), *logs]

    def with_sources(self, sources: Sequence[Source], paths: Sequence[Location]) -> "Table":
        """Return the table with other rows of the same columns."""
        table = copy(self)
        table.parts = tuple(Part(source, self.options) for source in sources)
        table.paths = tuple(paths)
        return table

    def with_missing(self, spellings: Sequence[str] | None) -> "Table":
        """Return the table with these spellings of a missing value."""
        return self._with_options(replace(self.options, missing=spellings))

    def with_empty_rows(self) -> "Table":
        """Return the table with a row for each of its files' records that have no values."""
        return self._with_options(replace(self.options, keeps_empty_rows=True))

    def _with_options(self, options: ReadOptions) -> "Table":
        table = copy(self)
        table.options = options
        table.parts = tuple(replace(part, options=options) for part in self.parts)
        return table

    def divided(self) -> "Table":
        """Return the table with long files as several parts, which no longer match ``paths``."""
        table = copy(self)
        table.parts = tuple(
            replace(part, source=piece) for part in self.parts for piece in part.source.pieces()
        )
        return table

    def find(self, name: str) -> str:
        """Return the table's own spelling of a column's name, whatever its padding and case."""
        return name if name in self.added else self.parts[0].source.names.find(name)

    def find_all(self, needed: Sequence[str]) -> list[str]:
        """Apply `find` to each name, and name all the absent ones at once."""
        self.parts[0].source.names.find_all([name for name in needed if name not in self.added])
        return [self.find(name) for name in needed]

    def has(self, name: str) -> bool:
        """Say whether `find` finds a column."""
        return name in self.added or self.parts[0].source.names.has(name)

    def only_related_has(self, name: str) -> bool:
        """Say whether a column is in a related table, and not in this one."""
        return not self.has(name) and any(t.has(name) for t in self.related.values() if t)

    def category(self, name: str, known: Column | None = None) -> Column:
        """Return a column to be read as names, with the value labels of ``known`` or its own."""
        labels = known.labels if known else ()
        name = self.find(name)
        return Column(name, "category", labels=labels or self.parts[0].source.labels.get(name, ()))

    def dtype(self, name: str) -> pl.DataType | None:
        """Return the type that a column is stored as; None if it comes from text."""
        return self.parts[0].source.dtypes.get(self.find(name))

    def infer(
        self,
        names: Sequence[str],
        types: Mapping[str, str] | None = None,
        runner: Runner = _SERIAL,
    ) -> tuple[tuple[Column, ...], list[Finding]]:
        """Decide from every row how to read these columns. ``types`` extends options.types."""
        names = [self.find(name) for name in names]
        asked = self.stated_kinds(types)
        known = {name: self._known_kind(name, asked.get(name)) for name in names}
        unknown = [name for name, kind in known.items() if kind is None]
        merged = {name: ColumnStats() for name in names}
        findings: list[Finding] = []
        must_read = unknown or any(part.source.checks_rows for part in self.parts)
        part_stats = runner.map(partial(_part_stats, unknown), self.parts) if must_read else ()
        for stats_by_name, more_findings in part_stats:
            findings += more_findings
            for name, stats in stats_by_name.items():
                merged[name].merge(stats)
        decided = errors.of_every_column(
            lambda name: self.decide(name, merged[name], known[name] or asked.get(name)), names
        )
        findings += [finding for _, more_findings in decided for finding in more_findings]
        spelt = self.parts[0].source.spellings
        columns = (
            c if spelt.get(c.name, c).kind != c.kind else spelt.get(c.name, c) for c, _ in decided
        )
        return tuple(columns), enforce(findings, self.allow)

    def stated_kinds(self, types: Mapping[str, str] | None = None) -> dict[str, Kind]:
        """Return the kinds that the options and ``types`` ask for, by the table's own names."""
        check_types(types)
        return self._by_actual_name(self.options.types) | self._by_actual_name(types)

    def _by_actual_name(self, types: Mapping[str, str] | None) -> dict[str, Kind]:
        kinds: dict[str, Kind] = {}
        for name, kind in (types or {}).items():
            if self.only_related_has(name):
                continue
            if (first := kinds.setdefault(self.find(name), cast(Kind, kind))) != kind:
                raise UsageError(f'types gives "{name}" as both {first} and {kind}. Give one.')
        return kinds

    def decide(
        self, name: str, stats: ColumnStats, kind: Kind | None
    ) -> tuple[Column, list[Finding]]:
        """Return how to read a column, given the statistics of all its rows."""
        # A store cannot be mended as a file can, so one odd cell must not make it unreadable.
        may_mix = self.details["format"] == "store" or self._holds_reason_values(name)
        if kind is None and may_mix and is_mixed(stats):
            kind = "category"
        return decide(name, stats, kind, self.parts[0].source, self.dtypes(name), self.options)

    def _holds_reason_values(self, name: str) -> bool:
        """Say whether this is a column of reasons' values, which mixes cells of many inputs."""
        reason = _REASON_VALUE.fullmatch(name)
        return reason is not None and self.has(reason[1])

    def dtypes(self, name: str) -> set[pl.DataType | None]:
        """Return the types that the parts store a column as."""
        return {part.source.dtypes.get(part.source.names.find(name)) for part in self.parts}

    def _known_kind(self, name: str, asked: Kind | None) -> Kind | None:
        """Return a column's kind if it is known without reading any rows, or else None."""
        dtypes = self.dtypes(name)
        for dtype in dtypes:
            if dtype is not None and not is_readable(dtype):
                raise errors.unsupported(self.name, name, dtype)
        if asked in ("category", "time", "text"):
            return asked
        kinds = {None if dtype is None else kind_of(dtype) for dtype in dtypes}
        has_zone = any(getattr(dtype, "time_zone", None) for dtype in dtypes)
        if (
            len(kinds) > 1
            or has_zone
            or len({dtype == pl.Duration for dtype in dtypes}) > 1  # plain numbers have no unit
            or (not asked and any(dtype in _LONG_INTEGERS for dtype in dtypes))
        ):
            return None
        return kinds.pop() if asked is None or asked in kinds else None


def _read(chunk: Chunk, column: tuple[ColumnReader, str]) -> tuple[pl.Series, list[int]]:
    return column[0].read(chunk.columns[column[1]], chunk.locate)


def _part_stats(names: Sequence[str], part: Part) -> tuple[dict[str, ColumnStats], list[Finding]]:
    stats_by_name = {name: ColumnStats() for name in names}
    findings: list[Finding] = []
    for chunk in part.stored_chunks(names):
        findings += chunk.findings
        for name, cells in chunk.columns.items():
            stats = collect_stats(name, cells, chunk.locate, part.options, part.source.separator)
            stats_by_name[name].merge(stats)
    return {name: stats.of_part(part.source) for name, stats in stats_by_name.items()}, findings


def _paths(data: object) -> list[Any]:
    """Return the items if all are paths, and otherwise none. A set's come in natural order."""
    is_list = isinstance(data, list | tuple | set | frozenset | Iterator | MappingView)
    paths = []
    for item in cast(Iterable[Any], data) if is_list and not hasattr(data, "schema") else ():
        if not isinstance(item, str | os.PathLike):
            return []
        paths.append(item)
    if isinstance(data, set | frozenset):
        paths.sort(key=lambda path: natural_order(Path(path)))
    return paths


def open_table(data: object, options: ReadOptions = _DETECT) -> Table:
    """Open paths ("-" is standard input), an open file, a frame, an array or records."""
    require_polars_threads("Reading a table")
    if isinstance(data, Table):
        if replace(options, allow=data.allow) not in (ReadOptions(allow=data.allow), data.options):
            raise UsageError(f"{data.name} is already open. Give the options to scan_table.")
        return data.allowing(options.allow)
    if isinstance(data, str | os.PathLike) or hasattr(type(data), "readline"):
        return Table(*open_files(data, options), options)
    if paths := _paths(data):
        return Table(*open_files(paths, options), options)
    sources = open_frame(data, options.decimal_mark)
    return Table(sources[0].name, sources, (), options)
