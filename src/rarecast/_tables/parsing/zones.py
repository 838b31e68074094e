"""Matching the zone in which each time is written to the zone of its column."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.time.zones import Zones, clock_of
from rarecast._findings.columns import OTHER_ZONE, ZONE_ADDED, ZONE_LACKING
from rarecast._tables.names import quoted
from rarecast._tables.parsing.dates import DAY, WRITTEN_ZONE, read_zone

_WRITTEN_ZONE = re.compile(WRITTEN_ZONE)


class ZoneError(ValueError):
    """A time's local clock cannot be known. ``cell`` is its value if the refusal is allowed."""

    def __init__(self, cell: float) -> None:
        super().__init__("the time's zone does not suit its column")
        self.cell = cell


def written_offset(value: object) -> float:
    """Return the offset from UTC with which one time is written, or NaN if it has none."""
    if isinstance(value, datetime) and value.tzinfo and (offset := value.utcoffset()) is not None:
        return offset.total_seconds() * 1e6
    found = _WRITTEN_ZONE.search(value) if isinstance(value, str) else None
    return _offset(found[1]) if found else np.nan


def written_offsets(stored: pl.Series) -> Floats | None:
    """Apply `written_offset` to a column. Return None if no cell has a zone."""
    dtype = stored.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        ticks_per_microsecond = {"ms": 1e-3, "us": 1, "ns": 1e3}[dtype.time_unit]
        instants = stored.to_physical().to_numpy() / ticks_per_microsecond
        return clock_of((dtype.time_zone,)).offset(instants)
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    cells = stored.cast(pl.String)
    if not cells.str.contains(WRITTEN_ZONE).any():
        return None
    if cells.str.ends_with("Z").all():  # far quicker than finding each cell's zone
        return np.zeros(len(cells))
    zones = cells.str.extract(WRITTEN_ZONE)
    offsets = {zone: _offset(zone) for zone in zones.drop_nulls().unique()}
    return zones.replace_strict(offsets, default=np.nan, return_dtype=pl.Float64).to_numpy()


def _offset(zone: str) -> float:
    offset = read_zone(zone.lower().lstrip("zutcgm") or "+00")
    return np.nan if offset is None else offset


def offsets_by_day(instants: Floats, offsets: Floats) -> dict[tuple[int, float], int]:
    """Count the times that have each offset on each day in UTC."""
    cells = pl.DataFrame({"day": instants // DAY, "offset": offsets}).drop_nans()
    return {(int(day), offset): n for day, offset, n in cells.group_by(pl.all()).len().iter_rows()}


def match_zones(times: Floats, offsets: Floats, zones: Zones) -> tuple[Floats, Bools]:
    """Return what to add to each parsed time, and mark those whose local time cannot be known.

    A time in another zone is the same instant. But where the column's zone is one of several, an
    offset that another of them has is a change of the clocks, and the time counts as it is written.
    A time also counts as written if it has a zone and the column has none, or the reverse. Such a
    time is marked, unless it is a plain date.
    """
    has_zone, written = ~np.isnan(offsets), np.nan_to_num(offsets)
    has_clock = np.rint((times + written) / 1e6) % 86_400 > 0
    if not zones:
        return written, has_zone & has_clock
    possible = np.array([clock_of((zone,)).offset(times) for zone in zones])
    fits = possible == offsets
    as_written = ~has_zone | (fits.any(axis=0) & ~fits[0])
    shift = np.where(as_written, clock_of(zones).instant(times + written) - times, 0)
    is_open = ~fits.any(axis=0) & (possible != possible[0]).any(axis=0) & ~np.isnan(times)
    return np.nan_to_num(shift), np.where(has_zone, is_open, has_clock)


def zone_refusal(place: str, value: object, column: Column, in_training: bool = False) -> Finding:
    """Return the refusal of a time that `match_zones` has marked."""
    values = {"place": place, "column": quoted(column.name), "time": quoted(str(value))}
    if not column.zones:
        return ZONE_ADDED(**values, in_training=in_training)
    if np.isnan(written_offset(value)):
        return ZONE_LACKING(**values, in_training=in_training, zone=column.zones[0])
    return OTHER_ZONE(**values)
