"""Parsing dates and times of day, in their common spellings, to microseconds.

Polars parses ISO 8601. For other spellings it infers one format for a column, and dateutil swaps
day and month in silence, so a pattern splits those into a day, a clock time and a zone. Each has
few distinct spellings in a column, so the functions for one cell are fast enough for all of them.
"""

import re
from collections.abc import Callable, Iterable
from datetime import date
from functools import partial
from statistics import median
from typing import Literal

import polars as pl

from rarecast._core.column import LAST_SHORT_YEAR

DAY = 86_400_000_000
HOUR = 3_600_000_000
_EPOCH = date(1970, 1, 1).toordinal()
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: number for number, name in enumerate(_NAMES.split(), 1) for n in (9, 3, 4)}

MONTH = f"(?:{'|'.join(_MONTHS)})"
_N, _NN, _YEAR = "[0-9]{1,2}", "[0-9]{2}", "[0-9]{4}"
_NTH = f"{_N}(?:st|nd|rd|th)?"
SHORT_YEAR = f"{_N}/{_N}/{_NN}|{_NN}-{_NN}-{_NN}|{_NN}[.]{_NN}[.]{_NN}"
SHORT_YEAR_AFTER_MONTH = f"{_NTH}[-/. ]*{MONTH}[-/., ]*{_NN}"
_DAYS = (
    *(f"{_YEAR}{mark}{_N}{mark}{_N}|{_N}{mark}{_N}{mark}{_YEAR}" for mark in ("-", "/", "[.] ?")),
    SHORT_YEAR,
    f"{_YEAR}[年년] ?{_N}[月월] ?{_N}[日일]",
    f"{_NTH}[-/. ]*{MONTH}[-/., ]*(?:{_YEAR}|{_NN})",
    f"{MONTH}(?:[-/. ]+{_NTH})?[-/, ]+{_YEAR}",
    f"{_YEAR}[-/ ]{MONTH}(?:[-/ ]{_N})?",
)
CODE_LIKE_DAY = f"(?:[0-9]{{8}}|(?:19|20|21){_YEAR})(?:[.]0+)?|{_YEAR}-{_NN}|{_N}/{_YEAR}"
"""Spellings such as 2024-01 may be codes or seasons, so they count only in a column of dates."""
_CLOCK = f"{_N}:{_NN}(?::{_NN})?"
_BASIC = f"t{_NN}{_NN}(?:{_NN})?"
# The time that follows a date, including the forms of SAS, Oracle, DB2 and ISO's basic format.
_DOTTED = f"[- ]{_N}[.]{_NN}[.]{_NN}"
_LATER_CLOCK = f"(?:t|,? +| at ){_CLOCK}|:{_N}:{_NN}:{_NN}|{_DOTTED}|,? {_N}[.]{_NN}|{_BASIC}"
_HALF = "[ \xa0\u202f]?(?P<half>[ap][.]?m[.]?)?"
_FRACTION = "(?P<fraction>[0-9]{1,9})"
_ZONE = rf" ?(?:z|utc|gmt)?(?:(?P<zone>[+-]{_NN}(?::?{_NN})?)(?: [a-z]{{3,4}}| ?[\[(].*[\])])?)?"
_DATE = re.compile(
    rf"^\[?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>{'|'.join(_DAYS)}|{CODE_LIKE_DAY})"
    rf"(?:(?P<clock>{_LATER_CLOCK})(?:[.,:]{_FRACTION})?{_HALF}{_ZONE}\]?)?$"
)
_TIME = re.compile(f"^(?P<clock>{_CLOCK})(?:[.,]{_FRACTION})?{_HALF}$")
MINUTES_AND_SECONDS = "^(-?)([0-5]?[0-9]):([0-5][0-9][.,][0-9]+)$"
"""A spreadsheet's mm:ss.0. Only seconds have a fraction, so it is no time of day."""
_REWRITES = {  # for C's ctime, a day and a time in digits alone, and GMT+1
    f"^(.*[a-z] +{_N})( {_CLOCK}(?: [^ ]+)?)( {_YEAR})$": "${1}${3}${2}",
    "^((?:19|20|21)[0-9]{6})((?:[0-9]{2}){2,3})(?:[.]0+)?$": "${1}t${2}",
    "((?:utc|gmt)[+-])([0-9](?:[^0-9]|$))": "${1}0${2}",
}
WRITTEN_ZONE = (
    rf"(?i)(?:{_N}:{_NN}|{_DOTTED}|[0-9],? {_N}[.]{_NN}|{_BASIC})(?:[.,:][0-9]+)*"
    rf"\s?(?:[ap][.]?m[.]?)? ?"
    rf"((?:z|utc|gmt)?[+-]{_NN}(?::?{_NN})?|(?:utc|gmt)(?:[+-][0-9](?::{_NN})?)?|z)"
)
_ISO_STAMP = f"^[1-9][0-9]{{3}}-{_NN}-{_NN}[T ]{_NN}:{_NN}:[0-5][0-9](?:[.][0-9]{{1,6}})?Z?$"


def read_date(text: str, order: str, last_year: int = LAST_SHORT_YEAR) -> int | None:
    """Return microseconds since 1970 in UTC, or None. ``order`` is for dates such as 1/2/2024.

    >>> read_date("2/1/1970", "dmy") == read_date("1970-01-02T01:00+01:00", "mdy") == DAY
    True
    """
    if not (match := _match(text.lower())):
        return None
    day = _day(match["day"], order, last_year)
    clock, zone = _time_of(match), read_zone(match["zone"] or "+00")
    return None if day is None or clock is None or zone is None else day + clock - zone


def day_of(text: str, order: str) -> date | None:
    """Return the day that a plain date names, or None."""
    moment = read_date(text, order)
    return None if moment is None else date.fromordinal(_EPOCH + moment // DAY)


def is_plain_date(text: str) -> bool:
    """Say whether a text is a date with no time of day. The count 86400000 is not a date."""
    match = _match(text.lower())
    days = (read_date(text, order) for order in ("dmy", "mdy", "ymd"))
    return bool(match and not match["clock"] and any(day is not None for day in days))


def _match(text: str) -> re.Match[str] | None:
    if match := _DATE.match(text):
        return match
    for pattern, new in _REWRITES.items():
        text = re.sub(pattern, new.replace("${", r"\g<").replace("}", ">"), text)
    return _DATE.match(text)


def read_time(text: str) -> int | None:
    """Return microseconds since midnight, or None."""
    match = _TIME.match(text.lower())
    return _time_of(match) if match and not re.match(MINUTES_AND_SECONDS, text) else None


def read_dates(
    cells: pl.Series, orders: tuple[str, ...], last_year: int = LAST_SHORT_YEAR
) -> dict[str, pl.Series]:
    """Apply ``read_date`` to every cell, in each order."""
    if cells.str.contains(_ISO_STAMP).all():
        stamps = cells.str.strip_suffix("Z").str.replace(" ", "T", literal=True)
        moments = stamps.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
        return dict.fromkeys(orders, moments.cast(pl.Int64))
    distinct, pieces = _pieces(cells, _DATE)
    if distinct.is_empty():
        return dict.fromkeys(orders, _map_back(cells, distinct, distinct))
    within_day = _times_of(pieces) - _map_distinct(pieces["zone"].fill_null("+00"), read_zone)
    days = {
        order: _map_distinct(pieces["day"], partial(_day, order=order, last_year=last_year))
        for order in orders
    }
    return {order: _map_back(cells, distinct, day + within_day) for order, day in days.items()}


def read_times(cells: pl.Series) -> pl.Series:
    """Apply ``read_time`` to every cell."""
    cells = cells.set(cells.str.contains(MINUTES_AND_SECONDS), None)
    distinct, pieces = _pieces(cells, _TIME)
    return _map_back(cells, distinct, _times_of(pieces))


def swappable_dates(cells: pl.Series, parsed: dict[str, pl.Series]) -> pl.Series:
    """Mark the ISO dates whose day and month a spreadsheet in the wrong date order has swapped.

    It converts the cells with a day up to 12, and leaves the others, such as 31/01/2024, as text.
    """
    day_first, month_first = parsed["dmy"], parsed["mdy"]
    if day_first.null_count() == month_first.null_count() or (day_first != month_first).any():
        return pl.Series(dtype=pl.Boolean)
    month, day = (cells.str.extract(f"^{_YEAR}-({_NN})-({_NN})", group) for group in (1, 2))
    return (day != month) & (day <= "12").all()


def calendar_unit(numbers: Iterable[float]) -> Literal["d", "mo"] | None:
    """Say whether dates that are numbers are days, as 20240401 is, or months, as 202404 is.

    Numbers that also hold a time of day, such as 20240401103000, have no unit.
    """
    middle = median(numbers)
    return "mo" if middle < 1e6 else "d" if middle < 1e11 else None


def _pieces(cells: pl.Series, pattern: re.Pattern[str]) -> tuple[pl.Series, pl.DataFrame]:
    distinct = cells.unique()
    text = distinct.str.to_lowercase()
    for old, new in _REWRITES.items():
        text = text.str.replace(old, new)
    fits = text.str.contains(pattern.pattern)
    return distinct.filter(fits), text.filter(fits).str.extract_groups(
        pattern.pattern
    ).struct.unnest()


def _map_back(cells: pl.Series, distinct: pl.Series, values: pl.Series) -> pl.Series:
    if distinct.is_empty():
        return pl.Series(dtype=pl.Int64).extend_constant(None, len(cells))
    return cells.replace_strict(distinct, values, default=None, return_dtype=pl.Int64)


def _map_distinct(cells: pl.Series, read: Callable[[str], int | None]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    return _map_back(cells, distinct, pl.Series([read(text) for text in distinct], dtype=pl.Int64))


def _time_of(match: re.Match[str]) -> int | None:
    clock = _clock((match["clock"] or "0:00") + (match["half"] or ""))
    return None if clock is None else clock + int((match["fraction"] or "").ljust(6, "0")[:6])


def _times_of(pieces: pl.DataFrame) -> pl.Series:
    clock = _map_distinct(pieces["clock"].fill_null("0:00") + pieces["half"].fill_null(""), _clock)
    return clock + pieces["fraction"].fill_null("").str.pad_end(6, "0").str.head(6).cast(pl.Int64)


def _clock(text: str) -> int | None:
    hour, minute, second = [*map(int, re.findall(_N, text)), 0, 0][:3]
    if "m" in text:
        hour = hour % 12 + (12 if "p" in text else 0) if hour <= 12 else 24
    valid = hour < 24 and minute < 60 and second < 60
    return (hour * 3600 + minute * 60 + second) * 1_000_000 if valid else None


def read_zone(text: str) -> int | None:
    """Return the microseconds of an offset such as +05:30, or None."""
    offset = _clock(text)
    return -offset if offset and text[0] == "-" else offset


def _day(text: str, order: str, last_year: int) -> int | None:
    fields = re.findall(f"[0-9]+|{MONTH}", text)
    if len(digits := fields[0]) > 4 and digits.isdigit():
        fields = [digits[:4], digits[4:6], digits[6:] or "1"]
    if len(fields[0]) == 4 and fields[0].isdigit():
        order = "ymd"
    elif len(fields) == 2:
        order = "myd"
    elif fields[0] in _MONTHS or fields[1] in _MONTHS:
        order = "mdy" if fields[0] in _MONTHS else "dmy"
    field = dict(zip(order, [*fields, "1"], strict=False))
    year = int(field["y"])
    if len(field["y"]) == 2:
        year = last_year - (last_year - year) % 100
    try:
        day = date(year, _MONTHS.get(field["m"]) or int(field["m"]), int(field["d"]))
    except ValueError:
        return None
    return (day.toordinal() - _EPOCH) * DAY if len(field["y"]) > 1 else None
