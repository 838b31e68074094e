"""Finding a threshold at which a floor holds on new rows, or explaining why there is none."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from rarecast._core.arrays import Bools
from rarecast._core.text import percentage
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import LARGE_FLOOR_MISS
from rarecast._thresholds.cuts import ROUNDING
from rarecast._thresholds.proportions import Proportion
from rarecast._thresholds.rules import Rule

_METRICS = {"min_precision": "precision", "min_recall": "recall", "max_fpr": "specificity"}
_BLOCK_CUTS = 1024  # cuts tested at a time, since testing stops at the first failure

_GROWTH_FACTORS = np.geomspace(1.05, 10_000, 200).tolist()  # multiples of the sample size to try
_MIN_TRUE_POSITIVES = 5  # precision on fewer true positives cannot be extrapolated


@dataclass(frozen=True)
class Floor:
    """A lower bound on precision, recall or specificity. For max_fpr, ``bound`` is 1 - rate."""

    name: str
    bound: float
    confidence: float | None

    @classmethod
    def of(cls, rule: Rule) -> "Floor":
        """Read the floor of a rule."""
        bound = 1 - rule.value if rule.name == "max_fpr" else rule.value
        return cls(rule.name, bound, rule.confidence)

    @property
    def rule(self) -> Rule:
        """The rule that asks for this floor."""
        value = round(1 - self.bound, 12) if self.name == "max_fpr" else self.bound
        return Rule(self.name, value, self.confidence)

    @property
    def metric(self) -> str:
        """The name of the metric that is bounded from below."""
        return _METRICS[self.name]

    @property
    def title(self) -> str:
        """The rate that the rule names, in words."""
        return "false-positive rate" if self.name == "max_fpr" else self.metric

    @property
    def far_miss(self) -> float:
        """The value of `metric` at which the rule's own rate would be off by a large share."""
        rate = 1 - self.bound if self.name == "max_fpr" else self.bound
        return self.bound - LARGE_FLOOR_MISS * rate

    def shown(self, proportion: float) -> str:
        """Write a value of `metric` as the rate that the rule names."""
        return percentage(1 - proportion if self.name == "max_fpr" else proportion)

    def is_missed(self, proportion: Proportion, cut: int, alpha: float) -> bool:
        """Say whether the proportion at a cut is below the floor by more than chance."""
        return proportion.complement().p_value(1 - self.bound, cut) <= alpha

    def is_met(self, proportion: Proportion) -> Bools:
        """Say at which cuts the observed proportion reaches the floor."""
        return proportion.observed >= self.bound * (1 - ROUNDING)

    def cut(self, proportion: Proportion) -> int | None:
        """Return a cut that supports the floor: the first for min_recall, or else the last."""
        if self.confidence is None:
            met = np.flatnonzero(self.is_met(proportion) & proportion.available)
            return int(met[0 if self.name == "min_recall" else -1]) if len(met) else None
        if self.name == "min_precision":
            return _precision_cut(proportion, self.bound, 1 - self.confidence)
        return _monotone_cut(proportion, self.bound, 1 - self.confidence, self.name == "min_recall")

    def best_supported(self, proportion: Proportion) -> "Floor | None":
        """Return the highest floor below this one that some cut supports, in round figures.

        A precision that flagging every row would give is no promise, and is left out.
        """
        steps = np.arange(1, 100)
        small = np.concatenate([steps[:9] / 10**digits for digits in (6, 5, 4, 3)])
        bounds = np.concatenate([small, steps / 100, 1 - small[::-1]]).round(6)
        lowest = proportion.observed[-1] if self.name == "min_precision" else 0.0
        bounds = bounds[(lowest < bounds) & (bounds < self.bound)]
        weaker = (replace(self, bound=bound) for bound in bounds.tolist()[::-1])
        return next((floor for floor in weaker if floor.cut(proportion) is not None), None)


def _monotone_cut(proportion: Proportion, bound: float, alpha: float, rises: bool) -> int | None:
    """Return the last cut that passes a fixed-sequence test, starting where the metric is best.

    The hypotheses are nested, so no correction for multiple testing is needed.
    """
    cuts = range(len(proportion.size_ratio))[:: -1 if rises else 1]
    passed = bisect_left(cuts, True, key=lambda c: proportion.p_value(bound, c) > alpha)
    return cuts[passed - 1] if passed else None


def _precision_cut(proportion: Proportion, bound: float, alpha: float) -> int | None:
    """Test cuts from the highest threshold down, in two sequences (Wiens's fallback procedure).

    Precision is not monotone in the threshold, so a sequence ends at its first failing cut. Each
    sequence gets half of ``alpha``. The first starts at the first cut that could pass with no false
    alarms, where a single one can end it. The second starts half-way, on a log scale, from there to
    the most alerts that the floor allows. If the first reaches the second, it passes its alpha on,
    so with enough events the last cut is tested at the full alpha.

    Under a low floor, most of the first few alerts are false even if it holds. So the first
    sequence waits for enough alerts to expect an event among them.
    """
    flagged = proportion.successes.weight + proportion.failures.weight
    if proportion.p_value(bound, len(flagged) - 1) <= alpha:  # the event rate itself is enough
        return len(flagged) - 1
    max_alerts = proportion.successes.weight[-1] / bound
    end = int(np.searchsorted(flagged, max_alerts, side="right"))
    without_failures = proportion.without_failures()
    first = bisect_left(
        range(end), True, key=lambda c: without_failures.p_value(bound, c) <= alpha / 2
    )
    if first == end:
        return None
    first = max(first, int(flagged.searchsorted(proportion.successes.typical_weight / bound)))
    first = min(first, end - 1)
    second = min(int(np.searchsorted(flagged, np.sqrt(flagged[first] * max_alerts))), end)
    first_end = _first_failure(proportion, bound, alpha / 2, first, second)
    second_end = _first_failure(
        proportion, bound, alpha if first_end == second else alpha / 2, second, end
    )
    passed = np.r_[first:first_end, second:second_end]
    passed = passed[proportion.available[passed]]
    return int(passed[-1]) if len(passed) else None


def _first_failure(
    proportion: Proportion, bound: float, alpha: float, start: int, stop: int
) -> int:
    for block in range(start, stop, _BLOCK_CUTS):
        failed = proportion.p_values(bound, slice(block, min(block + _BLOCK_CUTS, stop))) > alpha
        if failed.any():
            return block + int(failed.argmax())
    return stop


def explain_shortfall(
    floor: Floor, weaker: Floor | None, proportion: Proportion, scored: Scored
) -> str:
    """Say what the rows can support, and how many more it would take to support the floor."""
    noun, count = "events", scored.events
    if floor.name == "max_fpr":
        noun, count = "non-events", scored.rows - scored.events
    best = f"The best that they support is {weaker.rule}." if weaker else "They support no floor."
    if floor.confidence is None:
        return f"No threshold meets {floor.rule} on these rows. {best}"
    growth = _growth_needed(floor, proportion, scored.events)
    if growth is not None:
        more = _rounded_up((growth - 1) * count)
        remedy = f"At the same rates it would take about {more:,} more {noun}."
    elif floor.bound == 1:
        remedy = "No number of rows can show that a model never errs."
    else:
        remedy = "More rows are unlikely to help: it needs a model that ranks better."
    return (
        f"{floor.rule} cannot be promised with {floor.confidence * 100:.4g}% confidence from "
        f"{count:,} {noun}. {best} {remedy}"
    )


def _growth_needed(floor: Floor, proportion: Proportion, events: int) -> float | None:
    """Return how many times as many rows would support the floor at the same rates, if any."""
    first = 0
    if floor.name == "min_precision":
        caught = proportion.successes.weight / proportion.successes.weight[-1] * events
        first = int(np.searchsorted(caught, min(_MIN_TRUE_POSITIVES, events) - 0.5))

    def suffices(times: float) -> bool:
        cut = floor.cut(proportion.scaled(times))
        return cut is not None and cut >= first

    step = bisect_left(_GROWTH_FACTORS, True, key=suffices)
    return _GROWTH_FACTORS[step] if step < len(_GROWTH_FACTORS) else None


def _rounded_up(count: float) -> int:
    """Round up to two significant figures."""
    unit: int = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit
