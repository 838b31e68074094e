"""Converting between probabilities and log-odds. Scoring uses this to avoid importing SciPy."""

import numpy as np
from numpy.typing import ArrayLike

from rarecast._core.arrays import Bools, Floats


def sigmoid(log_odds: ArrayLike) -> Floats:
    """Return 1 / (1 + exp(-log_odds))."""
    with np.errstate(over="ignore"):
        return np.asarray(1.0 / (1.0 + np.exp(-np.asarray(log_odds, dtype=np.float64))))


def logit(probability: ArrayLike) -> Floats:
    """Return log(p / (1 - p)), which is infinite at 0 and 1."""
    p = np.asarray(probability, dtype=np.float64)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(p) - np.log1p(-p))


def total_log_loss(log_odds: Floats, event: Bools, weight: Floats) -> float:
    """Return the weighted sum of the rows' log losses, without overflow."""
    return float(weight @ np.logaddexp(0.0, np.where(event, -log_odds, log_odds)))
