"""One sheet of a workbook, loaded whole by calamine."""

import re
import shutil
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from types import NoneType
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.refusals import refusal
from rarecast._core.text import text_key
from rarecast._tables.formats.excel.formulas import (
    resultless_xls_cells,
    uncalculated_cells,
    xml_blocks,
)
from rarecast._tables.formats.footer import split_footer
from rarecast._tables.formats.header import SAMPLE_ROWS, find_header
from rarecast._tables.formats.records import Record
from rarecast._tables.formats.source import Chunk, MemorySource, Source
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.formats.totals import TAIL_ROWS, totals_finding
from rarecast._tables.limits import MAX_SHEET_CELLS
from rarecast._tables.names import ColumnNames, listed, quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.numbers import is_exact
from rarecast._tables.parsing.spelling import as_text, missing_words
from rarecast._tables.parsing.values import column_of

_MERGED_DOWN = re.compile(rb'number-rows-spanned="(?!1")')
_NO_SHEETS = re.compile("EncryptedPackage|WordDocument|PowerPoint Document".encode("utf-16-le"))
_ODS_TIME = re.compile("(-?)PT([0-9]{1,7})H([0-9]+)M([0-9]+(?:[.][0-9]+)?)S")
_MAIN_SHEET_RATIO = 5


class _Sheet(NamedTuple):
    """A sheet's cells, from row 1 and from its first column that is used."""

    name: str
    cells: list[list[Any]]
    left: int  # how many columns come before those
    merged_away: set[int]  # the rows that are only the lower part of a record above them

    def records(self, numbers: Sequence[int]) -> list[Record]:
        """Return the rows with these numbers, as text."""
        return [Record(n, [as_text(cell) or "" for cell in self.cells[n - 1]]) for n in numbers]


class _SheetSource(MemorySource):
    """A sheet's table, with its empty rows marked and its faulty columns refused when read."""

    file_options = ("sheet", "header")
    checks_rows = True
    empty_rows: Collection[int]
    column_faults: dict[str, Finding]

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        faults = [self.column_faults[name] for name in names if name in self.column_faults]
        is_empty = np.isin(self._rows, list(self.empty_rows)) if self.empty_rows else None
        for chunk in super().chunks(names):
            yield replace(chunk, findings=faults, is_empty=is_empty)


def open_sheet(file: StoredFile, kind: str, options: ReadOptions) -> Source:
    """Open the sheet that was asked for, or else the one that clearly holds the table."""
    name = file.name
    require_polars_threads(f"Reading {name}")
    with file.reading("workbook") as stream:
        sheet, chosen = _choose_sheet(name, _book(file, stream, kind), options.sheet, kind != "ods")
        formulas = uncalculated_cells(zipfile.ZipFile(stream), sheet.name) if kind == "xlsx" else {}
    uncalculated = _cleared(sheet, formulas)
    cells = sheet.cells
    filled = [n for n, row in enumerate(cells, 1) if any(str(cell).strip() for cell in row)]
    first = sheet.records(filled[: SAMPLE_ROWS + (options.header or 0)])
    header = find_header(name, first, options, "row")
    filled = [number for number in filled if number > header.last_line]
    end, below = _table_end(name, sheet, filled, len(header.names))
    filled = [number for number in filled if number < end]
    start = header.last_line + 1 if header.line else min(filled, default=1)
    if above := _totals(name, sheet, filled[::-1], "first"):
        start = filled.pop(0) + 1 if above.level == "info" else start
    rows = [n for n in range(start, max(filled, default=0) + 1) if n not in sheet.merged_away]
    stored = list(zip(*(cells[n - 1] for n in rows), strict=True)) or [()] * len(cells[0])
    columns = [_column(values, options) for values in stored]
    names = header.names + [""] * (len(columns) - len(header.names))
    while len(names) > 1 and not names[-1] and not columns[len(names) - 1].count():
        names.pop()
    at = f"row {header.line}" if header.line else "none"
    details = {"format": kind, "sheet": sheet.name, "header": at}
    findings = [*chosen, *header.findings, *filter(None, [above]), *below]
    source = _SheetSource(
        name, ColumnNames(name, names), columns[: len(names)], rows, details, findings
    )
    source.index = source.names.columns[: header.index_width]
    source.empty_rows = set(rows) - set(filled)
    if kind == "xls":  # its records do not say their sheet, so only an empty column is judged
        resultless = resultless_xls_cells(file.path.read_bytes())
        empty = (position for position, column in enumerate(columns) if not column.count())
        uncalculated = {p: resultless.get(p + 1 + sheet.left, []) for p in empty}
    source.column_faults = {
        column: _uncalculated(f"{name}, row {min(inside)}, column {quoted(column)}")
        for position, column in enumerate(source.names.columns)
        if (inside := [n for n in uncalculated.get(position, ()) if header.last_line < n < end])
    }
    return source


def _book(file: StoredFile, stream: IO[bytes], kind: str) -> CalamineWorkbook:
    """Open a workbook, unless calamine would misread it or not say what is wrong with it."""
    content = xml_blocks(zipfile.ZipFile(stream), "content.xml") if kind == "ods" else ()
    if any(map(_MERGED_DOWN.search, content)):
        raise NotImplementedError("cells that are merged down several rows, in an ods file")
    if kind == "xls" and (found := _NO_SHEETS.search(stream.read())):
        is_locked = found[0].startswith(b"E")
        what = "has a password. Save it without" if is_locked else "is no workbook. Give a table"
        raise DataError(f"{file.name} is an Office file that {what}.")
    # calamine gives the cause of a failure only where a suffix says the format.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = shutil.copyfile(file.path, Path(folder, f"book.{kind}"))
        return CalamineWorkbook.from_path(book)


def _table_end(
    name: str, sheet: _Sheet, filled: Sequence[int], width: int
) -> tuple[float, list[Finding]]:
    """Return the row at which notes or totals begin, among the ``filled`` rows of data."""
    tail = sheet.records(range(filled[-200:][0], filled[-1] + 1) if filled else ())
    size, findings = split_footer(name, "row", tail, width)
    end = tail[size].line if findings else np.inf
    rows = [number for number in filled if number < end]
    if totals := _totals(name, sheet, rows, "last"):
        return rows[-1] if totals.level == "info" else end, [totals, *findings]
    return end, findings


def _totals(name: str, sheet: _Sheet, rows: Sequence[int], end: str) -> Finding | None:
    """Judge the last of these rows, which is at that ``end`` of the table."""

    def texts(positions: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        yield {p: pl.Series([as_text(sheet.cells[n - 1][p]) for n in rows]) for p in positions}

    last = [row.fields for row in sheet.records(rows[-TAIL_ROWS:])]
    return totals_finding(f"{name}, row {rows[-1]}", last, ".", texts, end) if rows else None


def _cleared(sheet: _Sheet, formulas: dict[int, list[int]]) -> dict[int, list[int]]:
    """Empty the cells of uncalculated formulas. Return their rows by position in ``cells``."""
    by_position = {column - 1 - sheet.left: rows for column, rows in formulas.items()}
    for position, rows in by_position.items():
        for cells in (sheet.cells[n - 1] for n in rows if 0 < n <= len(sheet.cells)):
            if 0 <= position < len(cells):
                cells[position] = ""
    return by_position


def _uncalculated(place: str) -> Finding:
    message = (
        f"{place}: the formulas were never calculated, so they have no values. Open the workbook "
        "in a spreadsheet program, recalculate it and save it."
    )
    return refusal("formulas-not-calculated", message)


def _load(book: CalamineWorkbook, name: str, has_merges: bool) -> _Sheet:
    """Load a sheet. A cell that is merged down several rows is in each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    if (sheet.total_height + 1) * (sheet.total_width + 1) > MAX_SHEET_CELLS:
        raise ValueError(f"the cell limit is {MAX_SHEET_CELLS:,} for a sheet")
    top, left = sheet.start or (0, 0)
    cells: list[list[Any]] = [*([""] * sheet.width for _ in range(top)), *sheet.to_python()]
    merged_away = set()
    for (first, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        rows = cells[first + 1 : last + 1] if 0 <= column - left < sheet.width else ()
        for number, row in enumerate(rows, first + 2):
            if row.count("") < len(row):
                row[column - left] = cells[first][column - left]
            else:
                merged_away.add(number)
    return _Sheet(name, cells, left, merged_away)


def _choose_sheet(
    name: str, book: CalamineWorkbook, given: str | int | None, has_merges: bool
) -> tuple[_Sheet, list[Finding]]:
    sheets = book.sheet_names
    if given is not None:
        named = [sheet for sheet in sheets if text_key(sheet) == text_key(given)]
        numbered = [sheet for n, sheet in enumerate(sheets, 1) if str(n) == str(given)]
        if not (matches := numbered + named if isinstance(given, int) else named + numbered):
            raise DataError(f'{name} has no sheet "{given}". Its sheets are {listed(sheets)}.')
        return _load(book, matches[0], has_merges), []
    about = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    by_name = {each.name: _load(book, each.name, has_merges) for each in about}
    loaded = {title: sheet.cells for title, sheet in by_name.items()}
    count = {sheet: sum(len(r) - r.count("") for r in cells) for sheet, cells in loaded.items()}
    used = [sheet for sheet in loaded if count[sheet]] or list(loaded)[:1]
    tables = [s for s in used if len(loaded[s]) > 1 and len(loaded[s][0]) > 1] or used
    visible = {each.name for each in about if each.visible == SheetVisibleEnum.Visible}
    shown = [sheet for sheet in tables if sheet in visible] or tables
    main, *others = sorted(shown, key=lambda sheet: -count[sheet])
    # A small sheet of words alone is a codebook or notes.
    if any(count[main] < _MAIN_SHEET_RATIO * count[s] or _has_numbers(loaded[s]) for s in others):
        raise DataError(
            f"{name} has tables on the sheets {listed(shown)}. Choose one with sheet (--sheet)."
        )
    message = (
        f"{name}: of the sheets {listed(used)}, {quoted(main)} is read. "
        "For another, pass sheet (--sheet)."
    )
    return by_name[main], [Finding("sheet-chosen", "info", message)] * (len(used) > 1)


def _has_numbers(cells: list[list[Any]]) -> bool:
    return any(isinstance(cell, int | float) for row in cells for cell in row)


def _column(cells: Sequence[Any], options: ReadOptions) -> pl.Series:
    """Return numbers, times or durations if every cell is one, and otherwise text."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {NoneType}
    if timedelta in types and 2 * sum(type(v) in (int, float) for v in values) > len(values):
        # A number that has a duration's format by mistake.
        values = [v / timedelta(days=1) if type(v) is timedelta else v for v in values]
        types = types - {timedelta} | {float}
    # In a clock's format, a day or more comes as a date in 1900.
    passes_midnight = time in types and any(getattr(v, "year", None) == 1900 for v in values)
    if (
        timedelta in types
        or passes_midnight
        or any(map(_ods_duration, values if str in types else ()))
    ):
        missing = missing_words("number", options.missing_spellings)
        values = [None if (as_text(v) or "").lower() in missing else _duration(v) for v in values]
        types = set(map(type, values)) - {NoneType}
    if types in ({timedelta}, {time}):
        return pl.Series(values, dtype=pl.Time if time in types else pl.Duration("us"))
    if not types <= {int, float}:
        texts = [v if type(v) is float else as_text(v) for v in values]
        return column_of(texts, options.decimal_mark)
    numbers = pl.Series(values, dtype=pl.Float64, strict=False)
    is_whole = (numbers == numbers.floor()).all() and is_exact(numbers)
    return numbers.cast(pl.Int64) if is_whole else numbers


def _duration(cell: Any) -> Any:
    """Read a cell among durations. One under a day may be a time, and a plain number is days."""
    if isinstance(cell, time):
        return datetime.combine(datetime.min, cell) - datetime.min
    if isinstance(cell, date) and cell.year == 1900:
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return moment - datetime(1899, 12, 31)
    if type(cell) in (int, float) and abs(cell) < 1e7:
        return timedelta(days=cell)
    return _ods_duration(cell) or cell


def _ods_duration(cell: object) -> timedelta | None:
    """Read the text that calamine gives for an ods file's time of a day or more."""
    if not (isinstance(cell, str) and (found := _ODS_TIME.fullmatch(cell))):
        return None
    hours, minutes, seconds = map(float, found.groups()[1:])
    return timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if found[1] else 1)
