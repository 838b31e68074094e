"""Reading the columns that have a role: labels, entities and times."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.identifiers import identifier_keys
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._roles.calendar_numbers import numbers_as_dates
from rarecast._tables.parsing.dates import has_zone
from rarecast._tables.table import Batch, Part, Table


def events_of(batch: Batch, target: Column, classes: Classes) -> pl.Series:
    """Say of each row whether it is an event; null where it has no label."""
    labels = batch.frame[target.name]
    meaning = {text: classes.is_event(text) for text in labels.unique().drop_nulls()}
    if unknown := [text for text, is_event in meaning.items() if is_event is None]:
        row = int(labels.is_in(unknown).arg_true()[0])
        raise DataError(
            f'{batch.locate(row)}, column "{labels.name}": found "{labels[row]}", but the '
            f'labels are "{classes.negative}" and "{classes.positive}". '
            "Fix the cell, or empty it to leave the row out."
        )
    spellings = [text for text, is_event in meaning.items() if is_event]
    return labels.is_in(pl.Series(spellings, dtype=pl.String).implode())


def entity_keys(names: pl.Series, column: Column) -> pl.Series:
    """Return each name's key. Null stays null."""
    return pl.Series(identifier_keys(names, column)).set(names.is_null(), None)


def times_of(batch: Batch, time: Column) -> Floats:
    """Return the times in the unit of `Duration`; NaN where one is missing or infinite."""
    times = batch.frame[time.name].to_physical().cast(pl.Float64).to_numpy()
    if time.unit and batch.frame[time.name].dtype == pl.Float64:  # a model reads it as a number
        return numbers_as_dates(times)
    return np.where(np.isfinite(times), times, np.nan)


@dataclass(frozen=True)
class TimeRange:
    """A table's first and last time, and the place of a time with a zone and of one without."""

    first: float = np.inf
    last: float = -np.inf
    zoned: str | None = None
    naive: str | None = None

    def __or__(self, other: "TimeRange") -> "TimeRange":
        """Merge two ranges. Raise DataError if their times cannot be put in one order."""
        zoned, naive = self.zoned or other.zoned, self.naive or other.naive
        if zoned and naive:
            raise DataError(
                f"The time has a zone in {zoned}, and none in {naive}, so the rows cannot be put "
                "in order. Give every time a zone, or convert them all to one zone and drop it."
            )
        return TimeRange(min(self.first, other.first), max(self.last, other.last), zoned, naive)

    @property
    def is_zoned(self) -> bool | None:
        """Whether the times have a zone. None for numbers, and for dates with no time of day."""
        return True if self.zoned else False if self.naive else None


def time_range(table: Table, time: Column, runner: Runner, name: str | None = None) -> TimeRange:
    """Read the time column alone. ``name`` tells one table from another in errors."""
    return reduce(or_, runner.map(partial(_range_of_part, time, name), table.parts))


def _range_of_part(time: Column, name: str | None, part: Part) -> TimeRange:
    found = TimeRange()
    for batch in part.batches([time], raw=[time.name] * (time.kind == "date"), strict=False):
        times = times_of(batch, time)
        if not len(known := times[~np.isnan(times)]):
            continue
        found |= TimeRange(float(known.min()), float(known.max()))
        if time.kind == "date":
            zoned = has_zone(batch.raw.to_series().alias("")).set(pl.Series(np.isnan(times)), None)
            for side, rows in (("zoned", zoned.arg_true()), ("naive", (~zoned).arg_true())):
                if len(rows):
                    place = f'{batch.locate(rows[0])}, column "{time.name}"'
                    found |= TimeRange(**{side: f"{name} ({place})" if name else place})  # type: ignore[arg-type]
    return found
