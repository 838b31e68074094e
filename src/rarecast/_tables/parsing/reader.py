"""Stored values to the one type that each kind of column has."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import polars as pl

from rarecast._core.column import Column, Kind
from rarecast._core.finding import Finding
from rarecast._core.forks import lacks_polars_threads, require_polars_threads
from rarecast._tables.formats.source import Source
from rarecast._tables.names import quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing import faults
from rarecast._tables.parsing.cells import (
    AmbiguousCellError,
    date_orders,
    missing_numbers,
    read_cells,
)
from rarecast._tables.parsing.dates import read_dates, read_times
from rarecast._tables.parsing.numbers import expected_mark, read_numbers, usual_mark
from rarecast._tables.parsing.spelling import all_as_text, missing_words, trim_all


def kind_of(dtype: pl.DataType) -> Kind | None:
    """Return the kind that a stored type has, or None for text and for types that have none."""
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration):
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    return "time" if dtype == pl.Time else None


def is_readable(dtype: pl.DataType) -> bool:
    """Say whether a stored type holds single values."""
    return dtype in (pl.String, pl.Null) or kind_of(dtype) is not None


class Reader:
    """Reads one column of one source, chunk after chunk.

    A *style* is a decimal mark or a date order. An option fixes it, and so does the column when
    reading is strict. Otherwise a cell with one reading gets that one, and a cell with two gets
    the style that training or custom gives it. Other rows can refuse that reading but never change
    it; they choose only where nothing else does.
    """

    def __init__(self, column: Column, source: Source, options: ReadOptions, strict: bool) -> None:
        self._column, self._source, self._strict = column, source, strict
        is_number = column.kind == "number"
        self._saved = column.decimal if is_number else column.date_order
        given = options.decimal_mark if is_number else options.date_order
        self._fixed = given or (self._saved if strict else None)
        self._shown = source.decimal if is_number else None
        self._votes: Counter[str] = Counter()
        self._assumed: dict[str, faults.Cell] = {}  # each style, and the first cell read by it
        self.findings: list[Finding] = []  # on all the chunks so far
        spellings = options.missing_spellings
        self._missing = missing_words(column.kind, column.missing) | {
            spelling.lower() for spelling in spellings or ()
        }
        self._sentinels = [*missing_numbers(column.missing), *missing_numbers(spellings)]

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether 1.234 is known to have a decimal point, so that any parser may read it."""
        style = self._shown or self._saved or usual_mark(".", self._source.separator)
        style = self._fixed or (None if self._saved == "," else style)
        return self._column.kind == "number" and style == "."

    def read(self, stored: pl.Series, locate: Callable[[int], str]) -> tuple[pl.Series, int]:
        """Return the values and the number of unreadable cells, which are null."""
        kind, unreadable = self._column.kind, 0
        if not is_readable(stored.dtype):
            raise faults.unsupported(self._source.name, self._column.name, stored.dtype)
        if kind == "category":
            values = trim_all(all_as_text(stored), self._missing)
        elif kind_of(stored.dtype) == kind:
            values = _retyped(stored)
        else:
            values, unreadable = self._parse(all_as_text(stored), locate)
        if kind == "number":
            # Not fill_nan or is_in, which need Polars' threads: see `forks`.
            if (is_nan := values.is_nan()).any():
                values = values.set(is_nan, None)
            if self._sentinels:
                values = values.set(pl.Series(np.isin(values.to_numpy(), self._sentinels)), None)
        return values.alias(""), unreadable

    def _parse(self, text: pl.Series, locate: Callable[[int], str]) -> tuple[pl.Series, int]:
        kind = self._column.kind
        if self.takes_plain_numbers:
            values = text.cast(pl.Float64, strict=False)
            all_read = values.null_count() == text.null_count()
            if all_read or not trim_all(text.filter(values.is_null()), self._missing).count():
                return values, 0
        text = trim_all(text, self._missing)
        if lacks_polars_threads():
            with suppress(AmbiguousCellError):
                if not self._fixed:
                    return read_cells(text, self._column)
            require_polars_threads(f"Reading the text of {quoted(self._column.name)} as {kind}s")

        def cell(where: pl.Series) -> faults.Cell:
            row = where.arg_true()[0]
            return faults.Cell(locate(row), self._column.name, text[row])

        if kind == "time":
            readings = {"": (read_times(text) * 1000).cast(pl.Time)}
            values = readings[""]
        elif kind == "date":
            readings = read_dates(text, date_orders(self._fixed or self._saved))
            values = self._choose(text, readings, cell).cast(pl.Datetime("us"))
        else:
            readings = read_numbers(text)
            values = self._choose(text, readings, cell)
        unreadable = values.null_count() - text.null_count()
        if unreadable and self._strict:
            failed = values.is_null() & text.is_not_null()
            row = failed.arg_true()[0]
            has_other_style = any(other[row] is not None for other in readings.values())
            raise faults.stray(cell(failed), kind, self._fixed if has_other_style else None)
        return values, unreadable

    def _choose(
        self,
        text: pl.Series,
        readings: dict[str, pl.Series],
        cell: Callable[[pl.Series], faults.Cell],
    ) -> pl.Series:
        """Return one reading of each cell."""
        if self._fixed:
            return readings[self._fixed]
        (one, first), (other, second) = list(readings.items())[:2]
        self._votes[one] += int((first.is_not_null() & second.is_null()).sum())
        self._votes[other] += int((second.is_not_null() & first.is_null()).sum())
        lead = self._votes[one] - self._votes[other]
        shown = one if lead > 0 else other if lead < 0 else self._shown
        two_ways = first != second
        if "ymd" in readings:
            two_ways &= readings["ymd"].is_null()
        if two_ways.any():
            has_comma = text.str.contains(",", literal=True)  # 1,234 and 1.234 are judged apart
            for alike in (two_ways & has_comma, two_ways & ~has_comma):
                if alike.any():
                    self._assume(cell(alike), shown)
        for style, doubtful in self._assumed.items():
            shown = shown or style  # where no cell shows one, the assumed styles must agree
            if style != shown:
                raise faults.contradicted(doubtful, self._column.kind, style, shown)
        values = second.fill_null(first) if other in self._assumed else first.fill_null(second)
        return readings["ymd"].fill_null(values) if "ymd" in readings else values

    def _assume(self, cell: faults.Cell, shown: str | None) -> None:
        """Note the style of a cell with two readings, given the one that the source shows."""
        column, kind = self._column, self._column.kind
        if kind == "number":
            style = expected_mark(cell.text, column, self._source.separator) or shown
            familiar = self._saved or usual_mark(cell.text, None)
        else:
            style = self._saved if self._saved in ("dmy", "mdy") else shown
            familiar = self._saved
        if style is None:
            raise faults.ambiguous(cell, kind)
        if style != familiar and style not in self._assumed:
            message = (
                f"{self._source.name}: {kind}s that could be read in two ways are read with "
                f"{faults.STYLES[style]}, going by how the table is written. To settle it, pass "
                f"{faults.OPTIONS[kind]}."
            )
            code = "decimal-assumed" if kind == "number" else "date-order-assumed"
            self.findings.append(Finding(code, "warning", message))
        self._assumed.setdefault(style, cell)


def _retyped(stored: pl.Series) -> pl.Series:
    dtype = stored.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        stored = stored.to_physical().cast(pl.Datetime(dtype.time_unit))  # which is in UTC
    if dtype in (pl.Date, pl.Datetime):
        return stored.cast(pl.Datetime("us"), strict=False)
    if dtype == pl.Duration:
        return pl.Series(stored.dt.total_microseconds().to_numpy() / 1e6)
    if dtype == pl.Decimal:  # through its digits, to round exactly as the same text would
        stored = stored.cast(pl.String)
    return stored if dtype in (pl.Time, pl.Float64) else stored.cast(pl.Float64)
