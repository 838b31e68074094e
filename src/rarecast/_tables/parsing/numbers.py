"""Numbers as people write them, for one cell and for a column, from the same patterns.

Text has two readings, with a decimal point and with a decimal comma. Most cells have only one, or
the same in both; "1,234" has two, and something outside the cell has to choose.
"""

import re
from typing import cast

import polars as pl

from rarecast._core.column import Column

EXACT_INTEGERS = 2**53
"""From here up, a float cannot tell neighbouring integers apart."""

BOOLEANS = {"true": 1.0, "false": 0.0}
_SIGNS = "$€£¥₹₩₽₺₪₫฿₴₦₱"
CURRENCY = (
    f"(?:(?:US|[ACR])?[{_SIGNS}]|円|元|zł|Kč|kr"
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL)"
)
_LOOKALIKES = {
    **{chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,%$()"},  # full width
    **dict.fromkeys("\xa0\u2009\u202f", " "),
    **dict.fromkeys("\u2212\u2013", "-"),
    "\u2019": "'",
    "\uffe5": "¥",
}
_TO_PLAIN = str.maketrans(_LOOKALIKES)
TWO_READINGS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _bare(point: str) -> re.Pattern[str]:
    digits = f"(?:[0-9]+(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return re.compile(f"[+-]?(?:{digits}|(?i:inf|infinity|nan))", re.ASCII)


def _dressed(point: str, group: str) -> re.Pattern[str]:
    groups = "|".join(f"(?:[{mark}][0-9]{{3}})+" for mark in (group, " ", "'"))
    lakhs = f"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups})|{lakhs})"
    size = f"(?:{whole}(?:[{point}][0-9]+)?|[{point}][0-9]+)"
    amount = f"(?:{CURRENCY} *{size}|{size}(?: *(?:{CURRENCY}|%))?)"
    negative = rf"{amount}-|\({amount}\)|{CURRENCY} *(?:-{size}|\({size}\))"
    return re.compile(f"^(?:[+-]?{amount}|{negative})$")


_BARE = {mark: _bare(mark) for mark in ".,"}
_DRESSED = {".": _dressed(".", ","), ",": _dressed(",", ".")}


def read_number(text: str, decimal: str) -> float | None:
    """Return the value of a trimmed cell with this decimal mark, or None if it has none.

    >>> read_number("($1,234.50)", "."), read_number("12,5 %", ","), read_number("1.5", ",")
    (-1234.5, 0.125, None)
    """
    if _BARE[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    text = text.translate(_TO_PLAIN)
    if not _DRESSED[decimal].match(text):
        return BOOLEANS.get(text.lower())
    digits = re.sub(f"[^0-9{decimal}]", "", text).replace(",", ".")
    size = float(digits + ("e-2" if "%" in text else ""))
    return -size if "-" in text or "(" in text else size


def read_numbers(cells: pl.Series) -> dict[str, pl.Series]:
    """Apply ``read_number`` to every cell, with each decimal mark."""
    point = cells.cast(pl.Float64, strict=False)
    swapped = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    comma = swapped.cast(pl.Float64, strict=False)
    rest = ((point.is_null() & comma.is_null()) | cells.str.contains(TWO_READINGS)) & (
        cells.is_not_null()
    )
    readings = {".": point, ",": comma}
    if rest.any():
        places = rest.arg_true()
        text = cells.gather(places).str.replace_many(_LOOKALIKES)
        for mark, values in readings.items():
            values.scatter(places, _read_dressed(text, mark))
    return readings


def _read_dressed(cells: pl.Series, decimal: str) -> pl.Series:
    values = cells.str.to_lowercase().replace_strict(
        BOOLEANS, default=None, return_dtype=pl.Float64
    )
    places = cells.str.contains(_DRESSED[decimal].pattern).arg_true()
    if places.is_empty():
        return values
    text = pl.col("text")
    digits = text.str.replace_all(f"[^0-9{decimal}]", "").str.replace(",", ".", literal=True)
    scale = pl.when(text.str.contains("%")).then(pl.lit("e-2")).otherwise(pl.lit(""))
    sign = pl.when(text.str.contains("[-(]")).then(-1.0).otherwise(1.0)
    matched = cells.gather(places).to_frame("text")
    return values.scatter(
        places, matched.select((digits + scale).cast(pl.Float64) * sign).to_series()
    )


def is_exact(values: pl.Series) -> bool:
    """Say whether all the numbers are small enough for a float to hold them as exact integers."""
    bounds = cast("tuple[float | None, ...]", (values.min(), values.max()))
    return all(abs(bound or 0) < EXACT_INTEGERS for bound in bounds)


def usual_mark(cell: str, separator: str | None) -> str | None:
    """Return the decimal mark that custom gives a cell with two readings, if there is one."""
    if "," in cell:
        return {",": ".", ";": ","}.get(separator or "")
    return None if separator == ";" else "."


def expected_mark(cell: str, column: Column, separator: str | None) -> str | None:
    """Return the saved decimal mark if training met this cell's mark, or else the usual one."""
    was_met = any(mark and mark in cell for mark in (column.decimal, column.thousands))
    return column.decimal if was_met else usual_mark(cell, separator)
