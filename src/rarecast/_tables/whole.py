"""A whole table as one frame, with each column in its most natural type."""

import polars as pl

from rarecast._core.columns import Column
from rarecast._core.findings import Finding
from rarecast._tables.reader import Reader, is_readable, kind_of
from rarecast._tables.source import Chunk
from rarecast._tables.table import Part, Table, survey_chunks


def read_whole(table: Table) -> tuple[pl.DataFrame, list[Finding]]:
    """Return the table and what was noticed, reading a clean file only once."""
    asked = table.asked_kinds()
    stored = [list(part.chunks_to_survey(table.columns)) for part in table.parts]
    pieces = {
        name: [chunk.columns[name] for chunks in stored for chunk in chunks]
        for name in table.columns
    }
    whole = {
        name: pl.concat(pieces[name])
        for name in table.columns
        if name not in asked and _stays_as_stored(table, name, pieces[name])
    }
    names = [name for name in table.columns if name not in whole]
    surveyed = [
        survey_chunks((_select(chunk, names) for chunk in chunks), table.options)
        for chunks in stored
    ]
    columns, findings = table.conclude(names, asked, surveyed)
    read = [_read(part, chunks, columns) for part, chunks in zip(table.parts, stored, strict=True)]
    for column in columns:
        values = pl.concat([piece for part in read for piece in part[column.name]])
        counts = [surveys[column.name].counts for surveys, _ in surveyed]
        is_boolean = any(c["boolean"] for c in counts) and not any(c["number"] for c in counts)
        if is_boolean and column.kind == "number" and column.name not in asked:
            whole[column.name] = values.cast(pl.Boolean)
        else:
            whole[column.name] = _narrowed(values)
    frame = pl.DataFrame([whole[name].alias(name) for name in table.columns])
    return frame, [*table.findings, *findings]


def _stays_as_stored(table: Table, name: str, pieces: list[pl.Series]) -> bool:
    dtype = table.dtype(name)
    if dtype is None or dtype == pl.String or any(piece.dtype != dtype for piece in pieces):
        return False
    has_sentinels = table.options.missing_spellings and kind_of(dtype) in ("number", "category")
    return not has_sentinels or dtype == pl.Boolean or not is_readable(dtype)


def _select(chunk: Chunk, names: list[str]) -> Chunk:
    columns = {name: chunk.columns[name] for name in names}
    return Chunk(columns, chunk.rows, chunk.locate, chunk.findings)


def _read(
    part: Part, chunks: list[Chunk], columns: tuple[Column, ...]
) -> dict[str, list[pl.Series]]:
    """Convert the chunks at hand, going back to the source for text that was parsed too soon."""
    pieces: dict[str, list[pl.Series]] = {}
    again = []
    for column in columns:
        reader = Reader(column, part.source, part.options, strict=True)
        parsed = any(chunk.columns[column.name].dtype != pl.String for chunk in chunks)
        if parsed and not part.source.dtypes and not reader.takes_plain_numbers:
            again.append(column)
        else:
            pieces[column.name] = [reader.read(c.columns[column.name], c.locate)[0] for c in chunks]
    for batch in part.batches(again) if again else ():
        for values in batch.frame:
            pieces.setdefault(values.name, []).append(values)
    return pieces


def _narrowed(values: pl.Series) -> pl.Series:
    """Return whole numbers as integers, and dates that are all at midnight as plain dates."""
    if values.dtype == pl.Float64 and values.count():
        head = values.head(100)
        if (head == head.floor()).all() and (
            (values == values.floor()) & (values.abs() < 2**53)
        ).all():
            return values.cast(pl.Int64)
    if values.dtype == pl.Datetime and (values == values.dt.truncate("1d")).all():
        return values.cast(pl.Date)
    return values
