"""The ranks of a table's rows, handed out in order, and the rows that have no rivals."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import Column
from rarecast._core.time.span import TimeRange, TimeSketch
from rarecast._policies.order import NO_PERIOD, Candidates

PARTIAL = "queue-periods-partial"
NO_RIVALS = -1  # in place of the rank of a row that is nearly alone in its period
_MAX_STRAY_ROWS = 2000  # the most rows of one period whose positions are kept
_FULLER = 5  # a period is not whole only if another has this many times its rows


@dataclass
class Places:
    """The ranks of the rows that are still to come, in order. 0 stands for no rank."""

    ranks: NDArray[Any]
    size: int

    def flag(self, ranks: Ints) -> Bools:
        """Say which of these ranks are within the queue."""
        return (ranks > 0) & (ranks <= self.size)

    def take(self, rows: int) -> Ints:
        """Return the ranks of the next rows."""
        taken, self.ranks = self.ranks[:rows], self.ranks[rows:]
        return taken

    def __repr__(self) -> str:
        """Identify the ranks, as the name of a part's file depends on them."""
        return f"Places({hashlib.sha256(self.ranks.data).hexdigest()}, {self.size})"


class ThinEdges:
    """Finds the rows of the first and last periods, where those periods are thin or stray."""

    def __init__(self, places: int) -> None:
        self._places, self._rows = places, Counter[int]()
        # The positions and periods of the rows that may prove thin.
        self._thin = [np.empty((2, 0), np.int64)]

    def watch(self, batches: Iterable[Candidates]) -> Iterator[Candidates]:
        """Count each period's rows as they pass."""
        start, most = 0, max(self._places, _MAX_STRAY_ROWS)
        for batch in batches:
            keys, index, counts = np.unique(
                batch["period"], return_inverse=True, return_counts=True
            )
            self._rows.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
            is_thin = np.array([self._rows[key] <= most for key in keys.tolist()], np.bool_)
            thin = np.flatnonzero(is_thin[index])
            self._thin.append(np.array([start + thin, batch["period"][thin]]))
            start += len(batch)
            yield batch

    def positions(self, time: Column) -> Ints:
        """Return the positions of the rows of thin or stray periods at either end."""
        self._rows.pop(NO_PERIOD, None)
        most = min(self._places, max(self._rows.values(), default=0) // _FULLER)
        starts = np.array([*self._rows], np.int64).view(np.float64)
        order = np.argsort(starts)
        starts, rows = starts[order], np.array([*self._rows.values()], np.int64)[order]
        usual = TimeRange.of(TimeSketch(starts, np.cumsum(rows)), time)
        positions, periods = np.concatenate(self._thin, axis=1)
        starts, row_starts = starts[(rows > most) & usual.holds(starts)], periods.view(np.float64)
        is_outside = (row_starts < starts.min(initial=np.inf)) | (
            row_starts > starts.max(initial=-np.inf)
        )
        return np.asarray(positions[is_outside])
