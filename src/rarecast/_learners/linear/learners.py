"""Logistic regression: on straight lines, or on smooth curves that choose their own stiffness."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from rarecast._core.arrays import Floats
from rarecast._learners.base import OneStep, TrainingSet
from rarecast._learners.linear.basis import (
    Basis,
    CoefficientKind,
    curve_basis,
    level_basis,
    line_basis,
)
from rarecast._learners.linear.newton import Newton

_FREE = 1e-8  # the intercept's penalty
_MOST_STEPS = 200
_CONVERGED = 1e-10

_TYPICAL_VARIANCE = np.array([0.02, 0.05, 0.05, 0.5])  # of a coefficient of each Shape
_TRUST_IN_PEERS = 2.0  # in degrees of freedom
_OUTLIER = 6.0
_TUNING_STEPS = 7
_MOST_CURVES = 100


@dataclass(frozen=True)
class LogisticLearner:
    """Standardised numbers and one-hot categories, with a ridge penalty of 1 / strength."""

    strength: float = 1.0
    name: str = "logistic regression"

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> OneStep:
        """Fit to convergence."""
        newton = Newton(_bases(train, line_basis), train)
        penalty = np.full(len(newton.coefficients), 1 / self.strength)
        penalty[0] = _FREE
        for _ in range(_MOST_STEPS):
            if newton.step(penalty)[0] < _CONVERGED:
                break
        return OneStep(newton.bag())


@dataclass(frozen=True)
class GamLearner:
    """An additive model. Each column's penalties are estimated from the rows, by empirical Bayes.

    A group of coefficients gets the variance that it shows, sum of squares over degrees of
    freedom (MacKay 1992), drawn towards that of all the groups of its shape.
    """

    name: str = "smooth curves"

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> OneStep:
        """Alternate Newton steps with updates of the penalties."""
        bases = _strongest(_bases(train, curve_basis), train)
        newton = Newton(bases, train)
        shapes = np.array([shape for basis in bases for shape in basis.shapes], np.int64)
        columns = np.repeat(np.arange(len(bases)), [len(basis.shapes) for basis in bases])
        keys, groups = np.unique(columns * len(CoefficientKind) + shapes, return_inverse=True)
        shapes = keys % len(CoefficientKind)
        usual = variance = _TYPICAL_VARIANCE[shapes]  # for each group
        newton.step(np.append(_FREE, 1 / variance[groups]))
        for _ in range(_TUNING_STEPS):
            _, factor = newton.step(np.append(_FREE, 1 / variance[groups]))
            posterior = np.square(lapack.dtrtri(factor, lower=True)[0]).sum(axis=0)[1:]
            freedom = np.bincount(groups, 1 - posterior / variance[groups])
            squares = np.bincount(groups, newton.coefficients[1:] ** 2)
            # One strong column must not loosen the penalty on a hundred useless ones.
            capped = np.minimum(squares, _OUTLIER * usual * freedom)
            usual = (np.bincount(shapes, capped)[shapes] + usual) / (
                np.bincount(shapes, freedom)[shapes] + 1
            )
            variance = (squares + _TRUST_IN_PEERS * usual) / (freedom + _TRUST_IN_PEERS)
        return OneStep(newton.bag())


def _bases(train: TrainingSet, of_number: Callable[[int, Floats], Basis | None]) -> list[Basis]:
    bases = (
        level_basis(feature, column, levels) if levels else of_number(feature, column)
        for feature, (column, levels) in enumerate(zip(train.matrix.T, train.levels, strict=True))
    )
    return [basis for basis in bases if basis is not None]


def _strongest(bases: list[Basis], train: TrainingSet) -> list[Basis]:
    """Keep the columns that say most alone, since a step's cost is cubic in their number."""
    if len(bases) <= _MOST_CURVES:
        return bases
    residual = train.weight * (train.event - np.average(train.event, weights=train.weight))

    def excess(basis: Basis) -> float:
        indices, terms = basis.indices.ravel(), (basis.amounts * residual[:, None]).ravel()
        return float(
            np.sum(np.bincount(indices, terms) ** 2 / (np.bincount(indices, terms**2) + 1) - 1)
        )

    return sorted(bases, key=excess)[-_MOST_CURVES:]
