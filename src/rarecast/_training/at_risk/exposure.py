"""How events grow with exposure: in proportion, unless the training rows show otherwise."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc

from rarecast._calibration.rates import share_at_risk
from rarecast._core.arrays import Floats
from rarecast._core.odds import sigmoid
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._findings.labels import EXPOSURE_ENDS_AT_EVENT
from rarecast._findings.refusals import Allowed, enforce
from rarecast._learners.base import Learner
from rarecast._metrics.logistic import fit_logistic
from rarecast._model.exposure import SHORTEST, Exposure
from rarecast._training.features.selection import base_spec
from rarecast._training.pilot import fit_pilot

# The most that the learners' mean odds may be. At low odds their loss is the Poisson deviance.
_MAX_ODDS = 0.02
_KNOT_SHARES = (0, 0.01, 0.04, 0.12, 0.3, 0.6, 0.9, 1)  # quantiles of the events' exposures
_MIN_EVENTS, _MIN_GAP = 30, 0.1  # between two knots; the gap is in logs
_SIGNIFICANCE = 0.002
_FALLING = 3.0  # standard errors
_RIDGE = 1e-3


def with_exposure(data: PreparedData, allow: Allowed) -> PreparedData:
    """Fit the offset of each exposure, which the learners then take as known."""
    if (index := data.exposure_input) is None:
        return data
    sample = data.uniform_sample
    targets, weight = sample.targets, sample.rows_represented()
    assert targets.exposure is not None
    assert targets.count is not None
    weight = weight * (1 if targets.weight is None else targets.weight)
    usual, mean_count = (np.average(x, weights=weight) for x in (targets.exposure, targets.count))
    odds, logs = min(mean_count, _MAX_ODDS), np.log(targets.exposure[targets.event])
    level = np.array([np.log(mean_count / odds / usual)])
    exposure = Exposure(index, float(usual), np.zeros(1), level, bool(targets.count.max() > 1))
    data = _with(data, exposure, odds)
    if len(knots := _knots(logs)) < 2:
        knots = np.log(np.quantile(targets.exposure.clip(SHORTEST * usual), [0.01, 0.99]))
        if np.ptp(knots) < _MIN_GAP:
            return data
    pilots = [_pilot_log_rates(data)]
    values, is_falling = _departure(data, knots, pilots)
    if is_falling:
        refusal = EXPOSURE_ENDS_AT_EVENT(column=data.schema.columns[index].name)
        data = replace(data, findings=(*data.findings, *enforce([refusal], allow)))
    if not values.any():
        return data
    # The first pilot has credited the columns with whatever part of the departure they predict. A
    # second one does so less, and the difference between the two takes that part out.
    pilots.append(_pilot_log_rates(_with(data, _bent(exposure, knots, values, sample), odds)))
    values, _ = _departure(data, knots, pilots, is_known=True)
    return _with(data, _bent(exposure, knots, values, sample), odds)


def _with(data: PreparedData, exposure: Exposure, odds: float) -> PreparedData:
    return replace(data, exposure=exposure, as_learnt=partial(_at_risk, exposure, odds))


def _at_risk(exposure: Exposure, odds: float, sample: Sample) -> Sample:
    targets = sample.targets
    assert targets.exposure is not None
    assert targets.count is not None
    times = np.exp(exposure.offset(targets.exposure))
    if not exposure.has_counts:
        times *= share_at_risk(odds * times, targets.event)
    return sample.at_risk(targets.count, times)


def _pilot_log_rates(data: PreparedData) -> Floats:
    sample = data.learnt(data.uniform_sample)
    pilot = fit_pilot(replace(data, uniform_sample=sample), base_spec(data, Learner.max_levels))
    return pilot.model.log_odds(sample.matrix, sample.fold_ids)


def _knots(logs: Floats) -> Floats:
    """Choose knots among the logs of the events' exposures, with enough events between each two."""
    ordered, knots = np.sort(logs), [logs.min()]
    for knot in np.quantile(logs, _KNOT_SHARES, method="lower").tolist():
        between = ordered.searchsorted(knot, "right") - ordered.searchsorted(knots[-1])
        if knot - knots[-1] >= _MIN_GAP and between >= min(_MIN_EVENTS, len(logs)):
            knots.append(knot)
    return np.array([*knots[:-1], logs.max()] if knots[1:] else knots)


def _departure(
    data: PreparedData, knots: Floats, pilots: list[Floats], is_known: bool = False
) -> tuple[Floats, bool]:
    """Return the log of the rate at each knot, given the columns, and whether events fall.

    It is a curve if the rows need one, or else a power of the exposure, or else 0 throughout.
    """
    assert data.exposure is not None
    sample = data.learnt(data.uniform_sample)
    logs = np.log(sample.matrix[:, data.exposure.index].clip(SHORTEST * data.exposure.usual))
    logs = logs.clip(knots[0], knots[-1])

    def basis(x: Floats) -> Floats:
        return np.maximum(x[:, None] - knots[:-1], 0)

    known = [np.ones(len(logs)), *(pilot - pilot.mean() for pilot in pilots)]
    curve, covariance = _coefficients(sample, known, basis(logs), pilots[0])
    [power], [[variance]] = _coefficients(sample, known, basis(logs)[:, :1], pilots[0])
    is_falling = bool(1 + power < -_FALLING * np.sqrt(variance))
    if len(bends := curve[1:]):
        statistic = bends @ np.linalg.pinv(covariance[1:, 1:]) @ bends
        if chdtrc(len(bends), statistic) < (10 if is_known else 1) * _SIGNIFICANCE:
            return basis(knots) @ curve, is_falling
    is_power = is_known or chdtrc(1, power**2 / variance) < _SIGNIFICANCE
    return (knots - knots[0]) * power * is_power, is_falling


def _coefficients(
    sample: Sample, known: list[Floats], tested: Floats, offset: Floats
) -> tuple[Floats, Floats]:
    """Return some columns' coefficients beside those ``known``, and their robust covariance."""
    design, targets = np.column_stack([*known, tested]), sample.targets
    weight = sample.weights() * sample.rows_represented()
    coefficients = fit_logistic(design, targets.event, weight, offset, _RIDGE)
    probability = sigmoid(design @ coefficients + offset)
    information = (design.T * weight * probability * (1 - probability)) @ design
    inverse = np.linalg.inv(information + _RIDGE * np.eye(len(coefficients)))
    units = targets.position if targets.cluster is None else targets.cluster
    index, residual = np.unique(units, return_inverse=True)[1], targets.event - probability
    scores = np.array([np.bincount(index, weight * residual * column) for column in design.T])
    covariance = inverse @ scores @ scores.T @ inverse
    return coefficients[len(known) :], covariance[len(known) :, len(known) :]


def _bent(exposure: Exposure, knots: Floats, values: Floats, sample: Sample) -> Exposure:
    """Add a departure from proportion. More exposure never means fewer events."""
    times, event = sample.targets.exposure, sample.targets.event
    assert times is not None
    nearest = ((knots[1:] + knots[:-1]) / 2).searchsorted(np.log(times[event]))
    rising = isotonic_regression(knots + values, weights=np.bincount(nearest, None, len(knots)) + 1)
    bent = structs.replace(exposure, knots=knots, values=rising.x - knots)
    old, new = (np.exp(e.offset(times)) @ sample.rows_represented() for e in (exposure, bent))
    return structs.replace(bent, values=bent.values + np.log(old / new))
