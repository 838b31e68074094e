"""A model's threshold rule and threshold, and the checks on a cost rule's columns."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._metrics.scores import Scored, sweep
from rarecast._thresholds.proportions import DesignEffects
from rarecast._thresholds.rules import Rule, parse_rule

_MIN_CLASS_ROWS = 5
_NEARLY_ALL = 0.99


class Decision(Struct, frozen=True, dict=True):
    """A rule and the threshold that was chosen for it."""

    rule: str
    threshold: float | None  # finite; None under actions or costs by row, or where rows compete
    # The floor that the rows supported: the rule's floor, or a weaker one.
    promised: float | None = None
    design_effects: DesignEffects | None = None  # kept because pooled scores have no groups
    time: Column | None = None  # the column that the rule's ``per`` cuts into periods

    @cached_property
    def parsed(self) -> Rule:
        """The rule, read from its text."""
        return parse_rule(self.rule)

    @property
    def goes_by_probability(self) -> bool:
        """Whether a row's probability alone gives its action."""
        return not (self.is_tallied or self.parsed.cost_columns)

    @property
    def competes(self) -> bool:
        """Whether a row's decision depends on the other rows that are scored with it."""
        return self.parsed.competes

    @property
    def is_tallied(self) -> bool:
        """Whether only the rule's policy can decide, so that `flag` does not apply."""
        return self.parsed.is_tallied

    @property
    def promise(self) -> Rule | None:
        """The floor that should hold on new rows, if there is one."""
        if self.promised is None:
            return None
        return replace(self.parsed, value=self.promised)

    @property
    def fallback_rule(self) -> str | None:
        """The rule that the threshold follows instead, where the rows could not support a floor."""
        rule = self.parsed
        if not rule.is_floor or self.promised == rule.value:
            return None
        return str(self.promise or "f1")

    def act(self, probability: Floats, cost_cells: Floats | None = None) -> Ints:
        """Return the index of each row's action, given its cells of any columns of costs."""
        if self.threshold is not None:
            return (probability >= self.threshold).astype(np.int64)
        assert self.parsed.costs is not None
        return self.parsed.costs.cheapest(probability, cost_cells)

    def flag(self, probability: Floats, cost_cells: Floats | None = None) -> Bools:
        """Say which rows get another action than the first."""
        if self.threshold is not None:
            return probability >= self.threshold
        return self.act(probability, cost_cells) > 0

    def alerts(self, scored: Scored) -> Bools | None:
        """Flag labelled probabilities; None if that takes a policy, or costs that they lack."""
        if self.is_tallied or (self.parsed.cost_columns and scored.cost_cells is None):
            return None
        return self.flag(scored.score, scored.cost_cells)


def check_cost_columns(rule: Rule, scored: Scored) -> None:
    """Refuse a column of costs that leaks the label."""
    for name, values in rule.by_column(scored.cost_cells).items():
        if _leaks_label(values, scored.event):
            raise DataError(
                f'column "{name}": its values alone tell events from non-events, so it seems to '
                "be filled in after the outcome. A cost must be known when a row is scored: use "
                "a column such as the amount at stake, or a fixed cost."
            )


def _leaks_label(cost: Floats, event: Bools) -> bool:
    if min(event.sum(), (~event).sum()) < _MIN_CLASS_ROWS:
        return False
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
