"""A metric's value with its influence function, from which every interval and test derives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rarecast._core.arrays import Floats

NO_EVENTS = "there are no events"
NO_NON_EVENTS = "there are no non-events"


class Undefined(Exception):
    """A metric has no value on these rows. The message completes "It is undefined because"."""


@dataclass(frozen=True)
class Statistic:
    """A value, and how it responds to each entry.

    ``influence()`` is the derivative of the value by each entry's weight. It is a function because
    a bare value should not pay for an array as long as the data.
    """

    value: float
    influence: Callable[[], Floats]

    def through(self, value: float, derivative: float) -> "Statistic":
        """Return a function of this statistic, given its value and derivative here."""
        return Statistic(value, lambda: derivative * self.influence())

    def minus(self, other: "Statistic") -> "Statistic":
        """Return the difference of two statistics of the same entries."""
        return Statistic(self.value - other.value, lambda: self.influence() - other.influence())

    def over(self, other: "Statistic") -> "Statistic":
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

    def lowest(self, share: ArrayLike) -> Floats:
        """Return the lowest values that have these shares of the weight at or below them."""
        # The allowance stops rounding, and so the scale of the weights, from deciding a draw.
        wanted = (np.asarray(share) - 1e-11) * self._cumulative[-1]
        return np.asarray(self._values.take(self._cumulative.searchsorted(wanted), mode="clip"))

    def median(self) -> float:
        """Return the median, which is a midpoint where the weight divides exactly in two."""
        return float(self.lowest([0.5, 0.5 + 2e-11]).mean())
