"""The features of one bag: its cross-fitted encodings, and its place in the ensemble's matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.hashing import draw
from rarecast._dataset.sample import Sample
from rarecast._features.derivation import Derived, Deriver, Feature, describe_features
from rarecast._features.encodings import Encoding, EncodingRows
from rarecast._features.inputs import Schema
from rarecast._learners.base import TrainingSet
from rarecast._model.ensemble import BagModel, Ensemble, weighted_sum
from rarecast._model.model import Predictor

_ENCODING_FOLDS = 10


@dataclass(frozen=True)
class FeatureSpec:
    """A model's features: the inputs, those derived from them, and then each bag's encodings."""

    levels: tuple[int, ...]  # of each input; 0 for a number
    derived: tuple[Derived, ...]
    encodings: tuple[Encoding, ...]
    hidden: tuple[int, ...]  # inputs that learners see only through what is derived from them

    @property
    def width(self) -> int:
        """The number of features that the bags share."""
        return len(self.levels) + len(self.derived)

    def describe(self, schema: Schema) -> list[Feature]:
        """Return what each feature means."""
        shared = describe_features(schema, self.derived)
        return [*shared, *(encoding.describe(shared) for encoding in self.encodings)]

    @property
    def places(self) -> Ints:
        """The features that a learner sees."""
        return np.delete(np.arange(self.width + len(self.encodings)), list(self.hidden))


@dataclass(frozen=True)
class FoldData:
    """The rows that one model may learn from, and the encodings that they give."""

    spec: FeatureSpec
    allowed: Bools
    bag: int
    tables: tuple[Derived, ...]
    cross_fitted: Floats  # each allowed row's encodings, from the other folds of those rows
    of_mapping_rows: Floats | None = None  # see FittedBag

    @classmethod
    def of(
        cls,
        sample: Sample,
        spec: FeatureSpec,
        allowed: Bools,
        bag: int,
        mapping_rows: Bools | None = None,
    ) -> "FoldData":
        """Fit the encodings, once for all the learners."""
        if not spec.encodings:
            return cls(spec, allowed, bag, (), np.empty((allowed.sum(), 0)))
        rows = encoding_rows(sample, spec.derived, allowed, bag)
        tables, values = zip(*(each.learn(rows) for each in spec.encodings), strict=True)
        fold_data = cls(spec, allowed, bag, tables, np.column_stack(values))
        if mapping_rows is None:
            return fold_data
        as_new = [
            each.leave_one_out(rows) if each.number is None else cross_fitted
            for each, cross_fitted in zip(spec.encodings, values, strict=True)
        ]
        features = replace(fold_data, cross_fitted=np.column_stack(as_new)).features(
            sample, mapping_rows
        )
        return replace(fold_data, of_mapping_rows=features[:, spec.width :].copy())

    def train(self, sample: Sample) -> TrainingSet:
        """Return the bag's draw of the allowed rows."""
        return self.examples(sample, self.allowed & sample.drawn_by(self.bag))

    def examples(self, sample: Sample, rows: Bools) -> TrainingSet:
        """Return some rows as a learner sees them."""
        matrix, places = self.features(sample, rows), self.spec.places
        levels = np.pad(self.spec.levels, (0, matrix.shape[1] - len(self.spec.levels)))
        return TrainingSet(
            matrix[:, places],
            levels[places],
            sample.targets.event[rows],
            sample.weights()[rows],
            -np.log(sample.keep_rate[rows]),
        )

    def features(self, sample: Sample, rows: Bools) -> Floats:
        """Return all the features of some rows. No row's encodings include the row itself."""
        matrix = Deriver.pack([*self.spec.derived, *self.tables]).extend(sample.matrix[rows])
        matrix[self.allowed[rows], self.spec.width :] = self.cross_fitted[rows[self.allowed]]
        return matrix


def encoding_rows(
    sample: Sample, derived: Sequence[Derived], rows: Bools, bag: int
) -> EncodingRows:
    """Return rows for encodings to learn from. A group stays in one slice."""
    folds = draw(sample.seed, f"slice {bag}", sample.targets.unit[rows]) * _ENCODING_FOLDS
    return EncodingRows(
        Deriver.pack(derived).extend(sample.matrix[rows]),
        sample.targets.event[rows],
        (sample.weights() * sample.rows_each())[rows],
        folds.astype(np.int64),
        np.unique(sample.targets.unit[rows], return_inverse=True)[1],
    )


@dataclass(frozen=True)
class FittedBag:
    """A bag model as its learners returned it, with the encodings that it was fitted on."""

    model: BagModel
    tables: tuple[Derived, ...]
    # The encodings of `PreparedData.mapping_rows`, each without the row itself, like a new row's.
    of_mapping_rows: Floats | None = None

    def rescaled(self, slope: float, intercept: float) -> "FittedBag":
        """Return the bag with a line applied to its log-odds."""
        return replace(self, model=weighted_sum([self.model], [slope], intercept))


def averaged(spec: FeatureSpec, bags: Sequence[FittedBag]) -> Predictor:
    """Join bags into an ensemble. Each one's encodings follow the shared features in turn."""
    own = (spec.places >= spec.width) * len(spec.encodings)
    models = tuple(bag.model.renumbered(spec.places + k * own) for k, bag in enumerate(bags))
    tables = [table for bag in bags for table in bag.tables]
    return Predictor((*spec.derived, *tables), Ensemble(models))
