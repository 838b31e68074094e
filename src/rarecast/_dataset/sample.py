"""The rows that training holds in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.hashing import draw
from rarecast._dataset.targets import Targets


@dataclass(frozen=True)
class Sample:
    """Every training event, a uniform draw of the non-events, and those that any bag has drawn."""

    targets: Targets
    fold_ids: Ints
    matrix: Floats
    uniform: Bools  # the events, and the uniform draw
    uniform_rate: float  # a non-event's chance of being in that draw
    seed: int
    # The chance that one bag draws a non-event with this row's features. None where there are no
    # bags, and the uniform draw is used whole.
    bag_rate: Floats | None = None

    @property
    def keep_rate(self) -> Floats:
        """For each row, the chance that a model learns from a non-event like it."""
        if self.bag_rate is None:
            return np.full(len(self.fold_ids), self.uniform_rate)
        return self.bag_rate

    def drawn_by(self, bag: int) -> Bools:
        """Mark the rows in one bag: every event, and each non-event with its chance."""
        if self.bag_rate is None:
            return self.uniform
        chance = draw(self.seed, f"bag {bag}", self.targets.position)
        return self.targets.event | (chance < self.bag_rate)

    def take(self, rows: Bools | Ints) -> "Sample":
        """Return some of the rows."""
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in self._array_names}
        return replace(self, targets=self.targets.take(rows), **arrays)

    @classmethod
    def concatenate(cls, parts: Sequence["Sample"]) -> "Sample":
        """Join runs of rows."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0]._array_names
        }
        targets = Targets.concatenate([part.targets for part in parts])
        return replace(parts[0], targets=targets, **arrays)

    @property
    def _array_names(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]

    def weights(self) -> Floats:
        """Return weights on the scale that penalties are set for, where an event weighs 1."""
        weight = self.targets.weight
        if weight is None:
            return np.ones(len(self.fold_ids))
        # Single precision hides the rounding that rescaling the weights would leave.
        return np.asarray((weight / weight[self.targets.event].mean()).astype("f4"), np.float64)

    def rows_each(self) -> Floats:
        """Return how many of the table's rows each row stands for: 0 outside the uniform draw.

        The guided draw must not count here. Its chances follow the pilot, which has learnt from
        other rows' labels, so an encoding weighted by them would hand those rows their own labels.
        """
        return np.where(self.targets.event, 1, self.uniform / self.uniform_rate)

    def thinned(self, events: int, non_events: int) -> tuple[Bools, Floats]:
        """Mark about so many rows at most, and give the chance that each had of being marked."""
        event = self.targets.event
        chance = np.where(event, events / event.sum(), non_events / (~event).sum()).clip(max=1)
        rows = draw(self.seed, "thinning", self.targets.position) < chance
        return rows, (chance / self.rows_each())[rows]
