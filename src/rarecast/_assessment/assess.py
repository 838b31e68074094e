"""The evidence about finished models, assembled here for train, compare, retune and evaluate."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from msgspec import structs

from rarecast._assessment.at_risk import with_time_at_risk
from rarecast._assessment.corroboration import at_baseline_costs, corroborate, latest_findings
from rarecast._assessment.labelling import with_labelling
from rarecast._core.finding import Finding, about_model, relevant_to
from rarecast._evaluation.classification import estimate_ranking, evaluate_scored
from rarecast._evaluation.cross_validation import cross_validated_flags
from rarecast._evaluation.decisions import decisions_section
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.model_checks import (
    calibration_findings,
    promise_findings,
    ranking_findings,
)
from rarecast._evaluation.results import Basis, Corroboration, Evidence, Explanation, Subject
from rarecast._evaluation.segments.rows import with_one_spelling, with_small_ones_pooled
from rarecast._evaluation.shapes import calibrated, calibration_curve
from rarecast._findings.evaluation import OPTIMISTIC_CALIBRATION, OPTIMISTIC_THRESHOLD
from rarecast._findings.traits import (
    ABOUT_THE_PROMISE,
    ABOUT_YOUNG_LABELS,
    RESTATED_FOR_A_SAVED_MODEL,
    with_retuning_as_stopgap,
    without_contradicted,
)
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._policies.pairing import overlaps, paired_flags
from rarecast._policies.policy import Tally
from rarecast._scoring.at_risk import ExpectedRows
from rarecast._scoring.collectors import LabelledScores
from rarecast._thresholds.rules import parse_rule

_MAX_SHAPES = 12


def assess(
    artifacts: Mapping[str, Artifact],
    scores: Mapping[str, LabelledScores],
    findings: Sequence[Finding],
    *,
    subject: Subject,
    basis: Basis,
    chose_threshold: bool,
    main: str = "model",
    corroboration: Corroboration | None = None,
    **settings: Any,
) -> Evidence:
    """Measure models on their labelled log-odds, adding to the findings so far.

    Findings are kept for the ``main`` model alone. ``chose_threshold`` says that these rows chose
    its threshold, which its own report allows for; on any other rows its promise is tested.
    ``corroboration`` is given where the scores are kept ones, which lack their times.
    """
    models = {name: artifact.model for name, artifact in artifacts.items()}
    scored, tallies, main_scores = _calibrated(artifacts, scores), _tallies(scores), scores[main]
    by = segments_of(main_scores.segments, artifacts[main])
    # A model file keeps this report, so hide small segments.
    if subject == "own report" and by is not None:
        by = with_small_ones_pooled(by, scored[main].group)
    decision = models[main].decision
    rule = parse_rule(decision.rule)
    not_run = Flags.unknown(f"the {rule.noun} has not been run on labelled rows")
    flags = dict.fromkeys(models, not_run) if rule.is_tallied else None
    if tallies:
        flags = {name: tally.flags(main_scores.positions) for name, tally in tallies.items()}
    is_validated = chose_threshold and subject == "own report" and rule.maximises
    if is_validated:
        held_out = cross_validated_flags(rule, main_scores.log_odds, models[main].calibration)
        flags = {main: held_out} if held_out else None
    evidence = evaluate_scored(
        scored,
        decisions=decisions_section({name: model.decision for name, model in models.items()}, main),
        classes=models[main].classes,
        costs=rule.costs,
        subject=subject,
        basis=basis,
        paired=scored[main].count is None,  # pooled entries do not match one to one
        flags=flags,
        by=by,
        segment_column=main_scores.segment_column,
        **settings,
    )
    all_findings = [*findings, *(main_scores.tally.findings() if main_scores.tally else ())]
    if not chose_threshold:
        all_findings += promise_findings(decision, scored[main], basis)
    all_findings += relevant_to(main, evidence.findings)
    if chose_threshold and rule.is_fitted and not is_validated:
        all_findings.append(OPTIMISTIC_THRESHOLD(rule=decision.rule))
    evidence = structs.replace(
        evidence,
        findings=tuple(all_findings),
        corroboration=corroboration or corroborate({main: artifacts[main]}, scores, subject, basis),
        timeline=main_scores.tally
        and main_scores.tally.timeline(tallies, evidence.confidence_level),
    )
    if subject == "model":
        evidence = _compared_with_training(evidence, main, artifacts[main])
    else:
        evidence = _as_own_report(evidence, main, artifacts[main], main_scores.log_odds)
    evidence = with_time_at_risk(evidence, _expected(artifacts, scores), main)
    return with_labelling(evidence, main_scores.labelling)


def assess_challengers(
    artifacts: Mapping[str, Artifact],
    scores: Mapping[str, LabelledScores],
    findings: Sequence[Finding],
    *,
    chose_threshold: bool,
    **settings: Any,
) -> Evidence:
    """Measure saved models on the same rows, each under its own rule, at the baseline's costs."""
    decisions = {name: artifact.model.decision for name, artifact in artifacts.items()}
    scored, tallies, baseline = _calibrated(artifacts, scores), _tallies(scores), next(iter(scores))
    first = scores[baseline]
    assert first.positions is not None
    flags = paired_flags(decisions, scored, tallies, first.positions)
    rule, costs = parse_rule(decisions[baseline].rule), scored[baseline]
    section = decisions_section(decisions, baseline)
    evidence = evaluate_scored(
        {name: structs.replace(rows, cost_cells=costs.cost_cells) for name, rows in scored.items()},
        decisions=section,
        classes=artifacts[baseline].model.classes,
        costs=rule.costs,
        subject="model",
        flags=flags if None in section.thresholds.values() else None,
        by=segments_of(first.segments, artifacts[baseline]),
        segment_column=first.segment_column,
        **settings,
    )
    corroboration = corroborate(artifacts, scores, "model", "given")
    corroboration = at_baseline_costs(corroboration, first, flags, rule.costs)
    evidence = structs.replace(evidence, corroboration=corroboration)
    all_findings = [*findings, *(f for tally in tallies.values() for f in tally.findings())]
    all_findings += [OPTIMISTIC_THRESHOLD(rule=rule)] if chose_threshold and rule.is_fitted else []
    all_findings = list(dict.fromkeys([*all_findings, *evidence.findings]))
    model_findings = []
    for name, artifact in artifacts.items():
        promise = [] if chose_threshold else promise_findings(decisions[name], scored[name])
        model_evidence = structs.replace(
            evidence,
            estimates=tuple(estimate for estimate in evidence.estimates if estimate.model == name),
            findings=(*relevant_to(name, all_findings), *promise),
        )
        checked = _compared_with_training(model_evidence, name, artifact).findings
        model_findings += about_model(
            name, artifacts, (f for f in checked if f not in all_findings)
        )
    periods = {parse_rule(decision.rule).per for decision in decisions.values()}
    tally = first.tally if len(tallies) == len(artifacts) and len(periods) == 1 else None
    evidence = structs.replace(
        evidence,
        findings=(*model_findings, *RESTATED_FOR_A_SAVED_MODEL.dropped_from(all_findings)),
        contrast=structs.replace(evidence.contrast, overlaps=overlaps(flags)),
        timeline=tally and tally.timeline(tallies, evidence.confidence_level),
    )
    evidence = with_time_at_risk(evidence, _expected(artifacts, scores), baseline)
    labellings = (rows.labelling for rows in scores.values())
    return with_labelling(evidence, max(labellings, key=lambda labelling: labelling.hidden_share))


def _calibrated(
    artifacts: Mapping[str, Artifact], scores: Mapping[str, LabelledScores]
) -> dict[str, Scored]:
    """Return the probabilities. Censored rows have the first model's weights under every model."""
    scored = {
        name: artifacts[name].model.calibration.apply_to(rows.log_odds)
        for name, rows in scores.items()
    }
    first = next(iter(scores.values()))
    if first.at_risk and first.at_risk.roles.follow_up and first.log_odds.count is None:
        weight = first.log_odds.weight
        return {name: structs.replace(rows, weight=weight) for name, rows in scored.items()}
    return scored


def _expected(
    artifacts: Mapping[str, Artifact], scores: Mapping[str, LabelledScores]
) -> dict[str, ExpectedRows | None]:
    return {
        name: rows.at_risk.expected_by(artifacts[name].model) if rows.at_risk else None
        for name, rows in scores.items()
    }


def _tallies(scores: Mapping[str, LabelledScores]) -> dict[str, Tally]:
    return {name: rows.tally for name, rows in scores.items() if rows.tally}


def segments_of(by: pl.Series | None, artifact: Artifact) -> pl.Series | None:
    """Return each row's segment, with the names matched as the model matches them."""
    known = (*artifact.model.columns, *artifact.model.name_columns)
    return None if by is None else with_one_spelling(by, known)


def _compared_with_training(evidence: Evidence, name: str, artifact: Artifact) -> Evidence:
    """Say whether the ranking and the calibration still hold on new rows, and on the latest."""
    fitted_on = artifact.held_out.events if artifact.held_out else 0
    findings = [
        *ranking_findings(artifact.record.roc_auc, evidence.find("roc_auc"), "on these rows"),
        *calibration_findings(evidence, fitted_on),
        *RESTATED_FOR_A_SAVED_MODEL.dropped_from(evidence.findings),
    ]
    lately = latest_findings(evidence, name, artifact.model.decision, findings)
    findings = with_retuning_as_stopgap([*lately, *without_contradicted(findings, lately)])
    return structs.replace(evidence, findings=tuple(findings))


def _as_own_report(evidence: Evidence, name: str, artifact: Artifact, log_odds: Scored) -> Evidence:
    """Add the model's training record: its findings, importance and provenance."""
    estimates, findings, record = evidence.estimates, evidence.findings, artifact.record
    if evidence.basis != "test" and artifact.model.calibration.method == "isotonic":
        # Its steps were fitted to these labels, and tie exactly the rows that were ranked wrongly.
        ranking = estimate_ranking(log_odds)
        estimates = tuple(ranking.get(estimate.metric, estimate) for estimate in estimates)
        findings = (*findings, OPTIMISTIC_CALIBRATION())
    lately = latest_findings(evidence, name, artifact.model.decision, findings)
    lately = ABOUT_THE_PROMISE.among(lately)
    # Rows given to retune have their own youngest labels.
    trained = (
        ABOUT_YOUNG_LABELS.dropped_from(record.findings) if artifact.tuning else record.findings
    )
    return structs.replace(
        evidence,
        estimates=estimates,
        findings=(*lately, *without_contradicted(findings, lately), *trained),
        explanation=explanation_of(artifact),
        provenance=record.provenance,
    )


def explanation_of(artifact: Artifact) -> Explanation:
    """Return the columns' importance, and the shapes that a model's report draws."""
    record, calibration = artifact.record, artifact.model.calibration
    shapes = tuple(calibrated(shape, calibration) for shape in record.shapes[:_MAX_SHAPES])
    held_out = artifact.held_out
    curve = calibration_curve(calibration, held_out.score) if shapes and held_out else None
    return Explanation(record.importance, shapes, curve)
