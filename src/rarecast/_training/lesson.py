"""From sampled rows to the examples that one model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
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
    """The rows that one model may learn from, and the encodings that they give."""

    layout: Layout
    allowed: Bools
    bag: int
    tables: tuple[Derived, ...]
    cross_fitted: Floats  # each allowed row's encodings, from other rows

    @classmethod
    def of(cls, sample: Sample, layout: Layout, allowed: Bools, bag: int) -> "Lesson":
        """Fit the encodings."""
        if not layout.encodings:
            return cls(layout, allowed, bag, (), np.empty((allowed.sum(), 0)))
        rows = sliced_rows(sample, layout.derived, allowed, bag)
        tables, values = zip(*(each.learn(rows) for each in layout.encodings), strict=True)
        return cls(layout, allowed, bag, tables, np.column_stack(values))

    def train(self, sample: Sample) -> Examples:
        """Return the bag's draw of the allowed rows."""
        return self.examples(sample, self.allowed & sample.drawn_by(self.bag))

    def examples(self, sample: Sample, rows: Bools) -> Examples:
        """Return some rows as a learner sees them."""
        matrix, places = self.features(sample, rows), self.layout.places
        levels = np.pad(self.layout.levels, (0, matrix.shape[1] - len(self.layout.levels)))
        return Examples(
            matrix[:, places],
            levels[places],
            sample.outcomes.event[rows],
            sample.weights()[rows],
            -np.log(sample.keep_rate[rows]),
        )

    def features(self, sample: Sample, rows: Bools) -> Floats:
        """Return all the features of some rows. No row's encodings include the row itself."""
        matrix = Deriver.pack([*self.layout.derived, *self.tables]).extend(sample.matrix[rows])
        matrix[self.allowed[rows], self.layout.width :] = self.cross_fitted[rows[self.allowed]]
        return matrix


def sliced_rows(sample: Sample, derived: Sequence[Derived], rows: Bools, bag: int) -> Rows:
    """Return rows for encodings to learn from. A group stays in one slice."""
    slices = draw(sample.seed, f"slice {bag}", sample.outcomes.unit[rows]) * _SLICES
    return Rows(
        Deriver.pack(derived).extend(sample.matrix[rows]),
        sample.outcomes.event[rows],
        (sample.weights() * sample.rows_each())[rows],
        slices.astype(np.int64),
    )
