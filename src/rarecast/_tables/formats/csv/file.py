"""Streaming a CSV file in blocks. Polars parses regular blocks, and Python the rest."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.runner import Threads
from rarecast._tables.formats.csv.dialect import find_dialect
from rarecast._tables.formats.csv.irregular import check_not_merged, split_block
from rarecast._tables.formats.csv.regular import BlockIndex, index_block, parse_block
from rarecast._tables.formats.decoding import TextDecoder
from rarecast._tables.formats.footer import totals_finding
from rarecast._tables.formats.header import SAMPLE_ROWS
from rarecast._tables.formats.records import LINE_END
from rarecast._tables.formats.source import Chunk, Locate, Source, row_locator
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import ColumnNames
from rarecast._tables.options import ReadOptions

BLOCK_BYTES = 6 * 2**20
_TAIL_BYTES = 2**14


class CsvFile(Source):
    """A delimited text file."""

    file_options = ("encoding", "separator", "header")
    checks_rows = True

    def __init__(self, file: StoredFile, options: ReadOptions) -> None:
        decoder = TextDecoder(file, options.encoding)
        head, is_whole = decoder.head(SAMPLE_ROWS + (options.header or 0))
        self._file, self._encoding = file, decoder.encoding
        self._dialect = dialect = find_dialect(file.name, head, is_whole, options)
        self.separator, self.decimal = dialect.separator, dialect.decimal
        self._threads = 1 if is_whole else 2
        details = {
            "format": "CSV" + (f" ({file.compression})" if file.compression else ""),
            "encoding": decoder.encoding or "utf-8",
            **dialect.details,
        }
        findings = [*decoder.findings, *dialect.header.findings]
        names = ColumnNames(file.name, dialect.header.names)
        super().__init__(file.name, names, None, details, findings)
        self.index = names.columns[: dialect.header.index_width]

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block. Every row is checked, whichever columns are asked for."""
        positions = {name: self.names.positions[name] for name in names}
        floats = {positions[name] for name in numbers} & self._dialect.plain_numbers

        def parse(checked: tuple[Chunk, BlockIndex | None]) -> Chunk:
            chunk, index = checked
            if index is None:
                return chunk
            columns = parse_block(index, self._dialect.separator, positions.values(), set(floats))
            floats.difference_update([p for p in columns if columns[p].dtype == pl.String])
            return replace(chunk, columns={name: columns[p] for name, p in positions.items()})

        # The next block is decompressed and checked while Polars parses this one.
        return Threads(self._threads).map(parse, self._checked_blocks(positions))

    def _checked_blocks(
        self, positions: dict[str, int]
    ) -> Iterator[tuple[Chunk, BlockIndex | None]]:
        """Yield each block's rows. Where there is an index, their columns are not yet parsed."""
        require_polars_threads(f"Reading {self.name}")
        decoder, dialect = TextDecoder(self._file, self._encoding), self._dialect
        line, rest, is_empty = dialect.line, b"", True
        for more, final in _data_blocks(decoder.blocks(BLOCK_BYTES), dialect.offset):
            block = (rest + more).rstrip(b"\r\n\x1a") + b"\n" if final else rest + more
            is_standard = dialect.quote == '"'
            index = is_standard and index_block(block, dialect.separator, len(dialect.header.names))
            if index and not (final and index.size < len(block)):
                chunk = Chunk({}, len(index.row_ends), self._locator(index, line))
                size, lines = index.size, index.lines
            else:
                index = None
                chunk, size, lines = split_block(self.name, block, line, dialect, positions, final)
            findings, decoder.findings = [*chunk.findings, *decoder.findings], []
            if final and chunk.rows:
                findings += self._totals(block, chunk.locate(chunk.rows - 1))
            if chunk.rows or findings or (final and is_empty):
                is_empty = False
                yield replace(chunk, findings=findings), index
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

    def _totals(self, block: bytes, place: str) -> list[Finding]:
        separator = self._dialect.separator
        lines = LINE_END.split(block[-_TAIL_BYTES:].decode(errors="ignore"))
        rows = [line.replace('"', "").split(separator) for line in lines if line.strip(separator)]
        return totals_finding(place, rows[-1], rows[:-1]) if rows else []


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
