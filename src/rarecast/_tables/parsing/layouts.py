"""Dates that only their whole column explains: digits such as 123024, and months such as Aug-24."""

import re
from collections.abc import Collection

from rarecast._core.column import Column
from rarecast._tables.parsing import errors
from rarecast._tables.parsing.dates import MONTH, day_of, read_date
from rarecast._tables.parsing.epochs import DD, MM, epoch_of

MONTH_AND_YEAR = f"(?i)^{MONTH}[- ][0-9]{{2}}$"
_ORDERS = {"ddmmyyyy": "dmy", "mmddyyyy": "mdy", "ddmmyy": "dmy", "mmddyy": "mdy", "yymmdd": "ymd"}
_LAYOUTS = {(layout,) for layout in (*_ORDERS, "mmyyyy", "mmm-yy")}
_DAY_OF_YEAR = "0(1[1-9]|2[0-9])([0-2][0-9]{2}|3[0-6][0-9])"  # yyddd
_D, _M, _YYYY = "(0?[1-9]|[12][0-9]|3[01])", "(0?[1-9]|1[0-2])", "(19[0-9]{2}|20[0-9]{2})"
_DIGITS = re.compile(
    f"({_D}?{_M}|{_M}{_D}){_YYYY}|({DD}{MM}|{MM}{DD})[0-9]{{2}}|(?!00)..{MM}{DD}|{_DAY_OF_YEAR}"
)
_NO_DATE = (-9999, -999, -99, -9, -1, 0, 999_999, 99_999_999)
_MOST, _FEW, _ALL_DAYS = 0.9, 3, 28


def has_layout(column: Column) -> bool:
    """Say whether a column's dates need `with_marks`. Its one unit is then their layout."""
    return column.kind == "date" and column.units in _LAYOUTS


def with_marks(text: str, layout: str) -> str:
    """Write a cell as `read_date` takes it. A cell that is not in the layout is left as it is.

    >>> with_marks("1312024", "mmddyyyy"), with_marks("Aug-24", "mmm-yy")
    ('01/31/2024', '1-Aug-24')
    """
    if layout == "mmm-yy":
        return f"1-{text}" if re.match(MONTH_AND_YEAR, text) else text
    fields = re.sub("dd|mm|yy", "([0-9]{2})", layout.replace("yyyy", _YYYY))
    match = re.fullmatch(fields, re.sub("[.,]0+$", "", text).zfill(len(layout)))
    return "/".join(match.groups()) if match else text


def digits_of(numbers: Collection[float]) -> set[str]:
    """Return the numbers' digits if most could spell a date, but not as 20240131 or 202401 does."""
    given = [number for number in numbers if number not in _NO_DATE]
    digits = {f"{number:06.0f}" for number in given if 1e4 <= number < 1e8 and not number % 1}
    least = _MOST * len(given)
    if sum(bool(_DIGITS.fullmatch(text)) for text in digits) < least:
        return set()
    return digits if sum(read_date(text, "ymd") is not None for text in digits) < least else set()


def are_counts(digits: Collection[str]) -> bool:
    """Say whether the last digits vary as a counter's do, rather than the first as a date's do."""
    ends = [(int(text[-2:]) + 31) % 100 for text in digits]  # so that 00 follows 99
    heads, middles = ({text[:-n] for text in digits} for n in (4, 2))
    return len(heads) < _FEW and max(ends) - min(ends) > min(_FEW * (len(middles) - 1), 49)


def layout_of(
    texts: Collection[str], order: str | None, cell: errors.Cell, is_padded: bool
) -> tuple[tuple[str, ...], str | None]:
    """Return the layout of a column's distinct dates, if it has one, and their order."""
    if not max(texts).isdigit():
        days = [day for text in texts if (day := day_of(with_marks(text, "mmm-yy"), "dmy"))]
        months = {12 * day.year + day.month for day in days}
        runs_on = len({day.year for day in days}) > 1 and max(months) - min(months) < len(months)
        if runs_on or any(read_date(f"{text} 2000", "mdy") is None for text in texts):
            return ("mmm-yy",), order
        raise errors.unclear_layout(cell, ["a month and its day", "a month and its year"])
    may_count = not is_padded and epoch_of([float(text) for text in texts]) == "serial"
    if len(texts) > _ALL_DAYS and all(re.fullmatch(_DAY_OF_YEAR, text) for text in texts):
        raise errors.unclear_layout(cell, ["a serial number", "yyddd"])
    if may_count and are_counts(texts):
        return (), order
    read = {
        layout: [d for t in texts if "/" in (m := with_marks(t, layout)) and (d := day_of(m, o))]
        for layout, o in (*_ORDERS.items(), ("mmyyyy", "mdy"))
    }
    most = max(_MOST * len(texts), *map(len, read.values()))
    fits = [layout for layout, days in read.items() if len(days) >= most]
    if "mmyyyy" in fits and len(texts) > 1:  # rather than the 20th of every month
        return ("mmyyyy",), order
    fits = [each for each in fits if len({day.day for day in read[each]}) >= _ALL_DAYS] or fits
    fits = [each for each in fits if not order or _ORDERS.get(each, order) == order]
    if may_count and not order and len(texts) <= _FEW:
        if not fits:
            return (), order
        fits.append("a serial number")
    if len(fits) != 1:
        raise errors.unclear_layout(cell, fits)
    return (fits[0],), _ORDERS.get(fits[0], order)
