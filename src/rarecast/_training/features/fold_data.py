"""The features of one bag model: its cross-fitted encodings, and its columns in the ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.hashing import draw
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._features.derivation import Derived, Deriver, Feature, describe_features
from rarecast._features.encodings import Encoding, EncodingRows
from rarecast._features.inputs import Schema
from rarecast._learners.base import Cache, Learner, TrainingSet
from rarecast._model.additive import AdditiveTerms
from rarecast._model.ensemble import BagModel, Ensemble, weighted_sum
from rarecast._model.model import Predictor
from rarecast._model.trees.component import Trees
from rarecast._rows.targets import Targets

_ENCODING_FOLDS = 10
# A blocked row's weight, against that of a row with a true label. Its logged probability is only an
# earlier model's belief. At full weight, that model's errors would outvote the true labels nearby;
# where there are none, a small weight keeps the belief as well.
_SOFT_WEIGHT = 0.1


@dataclass(frozen=True)
class FeatureSpec:
    """A model's features: the inputs, those derived from them, and then each bag's encodings."""

    levels: tuple[int, ...]  # each input's number of levels; 0 for a number
    derived: tuple[Derived, ...]
    encodings: tuple[Encoding, ...]
    excluded: tuple[int, ...]  # features that learners see only through what is derived from them
    # Sums and products of inputs. They follow the encodings, for the learners that take them.
    combinations: tuple[Derived, ...] = ()
    monotone: Mapping[int, int] = field(default_factory=dict)  # by input
    # For a model of one shape for each column: the inputs from which all the bags choose knots.
    shape_rows: Floats | None = None
    coarse: tuple[int, ...] = ()  # inputs; see TrainingSet

    @property
    def width(self) -> int:
        """The number of features that the bags share."""
        return len(self.levels) + len(self.derived)

    def describe(self, schema: Schema) -> list[Feature]:
        """Return what each feature means, but for the combinations."""
        shared = describe_features(schema, self.derived)
        return [*shared, *(encoding.describe(shared) for encoding in self.encodings)]

    @property
    def shared_values(self) -> Floats:
        """The shared features of ``shape_rows``, as features by rows."""
        rows = self.shape_rows
        return np.empty((0, 0)) if rows is None else Deriver.pack(self.derived).extend(rows).T

    @property
    def learner_features(self) -> Ints:
        """The indices of the features that a learner is given."""
        return np.delete(np.arange(self.width + len(self.encodings)), list(self.excluded))


@dataclass(frozen=True)
class FoldData:
    """The rows that one bag model may be fitted on, and the encodings fitted on those rows."""

    spec: FeatureSpec
    train_mask: Bools
    bag: int
    fitted_encodings: tuple[Derived, ...]
    cross_fitted: Floats  # each training row's encodings, fitted on the other encoding folds
    text_fold: int | None = None  # see `Sample.inputs`
    mapping_encodings: Floats | None = None  # see FittedBag
    cache: Cache = field(default_factory=Cache)  # see TrainingSet
    targets: Targets | None = None  # the sample's, as they were known when the fold's period began

    @classmethod
    def of_fold(
        cls,
        sample: Sample,
        spec: FeatureSpec,
        split: Split,
        fold: int | None,
        bag: int,
        mapping_rows: Bools | None = None,
    ) -> "FoldData":
        """Return what a fold's model learns from; with None, what a final model does."""
        known = sample.relabelled(split.as_known(sample.targets, fold))
        train_mask = split.train_mask(sample.targets, sample.fold_ids, fold)
        fold_data = cls.of(known, spec, train_mask, bag, mapping_rows, split.index_of(fold))
        return fold_data if known is sample else replace(fold_data, targets=known.targets)

    @classmethod
    def of(
        cls,
        sample: Sample,
        spec: FeatureSpec,
        train_mask: Bools,
        bag: int,
        mapping_rows: Bools | None = None,
        text_fold: int | None = None,
    ) -> "FoldData":
        """Fit the encodings, once for all the learners."""
        if not spec.encodings:
            return cls(spec, train_mask, bag, (), np.empty((train_mask.sum(), 0)), text_fold)
        rows = encoding_rows(sample, spec.derived, train_mask, bag)
        fitted_encodings, values = zip(
            *(encoding.fit(rows) for encoding in spec.encodings), strict=True
        )
        fold_data = cls(spec, train_mask, bag, fitted_encodings, np.column_stack(values), text_fold)
        if mapping_rows is None:
            return fold_data
        leave_one_out = [
            encoding.leave_one_out(rows) if encoding.number is None else cross_fitted
            for encoding, cross_fitted in zip(spec.encodings, values, strict=True)
        ]
        features = replace(fold_data, cross_fitted=np.column_stack(leave_one_out)).features(
            sample, mapping_rows
        )
        return replace(fold_data, mapping_encodings=features[:, spec.width :].copy())

    def for_learner(self, learner: Learner) -> "FoldData":
        """Leave out the combinations, unless the learner takes them."""
        if learner.takes_combinations:
            return self
        return replace(self, spec=replace(self.spec, combinations=()))

    def train(self, sample: Sample) -> TrainingSet:
        """Return the training rows that this bag draws."""
        sample = sample if self.targets is None else sample.relabelled(self.targets)
        rows = self.train_mask & sample.drawn_by(self.bag)
        train = replace(self.training_set(sample, rows), cache=self.cache)
        return train if sample.targets.drawn_from is None else _softened(train, sample.take(rows))

    def training_set(self, sample: Sample, rows: Bools) -> TrainingSet:
        """Return the selected rows as input for a learner."""
        matrix, learner_features = self.features(sample, rows), self.spec.learner_features
        levels = np.pad(self.spec.levels, (0, matrix.shape[1] - len(self.spec.levels)))
        matrix, combinations = matrix[:, learner_features], self.spec.combinations
        if combinations:
            combined = Deriver.pack(combinations).extend(sample.matrix[rows])
            matrix = np.vstack([matrix.T, combined.T[-len(combinations) :]]).T
        places = {j: place for place, j in enumerate(learner_features.tolist())}
        return TrainingSet(
            matrix,
            np.pad(levels[learner_features], (0, len(combinations))),
            sample.targets.event[rows],
            sample.weights()[rows],
            -np.log(sample.keep_rate[rows]),
            {places[j]: sign for j, sign in self.spec.monotone.items()},
            {places[j]: x for j, x in enumerate(self.spec.shared_values) if j in places},
            frozenset(places[j] for j in self.spec.coarse if j in places),
        )

    def features(self, sample: Sample, rows: Bools) -> Floats:
        """Return all the features of the selected rows. No row's encodings use its own label."""
        matrix = Deriver.pack([*self.spec.derived, *self.fitted_encodings]).extend(
            sample.inputs(rows, self.text_fold)
        )
        matrix[self.train_mask[rows], self.spec.width :] = self.cross_fitted[rows[self.train_mask]]
        return matrix


def _softened(train: TrainingSet, rows: Sample) -> TrainingSet:
    """Give each row that has a drawn label the other label too, each weighted by its chance."""
    targets = rows.targets
    assert targets.drawn_from is not None
    is_drawn = ~np.isnan(targets.drawn_from)
    as_event = targets.drawn_from * (1 if targets.reported is None else targets.reported)
    as_event /= as_event + (1 - as_event) * rows.keep_rate  # given that the bag has drawn the row
    own = np.where(targets.event, as_event, 1 - as_event)
    flipped = replace(targets, event=~targets.event).weights
    other = (
        1.0
        if flipped is None or targets.weights is None
        else flipped / targets.weights.clip(1e-300)
    )
    both = np.append(np.arange(len(targets)), np.flatnonzero(is_drawn))
    shares = np.where(is_drawn, _SOFT_WEIGHT * own, 1), _SOFT_WEIGHT * (other * (1 - own))[is_drawn]
    return replace(
        train,
        matrix=np.asfortranarray(train.matrix[both]),
        event=np.append(train.event, ~train.event[is_drawn]),
        weight=train.weight[both] * np.concatenate(shares),
        offset=train.offset[both],
    )


def encoding_rows(
    sample: Sample, derived: Sequence[Derived], rows: Bools, bag: int
) -> EncodingRows:
    """Return the rows to fit encodings on. A group stays within one encoding fold.

    With a time, each fold is a stretch of it. Otherwise the rows of a burst on one device would be
    encoded by each other's labels, which no new row can be.
    """
    targets = sample.targets.take(rows)
    units = np.unique(targets.unit, return_inverse=True)[1]
    place = draw(sample.seed, f"slice {bag}", targets.unit)
    if targets.time is not None:
        starts = np.full(units.max() + 1, np.inf)
        np.minimum.at(starts, units, targets.time)
        turn = draw(sample.seed, f"slice {bag}", np.zeros(1, np.int64))  # each bag cuts elsewhere
        place = (np.sort(targets.time).searchsorted(starts[units]) / len(units) + turn) % 1
    return EncodingRows(
        Deriver.pack(derived).extend(sample.matrix[rows]),
        targets.event,
        (sample.weights() * sample.rows_represented())[rows],
        (place * _ENCODING_FOLDS).astype(np.int64),
        units,
    )


@dataclass(frozen=True)
class FittedBag:
    """A bag model as its learners returned it, with the encodings that it was fitted on."""

    model: BagModel
    fitted_encodings: tuple[Derived, ...]
    # The leave-one-out encodings of `PreparedData.mapping_rows`, which resemble those of new rows.
    mapping_encodings: Floats | None = None

    def rescaled(self, slope: float, intercept: float) -> "FittedBag":
        """Return the bag model with its log-odds mapped to ``slope * log_odds + intercept``."""
        return replace(self, model=weighted_sum([self.model], [slope], intercept))


def ensemble_predictor(spec: FeatureSpec, bags: Sequence[FittedBag]) -> Predictor:
    """Average bag models. Each one's encodings follow the shared features, in turn.

    Last come the combinations that their trees use, the most used first.
    """
    fitted_encodings = [encoding for bag in bags for encoding in bag.fitted_encodings]
    uses = _combination_uses(spec, bags)
    order = np.argsort(-uses, kind="stable")
    places = spec.width + len(fitted_encodings) + np.argsort(order)
    stride = (spec.learner_features >= spec.width) * len(spec.encodings)
    models = tuple(
        bag.model.renumbered(np.append(spec.learner_features + k * stride, places))
        for k, bag in enumerate(bags)
    )
    if spec.shape_rows is not None:
        models = (_mean_shapes(models),)
    used = [spec.combinations[index] for index in order if uses[index]]
    return Predictor((*spec.derived, *fitted_encodings, *used), Ensemble(models))


def _mean_shapes(models: Sequence[BagModel]) -> BagModel:
    """Average additive models' log-odds, which leaves one term for each feature."""
    mean = weighted_sum(models, [1 / len(models)] * len(models), 0.0)
    terms = (
        component.summed() for component in mean.components if isinstance(component, AdditiveTerms)
    )
    return BagModel(mean.intercept, tuple(terms))


def _combination_uses(spec: FeatureSpec, bags: Sequence[FittedBag]) -> Ints:
    """Count the splits on each combination."""
    first = len(spec.learner_features)
    uses = np.zeros(first + len(spec.combinations), np.int64)
    for component in (component for bag in bags for component in bag.model.components):
        if isinstance(component, Trees):
            uses += np.bincount(component.forest.feature, minlength=len(uses))
    return uses[first:]
