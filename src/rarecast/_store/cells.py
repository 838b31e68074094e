"""The one spelling in which a store keeps numbers, dates and times of day.

A date is in ISO form, and in UTC if its column has a zone.
"""

import sys
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR

_EPOCH = datetime(1970, 1, 1)
_LARGEST = sys.float_info.max  # stands for infinity, which JSON lacks
_DATE, _TIME = "%Y-%m-%dT%H:%M:%S%.f", "%H:%M:%S%.f"


def stored_cell(cell: Any, column: Column) -> object:
    """Spell a cell that `read_cell` returned.

    >>> stored_cell(1.5, Column("at", "date", zones=("Europe/Oslo",)))
    '1970-01-02T12:00:00Z'
    """
    if cell is None:
        return None
    if column.kind == "number":
        return min(max(cell, -_LARGEST), _LARGEST)
    if column.kind == "time":
        return (_EPOCH + timedelta(microseconds=round(cell * HOUR))).time().isoformat()
    try:
        moment = _EPOCH + timedelta(microseconds=round(cell * DAY))
    except OverflowError:
        return None
    return moment.isoformat() + ("Z" if column.zones else "")


def stored_cells(cells: pl.Series, column: Column) -> pl.Series:
    """Spell a column of a batch."""
    if column.kind == "number":
        return cells.clip(-_LARGEST, _LARGEST)
    if column.kind == "time":
        return cells.dt.to_string(_TIME)
    return cells.dt.to_string(_DATE + ("Z" if column.zones else ""))


def loaded_cell(stored: Any, column: Column | None) -> object:
    """Return a stored cell as a value that any model reads rightly."""
    if stored is None or column is None or column.kind == "number":
        return stored
    if column.kind == "time":
        return time.fromisoformat(stored)
    moment = datetime.fromisoformat(stored)
    return (
        moment.astimezone(ZoneInfo(column.zones[0]) if column.zones else UTC)
        if moment.tzinfo
        else moment
    )


def loaded_cells(stored: list[Any], column: Column) -> pl.Series:
    """Return stored cells as a typed column."""
    if column.kind == "number":
        numbers = pl.Series(stored, dtype=pl.Float64)
        return (
            numbers.cast(pl.Boolean)
            if column.boolean and numbers.is_in([0.0, 1.0]).all()
            else numbers
        )
    texts = pl.Series(stored, dtype=pl.String)
    if column.kind == "time":
        return texts.str.to_time(_TIME)
    zone = "Z" if column.zones else ""
    return in_zone(texts.str.to_datetime(_DATE + zone, time_unit="us", cache=False), column)


def in_zone(moments: pl.Series, column: Column) -> pl.Series:
    """Return dates, or microseconds since 1970, as dates in the column's zone."""
    return (
        moments.to_physical()
        .cast(pl.Int64)
        .cast(pl.Datetime("us", next(iter(column.zones or ()), None)))
    )
