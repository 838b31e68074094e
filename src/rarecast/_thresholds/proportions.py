"""Precision, recall and specificity as binomial proportions, allowing for weights and groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats
from rarecast._metrics.scores import Scored
from rarecast._thresholds.cuts import Cuts
from rarecast._thresholds.rules import FLOORS

_POINTS = 16
_FEWEST_FLAGGED = 10


class DesignEffects(Struct, frozen=True):
    """Design effects: each floor's variance with groups, over its variance without.

    They are tabulated by the share of the rows flagged, which no calibration or change of event
    rate alters.
    """

    row_share: tuple[float, ...]
    effects: dict[str, tuple[float, ...]]

    def at(self, floor: str, row_share: Floats) -> Floats:
        """Return the design effect of a floor's metric at some cuts."""
        return np.interp(row_share, self.row_share, self.effects[floor])


def measure_design_effects(scored: Scored) -> DesignEffects | None:
    """Tabulate the design effects, where the rows have groups."""
    if scored.group is None:
        return None
    group = np.unique(scored.group, return_inverse=True)[1]
    last = len(group) - 1
    ranks = np.geomspace(min(_FEWEST_FLAGGED, last + 1), last + 1, _POINTS).astype(np.int64) - 1
    thresholds = np.unique(np.sort(scored.score)[last - ranks])[::-1]
    weight, squared = scored.weights, scored.squared_weights

    def effect(among: Bools, success: Bools) -> float:
        if not among.any():
            return 1.0
        w, won, member = weight[among], success[among], group[among]
        # With no failure to judge by, the half row makes whole groups count as one row each.
        residual = won - (w @ won + w.mean() / 2) / (w.sum() + w.mean())
        together = np.sum(np.bincount(member, w * residual) ** 2)
        groups = int(np.count_nonzero(np.bincount(member)))
        ratio = together / (squared[among] @ residual**2) * groups / max(groups - 1, 1)
        return max(float(ratio), 1.0)

    row_share, table = [], []
    for threshold in thresholds:
        flagged, event = scored.score >= threshold, scored.event
        row_share.append(float(np.average(flagged, weights=scored.counts)))
        table.append((effect(flagged, event), effect(event, flagged), effect(~event, flagged)))
    return DesignEffects(tuple(row_share), dict(zip(FLOORS, zip(*table, strict=True), strict=True)))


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
    def of(cls, floor: str, cuts: Cuts, design_effects: DesignEffects | None = None) -> Self:
        """Return precision, recall, or for max_fpr one less the false-positive rate."""
        weight, squares = cuts.weight, cuts.squares
        # A class with no rows takes the other's typical weight, so that the scale of the weights
        # still changes nothing.
        event, non_event = (
            float(square[-1] / total[-1]) if total[-1] else 0.0
            for square, total in ((squares.tp, weight.tp), (squares.fp, weight.fp))
        )
        tp = Amount(weight.tp, squares.tp, event or non_event or 1.0)
        fp = Amount(weight.fp, squares.fp, non_event or event or 1.0)
        cells = {
            "min_precision": (tp, fp),
            "min_recall": (tp, tp.rest()),
            "max_fpr": (fp.rest(), fp),
        }
        effect = (
            design_effects.at(floor, cuts.row_share) if design_effects else np.ones(len(weight.tp))
        )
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
