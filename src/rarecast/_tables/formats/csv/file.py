"""Streaming a CSV file in blocks. Polars parses regular blocks, and Python the rest."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from rarecast._core.finding import Finding
from rarecast._core.runner import Threads
from rarecast._tables.formats.csv.dialect import find_dialect
from rarecast._tables.formats.csv.irregular import check_not_merged, split_block
from rarecast._tables.formats.csv.regular import BlockIndex, index_block, parse_block
from rarecast._tables.formats.decoding import TextDecoder
from rarecast._tables.formats.header import SAMPLE_ROWS
from rarecast._tables.formats.records import Record, RecordSplitter
from rarecast._tables.formats.source import Chunk, Locate, Source, row_locator
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.formats.totals import (
    TAIL_ROWS,
    has_totals_label,
    inner_totals,
    totals_finding,
)
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import ColumnNames
from rarecast._tables.options import ReadOptions

BLOCK_BYTES = 6 * 2**20


class _Block(NamedTuple):
    """A block's rows. Where there is an index, the chunk's columns are not yet parsed."""

    chunk: Chunk
    regular: BlockIndex | None
    tail: Sequence[Record]  # the file's last rows that have values, if this block ends it
    has_label: bool  # whether it may have a row of totals


class CsvFile(Source):
    """A delimited text file."""

    file_options = ("encoding", "separator", "header")
    checks_rows = True

    def __init__(self, file: StoredFile, decoder: TextDecoder, options: ReadOptions) -> None:
        head, is_whole = decoder.head(SAMPLE_ROWS + (options.header or 0))
        self._decoder = decoder
        self._dialect = dialect = find_dialect(file.name, head, is_whole, options)
        self.separator, self.decimal = dialect.separator, dialect.decimal
        self._mark = options.decimal_mark or self.decimal or ("," if self.separator == ";" else ".")
        self._totals: dict[str, list[Finding]] = {}  # findings on the first row and the last
        self._inner_totals: list[Finding] | None = None  # None until the file has been checked
        self._threads = 1 if is_whole else 2
        details = {
            "format": "CSV" + (f" ({file.compression})" if file.compression else ""),
            "encoding": decoder.encoding or "utf-8",
            **dialect.details,
        }
        findings = [*decoder.findings, *dialect.header.findings]
        names = ColumnNames(file.name, dialect.header.names)
        super().__init__(file.name, names, None, details, findings)
        self.index = dialect.header.outside(names.columns)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block. Every row is checked, whichever columns are asked for."""
        return _without_last_empty_rows(self._without_totals(self._blocks(names, numbers)))

    def _without_totals(self, blocks: Iterable[_Block]) -> Iterator[Chunk]:
        for chunk, has_label in self._without_ends(blocks):
            if has_label and self._inner_totals is None:
                self._inner_totals = self._find_inner_totals()
            yield replace(chunk, findings=[*chunk.findings, *(self._inner_totals or ())])
        self._inner_totals = self._inner_totals or []

    def _find_inner_totals(self) -> list[Finding]:
        for chunk, has_label in self._without_ends(self._blocks(self.names.columns, ())):
            columns = list(chunk.columns.values())
            if has_label and (found := inner_totals(columns, self._mark, chunk.locate)):
                return found
        return []

    def _without_ends(self, blocks: Iterable[_Block]) -> Iterator[tuple[Chunk, bool]]:
        first = self._totals_at("first", self._dialect.first_rows[:TAIL_ROWS][::-1])
        for chunk, _, tail, has_label in blocks:
            last = self._totals_at("last", tail)
            if any(finding.level == "info" for finding in last):
                chunk = chunk.take(np.arange(_filled_rows(chunk) - 1))
            if any(finding.level == "info" for finding in first):
                row = 0 if chunk.is_empty is None else int(chunk.is_empty.argmin())
                chunk = chunk.take(np.arange(row + 1, chunk.rows))
            yield replace(chunk, findings=[*chunk.findings, *first, *last]), has_label
            first = []

    def _totals_at(self, end: str, rows: Sequence[Record]) -> list[Finding]:
        if not rows:
            return []
        if end not in self._totals:
            place = f"{self.name}, line {rows[-1].line}"
            cells = [row.fields[: len(self.names.columns)] for row in rows]
            found = totals_finding(place, cells, self._mark, self._texts, end)
            self._totals[end] = [found] if found else []
        return self._totals[end]

    def _texts(self, positions: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        names = {position: self.names.columns[position] for position in positions}
        for block in self._blocks(list(names.values()), ()):
            yield {position: block.chunk.columns[name] for position, name in names.items()}

    def _blocks(self, names: Sequence[str], numbers: Collection[str]) -> Iterator[_Block]:
        positions = {name: self.names.positions[name] for name in names}
        floats = {positions[name] for name in numbers} & self._dialect.plain_numbers

        def parse(block: _Block) -> _Block:
            if (index := block.regular) is None:
                return block
            columns = parse_block(index, self._dialect.separator, positions.values(), set(floats))
            floats.difference_update([p for p in columns if columns[p].dtype == pl.String])
            named = {name: columns[position] for name, position in positions.items()}
            return block._replace(chunk=replace(block.chunk, columns=named))

        # The next block is decompressed and checked while Polars parses this one.
        return Threads(self._threads).map(parse, self._checked_blocks(positions))

    def _checked_blocks(self, positions: dict[str, int]) -> Iterator[_Block]:
        decoder, dialect, header = self._decoder, self._dialect, self._dialect.header
        line, rest, is_empty = dialect.line, b"", True
        for more, final in _data_blocks(decoder.blocks(BLOCK_BYTES), dialect.offset):
            block = (rest + more).rstrip(b"\r\n\x1a") + b"\n" if final else rest + more
            text = pl.Series([block]).cast(pl.String)
            is_plain = dialect.quote == '"' and not header.may_be_in(text, dialect.separator)
            index = is_plain and index_block(block, dialect.separator, len(header.names))
            if index and not (final and index.size < len(block)):
                chunk = Chunk({}, len(index.row_ends), self._locator(index, line))
                size, lines = index.size, index.lines
                rows = self._last_rows(index, line) if final else []
            else:
                index = None
                chunk, rows, size, lines = split_block(
                    self.name, block, line, dialect, positions, final
                )
            if chunk.rows or chunk.findings or (final and is_empty):
                is_empty = False
                is_open = self._inner_totals is None
                has_label = is_open and has_totals_label(text, dialect.separator)
                yield _Block(chunk, index, rows[-TAIL_ROWS:] if final else (), has_label)
            line, rest = line + lines, block[size:]
            if len(rest) > MAX_ROW_BYTES:
                raise row_too_long(f"{self.name}, line {line}")

    def _locator(self, index: BlockIndex, line: int) -> Locate:
        """Return the rows' ``Locate``, and check the rows that span several lines."""
        if index.lines == len(index.row_ends):
            return row_locator(self.name, "line", range(line, line + index.lines))
        lines = (line + index.lines_above()).tolist()
        for row in np.flatnonzero(np.diff(lines, append=line + index.lines) > 1):
            record = index.block[index.row_starts[row] : index.row_ends[row]].decode()
            check_not_merged(self.name, record, lines[row], self._dialect)
        return row_locator(self.name, "line", lines)

    def _last_rows(self, index: BlockIndex, line: int) -> list[Record]:
        start = index.row_starts[-TAIL_ROWS:][0]
        text = index.block[start : index.size].decode()
        line += index.lines - text.count("\n")
        return list(RecordSplitter(text, self._dialect.separator, '"', line).records(final=True))


def _filled_rows(chunk: Chunk) -> int:
    """Count the rows up to the last that has a value."""
    if chunk.is_empty is None:
        return chunk.rows
    return int(np.flatnonzero(~chunk.is_empty).max(initial=-1)) + 1


def _without_last_empty_rows(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Drop the rows of bare separators that spreadsheets leave below the data."""
    held: list[Chunk] = []
    for chunk in chunks:
        if filled := _filled_rows(chunk):
            yield from held
            held = []
        if filled < chunk.rows:
            held.append(replace(chunk.take(np.arange(filled, chunk.rows)), findings=()))
        yield chunk if filled == chunk.rows else chunk.take(np.arange(filled))


def _data_blocks(blocks: Iterator[bytes], offset: int) -> Iterator[tuple[bytes, bool]]:
    """Yield the bytes after ``offset``, and mark the last block. It is long enough for a footer."""
    held = b""
    for block in blocks:
        block, offset = block[offset:], max(0, offset - len(block))
        if held and len(block) > BLOCK_BYTES // 8:
            yield held, False
            held = b""
        held += block
    yield held, True
