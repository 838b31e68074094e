"""Newton's method for a penalised logistic model, with any monotone constraints."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.optimize import nnls

from rarecast._core.arrays import Floats
from rarecast._core.jit import kernel
from rarecast._core.odds import sigmoid, total_log_loss
from rarecast._learners.base import TrainingSet
from rarecast._learners.linear.basis import ColumnBasis
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.ensemble import BagModel

MAX_STEPS = 200
_NEGLIGIBLE_FALL = 1e-10
_CURVATURE_TOLERANCE = 0.15  # as a share of the rows' total curvature
_FALL_TOLERANCE = 0.3  # as a share of the predicted fall
# A sampled row stands for this much curvature at most, which is small beside the penalties.
_MAX_SAMPLED_CURVATURE, _MIN_SAMPLED_ROWS = 0.2, 1000


class NewtonSolver:
    """A fit in progress. Coefficient 0 is the intercept; the rest follow the bases."""

    def __init__(self, bases: Sequence[ColumnBasis], train: TrainingSet) -> None:
        self._bases, self._train = bases, train
        self._starts = np.cumsum([1, *(len(basis.expand) for basis in bases)])
        ones = np.ones((len(train.event), 1))
        indices = [basis.indices + start for basis, start in zip(bases, self._starts, strict=False)]
        self._indices = np.hstack([0 * ones, *indices], dtype=np.uint32, casting="unsafe")
        self._amounts = np.hstack([ones, *(basis.amounts for basis in bases)])
        blocks = [sparse.eye_array(1), *(basis.expand for basis in bases)]
        self._expand = sparse.csr_array(sparse.block_diag(blocks))
        self._expand.eliminate_zeros()
        self._rises = self._constraints()
        self.coefficients = np.zeros(self._expand.shape[1])
        self.coefficients[0] = train.base_log_odds()
        self._log_odds = self._effects(self.coefficients) + train.offset
        self._curvature, self._hessian = np.zeros(len(ones)), np.empty((0, 0))
        self._is_trusted = False  # whether `_hessian` predicted the last step's fall in loss

    def step(self, penalty: Floats, *, approximate: bool = False) -> tuple[bool, Floats]:
        """Take one step. Return whether the fit has converged, and the Hessian's Cholesky factor.

        The Hessian is most of the work. An ``approximate`` Hessian comes from a sample of the rows,
        and is reused until their curvatures have moved, or it mispredicts a step. A mispredicted
        step shows a change in a few rows, such as the rows of a rare code. The gradient is always
        exact.
        """
        train, p, size = self._train, sigmoid(self._log_odds), self._expand.shape[0]
        curvature = train.weight * p * (1 - p)
        moved = np.abs(curvature - self._curvature).sum()
        if not (
            approximate and self._is_trusted and moved < _CURVATURE_TOLERANCE * curvature.sum()
        ):
            by_row = _sampled(curvature) if approximate else curvature
            lower = _lower_hessian(self._indices, self._amounts, by_row, size)
            half = self._expand.T @ (self._expand.T @ lower).T
            self._curvature, self._hessian = curvature, half + half.T
        sums = _column_sums(self._indices, self._amounts, train.weight * (train.event - p), size)
        gradient = self._expand.T @ sums - penalty * self.coefficients
        penalised = self._hessian.copy()
        penalised[np.diag_indices(len(penalty))] += penalty
        factor = linalg.cholesky(penalised.T, lower=True, overwrite_a=True, check_finite=False)
        direction = linalg.cho_solve((factor, True), gradient, check_finite=False)
        if len(self._rises):
            direction += self._correction(factor, self.coefficients + direction)
        self.coefficients, self._log_odds, fall = line_search(
            partial(self._loss, penalty=penalty),
            (self.coefficients, self._log_odds),
            (direction, self._effects(direction)),
        )
        predicted = float(gradient @ direction) / 2
        self._is_trusted = abs(fall - predicted) <= _FALL_TOLERANCE * predicted
        return has_converged(predicted, fall), factor

    def model(self) -> BagModel:
        """Return the model as it stands."""
        return model_of(self._bases, self._expand @ self.coefficients, self._train.monotone)

    def _constraints(self) -> Floats:
        """Return the matrix whose product with the coefficients must not be negative."""
        rows = [np.empty((0, self._starts[-1]))]
        for basis, start, end in zip(self._bases, self._starts, self._starts[1:], strict=False):
            if (sign := self._train.monotone.get(basis.feature)) and basis.rises is not None:
                rows.append(np.pad(sign * basis.rises, ((0, 0), (start, self._starts[-1] - end))))
        return np.asarray(np.vstack(rows) @ self._expand)

    def _correction(self, factor: Floats, target: Floats) -> Floats:
        """Return the shortest move, in the Hessian's metric, that meets the constraints.

        The dual of that quadratic programme is a non-negative least-squares problem.
        """
        normals = linalg.solve_triangular(factor, self._rises.T, lower=True, check_finite=False)
        multipliers, _ = nnls(normals, -factor.T @ target, maxiter=100 * len(self._rises))
        return np.asarray(linalg.cho_solve((factor, True), self._rises.T @ multipliers))

    def _effects(self, coefficients: Floats) -> Floats:
        return _row_sums(self._indices, self._amounts, self._expand @ coefficients)

    def _loss(self, coefficients: Floats, log_odds: Floats, penalty: Floats) -> float:
        log_loss = total_log_loss(log_odds, self._train.event, self._train.weight)
        return log_loss + float(penalty @ coefficients**2 / 2)


def _sampled(curvature: Floats) -> Floats:
    """Sample the rows of little curvature in proportion to it, systematically.

    The rows that are not drawn get 0, and the rows of larger curvature keep theirs.
    """
    unit = min(_MAX_SAMPLED_CURVATURE, curvature.sum() / _MIN_SAMPLED_ROWS)
    is_small = curvature < unit
    drawn = np.diff(np.rint(np.cumsum(curvature * is_small) / unit), prepend=0)
    return np.where(is_small, drawn * unit, curvature)


def line_search(
    loss: Callable[[Floats, Floats], float],
    start: tuple[Floats, Floats],
    step: tuple[Floats, Floats],
) -> tuple[Floats, Floats, float]:
    """Halve a step in the coefficients and the log-odds for as long as that lowers the loss.

    Return the coefficients and the log-odds after that step, and the fall in loss. Merely not
    raising the loss is not enough: a step that overshoots leaves rows with no curvature, and the
    next steps go far astray.
    """
    before = loss(*start)
    best, lowest = start, np.inf
    for length in 0.5 ** np.arange(30):
        moved = start[0] + length * step[0], start[1] + length * step[1]
        if (after := loss(*moved)) < lowest and after <= before:
            best, lowest = moved, after
        elif best is not start:
            break
    return *best, max(before - lowest, 0.0)


def has_converged(predicted_fall: float, actual_fall: float) -> bool:
    """Say whether a step was the last that can lower the loss.

    The loss of many rows is large, and its rounding can hide a fall that is not negligible. The
    line search then finds no fall, and would find none for every later step.
    """
    return predicted_fall < _NEGLIGIBLE_FALL or not actual_fall


def model_of(bases: Sequence[ColumnBasis], values: Floats, monotone: Mapping[int, int]) -> BagModel:
    """Return the model with these values: the intercept, and then the values of each basis."""
    starts = np.cumsum([1, *(len(basis.expand) for basis in bases)])
    terms = tuple(
        _exactly_monotone(basis.term(of_basis), monotone.get(basis.feature))
        for basis, of_basis in zip(bases, np.split(values, starts[:-1])[1:], strict=True)
    )
    return BagModel(float(values[0]), (AdditiveTerms(terms),) if terms else ())


def _exactly_monotone(term: Curve | Levels, sign: int | None) -> Curve | Levels:
    """Remove any steps in the wrong direction that rounding leaves."""
    return (
        structs.replace(term, values=sign * np.maximum.accumulate(sign * term.values))
        if sign
        else term
    )


@kernel
def _row_sums(indices: NDArray[np.uint32], amounts: Floats, values: Floats) -> Floats:
    sums = np.zeros(len(indices))
    for row in range(len(indices)):
        for entry in range(indices.shape[1]):
            sums[row] += amounts[row, entry] * values[indices[row, entry]]
    return sums


@kernel
def _column_sums(indices: NDArray[np.uint32], amounts: Floats, by_row: Floats, size: int) -> Floats:
    sums = np.zeros(size)
    for row in range(len(indices)):
        for entry in range(indices.shape[1]):
            sums[indices[row, entry]] += amounts[row, entry] * by_row[row]
    return sums


@kernel
def _lower_hessian(
    indices: NDArray[np.uint32], amounts: Floats, curvature: Floats, size: int
) -> Floats:
    """Return the Hessian's lower triangle, with half its diagonal. Indices rise along each row."""
    hessian = np.zeros((size, size))
    row_indices, row_amounts = np.empty(indices.shape[1], np.uint32), np.empty(indices.shape[1])
    for row in np.flatnonzero(curvature):
        count = 0  # the entries that are not zero
        for entry in range(indices.shape[1]):
            row_indices[count], row_amounts[count] = indices[row, entry], amounts[row, entry]
            count += amounts[row, entry] != 0
        for entry in range(count):
            line, scale = hessian[row_indices[entry]], row_amounts[entry] * curvature[row]
            for other in range(entry):
                line[row_indices[other]] += scale * row_amounts[other]
            line[row_indices[entry]] += scale * row_amounts[entry] / 2
    return hessian
