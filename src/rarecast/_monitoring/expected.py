"""The figures that calibrated probabilities lead one to expect, before the labels are known.

An expected count is a sum of probabilities. Its interval is a prediction interval for the count
that the labels will give, so its variance has two parts: chance, and the error of the calibration.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._evaluation.results import Estimate
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact

# The calibration is fitted to the scores of the folds' models and applied to those of the ensemble.
# On synthetic tables, that gave about twice the squared error that its sample alone explains.
_MODEL_ERROR = 2.0
_TAILS = np.array([0.025, 0.975])


class _Sums:
    """A dataclass whose fields are sums over rows, so that it adds field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(value + getattr(other, name) for name, value in vars(self).items()))

    def __sub__(self, part: Self) -> Self:
        return type(self)(*(value - getattr(part, name) for name, value in vars(self).items()))


@dataclass(frozen=True)
class Moments(_Sums):
    """The moments of the sum of ``weight * label`` over some rows. They add across rows."""

    weight: float  # the sum if every row were an event
    mean: float
    variance: float  # from chance alone, for independent rows
    gradient: Floats  # of the mean, in the parameters of a beta calibration

    @classmethod
    def of(cls, weight: Floats, probability: Floats) -> Self:
        """Sum over rows."""
        spread = weight * probability * (1 - probability)
        gradient = _beta_terms(probability) @ spread
        return cls(weight.sum(), float(weight @ probability), float(weight @ spread), gradient)

    def times(self, factor: float) -> Self:
        """Return the moments with every weight multiplied by a factor."""
        weight, mean, gradient = self.weight * factor, self.mean * factor, self.gradient * factor
        return type(self)(weight, mean, self.variance * factor**2, gradient)


@dataclass(frozen=True)
class CostMoments(_Sums):
    """The cost of some rows' actions: a part that is certain, and parts that the labels decide."""

    least: float  # the total if each row had its cheaper outcome
    non_events: Moments  # weighted by how much more a row costs if it is a non-event
    events: Moments  # weighted by how much more a row costs if it is an event

    @classmethod
    def of(cls, weight: Floats, probability: Floats, non_event: Floats, event: Floats) -> Self:
        """Sum over rows, given what each costs under either outcome."""
        least = np.minimum(non_event, event)
        excesses = (Moments.of(weight * (cost - least), probability) for cost in (non_event, event))
        return cls(float(weight @ least), *excesses)


def _beta_terms(probability: Floats) -> Floats:
    return np.stack([np.ones(len(probability)), np.log(probability), -np.log1p(-probability)])


@dataclass(frozen=True)
class Uncertainty:
    """How far a model's expected counts may be off."""

    design_effect: float  # the factor by which groups raise a variance
    calibration: Floats  # the covariance of the parameters of a beta calibration
    intercept: float  # the variance of a calibration that is only a shift of the log-odds

    @classmethod
    def of(cls, artifact: Artifact) -> Self:
        """Measure the uncertainty on the calibration's rows. Without them, only chance counts."""
        model, rows = artifact.model, artifact.held_out
        effects = model.decision.design_effects
        design_effect = effects.of_event_rate if effects else 1.0
        if rows is None:
            return cls(design_effect, np.zeros((3, 3)), 0.0)
        rows = model.calibration.apply_to(rows)
        terms = _beta_terms(rows.score)
        whole, intercept = (
            _MODEL_ERROR * design_effect * _sandwich(fitted, rows) for fitted in (terms, terms[:1])
        )
        return cls(design_effect, whole, intercept.item())

    def variance(self, moments: Moments, distance: float) -> float:
        """Return the variance of a sum about its expected value.

        ``distance`` is the squared shift of the inputs from training, in standard deviations. An
        error in a column's effect cancels on the training rows, but not on shifted ones; a
        standardised effect is taken to be as uncertain as the intercept.
        """
        gradient = moments.gradient
        of_model = (
            gradient @ self.calibration @ gradient + distance * self.intercept * gradient[0] ** 2
        )
        return float(self.design_effect * max(moments.variance, 0) + of_model)


def _sandwich(terms: Floats, rows: Scored) -> Floats:
    """Return the robust covariance of a logistic regression's coefficients."""
    probability = rows.score
    information = (terms * rows.weights * probability * (1 - probability)) @ terms.T
    spread = (terms * rows.squared_weights * (rows.event - probability) ** 2) @ terms.T
    inverse = np.linalg.pinv(information, rcond=1e-10, hermitian=True)
    return np.asarray(inverse @ spread @ inverse)


@dataclass(frozen=True)
class Forecast:
    """One period's expected figures."""

    uncertainty: Uncertainty
    distance: float
    is_counted: bool  # whether each row counts as 1, so that the counts are whole numbers

    def of_all_rows(self, rows: Moments) -> list[Estimate]:
        """Return the figures that do not depend on the decisions."""
        return [
            Estimate("model", "mean_probability", float(rows.mean / rows.weight)),
            _estimate("event_rate", self._events(rows) / rows.weight),
        ]

    def of_decisions(self, rows: Moments, flagged: Moments) -> list[Estimate]:
        """Return the four counts and their rates."""
        passed = rows - flagged
        tp, fn = self._events(flagged), self._events(passed)
        fp, tn = (flagged.weight - tp)[[0, 2, 1]], (passed.weight - fn)[[0, 2, 1]]
        recall = flagged.mean / rows.mean
        # The delta method: this sum is zero where recall takes its expected value.
        deviation = (flagged.times(1 - recall) + passed.times(-recall)).times(1 / rows.mean)
        undefined = Estimate("model", "precision", None, reason="no row is flagged")
        return [
            *map(_estimate, ("tp", "fp", "fn", "tn"), (tp, fp, fn, tn)),
            _estimate("precision", tp / flagged.weight) if flagged.weight else undefined,
            _estimate("recall", _predicted(recall, self._variance(deviation), 1.0)),
        ]

    def of_cost(self, cost: CostMoments) -> Estimate:
        """Return the total cost of the rows' actions."""
        non_events, events = cost.non_events, cost.events
        mean = non_events.weight - non_events.mean + events.mean
        variance = self._variance(events + non_events.times(-1))
        excess = _predicted(mean, variance, non_events.weight + events.weight)
        return _estimate("cost", cost.least + excess)

    def _events(self, rows: Moments) -> Floats:
        counts = _predicted(rows.mean, self._variance(rows), rows.weight)
        if self.is_counted:
            counts[1:] = min(counts[0], round(counts[1])), max(counts[0], round(counts[2]))
        return counts

    def _variance(self, moments: Moments) -> float:
        return self.uncertainty.variance(moments, self.distance)


def _predicted(mean: float, variance: float, most: float) -> Floats:
    """Return the mean and the 95% bounds of a beta distribution from 0 to ``most``."""
    from scipy.special import betaincinv

    mean = min(max(mean, 0.0), most := max(most, 0.0))
    if not (0 < mean < most and variance > 0):
        return np.full(3, mean)
    size = mean * (most - mean) / variance - 1
    if size <= 0:  # more spread than any beta distribution has
        return np.array([mean, 0, most])
    lower, upper = most * betaincinv(size * mean / most, size * (1 - mean / most), _TAILS)
    return np.array([mean, min(lower, mean), max(upper, mean)])


def _estimate(metric: str, values: Floats) -> Estimate:
    estimate, lower, upper = values.tolist()
    return Estimate("model", metric, estimate, lower, upper, "prediction")
