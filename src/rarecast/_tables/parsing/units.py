"""Units of numbers: a currency, a percent sign, or a word after the number, as in "71.5 kg"."""

import re
from functools import lru_cache

import polars as pl

from rarecast._tables.parsing import numbers
from rarecast._tables.parsing.dates import MINUTES_AND_SECONDS

_SIGN = f"({numbers.CURRENCY}|%)"
_SAME_CURRENCY = {
    **dict.fromkeys(("US$", "USD"), "$"),
    **dict.fromkeys(("JPY", "CNY", "円", "元"), "¥"),
    **dict.fromkeys(("SEK", "NOK", "DKK"), "kr"),
    "EUR": "€",
    "GBP": "£",
    "INR": "₹",
    "PLN": "zł",
    "BRL": "R$",
    "CAD": "C$",
    "AUD": "A$",
}
_NUMBER = f"[-+\u2212]?{numbers.CURRENCY}?[0-9](?:[0-9.,' \xa0\u202f]*[0-9])?"
WITH_UNIT = rf"^(?P<number>{_NUMBER})(?P<unit>\s?[\p{{L}}°][\p{{L}}°²³/]{{0,11}}[23]?\.?)$"
"""A number and then a word. The word keeps any space before it."""
DURATION = (
    r"^(?:(-?[0-9]{1,7}) days?(?:,? |$))?"
    r"(?:([+-]?)([0-9]{1,7}):([0-5][0-9]):([0-5][0-9])(?:[.,]([0-9]+))?)?$"
)
"""A duration of pandas, Python, a spreadsheet or a database. Days and clock are signed apart."""
DAYS_AND_CLOCK = (
    r"^(?:INTERVAL ')?(?:([+-])0*)?([0-9]{1,5})[. ]"
    r"((?:[01]?[0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:[.,][0-9]+)?)(?:' DAY TO SECOND)?$"
)
"""A duration of .NET, Oracle, Spark or Django. Only Django's sign is that of the days alone."""
_NEGATIVE_OF_DJANGO = r"-[1-9][0-9]* [0-9:]{8}(?:\.(?!0{6})[0-9]{6})?"
ISO_DURATION = r"^-?P(?:-?[0-9]{1,7}D|(?:-?[0-9]{1,7}D)?T(?:[0-9]{1,12}(?:[.][0-9]+)?[HMS]){1,3})$"
"""An ISO 8601 duration, without months or years, which have no fixed length."""
_ISO_MICROSECONDS = {"D": 86_400e6, "H": 3600e6, "M": 60e6, "S": 1e6}
SECONDS = "second"  # the unit of a column of durations


def unit_name(written: str) -> str:
    """Return the one name of a unit that can be written in several ways.

    >>> unit_name("EUR"), unit_name(" Days"), unit_name("ms"), unit_name(" lbs.")
    ('€', 'day', 'ms', 'lb')
    """
    if re.fullmatch(_SIGN, written):
        return _SAME_CURRENCY.get(written, written)
    word = written.strip().lower().removesuffix(".")
    return word.removesuffix("s") if len(word) > 2 and "/" not in word else word


def signs_of(cells: pl.Series) -> pl.Series:
    """Return the name of each cell's currency, or its percent sign; null where it has neither."""
    return cells.str.extract(_SIGN).replace(_SAME_CURRENCY)


def is_currency(unit: str) -> bool:
    """Say whether a unit is money."""
    return bool(re.fullmatch(numbers.CURRENCY, unit))


def read_quantity(text: str, decimal: str, units: tuple[str, ...]) -> float | None:
    """Return the value of a cell that has one of these units or none, and None for any other.

    A zero, or any cell if there are no ``units``, may have any currency or a percent sign.

    >>> [read_quantity(text, ".", ("kg",)) for text in ("71.5 KG", "71.5", "71.5 lb", "$71.5")]
    [71.5, 71.5, None, None]
    """
    if SECONDS in units and (seconds := _seconds(text)) is not None:
        return seconds
    if suffix := _suffix(units):
        text = re.sub(suffix, "", text)
    value, sign = numbers.read_number(text, decimal), re.search(_SIGN, text) if units else None
    return None if value and sign and unit_name(sign[0]) not in units else value


def read_quantities(cells: pl.Series, units: tuple[str, ...]) -> dict[str, pl.Series]:
    """Apply ``read_quantity`` to every cell, with each decimal mark."""
    written = cells
    if suffix := _suffix(units):
        cells = cells.str.replace(suffix, "")
    parsed = numbers.read_numbers(cells)
    if not units:
        return parsed
    if SECONDS in units:
        seconds = pl.Series([text and _seconds(text) for text in written], dtype=pl.Float64)
        parsed = {mark: seconds.fill_null(values) for mark, values in parsed.items()}
    is_other = ~signs_of(cells).fill_null(units[0]).is_in(units)
    return {mark: v.set(is_other & (v.fill_null(0) != 0), None) for mark, v in parsed.items()}


def _seconds(text: str) -> float | None:
    if re.match(ISO_DURATION, text):
        fields = re.findall("(-?[0-9.]+)([DHMS])", text)
        total = sum(round(float(count) * _ISO_MICROSECONDS[unit]) for count, unit in fields)
        return (-total if text[0] == "-" else total) / 1e6
    if short := re.match(MINUTES_AND_SECONDS, text):
        text = f"{short[1]}0:{short[2]:0>2}:{short[3]}"
    elif bare := re.match(DAYS_AND_CLOCK, text):
        is_django = re.fullmatch(_NEGATIVE_OF_DJANGO, text)
        if is_django and len(bare[2]) > 1:  # Oracle, which pads to two digits, writes the same
            return None
        minus = "-" * (bare[1] == "-")
        text = f"{minus}{bare[2]} days {'' if is_django else minus}{bare[3]}"
    if not (text and (found := re.match(DURATION, text))):
        return None
    days, sign, hours, minutes, seconds, fraction = found.groups("0")
    clock = (int(hours) * 3600 + int(minutes) * 60 + int(seconds)) * 10**6
    clock += int(fraction.ljust(6, "0")[:6])
    return (int(days) * 86_400 * 10**6 + (-clock if sign == "-" else clock)) / 1e6


@lru_cache(maxsize=64)
def _suffix(units: tuple[str, ...]) -> str | None:
    """Return the pattern of the units that are words. The parser of numbers knows the signs."""
    words = [
        re.escape(unit) + ("s?" if len(unit) > 1 else "")
        for unit in units
        if not re.fullmatch(_SIGN, unit)
    ]
    return rf"(?i)\s?(?:{'|'.join(words)})\.?$" if words else None
