"""The rows that training holds in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.hashing import draw
from rarecast._rows.targets import Targets
from rarecast._rows.unreported import YoungRisks

_LEAST_WEIGHT = 1e-9


@dataclass(frozen=True)
class Sample:
    """Every training event, a uniform sample of the non-events, and the non-events of every bag."""

    targets: Targets
    fold_ids: Ints
    matrix: Floats
    uniform: Bools  # the events, and the uniform draw
    uniform_rate: float  # a non-event's chance of being in that draw
    seed: int
    # Each row's keep rate: the chance that one bag draws a non-event with this row's features. None
    # where there are no bags, and the whole uniform sample is used.
    bag_rate: Floats | None = None
    # By row, fold and text column: the score that the fold's model is to see. See encoder.py.
    text_scores: Floats | None = None
    text_inputs: tuple[int, ...] = ()
    twins: int = 0  # how many of the last rows repeat an event: see `at_risk`

    @property
    def keep_rate(self) -> Floats:
        """For each row, the chance that a non-event with the same features is in a bag."""
        if self.bag_rate is None:
            return np.full(len(self.fold_ids), self.uniform_rate)
        return self.bag_rate

    def inputs(self, rows: Bools, text_fold: int | None) -> Floats:
        """Return some rows of the matrix; if a fold is given, with that fold's text scores."""
        matrix = self.matrix[rows]
        if self.text_scores is not None and text_fold is not None:
            matrix[:, self.text_inputs] = self.text_scores[rows, text_fold]
        return matrix

    def drawn_by(self, bag: int) -> Bools:
        """Mark the rows in one bag: every event, and each non-event at its keep rate."""
        if self.bag_rate is None:
            return self.uniform
        chance = draw(self.seed, f"bag {bag}", self.targets.position)
        return self.targets.event | (chance < self.bag_rate)

    def relabelled(self, targets: Targets) -> "Sample":
        """Return the sample with other labels. An event that is one no longer may be drawn."""
        if targets is self.targets:
            return self
        is_lost = self.targets.event & ~targets.event
        is_drawn = draw(self.seed, "survey", targets.position) < self.uniform_rate
        return replace(self, targets=targets, uniform=self.uniform & (is_drawn | ~is_lost))

    def at_risk(self, count: Floats, time_at_risk: Floats) -> "Sample":
        """Return rows whose odds of an event are these rows' events for each unit of time at risk.

        An event weighs its count, and a non-event its time at risk. An event was at risk too, so it
        gets a twin that is a non-event, and that is sampled as any other is.
        """
        event, weight = self.targets.event, self.targets.weight
        both = np.append(np.arange(len(event)), np.flatnonzero(event))
        is_event, rows = np.pad(event, (0, event.sum())), self.take(both)
        factor = np.where(is_event, count[both], time_at_risk[both]).clip(_LEAST_WEIGHT)
        targets = replace(
            rows.targets,
            event=is_event,
            weight=factor if weight is None else factor * weight[both],
            exposure=None,
            duration=None,
        )
        return replace(rows.relabelled(targets), twins=int(event.sum()))

    def with_risks(self, log_odds: Floats, risks: YoungRisks) -> "Sample":
        """Return the sample with each row's risk, which the weight of a young non-event needs."""
        return replace(self, targets=replace(self.targets, risk=risks.at(log_odds)))

    def take(self, rows: Bools | Ints) -> "Sample":
        """Return the selected rows."""
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in self._array_names}
        return replace(self, targets=self.targets.take(rows), **arrays)

    @classmethod
    def concatenate(cls, parts: Sequence["Sample"]) -> "Sample":
        """Concatenate samples, in order."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0]._array_names
        }
        targets = Targets.concatenate([part.targets for part in parts])
        return replace(parts[0], targets=targets, **arrays)

    @property
    def _array_names(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]

    @property
    def rough_weights(self) -> Floats | None:
        """The weights. Until `at_risk` is applied, they allow roughly for any times at risk."""
        targets, weight = self.targets, self.targets.weights
        times = targets.duration if targets.exposure is None else targets.exposure
        if times is None:
            return weight
        count = 1 if targets.count is None else targets.count
        factor = np.where(targets.event, count, times / times.mean()).clip(_LEAST_WEIGHT)
        return np.asarray(factor * (1 if weight is None else weight))

    def weights(self) -> Floats:
        """Return the sample weights, scaled to a mean of 1 over the events, as penalties assume."""
        weight = self.rough_weights
        if weight is None:
            return np.ones(len(self.fold_ids))
        # Single precision hides the rounding that rescaling the weights would leave.
        return np.asarray((weight / weight[self.targets.event].mean()).astype("f4"), np.float64)

    def rows_represented(self) -> Floats:
        """Return how many of the table's rows each row represents: 0 outside the uniform sample.

        Rows from guided sampling must not count here. Their keep rates come from the pilot, which
        was fitted on other rows' labels, so an encoding weighted by them would leak those labels
        back to those rows.
        """
        return np.where(self.targets.event, 1, self.uniform / self.uniform_rate)

    def subsample(self, events: int, non_events: int) -> tuple[Bools, Floats]:
        """Subsample to about this many events and non-events, at most.

        Return the mask of the chosen rows, and each one's probability of selection from the table.
        """
        event = self.targets.event
        chance = np.where(event, events / event.sum(), non_events / (~event).sum()).clip(max=1)
        rows = (draw(self.seed, "thinning", self.targets.position) < chance) & self.uniform
        return rows, chance[rows] / self.rows_represented()[rows]
