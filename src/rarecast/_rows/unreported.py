"""Allowing for the events that have not been reported yet, and so pass for non-events.

If a share F of a row's events would have been reported by now, and its risk is p, then it is seen
as an event with a chance of pF. Giving it a weight of F(1 - p) / (1 - pF) as a non-event restores
the odds of p to 1 - p. The risk is estimated from the labels, for rows of about the same score, so
that a model's own probabilities never vouch for themselves.
"""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints

_EDGES = np.arange(-12, 8, 0.25)  # of the bins of log-odds
_MAX_RISK = 0.98


def unreported_weight(reported: Floats, risk: Floats | float) -> Floats:
    """Return the weight of a row that is a non-event so far.

    >>> unreported_weight(np.array([1, 0.5, 0.5]), np.array([0.4, 0, 0.4])).round(3).tolist()
    [1.0, 0.5, 0.375]
    """
    return np.asarray(reported * (1 - risk) / (1 - risk * reported))


def variance_factor(event: Bools, reported: Floats, risk: Floats) -> Floats:
    """Return how much more a row adds to a variance than its weight alone would say.

    The hidden events that are taken out of the non-events are themselves uncertain. So is the share
    reported, which scales the events, and is taken to rest on twice as many as the young rows have.
    """
    of_non_events = ((1 - risk * reported) / (1 - risk)) ** 2
    return np.where(event, 1 + (1 - reported) / 2, np.minimum(of_non_events, 1 / reported))


@dataclass(frozen=True)
class YoungRisks:
    """The risk of the rows whose labels may still come, by their log-odds."""

    # By bin, the two sums whose ratio estimates the risk.
    events: Floats
    exposure: Floats

    @classmethod
    def of(cls, log_odds: Floats, event: Bools, reported: Floats, weight: Floats) -> "YoungRisks":
        """Sum some rows. Each counts by the share of its events that is still to come."""
        bins, pending, count = _bins(log_odds), weight * (1 - reported), len(_EDGES) + 1
        sums = [np.bincount(bins, pending * values, count) for values in (event, reported)]
        return cls(*np.array(sums, np.float64))

    def __add__(self, other: "YoungRisks") -> "YoungRisks":
        return YoungRisks(self.events + other.events, self.exposure + other.exposure)

    def at(self, log_odds: Floats) -> Floats:
        """Return each row's risk, from a fit that rises with the log-odds."""
        from scipy.optimize import isotonic_regression

        if not len(filled := np.flatnonzero(self.exposure)):
            return np.zeros(len(log_odds))
        exposure = self.exposure[filled]
        risks = isotonic_regression(self.events[filled] / exposure, weights=exposure).x
        return np.asarray(np.interp(_bins(log_odds), filled, risks.clip(max=_MAX_RISK)))


def _bins(log_odds: Floats) -> Ints:
    return _EDGES.searchsorted(log_odds)
