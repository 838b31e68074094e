"""A metric's value with its influence function, from which intervals and tests are computed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rarecast._core.arrays import Floats

NO_THRESHOLD = "the scores are not probabilities, and no threshold was given"
NO_EVENTS = "there are no events"
NO_NON_EVENTS = "there are no non-events"


class Undefined(Exception):
    """A metric has no value on these rows. The message completes "It is undefined because"."""


@dataclass(frozen=True)
class Statistic:
    """A metric's value and its influence function.

    ``influence()`` is the derivative of the value with respect to each entry's weight. It is
    computed on demand, because it is as long as the data and many callers need only the value.
    """

    value: float
    influence: Callable[[], Floats]

    def transform(self, value: float, derivative: float) -> "Statistic":
        """Return f(statistic) by the chain rule, given the value and the derivative of f."""
        return Statistic(value, lambda: derivative * self.influence())

    def minus(self, other: "Statistic") -> "Statistic":
        """Return the difference of two statistics of the same entries."""
        return Statistic(self.value - other.value, lambda: self.influence() - other.influence())

    def divided_by(self, other: "Statistic") -> "Statistic":
        """Return the ratio of two statistics of the same entries."""
        ratio = self.value / other.value
        return Statistic(
            ratio, lambda: (self.influence() - ratio * other.influence()) / other.value
        )


def mean(values: Floats, weight: Floats) -> Statistic:
    """Return the weighted mean."""
    total = float(weight.sum())
    value = float((weight * values).sum()) / total
    return Statistic(value, lambda: (values - value) / total)


class Quantiles:
    """The weighted quantiles of some values."""

    def __init__(self, values: Floats, weight: Floats, *, nearly_sorted: bool = False) -> None:
        order = np.argsort(values, kind="stable" if nearly_sorted else None)
        self._values = values[order]
        self._cumulative = np.cumsum(weight[order])

    def at(self, share: ArrayLike) -> Floats:
        """Return, for each share, the lowest value with that share of the weight at or below it."""
        # The tolerance keeps rounding, and so the scale of the weights, from breaking a tie.
        wanted = (np.asarray(share) - 1e-11) * self._cumulative[-1]
        return np.asarray(self._values.take(self._cumulative.searchsorted(wanted), mode="clip"))

    def edges(self, shares: ArrayLike) -> Floats:
        """Return the upper edges of bands cut at these shares, but the last. Ties share a band."""
        edges = np.unique(self.at(shares))
        return np.asarray(edges[edges < self._values[-1]])

    def median(self) -> float:
        """Return the median, which is a midpoint where the weight divides exactly in two."""
        return float(self.at([0.5, 0.5 + 2e-11]).mean())
