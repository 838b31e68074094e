"""Reading a whole table into one frame, with each column in its most natural type."""

from collections.abc import Iterable
from itertools import groupby

import polars as pl

from rarecast._core.column import STRING_KINDS, Column, Kind
from rarecast._core.finding import Finding
from rarecast._core.runner import Threads, thread_count
from rarecast._findings.refusals import enforce
from rarecast._tables.formats.source import Chunk, joined_locator
from rarecast._tables.names import as_written
from rarecast._tables.parsing.cells import missing_moments
from rarecast._tables.parsing.column_stats import ColumnStats, collect_stats
from rarecast._tables.parsing.errors import of_every_column
from rarecast._tables.parsing.numbers import is_exact
from rarecast._tables.parsing.reader import ColumnReader, kind_of
from rarecast._tables.parsing.units import SECONDS
from rarecast._tables.table import Part, Table

_MIN_CELLS_FOR_THREADS = 100_000

StoredParts = list[tuple[Part, list[Chunk]]]


def read_whole(table: Table) -> tuple[pl.DataFrame, list[Finding]]:
    """Return the table and the findings about it. A clean file is read only once."""
    asked = table.stated_kinds()
    stored = [(part, _joined(part.stored_chunks(table.columns))) for part in table.parts]
    findings = [f for _, chunks in stored for chunk in chunks for f in chunk.findings]
    cells = len(table.columns) * sum(chunk.rows for _, chunks in stored for chunk in chunks)
    runner = Threads(thread_count(None) if cells > _MIN_CELLS_FOR_THREADS else 1)
    read = of_every_column(
        lambda n: _read_column(table, stored, n, asked.get(n)), table.columns, runner
    )
    frame = pl.DataFrame(
        {name: values for name, (values, _) in zip(table.columns, read, strict=True)}
    )
    findings += [finding for _, more_findings in read for finding in more_findings]
    return as_written(frame), [*table.findings, *enforce(findings, table.allow)]


def _joined(chunks: Iterable[Chunk]) -> list[Chunk]:
    """Join adjacent chunks of the same types, since each call into Polars has a fixed cost."""
    runs = groupby(chunks, lambda chunk: [column.dtype for column in chunk.columns.values()])
    return [_join(list(run)) for _, run in runs]


def _join(run: list[Chunk]) -> Chunk:
    locate = joined_locator([(chunk.rows, chunk.locate) for chunk in run])
    columns = {name: pl.concat([chunk.columns[name] for chunk in run]) for name in run[0].columns}
    return Chunk(
        columns,
        sum(chunk.rows for chunk in run),
        locate,
        [f for chunk in run for f in chunk.findings],
    )


def _read_column(
    table: Table, stored: StoredParts, name: str, asked: Kind | None
) -> tuple[pl.Series, list[Finding]]:
    chunks = [chunk for _, chunks in stored for chunk in chunks]
    pieces = [chunk.columns[name] for chunk in chunks]
    if not asked and _stays_as_stored(table, name, pieces):
        return pl.concat(pieces), []
    stats = ColumnStats()
    for part, part_chunks in stored:
        own, separator = ColumnStats(), part.source.separator
        for chunk in part_chunks:
            cells = chunk.columns[name]
            own.merge(collect_stats(name, cells, chunk.locate, table.options, separator))
        stats.merge(own.of_part(part.source))
    column, findings = table.decide(name, stats, asked)
    is_text = all(piece.dtype == pl.String for piece in pieces)
    is_respelt = stats.counts["needs trimming"] or table.parts[0].source.mixed_marks
    if column.kind in STRING_KINDS and is_text and not is_respelt:
        return pl.concat(pieces), findings
    values = pl.concat([v for part, chunks in stored for v in _read(part, chunks, column)])
    # The statistics miss the fractions of 1.234, which may be 1234, and of numbers with a unit.
    if stats.counts["ambiguous number"] or stats.quantities or SECONDS in column.units:
        has_fractions = column.kind == "number" and (values != values.floor()).any()
    else:
        has_fractions = bool(stats.counts["fraction"])
    if column.kind == "number" and not asked and not has_fractions:
        if stats.counts["boolean"] and not stats.counts["number"]:
            return values.cast(pl.Boolean), findings
        if values.count() and is_exact(values):
            return values.cast(pl.Int64), findings
    if column.zones:
        return values.cast(pl.Datetime("us", column.zones[0])), findings
    if column.kind == "date" and (values == values.dt.truncate("1d")).all():
        return values.cast(pl.Date), findings
    return values, findings


def _stays_as_stored(table: Table, name: str, pieces: list[pl.Series]) -> bool:
    dtype = table.dtype(name)
    if dtype is None or dtype == pl.String or any(piece.dtype != dtype for piece in pieces):
        return False
    if any(name in part.source.labels for part in table.parts):  # the reader checks the codes
        return False
    spellings, kind = table.options.missing_spellings, kind_of(dtype)
    if kind in ("date", "time"):
        return not missing_moments(Column(name, kind), spellings)
    return not (spellings and (dtype.is_numeric() or kind == "category"))


def _read(part: Part, chunks: list[Chunk], column: Column) -> list[pl.Series]:
    """Convert the loaded chunks, or read the file again if it was parsed with the wrong mark."""
    reader = ColumnReader(column, part.source, part.options, strict=True)
    parsed = any(chunk.columns[column.name].dtype != pl.String for chunk in chunks)
    if parsed and not part.source.dtypes and not reader.takes_plain_numbers:
        return [batch.frame.to_series().alias("") for batch in part.batches([column])]
    values = [reader.read(chunk.columns[column.name], chunk.locate)[0] for chunk in chunks]
    enforce(reader.findings, part.options.allow)
    return values
