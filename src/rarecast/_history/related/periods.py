"""Related rows whose times were cut short, to the day or the month, say.

A login of 1 March may have come after a payment at noon that day. So such a row counts only from
the end of its period, unless the rows that look back are dated in the same way.
"""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR, Duration
from rarecast._core.time.zones import clock_of

# Coarsest first, each with the distinct times that it takes to rule out chance.
_OF_DATES = {"1y": 3, "1q": 4, "1mo": 2, "1w": 4, "1d": 1}
_OF_DATES |= dict.fromkeys(["12h", "8h", "6h", "4h", "3h", "2h"], 10) | {"1h": 1}
_OF_DATES |= dict.fromkeys(["30m", "15m", "10m", "5m"], 10) | {"1m": 1, "1s": 1}
_MOSTLY = 0.9
_MANY_MIDNIGHTS = 3 / 24  # a share of hourly times
# The rows are dated by the midnights of another zone, or by weeks that start on another day.
_SHIFTED = {"day": DAY, "week": 7 * DAY}


def periods_of(theirs: Floats, ours: Floats, time: Column) -> tuple[str, ...]:
    """Return the periods that a table's rows are dated by, given samples of both tables' times."""

    def share(period: str, times: Floats) -> float:
        return (
            float((_length(period).period_start(times, time) == times).mean())
            if len(times)
            else 1.0
        )

    if time.kind != "date":
        return ("1",) if share("1", theirs) >= _MOSTLY and share("1", ours) < 1 else ()
    distinct = len(np.unique(theirs))
    cut_to = (
        p for p, least in _OF_DATES.items() if distinct >= least and share(p, theirs) >= _MOSTLY
    )
    # Readings at 06:00 and 18:00 are not cut to six hours, or some would be at midnight.
    cut_to = (p for p in cut_to if _length(p).length <= HOUR or share("1d", theirs))
    periods = [period for period in cut_to if share(period, ours) < 1][:1]
    are_days = periods in ([], ["1d"]) and share("1d", theirs) >= _MOSTLY
    is_weekly = _weekday_share(theirs, time) >= _MOSTLY > _weekday_share(ours, time)
    if are_days and is_weekly and distinct >= _OF_DATES["1w"]:
        return ("week",)
    if share("1d", ours) == 1 or share("1d", theirs) >= _MOSTLY:
        return tuple(periods)
    clock = clock_of(time.zones).reading(theirs) % DAY
    is_usual = np.abs(clock - np.quantile(clock, 0.5, method="lower")) <= HOUR  # summer or winter
    if distinct > 2 and is_usual.mean() >= _MOSTLY and len(np.unique(clock[is_usual])) <= 2:
        return ("day",)
    # Any single row may have lost its hour, unless midnight is just one of the hours.
    is_hourly = share("1h", theirs) >= _MOSTLY and share("1d", theirs) < _MANY_MIDNIGHTS
    return (*periods, *(() if is_hourly else ("1d",)))


def _weekday_share(times: Floats, time: Column) -> float:
    """Return the share of the times that fall on their commonest day of the week."""
    weekdays = (clock_of(time.zones).reading(times) // DAY % 7).astype(np.int64)
    return float(np.bincount(weekdays, minlength=7).max() / max(len(times), 1))


def _length(period: str) -> Duration:
    return Duration.of("period", period)


def at_period_ends(times: Floats, periods: tuple[str, ...], time: Column) -> Floats:
    """Move each time that is the start of one of the periods to the last moment of that period."""
    moved = times
    for period in periods:
        if period in _SHIFTED:
            ends = times + _SHIFTED[period]
        else:
            length = _length(period)
            # Half a period more allows for months of any length, and for clocks that change.
            following = length.period_start(times + 1.5 * length.length, time)
            ends = np.where(length.period_start(times, time) == times, following, -np.inf)
        moved = np.fmax(moved, np.where(np.isfinite(ends), np.nextafter(ends, -np.inf), np.nan))
    return moved


def day_starts(times: Floats, time: Column) -> Floats:
    """Cut times to their days."""
    return _length("1d").period_start(times, time)


def is_period(period: str, time: Column) -> bool:
    """Say whether `periods_of` can give a period for this kind of time."""
    return period in (*_OF_DATES, *_SHIFTED) if time.kind == "date" else period == "1"
