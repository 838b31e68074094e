"""CSV and its relatives, streamed in blocks: regular ones through Polars, the rest in Python."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from rarecast._core.errors import DataError
from rarecast._core.findings import Finding
from rarecast._tables.decoding import Decoded
from rarecast._tables.grid import Grid, find_grid
from rarecast._tables.header import cell_kind, totals_finding
from rarecast._tables.layout import SAMPLE_ROWS, SEPARATORS, find_layout, unclosed_quote
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import Names
from rarecast._tables.options import ReadOptions
from rarecast._tables.records import LINE_END, QuoteError, Record, Splitter
from rarecast._tables.source import Chunk, Source, counted_from
from rarecast._tables.spelling import trim
from rarecast._tables.stored import StoredFile

BLOCK_BYTES = 8 * 2**20
_TAIL_BYTES = 2**14


class Delimited(Source):
    """A delimited text file."""

    def __init__(self, file: StoredFile, options: ReadOptions) -> None:
        decoded = Decoded(file, options.encoding)
        head, is_whole = decoded.head(SAMPLE_ROWS + (options.header or 0))
        self._file, self._encoding = file, decoded.encoding
        self._layout = layout = find_layout(file.name, head, is_whole, options)
        self.separator, self.decimal = layout.separator, layout.decimal
        details = {
            "format": "CSV" + (f" ({file.compression})" if file.compression else ""),
            "encoding": decoded.encoding or "utf-8",
            "separator": SEPARATORS.get(layout.separator, layout.separator),
            "header": f"line {layout.header.line}" if layout.header.line else "none",
        }
        findings = [*decoded.findings, *layout.header.findings]
        super().__init__(file.name, Names(file.name, layout.header.names), None, details, findings)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block. Every row is checked, whichever columns are asked for."""
        decoded = Decoded(self._file, self._encoding)
        blocks = _from(decoded.blocks(BLOCK_BYTES), self._layout.offset)
        numbers = set(numbers)
        line, pending, is_empty = self._layout.line, next(blocks, b""), True
        while True:
            following = next(blocks, None)
            final = following is None
            if final:
                pending = pending.rstrip(b"\r\n\x1a") + b"\n"
            chunk, size, lines = self._regular(pending, line, names, numbers, final) or (
                self._irregular(pending, line, names, final)
            )
            findings = [*chunk.findings, *decoded.findings]
            decoded.findings.clear()
            if final and chunk.rows:
                findings += self._totals(pending, chunk.locate(chunk.rows - 1))
            if chunk.rows or findings or (final and is_empty):
                is_empty = False
                yield replace(chunk, findings=findings)
            if following is None:
                return
            line += lines
            if len(pending) - size > MAX_ROW_BYTES:
                raise row_too_long(f"{self.name}, line {line}")
            pending = pending[size:] + following

    def _regular(
        self, block: bytes, line: int, names: Sequence[str], numbers: set[str], final: bool
    ) -> tuple[Chunk, int, int] | None:
        separator = self._layout.separator
        grid = self._layout.quote == '"' and find_grid(block, separator, len(self.names.columns))
        if not grid or (final and grid.size < len(block)):
            return None
        rows = len(grid.ends)
        locate = counted_from(self.name, "line", line)
        if grid.lines > rows:
            lines = line + grid.line_offsets()
            starts = grid.starts(0)
            for row in np.flatnonzero(np.diff(lines, append=line + grid.lines) > 1):
                self._check_not_merged(block[starts[row] : grid.ends[row, -1]].decode(), lines[row])
            locate = lambda row: f"{self.name}, line {lines[row]}"  # noqa: E731
        try:
            columns = self._parse(block, grid, names, numbers)
        except pl.exceptions.PolarsError:
            return None
        return Chunk(columns, rows, locate), grid.size, grid.lines

    def _parse(
        self, block: bytes, grid: Grid, names: Sequence[str], numbers: set[str]
    ) -> dict[str, pl.Series]:
        """Parse the columns, and take out of ``numbers`` those that turn out to need their text."""
        separator, places = self._layout.separator, self.names.places
        keys = [f"c{place}" for place in range(grid.ends.shape[1])]
        # Our own first line also stops Polars from taking a row such as "x^2" for compressed data.
        text = b"".join([separator.join(keys).encode(), b"\n", memoryview(block)[: grid.size]])

        def read(names: Sequence[str]) -> dict[str, pl.Series]:
            if not names:
                return {}
            floats = {keys[places[name]]: pl.Float64 for name in names if name in numbers}
            frame = pl.read_csv(
                text,
                separator=separator,
                schema=dict.fromkeys(keys, pl.String) | floats,
                columns=sorted(places[name] for name in names),
                ignore_errors=True,
            )
            return {name: frame[keys[places[name]]] for name in names}

        first_row = block[: grid.ends[0, -1]].decode().split(separator)
        if len(first_row) == len(keys):
            numbers -= {
                n
                for n in names
                if cell_kind(trim(first_row[places[n]].strip('"\r'))) in ("word", "date")
            }
        columns = read(names)
        has_capital_e = b"E" in block
        needs_text = [
            name
            for name in names
            if name in numbers
            and not _is_faithful(columns[name], grid, places[name], has_capital_e)
        ]
        numbers.difference_update(needs_text)
        return columns | read(needs_text)

    def _irregular(
        self, block: bytes, line: int, names: Sequence[str], final: bool
    ) -> tuple[Chunk, int, int]:
        # A carriage return at the very end may be half of a line end.
        end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        splitter = Splitter(block[:end].decode(), self._layout.separator, self._layout.quote, line)
        width = len(self.names.columns)
        rows, blank, start = [], [], 0
        try:
            for row in splitter.records(final=final):
                if not row.is_blank or (width == 1 and splitter.text.startswith('""', start)):
                    self._check_width(row)
                    rows.append(row)
                elif len(row.fields) >= width:
                    blank.append(row.line)
                if splitter.line > row.line + 1:
                    self._check_not_merged(splitter.text[start : splitter.offset], row.line)
                start = splitter.offset
        except QuoteError as error:
            raise unclosed_quote(self.name, error.line) from None
        places, lines = self.names.places, [row.line for row in rows]
        columns = {
            name: pl.Series([row.fields[places[name]] or None for row in rows], dtype=pl.String)
            for name in names
        }
        chunk = Chunk(
            columns,
            len(rows),
            lambda row: f"{self.name}, line {lines[row]}",
            blank_rows(
                self.name, "line", [n for n in blank if not final or (lines and n < lines[-1])]
            ),
        )
        return chunk, len(splitter.text[: splitter.offset].encode()), splitter.line - line

    def _check_width(self, row: Record) -> None:
        width, found = len(self.names.columns), len(row.fields)
        if found < width or (found > width and "".join(row.fields[width:]).strip()):
            remedy = (
                "Complete or delete the row"
                if found < width
                else "Put quotes round any value that holds the separator"
            )
            raise DataError(
                f"{self.name}, line {row.line}: expected {width} fields, found {found}. {remedy}. "
                f"If the separator ({self.details['separator']}) or the header "
                f"({self.details['header']}) is wrong, pass --separator or --header."
            )

    def _check_not_merged(self, record: str, line: int) -> None:
        """Refuse a record whose lines are each a whole row: two stray quotes have joined them."""
        rows = [row.split(self._layout.separator) for row in LINE_END.split(record.rstrip("\r\n"))]
        if any(len(row) != len(self.names.columns) for row in rows):
            return
        kinds = [[cell_kind(trim(cell.strip('"'))) for cell in row] for row in rows]
        if "number" in kinds[0] and all(above == below for above, below in pairwise(kinds)):
            raise DataError(
                f"{self.name}, line {line}: a quote opens here and closes on line "
                f"{line + len(rows) - 1}, joining {len(rows)} complete rows into one. "
                "Remove the stray quotes."
            )

    def _totals(self, block: bytes, place: str) -> list[Finding]:
        text = block[-_TAIL_BYTES:].decode(errors="ignore")
        rows = [
            [cell.strip('" ') for cell in row.split(self._layout.separator)]
            for row in LINE_END.split(text)
            if row.strip(f" {self._layout.separator}")
        ]
        return totals_finding(place, rows[-1], rows[:-1]) if rows else []


def blank_rows(name: str, unit: str, places: Sequence[int]) -> list[Finding]:
    """Report rows that were skipped though they might be cases with every value missing."""
    if not places:
        return []
    message = f"{name}, {unit} {places[0]}: rows with no values are skipped ({len(places):,} here)."
    return [Finding("blank-rows", "info", message)]


def _is_faithful(values: pl.Series, grid: Grid, place: int, has_capital_e: bool) -> bool:
    """Say whether parsing a column as numbers has lost nothing that its text would tell."""
    if values.null_count() and values.null_count() != np.count_nonzero(grid.empty(place)):
        return False
    if ((head := values.head(100).drop_nans()) != head.floor()).any():
        return True  # codes have no fractions
    return not grid.may_hold_codes(place, has_capital_e)


def _from(blocks: Iterator[bytes], offset: int) -> Iterator[bytes]:
    for block in blocks:
        if len(block) > offset:
            yield block[offset:]
        offset = max(0, offset - len(block))
