"""Thresholds at which a floor holds on new rows, with a stated confidence."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from rarecast._core.arrays import Bools
from rarecast._thresholds.optima import ROUNDING
from rarecast._thresholds.rules import Rule
from rarecast._thresholds.shares import Share

_BLOCK = 1024  # cuts tested at a time, since a run may end long before the last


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

    def is_met(self, share: Share) -> Bools:
        """Say at which cuts the rows themselves reach the floor."""
        return share.observed >= self.level * (1 - ROUNDING)

    def cut(self, share: Share) -> int | None:
        """Return the most useful cut that supports the floor, if any does."""
        if self.confidence is None:
            met = np.flatnonzero(self.is_met(share) & share.available)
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
    passed = bisect_left(cuts, True, key=lambda c: share.p_value(level, c) > risk)
    return cuts[passed - 1] if passed else None


def _precision_cut(share: Share, level: float, risk: float) -> int | None:
    """Test cuts from strict to loose, in two runs that share the risk (Wiens's fallback method).

    Precision need not fall steadily, so every cut of a run must pass. The first run starts as soon
    as a flawless record could pass, where one false alarm can end it; the second starts half-way,
    on a log scale, to the most alerts that the floor allows. A first run that lasts hands its risk
    on, so with enough events the last cut is tested as if it were the only one.
    """
    flagged = share.good.weight + share.bad.weight
    most = share.good.weight[-1] / level
    end = int(np.searchsorted(flagged, most, side="right"))
    flawless = share.flawless()
    first = bisect_left(range(end), True, key=lambda c: flawless.p_value(level, c) <= risk / 2)
    if first == end:
        return None
    second = min(int(np.searchsorted(flagged, np.sqrt(flagged[first] * most))), end)
    reached = _first_failure(share, level, risk / 2, first, second)
    further = _first_failure(share, level, risk if reached == second else risk / 2, second, end)
    passed = np.r_[first:reached, second:further]
    passed = passed[share.available[passed]]
    return int(passed[-1]) if len(passed) else None


def _first_failure(share: Share, level: float, risk: float, start: int, stop: int) -> int:
    for block in range(start, stop, _BLOCK):
        failed = share.p_values(level, slice(block, min(block + _BLOCK, stop))) > risk
        if failed.any():
            return block + int(failed.argmax())
    return stop
