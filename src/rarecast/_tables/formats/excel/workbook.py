"""One sheet of a workbook, loaded whole by calamine."""

import re
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import partial
from io import BytesIO
from itertools import chain
from tempfile import TemporaryDirectory
from types import NoneType
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.text import text_key
from rarecast._findings.files import (
    FORMULAS_NOT_CALCULATED,
    HEADER_REPEATED,
    SHEET_CHOSEN,
    TOTALS_SKIPPED,
)
from rarecast._tables.formats.excel.formulas import formula_cells, resultless_xls_cells
from rarecast._tables.formats.excel.omissions import DAY_ZERO, Area, day_zero, ods_areas
from rarecast._tables.formats.excel.styles import Style, with_plain_format
from rarecast._tables.formats.footer import split_footer
from rarecast._tables.formats.header import SAMPLE_ROWS, cell_kind, find_header
from rarecast._tables.formats.records import Record
from rarecast._tables.formats.source import Chunk, MemorySource, Source
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.formats.totals import TAIL_ROWS, stored_inner_totals, totals_finding
from rarecast._tables.limits import MAX_SHEET_CELLS
from rarecast._tables.names import ColumnNames, listed, quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.numbers import is_exact
from rarecast._tables.parsing.spelling import as_text, missing_words
from rarecast._tables.parsing.values import column_of

_NO_SHEETS = re.compile("EncryptedPackage|WordDocument|PowerPoint Document".encode("utf-16-le"))
_ODS_TIME = re.compile("(-?)PT([0-9]{1,7})H([0-9]+)M([0-9]+(?:[.][0-9]+)?)S")
_LONGEST_DAYS = 10_000  # a larger number in a clock's format is a date
_MAIN_SHEET_RATIO, _TITLE_ROWS = 5, 10
_LOCKED = "is a workbook with a password. Save it without one."
_TOO_LARGE = "has a sheet with too many cells. Delete any stray cells far from the table."


class _Sheet(NamedTuple):
    """A sheet's cells, from row 1 and from its first column that is used."""

    name: str
    cells: list[list[Any]]
    left: int  # the number of empty columns left of ``cells``
    merged: Sequence[Area]
    merged_away: set[int]  # the rows that are only the lower part of a record above them

    def records(self, numbers: Sequence[int]) -> list[Record]:
        """Return the rows with these numbers, as text."""
        return [Record(n, [as_text(cell) or "" for cell in self.cells[n - 1]]) for n in numbers]

    def has_only(self, row: int, columns: Collection[int]) -> bool:
        """Say whether a row has at most a label outside some columns."""
        cells = enumerate(chain(*self.cells[row - 1 : row]), 1 + self.left)
        return [type(cell) for n, cell in cells if cell != "" and n not in columns] in ([], [str])

    def clear(self, areas: Iterable[Area]) -> None:
        """Empty the cells in some areas."""
        for (top, first), (bottom, last) in areas:
            span = slice(max(first - self.left, 0), max(last + 1 - self.left, 0))
            for row in self.cells[top : bottom + 1]:
                row[span] = [""] * len(row[span])

    def fill_merged(self) -> None:
        """Put a cell that is merged down several rows in each of them."""
        for (first, column), (last, _) in self.merged:
            at = column - self.left
            for number, row in enumerate(self.cells[first + 1 : last + 1], first + 2):
                if 0 <= at < len(row) == row.count(""):
                    self.merged_away.add(number)
                elif 0 <= at < len(row):
                    row[at] = self.cells[first][at]

    def restore_numbers(self, content: bytes, kind: str) -> None:
        """Restore the amounts, durations and days before 1900 that calamine makes dates of."""
        styles: list[Style] = ["number", "clock"]
        if any(time() in row for row in self.cells):  # as calamine gives a day before 1900
            styles.append("calendar")
        for style in styles:
            if plain := with_plain_format(content, kind, style):
                book = CalamineWorkbook.from_filelike(BytesIO(plain))
                sheet = book.get_sheet_by_name(self.name, load_merged_cells=False)
                for row, stored in zip(self.cells[::-1], sheet.to_python()[::-1], strict=False):
                    row[:] = map(partial(_restored, style), row, stored)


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
    with file.reading("workbook") as stream, _naming_causes(name):
        book = _book(file, stream, kind)
        areas = ods_areas(zipfile.ZipFile(stream)) if kind == "ods" else None
        sheet, chosen = _choose_sheet(name, book, options.sheet, partial(_load, name, book, areas))
        formulas, sums = (
            formula_cells(zipfile.ZipFile(stream), sheet.name) if kind == "xlsx" else ({}, {})
        )
        zero = day_zero(stream, kind)
        if kind != "ods":
            sheet.restore_numbers(file.path.read_bytes(), kind)
        sheet.fill_merged()
    for column, lines in formulas.items():
        sheet.clear(((n - 1, column - 1), (n - 1, column - 1)) for n in lines)
    cells = sheet.cells
    filled = [n for n, row in enumerate(cells, 1) if any(str(cell).strip() for cell in row)]
    first = sheet.records(filled[: SAMPLE_ROWS + (options.header or 0)])
    header = find_header(name, first, options, "row")
    filled = [number for number in filled if number > header.last_line]
    repeats = [n for n in filled if header.is_repeated_in(cells[n - 1], f"{name}, row {n}")]
    filled = sorted(set(filled).difference(repeats))
    end, below = _table_end(name, sheet, filled, len(header.names), sums)
    filled = [number for number in filled if number < end]
    start = header.last_line + 1 if header.line else min(filled, default=1)
    if above := _totals(name, sheet, filled[::-1], "first"):
        start = filled.pop(0) + 1 if above.level == "info" else start
    skipped = sheet.merged_away.union(repeats)
    rows = [n for n in range(start, max(filled, default=0) + 1) if n not in skipped]
    stored = list(zip(*(cells[n - 1] for n in rows), strict=True)) or [()] * len(cells[0])
    columns = [_column(values, options) for values in stored]
    names = header.names + [""] * (len(columns) - len(header.names))
    while len(names) > 1 and not names[-1] and not columns[len(names) - 1].count():
        names.pop()
    at = f"row {header.line}" if header.line else "none"
    details = {"format": kind, "sheet": sheet.name, "header": at}
    findings = [*chosen, *header.findings, *filter(None, [above]), *below]
    findings += [HEADER_REPEATED(place=f"{name}, row {n}") for n in repeats[:1]]
    findings += stored_inner_totals(columns, lambda row: f"{name}, row {rows[row]}")
    source = _SheetSource(
        name, ColumnNames(name, names), columns[: len(names)], rows, details, findings
    )
    source.index = header.outside(source.names.columns)
    source.empty_rows = set(rows) - set(filled)
    source.serial_shift = (zero - DAY_ZERO).days
    if kind == "xls":  # a formula's record does not name its sheet, so check only empty columns
        resultless = resultless_xls_cells(file.path.read_bytes())
        empty = (n for n, column in enumerate(columns, 1 + sheet.left) if not column.count())
        formulas = {n: resultless.get(n, []) for n in empty}
    source.column_faults = {
        column: FORMULAS_NOT_CALCULATED(place=f"{name}, row {min(inside)}, column {quoted(column)}")
        for number, column in enumerate(source.names.columns, 1 + sheet.left)
        if (inside := [n for n in formulas.get(number, ()) if header.last_line < n < end])
    }
    return source


def _book(file: StoredFile, stream: IO[bytes], kind: str) -> CalamineWorkbook:
    """Open a workbook. Refuse Word, PowerPoint and encrypted files, which look like xls."""
    if kind == "xls" and (found := _NO_SHEETS.search(stream.read())):
        other = "is an Office file that is no workbook. Give a table."
        raise DataError(f"{file.name} {_LOCKED if found[0].startswith(b'E') else other}")
    # calamine gives the cause of a failure only where a suffix says the format.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return CalamineWorkbook.from_path(shutil.copyfile(str(file.path), f"{folder}/book.{kind}"))


@contextmanager
def _naming_causes(name: str) -> Iterator[None]:
    """Refuse a sound workbook that calamine will not load, with the cause."""
    try:
        yield
    except PasswordError:
        raise DataError(f"{name} {_LOCKED}") from None
    except CalamineError as error:
        if "Cell limit" in str(error):  # calamine has no class for this error
            raise DataError(f"{name} {_TOO_LARGE}") from None
        raise


def _table_end(
    name: str, sheet: _Sheet, filled: Sequence[int], width: int, sums: dict[int, list[int]]
) -> tuple[float, list[Finding]]:
    """Return the row at which notes or totals begin, among the ``filled`` rows of data."""
    tail = sheet.records(range(filled[-200:][0], filled[-1] + 1) if filled else ())
    size, findings = split_footer(name, "row", tail, width)
    end = tail[size].line if findings else np.inf
    rows = [number for number in filled if number < end]
    summaries = {n for n in sums if rows and rows[0] < n <= end and sheet.has_only(n, sums[n])}
    if (row := min(summaries, default=0)) and summaries.issuperset(n for n in rows if n > row):
        return row, [TOTALS_SKIPPED(place=f"{name}, row {row}", end="last"), *findings]
    if totals := _totals(name, sheet, rows, "last"):
        return rows[-1] if totals.level == "info" else end, [totals, *findings]
    return end, findings


def _totals(name: str, sheet: _Sheet, rows: Sequence[int], end: str) -> Finding | None:
    """Check whether the last of ``rows``, at the table's first or last ``end``, holds totals."""

    def texts(positions: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        yield {p: pl.Series([as_text(sheet.cells[n - 1][p]) for n in rows]) for p in positions}

    last = [row.fields for row in sheet.records(rows[-TAIL_ROWS:])]
    return totals_finding(f"{name}, row {rows[-1]}", last, ".", texts, end) if rows else None


def _load(
    name: str, book: CalamineWorkbook, ods: dict[tuple[str, str], list[Area]] | None, title: str
) -> _Sheet:
    sheet = book.get_sheet_by_name(title, load_merged_cells=ods is None)
    if (sheet.total_height + 1) * (sheet.total_width + 1) > MAX_SHEET_CELLS:
        raise DataError(f"{name} {_TOO_LARGE}")
    top, left = sheet.start or (0, 0)
    cells: list[list[Any]] = [*([""] * sheet.width for _ in range(top)), *sheet.to_python()]
    merged = sheet.merged_cell_ranges if ods is None else ods[title, "merged"]
    loaded = _Sheet(title, cells, left, merged, set())
    loaded.clear(ods[title, "errors"] if ods else ())
    return loaded


def _choose_sheet(
    name: str, book: CalamineWorkbook, given: str | int | None, load: Callable[[str], _Sheet]
) -> tuple[_Sheet, list[Finding]]:
    sheets = book.sheet_names
    if given is not None:
        named = [sheet for sheet in sheets if text_key(sheet) == text_key(given)]
        numbered = [sheet for n, sheet in enumerate(sheets, 1) if str(n) == str(given)]
        if not (matches := numbered + named if isinstance(given, int) else named + numbered):
            raise DataError(f'{name} has no sheet "{given}". Its sheets are {listed(sheets)}.')
        return load(matches[0]), []
    about = [info for info in book.sheets_metadata if info.typ == SheetTypeEnum.WorkSheet]
    by_name = {info.name: load(info.name) for info in about}
    loaded = {title: sheet.cells for title, sheet in by_name.items()}
    count = {sheet: sum(len(r) - r.count("") for r in cells) for sheet, cells in loaded.items()}
    used = [sheet for sheet in loaded if count[sheet]] or list(loaded)[:1]
    tables = [s for s in used if len(loaded[s]) > 1 and len(loaded[s][0]) > 1] or used
    visible = {info.name for info in about if info.visible == SheetVisibleEnum.Visible}
    shown = [sheet for sheet in tables if sheet in visible] or tables
    main, *others = sorted(shown, key=lambda sheet: -count[sheet])
    if any(
        count[main] < _MAIN_SHEET_RATIO * count[other] or _holds_data(loaded[other], loaded[main])
        for other in others
    ):
        raise DataError(
            f"{name} has tables on the sheets {listed(shown)}. Choose one with sheet (--sheet)."
        )
    chosen = SHEET_CHOSEN(file=name, sheets=listed(used), chosen=quoted(main))
    return by_name[main], [chosen] if len(used) > 1 else []


def _holds_data(cells: list[list[Any]], main: list[list[Any]]) -> bool:
    """Tell a small sheet of data, even in text cells, from a codebook or notes."""
    if any(isinstance(cell, int | float) for row in cells for cell in row):
        return True
    if len(cells[0]) != len(main[0]):
        return False
    has_header = any(all(row) and row in main[:SAMPLE_ROWS] for row in cells[:_TITLE_ROWS])
    kinds = ([cell_kind(as_text(cell) or "") for cell in sheet[-1]] for sheet in (cells, main))
    return has_header or any(own == other == "number" for own, other in zip(*kinds, strict=True))


def _column(cells: Sequence[Any], options: ReadOptions) -> pl.Series:
    """Return numbers, times or durations if every cell is one, and otherwise text."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {NoneType}
    if types & {timedelta, time} and any(isinstance(v, date) and v.year > 1910 for v in values):
        # Programs count days before 1900 from different origins, so such a date cannot be known.
        values = ["date before 1900" if _is_before_1900(v) else v for v in values]
        types = set(map(type, values)) - {NoneType}
    if timedelta in types and 2 * sum(type(v) in (int, float) for v in values) > len(values):
        # A number that has a duration's format by mistake.
        values = [v / timedelta(days=1) if type(v) is timedelta else v for v in values]
        types = types - {timedelta} | {float}
    if timedelta in types or (str in types and any(map(_ods_duration, values))):
        missing = missing_words("number", options.missing_spellings)
        values = [None if (as_text(v) or "").lower() in missing else _duration(v) for v in values]
        types = set(map(type, values)) - {NoneType}
    if types in ({timedelta}, {time}):
        return pl.Series(values, dtype=pl.Time if time in types else pl.Duration("us"))
    if not types <= {int, float}:
        return column_of(list(map(_beside_text, values)), options.decimal_mark)
    numbers = pl.Series(values, dtype=pl.Float64, strict=False)
    is_whole = (numbers == numbers.floor()).all() and is_exact(numbers)
    return numbers.cast(pl.Int64) if is_whole else numbers


def _beside_text(cell: Any) -> float | str | None:
    """Return a cell of a column that has text. A duration is written with its unit."""
    if type(cell) is timedelta:
        return f"{cell.days} days {cell % timedelta(days=1)}"
    return cell if type(cell) is float else as_text(cell)


def _is_before_1900(cell: Any) -> bool:
    return cell.days < 0 if type(cell) is timedelta else cell == time()


def _restored(style: Style, cell: Any, stored: Any) -> Any:
    """Return a cell as it is meant, given what it holds once formats of a style are plain."""
    if not isinstance(cell, date | time | timedelta) or type(stored) not in (int, float):
        return cell
    if style == "number":
        return stored
    is_span = -1e7 < stored < 0 or (style == "clock" and 1 <= stored < _LONGEST_DAYS)
    return timedelta(milliseconds=round(stored * 86_400_000)) if is_span else cell


def _duration(cell: Any) -> Any:
    """Read a cell among durations. One under a day may be a time, and a plain number is days."""
    if isinstance(cell, time):
        return datetime.combine(datetime.min, cell) - datetime.min
    if type(cell) in (int, float) and abs(cell) < 1e7:
        return timedelta(days=cell)
    return _ods_duration(cell) or cell


def _ods_duration(cell: object) -> timedelta | None:
    """Read the text that calamine gives for an ods file's time of a day or more."""
    if not (isinstance(cell, str) and (found := _ODS_TIME.fullmatch(cell))):
        return None
    hours, minutes, seconds = map(float, found.groups()[1:])
    return timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if found[1] else 1)
