"""What the cells of a column look like: a summary that merges across chunks and parts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.forks import require_polars_threads
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.cells import date_orders
from rarecast._tables.parsing.dates import SHORT_YEAR, read_dates, read_times
from rarecast._tables.parsing.faults import Cell
from rarecast._tables.parsing.numbers import (
    BOOLEANS,
    CURRENCY,
    EXACT_INTEGERS,
    TWO_READINGS,
    read_numbers,
)
from rarecast._tables.parsing.reader import kind_of
from rarecast._tables.parsing.spelling import (
    MISSING,
    PLACEHOLDERS,
    missing_words,
    mostly_repeats,
    trim_all,
)

MANY = 21
"""Distinct numbers and words are collected up to this count."""

_SPECIAL_WORD = f"(?i)^(?:{'|'.join(map(pl.escape_regex, [*PLACEHOLDERS, *BOOLEANS]))})$"
# 007 and 12E3 would not survive as numbers.
_CODE = r"^(?:0[0-9]+|[0-9]+E[0-9]+)$"


@dataclass
class ColumnStats:
    """The count and the first example of each trait, such as "number", "word" or "code".

    The traits ".", ",", "dmy" and "mdy" count the cells that can be read only in that style.
    """

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, Cell] = field(default_factory=dict)
    numbers: set[float] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)

    def merge(self, later: "ColumnStats") -> None:
        """Add the rows that follow these."""
        self.counts.update(later.counts)
        self.first = later.first | self.first
        self.units |= later.units
        if len(self.numbers) < MANY:
            self.numbers |= later.numbers
        if len(self.words) < MANY:
            self.words |= later.words


def survey(
    name: str, cells: pl.Series, locate: Callable[[int], str], options: ReadOptions
) -> ColumnStats:
    """Summarise one chunk of one column."""
    found = ColumnStats()
    if cells.dtype != pl.String:
        _note_typed(found, name, cells, locate)
        return found
    require_polars_threads("Finding the kind of a text column")
    if _shows_decimal_points(cells):
        plain = cells.cast(pl.Float64, strict=False)
        _note_typed(found, name, plain, locate)
        cells = cells.set(plain.is_not_null(), None)
    rest = _Unclaimed(found, name, cells, locate, options.missing_spellings or ())
    if rest.has(_SPECIAL_WORD):
        rest.take("placeholder", rest.text.str.to_lowercase().is_in(list(PLACEHOLDERS)))
        rest.take("boolean", rest.text.str.to_lowercase().is_in(list(BOOLEANS)))
    if rest.has(r"\d|(?i:inf)"):
        _take_numbers(rest)
    if rest.has(r"[0-9].+[0-9]"):
        _take_dates(rest, options.date_order)
    if rest.has("[0-9]:"):
        rest.take("time", read_times(rest.text).is_not_null())
    found.words = set(rest.text.head(50 * MANY).unique(maintain_order=True).head(MANY))
    rest.take("word", rest.text.is_not_null())
    return found


def _shows_decimal_points(cells: pl.Series) -> bool:
    head = cells.head(200)
    fractions = head.cast(pl.Float64, strict=False) % 1 > 0
    return (fractions & ~head.str.contains(TWO_READINGS) & head.str.contains("[.]")).any()


def _note_typed(
    found: ColumnStats, name: str, values: pl.Series, locate: Callable[[int], str]
) -> None:
    def note(trait: str, where: Bools, count: int) -> None:
        if where.any():
            row = int(where.argmax())
            found.counts[trait] += count
            found.first[trait] = Cell(locate(row), name, str(values[row]))

    kind = kind_of(values.dtype)
    if not values.dtype.is_numeric():
        trait = "boolean" if values.dtype == pl.Boolean else kind or "unsupported"
        note(trait, values.is_not_null().to_numpy(), values.count())
        return
    # A fraction and many distinct values settle a column, and the first rows nearly always do.
    for some in (values.head(4 * MANY), values):
        numbers = (some.cast(pl.Float64) if some.dtype != pl.Float64 else some).to_numpy()
        fractions = np.floor(numbers) < numbers
        found.numbers = _some_distinct(numbers)
        if fractions.any() and len(found.numbers) == MANY:
            break
    present = numbers == numbers
    count = values.count() if len(numbers) < len(values) else int(present.sum())
    note("number", present, count)
    note("fraction", fractions, count)
    note(".", fractions, count)
    if values.dtype.is_integer():
        note("code", np.abs(numbers) >= EXACT_INTEGERS, 1)
    found.units = {""} if any(found.numbers) else set()


def _some_distinct(numbers: Floats) -> set[float]:
    distinct = {number for number in numbers[: 4 * MANY].tolist() if number == number}
    if len(distinct) < MANY < len(numbers) / 4:
        rest = numbers[~np.isin(numbers, list(distinct)) & (numbers == numbers)]
        distinct |= set(np.unique(rest)[:MANY].tolist())
    return set(sorted(distinct)[:MANY])


class _Unclaimed:
    """The cells of a chunk that no kind has claimed yet, each spelling once if they repeat."""

    def __init__(
        self,
        found: ColumnStats,
        name: str,
        cells: pl.Series,
        locate: Callable[[int], str],
        missing: tuple[str, ...],
    ) -> None:
        self.found, self._name, self._cells, self._locate = found, name, cells, locate
        self._repeat = mostly_repeats(cells)
        spellings = cells.unique(maintain_order=True) if self._repeat else cells
        self.text = trim_all(spellings, MISSING | missing_words("category", missing))
        self._is_all = self.text.null_count() == spellings.null_count()
        found.counts["untidy"] = int(not self.text.equals(spellings))
        # What finds each text among the cells: its spelling, or else its row.
        self._keys = spellings if self._repeat else pl.int_range(len(cells), eager=True)
        self._keep(self.text.is_not_null())

    def has(self, pattern: str) -> bool:
        return not self.text.is_empty() and self.text.str.contains(pattern).any()

    def note(self, trait: str, where: pl.Series) -> None:
        if not where.any():
            return
        keys = self._keys.filter(where)
        count, row = len(keys), keys[0]
        if self._repeat:
            is_all = self._is_all and len(keys) == len(self._keys)
            rows = self._cells.is_not_null() if is_all else self._cells.is_in(keys.implode())
            count, row = int(rows.sum()), rows.arg_max()
        self.found.counts[trait] += count
        self.found.first[trait] = Cell(self._locate(row), self._name, self.text.filter(where)[0])

    def take(self, trait: str, where: pl.Series) -> None:
        if where.any():
            self.note(trait, where)
            self._keep(~where)
            self._is_all = False

    def _keep(self, where: pl.Series) -> None:
        self.text, self._keys = self.text.filter(where), self._keys.filter(where)

    def note_styles(self, kind: str, readings: dict[str, pl.Series]) -> pl.Series:
        """Note which style each cell needs, and return a reading of every cell that has one."""
        (one, first), (other, second) = list(readings.items())[:2]
        self.note(one, first.is_not_null() & second.is_null())
        self.note(other, second.is_not_null() & first.is_null())
        self.note(f"ambiguous {kind}", first != second)
        return first.fill_null(second)


def _take_numbers(rest: _Unclaimed) -> None:
    text = rest.text
    values = rest.note_styles("number", read_numbers(text))
    is_number = values.is_not_null()
    if not is_number.any():
        return
    long = text.str.contains("^[+-]?[0-9]+$") & (values.abs() >= EXACT_INTEGERS)
    rest.note("code", text.str.contains(_CODE) | long)
    rest.note("fraction", values != values.floor())
    for mark in ".,":
        rest.note(f"has {mark}", is_number & text.str.contains(mark, literal=True))
    units = text.filter(values != 0).str.extract(f"({CURRENCY}|%)").fill_null("")
    rest.found.units |= set(units.unique())
    rest.found.numbers |= set(values.drop_nulls().unique(maintain_order=True).head(MANY))
    rest.take("number", is_number)


def _take_dates(rest: _Unclaimed, order: str | None) -> None:
    readings = read_dates(rest.text, date_orders(order))
    if not any(reading.count() for reading in readings.values()):
        return
    is_date = rest.note_styles("date", readings).is_not_null()
    if order:
        is_date |= readings[order].is_not_null()
    is_date &= ~rest.text.str.contains("^[0-9]{4}-[0-9]{2}$")  # as likely a season or a code
    rest.note("short year", is_date & rest.text.str.contains(f"^(?:{SHORT_YEAR})(?:[ ,T]|$)"))
    rest.take("date", is_date)
