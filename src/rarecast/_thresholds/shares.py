"""Precision, recall and specificity as one thing: the share of good rows among good and bad."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._thresholds.clustering import Clustering
from rarecast._thresholds.cuts import Cuts


@dataclass(frozen=True)
class Amount:
    """One cell of the confusion matrix at each cut."""

    weight: Floats
    squares: Floats
    typical: float  # the weight of a row of its class, averaged by weight

    def rest(self) -> Self:
        """Return the rows of the same class that are not flagged."""
        weight, squares = self.weight[-1] - self.weight, self.squares[-1] - self.squares
        return replace(self, weight=weight, squares=squares)

    def as_rows(self, at: slice, extra: int) -> tuple[Floats, Floats]:
        """Return a number of equal rows, and their weight, that have this mean and variance."""
        weight = self.weight[at] + extra * self.typical
        squares = self.squares[at] + extra * self.typical**2
        each = np.full(len(weight), self.typical)
        np.divide(squares, weight, out=each, where=(weight > 0) & (squares > 0))
        return weight / each, each


@dataclass(frozen=True)
class Share:
    """What a floor bounds from below, at each cut."""

    good: Amount
    bad: Amount
    worth: Floats  # of a row, in independent rows
    available: Bools  # whether the model can cut there

    @classmethod
    def of(cls, floor: str, cuts: Cuts, clustering: Clustering | None = None) -> Self:
        """Return precision, recall, or for max_fpr one less the false-positive rate."""
        weight, squares = cuts.weight, cuts.squares
        tp = Amount(weight.tp, squares.tp, squares.tp[-1] / (weight.tp[-1] or 1) or 1)
        fp = Amount(weight.fp, squares.fp, squares.fp[-1] / (weight.fp[-1] or 1) or 1)
        cells = {
            "min_precision": (tp, fp),
            "min_recall": (tp, tp.rest()),
            "max_fpr": (fp.rest(), fp),
        }
        effect = clustering.at(floor, cuts.row_share) if clustering else np.ones(len(weight.tp))
        return cls(*cells[floor], 1 / effect, np.ones(len(effect), np.bool_))

    @property
    def observed(self) -> Floats:
        """The share on these rows; 0 where there are none to count."""
        total = self.good.weight + self.bad.weight
        return np.divide(self.good.weight, total, out=np.zeros_like(total), where=total > 0)

    def reversed(self) -> Self:
        """Return the share of bad rows."""
        return replace(self, good=self.bad, bad=self.good)

    def repeated(self, times: float) -> Self:
        """Return the same rates, seen in more rows."""
        return replace(self, worth=self.worth * times)

    def flawless(self) -> Self:
        """Return the record in which every row counted is a good one."""
        good, bad, none = self.good, self.bad, np.zeros(len(self.worth))
        every = replace(good, weight=good.weight + bad.weight, squares=good.squares + bad.squares)
        return replace(self, good=every, bad=replace(bad, weight=none, squares=none))

    def p_value(self, floor: float, cut: int) -> float:
        """Return `p_values` at one cut."""
        return float(self.p_values(floor, slice(cut, cut + 1))[0])

    def p_values(self, floor: float, at: slice) -> Floats:
        """Return the chance of a record this good at each cut, were the true share only the floor.

        For equal, independent rows this is the exact binomial test. Its form, one more bad row
        than was seen, carries over to weights: a cut that happens to flag no heavy row is still
        charged for one.
        """
        from scipy.special import betainc

        good, good_weight = self.good.as_rows(at, extra=0)
        bad, bad_weight = self.bad.as_rows(at, extra=1)
        floor_in_rows = floor * bad_weight / (floor * bad_weight + (1 - floor) * good_weight)
        worth = self.worth[at]
        chance = betainc(good * worth, np.maximum(bad - 1, 0) * worth + 1, floor_in_rows)
        return np.where(good > 0, chance, 1.0)
