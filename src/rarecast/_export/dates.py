"""Dates as nodes: the local clock, the cycles of the calendar, and dates that are numbers."""

from math import nan

from rarecast._core.column import EPOCHS, Epoch
from rarecast._core.time.duration import DAY
from rarecast._core.time.zones import Clock
from rarecast._export.arithmetic import floor, modulo, round_half_even
from rarecast._export.graph import Constant, Node, call, where
from rarecast._features.derivation import DAYS_PER_YEAR
from rarecast._tables.parsing.epochs import PLACEHOLDER_COUNTS, PLACEHOLDER_DAYS, SPELT


def local_days(days: Node, clock: Clock) -> Node:
    """Return what a clock reads at each instant, in days since 1970."""
    if not len(clock.table):
        return days
    instant = round_half_even(days * DAY)

    def offset(low: int, high: int) -> Node:
        if low == high:
            return Constant(float(clock.offsets[low]))
        middle = (low + high) // 2
        is_before = instant < float(clock.changes[middle])
        return where(is_before, offset(low, middle), offset(middle + 1, high))

    return (instant + offset(0, len(clock.changes))) / DAY


def days_of_number(number: Node) -> Node:
    """Return the days since 1970 of a date such as 20240401 or 202404; missing if it is none."""
    is_month = (number >= 190_001) & (number <= 219_912)
    is_whole = call("equal", number, floor(number)) & (number < 1e8)
    digits = where(is_whole, where(is_month, number * 100 + 1, where(number >= 1e7, number)))
    month, day = modulo(digits // 100, 100), modulo(digits, 100)
    year = digits // 10_000 - where(month < 3, 1, 0)  # which starts on 1 March
    of_year = (modulo(month + 9, 12) * 153 + 2) // 5 + day - 1
    days = year * 365 + year // 4 - year // 100 + year // 400 + of_year - 719_468
    return where((month >= 1) & (month <= 12) & call("equal", _day_of_month(days), day), days)


def days_of_count(count: Node, epoch: Epoch) -> Node:
    """Return the days since 1970 of a Unix time or a serial number; missing if it is none."""
    unit = EPOCHS[epoch]
    valid = where((abs(count) >= unit.least) & (abs(count) < unit.limit), count)
    for low, high in SPELT:
        valid = where((count >= low) & (count < high), nan, valid)
    if not unit.origin:
        is_day = call("equal", count / unit.per_day, count // unit.per_day)
        valid = where((abs(count) < unit.least) & is_day, count, valid)
        days = count / unit.per_day
        for value, (low, high) in ((count, PLACEHOLDER_COUNTS), (days, PLACEHOLDER_DAYS)):
            valid = where((value >= low) & (value < high), count, valid)
    return round_half_even((valid - unit.origin) * unit.ticks) * unit.tick / DAY


def _day_of_month(days: Node) -> Node:
    of_era = modulo(floor(days) + 719_468, 146_097)
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (year * 365 + year // 4 - year // 100)
    return of_year - ((of_year * 5 + 2) // 153 * 153 + 2) // 5 + 1


CALENDAR = {
    "weekday": lambda days: modulo(floor(days) + 3, 7),
    "day_of_year": lambda days: modulo(floor(days), DAYS_PER_YEAR),
    "hour": lambda days: round_half_even((days - floor(days)) * 1440) / 60,
    "day": _day_of_month,
}
