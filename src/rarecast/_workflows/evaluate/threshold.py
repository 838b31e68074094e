"""Choosing one threshold for any model's labelled scores."""

from rarecast._core.errors import DataError, UsageError
from rarecast._metrics.probability import why_not_probabilities
from rarecast._metrics.scores import Scored
from rarecast._thresholds.choose import decide
from rarecast._thresholds.rules import Rule, parse_rule


def single_threshold_rule(rule: str | float) -> Rule:
    """Parse a rule, and refuse one that gives no single threshold."""
    parsed = parse_rule(rule)
    if parsed.is_tallied:
        raise UsageError(
            f"threshold rule {parsed}: it flags a fixed number of rows, so it has no "
            "threshold. Use the rule with train, retune or evaluate, or give max_flag_rate here."
        )
    if parsed.cost_columns:
        raise UsageError(
            f"threshold rule {parsed}: costs that differ by row give no single threshold. Give "
            "two numbers here, or use the rule with train or retune, which have a table."
        )
    if parsed.costs and parsed.costs.threshold is None:
        raise UsageError(
            f"threshold rule {parsed}: only two positive costs, cost_fp and cost_fn, give a single "
            "threshold. Use the rule with train, retune or evaluate."
        )
    return parsed


def threshold_for(rule: Rule, scored: Scored) -> float:
    """Return the threshold of a rule that has a single one."""
    if rule.costs and (reason := why_not_probabilities(scored.score)):
        raise DataError(f"y_proba: {reason}, and costs need probabilities. Calibrate the scores.")
    threshold = decide(rule, scored)[0].threshold
    assert threshold is not None
    return threshold
