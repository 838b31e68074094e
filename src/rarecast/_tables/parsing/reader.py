"""Converting a column's stored values to the one Polars type that its kind uses."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.column import STRING_KINDS, Column, Kind
from rarecast._core.finding import Finding
from rarecast._core.time.zones import Zones
from rarecast._findings.columns import LABELS_ARE_NUMBERS, OTHER_CODES, ZEROS_LOST
from rarecast._tables.formats.source import Locate, Source
from rarecast._tables.names import quoted
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing import errors
from rarecast._tables.parsing.cells import (
    date_orders,
    missing_moments,
    missing_numbers,
)
from rarecast._tables.parsing.dates import DAY, read_dates, read_times, swappable_dates
from rarecast._tables.parsing.epochs import DATE_DIGITS, epoch_of, read_counts
from rarecast._tables.parsing.layouts import (
    MONTH_AND_YEAR,
    digits_of,
    has_layout,
    layout_of,
    with_marks,
)
from rarecast._tables.parsing.numbers import boolean_spellings, expected_mark, usual_mark
from rarecast._tables.parsing.spelling import all_as_text, missing_words, trim, trim_all
from rarecast._tables.parsing.units import read_quantities, signs_of
from rarecast._tables.parsing.zones import match_zones, written_offsets, zone_refusal

_MIN_SWAPPED = 5  # distinct dates, outside a workbook: fewer may have early days by chance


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


class ColumnReader:
    """Reads one column of one source, chunk after chunk.

    A *style* is a decimal mark or a date order. An option fixes the style, and in strict mode so
    does the ``Column``. Otherwise a cell that is valid in one style is read in that style, and an
    ambiguous cell is read in the style seen in training, or the conventional one. If other rows
    contradict that style, reading fails: they never change a cell's value. They decide the style
    only when nothing else does.
    """

    def __init__(self, column: Column, source: Source, options: ReadOptions, strict: bool) -> None:
        self._column, self._source, self._strict = column, source, strict
        is_number = column.kind == "number"
        self._saved = column.decimal if is_number else column.date_order
        given = options.decimal_mark if is_number else options.date_order
        self._fixed = given or (self._saved if strict else None)
        self._source_style = source.decimal if is_number else None
        self._respells = source.mixed_marks and column.kind == "category"
        self._votes: Counter[str] = Counter()
        self._assumed: dict[str, errors.Cell] = {}  # the first cell read in each assumed style
        self._has_zone_fault = False
        # If `types` calls the column dates, it may hold Unix times or serial numbers, even though
        # training had real dates.
        stated = (n for n, kind in (options.types or {}).items() if kind == column.kind == "date")
        self._may_count = not (strict or column.epoch or has_layout(column)) and any(
            source.names.has(n) and source.names.find(n) == source.names.find(column.name)
            for n in stated
        )
        self._checks_digits = strict or self._may_count  # a model's saved unit needs no check
        self.findings = _code_refusals(column, source)  # about all the chunks so far
        spellings = options.missing_spellings
        self._missing = missing_words(column.kind, column.missing)
        self._missing |= missing_words(column.kind, spellings or ())
        self._spellings = (*(column.missing or ()), *(spellings or ()))

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether 1.234 is known to have a decimal point, so that any parser may read it."""
        style = self._source_style or self._saved or usual_mark(".", self._source.separator)
        style = self._fixed or (None if self._saved == "," else style)
        return self._column.kind == "number" and style == "."

    def read(self, stored: pl.Series, locate: Locate) -> tuple[pl.Series, list[int]]:
        """Return the values, and the rows of the unreadable cells, which are null."""
        kind, unreadable = self._column.kind, list[int]()
        if not is_readable(stored.dtype):
            raise errors.unsupported(self._source.name, self._column.name, stored.dtype)
        if self._column.zeros == "distinct" and stored.dtype.is_numeric() and stored.count():
            self.findings = [ZEROS_LOST(table=self._source.name, column=quoted(self._column.name))]
        if kind in STRING_KINDS and self._is_clean(stored.dtype):
            values = all_as_text(stored)
        elif kind in STRING_KINDS:
            values = self._trimmed(all_as_text(stored))
            if self._respells:  # so that 1,5 in one part is the level 1.5 of another
                values = values.str.replace("^([+-]?[0-9]+),([0-9]+)$", "${1}.${2}")
        elif kind_of(stored.dtype) == kind:
            values = _to_standard_type(stored)
        elif kind == "number" and stored.dtype == pl.Time:  # durations that are all under a day
            values = _to_standard_type((stored.to_physical() // 1000).cast(pl.Duration("us")))
        elif kind == "time" and stored.dtype == pl.Duration:  # a workbook's [h]:mm
            values = stored.dt.total_nanoseconds().cast(pl.Time, strict=False)
            unreadable = _unreadable_rows(stored, values)
        else:
            values, unreadable = self._parse(all_as_text(stored), locate)
        values = self._without_sentinels(values)
        if self._column.zones is not None:
            values = self._in_zones(values, stored, self._column.zones, locate)
        return values.alias(""), unreadable

    def _without_sentinels(self, values: pl.Series) -> pl.Series:
        """Make nulls of NaN, and of the numbers, dates or times among the spellings of missing."""
        kind = self._column.kind
        if kind == "number":
            if np.count_nonzero(np.isnan(values.to_numpy())) > values.null_count():
                values = values.set(values.is_nan(), None)
            if sentinels := missing_numbers(self._spellings):
                return values.set(pl.Series(np.isin(values.to_numpy(), sentinels)), None)
        elif moments := missing_moments(self._column, self._spellings):
            microseconds = values.to_physical() // (1000 if kind == "time" else 1)
            return values.clone().scatter(microseconds.is_in(moments).arg_true(), None)
        return values

    def _in_zones(
        self, dates: pl.Series, stored: pl.Series, zones: Zones, locate: Locate
    ) -> pl.Series:
        """Put the dates on the column's clock, and refuse any whose local time is not known."""
        if self._column.epoch not in (None, "serial"):  # a Unix time is in UTC
            offsets: Floats | None = np.where(dates.is_null(), np.nan, 0.0)
        else:
            offsets = written_offsets(stored)
        if offsets is None:
            if not zones:
                return dates
            offsets = np.full(len(dates), np.nan)
        ticks = dates.to_physical()
        shift, is_unknown = match_zones(ticks.to_numpy().astype(np.float64), offsets, zones)
        if is_unknown.any() and not self._has_zone_fault:
            row, self._has_zone_fault = int(is_unknown.argmax()), True
            self.findings.append(zone_refusal(locate(row), stored[row], self._column, self._strict))
        if not shift.any():
            return dates
        return (ticks + pl.Series(shift.astype(np.int64))).cast(dates.dtype)

    def _trimmed(self, texts: pl.Series) -> pl.Series:
        """Trim the cells, except the categories that differ only in their padding."""
        if not (padded := [text for text in self._column.exact if text != trim(text)]):
            return trim_all(texts, self._missing)
        is_kept = texts.is_in(padded, nulls_equal=True)
        return texts.zip_with(is_kept, trim_all(texts, self._missing))

    def _is_clean(self, dtype: pl.DataType) -> bool:
        """Say whether a type's texts need no trimming, and none of them can mean missing."""
        if dtype == pl.Boolean:
            return self._missing.isdisjoint(("true", "false"))
        return dtype.is_integer() and not any(word[-1:].isdigit() for word in self._missing)

    def _parse(self, text: pl.Series, locate: Locate) -> tuple[pl.Series, list[int]]:
        kind = self._column.kind
        if self.takes_plain_numbers:
            values = text.cast(pl.Float64, strict=False)
            all_read = values.null_count() == text.null_count()
            if all_read or not trim_all(text.filter(values.is_null()), self._missing).count():
                return values, []
        text = trim_all(text, self._missing)

        def cell(where: pl.Series) -> errors.Cell:
            row = where.arg_true()[0]
            return errors.Cell(locate(row), self._column.name, text[row])

        if kind == "time":
            parsed = {"": (read_times(text) * 1000).cast(pl.Time)}
            values = parsed[""]
        elif kind == "date":
            parsed = self._dates(text, cell)
            values = self._choose(text, parsed, cell).cast(pl.Datetime("us"))
        else:
            spelt = text.replace(boolean_spellings(self._column))
            parsed = read_quantities(spelt, self._column.units)
            values = self._choose(text, parsed, cell)
        unreadable = _unreadable_rows(text, values)
        if unreadable and self._strict:
            failed = values.is_null() & text.is_not_null()
            has_other_style = any(other[unreadable[0]] is not None for other in parsed.values())
            raise errors.wrong_kind(cell(failed), kind, self._fixed if has_other_style else None)
        return values, unreadable

    def _dates(
        self, text: pl.Series, cell: Callable[[pl.Series], errors.Cell]
    ) -> dict[str, pl.Series]:
        """Return the cells' dates in each order."""
        if self._may_count and text.count():
            self._settle_counts(text, cell(text.is_not_null()))
        marked, orders = text, date_orders(self._fixed or self._saved)
        if has_layout(self._column) and text.count():
            [layout] = self._column.units
            marked = text.replace({t: with_marks(t, layout) for t in text.drop_nulls().unique()})
        parsed = read_dates(marked, orders, self._column.last_year)
        is_swapped = swappable_dates(text, parsed)
        least = 1 if "sheet" in self._source.file_options else _MIN_SWAPPED
        if is_swapped.any() and text.filter(is_swapped).n_unique() >= least:
            raise errors.half_converted(cell(is_swapped))
        if epoch := self._column.epoch:
            if self._checks_digits and text.count():
                self._checks_digits = False
                if text.str.replace("^[0-9]{11}$", "0${0}").str.contains(DATE_DIGITS).all():
                    raise errors.digits_or_count(cell(text.is_not_null()))
            shift = self._source.serial_shift * DAY if epoch == "serial" else 0
            counted = read_counts(text, epoch) + shift
            parsed = {order: counted.fill_null(dates) for order, dates in parsed.items()}
        return parsed

    def _settle_counts(self, text: pl.Series, cell: errors.Cell) -> None:
        """Learn from the first cells what they count, or how they spell a date."""
        numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
        months = text.filter(text.str.contains(MONTH_AND_YEAR))
        units, self._may_count = tuple[str, ...](), False
        if texts := digits_of(numbers.unique().to_list()) or set(months.unique()):
            is_padded = text.str.contains("^0[0-9]").any()
            units, self._fixed = layout_of(texts, self._fixed, cell, is_padded)
        epoch = None if units else epoch_of(numbers.head(1000).to_list())
        self._column = structs.replace(self._column, epoch=epoch, units=units)

    def _choose(
        self,
        text: pl.Series,
        parsed: dict[str, pl.Series],
        cell: Callable[[pl.Series], errors.Cell],
    ) -> pl.Series:
        """Choose each cell's value from its values in the candidate styles."""
        if self._fixed:
            return parsed[self._fixed]
        (one, first), (other, second) = list(parsed.items())[:2]
        self._votes[one] += int((first.is_not_null() & second.is_null()).sum())
        self._votes[other] += int((second.is_not_null() & first.is_null()).sum())
        lead = self._votes[one] - self._votes[other]
        observed = one if lead > 0 else other if lead < 0 else self._source_style
        is_ambiguous = first != second
        if "ymd" in parsed:
            is_ambiguous &= parsed["ymd"].is_null()
        if is_ambiguous.any():
            has_comma = text.str.contains(",", literal=True)  # decide 1,234 and 1.234 separately
            for same_mark in (is_ambiguous & has_comma, is_ambiguous & ~has_comma):
                if same_mark.any():
                    self._assume(cell(same_mark), observed, text, is_ambiguous)
        for style, ambiguous_cell in self._assumed.items():
            observed = observed or style  # with no evidence, assumed styles must agree
            if style != observed:
                raise errors.contradicted(ambiguous_cell, self._column.kind, style, observed)
        values = second.fill_null(first) if other in self._assumed else first.fill_null(second)
        return parsed["ymd"].fill_null(values) if "ymd" in parsed else values

    def _assume(
        self, cell: errors.Cell, observed: str | None, text: pl.Series, is_ambiguous: pl.Series
    ) -> None:
        """Choose a style for an ambiguous cell. ``observed`` is the style of the other cells."""
        column, separator = self._column, self._source.separator
        if column.kind == "number" and self._strict and observed:  # the parts' marks may differ
            style: str | None = observed
        elif column.kind == "number":
            style = expected_mark(cell.text, column, separator) or observed
        elif self._saved in ("dmy", "mdy"):
            style = self._saved
        else:
            style = None if self._votes["dmy"] and self._votes["mdy"] else observed
        if style is None:
            raise errors.ambiguous(cell, column.kind)
        is_by_separator = column.kind == "number" and not expected_mark(cell.text, column, None)
        if is_by_separator and not observed and style not in self._assumed:
            has_amounts = (~is_ambiguous).any() or signs_of(text).fill_null("%").ne("%").any()
            self.findings += errors.assumed_mark(cell, style, has_amounts)
        self._assumed.setdefault(style, cell)


def _code_refusals(column: Column, source: Source) -> list[Finding]:
    """Refuse codes that could stand for the wrong values, going by their value labels."""
    name = source.names.find(column.name) if source.labels and column.name else None
    if name is None or name not in source.labels:
        return []
    place = {"table": source.name, "column": quoted(column.name)}
    if expected := column.labels or source.shared_labels.get(name):
        labels, codes = map(set, zip(*expected, strict=True))
        new = set(source.labels[name]) - set(expected)
        if any(label in labels or code in codes for label, code in new):
            return [OTHER_CODES(**place)]
    return [LABELS_ARE_NUMBERS(**place)] if name in source.labelled_as_numbers else []


def _unreadable_rows(given: pl.Series, values: pl.Series) -> list[int]:
    if values.null_count() == given.null_count():
        return []
    return np.flatnonzero(values.is_null().to_numpy() & given.is_not_null().to_numpy()).tolist()


def _to_standard_type(stored: pl.Series) -> pl.Series:
    dtype = stored.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        stored = stored.to_physical().cast(pl.Datetime(dtype.time_unit))  # the ticks are in UTC
    if dtype in (pl.Date, pl.Datetime):
        return stored.cast(pl.Datetime("us"), strict=False)
    if dtype == pl.Duration:
        return pl.Series(stored.dt.total_microseconds().to_numpy() / 1e6)
    if dtype == pl.Decimal:  # via text, to round exactly as the same digits in a CSV would
        stored = stored.cast(pl.String)
    return stored if dtype in (pl.Time, pl.Float64) else stored.cast(pl.Float64)
