"""A report's section on how its models decide."""

from collections.abc import Mapping

from msgspec import structs

from rarecast._evaluation.results import Decisions, Evidence
from rarecast._thresholds.decisions import Decision


def decisions_section(by_model: Mapping[str, Decision], baseline: str) -> Decisions:
    """Gather the models' rules and thresholds. The costs are added when the rows are measured."""
    rule = by_model[baseline].rule
    return Decisions(
        rule,
        {name: decision.threshold for name, decision in by_model.items()},
        {name: decision.rule for name, decision in by_model.items() if decision.rule != rule},
        {name: d.fallback_rule for name, d in by_model.items() if d.fallback_rule},
    )


def with_fallback_of(decision: Decision, evidence: Evidence) -> Evidence:
    """Make a model's own report name the rule that its saved threshold follows."""
    fallbacks = decisions_section({"model": decision}, "model").fallback_rules
    decisions = structs.replace(evidence.decisions, fallback_rules=fallbacks)
    return structs.replace(evidence, decisions=decisions)
