"""The metrics at a threshold, as formulas in the four cells of the confusion matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._metrics.statistic import NO_EVENTS, NO_NON_EVENTS, Statistic, Undefined

Formula = Callable[[Any, Any, Any, Any], Any]
"""Takes tp, fp, tn and fn, as numbers or arrays."""

TP, FP, TN, FN = range(4)


def fbeta(beta: float) -> Formula:
    """Return the formula of the F-score that weights recall ``beta`` times as much as precision."""
    square = beta**2
    return lambda tp, fp, tn, fn: (1 + square) * tp / ((1 + square) * tp + fp + square * fn)


FORMULAS: dict[str, Formula] = {
    "tp": lambda tp, fp, tn, fn: tp,
    "fp": lambda tp, fp, tn, fn: fp,
    "tn": lambda tp, fp, tn, fn: tn,
    "fn": lambda tp, fp, tn, fn: fn,
    "accuracy": lambda tp, fp, tn, fn: (tp + tn) / (tp + fp + tn + fn),
    "balanced_accuracy": lambda tp, fp, tn, fn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "precision": lambda tp, fp, tn, fn: tp / (tp + fp),
    "recall": lambda tp, fp, tn, fn: tp / (tp + fn),
    "specificity": lambda tp, fp, tn, fn: tn / (tn + fp),
    "npv": lambda tp, fp, tn, fn: tn / (tn + fn),
    "f1": fbeta(1),
    "mcc": lambda tp, fp, tn, fn: (
        (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tn + fn)) / np.sqrt((tp + fn) * (tn + fp))
    ),
    "flag_rate": lambda tp, fp, tn, fn: (tp + fp) / (tp + fp + tn + fn),
    "lift": lambda tp, fp, tn, fn: tp / (tp + fp) * (tp + fp + tn + fn) / (tp + fn),
}

_WHY_ZERO = {
    (TP, FN): NO_EVENTS,
    (TN, FP): NO_NON_EVENTS,
    (TP, FP): "no row is flagged",
    (TN, FN): "every row is flagged",
    (TP, FP, FN): "there are no events and no row is flagged",
}
# The sums of cells that each metric divides by. It is undefined if one of them is zero.
_DIVISORS: dict[str, tuple[tuple[int, ...], ...]] = {
    "balanced_accuracy": ((TP, FN), (TN, FP)),
    "precision": ((TP, FP),),
    "recall": ((TP, FN),),
    "specificity": ((TN, FP),),
    "npv": ((TN, FN),),
    "f1": ((TP, FP, FN),),
    "mcc": ((TP, FN), (TN, FP), (TP, FP), (TN, FN)),
    "lift": ((TP, FN), (TP, FP)),
}


class ConfusionMatrix:
    """The weighted counts tp, fp, tn and fn. ``cell`` is the index of each entry's cell."""

    def __init__(self, event: Bools, flagged: Bools, weight: Floats | None) -> None:
        self.cell = ((event != flagged).view(np.int8) + 2 * (~flagged).view(np.int8)).astype(
            np.intp
        )
        self.counts = self.totals(weight)

    def totals(self, values: Floats | None) -> Floats:
        """Sum the entries' values within each of the four cells."""
        return np.bincount(self.cell, values, 4).astype(np.float64)

    def statistic(self, metric: str, formula: Formula | None = None) -> Statistic:
        """Compute a metric, or else ``formula``, which is undefined wherever the metric is."""
        for cells in _DIVISORS.get(metric, ()):
            if not self.counts[list(cells)].any():
                raise Undefined(_WHY_ZERO[cells])
        formula = formula or FORMULAS[metric]

        def influence() -> Floats:
            # Complex-step differentiation gives the gradient of any formula to full precision.
            step = 1e-30 * self.counts.sum()
            gradient = formula(*(self.counts[:, None] + 1j * step * np.eye(4))).imag / step
            return np.asarray(gradient.take(self.cell))

        return Statistic(float(formula(*self.counts)), influence)
