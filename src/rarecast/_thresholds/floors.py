"""Thresholds at which a floor holds on new rows, with a stated confidence."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from rarecast._thresholds.optima import ROUNDING
from rarecast._thresholds.rules import Rule
from rarecast._thresholds.shares import Share

_STARTS = 4


@dataclass(frozen=True)
class Floor:
    """A share that must be at least ``level``, which for max_fpr is one less the rate."""

    name: str
    level: float
    confidence: float | None

    @classmethod
    def of(cls, rule: Rule) -> "Floor":
        """Read the floor of a rule."""
        level = 1 - rule.value if rule.name == "max_fpr" else rule.value
        return cls(rule.name, level, rule.confidence)

    @property
    def rule(self) -> Rule:
        """The rule that asks for this floor."""
        value = round(1 - self.level, 12) if self.name == "max_fpr" else self.level
        return Rule(self.name, value, self.confidence)

    def cut(self, share: Share) -> int | None:
        """Return the most useful cut that supports the floor, if any does."""
        if self.confidence is None:
            met = np.flatnonzero(share.observed >= self.level * (1 - ROUNDING))
            return int(met[0 if self.name == "min_recall" else -1]) if len(met) else None
        if self.name == "min_precision":
            return _precision_cut(share, self.level, 1 - self.confidence)
        return _monotone_cut(share, self.level, 1 - self.confidence, self.name == "min_recall")

    def best_supported(self, share: Share) -> "Floor | None":
        """Return the highest floor below this one that some cut supports, in round figures."""
        steps = np.arange(1, 100)
        small = np.concatenate([steps[:9] / 10**digits for digits in (6, 5, 4, 3)])
        levels = np.concatenate([small, steps / 100, 1 - small[::-1]]).round(6)
        weaker = (
            replace(self, level=level) for level in levels[levels < self.level].tolist()[::-1]
        )
        return next((floor for floor in weaker if floor.cut(share) is not None), None)


def _monotone_cut(share: Share, level: float, risk: float, rises: bool) -> int | None:
    """Test from the safe end until a cut fails; the cuts are nested, so the risk is spent once."""
    cuts = range(len(share.worth))[:: -1 if rises else 1]
    passed = bisect_left(cuts, True, key=lambda c: share.p_values(level, slice(c, c + 1))[0] > risk)
    return cuts[passed - 1] if passed else None


def _precision_cut(share: Share, level: float, risk: float) -> int | None:
    flagged = share.good.weight + share.bad.weight
    limit = share.good.weight[-1] / level
    end = int(np.searchsorted(flagged, limit, side="right"))
    chance = share.p_values(level, slice(end))
    starts = np.searchsorted(flagged, limit * np.array([0.1, 0.2, 0.4, 0.8])).tolist()
    best, budget = None, 0.0
    for start, stop in zip(starts, [*starts[1:], end], strict=True):
        budget += risk / _STARTS
        failed = np.flatnonzero(chance[start:stop] > budget)
        reached = start + int(failed[0]) if len(failed) else min(stop, end)
        best = reached - 1 if reached > start else best
        budget = 0.0 if len(failed) else budget
    return best
