"""The policy of each kind of rule."""

from rarecast._policies.policy import Policy, RowCosts, Setting
from rarecast._policies.queue import Queue
from rarecast._thresholds.rules import Rule


def policy_for(rule: Rule, setting: Setting) -> Policy:
    """Match a rule to a table."""
    kind = Queue if rule.is_queue else RowCosts if rule.cost_columns else Policy
    return kind.of(rule, setting)
