"""One sheet of an xlsx workbook, held in memory."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import polars as pl

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.text import text_key
from rarecast._tables.formats.csv.dialect import SAMPLE_ROWS
from rarecast._tables.formats.header import blank_rows, find_header, totals_finding
from rarecast._tables.formats.records import Record
from rarecast._tables.formats.source import Chunk, Source
from rarecast._tables.formats.stored import StoredFile, reporting_damage
from rarecast._tables.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES
from rarecast._tables.names import ColumnNames, listed, quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.numbers import is_exact
from rarecast._tables.parsing.values import column_of

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')
# Excel stores a time of day as a datetime on the workbook's day zero.
_DAY_ZERO = r"^(?:1899-12-3[01]|1904-01-01) ([0-9:.]+)$"
_MIDNIGHT = r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$"
_MAIN_SHEET_RATIO = 5


class Worksheet(Source):
    """The sheet that was asked for, or else the one that clearly holds the table."""

    file_options = ("sheet", "header")
    checks_rows = True

    def __init__(self, file: StoredFile, options: ReadOptions) -> None:
        import fastexcel

        require_polars_threads(f"Reading {file.name}")
        with file.unchanged(), reporting_damage(file.name, "workbook"):
            _check_size(file)
            book = fastexcel.read_excel(file.path.read_bytes())
            sheet, text, findings = _choose_sheet(file.name, book, options.sheet)
            numbers, booleans = _load(book, sheet, "float"), _load(book, sheet, "boolean")
        head = text.head(SAMPLE_ROWS + (options.header or 0)).fill_null("").iter_rows()
        rows = [Record(number, list(row)) for number, row in enumerate(head, 1)]
        header = find_header(file.name, [r for r in rows if not r.is_blank], options.header, "row")
        filled = text.select(pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False))
        positions = filled.to_series().arg_true()
        positions = positions.filter(positions >= (header.line or 0))
        self._rows = (positions + 1).to_list()
        cells = zip(text[positions], numbers[positions], booleans[positions], strict=True)
        self._columns = [_column(*versions, options.decimal_mark) for versions in cells]
        names = header.names + [""] * (text.width - len(header.names))
        while len(names) > 1 and not names[-1] and not self._columns[len(names) - 1].count():
            names.pop()
        findings += header.findings
        self._row_findings: list[Finding] = []
        if self._rows:
            skipped = sorted(set(range(self._rows[0], self._rows[-1])) - set(self._rows))
            *above, last = text[positions[-200:]].fill_null("").rows()
            self._row_findings += blank_rows(file.name, "row", skipped)
            self._row_findings += totals_finding(f"{file.name}, row {self._rows[-1]}", last, above)
        details = {
            "format": "xlsx",
            "sheet": sheet,
            "header": f"row {header.line}" if header.line else "none",
        }
        dtypes = [column.dtype for column in self._columns[: len(names)]]
        super().__init__(file.name, ColumnNames(file.name, names), dtypes, details, findings)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the sheet as one chunk. Messages give the row numbers that a spreadsheet shows."""
        columns = {name: self._columns[self.names.positions[name]] for name in names}
        rows = self._rows
        yield Chunk(
            columns, len(rows), lambda row: f"{self.name}, row {rows[row]}", self._row_findings
        )


def _check_size(file: StoredFile) -> None:
    """Reject a workbook too large for memory. fastexcel allocates each sheet's bounding box."""
    with zipfile.ZipFile(file.path) as archive:
        if not any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
            raise DataError(
                f"{file.name} is a ZIP archive, but not an xlsx workbook. Unpack it, or save the "
                "table as xlsx or CSV."
            )
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise DataError(
                f"{file.name} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB. "
                "Save the table as CSV or Parquet."
            )
        for member in archive.infolist():
            height = width = 0
            with archive.open(member) as xml:
                tail = b""
                while block := xml.read(2**22):
                    cells = _FILLED_CELL.findall(tail + block)
                    height = max([height, *(int(row) for row in {row for _, row in cells})])
                    width = max([width, *map(_column_number, {column for column, _ in cells})])
                    tail = block[-200:]
            if height * width > MAX_SHEET_CELLS:
                raise DataError(
                    f"{file.name} has a sheet of {height:,} rows by {width:,} columns, and the "
                    f"limit is {MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the "
                    "table, or save it as CSV or Parquet."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _load(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _choose_sheet(
    name: str, book: "ExcelReader", given: str | int | None
) -> tuple[str, pl.DataFrame, list[Finding]]:
    sheets = book.sheet_names
    if given is not None:
        named = [sheet for sheet in sheets if text_key(sheet) == text_key(given)]
        numbered = [sheet for n, sheet in enumerate(sheets, 1) if str(n) == str(given)]
        matches = numbered + named if isinstance(given, int) else named + numbered
        if not matches:
            raise DataError(f'{name} has no sheet "{given}". Its sheets are {listed(sheets)}.')
        return matches[0], _load(book, matches[0], "string"), []
    texts = {sheet: _load(book, sheet, "string") for sheet in sheets}
    cells = {sheet: sum(column.count() for column in text) for sheet, text in texts.items()}
    used = [sheet for sheet in sheets if cells[sheet]] or sheets[:1]
    tables = [sheet for sheet in used if min(texts[sheet].shape) > 1] or used
    main, *others = sorted(tables, key=lambda sheet: -cells[sheet])
    if others and cells[main] < _MAIN_SHEET_RATIO * cells[others[0]]:
        raise DataError(
            f"{name} has tables on the sheets {listed(tables)}. Choose one with sheet (--sheet)."
        )
    message = (
        f"{name}: of the sheets {listed(used)}, {quoted(main)} is read. "
        "For another, pass sheet (--sheet)."
    )
    level: Literal["info", "warning"] = "warning" if others else "info"
    return main, texts[main], [Finding("sheet-chosen", level, message)] if len(used) > 1 else []


def _column(
    text: pl.Series, numbers: pl.Series, booleans: pl.Series, decimal: str | None
) -> pl.Series:
    """Rebuild a column from its text, float and boolean versions, since each loses something.

    As text, numbers are rounded. As floats, the text "007" becomes 7. Only cells that really are
    numbers or booleans have a boolean version, which tells them from text.
    """
    is_number = booleans.is_not_null() & numbers.is_not_null() & ~text.is_in(["true", "false"])
    if is_number.sum() == text.count():
        whole = (numbers == numbers.floor()).all() and is_exact(numbers)
        return numbers.cast(pl.Int64) if whole else numbers
    text = text.str.replace(_DAY_ZERO, "${1}").str.replace(_MIDNIGHT, "${1}")
    cells = zip(is_number, numbers, text, strict=True)
    return column_of(
        [number if is_numeric else cell for is_numeric, number, cell in cells], decimal
    )
