"""Rows held in memory, and the examples that one model learns from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._features.derived import Derived, Deriver
from rarecast._features.encodings import level_indices, level_risks
from rarecast._learners.learner import Examples
from rarecast._training.draws import draw
from rarecast._training.outcomes import Outcomes

_SLICES = 10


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


@dataclass(frozen=True)
class Layout:
    """The features that all bags share: the inputs, then those derived without any labels."""

    levels: tuple[int, ...]  # of each input; 0 for a number
    derived: tuple[Derived, ...]
    most_levels: int = 40  # a category with more is replaced by its risk and its count

    @property
    def width(self) -> int:
        """The number of shared features."""
        return len(self.levels) + len(self.derived)

    @property
    def crowded(self) -> list[int]:
        """The categories with too many levels to be used as they are."""
        return [index for index, count in enumerate(self.levels) if count > self.most_levels]

    @property
    def places(self) -> Ints:
        """Where a learner's columns stand among the shared features and one bag's own risks."""
        return np.delete(np.arange(self.width + len(self.crowded)), self.crowded)


@dataclass(frozen=True)
class Lesson:
    """What one model learns from, and the risk tables that it needs in order to score."""

    layout: Layout
    train: Examples
    risks: tuple[Derived, ...]

    @classmethod
    def of(cls, sample: Sample, layout: Layout, allowed: Bools, bag: int) -> "Lesson":
        """Take a bag's draw of the allowed rows. Risks use all of those, for they cost little."""
        chosen = sample.drawn_by(bag)
        slices = (draw(sample.seed, f"slice {bag}", sample.outcomes.unit) * _SLICES).astype(
            np.int64
        )
        event, weight = sample.outcomes.event, sample.weights() * sample.rows_each()
        tables, columns = [], []
        for index in layout.crowded:
            levels = layout.levels[index]
            indices = level_indices(sample.matrix[allowed, index], levels)
            table, own = level_risks(
                indices, levels, event[allowed], weight[allowed], slices[allowed]
            )
            tables.append(Derived("lookup", (index,), table))
            columns.append(own[chosen[allowed]])
        train = _examples(sample, layout, allowed & chosen, tables)
        for column, values in enumerate(columns, start=train.matrix.shape[1] - len(columns)):
            train.matrix[:, column] = values
        return cls(layout, train, tuple(tables))

    def unseen(self, sample: Sample, rows: Bools) -> Examples:
        """Present rows that this lesson was not allowed as the fitted model will meet them."""
        return _examples(sample, self.layout, rows, self.risks)


def _examples(sample: Sample, layout: Layout, rows: Bools, risks: Sequence[Derived]) -> Examples:
    matrix = Deriver.pack([*layout.derived, *risks]).extend(sample.matrix[rows])
    levels = np.pad(layout.levels, (0, matrix.shape[1] - len(layout.levels)))
    return Examples(
        matrix[:, layout.places],
        levels[layout.places],
        sample.outcomes.event[rows],
        sample.weights()[rows],
        -np.log(sample.keep_rate[rows]),
    )
