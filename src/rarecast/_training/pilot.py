"""The pilot: a cheap first model that guides the sampling and the choice of derived features."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._learners.base import COARSE_BINS
from rarecast._learners.lightgbm.learner import LightGbmLearner
from rarecast._model.model import Predictor
from rarecast._model.trees.component import Trees
from rarecast._training.features.fold_data import (
    FeatureSpec,
    FittedBag,
    FoldData,
    ensemble_predictor,
)
from rarecast._training.out_of_fold import log_odds_by_fold

_LEARNER = LightGbmLearner("pilot", {"num_leaves": 10, "learning_rate": 0.2}, COARSE_BINS)
_ROUNDS_PER_EVENT, _MIN_ROUNDS, _MAX_ROUNDS = 0.1, 10, 60
MAX_EVENTS = 10_000
_NON_EVENTS_PER_EVENT, _MIN_NON_EVENTS = 3, 5000


@dataclass(frozen=True)
class PilotModel:
    """A cross-fitted pair of models: each scores the folds that the other was fitted on.

    If the pilot scored its own training rows, their keep rates would depend on their labels, which
    would bias the mean prediction of every bag model.
    """

    halves: dict[int, Predictor]

    def log_odds(self, matrix: Floats, fold_ids: Ints) -> Floats:
        """Score training rows."""
        return log_odds_by_fold(self.halves, matrix, fold_ids % 2)

    def with_risks(self, sample: Sample, uniform: Sample) -> Sample:
        """Give a sample's rows the risks that a uniform sample shows for their scores."""
        log_odds = self.log_odds(uniform.matrix, uniform.fold_ids)
        risks = uniform.targets.young_risks(log_odds, uniform.rows_represented())
        return sample.with_risks(self.log_odds(sample.matrix, sample.fold_ids), risks)


@dataclass(frozen=True)
class PilotFit:
    """The pilot model, its training rows, and its use of each feature."""

    model: PilotModel
    sample: Sample
    split_counts: Floats  # the number of splits on each shared feature


def pilot_sample(data: PreparedData) -> Sample:
    """Thin the uniform sample to a size that is quick to fit."""
    events = min(int(data.uniform_sample.targets.event.sum()), MAX_EVENTS)
    rows, probability = data.uniform_sample.subsample(
        events, max(_NON_EVENTS_PER_EVENT * events, _MIN_NON_EVENTS)
    )
    subsample = data.uniform_sample.take(rows)
    event = subsample.targets.event
    return replace(subsample, uniform_rate=float(probability[~event][0] / probability[event][0]))


def fit_pilot(data: PreparedData, spec: FeatureSpec) -> PilotFit:
    """Fit both halves on a subsample of the uniform sample."""
    subsample = pilot_sample(data)
    events = min(int(data.uniform_sample.targets.event.sum()), MAX_EVENTS)
    rounds = int(np.clip(_ROUNDS_PER_EVENT * events, _MIN_ROUNDS, _MAX_ROUNDS))
    halves = list(data.table.runner.map(partial(_fit_half, subsample, spec, rounds), (0, 1)))
    trees = [part for bag in halves for part in bag.model.components if isinstance(part, Trees)]
    used = np.concatenate([component.forest.feature for component in trees])
    split_counts = np.bincount(spec.learner_features[used], minlength=spec.width).astype(np.float64)
    return PilotFit(
        PilotModel({half: ensemble_predictor(spec, [bag]) for half, bag in enumerate(halves)}),
        subsample,
        split_counts,
    )


def _fit_half(sample: Sample, spec: FeatureSpec, rounds: int, half: int) -> FittedBag:
    fold_data = FoldData.of(sample, spec, sample.fold_ids % 2 != half, bag=0)
    return FittedBag(
        _LEARNER.fit(fold_data.train(sample), rounds, half).model(rounds),
        fold_data.fitted_encodings,
    )
