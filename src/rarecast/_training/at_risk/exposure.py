"""How events grow with exposure: in proportion, unless the training rows show otherwise."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc

from rarecast._calibration.rates import share_at_risk
from rarecast._core.arrays import Floats
from rarecast._core.odds import sigmoid
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._features.encodings import level_indices
from rarecast._findings.labels import EXPOSURE_ENDS_AT_EVENT
from rarecast._findings.refusals import Allowed, enforce
from rarecast._learners.base import Learner
from rarecast._metrics.logistic import fit_logistic
from rarecast._model.exposure import SHORTEST, Exposure
from rarecast._training.features.selection import base_spec
from rarecast._training.pilot import PilotModel, fit_pilot

# The most that the learners' mean odds may be. At low odds their loss is the Poisson deviance.
_MAX_ODDS = 0.02
_KNOT_SHARES = (0, 0.01, 0.04, 0.12, 0.3, 0.6, 0.9, 1)  # quantiles of the events' exposures
_MIN_EVENTS, _MIN_GAP = 30, 0.1  # between two knots; the gap is in logs
_SIGNIFICANCE = 0.002
_FALLING = 3.0  # standard errors
_LEAST_POWER, _EARLY, _NEARLY_TWICE = 0.3, 0.2, 1.95
_MAX_ROUNDS, _SETTLED = 8, 0.005
_MAX_ROWS, _MAX_INPUTS, _RANGE = 20_000, 100, (0.002, 0.5, 0.998)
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
    data, pilot = _piloted(data, _AtRisk(exposure, odds))
    if len(knots := _knots(logs)) < 2:
        knots = np.log(np.quantile(targets.exposure.clip(SHORTEST * usual), [0.01, 0.99]))
        if np.ptp(knots) < _MIN_GAP:
            return data
    values, is_stunted = _departure(data, knots, [pilot])
    if is_stunted:
        refusal = EXPOSURE_ENDS_AT_EVENT(column=data.schema.columns[index].name)
        data = replace(data, findings=(*data.findings, *enforce([refusal], allow)))
    if not values.any():
        return data
    # The first pilot has credited the columns with whatever part of the departure they predict. A
    # second one does so less, and the difference between the two takes that part out.
    bent, second = _piloted(data, _AtRisk(_bent(exposure, knots, values, sample), odds))
    assert isinstance(bent.as_learnt, _AtRisk)
    unbent = replace(bent.as_learnt, exposure=exposure).given_to(data)
    values, _ = _departure(unbent, knots, [pilot, second], is_known=True)
    return replace(bent.as_learnt, exposure=_bent(exposure, knots, values, sample)).given_to(data)


@dataclass(frozen=True)
class _AtRisk:
    """Turns a sample into the rows that the learners are given."""

    exposure: Exposure
    odds: float
    # For a yes/no target: a pilot, and the exposure that it was fitted under.
    expected: tuple[PilotModel, Exposure] | None = None

    def given_to(self, data: PreparedData) -> PreparedData:
        return replace(data, exposure=self.exposure, as_learnt=self)

    def __call__(self, sample: Sample) -> Sample:
        targets = sample.targets
        assert targets.exposure is not None
        assert targets.count is not None
        times = np.exp(self.exposure.offset(targets.exposure))
        if not self.exposure.has_counts:
            times *= share_at_risk(self._expected(sample, self.odds * times), targets.event)
        return sample.at_risk(targets.count, times)

    def _expected(self, sample: Sample, at_mean_rate: Floats) -> Floats:
        if self.expected is None:
            return at_mean_rate
        (pilot, exposure), events = self.expected, sample.take(sample.targets.event)
        assert events.targets.exposure is not None
        log_rates = pilot.log_odds(events.matrix, events.fold_ids)
        expected = at_mean_rate.copy()
        expected[sample.targets.event] = np.exp(
            log_rates + exposure.offset(events.targets.exposure)
        )
        return expected


def _piloted(data: PreparedData, at_risk: _AtRisk) -> tuple[PreparedData, Floats]:
    """Fit a pilot, and return its log rates.

    Under a yes, the time before the first event depends on the rate, so the two are found in turn.
    """
    data = at_risk.given_to(data)
    sample = data.learnt(data.uniform_sample)
    for _ in range(_MAX_ROUNDS):
        pilot = fit_pilot(replace(data, uniform_sample=sample), base_spec(data, Learner.max_levels))
        if at_risk.exposure.has_counts:
            break
        data = replace(at_risk, expected=(pilot.model, at_risk.exposure)).given_to(data)
        earlier, sample = sample, data.learnt(data.uniform_sample)
        before, after = (rows.weights() * rows.rows_represented() for rows in (earlier, sample))
        # The times at risk of the events' twins have moved by this many expected events.
        rates = np.exp(pilot.model.log_odds(sample.matrix, sample.fold_ids))
        if abs(rates @ (after - before)) < _SETTLED * after @ sample.targets.event:
            break
    return data, pilot.model.log_odds(sample.matrix, sample.fold_ids)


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
    """Return the log rate at each knot, given the columns, and whether events fail to grow.

    It is a curve if the rows need one, or else a power of the exposure, or else 0 throughout.
    """
    assert data.exposure is not None
    sample = data.learnt(data.uniform_sample)
    logs = np.log(sample.matrix[:, data.exposure.index].clip(SHORTEST * data.exposure.usual))
    logs = logs.clip(knots[0], knots[-1])

    def basis(x: Floats) -> Floats:
        return np.maximum(x[:, None] - knots[:-1], 0)

    # What a pilot has missed in the columns that predict the exposure would pass for a departure.
    adjusted_for = (*pilots, _predicted(logs, sample, data))
    known = [np.ones(len(logs)), *(values - values.mean() for values in adjusted_for)]
    curve, covariance = _coefficients(sample, known, basis(logs), pilots[0])
    [power], [[variance]] = _coefficients(sample, known, basis(logs)[:, :1], pilots[0])
    margin = _FALLING * np.sqrt(variance)
    is_stunted = bool(1 + power < -margin)
    if not (is_stunted or data.exposure.has_counts) and power < -margin:
        # If the exposure ends at the event, events are densest at its start, when all are at risk.
        of_events = logs[sample.targets.event]
        within_twice = np.mean(of_events <= np.quantile(of_events, _EARLY) + np.log(2))
        is_stunted = bool(1 + power < _LEAST_POWER or within_twice < _NEARLY_TWICE * _EARLY)
    if len(bends := curve[1:]):
        statistic = bends @ np.linalg.pinv(covariance[1:, 1:]) @ bends
        if chdtrc(len(bends), statistic) < (10 if is_known else 1) * _SIGNIFICANCE:
            return basis(knots) @ curve, is_stunted
    is_power = is_known or chdtrc(1, power**2 / variance) < _SIGNIFICANCE
    return (knots - knots[0]) * power * is_power, is_stunted


def _predicted(logs: Floats, sample: Sample, data: PreparedData) -> Floats:
    """Return the least-squares prediction of the logs of the exposures from the other inputs."""
    rows, terms = slice(None, None, 1 + len(logs) // _MAX_ROWS), [np.ones(len(logs))]
    for index, input_ in enumerate(data.schema.inputs[:_MAX_INPUTS]):
        values = sample.matrix[:, index]
        if 0 < len(input_.levels) <= Learner.max_levels:
            level = level_indices(values, len(input_.levels))
            terms.append((np.bincount(level, logs) / np.bincount(level).clip(1))[level])
        elif index != data.exposure_input and not input_.levels and np.isfinite(values[rows]).any():
            low, middle, high = np.quantile(values[rows][np.isfinite(values[rows])], _RANGE)
            terms.append(np.nan_to_num((values.clip(low, high) - middle) / ((high - low) or 1)))
    design = np.column_stack(terms)
    return np.asarray(design @ np.linalg.lstsq(design[rows], logs[rows])[0])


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
