"""A new calibration, event rate or threshold for a model, without training it again."""

import math

import numpy as np
from msgspec import structs

from rarecast._calibration.correction import checked_event_rate, prevalence_factor
from rarecast._calibration.fit import fit_calibration, fit_level
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding, option_ignored
from rarecast._core.runner import Runner
from rarecast._core.text import percentage
from rarecast._drift.reference import DRIFT_CODES, at_event_rate, rescored
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.monitoring import ranking_findings
from rarecast._evaluation.overlap import RowSketch
from rarecast._evaluation.results import Basis
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact, TrainingRecord, TuningRecord
from rarecast._tables.table import Table
from rarecast._thresholds.choose import decide, stated_threshold
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.rules import Rule, parse_rule
from rarecast._workflows.evidence import measure
from rarecast._workflows.labelled import find_roles, score_labelled

_SAME_LEVEL = 1.25  # a ratio of mean probabilities
_NOT_INDEPENDENT = "which also set its calibration: evaluate it on other rows for a fair check."
_SOURCES = {
    "test": "The figures come from the same test rows as before.",
    "out-of-fold": f"The figures come from the held-out training rows, {_NOT_INDEPENDENT}",
    "given": f"The figures come from the rows given to retune, {_NOT_INDEPENDENT}",
}


def retune(
    artifact: Artifact,
    table: Table | None,
    runner: Runner,
    *,
    target: str | None = None,
    threshold: str | float | None = None,
    calibration: str | None = None,
    prevalence: float | None = None,
) -> tuple[Artifact, list[Finding]]:
    """Calibrate, move to an event rate and apply the rule, in that order.

    A table takes the place of the scores that the model keeps, and always refits the calibration.
    The findings returned are those of this retuning.
    """
    old = artifact
    rule = parse_rule(old.model.decision.rule if threshold is None else threshold)
    if table is None and threshold is None and calibration is None and prevalence is None:
        raise UsageError("Nothing to retune. Give data, threshold, calibration or prevalence.")
    of_table: tuple[Finding, ...] = ()
    if table is None and target is not None:
        of_table = (option_ignored("target", "no data is given"),)
    if table is not None:
        artifact = _with_rows_of(table, artifact, rule, runner, target)
        of_table = artifact.tuning.findings if artifact.tuning else ()
        method = old.model.calibration.method
        calibration = calibration or ("auto" if method == "none" else method)
    if artifact.held_out is None:
        recalibrates = calibration is not None or prevalence is not None
        return _without_rows(artifact, rule, recalibrates), list(of_table)

    changes = [] if calibration is None else [f"calibration {calibration}"]
    if prevalence is not None:
        prevalence = checked_event_rate("prevalence", prevalence)
        before = percentage(_event_rate(artifact.held_out))
        changes.append(f"event rate moved from {before} to {percentage(prevalence)}")
    artifact = _calibrated(artifact, calibration, prevalence)
    # A rule that was only inherited must not stand in the way of the change that was asked for.
    artifact, findings = _decided(artifact, rule, fallback=threshold is None)
    findings += _voided(old.model.decision, artifact.model.decision, bool(prevalence))
    findings += _prevalence_dropped(old, artifact)
    summary = "; ".join([*changes, f"threshold rule {rule}"])
    return _reported(artifact, summary, findings), [*of_table, *findings]


def _with_rows_of(
    table: Table, artifact: Artifact, rule: Rule, runner: Runner, target: str | None
) -> Artifact:
    """Put a table's log-odds in the place of all those that the model keeps."""
    roles = find_roles(artifact, table, target)
    rows, findings = score_labelled(artifact, table, roles, rule, runner)
    log_odds, model = rows.log_odds, artifact.model
    sketch = None
    if log_odds.event.any():
        groups = None if log_odds.group is None else log_odds.group[log_odds.event]
        sketch = RowSketch.of(rows.events, groups)
        profile = model.profile and at_event_rate(model.profile, _event_rate(log_odds))
        model = structs.replace(model, profile=profile)
    roc_auc = estimate_ranking(log_odds)["roc_auc"]
    # A model that was trained elsewhere learns here where its labels are, and how well it ranks.
    roles, record = artifact.roles or roles, artifact.record or TrainingRecord(roc_auc=roc_auc)
    # Drift is why one retunes, so it is no news here.
    findings = [each for each in findings if each.code not in DRIFT_CODES]
    findings += ranking_findings(record.roc_auc, roc_auc, "on the rows given to retune")
    return Artifact(
        model, None, log_odds, roles, record, tuning=TuningRecord(sketch, tuple(findings))
    )


def _calibrated(artifact: Artifact, method: str | None, prevalence: float | None) -> Artifact:
    """Refit the calibration, shift it to an event rate, and weigh the rows to that rate."""
    model, rows, test = artifact.model, artifact.held_out, artifact.test
    assert rows is not None
    calibration = model.calibration if method is None else fit_calibration(rows, method)
    if prevalence is not None:
        rate = _event_rate(rows)
        if not 0 < rate < 1:
            raise DataError("prevalence: the rows need both events and non-events. Give more.")
        factors = prevalence / rate, (1 - prevalence) / (1 - rate)
        rows, test = _reweighted(rows, *factors), test and _reweighted(test, *factors)
        calibration = calibration.shifted(math.log(prevalence_factor(rate, prevalence)))
        profile = model.profile and at_event_rate(model.profile, prevalence)
        model = structs.replace(model, profile=profile)
    prevalence = prevalence or artifact.prevalence
    if prevalence and calibration.method == "none":  # nothing else has set the level
        calibration = fit_level(rows)
    model = structs.replace(model, calibration=calibration)
    return structs.replace(artifact, model=model, held_out=rows, test=test, prevalence=prevalence)


def _decided(artifact: Artifact, rule: Rule, fallback: bool) -> tuple[Artifact, list[Finding]]:
    model, rows, design_effects = (
        artifact.model,
        artifact.held_out,
        artifact.model.decision.design_effects,
    )
    assert rows is not None
    scored = rows.with_score(model.calibration.apply(rows.score))
    if _lacks_costs(rule, rows):
        decision, flagged = Decision(str(rule), None, design_effects=design_effects), None
        findings = [_costs_unseen(rule)]
    else:
        decision, findings = decide(
            rule, scored, fallback=fallback, log_odds=rows.score, design_effects=design_effects
        )
        flagged = decision.flag(scored.score, scored.cost_fp, scored.cost_fn)
    profile = model.profile and rescored(model.profile, scored, flagged)
    model = structs.replace(model, decision=decision, profile=profile)
    return structs.replace(artifact, model=model), findings


def _reported(artifact: Artifact, changes: str, findings: list[Finding]) -> Artifact:
    """Note the changes, and measure the model on its test rows or else on those that tuned it."""
    model, rows, record = artifact.model, artifact.held_out, artifact.record or TrainingRecord()
    assert rows is not None
    history = ", then ".join(filter(None, (record.origin.get("retuned"), changes)))
    origin = record.origin | {"calibration": model.calibration.method, "retuned": history}
    record, evidence = structs.replace(record, origin=origin), None
    if not _lacks_costs(parse_rule(model.decision.rule), rows):
        judged = artifact.test or rows
        basis: Basis = "test" if artifact.test else "given" if artifact.tuning else "out-of-fold"
        message = f"The model was retuned ({changes}). {_SOURCES[basis]}"
        if artifact.roles and artifact.roles.group and judged.group is None:
            message += " The groups were not kept, so the intervals may be too narrow."
        of_rows = artifact.tuning.findings if artifact.tuning else ()
        evidence = measure(
            model,
            judged,
            record,
            [*of_rows, *findings, Finding("retuned", "info", message)],
            subject="own report",
            basis=basis,
            chose_threshold=basis != "test",
        )
    return structs.replace(artifact, evidence=evidence, held_out=rows.pooled(), record=record)


def _lacks_costs(rule: Rule, rows: Scored) -> bool:
    return bool(rule.cost_columns) and rows.cost_fp is None


def _event_rate(rows: Scored) -> float:
    return float(np.average(rows.event, weights=rows.weights))


def _reweighted(rows: Scored, of_events: float, of_others: float) -> Scored:
    factor = np.where(rows.event, of_events, of_others)
    squared = None if rows.count is None else rows.squared_weights * factor**2
    return structs.replace(rows, weight=rows.weights * factor, weight_squared=squared)


def _prevalence_dropped(old: Artifact, new: Artifact) -> list[Finding]:
    """Warn where new rows have moved the probabilities away from an event rate that was set."""
    rows = new.held_out
    if old.prevalence is None or new.prevalence is not None or rows is None:
        return []
    mean = float(np.average(new.model.calibration.apply(rows.score), weights=rows.weights))
    if 1 / _SAME_LEVEL < mean / old.prevalence < _SAME_LEVEL:
        return []
    message = (
        f"The probabilities were set to an event rate of {percentage(old.prevalence)}, and on "
        f"these rows they now average {percentage(mean)}. If the rows are not a fair sample of "
        "those to be scored, give prevalence (--prevalence) again."
    )
    return [Finding("prevalence-dropped", "warning", message)]


def _without_rows(artifact: Artifact, rule: Rule, recalibrates: bool) -> Artifact:
    if recalibrates or rule.is_fitted:
        raise UsageError(
            "This model was trained elsewhere and has seen no labelled rows, so only a number or "
            "costs can be set. Give retune labelled data that the model was not trained on."
        )
    decision = Decision(str(rule), stated_threshold(rule))
    return structs.replace(artifact, model=structs.replace(artifact.model, decision=decision))


def _costs_unseen(rule: Rule) -> Finding:
    message = (
        f"A model keeps no costs, so under {rule} the new one has no report, and nothing has "
        "checked that the cost is known before the outcome. Give retune labelled data for both."
    )
    return Finding("costs-unseen", "warning", message)


def _voided(old: Decision, new: Decision, moved: bool) -> list[Finding]:
    promise = old.promise
    if promise is None:
        return []
    if moved and promise.name == "min_precision":
        message = f"Precision depends on the event rate, so the earlier promise {promise} is void."
        if new.promise is not None:
            message += (
                f" The threshold was chosen again, for {new.promise}. That holds only if the "
                "event rate is all that has changed: check it on labelled rows."
            )
        return [Finding("promise-void", "warning", message)]
    if new.promise != promise:
        message = f"The earlier promise {promise} no longer applies to this model."
        return [Finding("promise-void", "info", message)]
    return []
