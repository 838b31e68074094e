"""Parsing numbers in their common spellings. One cell and a whole column use the same patterns.

Text is parsed twice: with a decimal point and with a decimal comma. Most cells are valid in only
one style, or have the same value in both. "1,234" is ambiguous, and needs evidence from outside the
cell.
"""

import re
from typing import cast

import polars as pl

from rarecast._core.column import Column

EXACT_INTEGERS = 2**53
"""From here up, a float cannot tell neighbouring integers apart."""

BOOLEANS = {"true": 1.0, "false": 0.0}
_SHORT_BOOLEANS = {"t": "true", "f": "false"}
"""PostgreSQL's booleans. They are read only in a column that is known to hold numbers."""
_ANSWERS = _SHORT_BOOLEANS | {
    spell(word): value
    for value, words in {  # with the words of a German, French, Spanish or Italian spreadsheet
        "true": ("yes", "y", "wahr", "vrai", "verdadero", "vero"),
        "false": ("no", "n", "falsch", "faux", "falso"),
    }.items()
    for word in words
    for spell in (str.lower, str.title, str.upper)
}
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
AMBIGUOUS_NUMBER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _plain_pattern(point: str) -> re.Pattern[str]:
    digits = f"(?:[0-9]+(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return re.compile(f"[+-]?(?:{digits}|(?i:inf|infinity|nan))", re.ASCII)


def _formatted_pattern(point: str, group: str) -> re.Pattern[str]:
    """Match a number with thousands marks, a currency, a percent sign or an accounting minus."""
    groups = "|".join(f"(?:[{mark}][0-9]{{3}})+" for mark in (group, " ", "'"))
    lakhs = f"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups})|{lakhs})"
    magnitude = f"(?:{whole}(?:[{point}][0-9]+)?|[{point}][0-9]+)"
    amount = f"(?:{CURRENCY} *{magnitude}|{magnitude}(?: *(?:{CURRENCY}|%))?)"
    negative = rf"{amount}-|\({amount}\)|{CURRENCY} *(?:-{magnitude}|\({magnitude}\))"
    zero = f"{CURRENCY} *-|- *{CURRENCY}"  # in a spreadsheet's Accounting format
    return re.compile(f"^(?:[+-]?{amount}|{negative}|{zero})$")


_PLAIN = {mark: _plain_pattern(mark) for mark in ".,"}
_FORMATTED = {".": _formatted_pattern(".", ","), ",": _formatted_pattern(",", ".")}


def boolean_spellings(column: Column) -> dict[str, str]:
    """Return the other words for true and false. Among amounts, "no" may as well mean unknown."""
    return _ANSWERS if column.boolean else _SHORT_BOOLEANS


def read_number(text: str, decimal: str) -> float | None:
    """Return the value of a trimmed cell with this decimal mark, or None if it has none.

    >>> read_number("($1,234.50)", "."), read_number("12,5 %", ","), read_number("1.5", ",")
    (-1234.5, 0.125, None)
    """
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    text = text.translate(_TO_PLAIN)
    if not _FORMATTED[decimal].match(text):
        return BOOLEANS.get(text.lower())
    digits = re.sub(f"[^0-9{decimal}]", "", text).replace(",", ".")
    magnitude = float("0" + digits + ("e-2" if "%" in text else ""))
    return 0 - magnitude if "-" in text or "(" in text else magnitude


def read_numbers(cells: pl.Series) -> dict[str, pl.Series]:
    """Apply ``read_number`` to every cell, with each decimal mark."""
    point = cells.cast(pl.Float64, strict=False)
    swapped = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    comma = swapped.cast(pl.Float64, strict=False)
    rest = ((point.is_null() & comma.is_null()) | cells.str.contains(AMBIGUOUS_NUMBER)) & (
        cells.is_not_null()
    )
    parsed = {".": point, ",": comma}
    if rest.any():
        positions = rest.arg_true()
        text = cells.gather(positions).str.replace_many(_LOOKALIKES)
        for mark, values in parsed.items():
            values.scatter(positions, _read_formatted(text, mark))
    return parsed


def _read_formatted(cells: pl.Series, decimal: str) -> pl.Series:
    values = cells.str.to_lowercase().replace_strict(
        BOOLEANS, default=None, return_dtype=pl.Float64
    )
    positions = cells.str.contains(_FORMATTED[decimal].pattern).arg_true()
    if positions.is_empty():
        return values
    text = pl.col("text")
    digits = text.str.replace_all(f"[^0-9{decimal}]", "").str.replace(",", ".", literal=True)
    scale = pl.when(text.str.contains("%")).then(pl.lit("e-2")).otherwise(pl.lit(""))
    magnitude = ("0" + digits + scale).cast(pl.Float64)
    signed = pl.when(text.str.contains("[-(]")).then(0 - magnitude).otherwise(magnitude)
    return values.scatter(positions, cells.gather(positions).to_frame("text").select(signed)[:, 0])


def is_exact(values: pl.Series) -> bool:
    """Say whether all the numbers are small enough for a float to hold them as exact integers."""
    bounds = cast("tuple[float | None, ...]", (values.min(), values.max()))
    return all(abs(bound or 0) < EXACT_INTEGERS for bound in bounds)


def usual_mark(cell: str, separator: str | None) -> str | None:
    """Return the conventional decimal mark for an ambiguous cell, given the field separator."""
    if "," in cell:
        return {",": ".", ";": ","}.get(separator or "")
    return None if separator == ";" else "."


def expected_mark(cell: str, column: Column, separator: str | None) -> str | None:
    """Return the saved decimal mark if training saw this cell's mark, or else the usual one."""
    seen_in_training = any(mark and mark in cell for mark in (column.decimal, column.thousands))
    return column.decimal if seen_in_training else usual_mark(cell, separator)
