"""The latest base rate, where it moves with time by more than chance.

Each period's intercept is the shift in log-odds that would make its mean probability its event
rate. The intercepts are modelled as a random walk seen through noise: the local level model (Durbin
and Koopman 2012). The noise is each period's sampling variance and a fitted excess, which absorbs
bursts that do not last.
"""

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.odds import sigmoid
from rarecast._metrics.logistic import fit_logistic

_VARIANCES = np.append(0, np.geomspace(1e-4, 3, 28))  # tried for the walk and for the excess
_MIN_PERIODS = 4
# The deviance that the walk must save; chance exceeds it about once in a hundred.
_MIN_DEVIANCE = 4.0


def latest_shift(log_odds: Floats, event: Bools, weight: Floats, period: Ints) -> float:
    """Return the shift that suits the end of the last period, or 0 if the base rate is steady."""
    periods = (period == number for number in np.unique(period))
    measured = [
        _intercept(log_odds[rows], event[rows], weight[rows])
        for rows in periods
        if 0 < event[rows].sum() < rows.sum()
    ]
    if len(measured) < _MIN_PERIODS:
        return 0.0
    deviance, shift = _kalman_filter(measured, *np.meshgrid(_VARIANCES, _VARIANCES, indexing="ij"))
    if deviance[0].min() - deviance.min() < _MIN_DEVIANCE:
        return 0.0
    return float(shift.flat[deviance.argmin()])


def _intercept(log_odds: Floats, event: Bools, weight: Floats) -> tuple[float, float]:
    """Return one period's intercept, and its sandwich variance."""
    [shift] = fit_logistic(np.ones((len(event), 1)), event, weight, log_odds)
    probability = sigmoid(log_odds + shift)
    information = max(float(weight @ (probability * (1 - probability))), 1e-100)
    return shift, max(np.sum((weight * (event - probability)) ** 2) / information**2, 1e-12)


def _kalman_filter(
    measured: list[tuple[float, float]], walk: Floats, excess: Floats
) -> tuple[Floats, Floats]:
    """Return the deviance and the last intercept, for each pair of variances."""
    (first, noise), deviance = measured[0], np.zeros_like(walk)
    intercept, variance = np.full_like(walk, first), noise + excess
    for observed, noise in measured[1:]:
        variance = variance + walk
        total, error = variance + noise + excess, observed - intercept
        deviance += np.log(total) + error**2 / total
        intercept, variance = (
            intercept + variance / total * error,
            variance * (1 - variance / total),
        )
    return deviance, intercept
