"""Binomial intervals for the metrics that are proportions of confusion-matrix cells."""

from dataclasses import replace
from functools import cached_property
from math import sqrt

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._evaluation.intervals import formulas
from rarecast._evaluation.intervals.design import SamplingDesign, StandardError
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._metrics.catalogue import COUNTS
from rarecast._metrics.confusion import FN, FP, TN, TP, ConfusionMatrix

# The cells that count as successes, and those that count as failures.
PROPORTIONS = {
    "tp": ([TP], [FP, TN, FN]),
    "fp": ([FP], [TP, TN, FN]),
    "tn": ([TN], [TP, FP, FN]),
    "fn": ([FN], [TP, FP, TN]),
    "accuracy": ([TP, TN], [FP, FN]),
    "precision": ([TP], [FP]),
    "recall": ([TP], [FN]),
    "specificity": ([TN], [FP]),
    "npv": ([TN], [FN]),
    "f1": ([TP], [FP, FN]),
    "flag_rate": ([TP, FP], [TN, FN]),
    "event_rate": ([TP, FN], [FP, TN]),
    "uncertainty": ([TP, FN], [FP, TN]),
}


class BinomialIntervals:
    """Intervals for the metrics in PROPORTIONS, each a function of one binomial proportion."""

    def __init__(self, confusion: ConfusionMatrix, design: SamplingDesign, level: float) -> None:
        self._confusion, self._design, self._level = confusion, design, level

    def interval(self, metric: str) -> Interval:
        """Return the interval of a metric that is defined on these rows."""
        proportion = self._binomial(*PROPORTIONS[metric])
        if metric in COUNTS:
            return proportion.transform(
                lambda fraction: fraction * float(self._confusion.counts.sum())
            )
        if metric == "f1":
            return proportion.transform(lambda jaccard: 2 * jaccard / (1 + jaccard))
        if metric == "uncertainty":
            bounds = proportion.transform(lambda rate: rate * (1 - rate))
            return (
                bounds._replace(upper=0.25) if proportion.lower < 0.5 < proportion.upper else bounds
            )
        return proportion

    @cached_property
    def row_weights(self) -> Floats:
        """The typical row weight in each cell. An empty cell takes its class's, or all rows'."""
        counts, squares = self._confusion.counts, self._squares
        row = np.full(4, squares.sum() / counts.sum())
        for total, square in ((counts + counts[::-1], squares + squares[::-1]), (counts, squares)):
            np.divide(square, total, out=row, where=total > 0)
        return row

    def _binomial(self, successes: list[int], failures: list[int]) -> Interval:
        counts, design = self._confusion.counts, self._design
        total = float(counts[successes].sum() + counts[failures].sum())
        proportion = float(counts[successes].sum()) / total
        influence = np.zeros(4)
        influence[successes], influence[failures] = (1 - proportion) / total, -proportion / total
        if design.group is None:
            error = StandardError(sqrt(self._squares @ influence**2))
        else:
            error = design.standard_error(influence[self._confusion.cell])
        trials = formulas.effective_trials(proportion, error.margin(self._level), self._level)
        if trials is None:
            # One outcome never occurred, so count the trials in rows of that outcome's weight.
            trials = total / float(self.row_weights[failures if proportion else successes].max())
            if design.group is not None:
                among = np.isin(range(4), successes + failures)[self._confusion.cell]
                trials *= design.effective_size(among) / replace(design, group=None).effective_size(
                    among
                )
        return formulas.binomial(proportion, trials, self._level)

    @cached_property
    def _squares(self) -> Floats:
        return self._confusion.totals(self._design.squared_weight)
