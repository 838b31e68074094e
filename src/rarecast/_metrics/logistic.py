"""Logistic regression on a few columns, by Newton's method."""

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.odds import sigmoid

_MAX_ITERATIONS = 100
_BLOCK_ROWS = 16_384  # rows whose temporaries stay in the cache
_MAX_MOVE = 30.0  # in log-odds
_TOLERANCE = 1e-6  # Newton's method squares the error, so a move this small leaves about 1e-12


def fit_logistic(
    design: Floats,
    event: Bools | Floats,
    weight: Floats,
    offset: Floats | None = None,
    ridge: float = 0.0,
) -> Floats:
    """Return the coefficients b that minimise the weighted log loss plus ridge / 2 * sum(b²).

    ``design`` has a row for each entry, and a column of ones if an intercept is wanted. Where the
    classes are separable no minimum exists without a ridge: the result is then large but finite.
    """
    columns = np.ascontiguousarray(design.T, dtype=np.float64)
    coefficients = np.zeros(len(columns))
    log_odds = np.zeros(len(event)) if offset is None else offset.astype(np.float64)

    def loss(at: Floats, penalised: Floats) -> float:
        softplus = np.maximum(at, 0) + np.log1p(np.exp(-np.abs(at)))
        return float(weight @ (softplus - event * at) + ridge / 2 * penalised @ penalised)

    for _ in range(_MAX_ITERATIONS):
        gradient, hessian = _derivatives(columns, event, weight, log_odds)
        step = _solve(hessian + ridge * np.eye(len(columns)), gradient - ridge * coefficients)
        move = step @ columns
        longest = max(move.max(initial=0), -move.min(initial=0))
        # A step that moves no log-odds by more than 1 always lowers the loss; others are checked.
        if longest > 1:
            before = loss(log_odds, coefficients)
            step_size = min(1.0, max(_MAX_MOVE, np.abs(log_odds).max()) / longest)
            while (
                step_size * longest > 1
                and loss(log_odds + step_size * move, coefficients + step_size * step) > before
            ):
                step_size /= 2
            step, move = step_size * step, step_size * move
        coefficients += step
        log_odds += move
        if longest < _TOLERANCE:
            break
    return coefficients


def _derivatives(
    columns: Floats, event: Bools | Floats, weight: Floats, log_odds: Floats
) -> tuple[Floats, Floats]:
    gradient, hessian = np.zeros(len(columns)), np.zeros((len(columns), len(columns)))
    for start in range(0, len(event), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block, probability = columns[:, rows], sigmoid(log_odds[rows])
        gradient += block @ (weight[rows] * (event[rows] - probability))
        # The lower limit keeps the Hessian from vanishing when every probability rounds to 0 or 1.
        curvature = weight[rows] * np.maximum(probability * (1 - probability), 1e-16)
        hessian += (block * curvature) @ block.T
    return gradient, hessian


def _solve(hessian: Floats, gradient: Floats) -> Floats:
    """Solve for the Newton step after scaling the columns; if collinear, take the shortest step."""
    scale = np.sqrt(np.diag(hessian))
    scale[scale == 0] = 1
    scaled = np.linalg.lstsq(hessian / np.outer(scale, scale), gradient / scale, rcond=1e-13)[0]
    return np.asarray(scaled / scale)
