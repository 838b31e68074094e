"""The total cost and the money saved, with intervals that allow for weights and groups."""

from functools import cached_property

from rarecast._core.arrays import Floats
from rarecast._evaluation.estimates import MetricResult, estimate_all
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.intervals.design import SamplingDesign, renumber_groups
from rarecast._evaluation.intervals.formulas import Interval, for_skewed_sum
from rarecast._evaluation.money.ledger import Ledger
from rarecast._evaluation.results import Estimate
from rarecast._metrics.catalogue import MONEY
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Undefined
from rarecast._thresholds.costs import CostMatrix

_UNPRICED = "the model's actions are not those that the costs are given for"


class MoneyEstimator:
    """Estimates the money metrics of some decisions. Each is a weighted total over the rows."""

    def __init__(self, scored: Scored, flags: Flags, costs: CostMatrix, confidence: float) -> None:
        self._scored, self._confidence = scored, confidence
        self._reason = flags.reason or _UNPRICED
        action = None if flags.reason else flags.action
        self.ledger = None if action is None else Ledger(scored, action, costs)
        # A queue has no room to give every row its action, so that is no alternative to it.
        self.metrics = MONEY[:-1] if costs.is_rationed else MONEY

    @cached_property
    def design(self) -> SamplingDesign:
        """How the rows were sampled."""
        scored = self._scored
        group = renumber_groups(scored.group)
        return SamplingDesign(scored.weights, scored.squared_weights, group, count=scored.count)

    def estimate(self, metric: str) -> MetricResult:
        """Estimate a metric, or raise Undefined."""
        if (ledger := self.ledger) is None:
            raise Undefined(self._reason)
        if metric == "cost":
            return self._total(ledger.incurred)
        rivals = 1 if metric == "money_saved" else len(ledger.costs.actions)
        savings = [self._total(ledger.if_all_got(i) - ledger.incurred) for i in range(rivals)]
        # Chance may have picked the wrong action as the best, so each bound is the least of all the
        # actions' bounds. The lower one is then an intersection-union test (Berger 1982).
        least, intervals = min(savings, key=lambda s: s.value), [s.interval for s in savings]
        lowers, uppers, methods = zip(*filter(None, intervals), strict=True)
        interval = Interval(min(lowers), min(uppers), methods[0])
        return MetricResult(least.value, least.influence, interval)

    def _total(self, values: Floats) -> MetricResult:
        design = self.design
        total = float((design.weight * values).sum())
        influence = values - total / design.weight.sum()
        margin = design.standard_error(influence).margin(self._confidence)
        interval = for_skewed_sum(total, margin, design.skewness(influence), self._confidence)
        return MetricResult(total, influence, interval)


def estimate_money(scored: Scored, flags: Flags, costs: CostMatrix | None) -> tuple[Estimate, ...]:
    """Return the cost and the money saved, with 95% intervals; nothing if there are no costs."""
    if costs is None:
        return ()
    estimator = MoneyEstimator(scored, flags, costs, 0.95)
    return estimate_all({"model": estimator}, MONEY[:-1], 0.95, paired=False)[0]
