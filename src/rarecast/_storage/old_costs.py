"""The cost rules of formats 1 and 2, in which a cost was one number or one whole column name."""

import re

from rarecast._thresholds.formulas import written_name

_RULE = re.compile(r"cost_fp=(.*?),cost_fn=(.*)", re.DOTALL)


def with_cost_formulas(rule: str) -> str:
    """Quote the column names that would now be read as formulas, such as net-amount."""
    if not (costs := _RULE.fullmatch(rule)):
        return rule
    false_alarm, miss = map(_formula, costs.groups())
    return f"cost_fp={false_alarm},cost_fn={miss}"


def _formula(cost: str) -> str:
    try:
        float(cost)
    except ValueError:
        return written_name(cost)
    return cost
