"""Precision, recall and specificity as binomial proportions, allowing for weights and groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats
from rarecast._metrics.scores import Scored
from rarecast._thresholds.cuts import Cuts
from rarecast._thresholds.rules import FLOORS

_TABLE_POINTS = 16
_MIN_FLAGGED = 10


class DesignEffects(Struct, frozen=True):
    """For each floor's metric, its variance with groups divided by its variance without.

    They are tabulated by the share of the rows flagged, because no calibration or change of event
    rate alters that.
    """

    row_share: tuple[float, ...]
    effects: dict[str, tuple[float, ...]]

    def at(self, floor: str, row_share: Floats) -> Floats:
        """Return the design effect of a floor's metric at some cuts."""
        return np.interp(row_share, self.row_share, self.effects[floor])

    @property
    def of_event_rate(self) -> float:
        """The design effect of the event rate, which is the precision with every row flagged."""
        return self.effects["min_precision"][-1]


def measure_design_effects(scored: Scored) -> DesignEffects | None:
    """Tabulate the design effects, where the rows have groups."""
    if scored.group is None:
        return None
    group = np.unique(scored.group, return_inverse=True)[1]
    last = len(group) - 1
    ranks = np.geomspace(min(_MIN_FLAGGED, last + 1), last + 1, _TABLE_POINTS).astype(np.int64) - 1
    thresholds = np.unique(np.sort(scored.score)[last - ranks])[::-1]
    weight, squared = scored.weights, scored.squared_weights

    def effect(among: Bools, success: Bools) -> float:
        if not among.any():
            return 1.0
        w, succeeded, in_group = weight[among], success[among], group[among]
        # Half a row of smoothing keeps the residuals from being zero when every outcome is the
        # same. Each group then counts as one row.
        residual = succeeded - (w @ succeeded + w.mean() / 2) / (w.sum() + w.mean())
        cluster_variance = np.sum(np.bincount(in_group, w * residual) ** 2)
        groups = int(np.count_nonzero(np.bincount(in_group)))
        ratio = cluster_variance / (squared[among] @ residual**2) * groups / max(groups - 1, 1)
        return max(float(ratio), 1.0)

    row_share, table = [], []
    for threshold in thresholds:
        flagged, event = scored.score >= threshold, scored.event
        row_share.append(float(np.average(flagged, weights=scored.counts)))
        table.append((effect(flagged, event), effect(event, flagged), effect(~event, flagged)))
    return DesignEffects(tuple(row_share), dict(zip(FLOORS, zip(*table, strict=True), strict=True)))


@dataclass(frozen=True)
class CellWeights:
    """The sums of the weights and squared weights in one confusion-matrix cell, at each cut."""

    weight: Floats
    squares: Floats
    typical_weight: float  # sum(w²) / sum(w) over the rows of its class

    def unflagged(self) -> Self:
        """Return the rows of the same class that are not flagged."""
        weight, squares = self.weight[-1] - self.weight, self.squares[-1] - self.squares
        return replace(self, weight=weight, squares=squares)

    def effective_rows(self, at: slice, extra: int) -> tuple[Floats, Floats]:
        """Return the number and weight of equal rows that have the same two sums.

        ``extra`` rows of typical weight are added first.
        """
        weight = self.weight[at] + extra * self.typical_weight
        squares = self.squares[at] + extra * self.typical_weight**2
        row_weight = np.full(len(weight), self.typical_weight)
        np.divide(squares, weight, out=row_weight, where=(weight > 0) & (squares > 0))
        return weight / row_weight, row_weight


@dataclass(frozen=True)
class Proportion:
    """The proportion that a floor bounds from below, as successes and failures at each cut."""

    successes: CellWeights
    failures: CellWeights
    size_ratio: Floats  # effective sample size divided by actual, at each cut
    available: Bools  # whether a threshold on the model's probabilities can give this cut

    @classmethod
    def of(cls, floor: str, cuts: Cuts, design_effects: DesignEffects | None = None) -> Self:
        """Return precision, recall, or for max_fpr the specificity."""
        weight, squares = cuts.weight, cuts.squares
        # A class with no rows takes the other's typical weight, so that the scale of the weights
        # still changes nothing.
        event, non_event = (
            float(square[-1] / total[-1]) if total[-1] else 0.0
            for square, total in ((squares.tp, weight.tp), (squares.fp, weight.fp))
        )
        tp = CellWeights(weight.tp, squares.tp, event or non_event or 1.0)
        fp = CellWeights(weight.fp, squares.fp, non_event or event or 1.0)
        cells = {
            "min_precision": (tp, fp),
            "min_recall": (tp, tp.unflagged()),
            "max_fpr": (fp.unflagged(), fp),
        }
        effect = (
            design_effects.at(floor, cuts.row_share) if design_effects else np.ones(len(weight.tp))
        )
        return cls(*cells[floor], 1 / effect, np.ones(len(effect), np.bool_))

    @classmethod
    def of_decisions(
        cls, floor: str, decided: Scored, design_effects: DesignEffects | None
    ) -> tuple[Self, int] | None:
        """Return the proportion for scores that are decisions (1 or 0), and the cut that they make.

        None means that no row counts towards the proportion. ``design_effects`` serves rows without
        groups.
        """
        effects = measure_design_effects(decided) or design_effects
        proportion, cut = cls.of(floor, Cuts(decided), effects), int(decided.score.any())
        trials = proportion.successes.weight[cut] + proportion.failures.weight[cut]
        return (proportion, cut) if trials else None

    @property
    def observed(self) -> Floats:
        """The proportion on these rows; 0 where its denominator is 0."""
        total = self.successes.weight + self.failures.weight
        return np.divide(self.successes.weight, total, out=np.zeros_like(total), where=total > 0)

    def complement(self) -> Self:
        """Return one minus the proportion, by swapping successes and failures."""
        return replace(self, successes=self.failures, failures=self.successes)

    def scaled(self, times: float) -> Self:
        """Return the same rates in a sample that is ``times`` as large."""
        return replace(self, size_ratio=self.size_ratio * times)

    def without_failures(self) -> Self:
        """Return the proportion with every failure turned into a success."""
        successes = self.successes
        failures = self.failures
        zeros = np.zeros(len(self.size_ratio))
        combined = replace(
            successes,
            weight=successes.weight + failures.weight,
            squares=successes.squares + failures.squares,
        )
        return replace(
            self, successes=combined, failures=replace(failures, weight=zeros, squares=zeros)
        )

    def p_value(self, floor: float, cut: int) -> float:
        """Return `p_values` at one cut."""
        return float(self.p_values(floor, slice(cut, cut + 1))[0])

    def p_values(self, floor: float, at: slice) -> Floats:
        """Return, at each cut, the one-sided p-value for a true proportion above ``floor``.

        For independent rows of equal weight this is the exact binomial test. Its beta form adds one
        failure to those observed. With weights, that failure has the typical weight, so a cut that
        happens to flag no heavy row still allows for one.
        """
        from scipy.special import betainc

        successes, success_weight = self.successes.effective_rows(at, extra=0)
        failures, failure_weight = self.failures.effective_rows(at, extra=1)
        floor_in_rows = (
            floor * failure_weight / (floor * failure_weight + (1 - floor) * success_weight)
        )
        size_ratio = self.size_ratio[at]
        p_value = betainc(
            successes * size_ratio,
            np.maximum(failures - 1, 0) * size_ratio + 1,
            floor_in_rows,
        )
        return np.where(successes > 0, p_value, 1.0)
