"""The slow path: blocks that Polars would misread are split in Python, and repaired or rejected."""

import numpy as np
import polars as pl

from rarecast._core.errors import DataError
from rarecast._findings.files import HEADER_REPEATED
from rarecast._tables.formats.csv.dialect import Dialect, unclosed_quote
from rarecast._tables.formats.footer import split_footer
from rarecast._tables.formats.header import cell_kind
from rarecast._tables.formats.records import LINE_END, QuoteError, Record, RecordSplitter
from rarecast._tables.formats.source import Chunk, row_locator
from rarecast._tables.parsing.spelling import trim


def split_block(
    name: str, block: bytes, line: int, dialect: Dialect, positions: dict[str, int], final: bool
) -> tuple[Chunk, list[Record], int, int]:
    """Return the block's complete rows, those with values, and the bytes and lines they span."""
    # A carriage return at the very end may be half of a line end.
    size = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
    splitter = RecordSplitter(block[:size].decode(), dialect.separator, dialect.quote, line)
    width = len(dialect.header.names)
    records, start = [], 0
    try:
        for row in splitter.records(final=final):
            is_quoted_empty = width == 1 and splitter.text.startswith('""', start)
            records.append((row, row.is_blank and not is_quoted_empty))
            if splitter.line > row.line + 1:
                check_not_merged(name, splitter.text[start : splitter.offset], row.line, dialect)
            start = splitter.offset
    except QuoteError as error:
        raise unclosed_quote(name, error.line) from None
    end, notes = split_footer(name, "line", [r for r, _ in records], width) if final else (None, [])
    is_header = dialect.header.is_repeated_in
    repeats = {r.line for r, _ in records[:end] if is_header(r.fields, f"{name}, line {r.line}")}
    notes += [HEADER_REPEATED(place=f"{name}, line {min(repeats)}")] if repeats else []
    records = [record for record in records[:end] if record[0].line not in repeats]
    # A blank line is no row. A record of bare separators is one, with every cell missing.
    kept = [(r, is_blank) for r, is_blank in records if not is_blank or len(r.fields) >= width > 1]
    filled = [row for row, is_blank in kept if not is_blank]
    for row in filled:
        _check_width(name, row, dialect)
    rows = [[""] * width if is_blank else row.fields for row, is_blank in kept]
    columns = {
        column: pl.Series([row[position] or None for row in rows], dtype=pl.String)
        for column, position in positions.items()
    }
    locate = row_locator(name, "line", [row.line for row, _ in kept])
    is_empty = np.array([is_blank for _, is_blank in kept]) if len(filled) < len(kept) else None
    size = len(splitter.text[: splitter.offset].encode())
    return Chunk(columns, len(rows), locate, notes, is_empty), filled, size, splitter.line - line


def _check_width(name: str, row: Record, dialect: Dialect) -> None:
    width, found = len(dialect.header.names), len(row.fields)
    if found < width or (found > width and "".join(row.fields[width:]).strip()):
        remedy = (
            "Complete or delete the row"
            if found < width
            else "Put quotes round any value that holds the separator"
        )
        raise DataError(
            f"{name}, line {row.line}: expected {width} fields, found {found}. {remedy}. "
            f"If the separator ({dialect.details['separator']}) or the header "
            f"({dialect.details['header']}) is wrong, pass --separator or --header."
        )


def check_not_merged(name: str, record: str, line: int, dialect: Dialect) -> None:
    """Refuse a record whose lines are each a whole row: two stray quotes have joined them."""
    rows = [row.split(dialect.separator) for row in LINE_END.split(record.rstrip("\r\n"))]
    if any(len(row) != len(dialect.header.names) for row in rows):
        return
    columns = [
        {cell_kind(trim(cell.strip('"'))) for cell in cells} for cells in zip(*rows, strict=True)
    ]
    if {"number"} in columns and not any({"number", "word"} <= kinds for kinds in columns):
        raise DataError(
            f"{name}, line {line}: a quote opens here and closes on line {line + len(rows) - 1}, "
            f"joining {len(rows)} complete rows into one. Remove the stray quotes."
        )
