"""A model's threshold rule and threshold, and the checks on a cost rule's columns."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._metrics.scores import Scored, sweep
from rarecast._thresholds.proportions import DesignEffects
from rarecast._thresholds.rules import Rule, parse_rule

_MIN_CLASS_ROWS = 5
_NEARLY_ALL = 0.99


class Decision(Struct, frozen=True):
    """A rule and the threshold that was chosen for it."""

    rule: str
    threshold: float | None  # finite; None where costs differ by row, or where rows compete
    # The floor that the rows supported: the rule's floor, or a weaker one.
    promised: float | None = None
    design_effects: DesignEffects | None = None  # kept because pooled scores have no groups
    time: Column | None = None  # the column that the rule's ``per`` cuts into periods

    @property
    def competes(self) -> bool:
        """Whether a row's decision depends on the other rows that are scored with it."""
        return self.threshold is None and parse_rule(self.rule).competes

    @property
    def is_tallied(self) -> bool:
        """Whether only the rule's policy can decide, so that `flag` does not apply."""
        return self.threshold is None and parse_rule(self.rule).is_tallied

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
        return flag_by_cost(probability, false_alarm, miss)

    def alerts(self, scored: Scored) -> Bools | None:
        """Flag labelled probabilities; None if that takes a policy, or costs that they lack."""
        if self.threshold is None and (self.is_tallied or scored.cost_fp is None):
            return None
        return self.flag(scored.score, scored.cost_fp, scored.cost_fn)


def flag_by_cost(probability: Floats, false_alarm: Floats | float, miss: Floats | float) -> Bools:
    """Flag the rows where not flagging has at least the expected cost of flagging."""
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


def check_cost_columns(rule: Rule, scored: Scored) -> None:
    """Refuse cost columns that have invalid values, or that leak the label."""
    for cost, column in zip(rule.costs or (), (scored.cost_fp, scored.cost_fn), strict=False):
        if isinstance(cost, str) and column is not None and _leaks_label(column, scored.event):
            raise DataError(
                f'column "{cost}": its values alone tell events from non-events, so it seems to '
                "be filled in after the outcome. A cost must be known when a row is scored: use "
                "a column such as the amount at stake, or a fixed cost."
            )
        checked_cost(cost, column)


def _leaks_label(cost: Floats, event: Bools) -> bool:
    if min(event.sum(), (~event).sum()) < _MIN_CLASS_ROWS:
        return False
    cost = np.nan_to_num(cost, nan=-1.0)
    for of_class in (event, ~event):
        # One value for nearly all of a class, such as 0 wherever nothing happened.
        usual = cost == np.median(cost[of_class])
        if (
            usual[of_class].mean() >= _NEARLY_ALL
            and usual[~of_class].mean() <= 0.5
            and of_class.sum() >= 30
        ):
            return True
    above = sweep(Scored(cost, event))
    return bool(np.abs(above.tp / above.tp[-1] - above.fp / above.fp[-1]).max() >= _NEARLY_ALL)
