"""The errors for a cell that cannot be parsed, or that can be parsed in two ways."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from rarecast._core.column import Kind
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.runner import Threads
from rarecast._findings.columns import DECIMAL_ASSUMED
from rarecast._tables.names import quoted

T = TypeVar("T")
_SERIAL = Threads()

# A code that sits among numbers, as the diagnoses V58.1 and E880 do among 250.01 and 401.
LETTER_CODE = re.compile(r"[A-Z]{1,2}[0-9]+(\.[0-9]+)?|[0-9]{3,}[A-Z]")
STYLES = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}
OPTIONS = {
    "number": 'decimal="." or "," (--decimal)',
    "date": 'date_order="dmy" or "mdy" (--date-order)',
}


@dataclass(frozen=True)
class Cell:
    """One cell, to show in a message."""

    place: str
    column: str
    text: str

    def __str__(self) -> str:
        return f"{self.place}, column {quoted(self.column)}"


def of_every_column(
    work: Callable[[str], T], names: Iterable[str], threads: Threads = _SERIAL
) -> list[T]:
    """Return the result for each column, or raise the errors of all the columns as one."""

    def attempt(name: str) -> T | DataError:
        try:
            return work(name)
        except DataError as error:
            return error

    results = list(threads.map(attempt, names))
    if faults := [result for result in results if isinstance(result, DataError)]:
        raise DataError("\n".join(map(str, faults)), code=faults[0].code)
    return [result for result in results if not isinstance(result, DataError)]


def wrong_kind(cell: Cell, kind: Kind, style: str | None = None) -> DataError:
    """Return the error for a cell that is not of its column's kind."""
    if cell.text == cell.column:
        return DataError(
            f"{cell}: the column's name is repeated among its {kind}s, as where exports were "
            "joined. Delete the repeated header rows, or give each export as a file."
        )
    as_category = f"--types {shlex.quote(f'{cell.column}=category')}"
    found = f"{cell}: found {quoted(cell.text)} among {kind}s"
    found += f" with {STYLES[style]}" if style else ""
    in_python = "(in Python, scan_table takes missing= and types=)"
    if kind == "number" and LETTER_CODE.fullmatch(cell.text):
        return DataError(
            f"{found}. If the column holds codes, pass {as_category}. Otherwise fix the cell, or "
            f"list it in --missing {in_python}."
        )
    is_printable = quoted(cell.text) == f'"{cell.text}"'
    spelling = shlex.quote(cell.text) if is_printable else "TEXT"
    return DataError(
        f"{found}. Fix the cell, or pass --missing {spelling} if it means no value, or "
        f"{as_category} {in_python}."
    )


def ambiguous(cell: Cell, kind: Kind) -> DataError:
    """Return the error for an ambiguous cell that no other cell or option resolves."""
    choices = "decimals or thousands" if kind == "number" else "the day or the month first"
    return DataError(
        f"{cell}: {quoted(cell.text)} is ambiguous: it could have {choices}, and no other row "
        f"settles it. Pass {OPTIONS[kind]}."
    )


def ambiguous_among_parts(cell: Cell) -> DataError:
    """Return the error for an ambiguous number in a table whose parts are written differently."""
    return DataError(
        f"{cell}: {quoted(cell.text)} is ambiguous: this part's decimal mark is not clear, and the "
        f"other parts may have another. If all have one mark, pass {OPTIONS['number']}. Otherwise "
        "save them with one."
    )


def half_converted(cell: Cell) -> DataError:
    """Return the error for dates of which a spreadsheet may have swapped the day and the month."""
    return DataError(
        f"{cell}: {quoted(cell.text)} may have its day and month swapped. Every converted date has "
        "a day up to 12 and every other a later day, as when a spreadsheet opens a file in the "
        "wrong date order. Give the original file, or write all the dates in one way."
    )


def digits_or_count(cell: Cell) -> DataError:
    """Return the error for numbers such as 240131103000, which have the size of a Unix time."""
    return DataError(
        f"{cell}: {quoted(cell.text)} could be a Unix time, or the digits of a date and a time, as "
        "in yymmddHHMMSS. Write the dates as in 2024-01-31 10:30:00."
    )


def unclear_layout(cell: Cell, readings: list[str]) -> DataError:
    """Return the error for dates such as 010224 or Aug-24 that have no reading, or several."""
    cause = f"could be {' or '.join(readings)}, and no other row settles it"
    if not readings:
        cause = "looks like a date, but no order of day, month and year fits all rows and options"
    text = quoted(cell.text.removesuffix(".0"))
    order = "Pass date_order (--date-order), or write" if "mmdd" in cause else "Write"
    return DataError(
        f"{cell}: {text} {cause}. {order} the dates as in 2024-01-31. If these are "
        "no dates, state another kind with types (--types)."
    )


def two_fields(cell: Cell) -> DataError:
    """Return the error for durations such as 26:03, which do not say their unit."""
    return DataError(
        f"{cell}: {quoted(cell.text)} could be hours and minutes, or minutes and seconds. Write "
        f"durations as h:mm:ss, or pass --types {shlex.quote(f'{cell.column}=category')}."
    )


def assumed_mark(cell: Cell, mark: str, has_amounts: bool) -> list[Finding]:
    """Refuse a cell such as 1,234 if only the file's separator suggests its decimal mark.

    A currency, or whole numbers such as 950 in the column (``has_amounts``), imply thousands.
    """
    if mark == "." and has_amounts:
        return []
    text, reading = quoted(cell.text), "decimals" if mark in cell.text else "thousands"
    return [DECIMAL_ASSUMED(cell=cell, text=text, reading=reading, option=OPTIONS["number"])]


def contradicted(cell: Cell, kind: Kind, expected: str, shown: str) -> DataError:
    """Return the error for an ambiguous cell whose assumed style other cells contradict."""
    return DataError(
        f"{cell}: {quoted(cell.text)} is ambiguous: it would be read with {STYLES[expected]}, but "
        f"other cells have {STYLES[shown]}. Pass {OPTIONS[kind]}."
    )


def mixed_styles(cells: dict[str, Cell]) -> DataError:
    """Return the error for a column written in two styles. The rarer comes first."""
    (style, cell), (other_style, other) = cells.items()
    return DataError(
        f"{cell}: {quoted(cell.text)} has {STYLES[style]}, but {quoted(other.text)} "
        f"({other.place}) has {STYLES[other_style]}. Write the column one way, or pass "
        f"--types {shlex.quote(f'{cell.column}=category')} (types= in Python)."
    )


def unsupported(table: str, column: str, dtype: object) -> DataError:
    """Return the error for a column of lists, records or bytes."""
    return DataError(
        f"{table}, column {quoted(column)}: values of type {dtype} are not numbers, categories, "
        "dates or times. Convert the column, or leave it out with ignore (--ignore)."
    )
