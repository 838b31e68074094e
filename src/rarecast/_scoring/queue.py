"""Applying a queue rule to scored rows: ranking them all, and then handing out the ranks."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from rarecast._core.arrays import Bools, Ints
from rarecast._core.refusals import Allowed, enforce, refusal
from rarecast._core.text import plural
from rarecast._scoring.queue_ranks import queue_ranks
from rarecast._thresholds.queue import Candidates
from rarecast._thresholds.queue_columns import QueueColumns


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


def rank_queue(queue: QueueColumns, batches: Iterable[Candidates], allow: Allowed) -> QueuePlaces:
    """Rank a table's rows. Refuse so few that all would be flagged, for lack of rivals."""
    ranks = queue_ranks(batches)
    if 0 < len(ranks) <= queue.size:
        message = (
            f"The data has {plural(len(ranks), 'row')}, and the queue {queue.rule} has a place for "
            "each, however safe it is. Score a whole period at once, or use predict_proba, or "
            "retune the model to a threshold."
        )
        enforce([refusal("queue-periods-partial", message)], allow)
    return QueuePlaces(ranks, queue.size)
