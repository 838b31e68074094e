"""Stacking: the weights of the learners' log-odds in the blend, fitted out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from rarecast._core.arrays import Floats, Ints
from rarecast._core.odds import sigmoid, total_log_loss
from rarecast._learners.base import TrainingSet

# With few events the data cannot tell learners apart, and a plain average is the safest blend.
_UNEQUAL_PENALTY = 4.0
_SUM_PENALTY = 20.0


@dataclass(frozen=True)
class Blend:
    """A weighted sum of log-odds, and its total loss on the rows that it was fitted to."""

    weights: Floats
    intercept: float
    loss: float


def fit_blend(log_odds: Floats, folds: Sequence[TrainingSet], cluster: Ints | None = None) -> Blend:
    """Fit non-negative weights. ``log_odds`` has the folds' rows, and a column for each learner.

    Rows of one ``cluster`` repeat their evidence, so the penalties grow by the design effect.
    """
    event, weight, offset = (
        np.concatenate([getattr(fold, name) for fold in folds])
        for name in ("event", "weight", "offset")
    )
    learners = log_odds.shape[1]
    centre = np.average(log_odds.mean(axis=1), weights=weight)
    design = np.column_stack([np.ones(len(event)), log_odds - centre])
    start = np.append(0, np.full(learners, 1 / learners))

    def residuals(parameters: Floats) -> Floats:
        return np.asarray(weight * (sigmoid(design @ parameters + centre + offset) - event))

    contrasts = log_odds - log_odds.mean(axis=1, keepdims=True)
    scale = 1.0 if cluster is None else _design_effect(residuals(start) * contrasts.T, cluster)

    def loss(parameters: Floats) -> float:
        return total_log_loss(design @ parameters + centre + offset, event, weight)

    def penalised(parameters: Floats) -> tuple[float, Floats]:
        gradient = residuals(parameters) @ design
        unequal, excess = parameters[1:] - 1 / learners, parameters[1:].sum() - 1
        gradient[1:] += 2 * scale * (_UNEQUAL_PENALTY * unequal + _SUM_PENALTY * excess)
        penalty = _UNEQUAL_PENALTY * unequal @ unequal + _SUM_PENALTY * excess**2
        return loss(parameters) + scale * penalty, gradient

    bounds = [(None, None), *[(0, None)] * learners]
    best = minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Blend(best[1:], float(best[0] + centre * (1 - best[1:].sum())), loss(best))


def _design_effect(gradients: Floats, cluster: Ints) -> float:
    """Return how far clusters inflate the variance of the rows' gradients (Rao and Scott 1984)."""
    gradients = gradients - gradients.mean(axis=1, keepdims=True)
    index = np.unique(cluster, return_inverse=True)[1]
    clustered = sum((np.bincount(index, of_learner) ** 2).sum() for of_learner in gradients)
    independent = (gradients**2).sum()
    return max(1.0, float(clustered / independent)) if independent else 1.0
