"""Exact search for the cut at which a metric is best on the rows given."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._metrics.sweep import Sweep
from rarecast._thresholds.rules import Rule

ROUNDING = 1e-12  # sums of weights that are equal on paper can differ by about this share


def best_cut(rule: Rule, flagged: Sweep) -> int:
    """Return the cut with the highest value of the rule's metric; of equals, the strictest."""
    value = _objective(rule, flagged)
    return int(np.argmax(value >= value.max() - ROUNDING))


def fullest_cut(flag_rate: float, flagged: Sweep) -> int:
    """Return the cut that flags the most without going over a share of the rows."""
    total = flagged.tp + flagged.fp
    return int(np.searchsorted(total, flag_rate * total[-1] * (1 + ROUNDING), side="right")) - 1


def _objective(rule: Rule, flagged: Sweep) -> Floats:
    total = float(flagged.tp[-1] + flagged.fp[-1])
    tp: Floats = flagged.tp / total
    fp: Floats = flagged.fp / total
    events, others = float(tp[-1]), float(fp[-1])
    if rule.name == "accuracy":
        return tp - fp
    if rule.name == "youden":
        return tp / events - fp / others
    if rule.name == "mcc":
        spread = np.sqrt(events * others * (tp + fp) * ((events - tp) + (others - fp)))
        return np.asarray((tp * others - fp * events) / np.where(spread > 0, spread, np.inf))
    beta_squared = rule.value**2 if rule.name == "fbeta" else 1.0
    return (1 + beta_squared) * tp / (beta_squared * events + tp + fp)
