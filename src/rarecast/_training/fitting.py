"""From a study and a recipe to a calibrated model with its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rarecast._calibration.fit import fit_calibration
from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._dataset.prepare import PreparedData
from rarecast._evaluation.results import Sampling
from rarecast._features.derivation import Deriver
from rarecast._metrics.scores import Scored
from rarecast._model.model import FrozenModel, Predictor
from rarecast._thresholds.choose import decide
from rarecast._training.bagging import fit_bags
from rarecast._training.config import TrainConfig
from rarecast._training.fold_data import FeatureSpec, FittedBag, averaged
from rarecast._training.out_of_fold import (
    MappedPredictor,
    QuantileMap,
    ScoreAccumulator,
    Scorers,
    score_folds,
)
from rarecast._training.pilot import enriched, fit_pilot, plain_spec
from rarecast._training.sampling import Sampler, draw_sample, guided_sampler, mean_keep_rate

_FEWEST_TO_MAP = 50


@dataclass(frozen=True)
class Fitted:
    """Bags that are yet to be calibrated, and how they were made."""

    spec: FeatureSpec
    by_fold: dict[int, FittedBag]
    final: list[FittedBag]
    sampling: Sampling
    keep_rate: float
    weights: dict[str, float]

    def rescaled(self, slope: float, intercept: float) -> "Fitted":
        """Return the bags with a line applied to each one's log-odds."""
        by_fold = {k: member.rescaled(slope, intercept) for k, member in self.by_fold.items()}
        return replace(
            self, by_fold=by_fold, final=[m.rescaled(slope, intercept) for m in self.final]
        )

    @cached_property
    def fold_scorers(self) -> dict[int, Predictor]:
        """For each validated fold, the model that has not seen it."""
        return {k: averaged(self.spec, [m]) for k, m in self.by_fold.items()}


@dataclass(frozen=True)
class Finished:
    """A model, and the out-of-fold log-odds that set its calibration and threshold."""

    model: FrozenModel
    held_out: Scored
    findings: list[Finding]
    fold_scorers: Scorers


def fit(data: PreparedData, config: TrainConfig) -> Fitted:
    """Make the features, draw the bags and fit them."""
    learners, is_blend = config.learners, len(config.learners) > 1
    without_offset = [learner.name for learner in learners if not learner.takes_offset]
    if config.sampling == "guided" and without_offset:
        raise UsageError(
            f'sampling="guided" needs a learner that takes an offset, and {without_offset[0]} does '
            'not. Use "uniform" or "auto".'
        )
    rate = 1.0 if config.sampling == "none" else mean_keep_rate(data, config.negatives_per_positive)
    guided = rate < 1 and not without_offset and config.sampling != "uniform"
    spec = plain_spec(data, min(learner.most_levels for learner in learners))
    sampler = Sampler(rate)
    if guided or is_blend:
        data.source.progress("Fitting a pilot model", 0, 0)
        pilot = fit_pilot(data, spec)
        sampler = guided_sampler(data, pilot.guide, rate) if guided else sampler
        spec = enriched(data, spec, pilot) if is_blend else spec
    bags = max(data.split.folds, config.n_bags or 0)
    sample = draw_sample(data, sampler, bags, for_encodings=bool(spec.encodings))
    bagged = fit_bags(data, sample, spec, config.learners, config.n_bags)
    sampling: Sampling = "guided" if guided else "uniform" if rate < 1 else "none"
    return Fitted(spec, bagged.by_fold, bagged.final, sampling, rate, bagged.weights)


def finish(data: PreparedData, fitted: Fitted, config: TrainConfig) -> Finished:
    """Calibrate and choose the threshold on all training rows: the sampled ones are biased."""
    reader = data.source.reader
    accumulator = ScoreAccumulator.of(np.sum(data.survey.rows_each()), reader)
    scorers: Scorers
    if any(learner.may_memorise for learner in config.learners):
        if config.calibration != "none":
            fitted = _each_bag_calibrated(data, fitted, accumulator)
        scorers = fitted.fold_scorers
    else:
        scorers = _quantile_mapped(data, fitted)
    predictor = averaged(fitted.spec, fitted.final)
    held_out = score_folds(data, "Scoring held-out rows", scorers, accumulator)
    calibration = fit_calibration(held_out, config.calibration)
    probabilities = held_out.with_score(calibration.apply(held_out.score))
    decision, findings = decide(
        config.rule, probabilities, fallback=True, log_odds=held_out.score, out_of_fold=True
    )
    model = FrozenModel(
        data.schema,
        predictor.derived,
        predictor.ensemble,
        calibration,
        decision,
        reader.classes,
    )
    return Finished(model, held_out, findings, scorers)


def _quantile_mapped(data: PreparedData, fitted: Fitted) -> Scorers:
    """Put each fold's scores on the final model's scale."""
    typical, split = data.mapping_rows, data.split
    shared = Deriver.pack(fitted.spec.derived).extend(typical.matrix)

    def log_odds(bags: Sequence[FittedBag]) -> Floats:
        own = [bag.of_mapping_rows for bag in bags if bag.of_mapping_rows is not None]
        return averaged(fitted.spec, bags).ensemble.log_odds(np.hstack([shared, *own]))

    final = log_odds(fitted.final)
    single = {fold: log_odds([bag]) for fold, bag in fitted.by_fold.items()}
    if not split.forward:
        quantile_map = QuantileMap.of(np.concatenate(list(single.values())), final)
        return {
            fold: MappedPredictor(bag, quantile_map) for fold, bag in fitted.fold_scorers.items()
        }
    scorers = {}
    for fold, bag in fitted.fold_scorers.items():
        # Later periods are left out, as a bag may be far off there. Its own period alone would not
        # do either: the final model remembers those rows and the bag does not.
        met = split.train_mask(typical.fold_ids, fold) | (typical.fold_ids == fold)
        met |= met.sum() < _FEWEST_TO_MAP
        scorers[fold] = MappedPredictor(bag, QuantileMap.of(single[fold][met], final[met]))
    return scorers


def _each_bag_calibrated(
    data: PreparedData, fitted: Fitted, accumulator: ScoreAccumulator
) -> Fitted:
    """Calibrate before averaging, as an average lacks the exact zeros of a single forest."""
    held_out = score_folds(data, "Calibrating the bags", fitted.fold_scorers, accumulator)
    line = fit_calibration(held_out, "sigmoid")
    return fitted.rescaled(line.slope, line.intercept)
