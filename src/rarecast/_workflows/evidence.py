"""The evidence about a finished model, for training, retuning and evaluating alike."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from rarecast._core.finding import Finding
from rarecast._evaluation.classification import estimate_ranking, evaluate_scored
from rarecast._evaluation.findings import optimistic_threshold
from rarecast._evaluation.monitoring import promise_findings
from rarecast._evaluation.results import Basis, Evidence, Subject
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import TrainingRecord
from rarecast._model.model import FrozenModel
from rarecast._thresholds.rules import parse_rule

_OPTIMISTIC_CALIBRATION = Finding(
    "optimistic-calibration",
    "info",
    "The isotonic calibration was fitted to the rows it is judged on, so the curves and the "
    "probability metrics are optimistic. The ranking metrics come from the scores before it.",
)


def measure(
    model: FrozenModel,
    log_odds: Scored,
    record: TrainingRecord,
    findings: Sequence[Finding],
    *,
    subject: Subject,
    basis: Basis,
    chose_threshold: bool,
    **settings: Any,
) -> Evidence:
    """Judge a model on labelled log-odds, adding to the findings so far.

    Rows that chose the threshold flatter it; any others test its promise.
    """
    decision, scored = model.decision, log_odds.with_score(model.calibration.apply(log_odds.score))
    rule = parse_rule(decision.rule)
    evidence = evaluate_scored(
        {"model": scored},
        thresholds={"model": decision.threshold},
        classes=model.classes,
        threshold_rule=decision.rule,
        costs=rule.costs,
        subject=subject,
        basis=basis,
        **settings,
    )
    found = list(findings)
    if not chose_threshold:
        found += promise_findings(decision, scored, basis)
    found += evidence.findings
    if chose_threshold and rule.is_fitted:
        found.append(optimistic_threshold(decision.rule))
    fallback = {"model": decision.fallback_rule} if decision.fallback_rule else {}
    evidence = structs.replace(evidence, findings=tuple(found), fallback_rules=fallback)
    if subject != "own report":
        return evidence
    estimates = evidence.estimates
    if basis != "test" and model.calibration.method == "isotonic":
        # Its steps were fitted to these labels, and tie exactly the rows that were ranked wrongly.
        ranking = estimate_ranking(log_odds)
        estimates = tuple(ranking.get(each.metric, each) for each in estimates)
        found.append(_OPTIMISTIC_CALIBRATION)
    return structs.replace(
        evidence,
        estimates=estimates,
        findings=(*found, *record.findings),
        importance=record.importance,
        origin=record.origin,
    )
