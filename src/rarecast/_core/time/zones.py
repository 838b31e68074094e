"""Time zones: what the local clock reads at each instant, and which zone some offsets belong to.

Instants, readings of a clock and offsets are all microseconds. The first two count from 1970.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.errors import DataError

Zones = tuple[str, ...]  # as in `Column.zones`

_DAY, _HOUR = 86_400e6, 3_600e6
_WEEKS = range(0, 4_102_444_800, 7 * 86_400)  # in seconds, from 1970 to 2100
_MAX_MISFITS = 0.05  # the share of a column's times that may be written in some other zone

# A zone that keeps each offset all year. The sign in an "Etc" name is the reverse of ISO's.
FIXED_ZONES = {hours * _HOUR: f"Etc/GMT{-hours:+}" for hours in range(-12, 15)} | {
    -9.5 * _HOUR: "Pacific/Marquesas",
    0.0: "UTC",
    3.5 * _HOUR: "Asia/Tehran",
    4.5 * _HOUR: "Asia/Kabul",
    5.5 * _HOUR: "Asia/Kolkata",
    5.75 * _HOUR: "Asia/Kathmandu",
    6.5 * _HOUR: "Asia/Yangon",
    8.75 * _HOUR: "Australia/Eucla",
    9.5 * _HOUR: "Australia/Darwin",
}
# One zone for each set of rules by which clocks change.
_CHANGING_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Atlantic/Azores", "Asia/Jerusalem"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Halifax", "America/St_Johns", "America/Mexico_City"),
    *("America/Santiago", "America/Sao_Paulo", "America/Asuncion", "Africa/Cairo"),
    *("Africa/Casablanca", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


@dataclass(frozen=True, eq=False)
class Clock:
    """The instants at which a zone's clocks change, and its offsets before, between and after."""

    changes: Floats
    offsets: Floats

    @classmethod
    def from_table(cls, table: Floats) -> "Clock":
        """Invert `table`."""
        return cls(table[: len(table) // 2], table[len(table) // 2 :]) if len(table) else _UTC

    @property
    def table(self) -> Floats:
        """The changes and then the offsets, as one array. UTC's is empty."""
        return np.append(self.changes, self.offsets) if self.offsets.any() else np.empty(0)

    def offset(self, instants: Floats) -> Floats:
        """Return how far the clock is ahead of UTC."""
        return self.offsets[self.changes.searchsorted(instants, "right")]

    def reading(self, instants: Floats) -> Floats:
        """Return the local times."""
        return instants + self.offset(instants) if self.offsets.any() else instants

    def instant(self, readings: Floats) -> Floats:
        """Return the first instant at which the clock reads each local time, or a later one."""
        after = (self.changes + self.offsets[:-1]).searchsorted(readings, "right")
        return np.asarray(
            np.maximum(readings - self.offsets[after], np.append(-np.inf, self.changes)[after])
        )


_UTC = Clock(np.empty(0), np.zeros(1))


def clock_of(zones: Zones | None) -> Clock:
    """Return the clock of a column. Times that have no zone are held as if they were in UTC.

    >>> clock_of(("Europe/Oslo",)).offset(np.array([0, 20_270 * _DAY])) / _HOUR
    array([1., 2.])
    """
    return _named_clock(zones[0]) if zones and zones[0] != "UTC" else _UTC


@cache
def _named_clock(name: str) -> Clock:
    zone = _zone_info(name)
    weekly = [_offset_at(second, zone) for second in _WEEKS]
    changes, offsets = [], weekly[:1]
    for week in np.flatnonzero(np.diff(weekly)).tolist():
        before, after = _WEEKS[week], _WEEKS[week + 1]
        while before < (middle := (before + after) // 2):
            is_unchanged = _offset_at(middle, zone) == weekly[week]
            before, after = (middle, after) if is_unchanged else (before, middle)
        changes.append(after * 1e6)
        offsets.append(weekly[week + 1])
    return Clock(np.array(changes), np.array(offsets))


def _zone_info(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise DataError(
            f"The time zone {name!r} is not known on this computer. Install or upgrade tzdata."
        ) from None


def _offset_at(second: float, zone: ZoneInfo) -> float:
    offset = datetime.fromtimestamp(second, zone).utcoffset()
    return offset.total_seconds() * 1e6 if offset else 0.0


def zones_that_fit(rows: Mapping[tuple[int, float], int]) -> Zones:
    """Return the zones in which a column may be written, given its rows on each day and offset.

    One offset can leave several: in July, +02:00 suits a zone that keeps it all year, and one that
    will go back to +01:00. Times from many zones have no common clock but UTC.

    >>> zones_that_fit({(20_270, 2 * _HOUR): 9})
    ('Etc/GMT-2', 'Europe/Berlin')
    >>> zones_that_fit({(20_270, 2 * _HOUR): 9, (20_440, _HOUR): 9})
    ('Europe/Berlin',)
    """
    if (written := {offset for _, offset in rows}) <= {0}:
        return ("UTC",)
    (days, offsets), counts = np.array(list(rows)).T, np.array(list(rows.values()))
    fixed = [name for offset, name in FIXED_ZONES.items() if offset in written]
    edges = np.clip([days, days + 1], 0, _WEEKS.stop * 1e6 / _DAY) * _DAY
    distinct, index = np.unique(edges, return_inverse=True)
    misfits = {}
    for name in (*fixed, *_CHANGING_ZONES):
        zone = _zone_info(name)
        zone_offsets = np.array([_offset_at(instant / 1e6, zone) for instant in distinct.tolist()])
        misfits[name] = counts[
            (zone_offsets[index.reshape(edges.shape)] != offsets).all(axis=0)
        ].sum()
    fewest = min(misfits.values())
    best = tuple(name for name, count in misfits.items() if count == fewest)
    if fewest > _MAX_MISFITS * counts.sum() or best[0] == "UTC":
        return ("UTC",)
    return best if best[0] in fixed else best[:1]
