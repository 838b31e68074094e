"""The confusion matrix at every cut, and the search for the best cut.

A cut is the index of a candidate threshold. Cut 0 flags no row, and each later cut also flags the
rows with the next lower score.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._metrics.scores import Scored, Sweep, sweep
from rarecast._thresholds.rules import Rule

ROUNDING = 1e-12  # sums of weights that are equal on paper can differ by about this share


@dataclass(frozen=True)
class Cuts:
    """The totals of the flagged rows at each cut."""

    scored: Scored

    @cached_property
    def weight(self) -> Sweep:
        """The weight flagged at each cut."""
        return self._sweep(self.scored.weights)

    @cached_property
    def squares(self) -> Sweep:
        """The squared weights of the rows flagged."""
        if self.scored.weight is None:
            return self.weight
        return self._sweep(self.scored.squared_weights)

    @cached_property
    def row_share(self) -> Floats:
        """The share of the rows flagged, whatever their weights."""
        rows = self._sweep(self.scored.counts.astype(np.float64))
        return (rows.tp + rows.fp) / self.scored.rows

    def _sweep(self, amount: Floats) -> Sweep:
        flagged = sweep(structs.replace(self.scored, weight=amount))
        above_all = np.nextafter(flagged.threshold[0], np.inf)
        return Sweep(
            np.append(above_all, flagged.threshold),
            np.append(0.0, flagged.tp),
            np.append(0.0, flagged.fp),
        )


def best_cut(rule: Rule, flagged: Sweep) -> int:
    """Return the cut that maximises the rule's metric. A tie goes to the highest threshold."""
    value = _objective(rule, flagged)
    return int(np.argmax(value >= value.max() - ROUNDING))


def flag_rate_cut(flag_rate: float, flagged: Sweep) -> int:
    """Return the cut that flags the most rows without exceeding a flag rate."""
    total = flagged.tp + flagged.fp
    return int(np.searchsorted(total, flag_rate * total[-1] * (1 + ROUNDING), side="right")) - 1


def _objective(rule: Rule, flagged: Sweep) -> Floats:
    total = float(flagged.tp[-1] + flagged.fp[-1])
    tp: Floats = flagged.tp / total
    fp: Floats = flagged.fp / total
    events, non_events = float(tp[-1]), float(fp[-1])
    if rule.name == "accuracy":
        return tp - fp
    if rule.name == "youden":
        return tp / events - fp / non_events
    if rule.name == "mcc":
        denominator = np.sqrt(events * non_events * (tp + fp) * ((events - tp) + (non_events - fp)))
        return np.asarray(
            (tp * non_events - fp * events) / np.where(denominator > 0, denominator, np.inf)
        )
    beta_squared = rule.value**2 if rule.name == "fbeta" else 1.0
    return (1 + beta_squared) * tp / (beta_squared * events + tp + fp)
