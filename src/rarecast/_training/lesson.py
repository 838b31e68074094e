"""From sampled rows to the examples that one model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._core.hashing import draw
from rarecast._features.derived import Derived, Deriver
from rarecast._features.encodings import Encoding, Rows
from rarecast._learners.learner import Examples
from rarecast._training.sample import Sample

_SLICES = 10


@dataclass(frozen=True)
class Layout:
    """A model's features: the inputs, those derived from them, and then each bag's encodings."""

    levels: tuple[int, ...]  # of each input; 0 for a number
    derived: tuple[Derived, ...]
    encodings: tuple[Encoding, ...]
    hidden: tuple[int, ...]  # inputs that learners see only through what is derived from them

    @property
    def width(self) -> int:
        """The number of features that the bags share."""
        return len(self.levels) + len(self.derived)

    @property
    def places(self) -> Ints:
        """The features that a learner sees."""
        return np.delete(np.arange(self.width + len(self.encodings)), list(self.hidden))


@dataclass(frozen=True)
class Lesson:
    """What one model learns from, and the encodings that it then needs in order to score."""

    layout: Layout
    train: Examples
    tables: tuple[Derived, ...]

    @classmethod
    def of(cls, sample: Sample, layout: Layout, allowed: Bools, bag: int) -> "Lesson":
        """Take a bag's draw of the allowed rows. Encodings learn from all of those."""
        chosen, learnt = sample.drawn_by(bag), []
        if layout.encodings:
            rows = sliced_rows(sample, layout.derived, allowed, bag)
            learnt = [encoding.learn(rows) for encoding in layout.encodings]
        tables = tuple(table for table, _ in learnt)
        train = _examples(sample, layout, allowed & chosen, tables)
        for column, (_, values) in enumerate(learnt, start=-len(learnt)):
            train.matrix[:, column] = values[chosen[allowed]]
        return cls(layout, train, tables)

    def unseen(self, sample: Sample, rows: Bools) -> Examples:
        """Present rows that this lesson was not allowed as the fitted model will meet them."""
        return _examples(sample, self.layout, rows, self.tables)


def sliced_rows(sample: Sample, derived: Sequence[Derived], rows: Bools, bag: int) -> Rows:
    """Return rows for encodings to learn from. A group stays in one slice."""
    slices = draw(sample.seed, f"slice {bag}", sample.outcomes.unit[rows]) * _SLICES
    return Rows(
        Deriver.pack(derived).extend(sample.matrix[rows]),
        sample.outcomes.event[rows],
        (sample.weights() * sample.rows_each())[rows],
        slices.astype(np.int64),
    )


def _examples(sample: Sample, layout: Layout, rows: Bools, tables: Sequence[Derived]) -> Examples:
    matrix = Deriver.pack([*layout.derived, *tables]).extend(sample.matrix[rows])
    levels = np.pad(layout.levels, (0, matrix.shape[1] - len(layout.levels)))
    return Examples(
        matrix[:, layout.places],
        levels[layout.places],
        sample.outcomes.event[rows],
        sample.weights()[rows],
        -np.log(sample.keep_rate[rows]),
    )
