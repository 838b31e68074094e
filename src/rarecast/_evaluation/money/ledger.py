"""What each labelled row cost under the action that it got, and would have cost under others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._evaluation.money.totals import ActionOutcome, Cost
from rarecast._metrics.scores import Scored
from rarecast._thresholds.costs import CostMatrix


@dataclass(frozen=True)
class Ledger:
    """Labelled probabilities, with the index of the action that each entry got."""

    scored: Scored
    action: Ints
    costs: CostMatrix

    @cached_property
    def incurred(self) -> Floats:
        """The cost of one row of each entry."""
        return self._cost_under(self.action)

    def if_all_got(self, action: int) -> Floats:
        """Return what `incurred` would be if every row had got one action."""
        return self._cost_under(np.full(len(self.action), action))

    def totals(self, model: str) -> list[Cost]:
        """Return the total cost, and those of the obvious alternatives."""
        scored, names = self.scored, self.costs.names
        totals = [
            Cost(model, "rule", self._total(self.incurred)),
            Cost(model, "flag_nothing", self._total(self.if_all_got(0)), *names[:1]),
        ]
        if self.costs.is_rationed:
            return totals
        if not names:
            at_half = self._cost_under((scored.score >= 0.5).astype(np.int64))
            totals.append(Cost(model, "flag_everything", self._total(self.if_all_got(1))))
            return [*totals, Cost(model, "cut_at_half", self._total(at_half))]
        others = range(1, len(names))
        total, action = min((self._total(self.if_all_got(index)), index) for index in others)
        totals.append(Cost(model, "flag_everything", total, names[action]))
        if len(others) > 1:
            total, action = min((self._total(self._with_only(index)), index) for index in others)
            totals.append(Cost(model, "one_action", total, names[action]))
        return totals

    def outcomes(self, model: str) -> list[ActionOutcome]:
        """Return the rows, events and cost of each named action."""
        weight, names = self.scored.weights, self.costs.names
        cases, events, costs = (
            np.bincount(self.action, weight * values, len(names)).tolist()
            for values in (1, self.scored.event, self.incurred)
        )
        return [
            ActionOutcome(model, name, cases[i] / sum(cases), cases[i], events[i], costs[i])
            for i, name in enumerate(names)
        ]

    def _with_only(self, action: int) -> Floats:
        """Return what `incurred` would be if the rule had only the first action and this one."""
        scored, actions = self.scored, self.costs.actions
        pair = replace(self.costs, actions=(actions[0], actions[action]))
        first, other = pair.expected(scored.score, self.costs.by_column(scored.cost_cells))
        return self._cost_under(action * (other <= first))

    def _cost_under(self, action: Ints) -> Floats:
        non_event, event = self.costs.by_outcome(action, self.scored.cost_cells)
        return np.where(self.scored.event, event, non_event)

    def _total(self, cost: Floats) -> float:
        return float((self.scored.weights * cost).sum())
