"""Which times, labels and entities some rows cover, in a form that is quick to ask and extend."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._history.rows import EVENT, TIME, key_of, known_events
from rarecast._history.spec import HistorySpec

# Rows that arrive at random leave a gap of 20 times their mean gap once in 500 million.
_CHANCE_GAPS = 20


@dataclass(frozen=True)
class SortedValues:
    """The values of several tables. Each table is sorted apart, so adding a short one is quick."""

    tables: tuple[NDArray[Any], ...]  # none is empty

    @classmethod
    def of(cls, values: pl.Series) -> "SortedValues":
        """Sort one table's values, without the nulls."""
        return cls((np.sort(values.drop_nulls().to_numpy()),) if values.count() else ())

    def __or__(self, other: "SortedValues") -> "SortedValues":
        """Add the values that are new, so that a row which is in both tables counts once."""
        added = (values[~self.has(values)] for values in other.tables)
        return SortedValues((*self.tables, *filter(len, added)))

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    @property
    def all(self) -> NDArray[Any]:
        """Every value, in order."""
        if len(self.tables) == 1:
            return self.tables[0]
        return np.sort(np.concatenate(self.tables)) if self.tables else np.empty(0)

    @property
    def first(self) -> float:
        """The least value."""
        return min((float(values[0]) for values in self.tables), default=np.inf)

    def last_before(self, limit: float) -> float:
        """Return the greatest value that is strictly less than the limit."""
        less = (values[: values.searchsorted(limit)] for values in self.tables)
        return max((float(values[-1]) for values in less if len(values)), default=-np.inf)

    def has(self, wanted: NDArray[Any]) -> Bools:
        """Mark the wanted values that are present."""
        is_present = np.zeros(len(wanted), np.bool_)
        for values in self.tables:
            is_present |= values.take(values.searchsorted(wanted), mode="clip") == wanted
        return is_present

    def count(self, start: Floats, end: Floats) -> Ints:
        """Count the values from each start up to but not including its end."""
        counts = (values.searchsorted(end) - values.searchsorted(start) for values in self.tables)
        return sum(counts, np.zeros(np.shape(start), np.int64))


@dataclass(frozen=True)
class Coverage:
    """What one or more tables hold. The labels are counted only if a feature uses them."""

    rows: SortedValues  # `rows`, `labels` and `events` hold times; an event's is when it counts
    labels: SortedValues
    events: SortedValues
    entities: tuple[SortedValues, ...]  # the distinct keys of each of the spec's entities
    pause: float  # the longest ordinary time with no row
    # Each longer pause, as the times of the rows around it. The first and last are unbounded.
    gaps: tuple[Floats, Floats]

    @classmethod
    def of(cls, spec: HistorySpec, table: pl.DataFrame) -> "Coverage":
        """Summarise one table."""
        rows = SortedValues.of(table[TIME])
        labelled = (table if spec.uses_labels else table.clear()).drop_nulls([TIME, EVENT])
        pause = max(spec.max_pause, _CHANCE_GAPS * _mean_gap(rows.all))
        return cls(
            rows,
            SortedValues.of(labelled[TIME]),
            SortedValues.of(known_events(labelled)[TIME]),
            tuple(SortedValues.of(table[key_of(entity)].unique()) for entity in spec.entities),
            pause,
            _gaps(np.concatenate([[-np.inf], rows.all, [np.inf]]), pause),
        )

    def __or__(self, other: "Coverage") -> "Coverage":
        """Add another table. Its rows may close gaps, and do not make a longer pause ordinary."""
        if other is self or not self.rows:
            return other
        starts, ends = _gaps(np.sort(np.concatenate([*self.gaps, other.rows.all])), self.pause)
        old_starts, old_ends = self.gaps
        was_gap = ends <= old_ends[old_starts.searchsorted(starts, "right") - 1]
        return Coverage(
            self.rows | other.rows,
            self.labels | other.labels,
            self.events | other.events,
            tuple(a | b for a, b in zip(self.entities, other.entities, strict=True)),
            self.pause,
            (starts[was_gap], ends[was_gap]),
        )


def _mean_gap(times: Floats) -> float:
    """Return the mean gap in the middle half of some sorted times, which no stray time can move."""
    middle = times[len(times) // 4 : len(times) - len(times) // 4]
    return float(middle[-1] - middle[0]) / len(middle) if len(middle) else 0.0


def _gaps(times: Floats, pause: float) -> tuple[Floats, Floats]:
    before = np.flatnonzero(np.diff(times) > pause)
    return times[before], times[before + 1]
