"""Python values, of one type or of many, as a Polars column."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal

import polars as pl

from rarecast._tables.parsing.numbers import EXACT_INTEGERS, TWO_READINGS
from rarecast._tables.parsing.spelling import as_text, plain_value

_NONE = type(None)
_MOST_DIGITS = 38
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
    """Return a typed column where the values agree, and text that loses nothing otherwise."""
    types = frozenset(map(type, values)) - {_NONE}
    if types == {Decimal} and (exact := _decimals(values)) is not None:
        return exact
    if types not in _DTYPES or datetime in types or types == {int, float}:
        values = [plain_value(value) for value in values]
        types = frozenset(map(type, values)) - {_NONE}
    rounds = types == {int, float} and any(
        type(v) is int and abs(v) >= EXACT_INTEGERS for v in values
    )
    if types in _DTYPES and not rounds:
        with suppress(OverflowError, TypeError, ValueError):  # an integer beyond 64 bits
            return pl.Series(values, dtype=_DTYPES[types])
    if any(issubclass(kind, list | tuple | dict | set | bytes) for kind in types):
        return pl.Series(values, dtype=pl.Object)
    return pl.Series([_among_text(value, decimal) for value in values], dtype=pl.String)


def _decimals(values: Sequence[object]) -> pl.Series | None:
    """Return decimals as such, if Polars can hold every one exactly."""
    present = [value for value in values if isinstance(value, Decimal)]
    if not all(value.is_finite() for value in present):
        return None
    scale = max(0, -min(int(value.as_tuple().exponent) for value in present))
    if scale + max(0, *(value.adjusted() + 1 for value in present)) > _MOST_DIGITS:
        return None
    return pl.Series(values, dtype=pl.Decimal(_MOST_DIGITS, scale))


def _among_text(value: object, decimal: str | None) -> str | None:
    text = as_text(value)
    if text is None:
        return None
    if not isinstance(value, float):
        return text.encode(errors="replace").decode()  # Polars takes no lone surrogates
    # The float 1.234 must never be mistaken for the text of a thousand and more.
    return (text + "0" if re.match(TWO_READINGS, text) else text).replace(".", decimal or ".")
