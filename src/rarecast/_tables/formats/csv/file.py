"""Streaming a CSV file in blocks. Polars parses regular blocks, and Python the rest."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.runner import Threads
from rarecast._tables.formats.csv.dialect import SAMPLE_ROWS, find_dialect
from rarecast._tables.formats.csv.irregular import check_not_merged, split_block
from rarecast._tables.formats.csv.regular import BlockIndex, index_block, parse_block
from rarecast._tables.formats.header import totals_finding
from rarecast._tables.formats.records import LINE_END
from rarecast._tables.formats.source import Chunk, Source, row_locator
from rarecast._tables.formats.stored import StoredFile, TextDecoder
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import ColumnNames
from rarecast._tables.options import ReadOptions

BLOCK_BYTES = 6 * 2**20
_TAIL_BYTES = 2**14


@dataclass(frozen=True)
class _CheckedBlock:
    """The checked rows of one block. With a ``block_index``, its columns are not yet parsed."""

    chunk: Chunk
    block: bytes
    block_index: BlockIndex | None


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
        super().__init__(
            file.name, ColumnNames(file.name, dialect.header.names), None, details, findings
        )

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block. Every row is checked, whichever columns are asked for."""
        positions = {name: self.names.positions[name] for name in names}
        floats = {positions[name] for name in numbers} & self._dialect.plain_numbers

        def parse(checked: _CheckedBlock) -> Chunk:
            if checked.block_index is None:
                return checked.chunk
            columns = parse_block(
                checked.block,
                checked.block_index,
                self._dialect.separator,
                positions.values(),
                set(floats),
            )
            floats.difference_update([p for p in columns if columns[p].dtype == pl.String])
            return replace(checked.chunk, columns={n: columns[p] for n, p in positions.items()})

        # The next block is decompressed and checked while Polars parses this one.
        return Threads(self._threads).map(parse, self._checked_blocks(positions))

    def _checked_blocks(self, positions: dict[str, int]) -> Iterator[_CheckedBlock]:
        require_polars_threads(f"Reading {self.name}")
        decoder = TextDecoder(self._file, self._encoding)
        blocks = _skip_bytes(decoder.blocks(BLOCK_BYTES), self._dialect.offset)
        line, block, is_empty = self._dialect.line, next(blocks, b""), True
        for following in chain(blocks, [b""]):
            if final := not following:
                block = block.rstrip(b"\r\n\x1a") + b"\n"
            if block_index := self._index(block, final):
                chunk = Chunk(
                    {}, len(block_index.row_ends), self._locator(block, block_index, line)
                )
                size, lines = block_index.size, block_index.lines
            else:
                chunk, size, lines = split_block(
                    self.name, block, line, self._dialect, positions, final
                )
            findings, decoder.findings = [*chunk.findings, *decoder.findings], []
            if final and chunk.rows:
                findings += self._totals(block, chunk.locate(chunk.rows - 1))
            if chunk.rows or findings or (final and is_empty):
                is_empty = False
                yield _CheckedBlock(replace(chunk, findings=findings), block, block_index)
            line += lines
            if len(block) - size > MAX_ROW_BYTES:
                raise row_too_long(f"{self.name}, line {line}")
            block = block[size:] + following

    def _index(self, block: bytes, final: bool) -> BlockIndex | None:
        if self._dialect.quote != '"':
            return None
        block_index = index_block(block, self._dialect.separator, len(self.names.columns))
        return None if block_index and final and block_index.size < len(block) else block_index

    def _locator(self, block: bytes, block_index: BlockIndex, line: int) -> Callable[[int], str]:
        """Return the rows' ``locate`` function, and check rows that span several lines."""
        if block_index.lines == len(block_index.row_ends):
            return row_locator(self.name, "line", line)
        lines = line + block_index.lines_above()
        for row in np.flatnonzero(np.diff(lines, append=line + block_index.lines) > 1):
            record = block[block_index.row_starts[row] : block_index.row_ends[row]].decode()
            check_not_merged(self.name, record, lines[row], self._dialect)
        return lambda row: f"{self.name}, line {lines[row]}"

    def _totals(self, block: bytes, place: str) -> list[Finding]:
        separator = self._dialect.separator
        lines = LINE_END.split(block[-_TAIL_BYTES:].decode(errors="ignore"))
        rows = [line.replace('"', "").split(separator) for line in lines if line.strip(separator)]
        return totals_finding(place, rows[-1], rows[:-1]) if rows else []


def _skip_bytes(blocks: Iterator[bytes], offset: int) -> Iterator[bytes]:
    for block in blocks:
        if len(block) > offset:
            yield block[offset:]
        offset = max(0, offset - len(block))
