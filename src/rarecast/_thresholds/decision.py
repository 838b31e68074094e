"""What a model keeps of its threshold rule."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats
from rarecast._core.errors import DataError
from rarecast._thresholds.clustering import Clustering
from rarecast._thresholds.rules import Rule, parse_rule


class Decision(Struct, frozen=True):
    """A rule and the threshold that it led to."""

    rule: str
    threshold: float | None  # finite; None where costs differ by row
    promised: float | None = None  # the floor that the rows supported: the rule's, or a weaker one
    clustering: Clustering | None = None  # outlives the groups, which pooled scores do not keep

    @property
    def promise(self) -> Rule | None:
        """The floor that should hold on new rows, if there is one."""
        if self.promised is None:
            return None
        return replace(parse_rule(self.rule), value=self.promised)

    @property
    def fallback_rule(self) -> str | None:
        """The rule that the threshold follows instead, where the rows could not support a floor."""
        rule = parse_rule(self.rule)
        if not rule.is_floor or self.promised == rule.value:
            return None
        return str(self.promise or "f1")

    def flag(
        self, probability: Floats, cost_fp: Floats | None = None, cost_fn: Floats | None = None
    ) -> Bools:
        """Say which rows to act on. Only the costs that the rule takes from columns are needed."""
        if self.threshold is not None:
            return probability >= self.threshold
        costs = parse_rule(self.rule).costs or ()
        false_alarm, miss = map(checked_cost, costs, (cost_fp, cost_fn))
        return worth_flagging(probability, false_alarm, miss)


def worth_flagging(probability: Floats, false_alarm: Floats | float, miss: Floats | float) -> Bools:
    """Say where letting a row pass is expected to cost at least as much as flagging it."""
    return np.asarray(probability * miss >= (1 - probability) * false_alarm)


def checked_cost(cost: float | str, column: Floats | None) -> Floats | float:
    """Return a fixed cost, or the values of the column that it names."""
    if not isinstance(cost, str):
        return cost
    if column is None:
        raise DataError(f'The rule takes a cost from the column "{cost}". Give a table with it.')
    unusable = np.count_nonzero(~(np.isfinite(column) & (np.asarray(column) >= 0)))
    if unusable:
        raise DataError(
            f'column "{cost}": {unusable:,} of the costs are missing, infinite or negative. '
            "Give every row a cost of zero or more."
        )
    return column
