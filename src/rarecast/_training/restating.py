"""The report of a retuned model: measured again, with what is still true of the old one."""

from collections.abc import Sequence

from msgspec import structs

from rarecast._core.findings import Finding
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.diagnosis import classifier_findings, optimistic_threshold
from rarecast._evaluation.evidence import Evidence
from rarecast._metrics.scored import Scored
from rarecast._scoring.frozen import FrozenModel
from rarecast._thresholds.rules import parse_rule
from rarecast._training.trained import Trained

_ABOUT_THE_ROWS = ("few-events", "few-groups", "one-class", "retuned")
_ABOUT_THE_RULE = (
    "default-threshold",
    "floor-not-supported",
    "optimistic-threshold",
    "promise-void",
)


def restated(
    trained: Trained,
    model: FrozenModel,
    scored: Scored,
    changes: Sequence[str],
    findings: Sequence[Finding],
    *,
    fresh: bool,
) -> Evidence:
    """Measure the new model on the rows that tuned it: ``fresh`` ones, or those it had kept.

    The old test rows cannot serve, as a report keeps too little of them to count exactly at
    another threshold.
    """
    old, decision = trained.evidence, model.decision
    rule = parse_rule(decision.rule)
    given = fresh or (old is not None and old.basis == "given")
    evidence = evaluate_scored(
        {"model": scored},
        thresholds={"model": decision.threshold},
        classes=model.classes,
        threshold_rule=decision.rule,
        costs=rule.costs,
        basis="given" if given else "out-of-fold",
        paired=False,
    )
    summary = "; ".join(changes)
    message = (
        f"The model was retuned ({summary}). The figures come from the "
        f"{'rows given to retune' if given else 'held-out training rows'}, which also set its "
        "calibration: evaluate it on other rows for an independent check."
    )
    if trained.roles and trained.roles.group and scored.group is None:
        message += " The groups were not kept, so the intervals may be too narrow."
    found = [*findings, Finding("retuned", "info", message), *evidence.findings]
    if rule.is_fitted:
        found.append(optimistic_threshold(decision.rule))
    if old is None:
        return structs.replace(evidence, findings=tuple(found), origin={"retuned": summary})
    history = ", then ".join(filter(None, (old.origin.get("retuned"), summary)))
    return structs.replace(
        evidence,
        findings=(*found, *_about_training(old)),
        importance=old.importance,
        origin=old.origin | {"calibration": model.calibration.method, "retuned": history},
    )


def _about_training(old: Evidence) -> list[Finding]:
    """Return the findings that concern the table and the fit, which retuning leaves alone."""
    stale = {*_ABOUT_THE_ROWS, *_ABOUT_THE_RULE}
    for name, scored in old.scored.items():
        estimates = {each.metric: each for each in old.estimates if each.model == name}
        stale.update(each.code for each in classifier_findings(estimates, scored, old.classes, ""))
    return [finding for finding in old.findings if finding.code not in stale]
