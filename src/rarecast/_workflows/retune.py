"""Retune: give a model a new calibration, event rate or threshold, without training it again."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from rarecast._assessment.assess import assess, explanation_of
from rarecast._assessment.at_risk import kept_from, with_time_at_risk
from rarecast._assessment.corroboration import after_retuning, corroborate
from rarecast._assessment.fair_rows import sampled_rate
from rarecast._assessment.labelled import ScoredTable, score_labelled
from rarecast._assessment.stores import unseen_records, with_store_seen
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._calibration.correction import checked_event_rate, prevalence_factor
from rarecast._calibration.fit import fit_calibration, fit_intercept
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.odds import logit
from rarecast._core.runner import Runner
from rarecast._core.text import percentage
from rarecast._core.time.duration import time_in_words
from rarecast._dataset.checks.labels import class_weight_findings
from rarecast._drift.reference import at_event_rate, rescored
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.model_checks import ranking_findings
from rarecast._evaluation.overlap import RowSketch
from rarecast._evaluation.results import Basis, Corroboration, Estimate, Labelling, Retuning
from rarecast._findings.conclusions import conclusions_of
from rarecast._findings.evaluation import OPTIMISTIC_THRESHOLD
from rarecast._findings.labels import LABELS_CHOSEN
from rarecast._findings.models import (
    EVENTS_OVER_REPRESENTED,
    FALL_UNSETTLED,
    LABELS_SWAPPED,
    ODDS_RAISED,
    PREVALENCE_DROPPED,
    RETUNED,
    RETUNED_TO_LATEST,
    RISE_UNSETTLED,
    SOURCES_OF_FIGURES,
    option_ignored,
)
from rarecast._findings.refusals import Allowed, enforce
from rarecast._findings.rules import COSTS_UNSEEN, PROMISE_REPLACED, PROMISE_VOID, RULE_UNMEASURED
from rarecast._findings.traits import OUTLASTS_A_NEW_THRESHOLD, with_event_rate_mended
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import BASE_RATE
from rarecast._model.artifact import Artifact, TuningRecord
from rarecast._monitoring.latest import latest_stretch
from rarecast._rows.maturity import Maturity
from rarecast._scoring.at_risk import with_rates_shifted
from rarecast._scoring.collectors import LabelledScores, TimedScores, for_storage
from rarecast._tables.table import Table
from rarecast._thresholds.choose import decide, fixed_decision, require_floor
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.rules import Rule, ThresholdRule, parse_rule
from rarecast._training.base_rate import at_risk_at_shifted_rate, at_shifted_rate

_MAX_RATE_RATIO = 1.25  # a ratio of mean probabilities
# The rise in the odds of an event that means a sample: where events are as common as in a
# case-control study, and anywhere else.
_CASE_CONTROL_RATE, _CASE_CONTROL_ODDS, _SAMPLED_ODDS = 0.15, 5, 10
_STANDARD_ERRORS = 2
_MIN_SETTLED_EVENTS = 30  # since a change in the base rate; fewer cannot set its level


def retune(
    artifact: Artifact,
    table: Table | None,
    runner: Runner,
    *,
    history: Table | None = None,
    target: str | None = None,
    threshold: ThresholdRule | None = None,
    calibration: str | None = None,
    prevalence: float | None = None,
    allow: Allowed = frozenset(),
) -> tuple[Artifact, list[Finding]]:
    """Calibrate, move to an event rate and apply the rule, in that order.

    A table takes the place of the scores that the model keeps, and always refits the calibration.
    The findings returned are those of this retuning.
    """
    old = artifact
    rule = parse_rule(old.model.decision.rule if threshold is None else threshold)
    if table is None and threshold is None and calibration is None and prevalence is None:
        raise UsageError("Nothing to retune. Give data, threshold, calibration or prevalence.")
    rule.measured_on(old.time)  # refused before any row is read
    if prevalence is not None and old.model.exposure:
        raise UsageError(
            "prevalence cannot be combined with exposure: a share of rows does not settle the "
            "rates. If non-events were sampled, train with each row's inverse chance of being kept "
            "as sample_weight (--sample-weight). If the rates have changed, retune on new rows."
        )
    prevalence = None if prevalence is None else checked_event_rate("prevalence", prevalence)
    given = {"threshold": threshold, "calibration": calibration, "prevalence": prevalence}
    given |= {"threshold": str(rule)} if threshold is not None else {}
    given |= {"target": target} if table else {}
    options, rows = {name: value for name, value in given.items() if value is not None}, None
    if table is None:
        unused = [name for name, given in (("target", target), ("history", history)) if given]
        table_findings = [option_ignored(name, "no data is given") for name in unused]
        labelling = old.evidence.labelling if old.evidence else Labelling()
        corroboration = after_retuning(old.evidence, recalibrated=bool(calibration or prevalence))
    else:
        table, history = unseen_records([artifact], table, history, target, runner)
        rows = score_labelled(
            artifact,
            table,
            rule,
            runner,
            history=history,
            target=target,
            check_drift=False,  # drift is the usual reason to retune
            with_fingerprint=True,
            chooses_threshold=True,
            for_fitting=True,
        )
        artifact, table_findings = _with_rows(with_store_seen(artifact, table), rows, table)
        corroboration = corroborate({"model": old}, {"model": rows.scores}, "own report", "given")
        labelling, method = rows.scores.labelling, old.model.calibration.method
        calibration = calibration or ("auto" if method == "none" else method)
    if artifact.held_out is None:
        recalibrates = calibration is not None or prevalence is not None
        return _without_rows(artifact, rule, recalibrates), table_findings

    rates = None if prevalence is None else (artifact.held_out.event_rate, prevalence)
    artifact = _calibrated(artifact, calibration, prevalence)
    of_all_rows, shift, of_rate = artifact.model.calibration, 0.0, list[Finding]()
    at_risk = rows.scores.at_risk if rows and prevalence is None else None
    if rows and rows.timed and prevalence is None and calibration != "none":
        shift, of_rate = _latest_shift(rows.timed, rows.maturity, of_all_rows, allow)
        artifact = _shifted(artifact, shift) if shift else artifact
        at_risk = at_risk_at_shifted_rate(at_risk, of_all_rows, shift)
    of_rate += enforce(_sampled_findings(old, artifact, table) if prevalence is None else [], allow)
    artifact, findings = _with_threshold(artifact, rule)
    require_floor(findings, allow)
    findings += _promise_findings(
        old.model.decision, artifact.model.decision, moved=rates is not None
    )
    findings += [*of_rate, *enforce(_prevalence_dropped(old, artifact), allow)]
    change = Retuning(
        str(rule),
        artifact.model.calibration.method,
        calibration is not None,
        rates,
        options,
        rows.fingerprint if rows else None,
    )
    by, again = _segment_column(artifact), None
    if table is not None and prevalence is None:
        by_here = by if by and table.has(by) else None
        # A second pass, as the new calibration may tie rows that the old one did not, and as the
        # segments need rows that are not pooled.
        if rule.is_tallied or by_here:
            again = score_labelled(
                artifact, table, rule, runner, history=history, target=target, by=by_here
            ).scores
            if shift:
                again = replace(again, log_odds=at_shifted_rate(again.log_odds, of_all_rows, shift))
    elif rule.is_tallied:
        findings.append(RULE_UNMEASURED())
    # A new threshold alone leaves the probabilities, and so their faults in each segment.
    earlier = old.evidence.findings if old.evidence and not (calibration or prevalence) else ()
    kept = OUTLASTS_A_NEW_THRESHOLD.among(earlier)
    artifact = _with_evidence(artifact, change, [*findings, *kept], again, corroboration, labelling)
    if evidence := artifact.evidence:
        expected = at_risk.expected_by(artifact.model) if at_risk else None
        evidence = with_time_at_risk(evidence, {"model": expected})
        evidence = evidence if calibration or prevalence else kept_from(old.evidence, evidence)
        artifact = structs.replace(artifact, evidence=evidence)
    return artifact, [*table_findings, *findings]


def _segment_column(artifact: Artifact) -> str | None:
    recipe = artifact.record.provenance.recipe
    by = recipe.options.get("by") if recipe else None
    return by if isinstance(by, str) else None


def _with_rows(
    artifact: Artifact, rows: ScoredTable, table: Table
) -> tuple[Artifact, list[Finding]]:
    """Replace the model's held-out and test scores with a table's, and check that table."""
    log_odds, judged, labelling = rows.fitting, rows.scores.log_odds, rows.scores.labelling
    model, sketch = artifact.model, None
    if judged.event.any():
        groups = (
            judged.group[judged.event] if judged.group is not None and rows.roles.group else None
        )
        sketch = RowSketch.of(rows.events, groups, judged.event_rate if model.exposure else 0.0)
    if log_odds.event.any():
        reference = model.reference and at_event_rate(model.reference, log_odds.event_rate)
        model = structs.replace(model, reference=reference)
    roc_auc = estimate_ranking(judged)["roc_auc"]
    decay = ranking_findings(artifact.record.roc_auc, roc_auc, "on the rows given to retune")
    decay, refusals = [] if labelling.hidden_share else decay, _swapped_findings(roc_auc)
    if rows.blocks.are_unknown if rows.blocks else labelling.hidden_share:
        refusals.append(LABELS_CHOSEN(table=table.name))
    if model.exposure and rows.scores.at_risk and 0 < log_odds.events < log_odds.rows:
        model = structs.replace(model, exposure=rows.scores.at_risk.calibrated(model.exposure))
    if 2 * log_odds.events < log_odds.rows and not rows.roles.follow_up:
        weights = log_odds.weights / log_odds.counts
        refusals += class_weight_findings(log_odds.event, weights, rows.roles.weight)
    findings = [*enforce([*rows.findings, *refusals], table.allow), *decay]
    # An imported model takes its target column and its baseline ROC AUC from these rows. The latest
    # rows are used, as earlier ones may have been its training rows.
    is_imported = artifact.record.provenance.target is None
    record = structs.replace(artifact.record, roc_auc=roc_auc) if is_imported else artifact.record
    record = structs.replace(record, sampled_rate=sampled_rate(artifact))
    retuned = Artifact(
        model,
        held_out=log_odds,
        roles=artifact.roles or rows.roles,
        record=record,
        tuning=TuningRecord(sketch, tuple(findings)),
        judged=None if judged is log_odds else judged,
    )
    return retuned, findings


def _swapped_findings(roc_auc: Estimate | None) -> list[Finding]:
    """Refuse rows that the model ranks backwards: no calibration could give them true risks."""
    if roc_auc is None or roc_auc.upper is None or roc_auc.upper >= 0.5:
        return []
    return [LABELS_SWAPPED(roc_auc=roc_auc.estimate)]


def _calibrated(artifact: Artifact, method: str | None, prevalence: float | None) -> Artifact:
    """Refit the calibration, shift it to an event rate, and reweight the rows to that rate."""
    model, rows, test, judged = artifact.model, artifact.held_out, artifact.test, artifact.judged
    assert rows is not None
    if artifact.refit_map and (method or prevalence):
        test = None  # those are another model's probabilities, so they say nothing of the new ones
    calibration = model.calibration if method is None else fit_calibration(rows, method)
    if prevalence is not None:
        rate = rows.event_rate
        if not 0 < rate < 1:
            raise DataError("prevalence: the rows need both events and non-events. Give more.")
        factors = prevalence / rate, (1 - prevalence) / (1 - rate)
        calibration = calibration.shifted(math.log(prevalence_factor(rate, prevalence)))
        rows = rows.reweighted(np.where(rows.event, *factors))
        test, judged = (
            other and other.reweighted(np.where(other.event, *factors)) for other in (test, judged)
        )
        reference = model.reference and at_event_rate(model.reference, prevalence)
        model = structs.replace(model, reference=reference)
    prevalence = prevalence or artifact.prevalence
    if prevalence and calibration.method == "none":  # nothing else has set the intercept
        calibration = fit_intercept(rows)
    model = structs.replace(model, calibration=calibration)
    return structs.replace(
        artifact, model=model, held_out=rows, test=test, prevalence=prevalence, judged=judged
    )


def _latest_shift(
    timed: TimedScores, maturity: Maturity | None, calibration: CalibrationMap, allow: Allowed
) -> tuple[float, list[Finding]]:
    """Return the shift of the log-odds that suits the latest steady stretch; 0 if none is needed.

    A fall that has not settled is refused: to follow labels that are only late would make the
    probabilities far too low.
    """
    has_time = np.isfinite(timed.times)
    rows, times = timed.log_odds.take(has_time), timed.times[has_time]
    rows = rows.with_score(calibration.log_odds(rows.score))
    young_from = maturity.young_from if maturity else math.inf
    if not rows.event.any() or (stretch := latest_stretch(rows, times, young_from)) is None:
        return 0.0, []
    latest, start = stretch.log_odds, time_in_words(stretch.start, timed.time)
    unsettled = FALL_UNSETTLED(start=start, events=latest.events, is_falling=stretch.is_falling)
    if not 0 < latest.event_rate < 1:  # no shift suits such rows
        return 0.0, [] if latest.events else enforce([unsettled], allow)
    shift = fit_intercept(latest).intercept
    if abs(shift) < BASE_RATE.material:
        return 0.0, []
    may_be_late = shift < 0 and stretch.is_falling and math.isinf(young_from)
    is_unsettled = may_be_late or latest.events < _MIN_SETTLED_EVENTS
    unsettled = unsettled if shift < 0 else RISE_UNSETTLED(start=start, events=latest.events)
    moved = RETUNED_TO_LATEST(start=start, ratio=math.exp(shift), events=latest.events)
    return shift, enforce([unsettled, moved] if is_unsettled else [moved], allow)


def _shifted(artifact: Artifact, shift: float) -> Artifact:
    """Shift the calibration, and weight the rows to suit it."""
    model, calibration = artifact.model, artifact.model.calibration
    assert artifact.held_out is not None
    rows = at_shifted_rate(artifact.held_out, calibration, shift)
    judged = artifact.judged and at_shifted_rate(artifact.judged, calibration, shift)
    reference = model.reference and at_event_rate(model.reference, rows.event_rate)
    moved = calibration.shifted(shift)
    exposure = with_rates_shifted(model.exposure, artifact.held_out, calibration, moved)
    model = structs.replace(model, calibration=moved, reference=reference, exposure=exposure)
    return structs.replace(artifact, model=model, held_out=rows, judged=judged)


def _with_threshold(artifact: Artifact, rule: Rule) -> tuple[Artifact, list[Finding]]:
    model, rows = artifact.model, artifact.held_out
    design_effects = model.decision.design_effects
    assert rows is not None
    scored = model.calibration.apply_to(rows)
    if _lacks_costs(rule, rows):
        decision = structs.replace(
            fixed_decision(rule, artifact.time), design_effects=design_effects
        )
        findings = [COSTS_UNSEEN(rule=rule)]
    else:
        decision, findings = decide(
            rule,
            scored,
            fallback=True,
            log_odds=rows.score,
            out_of_fold=artifact.tuning is None,
            design_effects=design_effects,
            time=artifact.time,
        )
    reference = model.reference and rescored(model.reference, scored, decision.alerts(scored))
    model = structs.replace(model, decision=decision, reference=reference).with_cost_ranges(rows)
    return structs.replace(artifact, model=model), findings


def _with_evidence(
    artifact: Artifact,
    change: Retuning,
    findings: list[Finding],
    again: LabelledScores | None,
    corroboration: Corroboration | None,
    labelling: Labelling,
) -> Artifact:
    """Record the change, and measure the model on its test rows, or else on its tuning rows."""
    held_out, record = artifact.held_out, artifact.record
    assert held_out is not None
    provenance = structs.replace(
        record.provenance, retunings=(*record.provenance.retunings, change)
    )
    if artifact.refit_map and provenance.training:
        threshold = artifact.model.decision.threshold
        training = structs.replace(provenance.training, refitted_threshold=threshold)
        provenance = structs.replace(provenance, training=training)
    record = structs.replace(record, provenance=provenance)
    rows, judged = artifact.judged or held_out, artifact.judged and for_storage(artifact.judged)
    artifact = structs.replace(
        artifact, evidence=None, held_out=held_out.pooled(), judged=judged, record=record
    )
    if _lacks_costs(parse_rule(change.rule), rows):
        return artifact
    by, segments = _segment_column(artifact), again.segments if again else None
    scores = LabelledScores(artifact.test or rows, tally=again.tally if again else None)
    scores = again if again and again.positions is not None else scores
    basis: Basis = "test" if artifact.test else "given" if artifact.tuning else "out-of-fold"
    had_groups = artifact.roles and (artifact.roles.group or artifact.roles.entity)
    retuned = RETUNED(
        change=change,
        source=SOURCES_OF_FIGURES[basis],
        lost_groups=had_groups and scores.log_odds.group is None,
        lost_segments=by if segments is None else None,
    )
    tuning_findings = artifact.tuning.findings if artifact.tuning else ()
    rule = parse_rule(change.rule)
    if artifact.refit_map and rule.is_fitted:  # the test rows are among its held-out rows
        findings = [*findings, OPTIMISTIC_THRESHOLD(rule=rule)]
    evidence = assess(
        {"model": _as_tested(artifact)},
        {"model": replace(scores, labelling=labelling)},
        [*tuning_findings, *findings, retuned],
        subject="own report",
        basis=basis,
        chose_threshold=basis != "test",
        corroboration=corroboration,
    )
    if artifact.refit_map:
        is_mended = conclusions_of(findings).is_at_latest_event_rate
        findings = with_event_rate_mended(evidence.findings) if is_mended else [*evidence.findings]
        evidence = structs.replace(
            evidence, findings=tuple(findings), explanation=explanation_of(artifact)
        )
    return structs.replace(artifact, evidence=evidence)


def _as_tested(artifact: Artifact) -> Artifact:
    """After a refit, return a model that flags as many test rows as the saved one does."""
    if (refit_map := artifact.refit_map) is None:
        return artifact
    decision = artifact.model.decision
    if decision.threshold is not None:
        decision = structs.replace(decision, threshold=refit_map.to_tested(decision.threshold))
    model = structs.replace(artifact.model, calibration=CalibrationMap(), decision=decision)
    return structs.replace(artifact, model=model)


def _lacks_costs(rule: Rule, rows: Scored) -> bool:
    return bool(rule.cost_columns) and rows.cost_cells is None


def _prevalence_dropped(old: Artifact, new: Artifact) -> list[Finding]:
    """Refuse new rows that would move the probabilities away from an event rate that was set."""
    rows = new.held_out
    if old.prevalence is None or new.prevalence is not None or rows is None:
        return []
    mean = float(np.average(new.model.calibration.apply(rows.score), weights=rows.weights))
    if 1 / _MAX_RATE_RATIO < mean / old.prevalence < _MAX_RATE_RATIO:
        return []
    return [PREVALENCE_DROPPED(prevalence=percentage(old.prevalence), mean=percentage(mean))]


def _sampled_findings(old: Artifact, new: Artifact, table: Table | None) -> list[Finding]:
    """Refuse new rows with many times the model's event rate, unless their columns explain it.

    A smaller rise gets a note: sampled non-events and more events give the very same rows.
    """
    before, rows = old.held_out, new.held_out
    if table is None or before is None or rows is None:
        return []
    if old.prevalence or not 0 < rows.event_rate < 1:
        return []
    log_odds = logit(old.model.calibration.apply(rows.score).clip(1e-12, 1 - 1e-12))
    unexplained = fit_intercept(rows.with_score(log_odds)).intercept
    rise = min(unexplained, float(logit(rows.event_rate) - logit(before.event_rate)))
    least = _CASE_CONTROL_ODDS if rows.event_rate >= _CASE_CONTROL_RATE else _SAMPLED_ODDS
    if (sure_rise := rise - _STANDARD_ERRORS / math.sqrt(rows.events)) < math.log(least):
        is_clear = sure_rise > math.log(_MAX_RATE_RATIO)
        return [ODDS_RAISED(rise=math.exp(unexplained))] if is_clear else []
    now, usual = percentage(rows.event_rate), percentage(before.event_rate)
    return [EVENTS_OVER_REPRESENTED(table=table.name, now=now, usual=usual)]


def _without_rows(artifact: Artifact, rule: Rule, recalibrates: bool) -> Artifact:
    if recalibrates or rule.is_fitted:
        raise UsageError(
            "This model was trained elsewhere and has seen no labelled rows, so only a number or "
            "costs can be set. Give retune labelled data that the model was not trained on."
        )
    decision = fixed_decision(rule)
    return structs.replace(artifact, model=structs.replace(artifact.model, decision=decision))


def _promise_findings(old: Decision, new: Decision, moved: bool) -> list[Finding]:
    promise = old.promise
    if promise is None:
        return []
    if moved and promise.name == "min_precision":
        return [PROMISE_VOID(promise=promise, new_promise=new.promise)]
    if new.promise != promise:
        return [PROMISE_REPLACED(promise=promise)]
    return []
