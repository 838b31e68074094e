"""Interval formulas. Each takes an estimate and its margin of error on the estimate's own scale."""

from collections.abc import Callable
from math import cbrt, exp
from typing import NamedTuple

from rarecast._core.odds import logit, sigmoid
from rarecast._evaluation.intervals.design import StandardError


class Interval(NamedTuple):
    """Two bounds, and the name that reports give to the method."""

    lower: float
    upper: float
    method: str

    def transform(self, function: Callable[[float], float]) -> "Interval":
        """Return the interval of a monotone function of the quantity."""
        lower, upper = sorted((function(self.lower), function(self.upper)))
        return Interval(lower, upper, self.method)


def symmetric(value: float, margin: float, method: str = "sandwich") -> Interval:
    """Return the estimate plus and minus the margin."""
    return Interval(value - margin, value + margin, method)


def on_log_scale(value: float, margin: float) -> Interval:
    """Return an interval for a positive quantity, symmetric on the log scale."""
    factor = exp(min(margin / value, 700)) if value else 1.0
    return Interval(value / factor, value * factor, "log")


def for_skewed_sum(value: float, margin: float, skewness: float, confidence: float) -> Interval:
    """Return a symmetric interval, lengthened on the side of the long tail (Hall 1992).

    A sample that lacks the rare large amounts has both a low total and a low standard error.
    """
    if abs(skewness) < 1e-6:
        return symmetric(value, margin, "skewed")
    normal, bend = StandardError(1).margin(confidence), abs(skewness)
    stretched = (1 - cbrt(1 - bend * (normal + bend / 6))) * 3 / bend
    far = margin * max(stretched / normal, 1)
    below, above = (margin, far) if skewness > 0 else (far, margin)
    return Interval(value - below, value + above, "skewed")


def of_skill(value: float, margin: float) -> Interval:
    """Return an interval for a skill score, which is 1 minus a ratio of losses."""
    return on_log_scale(1 - value, margin).transform(lambda ratio: 1 - ratio)


def on_logit_scale(value: float, margin: float, method: str = "logit") -> Interval:
    """Return an interval for a quantity strictly between 0 and 1."""
    half_width = margin / (value * (1 - value))
    lower, upper = sigmoid([logit(value) - half_width, logit(value) + half_width]).tolist()
    return Interval(lower, upper, method)


def binomial(proportion: float, trials: float, confidence: float) -> Interval:
    """Return the Clopper-Pearson interval; the trials need not be a whole number."""
    from scipy.special import betaincinv

    successes, failures, tail = proportion * trials, (1 - proportion) * trials, (1 - confidence) / 2
    lower = float(betaincinv(successes, failures + 1, tail)) if proportion > 0 else 0.0
    upper = float(betaincinv(successes + 1, failures, 1 - tail)) if proportion < 1 else 1.0
    return Interval(lower, upper, "binomial")


def effective_trials(proportion: float, margin: float, confidence: float) -> float | None:
    """Return the binomial trials that would give this margin (Korn and Graubard), if any would.

    For independent rows of equal weight, the result is the number of rows.
    """
    variance = (margin / StandardError(1).margin(confidence)) ** 2
    return (
        proportion * (1 - proportion) / variance
        if 0 < proportion * (1 - proportion) < 1e12 * variance
        else None
    )
