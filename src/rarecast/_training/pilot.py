"""A cheap first model, which guides the sampling and shows what the features lack."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._features.calendar import calendar_features, idle_dates
from rarecast._features.discovery import (
    PilotResiduals,
    find_group_residuals,
    find_pairs,
    log_ratios,
)
from rarecast._features.encodings import Encoding
from rarecast._learners.lightgbm.learner import LightGbmLearner
from rarecast._model.model import Predictor
from rarecast._model.trees.component import Trees
from rarecast._training.fold_data import FeatureSpec, FittedBag, FoldData, averaged, encoding_rows
from rarecast._training.out_of_fold import log_odds_by_fold

_LEARNER = LightGbmLearner("pilot", {"num_leaves": 10, "learning_rate": 0.2, "max_bin": 63})
_ROUNDS_AN_EVENT, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.1, 10, 60
_FEWEST_DISTINCT = 20
_MOST_EVENTS = 10_000
_NON_EVENTS_AN_EVENT, _FEWEST_NON_EVENTS = 3, 5000


@dataclass(frozen=True)
class Guide:
    """Two models, each scoring the folds that taught the other.

    A pilot that remembered the rows it guides would keep them for their labels, and shift the
    level of every bag.
    """

    halves: dict[int, Predictor]

    def log_odds(self, matrix: Floats, fold_ids: Ints) -> Floats:
        """Score training rows."""
        return log_odds_by_fold(self.halves, matrix, fold_ids % 2)


@dataclass(frozen=True)
class Pilot:
    """A guide, with what its fitting showed."""

    guide: Guide
    sample: Sample  # what it learnt from
    usage: Floats  # how often it split on each shared feature


def plain_spec(data: PreparedData, most_levels: int) -> FeatureSpec:
    """Return the inputs, the cycles of their dates, and encodings of their crowded categories."""
    matrix, targets = data.survey.matrix, data.survey.targets
    levels = tuple(len(each.levels) for each in data.schema.inputs)
    crowded = [(index, count) for index, count in enumerate(levels) if count > most_levels]
    return FeatureSpec(
        levels,
        tuple(calendar_features(data.schema, matrix)),
        tuple(Encoding(kind, *each) for each in crowded for kind in ("target", "count")),
        (*dict(crowded), *idle_dates(data.schema, matrix, targets.event, targets.group)),
    )


def fit_pilot(data: PreparedData, spec: FeatureSpec) -> Pilot:
    """Fit both halves on a thinned survey."""
    events = min(int(data.survey.targets.event.sum()), _MOST_EVENTS)
    rows, share = data.survey.thinned(
        events, max(_NON_EVENTS_AN_EVENT * events, _FEWEST_NON_EVENTS)
    )
    thin = data.survey.take(rows)
    event = thin.targets.event
    thin = replace(thin, uniform_rate=float(share[~event][0] / share[event][0]))
    rounds = int(np.clip(_ROUNDS_AN_EVENT * events, _FEWEST_ROUNDS, _MOST_ROUNDS))
    halves = list(data.source.runner.map(partial(_fit_half, thin, spec, rounds), (0, 1)))
    trees = [each for bag in halves for each in bag.model.components if isinstance(each, Trees)]
    used = np.concatenate([each.forest.feature for each in trees])
    usage = np.bincount(spec.places[used], minlength=spec.width).astype(np.float64)
    return Pilot(
        Guide({half: averaged(spec, [bag]) for half, bag in enumerate(halves)}), thin, usage
    )


def enriched(data: PreparedData, spec: FeatureSpec, pilot: Pilot) -> FeatureSpec:
    """Add the combinations of columns that explain the pilot's errors."""
    sample, usage = pilot.sample, pilot.usage
    log_odds = pilot.guide.log_odds(sample.matrix, sample.fold_ids) - np.log(sample.keep_rate)
    residuals = PilotResiduals(log_odds, sample.targets.event, sample.weights())
    numbers = [
        j
        for j, column in enumerate(data.schema.columns)
        if column.kind == "number" and len(np.unique(sample.matrix[:, j])) >= _FEWEST_DISTINCT
    ]
    numbers.sort(key=lambda j: -usage[j])
    everything = np.ones(len(log_odds), np.bool_)
    pairs, residuals = find_pairs(encoding_rows(sample, (), everything, 0), residuals, numbers)
    # A unit price may say nothing until it is set beside its product's usual one.
    chosen = {pair.operands for pair in pairs}
    ratios = [r for r in log_ratios(sample.matrix, numbers) if r.operands not in chosen]
    measures = dict(enumerate([*pairs, *ratios], start=spec.width))
    rows = encoding_rows(sample, (*spec.derived, *measures.values()), everything, 0)
    group_residuals = find_group_residuals(rows, residuals, [*measures, *numbers], spec.levels)

    needed = {each.number for each in group_residuals}
    kept = [j for j, measure in measures.items() if measure in pairs or j in needed]
    place: dict[int | None, int] = {j: new for new, j in enumerate(kept, start=spec.width)}
    return replace(
        spec,
        derived=(*spec.derived, *(measures[j] for j in kept)),
        encodings=(
            *spec.encodings,
            *(replace(e, number=place.get(e.number, e.number)) for e in group_residuals),
        ),
    )


def _fit_half(sample: Sample, spec: FeatureSpec, rounds: int, half: int) -> FittedBag:
    fold_data = FoldData.of(sample, spec, sample.fold_ids % 2 != half, bag=0)
    return FittedBag(
        _LEARNER.fit(fold_data.train(sample), rounds, half).model(rounds), fold_data.tables
    )
