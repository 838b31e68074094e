"""Choosing a column's kind and style (decimal mark or date order) from its statistics."""

import re
import shlex
from dataclasses import replace

import polars as pl
from msgspec import structs

from rarecast._core.column import LAST_SHORT_YEAR, STRING_KINDS, Column, Kind
from rarecast._core.finding import Finding
from rarecast._core.time.zones import zones_that_fit
from rarecast._findings.columns import (
    CENTURY_UNKNOWN,
    DAY_OR_YEAR_FIRST,
    DIGITS_KEPT,
    LETTER_CODES_KEPT,
    MIXED_UNITS,
    PLACEHOLDERS_AS_MISSING,
)
from rarecast._tables.formats.source import Source
from rarecast._tables.names import listed, quoted
from rarecast._tables.options import OTHER_MARK, ReadOptions
from rarecast._tables.parsing import errors
from rarecast._tables.parsing.column_stats import MAX_DISTINCT, MAX_PHRASES, ColumnStats
from rarecast._tables.parsing.dates import calendar_unit, day_of
from rarecast._tables.parsing.epochs import epoch_of
from rarecast._tables.parsing.layouts import with_marks
from rarecast._tables.parsing.numbers import usual_mark
from rarecast._tables.parsing.units import SECONDS, is_currency, unit_name
from rarecast._tables.parsing.years import last_short_year, may_start_with_year

_VALUE_KINDS: tuple[Kind, ...] = ("number", "date", "time")
_MAX_BAD_CELL_FRACTION = 0.05
_FEW_WORDS = 3
_MIN_PHRASES, _MIN_UNREPEATED = 20, 0.4
_RANGE_LABEL = re.compile(
    r"[<>≤≥]=? ?\d+|\d+ ?(\+|plus|(-|\u2013|to) ?\d+|(or|and) \w+)|(more|less|over|under)\b.*", re.I
)
_CODE_LIKE = re.compile(r"[A-Z].*|[\w./-]+")  # such as "PC 17599", "V58.1" or "12a"
_FEW_UNITS = 3
_TWO_FIELDS = re.compile("-?[0-9]+:[0-5][0-9]")


def decide(
    name: str,
    stats: ColumnStats,
    kind: Kind | None,
    source: Source,
    dtypes: set[pl.DataType | None],
    options: ReadOptions,
) -> tuple[Column, list[Finding]]:
    """Return how to read a column, given any ``kind`` asked for and its ``dtypes`` in the parts."""
    findings: list[Finding] = []
    has_durations = any(dtype == pl.Duration for dtype in dtypes)
    if kind in (None, "number") and (has_durations or _are_durations(stats, bool(kind))):
        stats, kind = replace(stats, units=stats.units | {SECONDS}), "number"
    elif kind in (None, "number") and (quantities := _quantities(stats, is_stated=bool(kind))):
        stats, kind = quantities, "number"
    elif kind is None and _are_letter_codes(stats):
        kind, option = "category", shlex.quote(f"{name}=number")
        findings.append(LETTER_CODES_KEPT(cell=stats.first["word"], option=option))
    if kind is None:
        kind = _infer_kind(stats)
        if kind == "category" and _is_free_text(stats):
            kind = "text"
        elif kind == "category":
            _refuse_values_with_text(stats)
            findings += _code_findings(name, stats)
    decimal = thousands = order = None
    units, last_year = tuple[str, ...](), LAST_SHORT_YEAR
    if kind == "number":
        decimal = options.decimal_mark or _decimal(stats, source, dtypes, findings)
        if decimal and stats.counts[f"has {OTHER_MARK[decimal]}"]:
            thousands = OTHER_MARK[decimal]
        units = _units(name, stats, source, findings)
    elif kind == "date":
        units, order = stats.layout(options.date_order or _date_order(stats, findings))
        if units and "yyyy" not in units[0]:
            days = (day_of(with_marks(text, *units), order or "dmy") for text in stats.unmarked)
            stats.short_years |= {day.year for day in days if day}
            stats.first.setdefault("short year", stats.first["unmarked"])
        last_year = _last_year(stats, findings)
    if kind not in STRING_KINDS and (cell := stats.first.get("placeholder")):
        count = stats.counts["placeholder"]
        findings.append(PLACEHOLDERS_AS_MISSING(cell=cell, text=quoted(cell.text), count=count))
    style = decimal, thousands, order, options.missing_spellings
    has_booleans = bool(stats.counts["boolean"]) or source.dtypes.get(name) == pl.Boolean
    boolean = kind == "number" and has_booleans and not stats.counts["number"]
    column = Column(name, kind, *style, units=units, last_year=last_year, boolean=boolean)
    column = structs.replace(column, labels=source.labels.get(name, ()))
    return _with_clock(column, stats) if kind == "date" else column, findings


def _with_clock(column: Column, stats: ColumnStats) -> Column:
    """Give a column of dates its time zones and, if the dates are numbers, their epoch or unit."""
    if column.units:  # a layout, such as mmddyy
        return structs.replace(column, zones=())
    if epoch := epoch_of(stats.numbers):  # a Unix time is in UTC, and a serial number has no zone
        return structs.replace(column, zones=() if epoch == "serial" else None, epoch=epoch)
    if not stats.counts["date"] and stats.numbers:
        unit = calendar_unit(stats.numbers)  # None for 20240805023712, which exports refuse
        return structs.replace(column, zones=(), unit=unit, units=() if unit else ("digits",))
    if 2 * stats.counts["zoned"] <= stats.counts["date"]:
        return structs.replace(column, zones=())
    return structs.replace(
        column, zones=(stats.zone,) if stats.zone else zones_that_fit(stats.offsets)
    )


def is_mixed(stats: ColumnStats) -> bool:
    """Say whether a column has cells of more than one kind."""
    return sum(stats.counts[trait] > 0 for trait in (*_VALUE_KINDS, "word", "boolean")) > 1


def _infer_kind(stats: ColumnStats) -> Kind:
    counts = stats.counts
    kind = max(_VALUE_KINDS, key=counts.__getitem__)
    others = [trait for trait in (*_VALUE_KINDS, "word", "boolean") if trait != kind]
    if kind == "number" and stats.numbers <= {0, 1}:
        others.remove("boolean")
    others = [trait for trait in others if counts[trait]]
    has_codes = counts["dotted code"] or (counts["code"] and not counts["fraction"])
    if counts["category"] or (kind == "number" and has_codes):
        return "category"
    if not others:
        only_placeholders = counts["placeholder"] and not counts[kind] + counts["boolean"]
        return "category" if only_placeholders else kind
    if _are_bad_cells(stats, kind, sum(counts[trait] for trait in others)):
        raise errors.wrong_kind(stats.first[others[0]], kind)
    return "category"


def _are_letter_codes(stats: ColumnStats) -> bool:
    """Say whether a column is mostly numbers, and the rest are codes such as V58, which recur.

    A few such words could be typos or marks for a missing value. Amounts with a letter for their
    currency, such as R120.50, seldom recur.
    """
    words, distinct = stats.counts["word"], len(stats.others)
    return (
        stats.counts["number"] > words >= 2 * distinct > 2 * _FEW_WORDS
        and not stats.counts["category"]
        and all(map(errors.LETTER_CODE.fullmatch, stats.words))
    )


def _is_free_text(stats: ColumnStats) -> bool:
    """Say whether the cells are phrases, and too varied to be a category's levels.

    Distinct values are counted where possible, so that a stock answer cannot hide the rest.
    """
    counts, distinct = stats.counts, min(len(stats.phrases), MAX_PHRASES)
    unrepeated = sum(count == 1 for count in stats.phrases.values())
    if distinct < MAX_PHRASES and unrepeated < max(_MIN_PHRASES, _MIN_UNREPEATED * distinct):
        return False
    if len(stats.others) < MAX_PHRASES and counts["word"] > counts["number"]:
        return 2 * distinct >= len(stats.others)
    return 3 * counts["phrase"] >= sum(counts[trait] for trait in (*_VALUE_KINDS, "word"))


def _are_bad_cells(stats: ColumnStats, kind: Kind, others: int) -> bool:
    """Say whether the cells of other kinds are mistakes, rather than signs of a category."""
    matching = stats.counts[kind] + (stats.counts["boolean"] if stats.numbers <= {0, 1} else 0)
    if kind != "number":
        return matching > others and (
            len(stats.words) < MAX_DISTINCT or others <= _MAX_BAD_CELL_FRACTION * matching
        )
    if len(stats.words) >= MAX_DISTINCT:
        return bool(stats.counts["fraction"]) and others <= _MAX_BAD_CELL_FRACTION * matching
    if len(stats.numbers) >= MAX_DISTINCT:
        return matching > others or len(stats.words) <= _FEW_WORDS
    if stats.counts["fraction"] and len(stats.numbers) > len(stats.words) and matching > others:
        return True
    if stats.words and all(_RANGE_LABEL.fullmatch(word) for word in stats.words):
        return False
    return others <= _MAX_BAD_CELL_FRACTION * matching or (others == 1 and len(stats.numbers) > 1)


def _are_durations(stats: ColumnStats, is_stated: bool) -> bool:
    """Say whether the cells are durations, such as 26:03:00. Short ones look like times of day."""
    counts = stats.counts
    # A few values such as P7D, beside P1M or other words, are a category's.
    others = counts["word"] + counts["number"] - counts["ISO duration"]
    if counts["ISO duration"] > others and (not others or len(stats.words) >= MAX_DISTINCT):
        return True
    spans = counts["duration"] + counts["time"]
    if counts["duration"] or is_stated:
        others = counts["word"] - counts["duration"] + counts["date"] + counts["number"]
        return spans > others
    if len(stats.words) >= MAX_DISTINCT and spans and all(map(_TWO_FIELDS.fullmatch, stats.words)):
        raise errors.two_fields(stats.first["word"])
    return False


def _quantities(stats: ColumnStats, is_stated: bool) -> ColumnStats | None:
    """Return the statistics of a column's numbers, if its words are numbers with a unit.

    A few whole numbers ("36 months"), and codes such as seat 12A or 1.6 TDI among 1.6 TSI, are not.
    """
    found, words = stats.quantities, stats.counts["word"]
    if not found or found.counts["number"] < (1 - _MAX_BAD_CELL_FRACTION) * words:
        return None
    units = set(map(unit_name, found.units))
    is_varied = len(found.numbers) >= MAX_DISTINCT
    is_code_like = all(unit.isupper() for unit in found.units) and (
        len(units) > 1 or not any(unit[0].isspace() for unit in found.units)
    )
    if any(unit.startswith("xx") for unit in units):  # masked digits, as in the zip code 107xx
        is_measured = False
    elif found.counts["fraction"]:
        is_measured = is_varied or (len(units) == 1 and not stats.counts["number"])
    else:
        is_measured = is_varied and not is_code_like and not found.counts["code"]
    if len(units) > _FEW_UNITS or not (is_measured or is_stated):
        return None
    merged = ColumnStats()
    merged.merge(stats)
    merged.merge(found)
    merged.units = stats.units | units
    return merged


def _refuse_values_with_text(stats: ColumnStats) -> None:
    """Refuse a column that is mostly numbers or dates, unless its other cells look like codes."""
    kind = max(_VALUE_KINDS, key=stats.counts.__getitem__)
    if len(stats.words) < MAX_DISTINCT or stats.counts[kind] < stats.counts["word"]:
        return
    codes = sum(bool(_CODE_LIKE.fullmatch(word)) for word in stats.words)
    if kind != "number" or (2 * codes < len(stats.words) and len(stats.numbers) >= MAX_DISTINCT):
        raise errors.wrong_kind(stats.first["word"], kind)


def _code_findings(name: str, stats: ColumnStats) -> list[Finding]:
    cell = stats.first.get("dotted code") or stats.first.get("code")
    if not cell or stats.counts["word"]:
        return []
    # The message does not quote the cell, which may be a phone or card number.
    return [DIGITS_KEPT(cell=cell, option=shlex.quote(f"{name}=number"))]


def _units(
    name: str, stats: ColumnStats, source: Source, findings: list[Finding]
) -> tuple[str, ...]:
    """Return the column's units, and refuse several. Only money may leave its sign out."""
    units = stats.units - {""}
    mixed = units if all(map(is_currency, units)) else stats.units
    if len(mixed) > 1:
        named = listed(unit or "none" for unit in sorted(mixed))
        findings.append(MIXED_UNITS(table=source.name, column=quoted(name), units=named))
    return tuple(sorted(units))


def _only_style(stats: ColumnStats, styles: tuple[str, str]) -> str | None:
    seen = sorted((s for s in styles if stats.counts[s]), key=stats.counts.__getitem__)
    if len(seen) > 1:
        raise errors.mixed_styles({style: stats.first[style] for style in seen})
    return seen[0] if seen else None


def _decimal(
    stats: ColumnStats, source: Source, dtypes: set[pl.DataType | None], findings: list[Finding]
) -> str | None:
    """Return the mark that the parts show, or None if they differ and each is read with its own."""
    cell = stats.first.get("unsettled number")
    if stats.counts["."] and stats.counts[","] and not stats.counts["both marks"]:
        if cell := cell or stats.first.get("assumed point"):
            raise errors.ambiguous_among_parts(cell)
        return None
    mark = _only_style(stats, (".", ","))
    if not cell:
        return mark
    # Neither a part that is written otherwise, nor stored numbers, can settle the cell.
    if source.mixed_marks or ("," in cell.text and any(d and d.is_float() for d in dtypes)):
        raise errors.ambiguous_among_parts(cell)
    if mark:
        return mark
    mark = usual_mark(cell.text, source.separator)
    if mark is None or (stats.counts["has ."] and stats.counts["has ,"]):
        raise errors.ambiguous(cell, "number")
    if stats.counts["has ,"]:
        has_whole_numbers = stats.counts["number"] > stats.counts["ambiguous number"]
        has_amounts = has_whole_numbers or any(map(is_currency, stats.units))
        findings += errors.assumed_mark(cell, mark, has_amounts)
    return mark


def _date_order(stats: ColumnStats, findings: list[Finding]) -> str | None:
    order = _only_style(stats, ("dmy", "mdy"))
    for layout, cell in stats.open_layouts.items():
        if layout not in stats.settled_layouts:  # 31.01.2024 says nothing of 01/02/2024
            raise errors.ambiguous(cell, "date")
    if order == "dmy" and may_start_with_year(stats.short_days, stats.short_years):
        cell = stats.first["short year"]
        findings.append(DAY_OR_YEAR_FIRST(cell=cell, text=quoted(cell.text)))
    return order


def _last_year(stats: ColumnStats, findings: list[Finding]) -> int:
    if last_year := last_short_year(stats.short_years):
        return last_year
    cell, year = stats.first["short year"], max(stats.short_years)
    findings.append(
        CENTURY_UNKNOWN(
            cell=cell,
            text=quoted(cell.text),
            digits=year % 100,
            earlier=year - 100,
            later=year,
            first=LAST_SHORT_YEAR - 99,
            last=LAST_SHORT_YEAR,
        )
    )
    return LAST_SHORT_YEAR
