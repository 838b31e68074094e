"""The rows that training holds in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._training.draws import draw
from rarecast._training.outcomes import Outcomes


@dataclass(frozen=True)
class Sample:
    """Every training event, and the non-events that any of several bags has drawn."""

    outcomes: Outcomes
    slots: Ints
    matrix: Floats
    keep_rate: Floats  # the chance that one bag draws a non-event with this row's features
    bags: int  # 0 for a single draw that is used whole
    seed: int

    def drawn_by(self, bag: int) -> Bools:
        """Mark the rows in one bag."""
        if not self.bags:
            return np.ones(len(self.slots), np.bool_)
        return drawn(self.outcomes, self.keep_rate, self.seed, bag)

    def take(self, rows: Bools | Ints) -> "Sample":
        """Return some of the rows."""
        arrays = self.slots[rows], self.matrix[rows], self.keep_rate[rows]
        return Sample(self.outcomes.take(rows), *arrays, self.bags, self.seed)

    @classmethod
    def concatenate(cls, parts: Sequence["Sample"]) -> "Sample":
        """Join runs of rows."""
        return cls(
            Outcomes.concatenate([part.outcomes for part in parts]),
            np.concatenate([part.slots for part in parts]),
            np.concatenate([part.matrix for part in parts]),
            np.concatenate([part.keep_rate for part in parts]),
            parts[0].bags,
            parts[0].seed,
        )

    def weights(self) -> Floats:
        """Return weights on the scale that penalties are set for, where an event weighs 1."""
        weight = self.outcomes.weight
        if weight is None:
            return np.ones(len(self.slots))
        # Single precision hides the rounding that rescaling the weights would leave.
        return np.asarray((weight / weight[self.outcomes.event].mean()).astype("f4"), np.float64)

    def rows_each(self) -> Floats:
        """Return how many of the table's rows each row stands for."""
        return np.where(self.outcomes.event, 1, 1 / (1 - (1 - self.keep_rate) ** (self.bags or 1)))

    def thinned(self, events: int, non_events: int) -> tuple[Bools, Floats]:
        """Mark about so many rows at most, and give the chance that each had of being marked."""
        event = self.outcomes.event
        chance = np.where(event, events / event.sum(), non_events / (~event).sum()).clip(max=1)
        rows = draw(self.seed, "thinning", self.outcomes.position) < chance
        return rows, (chance / self.rows_each())[rows]


def drawn(outcomes: Outcomes, keep_rate: Floats, seed: int, bag: int) -> Bools:
    """Mark every event, and each non-event with its chance."""
    return outcomes.event | (draw(seed, f"bag {bag}", outcomes.position) < keep_rate)
