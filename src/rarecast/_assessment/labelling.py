"""What a report may say where outcomes are hidden, and no audited rows stand for them."""

from collections.abc import Iterable

from msgspec import structs

from rarecast._assessment.checks import asked_rule
from rarecast._core.text import percentage
from rarecast._evaluation.results import Estimate, Evidence, Labelling
from rarecast._findings.labels import OUTCOMES_HIDDEN
from rarecast._findings.traits import NEEDS_EVERY_OUTCOME
from rarecast._metrics.catalogue import METRICS

_HIDDEN = "some outcomes are hidden"


def with_labelling(evidence: Evidence, labelling: Labelling) -> Evidence:
    """Record what the figures allow for, and withdraw those that would need hidden outcomes."""
    evidence = structs.replace(evidence, labelling=labelling)
    if not labelling.hidden_share:
        return evidence
    timeline, breakdown = evidence.timeline, evidence.breakdown
    if timeline:
        periods = tuple(
            structs.replace(p, estimates=withdrawn(p.estimates), faults=())
            for p in timeline.periods
        )
        timeline = structs.replace(timeline, periods=periods, faults=())
    segments = tuple(
        structs.replace(segment, estimates=withdrawn(segment.estimates), calibration={})
        for segment in breakdown.segments
    )
    in_a_queue = (rule := asked_rule(evidence, evidence.estimates[0].model)) and rule.competes
    hidden = OUTCOMES_HIDDEN(
        share=percentage(labelling.hidden_share), in_a_queue=in_a_queue and labelling.audited
    )
    return structs.replace(
        evidence,
        estimates=withdrawn(evidence.estimates),
        findings=(hidden, *NEEDS_EVERY_OUTCOME.dropped_from(evidence.findings)),
        decisions=structs.replace(evidence.decisions, costs=(), actions=()),
        contrast=structs.replace(
            evidence.contrast,
            comparisons=tuple(c for c in evidence.contrast.comparisons if _is_known(c.metric)),
            overlaps=(),
        ),
        breakdown=structs.replace(breakdown, segments=segments, disparities=()),
        timeline=timeline,
    )


def _is_known(metric: str) -> bool:
    return metric not in METRICS or METRICS[metric].family not in ("threshold", "money")


def withdrawn(estimates: Iterable[Estimate]) -> tuple[Estimate, ...]:
    """Leave undefined the figures of decisions and of money."""
    return tuple(
        e if _is_known(e.metric) else Estimate(e.model, e.metric, None, reason=_HIDDEN)
        for e in estimates
    )
