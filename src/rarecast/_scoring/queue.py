"""Applying a queue rule to scored rows: ranking them all, and then handing out the ranks."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._core.finding import Finding
from rarecast._scoring.queue_ranks import queue_ranks
from rarecast._thresholds.queue import NO_ENTITY, Candidates
from rarecast._thresholds.queue_columns import NO_PERIOD, QueueColumns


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


def rank_queue(
    queue: QueueColumns, batches: Iterable[Candidates]
) -> tuple[QueuePlaces, list[Finding]]:
    """Rank a table's rows, and report those that lack a period or an entity."""
    lacking = np.zeros(2, np.int64)

    def counted() -> Iterator[Candidates]:
        for rows in batches:
            lacking[:] += (rows["period"] == NO_PERIOD).sum(), (rows["entity"] == NO_ENTITY).sum()
            yield rows

    places = QueuePlaces(queue_ranks(counted()), queue.size)
    return places, queue.findings(*lacking.tolist())
