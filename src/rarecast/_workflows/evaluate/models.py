"""Evaluating a saved model on labelled rows, alone or beside its challengers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from rarecast._assessment.assess import assess, assess_challengers
from rarecast._assessment.fair_rows import seen_findings
from rarecast._assessment.labelled import ScoredTable, score_labelled
from rarecast._assessment.stores import unseen_records
from rarecast._core.column import Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding, about_model
from rarecast._core.runner import Progress, Runner, silent
from rarecast._evaluation.results import Evidence, Provenance
from rarecast._findings.refusals import Allowed, enforce
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._scoring.collectors import LabelledScores
from rarecast._tables.names import listed
from rarecast._tables.table import Table
from rarecast._thresholds.choose import decide, require_floor
from rarecast._thresholds.rules import Rule, ThresholdRule, parse_rule


def evaluate_models(
    artifacts: Mapping[str, Artifact],
    table: Table,
    runner: Runner,
    progress: Progress = silent,
    *,
    history: Table | None = None,
    target: str | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    threshold: ThresholdRule | None = None,
    by: str | None = None,
    **settings: Any,
) -> tuple[Evidence, list[Finding]]:
    """Measure models, each under its own threshold or all under another rule, and check them.

    The first is the baseline. Also return the findings on how the table was read.
    """
    table, history = unseen_records(list(artifacts.values()), table, history, target, runner)
    _check_same_question(artifacts)
    # One set of roles decides which rows count, and how much, for all the models.
    roles = _shared_roles([artifact.roles for artifact in artifacts.values() if artifact.roles])
    decided, scores, findings = {}, dict[str, ScoredTable](), {}
    for name, artifact in artifacts.items():
        rule = parse_rule(artifact.model.decision.rule if threshold is None else threshold)
        try:
            scores[name] = rows = score_labelled(
                structs.replace(artifact, roles=roles),
                table,
                rule,
                runner,
                progress,
                history=history,
                target=target,
                weight=sample_weight,
                group=groups,
                by=by,
                chooses_threshold=threshold is not None,
                other_models=[
                    challenger.model for other, challenger in artifacts.items() if other != name
                ],
            )
            tuned_on = artifact.tuning.events if artifact.tuning else None
            row_findings = [*rows.findings, *seen_findings(tuned_on, rows.events, "tuned on")]
            findings[name] = enforce(row_findings, table.allow)
            decided[name], rule_findings = _decided(
                artifact, rows.scores.log_odds, rule, threshold is not None, table.allow
            )
            findings[name] += rule_findings
        except DataError as error:
            place = f'Model "{name}": ' if len(artifacts) > 1 else ""
            raise DataError(f"{place}{error}", code=error.code) from None
    measured = {name: rows.scores for name, rows in scores.items()}
    settings["chose_threshold"] = threshold is not None
    if len(artifacts) == 1:
        [model_findings] = findings.values()
        evidence = assess(
            decided, measured, model_findings, subject="model", basis="given", **settings
        )
    else:
        _check_same_events(artifacts, measured)
        evidence = assess_challengers(decided, measured, _marked(findings), **settings)
    provenance = Provenance(table.name, next(iter(scores.values())).roles.target.name)
    evidence = structs.replace(evidence, provenance=provenance)
    return evidence, _marked({name: rows.read_findings for name, rows in scores.items()})


def _decided(
    artifact: Artifact, log_odds: Scored, rule: Rule, is_new_rule: bool, allow: Allowed
) -> tuple[Artifact, list[Finding]]:
    """Return the model under the rule, and the findings on that rule."""
    model = artifact.model
    if not is_new_rule:
        return artifact, []
    scored = model.calibration.apply_to(log_odds)
    decision, rule_findings = decide(
        rule, scored, fallback=True, log_odds=log_odds.score, time=artifact.time
    )
    require_floor(rule_findings, allow)
    model = structs.replace(model, decision=decision)
    return structs.replace(artifact, model=model), rule_findings


def _check_same_question(artifacts: Mapping[str, Artifact]) -> None:
    """Refuse models whose probabilities are for different stretches of time."""

    def question(roles: Roles | None) -> str:
        if roles and (follow_up := roles.follow_up):
            competing = f", with {listed(sorted(follow_up.competing))} competing" * bool(
                follow_up.competing
            )
            return f'within {follow_up.horizon:g} of "{follow_up.duration.name}"{competing}'
        return f'within "{roles.exposure.name}"' if roles and roles.exposure else "for no set time"

    (baseline, ours), *others = ((name, question(a.roles)) for name, a in artifacts.items())
    for name, theirs in (pair for pair in others if pair[1] != ours):
        raise UsageError(
            f'Model "{baseline}" gives the risk {ours}, and "{name}" {theirs}, so they cannot be '
            "compared. Train both with the same exposure, or the same duration and horizon."
        )


def _check_same_events(
    artifacts: Mapping[str, Artifact], scores: Mapping[str, LabelledScores]
) -> None:
    baseline, *others = artifacts
    for name in others:
        if not np.array_equal(scores[name].log_odds.event, scores[baseline].log_odds.event):
            ours, theirs = (artifacts[model].model.classes.positive for model in (baseline, name))
            raise UsageError(
                f'Model "{baseline}" takes "{ours}" as the event, and "{name}" takes "{theirs}", '
                "so they cannot be compared. Train both with the same pos_label (--pos-label)."
            )


def _marked(findings: Mapping[str, list[Finding]]) -> list[Finding]:
    """List once the findings that all the models share; mark the rest with their model's name."""
    shared = [
        f
        for f in next(iter(findings.values()))
        if all(f in of_model for of_model in findings.values())
    ]
    specific = (
        about_model(name, findings, (f for f in of_model if f not in shared))
        for name, of_model in findings.items()
    )
    return [*shared, *(finding for marked in specific for finding in marked)]


def _shared_roles(of_models: Sequence[Roles]) -> Roles | None:
    """Take each role from the first model that has it."""
    if not of_models:
        return None
    delayed = next(
        (roles for roles in of_models if roles.label_delay or roles.delays), of_models[0]
    )
    blocking = next((roles.labels for roles in of_models if roles.labels.blocked), delayed.labels)
    return structs.replace(
        of_models[0],
        weight=next((roles.weight for roles in of_models if roles.weight), None),
        group=next((roles.group for roles in of_models if roles.group), None),
        time=delayed.time,
        label_delay=delayed.label_delay,
        labels=structs.replace(blocking, time=delayed.labels.time, lag=delayed.labels.lag),
        delays=delayed.delays,
    )
