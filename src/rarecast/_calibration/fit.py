"""Fitting a calibration to held-out log-odds."""

import math
from dataclasses import dataclass

import numpy as np

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Bools, Floats
from rarecast._core.errors import DataError, check_choice
from rarecast._core.odds import logit, total_log_loss
from rarecast._metrics.logistic import fit_logistic
from rarecast._metrics.scores import Scored

METHODS = ("auto", "sigmoid", "beta", "isotonic", "none")

_MIN_SLOPE = 0.01  # uninformative scores are flattened, but their order is never reversed
_RIDGE = 0.01  # keeps the slopes finite where the scores separate the classes
_PENALTY_PER_PARAMETER = 2.0  # the deviance that a free parameter must save, as in AIC
_NEVER_CLIPPED = 15.0  # log-odds within this are never clipped: a probability of 3e-7
_SATURATED = 700.0  # this far from the median, a probability is 0 or 1 whatever the intercept


def fit_calibration(scored_log_odds: Scored, method: str) -> CalibrationMap:
    """Fit a map. Except with "none", the weighted mean probability then equals the event rate."""
    check_choice("calibration", method, METHODS)
    if method == "none":
        return CalibrationMap()
    scored = scored_log_odds.take(scored_log_odds.weights > 0)
    if scored.event.all() or not scored.event.any():
        raise DataError(
            f"calibration: the {scored.rows:,} rows that carry weight hold {scored.events:,} "
            "events. Give rows with both events and non-events."
        )
    if method == "isotonic":
        return _isotonic(scored)
    unclipped, clipped = _CalibrationData.of(scored), _clip_outliers(scored)
    data = unclipped if clipped is scored else _CalibrationData.of(clipped)
    slopes = {"auto": data.shrunk, "sigmoid": data.sigmoid, "beta": data.beta}[method]()
    lower, upper = slopes.tolist()
    return CalibrationMap(method, unclipped.intercept(slopes), lower, upper - lower)


def fit_intercept(scored_log_odds: Scored) -> CalibrationMap:
    """Fit only an intercept, so that the mean probability equals the event rate."""
    return CalibrationMap(intercept=_CalibrationData.of(scored_log_odds).intercept(np.ones(2)))


def finite_range(probability: Floats) -> tuple[float, float]:
    """Return bounds that move an exact 0 or 1 just beyond the other values, to limit its pull."""
    inner = probability[(probability > 0) & (probability < 1)]
    low = max(inner.min(initial=0.5) / 2, 5e-324)
    high = min((1 + inner.max(initial=0.5)) / 2, np.nextafter(1, 0))
    return low if probability.min() == 0 else 0.0, high if probability.max() == 1 else 1.0


def _clip_outliers(scored: Scored) -> Scored:
    """Clip outlying log-odds, since one confidently wrong row would flatten the slope."""
    if np.abs(scored.score).max() <= _NEVER_CLIPPED:
        return scored
    ends = [_trimmed_range(scored.take(of_class)) for of_class in (scored.event, ~scored.event)]
    low, high = np.min(ends), np.max(ends)
    span = high - low
    return scored.with_score(
        scored.score.clip(min(low - span, -_NEVER_CLIPPED), max(high + span, _NEVER_CLIPPED))
    )


def _trimmed_range(scored: Scored) -> Floats:
    """Return the lowest and highest score after trimming 1% of the rows, or one, from each end."""
    order = np.argsort(scored.score)
    tail = min(math.ceil(scored.rows / 100), (scored.rows - 1) // 2)
    positions = np.cumsum(scored.counts[order]).searchsorted([tail + 1, scored.rows - tail])
    return np.asarray(scored.score[order[positions]])


@dataclass(frozen=True)
class _CalibrationData:
    """Entries ready for fits of ``intercept + lower * log(p) - upper * log(1 - p)``.

    The two slopes are those of the low and the high log-odds; the identity has both at 1.
    """

    columns: Floats  # log(p) and -log(1 - p)
    event: Bools
    weight: Floats

    @classmethod
    def of(cls, scored: Scored) -> "_CalibrationData":
        upper = np.logaddexp(0.0, scored.score)
        columns = np.stack([scored.score - upper, upper], axis=1)
        return cls(columns, scored.event, scored.weights * _effective_weight_scale(scored))

    def sigmoid(self) -> Floats:
        """Return the best pair of equal slopes."""
        [slope] = self._slopes(self.columns.sum(axis=1, keepdims=True))
        return np.full(2, max(slope, _MIN_SLOPE))

    def beta(self) -> Floats:
        """Return the best pair of slopes, neither of them negative."""
        slopes = self._slopes(self.columns)
        if slopes.min() < _MIN_SLOPE:
            free = int(slopes.argmax())
            fixed_term = _MIN_SLOPE * self.columns[:, 1 - free]
            slopes = np.full(2, _MIN_SLOPE)
            slopes[free] = max(self._slopes(self.columns[:, [free]], fixed_term)[0], _MIN_SLOPE)
        return slopes

    def shrunk(self) -> Floats:
        """Shrink the sigmoid fit, and then the beta fit, towards the simpler map before it.

        Starting from the identity, the slopes move towards each fit by the share of its gain in
        deviance that noise does not explain. This is James-Stein shrinkage: a small gain moves
        nothing, and a large one gives nearly the full fit.
        """
        slopes = np.ones(2)
        for parameters, richer in enumerate((self.sigmoid(), self.beta()), start=1):
            gain = self._deviance(slopes) - self._deviance(richer)
            noise = _PENALTY_PER_PARAMETER * parameters
            if gain > noise:
                slopes += (1 - noise / gain) * (richer - slopes)
        return slopes

    def intercept(self, slopes: Floats) -> float:
        """Return the intercept that makes the mean probability the event rate."""
        log_odds = self.columns @ slopes
        median = np.median(log_odds)
        log_odds = log_odds.clip(median - _SATURATED, median + _SATURATED)
        rate = np.average(self.event, weights=self.weight)
        start = logit(rate) - np.average(log_odds, weights=self.weight)
        ones = np.ones((len(log_odds), 1))
        return float(start + fit_logistic(ones, self.event, self.weight, log_odds + start)[0])

    def _slopes(self, columns: Floats, fixed_term: Floats | float = 0.0) -> Floats:
        centred = columns - np.average(columns, axis=0, weights=self.weight)
        # Both columns share one scale, so that the ridge restrains the slope of a sparse tail.
        scale = float(np.sqrt(np.average(centred.sum(axis=1) ** 2, weights=self.weight)))
        if scale < 1e-9:
            return np.ones(columns.shape[1])
        design = np.column_stack([np.ones(len(centred)), centred / scale])
        offset = (
            centred.sum(axis=1) + fixed_term + logit(np.average(self.event, weights=self.weight))
        )
        return 1 + fit_logistic(design, self.event, self.weight, offset, _RIDGE)[1:] / scale

    def _deviance(self, slopes: Floats) -> float:
        log_odds = self.columns @ slopes + self.intercept(slopes)
        return 2 * total_log_loss(log_odds, self.event, self.weight)


def _effective_weight_scale(scored: Scored) -> float:
    """Return the factor that scales the weights to sum to the effective sample size.

    It is 1 for independent, unweighted rows.
    """
    residual = scored.event - np.average(scored.event, weights=scored.weights)
    variance = float(scored.squared_weights @ residual**2)
    if scored.group is not None:
        group = np.unique(scored.group, return_inverse=True)[1]
        variance = max(variance, float(np.sum(np.bincount(group, scored.weights * residual) ** 2)))
    return float(scored.weights @ residual**2) / variance


def _isotonic(scored: Scored) -> CalibrationMap:
    from scipy.optimize import isotonic_regression

    scores, entry = np.unique(scored.score, return_inverse=True)
    weight = np.bincount(entry, scored.weights)
    observed = np.bincount(entry, scored.weights * scored.event) / weight
    fit = isotonic_regression(observed, weights=weight)
    first, last = fit.blocks[:-1], fit.blocks[1:] - 1
    rate = fit.x[first]
    # To avoid 0 and 1, a step with no events gets half an event, and a step with only events gets
    # half a non-event.
    rows = np.add.reduceat(np.bincount(entry, scored.counts), first)
    if rate[0] == 0:
        rate[0] = min(0.5 / (rows[0] + 1), rate[1] / 2)
    if rate[-1] >= 1:
        rate[-1] = 1 - min(0.5 / (rows[-1] + 1), (1 - rate[-2]) / 2)
    ends = np.union1d(first, last)
    values = logit(rate)[np.searchsorted(last, ends)]
    return CalibrationMap("isotonic", knots=scores[ends], values=values)
