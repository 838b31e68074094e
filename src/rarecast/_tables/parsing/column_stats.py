"""Statistics of a column's cells, from which its kind is chosen. They merge across chunks."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.hashing import hash_texts
from rarecast._core.time.zones import clock_of
from rarecast._tables.formats.source import Locate, Source
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.cells import date_orders
from rarecast._tables.parsing.dates import (
    CODE_LIKE_DAY,
    MINUTES_AND_SECONDS,
    SHORT_YEAR,
    SHORT_YEAR_AFTER_MONTH,
    read_dates,
    read_times,
)
from rarecast._tables.parsing.errors import Cell
from rarecast._tables.parsing.layouts import MONTH_AND_YEAR, digits_of, layout_of
from rarecast._tables.parsing.numbers import (
    AMBIGUOUS_NUMBER,
    BOOLEANS,
    CURRENCY,
    EXACT_INTEGERS,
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
from rarecast._tables.parsing.units import (
    DAYS_AND_CLOCK,
    DURATION,
    ISO_DURATION,
    WITH_UNIT,
    signs_of,
)
from rarecast._tables.parsing.zones import offsets_by_day, written_offsets

MAX_DISTINCT = 21
"""Distinct numbers and words are collected up to this count."""
MAX_PHRASES = 2000
_MAX_DAYS = 40_000

_SPECIAL_WORD = f"(?i)^(?:{'|'.join(map(pl.escape_regex, [*PLACEHOLDERS, *BOOLEANS]))})$"
# Codes such as 007 and 12E3, whose spelling would be lost if they were read as numbers.
_CODE = r"^(?:0[0-9]+|[0-9]+E[0-9]+)$"
# Signs of free text, rare in names: a word in lower case after another word, five words in a row,
# a line of a bank statement (three words in capitals, or words and then a reference), Japanese
# grammar, or a long run of a script that has no spaces.
_PHRASE = (
    r"\p{L}\p{P}*\s+\p{Ll}{2,}(?:\P{Alphabetic}*\s|\p{P}*$)|(?:[\p{L}\p{M}']+\p{P}*\s+){4}\p{L}"
    r"|(?:\p{Lu}{3}\p{P}*\s+\p{Lu}*){2}(?:\p{Lu}{2}|\p{P}?[0-9])|(?:\p{L}{2,}\s+){3}\p{P}?[0-9]"
    r"|\p{Hiragana}{2}.{3}|.{3}\p{Hiragana}{2}|(?:\p{Hangul}+\s){2}"
    r"|[\p{Han}\p{Katakana}\p{Thai}\p{Lao}\p{Tibetan}\p{Khmer}\p{Myanmar}\u30fc]{8}"
)


@dataclass
class ColumnStats:
    """The count and the first example of each trait, such as "number", "word" or "code".

    The traits ".", ",", "dmy" and "mdy" count the cells that can be read only in that style.
    """

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, Cell] = field(default_factory=dict)
    numbers: set[float] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)  # "" stands for none
    unmarked: set[str] = field(default_factory=set)  # cells for `layout_of`, such as 123024
    # The days and years of the dates with a two-digit year, read with the day first if possible.
    short_days: set[int] = field(default_factory=set)
    short_years: set[int] = field(default_factory=set)
    # Each way of writing dates (the mark in the date, and whether the file has semicolons) that
    # a chunk showed the order of; and the first ambiguous date of each way in the other chunks.
    settled_layouts: set[tuple[str, bool]] = field(default_factory=set)
    open_layouts: dict[tuple[str, bool], Cell] = field(default_factory=dict)
    # The statistics of the numbers in cells that have a unit, such as "71.5 kg".
    quantities: "ColumnStats | None" = None
    zone: str | None = None  # the named time zone that a column of dates is stored with
    offsets: Counter[tuple[int, float]] = field(default_factory=Counter)  # see `offsets_by_day`
    # Hashes of up to MAX_PHRASES phrases, with their counts, and of the words that are not phrases.
    phrases: Counter[int] = field(default_factory=Counter)
    others: set[int] = field(default_factory=set)

    def merge(self, later: "ColumnStats") -> None:
        """Add the statistics of a later chunk of the same column."""
        self.counts.update(later.counts)
        self.first = later.first | self.first
        self.zone = self.zone or later.zone
        self.offsets.update(later.offsets)
        self.settled_layouts |= later.settled_layouts
        self.open_layouts = later.open_layouts | self.open_layouts
        self.short_days |= later.short_days
        self.short_years |= later.short_years
        if later.quantities:
            self.quantities = self.quantities or ColumnStats()
            self.quantities.merge(later.quantities)
        if len(self.units) < MAX_DISTINCT:
            self.units |= later.units
        if len(self.numbers) < MAX_DISTINCT:
            self.numbers |= later.numbers
        if len(self.unmarked) < _MAX_DAYS:
            self.unmarked |= later.unmarked
        if len(self.words) < MAX_DISTINCT:
            self.words |= later.words
        if len(self.phrases) < MAX_PHRASES:
            self.phrases.update(later.phrases)
        if len(self.others) < MAX_PHRASES:
            self.others |= later.others

    def add_digits(self, numbers: pl.Series) -> None:
        """Keep a chunk's distinct numbers, if its first ones may spell dates."""
        if digits_of(self.numbers):
            distinct = numbers.unique().cast(pl.Float64).drop_nulls().drop_nans().head(_MAX_DAYS)
            self.unmarked = digits_of(distinct.to_list())
        if self.unmarked:
            self.counts["unmarked"] = self.counts["number"]
            self.first["unmarked"] = self.first["number"]

    def layout(self, order: str | None) -> tuple[tuple[str, ...], str | None]:
        """Apply `layout_of` to a column of dates, if it needs a layout."""
        if 2 * self.counts["unmarked"] <= self.counts["number"]:
            return (), order
        return layout_of(self.unmarked, order, self.first["unmarked"], bool(self.counts["code"]))

    def of_part(self, source: Source) -> "ColumnStats":
        """Note what a whole part shows of this column's decimal mark, and return the statistics."""
        counts, first = self.counts, (self.quantities.first if self.quantities else {}) | self.first
        marks = [mark for mark in ".," if mark in first]
        counts["both marks"] = int(len(marks) > 1)
        if not marks and (cell := first.get("ambiguous number")):
            # In a comma-separated file, 1,234 beside 950 has thousands.
            has_whole = counts["number"] > counts["ambiguous number"]
            has_thousands = source.separator == "," and has_whole and "has ." not in first
            mark = source.decimal or ("." if has_thousands else None)
            counts[trait := mark or "unsettled number"] = 1
            self.first[trait] = cell
            if mark and not (source.decimal or source.mixed_marks):
                self.first["assumed point"] = cell
        elif marks == ["."] and not source.decimal and source.separator not in (None, ",", ";"):
            self.first["assumed point"] = first["."]  # 1.234 was parsed as a plain number
        return self


def collect_stats(
    name: str, cells: pl.Series, locate: Locate, options: ReadOptions, separator: str | None = None
) -> ColumnStats:
    """Summarise one chunk of one column. ``separator`` is that of its CSV file."""
    stats = ColumnStats()
    if cells.dtype != pl.String:
        _count_typed(stats, name, cells, locate)
        return stats
    written = cells
    if _has_decimal_points(cells):
        plain = cells.cast(pl.Float64, strict=False)
        _count_typed(stats, name, plain, locate)
        cells = cells.set(plain.is_not_null(), None)
    rest = _UnclassifiedCells(stats, name, cells, locate, options.missing_spellings or ())
    may_be_padded = cells is not written or rest.has("^0")  # quicker than a look at each cell
    if may_be_padded and (row := _dotted_code(written)) is not None:
        stats.counts["dotted code"] = 1
        stats.first["dotted code"] = Cell(locate(row), name, written[row])
    if rest.has(_SPECIAL_WORD):
        rest.classify("placeholder", rest.text.str.to_lowercase().is_in(list(PLACEHOLDERS)))
        rest.classify("boolean", rest.text.str.to_lowercase().is_in(list(BOOLEANS)))
    if rest.has(rf"\d|(?i:inf)|{CURRENCY}"):
        _classify_numbers(rest)
    if rest.has(r"[0-9].+[0-9]"):
        _classify_dates(rest, options.date_order)
        examples = filter(None, map(stats.first.get, ("dmy", "mdy", "ambiguous date")))
        layouts = {(_date_mark(cell.text), separator == ";"): cell for cell in examples}
        is_settled = stats.counts["dmy"] or stats.counts["mdy"]
        stats.settled_layouts = set(layouts if is_settled else ())
        stats.open_layouts = {} if is_settled else layouts
    if rest.has("[0-9]:"):
        rest.classify("time", read_times(rest.text).is_not_null())
        spans = f"{DURATION}|{DAYS_AND_CLOCK}|{MINUTES_AND_SECONDS}"
        rest.record("duration", rest.text.str.contains(spans))
    if rest.text.head(MAX_DISTINCT).str.contains(ISO_DURATION).any():
        rest.record("ISO duration", rest.text.str.contains(ISO_DURATION))
    if rest.text.head(MAX_DISTINCT).str.contains(WITH_UNIT).any():
        stats.quantities = _quantity_stats(rest)
    if rest.text.head(MAX_DISTINCT).str.contains(MONTH_AND_YEAR).any():
        rest.record("unmarked", is_month := rest.text.str.contains(MONTH_AND_YEAR))
        stats.unmarked = set(rest.text.filter(is_month).unique())
    stats.words = set(rest.text.head(50 * MAX_DISTINCT).unique(maintain_order=True)[:MAX_DISTINCT])
    is_phrase = rest.text.str.contains(_PHRASE)
    stats.others = set(hash_texts(rest.text.filter(~is_phrase).unique().head(MAX_PHRASES)).tolist())
    if is_phrase.any():
        rest.record("phrase", is_phrase)
        phrases = rest.cells(is_phrase).alias("text").value_counts().head(MAX_PHRASES)
        stats.phrases.update(
            dict(zip(hash_texts(phrases["text"]).tolist(), phrases["count"], strict=True))
        )
    rest.classify("word", rest.text.is_not_null())
    return stats


def _date_mark(text: str) -> str:
    return next((character for character in text if character in "-/."), "")


def _dotted_code(cells: pl.Series) -> int | None:
    """Return the row of a code such as 041.1. An amount padded with zeros has fixed decimals."""
    padded = cells.str.contains(r"^0[0-9]+\.[0-9]+$").arg_true()
    if padded.is_empty():
        return None
    decimals = cells.str.extract(r"^[0-9]+\.([0-9]+)$").str.len_bytes().drop_nulls()
    return int(padded[0]) if decimals.n_unique() > 1 else None


def _has_decimal_points(cells: pl.Series) -> bool:
    head = cells.head(200)
    fractions = head.cast(pl.Float64, strict=False) % 1 > 0
    return (fractions & ~head.str.contains(AMBIGUOUS_NUMBER) & head.str.contains("[.]")).any()


def _count_typed(stats: ColumnStats, name: str, values: pl.Series, locate: Locate) -> None:
    """Count the traits of a chunk that is not stored as text."""

    def record(trait: str, where: Bools, count: int) -> None:
        if where.any():
            row = int(where.argmax())
            stats.counts[trait] += count
            stats.first[trait] = Cell(locate(row), name, str(values[row]))

    kind = kind_of(values.dtype)
    if not values.dtype.is_numeric():
        trait = "boolean" if values.dtype == pl.Boolean else kind or "unsupported"
        record(trait, values.is_not_null().to_numpy(), values.count())
        if isinstance(values.dtype, pl.Datetime) and (zone := values.dtype.time_zone):
            stats.counts["zoned"] = values.count()
            stats.zone = None if zone.startswith("Etc/") else zone
            if not stats.zone:
                instants = values.dt.epoch("us").cast(pl.Float64).to_numpy()
                stats.offsets.update(offsets_by_day(instants, clock_of((zone,)).offset(instants)))
        return
    # One fraction and many distinct values are enough to decide the kind. The first rows nearly
    # always have both, so try those before the whole chunk.
    for some in (values.head(4 * MAX_DISTINCT), values):
        numbers = (some.cast(pl.Float64) if some.dtype != pl.Float64 else some).to_numpy()
        fractions = np.floor(numbers) < numbers
        stats.numbers = _some_distinct(numbers)
        if fractions.any() and len(stats.numbers) == MAX_DISTINCT:
            break
    present = numbers == numbers
    count = values.count() if len(numbers) < len(values) else int(present.sum())
    record("number", present, count)
    record("fraction", fractions, count)
    record(".", fractions, count)
    stats.add_digits(values)
    if values.dtype.is_integer():
        record("code", np.abs(numbers) >= EXACT_INTEGERS, 1)
    stats.units = {""} if any(stats.numbers) else set()


def _some_distinct(numbers: Floats) -> set[float]:
    distinct = {number for number in numbers[: 4 * MAX_DISTINCT].tolist() if number == number}
    if len(distinct) < MAX_DISTINCT < len(numbers) / 4:
        rest = numbers[~np.isin(numbers, list(distinct)) & (numbers == numbers)]
        distinct |= set(np.unique(rest)[:MAX_DISTINCT].tolist())
    return set(sorted(distinct)[:MAX_DISTINCT])


class _UnclassifiedCells:
    """The text cells of a chunk that have no trait yet, deduplicated if they mostly repeat."""

    def __init__(
        self,
        stats: ColumnStats,
        name: str,
        cells: pl.Series,
        locate: Locate,
        missing: tuple[str, ...],
    ) -> None:
        self.stats, self._name, self._cells, self._locate = stats, name, cells, locate
        self._deduplicated = mostly_repeats(cells)
        spellings = cells.unique(maintain_order=True) if self._deduplicated else cells
        self.text = trim_all(spellings, MISSING | missing_words("category", missing))
        self._covers_all_cells = self.text.null_count() == spellings.null_count()
        stats.counts["needs trimming"] = int(not self.text.equals(spellings))
        # The key that leads from each text back to its cells: the spelling, or else the row.
        self._keys = spellings if self._deduplicated else pl.int_range(len(cells), eager=True)
        self._keep(self.text.is_not_null())

    def has(self, pattern: str) -> bool:
        return not self.text.is_empty() and self.text.str.contains(pattern).any()

    def cells(self, where: pl.Series) -> pl.Series:
        """Return the selected cells as they are stored, with their repeats."""
        keys = self._keys.filter(where)
        return (
            self._cells.filter(self._cells.is_in(keys.implode()))
            if self._deduplicated
            else self._cells.gather(keys)
        )

    def record(self, trait: str, where: pl.Series) -> None:
        """Count the selected cells under a trait, and keep the first as its example."""
        if not where.any():
            return
        keys = self._keys.filter(where)
        count, row = len(keys), keys[0]
        if self._deduplicated:
            is_all = self._covers_all_cells and len(keys) == len(self._keys)
            rows = self._cells.is_not_null() if is_all else self._cells.is_in(keys.implode())
            count, row = int(rows.sum()), rows.arg_max()
        self.stats.counts[trait] += count
        self.stats.first[trait] = Cell(self._locate(row), self._name, self.text.filter(where)[0])

    def classify(self, trait: str, where: pl.Series) -> None:
        """Record a trait for the selected cells, and remove them from later tests."""
        if where.any():
            self.record(trait, where)
            self._keep(~where)
            self._covers_all_cells = False

    def _keep(self, where: pl.Series) -> None:
        self.text, self._keys = self.text.filter(where), self._keys.filter(where)

    def record_styles(self, kind: str, parsed: dict[str, pl.Series]) -> pl.Series:
        """Count the cells that parse in one style only, and return each cell's value in either."""
        (one, first), (other, second) = list(parsed.items())[:2]
        self.record(one, first.is_not_null() & second.is_null())
        self.record(other, second.is_not_null() & first.is_null())
        self.record(f"ambiguous {kind}", first != second)
        return first.fill_null(second)


def _classify_numbers(rest: _UnclassifiedCells) -> None:
    text = rest.text
    values = rest.record_styles("number", read_numbers(text))
    is_number = values.is_not_null()
    if not is_number.any():
        return
    long = text.str.contains("^[+-]?[0-9]+$") & (values.abs() >= EXACT_INTEGERS)
    rest.record("code", text.str.contains(_CODE) | long)
    rest.record("fraction", values != values.floor())
    for mark in ".,":
        rest.record(f"has {mark}", is_number & text.str.contains(mark, literal=True))
    rest.stats.units |= set(signs_of(text.filter(values != 0)).fill_null("").unique())
    rest.stats.numbers |= set(values.drop_nulls().unique(maintain_order=True).head(MAX_DISTINCT))
    rest.classify("number", is_number)
    rest.stats.add_digits(values)


def _quantity_stats(rest: _UnclassifiedCells) -> ColumnStats:
    """Count the numbers that have a word after them. The cells stay unclassified in ``rest``."""
    pieces = rest.text.str.extract_groups(WITH_UNIT).struct.unnest()
    numbers = copy(rest)
    numbers.stats, numbers.text = ColumnStats(), pieces["number"]
    _classify_numbers(numbers)
    numbers.stats.units = set(pieces["unit"].drop_nulls().unique().head(MAX_DISTINCT))
    return numbers.stats


def _classify_dates(rest: _UnclassifiedCells, order: str | None) -> None:
    parsed = read_dates(rest.text, date_orders(order))
    if not any(dates.count() for dates in parsed.values()):
        return
    dates = rest.record_styles("date", parsed)
    dates = parsed[order].fill_null(dates) if order else dates
    is_date = dates.is_not_null()
    is_date &= ~rest.text.str.contains(f"^(?:{CODE_LIKE_DAY})$")
    short_year = f"(?i)^(?:{SHORT_YEAR}|{SHORT_YEAR_AFTER_MONTH})(?:[ ,T:]|$)"
    if (is_short := is_date & rest.text.str.contains(short_year)).any():
        rest.record("short year", is_short)
        short = dates.filter(is_short).cast(pl.Datetime("us"))
        rest.stats.short_days = set(short.dt.day().unique())
        rest.stats.short_years = set(short.dt.year().unique())
    if (offsets := written_offsets(rest.text)) is not None:
        rest.record("zoned", is_date & pl.Series(~np.isnan(offsets)))
        instants = dates.cast(pl.Float64).to_numpy()
        is_sure = ~(parsed["dmy"] != parsed["mdy"]).fill_null(False).to_numpy() | bool(order)
        rest.stats.offsets.update(offsets_by_day(instants[is_sure], offsets[is_sure]))
    rest.classify("date", is_date)
