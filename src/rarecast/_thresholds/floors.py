"""Thresholds at which a floor holds on new rows, and what to say where none does."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from rarecast._core.arrays import Bools
from rarecast._metrics.scores import Scored
from rarecast._thresholds.cuts import ROUNDING
from rarecast._thresholds.proportions import Share
from rarecast._thresholds.rules import Rule

_BLOCK = 1024  # cuts tested at a time, since a run may end long before the last

_GROWTH = np.geomspace(1.05, 10_000, 200).tolist()
_FEWEST_CAUGHT = 5  # a precision seen on fewer events says nothing about a larger table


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


def explain_shortfall(floor: Floor, weaker: Floor | None, share: Share, scored: Scored) -> str:
    """Say what the rows can support, and how many more it would take to support the floor."""
    noun, count = "events", scored.events
    if floor.name == "max_fpr":
        noun, count = "non-events", scored.rows - scored.events
    best = f"The best that they support is {weaker.rule}." if weaker else "They support no floor."
    if floor.confidence is None:
        return f"No threshold meets {floor.rule} on these rows. {best}"
    growth = _growth_needed(floor, share, scored.events)
    if growth is not None:
        more = _rounded_up((growth - 1) * count)
        remedy = f"At the same rates it would take about {more:,} more {noun}."
    elif floor.level == 1:
        remedy = "No number of rows can show that a model never errs."
    else:
        remedy = "More rows are unlikely to help: it needs a model that ranks better."
    return (
        f"{floor.rule} cannot be promised with {floor.confidence * 100:.4g}% confidence from "
        f"{count:,} {noun}. {best} {remedy}"
    )


def _growth_needed(floor: Floor, share: Share, events: int) -> float | None:
    first = 0
    if floor.name == "min_precision":
        caught = share.good.weight / share.good.weight[-1] * events
        first = int(np.searchsorted(caught, min(_FEWEST_CAUGHT, events) - 0.5))

    def suffices(times: float) -> bool:
        cut = floor.cut(share.repeated(times))
        return cut is not None and cut >= first

    step = bisect_left(_GROWTH, True, key=suffices)
    return _GROWTH[step] if step < len(_GROWTH) else None


def _rounded_up(count: float) -> int:
    """Keep two significant figures."""
    unit: int = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit
