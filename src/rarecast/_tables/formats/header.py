"""Finding the column names among the first rows of a file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, takewhile

import polars as pl

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.text import text_key
from rarecast._findings.files import NO_HEADER, SUBHEADERS_SKIPPED, TITLE_SKIPPED
from rarecast._tables.formats.records import Record
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.dates import read_date, read_time
from rarecast._tables.parsing.numbers import read_number
from rarecast._tables.parsing.spelling import MISSING, PLACEHOLDERS, as_text, trim

SAMPLE_ROWS = 100
_BODY_ROWS = 20
_BOUND = re.compile(r"[<>≤≥]|\d+ ?(\+|-|to )")  # as in <LOD, 5+ or 2 to 4


@dataclass(frozen=True)
class Header:
    """The column names ("" where there is none), and the lines that the header spans, or 0."""

    names: list[str]
    line: int
    last_line: int
    findings: list[Finding]
    width: int = 0  # up to the last column that has a name, or a value in most of the first rows

    @cached_property
    def _keys(self) -> dict[str, int]:
        """The position of each name, by its `_name_key`."""
        return {_name_key(name): at for at, name in enumerate(self.names) if name}

    @cached_property
    def _longest_names(self) -> list[str]:
        """Patterns for the ends of three names that are words, however quoted and spaced."""
        names = (n for n in sorted(self.names, key=len, reverse=True) if cell_kind(n) == "word")
        words = (re.findall(r'[^\s"\\]+', name)[-4:] for name in islice(names, 3))
        return [r'[\s"\\]*'.join(map(pl.escape_regex, each)) for each in words]

    def may_be_in(self, text: pl.Series, separator: str) -> bool:
        """Say quickly whether some delimited text has most of the longest names as fields."""
        end = rf"""[\s"'\\]*[\r\n\x{{{ord(separator):x}}}]"""
        patterns = [rf"(?i)(?-u:\b{{start-half}}){name}{end}" for name in self._longest_names]
        if len(self.names) < 2 or not text.str.contains("|".join(patterns)).item():
            return False
        return 2 * sum(text.str.contains(pattern).item() for pattern in patterns) > len(patterns)

    def is_repeated_in(self, row: Sequence[object], place: str) -> bool:
        """Say whether a row has the names again, and refuse one that has them in other columns.

        A lone name, or names that are all numbers, may as well be a case.
        """
        keys = self._keys
        if len(self.names) < 2 or keys.keys().isdisjoint(map(_name_key, (*row[:3], *row[-1:]))):
            return False
        cells = list(map(_name_key, row))
        named = keys.keys() & cells
        if 2 * len(named) <= len(keys) or "word" not in map(cell_kind, named):
            return False
        if cells[: len(self.names)] == list(map(_name_key, self.names)):
            return True
        has_moved = len(named) > 1 and any(cells[keys[n] : keys[n] + 1] != [n] for n in named)
        if has_moved and {"number", "date"}.isdisjoint(map(cell_kind, set(cells) - named)):
            raise DataError(
                f"{place}: the column names come again in another order, as where exports with "
                "different columns were joined. The rows below would be read under the wrong "
                "names. Give each export as a file. If the table has no names, pass --header none."
            )
        return False

    def outside(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """Return the unnamed columns that hold a saved index, or notes right of the table."""
        names = self.names[: self.width]
        unnamed = names.count("")
        index = () if unnamed == len(names) or any(names[:unnamed]) else columns[:unnamed]
        return index + columns[self.width :] if self.width else ()


@lru_cache(maxsize=4096, typed=True)
def _name_key(cell: object) -> str:
    """Return a cell without the case, quotes and spacing in which two headers may differ."""
    return " ".join(trim(as_text(cell) or "").replace('"', "").lower().split())


def find_header(name: str, rows: Sequence[Record], options: ReadOptions, unit: str) -> Header:
    """Find the header among the first rows that are not blank. ``unit`` is "line" or "row"."""
    if not rows:
        raise DataError(f"{name} is empty. Check the export that made it.")
    cells, given, findings = [list(map(trim, row.fields)) for row in rows], options.header, []
    if given is None:
        position = _detect_header(cells)
        if position is None:
            findings.append(NO_HEADER(file=name, unit=unit, line=rows[0].line))
        elif position:
            findings.append(TITLE_SKIPPED(file=name, unit=unit, line=rows[position].line))
    elif isinstance(given, bool):
        position = 0 if given else None
    elif (position := next((i for i, r in enumerate(rows) if r.line == given), None)) is None:
        raise DataError(f"{name}: {unit} {given} holds no column names. Check header (--header).")
    used = max(_used_width(row.fields) for row in rows[position:])
    if position is None:
        return Header([""] * min(len(cells[0]), used), 0, 0, findings)
    names = [" ".join(cell.splitlines()) for cell in cells[position][:used]]
    last = position + _count_subheaders(names, cells[position + 1 :], options)
    if last > position:
        findings.append(SUBHEADERS_SKIPPED(file=name, unit=unit, line=rows[last].line))
    widths = sorted(_used_width(row.fields) for row in rows[position:])
    width = max(_used_width(names), widths[len(widths) // 2])
    header = Header(names, rows[position].line, rows[last].line, findings, width)
    for at in range(position + 1, last + 1):  # an export with no rows may come first
        header.is_repeated_in(cells[at], f"{name}, {unit} {rows[at].line}")
    return header


def _count_subheaders(names: list[str], rows: list[list[str]], options: ReadOptions) -> int:
    """Count the rows under the names that hold units, the wording of questions or a rule."""
    stated = set(map(text_key, options.types or ()))
    missing = set(map(text_key, options.missing_spellings or ()))
    body = list(zip(*(row[:50] for row in rows[3:]), strict=False))

    def is_subheader(row: list[str]) -> bool:
        if all(re.fullmatch("-{2,}|={2,}", cell) for cell in row[: len(names)]):
            return list(map(len, row)) == list(map(len, names)) or max(map(len, row)) > 2
        words, others = list[str](), 0
        for name, cell, below in zip(names, row, body, strict=False):
            if not (kind := cell_kind(cell)) or text_key(cell) in missing:
                continue
            if kind != "word" or cell in below or _BOUND.match(cell):
                return False
            kinds = set(map(cell_kind, below)) - {None}
            is_above_values = kinds and "word" not in kinds and text_key(name) not in stated
            if is_above_values:
                words.append(cell)
            else:
                others += 1
        # A name beside one word for every number, as in "Ann,unknown,unknown", is a row of data.
        return len(set(words)) > 1 if others else bool(words) and len(names) > 1

    return len(list(takewhile(is_subheader, rows[:3])))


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
    first = [(i, rows[0][i]) for i in typed if i < len(rows[0])]
    codes = {cell for i, cell in first if _is_code(cell, [row[i : i + 1] for row in body])}

    def is_full(row: list[str]) -> bool:
        return 2 * sum(map(bool, row)) > typical_filled and 2 * len(row) > width

    def is_data(row: list[str]) -> bool:
        # Codes such as 4B may stand among numbers, so they do not show that a row is a header.
        cells = [(row[i], kind) for i, kind in typed.items() if i < len(row)]
        cells = [(c, kind) for c, kind in cells if cell_kind(c) == kind or c not in codes]
        fits = [cell_kind(cell) == kind for cell, kind in cells if cell_kind(cell)]
        return len(row) >= width and any(fits) and all(fits)

    if _are_numeric_names([cell for _, cell in first], len(rows[0])):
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


def _is_code(cell: str, below: list[list[str]]) -> bool:
    """Say whether a word has the shape of a code, such as 4B, or of codes in its column."""
    shapes = {re.sub("[A-Z]+", "A", re.sub("[0-9]+", "0", c)) for row in below for c in row}
    shape = re.sub("[A-Z]+", "A", re.sub("[0-9]+", "0", cell))
    return shape == "0A" or ("0" in shape and shape in shapes)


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
