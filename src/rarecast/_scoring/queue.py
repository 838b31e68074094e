"""Applying a queue rule to scored rows: ranking them all, and then handing out the ranks."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._core.refusals import Allowed, enforce, refusal
from rarecast._core.text import plural
from rarecast._scoring.queue_ranks import queue_ranks
from rarecast._thresholds.queue import Candidates
from rarecast._thresholds.queue_columns import NO_PERIOD, QueueColumns

PARTIAL = "queue-periods-partial"
NO_RIVALS = -1  # in place of the rank of a row that is nearly alone in its period
NO_RIVALS_CAUSE = (
    "A few rows lie before or after the periods of all the others, as late arrivals do. Their "
    "own periods have a place for each, however safe it is. Score them with the rest of their "
    "periods, or correct their times."
)
_FULLER = 5  # times as many rows, which another period must have to show that one is not whole


@dataclass
class QueuePlaces:
    """The ranks of the rows that are still to come, in order. 0 stands for no rank."""

    ranks: Ints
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
        return f"QueuePlaces({hashlib.sha256(self.ranks.data).hexdigest()}, {self.size})"


class _ThinEdges:
    """Finds the rows of the first and last periods, where those are too few to compete."""

    def __init__(self, places: int) -> None:
        self._places, self._rows = places, Counter[int]()
        self._thin = [np.empty((2, 0), np.int64)]  # positions and periods that may prove so

    def watch(self, batches: Iterable[Candidates]) -> Iterator[Candidates]:
        """Count each period's rows as they pass."""
        start = 0
        for batch in batches:
            keys, index, counts = np.unique(
                batch["period"], return_inverse=True, return_counts=True
            )
            self._rows.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
            is_thin = np.array([self._rows[key] <= self._places for key in keys.tolist()], np.bool_)
            thin = np.flatnonzero(is_thin[index])
            self._thin.append(np.array([start + thin, batch["period"][thin]]))
            start += len(batch)
            yield batch

    def positions(self) -> Ints:
        """Return where those rows are."""
        self._rows.pop(NO_PERIOD, None)
        most = min(self._places, max(self._rows.values(), default=0) // _FULLER)
        whole = np.array([key for key, rows in self._rows.items() if rows > most], np.int64)
        positions, periods = np.concatenate(self._thin, axis=1)
        starts, own = whole.view(np.float64), periods.view(np.float64)
        is_outside = (own < starts.min(initial=np.inf)) | (own > starts.max(initial=-np.inf))
        return np.asarray(positions[is_outside])


def rank_queue(queue: QueueColumns, batches: Iterable[Candidates], allow: Allowed) -> QueuePlaces:
    """Rank a table's rows. Refuse so few that all would be flagged, for lack of rivals."""
    edges = _ThinEdges(queue.size)
    ranks = queue_ranks(edges.watch(batches) if queue.time and PARTIAL not in allow else batches)
    ranks[edges.positions()] = NO_RIVALS
    if 0 < len(ranks) <= queue.size:
        message = (
            f"The data has {plural(len(ranks), 'row')}, and the queue {queue.rule} has a place for "
            "each, however safe it is. Score a whole period at once, or use predict_proba, or "
            "retune the model to a threshold."
        )
        enforce([refusal(PARTIAL, message)], allow)
    return QueuePlaces(ranks, queue.size)
