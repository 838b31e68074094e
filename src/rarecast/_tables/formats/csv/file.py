"""CSV and its relatives, streamed in blocks: regular ones through Polars, the rest in Python."""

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
from rarecast._tables.formats.csv.regular import Grid, find_grid, parse_block
from rarecast._tables.formats.header import totals_finding
from rarecast._tables.formats.records import LINE_END
from rarecast._tables.formats.source import Chunk, Source, counted_from
from rarecast._tables.formats.stored import Decoded, StoredFile
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import Names
from rarecast._tables.options import ReadOptions

BLOCK_BYTES = 6 * 2**20
_TAIL_BYTES = 2**14


@dataclass(frozen=True)
class _Checked:
    """The rows of one block. Where it has a grid, the chunk's columns are still to be parsed."""

    chunk: Chunk
    block: bytes
    grid: Grid | None


class Delimited(Source):
    """A delimited text file."""

    file_options = ("encoding", "separator", "header")
    checks_rows = True

    def __init__(self, file: StoredFile, options: ReadOptions) -> None:
        decoded = Decoded(file, options.encoding)
        head, is_whole = decoded.head(SAMPLE_ROWS + (options.header or 0))
        self._file, self._encoding = file, decoded.encoding
        self._dialect = dialect = find_dialect(file.name, head, is_whole, options)
        self.separator, self.decimal = dialect.separator, dialect.decimal
        self._threads = 1 if is_whole else 2
        details = {
            "format": "CSV" + (f" ({file.compression})" if file.compression else ""),
            "encoding": decoded.encoding or "utf-8",
            **dialect.details,
        }
        findings = [*decoded.findings, *dialect.header.findings]
        super().__init__(file.name, Names(file.name, dialect.header.names), None, details, findings)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block. Every row is checked, whichever columns are asked for."""
        places = {name: self.names.places[name] for name in names}
        floats = {places[name] for name in numbers} & self._dialect.plain_numbers

        def parse(checked: _Checked) -> Chunk:
            if checked.grid is None:
                return checked.chunk
            columns = parse_block(
                checked.block, checked.grid, self._dialect.separator, places.values(), set(floats)
            )
            floats.difference_update([p for p in columns if columns[p].dtype == pl.String])
            return replace(checked.chunk, columns={n: columns[p] for n, p in places.items()})

        # The next block is unpacked and checked while Polars parses the last.
        return Threads(self._threads).map(parse, self._check(places))

    def _check(self, places: dict[str, int]) -> Iterator[_Checked]:
        require_polars_threads(f"Reading {self.name}")
        decoded = Decoded(self._file, self._encoding)
        blocks = _from(decoded.blocks(BLOCK_BYTES), self._dialect.offset)
        line, block, is_empty = self._dialect.line, next(blocks, b""), True
        for following in chain(blocks, [b""]):
            if final := not following:
                block = block.rstrip(b"\r\n\x1a") + b"\n"
            if grid := self._grid(block, final):
                chunk = Chunk({}, len(grid.row_ends), self._locator(block, grid, line))
                size, lines = grid.size, grid.lines
            else:
                chunk, size, lines = split_block(
                    self.name, block, line, self._dialect, places, final
                )
            findings, decoded.findings = [*chunk.findings, *decoded.findings], []
            if final and chunk.rows:
                findings += self._totals(block, chunk.locate(chunk.rows - 1))
            if chunk.rows or findings or (final and is_empty):
                is_empty = False
                yield _Checked(replace(chunk, findings=findings), block, grid)
            line += lines
            if len(block) - size > MAX_ROW_BYTES:
                raise row_too_long(f"{self.name}, line {line}")
            block = block[size:] + following

    def _grid(self, block: bytes, final: bool) -> Grid | None:
        if self._dialect.quote != '"':
            return None
        grid = find_grid(block, self._dialect.separator, len(self.names.columns))
        return None if grid and final and grid.size < len(block) else grid

    def _locator(self, block: bytes, grid: Grid, line: int) -> Callable[[int], str]:
        """Return the rows' ``locate``, having checked those that take several lines."""
        if grid.lines == len(grid.row_ends):
            return counted_from(self.name, "line", line)
        lines = line + grid.lines_above()
        for row in np.flatnonzero(np.diff(lines, append=line + grid.lines) > 1):
            record = block[grid.row_starts[row] : grid.row_ends[row]].decode()
            check_not_merged(self.name, record, lines[row], self._dialect)
        return lambda row: f"{self.name}, line {lines[row]}"

    def _totals(self, block: bytes, place: str) -> list[Finding]:
        separator = self._dialect.separator
        lines = LINE_END.split(block[-_TAIL_BYTES:].decode(errors="ignore"))
        rows = [line.replace('"', "").split(separator) for line in lines if line.strip(separator)]
        return totals_finding(place, rows[-1], rows[:-1]) if rows else []


def _from(blocks: Iterator[bytes], offset: int) -> Iterator[bytes]:
    for block in blocks:
        if len(block) > offset:
            yield block[offset:]
        offset = max(0, offset - len(block))
