"""Finding the header row of a file or sheet, and reporting blank rows and totals rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._tables.formats.records import Record
from rarecast._tables.names import quoted
from rarecast._tables.parsing.dates import read_date, read_time
from rarecast._tables.parsing.numbers import read_number
from rarecast._tables.parsing.spelling import MISSING, PLACEHOLDERS, trim

_BODY_ROWS = 20
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|totale|totaal|合計|合计|итого", re.I)


@dataclass(frozen=True)
class Header:
    """The column names ("" where there is none), and the line that holds them."""

    names: list[str]
    line: int | None
    findings: list[Finding]


def find_header(name: str, rows: Sequence[Record], given: bool | int | None, unit: str) -> Header:
    """Find the header among the first rows that are not blank. ``unit`` is "line" or "row"."""
    if not rows:
        raise DataError(f"{name} is empty. Check the export that made it.")
    findings = []
    if given is None:
        position = _detect_header([[trim(cell) for cell in row.fields] for row in rows])
        if position is None:
            message = (
                f"{name} starts with values, so its columns are named column_1, column_2 and so "
                f"on. If {unit} {rows[0].line} does hold names, pass "
                f"header={rows[0].line} (--header)."
            )
            findings.append(Finding("no-header", "warning", message))
        elif position:
            message = (
                f"{name}: the column names are taken from {unit} {rows[position].line}, and what "
                "is above it is skipped. To choose another, pass header (--header)."
            )
            findings.append(Finding("title-skipped", "info", message))
    elif isinstance(given, bool):
        position = 0 if given else None
    else:
        position = next((i for i, row in enumerate(rows) if row.line == given), None)
        if position is None:
            raise DataError(
                f"{name}: {unit} {given} holds no column names. Check header (--header)."
            )
    if position is None:
        width = len(rows[0].fields)
        used = max(_used_width(row.fields) for row in rows)
        return Header([""] * min(width, used), None, findings)
    names = [" ".join(trim(cell).splitlines()) for cell in rows[position].fields]
    used = max(_used_width(row.fields) for row in rows[position:])
    return Header(names[:used], rows[position].line, findings)


def blank_rows(name: str, unit: str, positions: Sequence[int]) -> list[Finding]:
    """Report skipped blank rows, since they might be real rows with every value missing."""
    if not positions:
        return []
    message = (
        f"{name}, {unit} {positions[0]}: rows with no values are skipped ({len(positions):,} here)."
    )
    return [Finding("blank-rows", "info", message)]


def totals_finding(
    place: str, last: Sequence[str], above: Sequence[Sequence[str]]
) -> list[Finding]:
    """Warn where the last row is labelled as a total, and the rows above it are not."""
    column, label = next(((i, trim(c)) for i, c in enumerate(last) if trim(c)), (0, ""))
    if not above or not _TOTAL.fullmatch(label.rstrip(":")):
        return []
    if any(label in row[column : column + 1] for row in above):
        return []
    message = (
        f"{place}: the last row is labelled {quoted(label)} and is read as data. "
        "If it holds totals, delete it."
    )
    return [Finding("totals-row", "warning", message)]


@lru_cache(maxsize=4096)
def cell_kind(cell: str) -> str | None:
    """Return "number", "date" or "word" for a trimmed cell, and None for a missing one."""
    if cell.lower() in MISSING or cell.lower() in PLACEHOLDERS:
        return None
    if read_number(cell, ".") is not None or read_number(cell, ",") is not None:
        return "number"
    dates = (read_date(cell, "dmy"), read_date(cell, "mdy"), read_time(cell))
    return "word" if dates == (None, None, None) else "date"


def _used_width(fields: Sequence[str]) -> int:
    return next((n for n in range(len(fields), 0, -1) if fields[n - 1].strip()), 1)


def _detect_header(rows: list[list[str]]) -> int | None:
    """Return the header's index: the fullest row above the first row that looks like data."""
    body = rows[len(rows) // 2 :][-_BODY_ROWS:]
    width = Counter(map(len, body)).most_common(1)[0][0]
    typical_filled = sorted(sum(map(bool, row)) for row in body)[len(body) // 2]
    typed = _typed_columns(body, width)

    def is_full(row: list[str]) -> bool:
        return 2 * sum(map(bool, row)) > typical_filled and 2 * len(row) > width

    def is_data(row: list[str]) -> bool:
        kinds = [(cell_kind(row[i]), kind) for i, kind in typed.items() if i < len(row)]
        fits = [found == kind for found, kind in kinds if found]
        return len(row) >= width and any(fits) and all(fits)

    if _are_numeric_names([rows[0][i] for i in typed if i < len(rows[0])], len(rows[0])):
        return 0
    if is_data(rows[0]) and (is_full(rows[0]) or not any(map(_is_all_words, rows[:_BODY_ROWS]))):
        return None
    above = list(takewhile(lambda row: not (is_data(row) and is_full(row)), rows))
    if not typed or len(above) == len(rows):
        return next((position for position, row in enumerate(rows) if is_full(row)), 0)

    def header_score(position: int) -> float:
        names = {cell for cell in above[position] if cell}
        values = sum(cell_kind(cell) in ("number", "date") for cell in names)
        # Count a pandas index column, which has no name, or a data row could outscore the header.
        unnamed_index = len(above[position]) == width and not above[position][0] and len(names) > 1
        return len(names) + unnamed_index - values / 2

    return max(range(len(above)), key=header_score)


def _is_all_words(row: list[str]) -> bool:
    return len(row) > 1 and all(cell_kind(cell) == "word" for cell in row)


def _typed_columns(body: list[list[str]], width: int) -> dict[int, str]:
    typed = {}
    for column in range(width):
        kinds = Counter(cell_kind(row[column]) for row in body if column < len(row))
        kind = "number" if kinds["number"] >= kinds["date"] else "date"
        if kinds[kind] > kinds["word"]:
            typed[column] = kind
    return typed


def _are_numeric_names(cells: list[str], width: int) -> bool:
    """Say whether numeric cells are column names: pandas' 0, 1, 2, or consecutive years."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,4}", cell)]
    if len(numbers) < max(2, len(cells)) or numbers != list(range(numbers[0], numbers[-1] + 1)):
        return False
    return 1900 <= numbers[0] <= 2100 or (numbers[0] == 0 and len(numbers) == width > 2)
