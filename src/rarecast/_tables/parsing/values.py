"""Building a Polars column from Python values, which may be of mixed types."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal

import polars as pl

from rarecast._core.time.zones import FIXED_ZONES
from rarecast._tables.parsing.numbers import AMBIGUOUS_NUMBER, EXACT_INTEGERS, read_numbers
from rarecast._tables.parsing.spelling import as_text, plain_value, trim
from rarecast._tables.parsing.zones import written_offset

_NONE = type(None)
_MAX_DECIMAL_DIGITS = 38
_CODE, _MIN_CODES = r"^\p{L}.*[0-9]", 2  # such as A-7 or V58.1
_DTYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.Null(),
    frozenset({str}): pl.String(),
    frozenset({bool}): pl.Boolean(),
    frozenset({int}): pl.Int64(),
    frozenset({float}): pl.Float64(),
    frozenset({int, float}): pl.Float64(),
    frozenset({bytes}): pl.Binary(),
    frozenset({date}): pl.Date(),
    frozenset({datetime}): pl.Datetime("us"),
    frozenset({time}): pl.Time(),
}


def column_of(values: Sequence[object], decimal: str | None) -> pl.Series:
    """Return a typed column if the values share a type, and otherwise lossless text."""
    types = frozenset(map(type, values)) - {_NONE}
    if types == {Decimal} and (exact := _decimals(values)) is not None:
        return exact
    if any(issubclass(kind, datetime) for kind in types) and any(map(_has_zone, values)):
        return _zoned(values, decimal)
    if types not in _DTYPES or datetime in types or types == {int, float}:
        values = [plain_value(value) for value in values]
        types = frozenset(map(type, values)) - {_NONE}
    loses_precision = types == {int, float} and any(
        type(v) is int and abs(v) >= EXACT_INTEGERS for v in values
    )
    if types in _DTYPES and not loses_precision:
        with suppress(OverflowError, TypeError, ValueError):  # an integer beyond 64 bits
            return pl.Series(values, dtype=_DTYPES[types])
    if any(issubclass(kind, list | tuple | dict | set | bytes) for kind in types):
        return pl.Series(values, dtype=pl.Object)
    return pl.Series(_mixed_as_text(values, decimal), dtype=pl.String)


def _has_zone(value: object) -> bool:
    return isinstance(value, datetime) and value.tzinfo is not None


def _zoned(values: Sequence[object], decimal: str | None) -> pl.Series:
    """Return times in the zone that they share; or, if they share none, text with their offsets."""
    plain = [plain_value(value) for value in values]
    pairs = list(zip(values, plain, strict=True))
    zone, *others = {_zone_name(value) for value, simple in pairs if simple is not None}
    if zone and not others:
        return pl.Series(plain, dtype=pl.Datetime("us")).cast(pl.Datetime("us", zone))
    return column_of(
        [str(value) if _has_zone(value) else simple for value, simple in pairs], decimal
    )


def _zone_name(value: object) -> str | None:
    if not isinstance(value, datetime):
        return None
    zone = value.tzinfo
    named = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo's, or pytz's
    return named or FIXED_ZONES.get(written_offset(value))


def _decimals(values: Sequence[object]) -> pl.Series | None:
    """Return a Decimal column, or None if Polars cannot hold every value exactly."""
    present = [value for value in values if isinstance(value, Decimal)]
    if not all(value.is_finite() for value in present):
        return None
    scale = max(0, -min(int(value.as_tuple().exponent) for value in present))
    if scale + max(0, *(value.adjusted() + 1 for value in present)) > _MAX_DECIMAL_DIGITS:
        return None
    return pl.Series(values, dtype=pl.Decimal(_MAX_DECIMAL_DIGITS, scale))


def _mixed_as_text(values: Sequence[object], decimal: str | None) -> list[str | None]:
    # Polars takes no lone surrogates.
    texts = [text and text.encode(errors="replace").decode() for text in map(as_text, values)]
    if not any(isinstance(value, float) for value in values):
        return texts
    pairs = list(zip(values, texts, strict=True))
    write = _float_writer({trim(text) for v, text in pairs if text and isinstance(v, str)}, decimal)
    return [write(text) if text and isinstance(v, float) else text for v, text in pairs]


def _float_writer(texts: set[str], decimal: str | None) -> Callable[[str], str]:
    """Choose how to write floats among texts: a float says nothing of the texts' decimal mark."""
    parsed = read_numbers(cells := pl.Series(list(texts), dtype=pl.String))
    point, comma = parsed["."].is_not_null(), parsed[","].is_not_null()
    if cells.filter(~point & ~comma).str.contains(_CODE).sum() >= _MIN_CODES:
        return str  # the floats are codes too, and keep their spelling
    is_open = (parsed["."] != parsed[","]).any() and (point == comma).all()
    if is_open and not decimal:
        return _without_mark
    mark = decimal or ("," if (comma & ~point).any() and not (point & ~comma).any() else ".")
    # Write the float 1.234 as 1.2340, so that it cannot be parsed as 1234.
    return lambda text: (text + "0" * bool(re.match(AMBIGUOUS_NUMBER, text))).replace(".", mark)


def _without_mark(text: str) -> str:
    """Write 1.25 as 125e-2."""
    sign, digits, exponent = Decimal(text).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}" if "." in text else text
