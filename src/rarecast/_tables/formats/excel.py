"""One sheet of an xlsx workbook, loaded whole by calamine."""

import re
import zipfile
from collections.abc import Sequence
from datetime import timedelta
from inspect import signature
from typing import IO, Any, Literal

import polars as pl
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.text import text_key
from rarecast._tables.formats.footer import blank_rows, split_footer, totals_finding
from rarecast._tables.formats.header import SAMPLE_ROWS, find_header
from rarecast._tables.formats.records import Record
from rarecast._tables.formats.source import MemorySource, Source
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.limits import MAX_SHEET_CELLS, check_unpacked
from rarecast._tables.names import ColumnNames, listed, quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.numbers import is_exact
from rarecast._tables.parsing.spelling import as_text
from rarecast._tables.parsing.values import column_of

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')
# A program that cannot calculate stores no result, or 0, and asks for a calculation on loading.
_NO_RESULT = re.compile(rb"(?:</f>|<f [^>]*/>)(?:<v ?/>|<v>0?</v>)?</c>")
_ASKS_TO_CALCULATE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_MAIN_SHEET_RATIO = 5

Cells = list[list[Any]]


def open_sheet(file: StoredFile, options: ReadOptions) -> Source:
    """Open the sheet that was asked for, or else the one that clearly holds the table."""
    name = file.name
    require_polars_threads(f"Reading {name}")
    with file.reading("workbook") as stream:
        findings = _check_workbook(name, stream)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        sheet, cells, chosen = _choose_sheet(name, book, options.sheet)
    filled = [n for n, row in enumerate(cells, 1) if any(str(cell).strip() for cell in row)]

    def records(numbers: Sequence[int]) -> list[Record]:
        return [Record(n, [as_text(cell) or "" for cell in cells[n - 1]]) for n in numbers]

    header = find_header(
        name, records(filled[: SAMPLE_ROWS + (options.header or 0)]), options, "row"
    )
    rows = [number for number in filled if number > header.last_line]
    tail = records(range(rows[-200:][0], rows[-1] + 1) if rows else ())
    end, footer = split_footer(name, "row", tail, len(header.names))
    rows = [number for number in rows if not footer or number < tail[end].line]
    stored = list(zip(*(cells[n - 1] for n in rows), strict=True)) or [()] * len(cells[0])
    columns = [_column(values, options.decimal_mark) for values in stored]
    names = header.names + [""] * (len(columns) - len(header.names))
    while len(names) > 1 and not names[-1] and not columns[len(names) - 1].count():
        names.pop()
    at = f"row {header.line}" if header.line else "none"
    details = {"format": "xlsx", "sheet": sheet, "header": at}
    findings += chosen + header.findings
    source = MemorySource(
        name, ColumnNames(name, names), columns[: len(names)], rows, details, findings
    )
    source.file_options, source.checks_rows = ("sheet", "header"), True
    source.index = source.names.columns[: header.index_width]
    if rows:
        *above, last = (row.fields for row in tail[:end] if not row.is_blank)
        source.row_findings = [
            *blank_rows(name, "row", sorted(set(range(rows[0], rows[-1])) - set(rows))),
            *totals_finding(f"{name}, row {rows[-1]}", last, above),
            *footer,
        ]
    return source


def _check_workbook(name: str, stream: IO[bytes]) -> list[Finding]:
    """Refuse a workbook too large for memory, and report formulas that were never calculated."""
    lacks_results = asks = False
    with zipfile.ZipFile(stream) as archive:
        check_unpacked(name, sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            height, width, text = 0, 0, b""
            with archive.open(member) as xml:
                while block := xml.read(2**22):
                    cells = _FILLED_CELL.findall(text := text[-200:] + block)
                    height = max([height, *map(int, {row for _, row in cells})])
                    width = max([width, *map(_column_number, {column for column, _ in cells})])
                    asks |= bool(_ASKS_TO_CALCULATE.search(text))
                    lacks_results |= bool(_NO_RESULT.search(text))
            if height * width > MAX_SHEET_CELLS:  # calamine allocates a sheet's bounding box
                raise DataError(
                    f"{name} has a sheet of {height:,} rows by {width:,} columns, and the "
                    f"limit is {MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the "
                    "table, or save it as CSV or Parquet."
                )
    message = (
        f"{name} has formulas that were never calculated, and they are read as empty or as 0. "
        "Open it in a spreadsheet program, recalculate it and save it."
    )
    return [Finding("formulas-not-calculated", "warning", message)] * (asks and lacks_results)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _load(book: CalamineWorkbook, name: str) -> Cells:
    """Return the rows from row 1. A cell that is merged down several rows is in each of them."""
    # Older versions of calamine always load the merged ranges, and newer ones must be asked.
    asked = signature(book.get_sheet_by_name).parameters.keys() & {"load_merged_cells"}
    sheet = book.get_sheet_by_name(name, **dict.fromkeys(asked, True))
    top, left = sheet.start or (0, 0)
    cells: Cells = [*[[""] * sheet.width] * top, *sheet.to_python()]
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        for row in cells[first + 1 : last + 1] if 0 <= column - left < sheet.width else ():
            if row.count("") < len(row):  # or else the whole record is merged, and is there once
                row[column - left] = cells[first][column - left]
    return cells


def _choose_sheet(
    name: str, book: CalamineWorkbook, given: str | int | None
) -> tuple[str, Cells, list[Finding]]:
    sheets = book.sheet_names
    if given is not None:
        named = [sheet for sheet in sheets if text_key(sheet) == text_key(given)]
        numbered = [sheet for n, sheet in enumerate(sheets, 1) if str(n) == str(given)]
        if not (matches := numbered + named if isinstance(given, int) else named + numbered):
            raise DataError(f'{name} has no sheet "{given}". Its sheets are {listed(sheets)}.')
        return matches[0], _load(book, matches[0]), []
    about = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    loaded = {each.name: _load(book, each.name) for each in about}
    count = {sheet: sum(len(r) - r.count("") for r in cells) for sheet, cells in loaded.items()}
    used = [sheet for sheet in loaded if count[sheet]] or list(loaded)[:1]
    tables = [s for s in used if len(loaded[s]) > 1 and len(loaded[s][0]) > 1] or used
    visible = {each.name for each in about if each.visible == SheetVisibleEnum.Visible}
    shown = [sheet for sheet in tables if sheet in visible] or tables
    main, *others = sorted(shown, key=lambda sheet: -count[sheet])
    if others and count[main] < _MAIN_SHEET_RATIO * count[others[0]]:
        raise DataError(
            f"{name} has tables on the sheets {listed(shown)}. Choose one with sheet (--sheet)."
        )
    message = (
        f"{name}: of the sheets {listed(used)}, {quoted(main)} is read. "
        "For another, pass sheet (--sheet)."
    )
    level: Literal["info", "warning"] = "warning" if len(tables) > 1 else "info"
    return main, loaded[main], [Finding("sheet-chosen", level, message)] * (len(used) > 1)


def _column(cells: Sequence[Any], decimal: str | None) -> pl.Series:
    """Return numbers or durations if every cell is one, and otherwise text."""
    types = {type(cell) for cell in cells if cell != ""}
    values = [None if cell == "" else cell for cell in cells]
    if types == {timedelta}:
        return pl.Series(values, dtype=pl.Duration("us"))
    if not types <= {int, float}:
        return column_of([v if type(v) is float else as_text(v) for v in values], decimal)
    numbers = pl.Series(values, dtype=pl.Float64, strict=False)
    is_whole = (numbers == numbers.floor()).all() and is_exact(numbers)
    return numbers.cast(pl.Int64) if is_whole else numbers
