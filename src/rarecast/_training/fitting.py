"""The steps from prepared data and a configuration to a calibrated model with its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from rarecast._calibration.fit import fit_calibration
from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._dataset.prepare import PreparedData
from rarecast._evaluation.results import Sampling
from rarecast._features.derivation import Deriver
from rarecast._findings.models import EVENT_RATE_MOVED
from rarecast._metrics.scores import Scored
from rarecast._model.model import FrozenModel, Predictor
from rarecast._options import TrainOptions
from rarecast._scoring.at_risk import RowsAtRisk, with_rates_shifted
from rarecast._thresholds.choose import decide
from rarecast._training.bagging import fit_bags
from rarecast._training.base_rate import (
    at_risk_at_shifted_rate,
    at_shifted_rate,
    latest_base_rate_shift,
)
from rarecast._training.effects import centred
from rarecast._training.features.fold_data import FeatureSpec, FittedBag, ensemble_predictor
from rarecast._training.features.selection import (
    base_spec,
    screen_crosses,
    with_coarse_bins,
    with_combinations,
    with_crosses,
    with_discovered_features,
)
from rarecast._training.out_of_fold import (
    MappedPredictor,
    QuantileMap,
    Scorers,
    score_folds,
)
from rarecast._training.pilot import fit_pilot
from rarecast._training.sampling import Sampler, draw_sample, guided_sampler, mean_keep_rate

_MIN_MAPPING_ROWS = 50
# A share of the loss. It is well above 0, as the crosses were chosen on the same rows.
_MIN_GAIN_OF_CROSSES = 0.01


@dataclass(frozen=True)
class UncalibratedFit:
    """The bag models before calibration, and how they were made."""

    spec: FeatureSpec
    by_fold: dict[int, FittedBag]
    final: list[FittedBag]
    sampling: Sampling
    keep_rate: float
    weights: dict[str, float]

    def rescaled(self, slope: float, intercept: float) -> "UncalibratedFit":
        """Return the fit with each bag model's log-odds mapped to ``slope * x + intercept``."""
        by_fold = {k: bag.rescaled(slope, intercept) for k, bag in self.by_fold.items()}
        return replace(
            self, by_fold=by_fold, final=[bag.rescaled(slope, intercept) for bag in self.final]
        )

    @cached_property
    def fold_scorers(self) -> dict[int, Predictor]:
        """For each validated fold, the model that has not seen it."""
        return {k: ensemble_predictor(self.spec, [bag]) for k, bag in self.by_fold.items()}


@dataclass(frozen=True)
class CalibratedFit:
    """A model, and the out-of-fold log-odds that set its calibration and threshold."""

    model: FrozenModel
    fitted: UncalibratedFit
    held_out: Scored
    findings: list[Finding]
    fold_scorers: Scorers
    is_base_rate_moved: bool  # if so, `held_out` is weighted to the latest event rate
    judged: Scored  # the held-out rows as figures see them
    at_risk: RowsAtRisk | None = None  # of the held-out rows


def fit(data: PreparedData, options: TrainOptions) -> UncalibratedFit:
    """Choose the features, draw the bags and fit a model on each."""
    learners, is_blend = options.learners, len(options.learners) > 1
    without_offset = [learner.name for learner in learners if not learner.takes_offset]
    if options.sampling == "guided" and without_offset:
        raise UsageError(
            f'sampling="guided" needs a learner that takes an offset, and {without_offset[0]} does '
            'not. Use "uniform" or "auto".'
        )
    rate = (
        1.0 if options.sampling == "none" else mean_keep_rate(data, options.negatives_per_positive)
    )
    guided = rate < 1 and not without_offset and options.sampling != "uniform"
    for learner in learners if data.monotone else ():
        learner.check_monotone()
    spec = base_spec(data, min(learner.max_levels for learner in learners), options.has_shapes)
    sampler, crosses, pilot = Sampler(rate), [], None
    is_late = data.split.delays is not None
    if guided or is_blend or is_late:
        data.table.progress("Fitting a pilot model", 0, 0)
        learnt = replace(data, uniform_sample=data.learnt(data.uniform_sample))
        pilot = fit_pilot(learnt, replace(spec, shape_rows=None))
        sampler = guided_sampler(data, pilot.model, rate) if guided else sampler
        width = spec.width
        if is_blend:
            crosses = screen_crosses(learnt, spec, pilot)
            spec = with_discovered_features(data, spec, pilot)
        # A new feature shows that the pilot's coarse bins may have missed detail. But bins are
        # quantiles of a bag, so in a guided one they are narrow where the events are.
        if guided or (is_blend and spec.width == width):
            spec = with_coarse_bins(spec, pilot)
    n_bags = None if isinstance(options.n_bags, str) else options.n_bags
    bags = max(data.split.folds, n_bags or 0)
    sample = draw_sample(data, sampler, bags, for_encodings=bool(spec.encodings or crosses))
    sample = data.learnt(sample)
    if pilot and is_late:
        sample = pilot.model.with_risks(sample, data.uniform_sample)
    if pilot and any(learner.takes_combinations for learner in learners):
        spec = with_combinations(data, spec, pilot, sample)
    bagged = fit_bags(data, sample, spec, learners, n_bags)
    if crosses:  # the crosses beat the pilot, but deeper trees may do better without them
        crossed_spec = with_crosses(data, spec, crosses, sample)
        crossed = fit_bags(data, sample, crossed_spec, learners, n_bags)
        if crossed.loss < (1 - _MIN_GAIN_OF_CROSSES) * bagged.loss:
            spec, bagged = crossed_spec, crossed
    sampling: Sampling = "guided" if guided else "uniform" if rate < 1 else "none"
    return UncalibratedFit(spec, bagged.by_fold, bagged.final, sampling, rate, bagged.weights)


def calibrate_and_choose_threshold(
    data: PreparedData, fitted: UncalibratedFit, options: TrainOptions
) -> CalibratedFit:
    """Calibrate and choose the threshold on all training rows, as the sampled ones are biased."""
    reader = data.table.reader
    scorers: Scorers
    if any(learner.may_memorise for learner in options.learners):
        if options.calibration != "none":
            fitted = _each_bag_calibrated(data, fitted)
        scorers = fitted.fold_scorers
    else:
        scorers = _quantile_mapped(data, fitted)
    predictor = ensemble_predictor(fitted.spec, fitted.final)
    predictor = centred(data, predictor) if options.has_shapes else predictor
    predictor = structs.replace(predictor, exposure=data.exposure)
    scores, exposure = score_folds(data, "Scoring held-out rows", scorers), data.exposure
    held_out, judged, at_risk = scores.log_odds, scores.log_odds, scores.at_risk
    if reader.adjusts_labels:
        judging = replace(data, table=data.table.judging())
        judged = score_folds(judging, "Judging them", scorers).log_odds
    if exposure and at_risk and options.calibration != "none":
        exposure = at_risk.calibrated(exposure)
    calibration, base_rate_findings = fit_calibration(held_out, options.calibration), []
    follows = data.split.forward and options.follows_base_rate and data.has_final_labels
    if follows and (shift := latest_base_rate_shift(data, predictor, calibration)):
        exposure = with_rates_shifted(exposure, held_out, calibration, calibration.shifted(shift))
        at_risk = at_risk_at_shifted_rate(at_risk, calibration, shift)
        held_out, judged = (
            at_shifted_rate(rows, calibration, shift) for rows in (held_out, judged)
        )
        calibration = calibration.shifted(shift)
        base_rate_findings.append(EVENT_RATE_MOVED(ratio=np.exp(shift)))
    probabilities = calibration.apply_to(held_out)
    decision, findings = decide(
        options.rule,
        probabilities,
        fallback=True,
        log_odds=held_out.score,
        out_of_fold=True,
        time=reader.roles.time,
    )
    model = FrozenModel(
        data.schema,
        predictor.derived,
        predictor.ensemble,
        calibration,
        decision,
        reader.classes,
        history=data.history,
        joins=data.joins,
        name_columns=data.name_columns,
        exposure=exposure,
    ).with_cost_ranges(held_out)
    findings, is_moved = [*findings, *base_rate_findings], bool(base_rate_findings)
    return CalibratedFit(model, fitted, held_out, findings, scorers, is_moved, judged, at_risk)


def _quantile_mapped(data: PreparedData, fitted: UncalibratedFit) -> Scorers:
    """Return each fold's model with its scores quantile-mapped onto the ensemble's."""
    rows, split = data.mapping_rows, data.split
    shared = Deriver.pack(fitted.spec.derived).extend(rows.matrix)

    def log_odds(bags: Sequence[FittedBag]) -> Floats:
        encodings = [bag.mapping_encodings for bag in bags if bag.mapping_encodings is not None]
        matrix, predictor = np.hstack([shared, *encodings]), ensemble_predictor(fitted.spec, bags)
        combinations = predictor.derived[matrix.shape[1] - rows.matrix.shape[1] :]
        return Predictor(combinations, predictor.ensemble)(matrix)

    final = log_odds(fitted.final)
    single = {fold: log_odds([bag]) for fold, bag in fitted.by_fold.items()}
    if not split.forward:
        quantile_map = QuantileMap.of(np.concatenate(list(single.values())), final)
        return {
            fold: MappedPredictor(bag, quantile_map, data.exposure)
            for fold, bag in fitted.fold_scorers.items()
        }
    scorers = {}
    for fold, bag in fitted.fold_scorers.items():
        # Map on the periods up to the fold's own. In later ones, its model may be far off. Its own
        # period alone is not enough, as the ensemble was trained on those rows and the fold's model
        # was not.
        so_far = split.train_mask(rows.targets, rows.fold_ids, fold) | (rows.fold_ids == fold)
        so_far |= so_far.sum() < _MIN_MAPPING_ROWS
        quantile_map = QuantileMap.of(single[fold][so_far], final[so_far])
        scorers[fold] = MappedPredictor(bag, quantile_map, data.exposure)
    return scorers


def _each_bag_calibrated(data: PreparedData, fitted: UncalibratedFit) -> UncalibratedFit:
    """Calibrate before averaging, as an average lacks the exact zeros of a single random forest."""
    held_out = score_folds(data, "Calibrating the bags", fitted.fold_scorers).log_odds
    sigmoid = fit_calibration(held_out, "sigmoid")
    return fitted.rescaled(sigmoid.slope, sigmoid.intercept)
