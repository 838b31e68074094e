"""Binomial intervals for the metrics that are one part of the confusion matrix over another."""

from dataclasses import replace
from functools import cached_property
from math import sqrt

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._evaluation.intervals import formulas
from rarecast._evaluation.intervals.design import Design, StandardError
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._metrics.catalogue import COUNTS
from rarecast._metrics.confusion import FN, FP, TN, TP, Confusion

# The cells that count as successes, and those that count as failures.
SHARES = {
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


class Shares:
    """Bounds the metrics in SHARES, each of which is a function of one binomial share."""

    def __init__(self, confusion: Confusion, design: Design, level: float) -> None:
        self._confusion, self._design, self._level = confusion, design, level

    def interval(self, metric: str) -> Interval:
        """Return the interval of a metric that is defined on these rows."""
        share = self._binomial(*SHARES[metric])
        if metric in COUNTS:
            return share.through(lambda part: part * float(self._confusion.counts.sum()))
        if metric == "f1":
            return share.through(lambda overlap: 2 * overlap / (1 + overlap))
        if metric == "uncertainty":
            bounds = share.through(lambda rate: rate * (1 - rate))
            return bounds._replace(upper=0.25) if share.lower < 0.5 < share.upper else bounds
        return share

    @cached_property
    def row_weights(self) -> Floats:
        """What a row of each cell weighs. An empty cell goes by its class, or else by all rows."""
        counts, squares = self._confusion.counts, self._squares
        row = np.full(4, squares.sum() / counts.sum())
        for total, square in ((counts + counts[::-1], squares + squares[::-1]), (counts, squares)):
            np.divide(square, total, out=row, where=total > 0)
        return row

    def _binomial(self, successes: list[int], failures: list[int]) -> Interval:
        counts, design = self._confusion.counts, self._design
        total = float(counts[successes].sum() + counts[failures].sum())
        share = float(counts[successes].sum()) / total
        influence = np.zeros(4)
        influence[successes], influence[failures] = (1 - share) / total, -share / total
        if design.group is None:
            spread = StandardError(sqrt(self._squares @ influence**2))
        else:
            spread = design.spread(influence[self._confusion.cell])
        trials = formulas.effective_trials(share, spread.margin(self._level), self._level)
        if trials is None:
            # One outcome was never seen, so ask how many chances a row of that kind had to appear.
            trials = total / float(self.row_weights[failures if share else successes].max())
            if design.group is not None:
                among = np.isin(range(4), successes + failures)[self._confusion.cell]
                trials *= design.size(among) / replace(design, group=None).size(among)
        return formulas.binomial(share, trials, self._level)

    @cached_property
    def _squares(self) -> Floats:
        return self._confusion.totals(self._design.squared_weight)
