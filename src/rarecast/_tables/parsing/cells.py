"""Parsing a single value in plain Python, with the same result as ``reader`` gives for a column."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.column import STRING_KINDS, Column
from rarecast._tables.parsing.dates import DAY, HOUR, read_date, read_time
from rarecast._tables.parsing.epochs import read_count
from rarecast._tables.parsing.layouts import has_layout, with_marks
from rarecast._tables.parsing.numbers import boolean_spellings, expected_mark, read_number
from rarecast._tables.parsing.spelling import as_text, missing_words, plain_value, trim
from rarecast._tables.parsing.units import read_quantity
from rarecast._tables.parsing.zones import ZoneError, match_zones, written_offset

_EPOCH = datetime(1970, 1, 1)
_YEAR_FIRST = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")


class AmbiguousCellError(ValueError):
    """A cell can be parsed in two ways, and its column does not say which is meant."""


def read_cell(value: object, column: Column) -> float | str | None:
    """Return a number, a category, days since 1970 or hours since midnight; None if missing.

    Raises ValueError where the value is not of the column's kind.

    >>> read_cell("1.234,5 €", Column("amount", "number")), read_cell(7.0, Column("a", "category"))
    (1234.5, '7')
    """
    if type(value) is float and column.kind == "number" and not column.missing:
        return value if value == value else None
    cell = _read_value(value, column)
    if column.missing and cell in missing_cells(column):
        return None
    if column.zones is None or not isinstance(cell, float):
        return cell
    if math.isnan(offset := written_offset(value)) and not column.zones:
        return cell
    instant = np.rint([cell * DAY])
    shift, is_unknown = match_zones(instant, np.array([offset]), column.zones)
    cell = (instant + shift).item() / DAY if shift.any() else cell
    if is_unknown.any():
        raise ZoneError(cell)
    return cell


def _read_value(value: object, column: Column) -> float | str | None:
    if isinstance(value, str):
        return _read_text(value, column)
    value = plain_value(value)
    if column.kind == "number" and isinstance(value, int | float):
        return _number(value, column)
    if column.kind == "date" and isinstance(value, datetime):
        return (value - _EPOCH) // timedelta(microseconds=1) / DAY
    if column.kind == "number" and isinstance(value, time):  # a duration of under a day
        return (datetime.combine(_EPOCH, value, None) - _EPOCH).total_seconds()
    if column.kind == "time" and isinstance(value, time):
        value = value.replace(tzinfo=None)
    if isinstance(value, list | tuple | dict | set | bytes):
        raise ValueError(f"{value!r} is not a single value")
    if column.zeros == "distinct" and isinstance(value, int | float):
        raise AmbiguousCellError(f"{value!r} may have lost its leading zeros")
    text = as_text(value)
    return None if text is None else _read_text(text, column)


def typed_series(values: Sequence[Any], column: Column) -> pl.Series:
    """Put what `read_cell` returned in the Polars type that the column's kind uses."""
    if column.kind in STRING_KINDS:
        return pl.Series(values, dtype=pl.String)
    if column.kind == "number":
        return pl.Series(values, dtype=pl.Float64)
    unit, dtype = (DAY, pl.Datetime("us")) if column.kind == "date" else (1000 * HOUR, pl.Time())
    ticks = [None if value is None else round(value * unit) for value in values]
    return pl.Series(ticks, dtype=pl.Int64).cast(dtype)


@lru_cache(maxsize=64)
def missing_numbers(spellings: tuple[str, ...] | None) -> tuple[float, ...]:
    """Return the numbers among the spellings of missing, so that -999 covers -999.0 too.

    Each is also given as a column of float32 holds it.
    """
    read = (read_number(spelling, ".") for spelling in spellings or ())
    numbers = [number for number in read if number is not None]
    narrowed = [float(np.float32(number)) for number in numbers if 1e-30 < abs(number) < 1e30]
    return tuple(dict.fromkeys([*numbers, *narrowed]))


@lru_cache(maxsize=64)
def missing_moments(column: Column, spellings: tuple[str, ...] | None) -> tuple[int, ...]:
    """Return, in microseconds, the column's dates or times among the spellings of missing."""
    if column.kind not in ("date", "time"):
        return ()
    orders = [column.date_order] if column.date_order else date_orders(None)
    moments = (
        read_time(spelling) if column.kind == "time" else read_date(spelling, order)
        for spelling in spellings or ()
        for order in orders
    )
    return tuple(dict.fromkeys(moment for moment in moments if moment is not None))


def missing_cells(column: Column) -> list[float]:
    """Return the column's own `missing_moments` in days or hours, as `read_cell` gives them."""
    unit = DAY if column.kind == "date" else HOUR
    return [moment / unit for moment in missing_moments(column, column.missing)]


def _number(value: float, column: Column) -> float | None:
    try:
        number = float(value)
    except OverflowError:
        number = math.inf if value > 0 else -math.inf
    return None if number != number or number in missing_numbers(column.missing) else number


def _read_text(text: str, column: Column) -> float | str | None:
    text = text if text in column.exact else trim(text)
    if text.lower() in missing_words(column.kind, column.missing):
        return None
    if column.kind in STRING_KINDS:
        return text
    if column.kind == "number":
        text = boolean_spellings(column).get(text, text)
        parsed = {mark: read_quantity(text, mark, column.units) for mark in ".,"}
        return _number(_pick(parsed, expected_mark(text, column, None), text), column)
    if column.kind == "time":
        return _pick({"": read_time(text)}, None, text) / HOUR
    if column.epoch and (moment := read_count(text, column.epoch)) is not None:
        return moment / DAY
    text = with_marks(text, column.units[0]) if has_layout(column) else text
    # A date that starts with its century can be read in only one way.
    orders = date_orders(column.date_order)[: 1 if _YEAR_FIRST.match(text) else None]
    parsed = {order: read_date(text, order, column.last_year) for order in orders}
    return _pick(parsed, column.date_order, text) / DAY


def date_orders(known: str | None) -> tuple[str, ...]:
    """Return the date orders to try. Year first with two digits is tried only if stated."""
    return ("dmy", "mdy", "ymd") if known == "ymd" else ("dmy", "mdy")


def _pick(parsed: dict[str, float | None], preferred: str | None, text: str) -> float:
    """Return the value in the preferred style, or else the one that all styles agree on."""
    if (value := parsed.get(preferred or "")) is not None:
        return value
    values = [value for value in parsed.values() if value is not None]
    if not values:
        raise ValueError(f"cannot read {text!r}")
    if values[0] < values[-1] or values[0] > values[-1]:
        raise AmbiguousCellError(f"{text!r} can be read in two ways")
    return values[0]
