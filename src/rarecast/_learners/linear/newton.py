"""Ridge logistic regression with an offset, by Newton's method on a sparse design."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from rarecast._core.arrays import Floats
from rarecast._core.jit import kernel
from rarecast._core.odds import sigmoid, total_log_loss
from rarecast._learners.base import TrainingSet
from rarecast._learners.linear.basis import Basis
from rarecast._model.ensemble import BagModel


class Newton:
    """A fit in progress. Coefficient 0 is the intercept; the rest follow the bases."""

    def __init__(self, bases: Sequence[Basis], examples: TrainingSet) -> None:
        self._bases, self._examples = bases, examples
        self._starts = np.cumsum([1, *(len(basis.expand) for basis in bases)])
        ones = np.ones((len(examples.event), 1))
        indices = [basis.indices + start for basis, start in zip(bases, self._starts, strict=False)]
        self._slots = np.hstack([0 * ones, *indices], dtype=np.uint32, casting="unsafe")
        self._amounts = np.hstack([ones, *(basis.amounts for basis in bases)])
        blocks = [np.eye(1), *(basis.expand for basis in bases)]
        self._expand = sparse.block_diag([sparse.csr_array(block) for block in blocks], "csr")
        self.coefficients = np.zeros(self._expand.shape[1])
        self.coefficients[0] = examples.base_log_odds()
        self._log_odds = self._effects(self.coefficients) + examples.offset

    def step(self, penalty: Floats) -> tuple[float, Floats]:
        """Improve the coefficients. Return the gain in view, and the Hessian's Cholesky factor."""
        examples, p = self._examples, sigmoid(self._log_odds)
        gradient, lower = _derivatives(
            self._slots,
            self._amounts,
            examples.weight * (examples.event - p),
            examples.weight * p * (1 - p),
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

    def bag(self) -> BagModel:
        """Return the model as it stands."""
        intercept, *values = np.split(self._expand @ self.coefficients, self._starts[:-1])
        terms = tuple(basis.term(each) for basis, each in zip(self._bases, values, strict=True))
        return BagModel(float(intercept[0]), terms=terms)

    def _effects(self, coefficients: Floats) -> Floats:
        return _row_sums(self._slots, self._amounts, self._expand @ coefficients)

    def _loss(self, coefficients: Floats, log_odds: Floats, penalty: Floats) -> float:
        misses = total_log_loss(log_odds, self._examples.event, self._examples.weight)
        return misses + float(penalty @ coefficients**2 / 2)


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
    """Return the gradient and the Hessian's lower triangle. Slots rise along each row."""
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
