"""The range of a column's times, in which a few stray ones, such as 1970 or 2052, do not count."""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY

_QUANTILES, _WIDEST_GAPS = 1000, 50  # what a sketch keeps
# The most rows at one end that can be stray: the larger of this share and this count.
_FEW_SHARE, _FEW_ROWS = 0.01, 5
_MAX_SHARE = 0.1  # caps the stray rows at one end, and the rows that one placeholder can have
# A stray time lies beyond a gap that is longer than so many lengths of the tail, so many times the
# widest inner gap and, for dates, a week.
_TAIL_LENGTHS, _INNER_GAPS, _MIN_GAP_OF_DATES = 5, 5, 7 * DAY
_TAIL_ROWS = 25  # a tail is the few rows before the gap, and at least this many
_PLACEHOLDER_GAPS = 4  # multiplies the least gap, where more than a few rows lie beyond the gap


@dataclass(frozen=True)
class TimeSketch:
    """Some of a column's times, in order: its quantiles, and both ends of its widest gaps."""

    times: Floats
    ranks: Ints  # the number of rows up to and including each time

    @classmethod
    def of(cls, times: Floats) -> "TimeSketch":
        """Sketch the times that are not NaN."""
        return cls._thinned(*np.unique(times[~np.isnan(times)], return_counts=True))

    def quantiles(self, count: int) -> Floats:
        """Return so many times, evenly spaced among the rows; none if there are no rows."""
        ranks = np.linspace(1, self.ranks.max(initial=1), count if len(self.ranks) else 0)
        return self.times[self.ranks.searchsorted(ranks)]

    def __or__(self, other: "TimeSketch") -> "TimeSketch":
        times, index = np.unique(np.append(self.times, other.times), return_inverse=True)
        counts = np.append(np.diff(self.ranks, prepend=0), np.diff(other.ranks, prepend=0))
        return self._thinned(times, np.bincount(index, counts).astype(np.int64))

    @classmethod
    def _thinned(cls, times: Floats, counts: Ints) -> "TimeSketch":
        ranks = np.cumsum(counts)
        if len(times) <= _QUANTILES:
            return cls(times, ranks)
        widest = np.argpartition(np.diff(times), -_WIDEST_GAPS)[-_WIDEST_GAPS:]
        quantiles = ranks.searchsorted(np.linspace(0, ranks[-1], _QUANTILES))
        kept = np.unique(np.concatenate([quantiles, widest, widest + 1]))
        return cls(times[kept], ranks[kept])


@dataclass(frozen=True)
class TimeRange:
    """Where a column's times start and end: without the stray ones, and with them."""

    first: float = np.inf
    last: float = -np.inf
    earliest: float = np.inf
    latest: float = -np.inf
    strays: int = 0

    @classmethod
    def of(cls, times: Floats | TimeSketch, column: Column) -> "TimeRange":
        """Find the range.

        >>> found = TimeRange.of(np.append(np.arange(100.0), 9999), Column("day", "number"))
        >>> found.last, found.latest, found.strays
        (99.0, 9999.0, 1)
        """
        sketch = times if isinstance(times, TimeSketch) else TimeSketch.of(times)
        if not len(values := sketch.times):
            return cls()
        counts = np.diff(sketch.ranks, prepend=0)
        least = _MIN_GAP_OF_DATES if column.kind == "date" else 0.0
        end = _count_before_strays(values, counts, least)
        start = len(values) - _count_before_strays(-values[::-1], counts[::-1], least)
        first, last, earliest, latest = values[[start, end - 1, 0, -1]].tolist()
        return cls(first, last, earliest, latest, int(counts.sum() - counts[start:end].sum()))

    @property
    def length(self) -> float:
        """The time from the first to the last."""
        return max(self.last - self.first, 0.0)

    def holds(self, times: Floats) -> Bools:
        """Mark the times that are neither missing nor stray."""
        return (self.first <= times) & (times <= self.last)


def _count_before_strays(times: Floats, counts: Ints, least_gap: float) -> int:
    """Return how many of these distinct, rising times come before the stray ones at the end.

    A tail that thins out by degrees is long compared with any gap in it, and so is not stray.
    """
    ranks, gaps = np.cumsum(counts), np.diff(times)
    rows = ranks[-1]
    most = _MAX_SHARE * rows
    low, high = ranks.searchsorted(most, "right"), ranks.searchsorted(rows - most)
    few = min(max(_FEW_SHARE * rows, _FEW_ROWS), most)
    tail = times[:-1] - times[ranks.searchsorted(ranks[:-1] - max(few, _TAIL_ROWS))]
    usual = _INNER_GAPS * gaps[low:high].max(initial=0)
    if not (least := max(least_gap, usual)):  # numbers, nearly all of one value, have no scale
        return len(times)
    later = rows - ranks[:-1]
    is_stray = (later <= few) & (gaps > np.maximum(_TAIL_LENGTHS * tail, least))
    # One value that stands in for unknown times may be common, but it is far from all the others.
    far = max(_TAIL_LENGTHS * (times[high] - times[low]), _PLACEHOLDER_GAPS * least)
    is_stray[-1:] |= (few < later[-1:]) & (later[-1:] <= most) & (gaps[-1:] > far)
    return int(is_stray.argmax()) + 1 if is_stray.any() else len(times)
