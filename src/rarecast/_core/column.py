"""How one column of a table is read, and the roles that columns can have."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from rarecast._core.time.delays import DelayCurve

Kind = Literal["number", "category", "date", "time", "text"]
STRING_KINDS = ("category", "text")  # the kinds whose cells are not parsed
LAST_SHORT_YEAR = 2068  # as in POSIX: 68 is 2068, and 69 is 1969
ValueLabels = tuple[tuple[int, str], ...]  # the hash of each label, and its code
Epoch = Literal["serial", "s", "ms", "us", "ns"]


class Count(NamedTuple):
    """What a date counts, where it is a number of days or of seconds from an origin."""

    least: float  # a smaller count is in another unit, unless it is a whole day in Unix time
    usual: tuple[float, float]  # a column's median lies between these
    limit: float  # every count is smaller than this
    ticks: float  # the ticks in one unit. A date is rounded to a tick.
    tick: float = 1.0  # the length of a tick, in microseconds
    origin: float = 0.0  # the count on 1 January 1970

    @property
    def per_day(self) -> int:
        """The count of one day."""
        return round(86_400e6 / (self.ticks * self.tick))


EPOCHS: dict[Epoch, Count] = {
    "serial": Count(1e3, (1e4, 8e4), 3e6, ticks=86_400e3, tick=1e3, origin=25_569),
    "s": Count(3e7, (1e8, 2.3e9), 1e11, ticks=1e6),
    "ms": Count(3e9, (1e11, 2.3e12), 1e14, ticks=1e3),
    "us": Count(3e12, (1e14, 2.3e15), 1e17, ticks=1),
    "ns": Count(3e15, (1e17, 2.3e18), 1e19, ticks=1e-3),
}


class Column(Struct, frozen=True):
    """A column's name and kind, with the spelling its text had where it came from a text file."""

    name: str
    kind: Kind
    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] | None = None
    # The exceptions to the rule for when two names are the same: see `identifiers`.
    cased: bool = False  # whether letter case tells the names apart
    # Whether 007 is 7. "distinct": the table had both, so a stored number cannot say which it is.
    zeros: Literal["kept", "ignored", "distinct"] = "kept"
    exact: tuple[str, ...] = ()  # spellings that are names of their own, padding and all
    # The zones that a date's times may be in; the first is its local clock. Empty where they have
    # no zone. None where that is not known: a time with a zone is then converted to UTC.
    zones: tuple[str, ...] | None = None
    # Set for a date that is a number, such as 20240401 or 202404.
    unit: Literal["d", "mo"] | None = None
    # The units that its numbers were written with, such as "kg"; or a date's layout, as "mmddyy".
    units: tuple[str, ...] = ()
    last_year: int = LAST_SHORT_YEAR  # the latest year that a two-digit year stands for
    # Whether yes means true: the numbers are booleans, or the levels are answers.
    boolean: bool = False
    epoch: Epoch | None = None  # set for a date that is a count, such as a Unix time
    labels: ValueLabels = ()  # the value labels of its codes in a Stata or SPSS file


class LabelColumns(Struct, frozen=True):
    """The columns that say when a label came, and whether an earlier decision hid it."""

    time: Column | None = None
    # Added to a time at midnight: where rows have hours, a bare date means the end of that day.
    lag: float = 0.0
    blocked: Column | None = None
    logged: Column | None = None
    audited: Column | None = None

    @property
    def columns(self) -> list[Column]:
        """Those that are given."""
        return list(filter(None, (self.time, self.blocked, self.logged, self.audited)))

    def among(self, has: Callable[[str], bool]) -> "LabelColumns":
        """Keep the columns that a table has. An audit means nothing without the blocks."""
        time, blocked, logged, audited = (
            column if column and has(column.name) else None
            for column in (self.time, self.blocked, self.logged, self.audited)
        )
        return LabelColumns(time, self.lag, blocked, blocked and logged, blocked and audited)


class FollowUp(Struct, frozen=True):
    """For how long each row was watched, and the time within which its event counts."""

    duration: Column
    horizon: float
    competing: tuple[str, ...] = ()  # the labels of the ends that rule the event out
    # When events happen: for bands of the training rows, from the safest, their mean risk by each
    # of some times up to the horizon.
    times: tuple[float, ...] = ()
    risks: tuple[tuple[float, ...], ...] = ()


class Roles(Struct, frozen=True):
    """The columns that are not features, but say what happened and how to count it."""

    target: Column
    weight: Column | None = None
    group: Column | None = None
    time: Column | None = None
    entity: Column | None = None  # the entity whose rows are least independent, for the intervals
    label_delay: str | float | None = None  # a `Duration`'s value
    labels: LabelColumns = LabelColumns()
    delays: DelayCurve | None = None  # of the labels' times, as training estimated them
    # An unlabelled row with a value in any of these is only history, and lacks no label.
    of_earlier_rows: tuple[Column, ...] = ()
    exposure: Column | None = None
    follow_up: FollowUp | None = None

    @property
    def time_at_risk(self) -> Column | None:
        """The column of the rows' exposures, or of their durations."""
        return self.follow_up.duration if self.follow_up else self.exposure
