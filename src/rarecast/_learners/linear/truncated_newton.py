"""Ridge logistic regression on a wide design, by Newton steps that never form the Hessian.

Each step is found by preconditioned conjugate gradients, of which an iteration takes two passes
over the design. Monotone constraints become bounds, which a projected search keeps.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from rarecast._core.arrays import Bools, Floats
from rarecast._core.odds import sigmoid, total_log_loss
from rarecast._learners.base import TrainingSet
from rarecast._learners.linear.basis import ColumnBasis
from rarecast._learners.linear.design import Design
from rarecast._learners.linear.newton import MAX_STEPS, has_converged, line_search, model_of
from rarecast._model.ensemble import BagModel

_MAX_ITERATIONS = 1000  # for one Newton step
_FORCING = 0.05  # the share of the gradient's norm that a step may leave unsolved


def fit_by_truncated_newton(
    bases: Sequence[ColumnBasis], train: TrainingSet, penalty: Floats
) -> BagModel:
    """Minimise the log loss plus ``penalty @ coefficients**2 / 2``; the intercept comes first."""
    changes, bounds = zip(
        *(_as_bounds(basis, train.monotone.get(basis.feature)) for basis in bases), strict=True
    )
    expands = [
        sparse.csr_array(b.expand) @ to_basis for b, to_basis in zip(bases, changes, strict=True)
    ]
    one = sparse.eye_array(1)
    change = sparse.block_diag([one, *changes], "csr")
    coefficients = _minimise(
        Design(bases, expands),
        train,
        change.T @ sparse.diags_array(penalty) @ change,
        np.concatenate([[-np.inf], *bounds]),
    )
    return model_of(bases, sparse.block_diag([one, *expands]) @ coefficients, train.monotone)


def _as_bounds(basis: ColumnBasis, sign: int | None) -> tuple[sparse.csr_array, Floats]:
    """Return the matrix from new coefficients to the basis's, and the new ones' lower bounds.

    A monotone line has a coefficient for each of its steps from knot to knot, and one for missing.
    So the steps themselves can be the coefficients.
    """
    steps, lower = np.eye(len(basis.kinds)), np.full(len(basis.kinds), -np.inf)
    if not sign or basis.rises is None:
        return sparse.csr_array(steps), lower
    steps[:-1], lower[:-1] = sign * basis.rises @ basis.expand, 0
    steps[~steps.any(axis=1), 0] = 1  # a line whose rows do not vary has no step
    return sparse.csr_array(np.linalg.inv(steps)), lower


def _minimise(
    design: Design, train: TrainingSet, penalty: sparse.csr_array, lower: Floats
) -> Floats:
    def loss(coefficients: Floats, log_odds: Floats) -> float:
        log_loss = total_log_loss(log_odds, train.event, train.weight)
        return log_loss + float(coefficients @ (penalty @ coefficients)) / 2

    coefficients = np.zeros(len(lower))
    coefficients[0] = train.base_log_odds()
    log_odds = coefficients[0] + train.offset
    for _ in range(MAX_STEPS):
        p = sigmoid(log_odds)
        gradient = design.sums(train.weight * (train.event - p)) - penalty @ coefficients
        hessian = _Hessian(design, train.weight * p * (1 - p), penalty)
        direction = _bounded_step(hessian, gradient, lower - coefficients)
        coefficients, log_odds, fall = line_search(
            loss, (coefficients, log_odds), (direction, design.times(direction))
        )
        if has_converged(float(gradient @ direction) / 2, fall):
            break
    return coefficients


class _Hessian:
    """The penalised loss's Hessian, as a linear operator."""

    def __init__(self, design: Design, curvature: Floats, penalty: sparse.csr_array) -> None:
        self._design, self._curvature, self._penalty = design, curvature, penalty
        sums, diagonal = design.sums(curvature), design.sums_of_squares(curvature)
        self._means = np.append(0, sums[1:] / (diagonal[0] + penalty.diagonal()[0]))
        self._centred_diagonal = (diagonal - self._means * sums).clip(0) + penalty.diagonal()

    def times(self, vector: Floats) -> Floats:
        """Return the product with a vector."""
        of_rows = self._design.sums(self._curvature * self._design.times(vector))
        return np.asarray(of_rows + self._penalty @ vector)

    def solve(self, target: Floats, is_held: Bools) -> Floats:
        """Solve roughly, by conjugate gradients, with zeros where ``is_held``.

        The system is solved for columns that are centred on their weighted means and scaled. SciPy
        would otherwise measure the residual in the columns' own units, and stop too soon or late.
        """
        scales = np.where(is_held, 0, self._centred_diagonal**-0.5)

        def standardised(gradient: Floats) -> Floats:
            return np.asarray(scales * (gradient - self._means * gradient[0]))

        def as_coefficients(solution: Floats) -> Floats:
            coefficients = scales * solution
            coefficients[0] -= self._means @ coefficients
            return coefficients

        system = LinearOperator(
            (len(target),) * 2, lambda x: standardised(self.times(as_coefficients(x))), dtype=float
        )
        solution, _ = cg(system, standardised(target), rtol=_FORCING, maxiter=_MAX_ITERATIONS)
        return as_coefficients(solution)


def _bounded_step(hessian: _Hessian, gradient: Floats, lowest: Floats) -> Floats:
    """Return a Newton step of at least ``lowest``.

    A coefficient that meets its bound is held there, and the step is solved again for the others.
    Merely clipping the step would stall where columns are correlated.
    """
    step, residual = np.zeros_like(gradient), gradient
    is_held = (lowest >= 0) & (gradient <= 0)
    while True:
        direction = hessian.solve(residual, is_held)
        crosses = ~is_held & (step + direction < lowest)
        if not crosses.any():
            return step + direction
        reach = np.full(len(step), np.inf)
        reach[crosses] = (lowest - step)[crosses] / direction[crosses]
        first = reach.min()  # this far, the quadratic model is sure to fall
        for length in [*(halved for halved in 0.5 ** np.arange(10) if halved > first), first]:
            moved = np.where(reach <= length, lowest, (step + length * direction).clip(lowest))
            product = hessian.times(moved - step)
            if (moved - step) @ (residual - product / 2) > 0:
                break
        step, residual, is_held = moved, residual - product, is_held | (reach <= length)
