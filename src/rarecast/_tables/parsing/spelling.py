"""Text cells: trimming, the spellings of missing, and converting typed values to text."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

import numpy as np
import polars as pl

from rarecast._core.column import STRING_KINDS, Kind

_PADDING = " \t\r\n\v\f\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
# Single quotes, and the ="007" that keeps a spreadsheet from dropping zeros.
_WRAPPED = r"""^(?:'([^']*)'|="([^"]*)")$"""
_WRAPPED_CELL = re.compile(_WRAPPED)
_SAMPLE_CELLS = 1000

MISSING = frozenset({"", "na", "n/a", "null", "nan", "nat", "?", "#n/a", "<na>", "\\n"})
PLACEHOLDERS = frozenset(
    {"-", "--", "\u2013", "\u2014", ".", "none", "n.a.", "missing"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {"00/00/0000", "00.00.0000", "0000-00-00", "0000-00-00 00:00", "0000-00-00 00:00:00"}
    | {"0000-00-00 00:00:00.000", "0000-00-00 00:00:00.000000"}
)
"""These mean missing in a column of numbers, dates or times, but are ordinary categories."""


@lru_cache(maxsize=64)
def missing_words(kind: Kind, given: tuple[str, ...] | None) -> frozenset[str]:
    """Return the lower-case spellings of missing in a column of this kind."""
    words = MISSING if given is None else frozenset({"", *(word.lower() for word in given)})
    # A column of whole numbers is often written with decimals once it has a gap.
    whole = [word for word in words if word.removeprefix("-").isdecimal()]
    words |= {number + decimals for number in whole for decimals in (".0", ",0", ".00", ",00")}
    return words if kind in STRING_KINDS else words | MISSING | PLACEHOLDERS


def trim(text: str) -> str:
    """Return a cell without its padding or wrapping quotes."""
    text = text.strip(_PADDING)
    wrapped = _WRAPPED_CELL.match(text)
    return (wrapped[1] or wrapped[2] or "").strip(_PADDING) if wrapped else text


def mostly_repeats(cells: pl.Series) -> bool:
    """Estimate from the first cells whether it is faster to process only the distinct ones."""
    head = cells.head(_SAMPLE_CELLS)
    # One repeat in ten among the first thousand means about 5,000 distinct cells in all.
    return len(cells) > 2 * _SAMPLE_CELLS and head.n_unique() <= 0.9 * head.count() + 1


def trim_all(cells: pl.Series, missing: Iterable[str]) -> pl.Series:
    """Apply ``trim`` to every cell, and make the spellings of missing null."""
    if mostly_repeats(cells):
        distinct = cells.unique()  # far quicker than trimming every cell, and most need none
        trimmed = _trim_each(distinct, missing)
        if trimmed.equals(distinct):
            return cells
        return cells.replace_strict(distinct, trimmed, return_dtype=pl.String)
    return _trim_each(cells, missing)


def _trim_each(cells: pl.Series, missing: Iterable[str]) -> pl.Series:
    cells = cells.str.strip_chars(_PADDING)
    if cells.str.ends_with("'").any() or cells.str.starts_with("=").any():
        cells = cells.str.replace(_WRAPPED, "${1}${2}").str.strip_chars(_PADDING)
    words = set(missing)
    short = cells.filter(cells.str.len_bytes() <= max(len(w.encode()) for w in words)).unique()
    found = short.filter(short.str.to_lowercase().is_in(list(words)))
    return cells.set(cells.is_in(found.to_list()), None) if len(found) else cells


def as_text(value: object) -> str | None:
    """Return the text that stands for a typed value, the same from every format.

    >>> as_text(10.0), as_text(True), as_text(datetime(2024, 1, 31)), as_text(float("nan"))
    ('10', 'true', '2024-01-31', None)
    """
    value = plain_value(value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def all_as_text(values: pl.Series) -> pl.Series:
    """Apply ``as_text`` to every value."""
    dtype = values.dtype
    if dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null):
        return values.cast(pl.String)
    if dtype == pl.Float32:  # by its shortest digits, so that 0.1 stays 0.1
        values = values.cast(pl.String).cast(pl.Float64)
    distinct = values.drop_nulls().unique()
    texts = pl.Series([as_text(value) for value in distinct], dtype=pl.String)
    return values.replace_strict(distinct, texts, default=None, return_dtype=pl.String)


def plain_value(value: object) -> object:
    """Return a scalar of NumPy, pandas or Python in its simplest form, and missing as None."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]").item()
    elif isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, Decimal):
        whole = value.is_finite() and value == value.to_integral_value()
        value = int(value) if whole else float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return datetime.combine(moment.date(), moment.time())
    if isinstance(value, date):
        return datetime.combine(value, time())
    return None if isinstance(value, float) and value != value else value
