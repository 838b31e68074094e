"""Choosing the century of two-digit years, from the years that a column holds."""

from collections.abc import Collection
from datetime import date

from rarecast._core.column import LAST_SHORT_YEAR

_NEAR_FUTURE = 10  # years ahead in which a date, such as a card's expiry, is plausible
_MIN_PAST_YEARS = 5  # more distinct years than placeholders such as 1/1/70 or 31/12/99 explain
_DAYS_IN_MONTH = 31


def last_short_year(years: Collection[int]) -> int | None:
    """Return the latest year that two digits stand for, or None if the century cannot be known.

    ``years`` are as POSIX reads them, from 1969 to 2068. Years that run on through 68 and 69 are
    all of one century, and so in the past.
    """
    now = date.today().year
    future = [year for year in years if year > now]
    if max(future, default=now) <= now + _NEAR_FUTURE:
        return LAST_SHORT_YEAR
    past = [year for year in years if year < 2000]
    runs_on = len(past) >= _MIN_PAST_YEARS and min(past) + 100 - max(future) <= _NEAR_FUTURE
    # With no gap after this year, 25 could as well be 1925 as 2025.
    return min(future) - 1 if runs_on and min(future) > now + 1 else None


def may_start_with_year(days: Collection[int], years: Collection[int]) -> bool:
    """Say whether dates that were read with the day first look more like 24/01/31.

    Their supposed years then vary as days do, and their supposed days as little as years do.
    """
    if len(days) >= len(years) or not all(0 < year - 2000 <= _DAYS_IN_MONTH for year in years):
        return False
    return len(years) > _DAYS_IN_MONTH / 2 or max(years) > date.today().year
