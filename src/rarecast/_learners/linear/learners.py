"""Ridge logistic regression by Newton's method: on straight lines, or on smooth curves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.linalg import lapack

from rarecast._core.arrays import Floats
from rarecast._core.jit import kernel
from rarecast._core.odds import sigmoid, total_log_loss
from rarecast._learners.base import Learner, SingleStepFit, TrainingSet
from rarecast._learners.linear.basis import (
    CoefficientKind,
    ColumnBasis,
    curve_basis,
    level_basis,
    line_basis,
)
from rarecast._model.additive import AdditiveTerms
from rarecast._model.ensemble import BagModel

_INTERCEPT_PENALTY = 1e-8  # next to none
_MAX_STEPS = 200
_CONVERGED = 1e-10

_TYPICAL_VARIANCE = np.array([0.02, 0.05, 0.05, 0.5])  # of a coefficient of each CoefficientKind
_PRIOR_STRENGTH = 2.0  # in degrees of freedom
_MAX_VARIANCE_RATIO = 6.0
_TUNING_STEPS = 7
_MAX_CURVES = 100


@dataclass(frozen=True)
class LogisticLearner(Learner):
    """Standardised numbers and one-hot categories, with a ridge penalty of 1 / strength."""

    strength: float = 1.0
    name: str = "logistic regression"
    max_levels = 200  # one-hot

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> SingleStepFit:
        """Fit to convergence."""
        newton = NewtonSolver(_bases(train, line_basis), train)
        penalty = np.full(len(newton.coefficients), 1 / self.strength)
        penalty[0] = _INTERCEPT_PENALTY
        for _ in range(_MAX_STEPS):
            if newton.step(penalty)[0] < _CONVERGED:
                break
        return SingleStepFit(newton.model())


@dataclass(frozen=True)
class GamLearner(Learner):
    """An additive model. Each column's penalties are estimated from the rows, by empirical Bayes.

    A group of coefficients gets the variance that it shows, its sum of squares over its degrees of
    freedom (MacKay 1992), shrunk towards that of all the groups of its kind.
    """

    name: str = "smooth curves"
    is_additive = True

    def fit(self, train: TrainingSet, until: TrainingSet | int, seed: int) -> SingleStepFit:
        """Alternate Newton steps with updates of the penalties."""
        bases = _strongest(_bases(train, curve_basis), train)
        newton = NewtonSolver(bases, train)
        kinds = np.array([shape for basis in bases for shape in basis.kinds], np.int64)
        columns = np.repeat(np.arange(len(bases)), [len(basis.kinds) for basis in bases])
        keys, groups = np.unique(columns * len(CoefficientKind) + kinds, return_inverse=True)
        kinds = keys % len(CoefficientKind)
        pooled = variance = _TYPICAL_VARIANCE[kinds]  # for each group
        newton.step(np.append(_INTERCEPT_PENALTY, 1 / variance[groups]))
        for _ in range(_TUNING_STEPS):
            _, factor = newton.step(np.append(_INTERCEPT_PENALTY, 1 / variance[groups]))
            posterior = np.square(lapack.dtrtri(factor, lower=True)[0]).sum(axis=0)[1:]
            freedom = np.bincount(groups, 1 - posterior / variance[groups])
            squares = np.bincount(groups, newton.coefficients[1:] ** 2)
            # One strong column must not loosen the penalty on a hundred useless ones.
            capped = np.minimum(squares, _MAX_VARIANCE_RATIO * pooled * freedom)
            pooled = (np.bincount(kinds, capped)[kinds] + pooled) / (
                np.bincount(kinds, freedom)[kinds] + 1
            )
            variance = (squares + _PRIOR_STRENGTH * pooled) / (freedom + _PRIOR_STRENGTH)
        return SingleStepFit(newton.model())


def _bases(
    train: TrainingSet, of_number: Callable[[int, Floats], ColumnBasis | None]
) -> list[ColumnBasis]:
    bases = (
        level_basis(feature, column, levels) if levels else of_number(feature, column)
        for feature, (column, levels) in enumerate(zip(train.matrix.T, train.levels, strict=True))
    )
    return [basis for basis in bases if basis is not None]


def _strongest(bases: list[ColumnBasis], train: TrainingSet) -> list[ColumnBasis]:
    """Keep the columns with the strongest marginal effects, as a step's cost is cubic in them."""
    if len(bases) <= _MAX_CURVES:
        return bases
    residual = train.weight * (train.event - np.average(train.event, weights=train.weight))

    def excess(basis: ColumnBasis) -> float:
        indices, terms = basis.indices.ravel(), (basis.amounts * residual[:, None]).ravel()
        return float(
            np.sum(np.bincount(indices, terms) ** 2 / (np.bincount(indices, terms**2) + 1) - 1)
        )

    return sorted(bases, key=excess)[-_MAX_CURVES:]


class NewtonSolver:
    """A fit in progress. Coefficient 0 is the intercept; the rest follow the bases."""

    def __init__(self, bases: Sequence[ColumnBasis], train: TrainingSet) -> None:
        self._bases, self._train = bases, train
        self._starts = np.cumsum([1, *(len(basis.expand) for basis in bases)])
        ones = np.ones((len(train.event), 1))
        indices = [basis.indices + start for basis, start in zip(bases, self._starts, strict=False)]
        self._indices = np.hstack([0 * ones, *indices], dtype=np.uint32, casting="unsafe")
        self._amounts = np.hstack([ones, *(basis.amounts for basis in bases)])
        blocks = [np.eye(1), *(basis.expand for basis in bases)]
        self._expand = sparse.block_diag([sparse.csr_array(block) for block in blocks], "csr")
        self.coefficients = np.zeros(self._expand.shape[1])
        self.coefficients[0] = train.base_log_odds()
        self._log_odds = self._effects(self.coefficients) + train.offset

    def step(self, penalty: Floats) -> tuple[float, Floats]:
        """Take one step. Return the predicted fall in loss, and the Hessian's Cholesky factor."""
        train, p = self._train, sigmoid(self._log_odds)
        gradient, lower = _derivatives(
            self._indices,
            self._amounts,
            train.weight * (train.event - p),
            train.weight * p * (1 - p),
            self._expand.shape[0],
        )
        gradient = self._expand.T @ gradient - penalty * self.coefficients
        hessian = self._expand.T @ (self._expand.T @ (lower + np.tril(lower, -1).T)).T
        factor = linalg.cholesky(hessian + np.diag(penalty), lower=True, check_finite=False)
        direction = linalg.cho_solve((factor, True), gradient, check_finite=False)
        change = self._effects(direction)
        before = self._loss(self.coefficients, self._log_odds, penalty)
        for length in 0.5 ** np.arange(30):
            moved = self.coefficients + length * direction, self._log_odds + length * change
            if self._loss(*moved, penalty) <= before:
                self.coefficients, self._log_odds = moved
                break
        return float(gradient @ direction) / 2, factor

    def model(self) -> BagModel:
        """Return the model as it stands."""
        intercept, *values = np.split(self._expand @ self.coefficients, self._starts[:-1])
        terms = tuple(basis.term(each) for basis, each in zip(self._bases, values, strict=True))
        return BagModel(float(intercept[0]), (AdditiveTerms(terms),) if terms else ())

    def _effects(self, coefficients: Floats) -> Floats:
        return _row_sums(self._indices, self._amounts, self._expand @ coefficients)

    def _loss(self, coefficients: Floats, log_odds: Floats, penalty: Floats) -> float:
        log_loss = total_log_loss(log_odds, self._train.event, self._train.weight)
        return log_loss + float(penalty @ coefficients**2 / 2)


@kernel
def _row_sums(indices: NDArray[np.uint32], amounts: Floats, values: Floats) -> Floats:
    sums = np.zeros(len(indices))
    for row in range(len(indices)):
        for entry in range(indices.shape[1]):
            sums[row] += amounts[row, entry] * values[indices[row, entry]]
    return sums


@kernel
def _derivatives(
    indices: NDArray[np.uint32], amounts: Floats, residual: Floats, curvature: Floats, size: int
) -> tuple[Floats, Floats]:
    """Return the gradient and the Hessian's lower triangle. Indices rise along each row."""
    gradient, hessian = np.zeros(size), np.zeros((size, size))
    for row in range(len(indices)):
        own_indices, own_amounts = indices[row], amounts[row]
        for entry in range(len(own_indices)):
            if own_amounts[entry] != 0:
                gradient[own_indices[entry]] += own_amounts[entry] * residual[row]
                line, scale = hessian[own_indices[entry]], own_amounts[entry] * curvature[row]
                for other in range(entry + 1):
                    line[own_indices[other]] += scale * own_amounts[other]
    return gradient, hessian
