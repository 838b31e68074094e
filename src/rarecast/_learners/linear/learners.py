"""Ridge logistic regression: on straight lines, on smooth curves, or on readable shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from rarecast._core.arrays import Floats
from rarecast._learners.base import Learner, SingleStepFit, TrainingSet
from rarecast._learners.linear.basis import (
    CoefficientKind,
    ColumnBasis,
    curve_basis,
    level_basis,
    line_basis,
)
from rarecast._learners.linear.newton import MAX_STEPS, NewtonSolver
from rarecast._learners.linear.shapes import Knots, shape_basis
from rarecast._learners.linear.truncated_newton import fit_by_truncated_newton

_INTERCEPT_PENALTY = 1e-8  # next to no penalty
# Forming the Hessian costs the square of the columns, and factoring it the cube of the
# coefficients. Up to these sizes, that is still the faster way.
_MAX_NARROW_COLUMNS, _MAX_NARROW_COEFFICIENTS = 100, 1000

# The typical variance of a coefficient of each CoefficientKind.
_TYPICAL_VARIANCE = np.array([0.02, 0.05, 0.05, 0.5, 0.02, 0.5, 0.1])
_PRIOR_STRENGTH = 2.0  # in degrees of freedom
_MAX_VARIANCE_RATIO = 6.0
_TUNING_STEPS = 7
_MAX_CURVES = 100
_MIN_KNOTS, _MAX_KNOTS, _MAX_KNOTS_IN_ALL = 10, 32, 800


class _NewtonLearner(Learner):
    def check_monotone(self) -> None:
        """Accept monotone constraints, as the solvers keep them."""


@dataclass(frozen=True)
class LogisticLearner(_NewtonLearner):
    """Standardised numbers and one-hot categories, with a ridge penalty of 1 / strength."""

    strength: float = 1.0
    name: str = "logistic regression"
    max_levels = 200  # one-hot

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> SingleStepFit:
        """Fit to convergence."""
        bases = _bases(train, lambda feature, x: line_basis(feature, x, feature in train.monotone))
        coefficients = sum(len(basis.kinds) for basis in bases)
        penalty = np.append(_INTERCEPT_PENALTY, np.full(coefficients, 1 / self.strength))
        if len(bases) > _MAX_NARROW_COLUMNS or coefficients > _MAX_NARROW_COEFFICIENTS:
            return SingleStepFit(fit_by_truncated_newton(bases, train, penalty))
        newton = NewtonSolver(bases, train)
        for _ in range(MAX_STEPS):
            is_done, _ = newton.step(penalty)
            if is_done:
                break
        return SingleStepFit(newton.model())


@dataclass(frozen=True)
class GamLearner(_NewtonLearner):
    """An additive model. Each column's penalties are estimated from the rows, by empirical Bayes.

    A group of coefficients gets the variance that it shows, its sum of squares over its degrees of
    freedom (MacKay 1992), shrunk towards the variance of all the groups of its kind.
    """

    name: str = "smooth curves"
    is_additive = True

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> SingleStepFit:
        """Alternate Newton steps with updates of the penalties."""
        bases = _strongest(self._bases(train), train)
        newton = NewtonSolver(bases, train)
        kinds = np.array([kind for basis in bases for kind in basis.kinds], np.int64)
        columns = np.repeat(np.arange(len(bases)), [len(basis.kinds) for basis in bases])
        keys, groups = np.unique(columns * len(CoefficientKind) + kinds, return_inverse=True)
        kinds = keys % len(CoefficientKind)
        pooled = variance = _TYPICAL_VARIANCE[kinds]  # for each group
        step = partial(newton.step, approximate=True)
        step(np.append(_INTERCEPT_PENALTY, 1 / variance[groups]))
        for _ in range(_TUNING_STEPS):
            _, factor = step(np.append(_INTERCEPT_PENALTY, 1 / variance[groups]))
            inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            posterior = np.einsum("ij,ij->j", inverse, inverse)[1:]
            freedom = np.bincount(groups, 1 - posterior / variance[groups])
            squares = np.bincount(groups, newton.coefficients[1:] ** 2)
            # One strong column must not loosen the penalty on a hundred useless ones.
            capped = np.minimum(squares, _MAX_VARIANCE_RATIO * pooled * freedom)
            pooled = (np.bincount(kinds, capped)[kinds] + pooled) / (
                np.bincount(kinds, freedom)[kinds] + 1
            )
            variance = (squares + _PRIOR_STRENGTH * pooled) / (freedom + _PRIOR_STRENGTH)
        return SingleStepFit(newton.model())

    def _bases(self, train: TrainingSet) -> list[ColumnBasis]:
        return _bases(train, curve_basis)


@dataclass(frozen=True)
class AdditiveLearner(GamLearner):
    """The additive model on its own: with finer curves, and special values kept apart from them."""

    name: str = "additive model"
    has_shapes = True

    def _bases(self, train: TrainingSet) -> list[ColumnBasis]:
        numbers = int(np.sum(train.levels == 0))
        count = int(np.clip(_MAX_KNOTS_IN_ALL / max(numbers, 1), _MIN_KNOTS, _MAX_KNOTS))

        def of_number(feature: int, x: Floats) -> ColumnBasis | None:
            is_monotone = feature in train.monotone
            knots = Knots.of(train.shared_values.get(feature, x), count, is_monotone)
            return shape_basis(feature, x, knots, is_monotone) if knots else None

        return _bases(train, of_number)


def _bases(
    train: TrainingSet, of_number: Callable[[int, Floats], ColumnBasis | None]
) -> list[ColumnBasis]:
    bases = (
        level_basis(feature, column, levels) if levels else of_number(feature, column)
        for feature, (column, levels) in enumerate(zip(train.matrix.T, train.levels, strict=True))
    )
    return [basis for basis in bases if basis is not None]


def _strongest(bases: list[ColumnBasis], train: TrainingSet) -> list[ColumnBasis]:
    """Keep the columns with the strongest marginal effects: a step costs their number cubed."""
    if len(bases) <= _MAX_CURVES:
        return bases
    residual = train.weight * (train.event - np.average(train.event, weights=train.weight))

    def excess(basis: ColumnBasis) -> float:
        indices, terms = basis.indices.ravel(), (basis.amounts * residual[:, None]).ravel()
        return float(
            np.sum(np.bincount(indices, terms) ** 2 / (np.bincount(indices, terms**2) + 1) - 1)
        )

    return sorted(bases, key=excess)[-_MAX_CURVES:]
