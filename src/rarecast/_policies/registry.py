"""The policy of each kind of rule."""

from rarecast._policies.policy import Policy, Setting
from rarecast._policies.queue import Queue, Top
from rarecast._thresholds.rules import Rule


def policy_for(rule: Rule, setting: Setting) -> Policy:
    """Match a rule to a table."""
    kind = Queue if rule.competes else Policy
    return kind.of(rule, setting)


def top_policy(size: int) -> Policy:
    """Return the policy of ``top=K`` in scoring, which stands in for the model's own rule."""
    return Top(Rule("top", size))
