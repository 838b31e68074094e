"""Lengths of time, and arithmetic on a time column's values.

Times are floats: microseconds since 1970 in UTC for dates, and otherwise the column's own numbers.
"""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import EPOCHS, Column
from rarecast._core.errors import UsageError
from rarecast._core.time.zones import clock_of

SECOND, MINUTE, HOUR, DAY = 1e6, 60e6, 3_600e6, 86_400e6
_FIXED_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1e3, "us": 1.0}
_UNITS = {"y": 365.25 * DAY, "q": 91.3125 * DAY, "mo": 30.4375 * DAY, "w": 7 * DAY, **_FIXED_UNITS}
_TERM = re.compile(r"([0-9]{1,18})(mo|ms|us|[yqwdhms])")
_CALENDAR = re.compile("y|q|mo")
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_FIRST_MONDAY = 4 * DAY
_LONGEST = 1000 * _UNITS["y"]
_WORDS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}


@dataclass(frozen=True)
class Duration:
    """A length of time: one of Polars' spellings, such as "7d", or a number in a column's unit."""

    value: str | float

    @classmethod
    def of(cls, argument: str, given: object) -> "Duration":
        """Read a spelling, a timedelta or a number.

        >>> [str(Duration.of("every", d)) for d in ("1MO", timedelta(hours=36), "2", "0d")]
        ['1mo', '1d12h', '2', '0']
        """
        if isinstance(given, str) and re.search("[0-9]M(?![Oo])", given):
            raise UsageError(
                f"{argument} is {given!r}, and a capital M may mean months or minutes. Write mo "
                "for months, as in 3mo, or m for minutes."
            )
        value = _value(given)
        if value is None:
            raise UsageError(
                f"{argument} is {given!r}. Give a duration such as 6h, 7d, 1w or 1mo; or, where "
                "the time column holds numbers, a number in its unit, 0 or more."
            )
        duration = cls(value)
        return duration if duration.length else cls(0.0)

    def __str__(self) -> str:
        return self.value if isinstance(self.value, str) else repr(self.value).removesuffix(".0")

    @cached_property
    def length(self) -> float:
        """The length in the unit of times. A month or a year counts as its average."""
        if not isinstance(self.value, str):
            return self.value
        return sum(int(count) * _UNITS[unit] for count, unit in _TERM.findall(self.value))

    def on(self, argument: str, time: Column) -> "Duration":
        """Return the duration as meant for a time column; refuse a duration that does not suit it.

        On dates that are written as numbers, a whole number counts their days or months, or the
        unit of a Unix time.

        >>> str(Duration(3.0).on("every", Column("month", "date", unit="mo")))
        '3mo'
        """
        is_count = time.unit and isinstance(self.value, float) and self.value.is_integer()
        meant = Duration.of(argument, f"{self}{time.unit}") if is_count else self
        if time.epoch and time.epoch != "serial" and isinstance(self.value, float):
            meant = Duration.of(argument, _spelling(round(self.value * EPOCHS[time.epoch].ticks)))
        meant.check(argument, time)
        return meant

    def check(self, argument: str, time: Column) -> None:
        """Refuse a duration that does not suit the time column. 0 suits any."""
        if not self.length or time.kind == ("date" if isinstance(self.value, str) else "number"):
            return
        remedy = {
            "date": f"holds dates. Give it a unit, such as {self}d for days or {self}h for hours.",
            "number": "holds numbers. Give a plain number in its unit, or make the column dates.",
        }.get(time.kind, "holds neither dates nor numbers. Name a column that does.")
        raise UsageError(f'{argument} is {self}, and the time column "{time.name}" {remedy}')

    def before(self, times: Floats) -> Floats:
        """Return the times that are this much earlier, by the calendar."""
        return self._offset(times, -1)

    def after(self, times: Floats) -> Floats:
        """Return the times that are this much later, by the calendar."""
        return self._offset(times, 1)

    def check_period(self, argument: str, time: Column) -> None:
        """Refuse a duration that cannot cut the time column into periods."""
        self.check(argument, time)
        if time.kind not in ("date", "number"):
            raise UsageError(
                f'{argument} is {self}, and the time column "{time.name}" holds neither dates nor '
                "numbers. Name a column that does."
            )
        if len({unit in _MONTHS for _, unit in _TERM.findall(str(self))}) > 1:
            raise UsageError(
                f"{argument} is {self}, which mixes months with shorter units, so its periods "
                "have no fixed start. Give one kind, such as 1mo or 45d."
            )

    def period_start(self, times: Floats, time: Column) -> Floats:
        """Return the start of the period of this length that holds each time.

        Periods are counted from 1970 on the column's local clock, or from 0, and weeks start on
        Monday. With a length of 0, each distinct time is a period.

        >>> Duration(0.1).period_start(np.array([0.3, 0.39, -0.01]), Column("t", "number")).tolist()
        [0.3, 0.3, -0.1]
        """
        if not self.length:
            return times
        if not isinstance(self.value, str):
            return _multiple_below(times, self.value)
        clock = clock_of(time.zones)
        local = clock.reading(times)
        if self.length <= HOUR:  # the hour that the clocks repeat has periods of its own
            return times - local % self.length
        return clock.instant(self._calendar_start(local))

    def _calendar_start(self, times: Floats) -> Floats:
        terms = _TERM.findall(str(self))
        if months := sum(int(count) * _MONTHS.get(unit, 0) for count, unit in terms):
            known = np.nan_to_num(times).astype("datetime64[us]").astype("datetime64[M]")
            starts = (known - known.astype(np.int64) % months).astype("datetime64[us]")
            return np.where(np.isnan(times), np.nan, starts.astype(np.int64))
        origin = _FIRST_MONDAY if all(unit == "w" for _, unit in terms) else 0.0
        return times - (times - origin) % self.length

    def _offset(self, times: Floats, sign: int) -> Floats:
        if not (isinstance(self.value, str) and _CALENDAR.search(self.value)):
            return times + sign * self.length
        dates = (
            pl.Series(np.atleast_1d(times), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
        )
        moved = dates.dt.offset_by(self.value if sign > 0 else f"-{self.value}")
        return moved.to_physical().cast(pl.Float64).to_numpy().reshape(np.shape(times))[()]


def _multiple_below(times: Floats, step: float) -> Floats:
    """Round down to a multiple as it is written in decimals: 3 times 0.1 is 0.3, and not more."""
    decimals = max(0, -int(Decimal(repr(step)).normalize().as_tuple().exponent))
    with np.errstate(invalid="ignore"):
        nearest = np.rint(times / step)
        multiples = nearest - (np.round(nearest * step, decimals) > times)
        return np.asarray(np.round(multiples * step, decimals))


def _value(given: object) -> str | float | None:
    if isinstance(given, np.timedelta64):
        given = given.astype("timedelta64[us]").item()
    if isinstance(given, timedelta):
        given = _spelling(given // timedelta(microseconds=1)) if given >= timedelta() else None
    if isinstance(given, str):
        text = given.strip().lower()
        if text and not _TERM.sub("", text):
            return text if Duration(text).length <= _LONGEST else None
    elif isinstance(given, bool) or not isinstance(given, Real):
        return None
    try:
        number = float(given)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _spelling(microseconds: int) -> str:
    terms = []
    for unit, size in _FIXED_UNITS.items():
        count, microseconds = divmod(microseconds, int(size))
        terms += [f"{count}{unit}"] if count else []
    return "".join(terms) or "0"


def length_in_words(length: float, time: Column) -> str:
    """Describe a difference between two times.

    >>> length_in_words(7 * DAY, Column("t", "date")), length_in_words(2, Column("Year", "number"))
    ('7 days', '2 units of Year')
    """
    unit, size, suffix = "unit", 1.0, f" of {time.name}"
    if time.kind == "date":
        fitting = ((word, span) for word, span in _WORDS.items() if length >= span or not length)
        (unit, size), suffix = next(fitting, ("second", SECOND)), ""
    count = f"{float(f'{length / size:.3g}'):,.10g}"
    return f"{count} {unit}{'' if count == '1' else 's'}{suffix}"


def time_in_words(value: float, time: Column) -> str:
    """Write one time as its column would, on its local clock.

    >>> time_in_words(DAY, Column("t", "date")), time_in_words(2024.0, Column("t", "number"))
    ('1970-01-02', '2024')
    """
    if time.kind != "date":
        return f"{value:.15g}"
    local = clock_of(time.zones).reading(np.array([value])).item()
    moment = np.datetime64(round(local), "us")  # a zone can take a time outside datetime's years
    return str(moment.astype("datetime64[s]")).replace("T", " ").removesuffix(" 00:00:00")
