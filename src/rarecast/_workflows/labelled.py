"""Judging a finished model on a labelled table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding, warn_of
from rarecast._core.hashing import Hashes, hash_rows
from rarecast._core.runner import Progress, Runner, Threads, silent
from rarecast._dataset.scan import LabelledTable, count_table_labels
from rarecast._dataset.targets import TargetReader, Targets, cost_columns
from rarecast._drift.input_issues import InputIssues
from rarecast._drift.reference import drift_counts
from rarecast._evaluation.monitoring import SUPERSEDED_CODES, calibration_findings, ranking_findings
from rarecast._evaluation.overlap import RowSketch
from rarecast._evaluation.results import Evidence
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact, Roles, TrainingRecord
from rarecast._model.model import Pipeline
from rarecast._scoring.job import Job, Run, probability_job
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Batch, Table
from rarecast._thresholds.choose import decide
from rarecast._thresholds.rules import Rule, parse_rule
from rarecast._training.out_of_fold import ScoreAccumulator
from rarecast._workflows.evidence import measure

_SERIAL = Threads()


@dataclass(frozen=True)
class Labelled:
    """A table's log-odds, with what was noticed on the way."""

    log_odds: Scored
    events: Hashes  # of their inputs
    segments: pl.Series | None
    issues: InputIssues

    def on_reading(self, findings: Sequence[Finding]) -> list[Finding]:
        """Pick the findings on how the table was read, which a program must hear of."""
        return [f for f in findings if f in self.issues.reading or f.code == "option-ignored"]


def assess(
    artifact: Artifact,
    table: Table,
    *,
    runner: Runner = _SERIAL,
    progress: Progress = silent,
    target: str | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    threshold: str | float | None = None,
    by: str | None = None,
    **settings: Any,
) -> Evidence:
    """Measure the model, under its own threshold or another rule, and check that it still holds."""
    model, record = artifact.model, artifact.record or TrainingRecord()
    rule = parse_rule(model.decision.rule if threshold is None else threshold)
    roles = find_roles(artifact, table, target, sample_weight, groups)
    rows, findings = score_labelled(artifact, table, roles, rule, runner, progress, by)
    warn_of(rows.on_reading(findings), depth=2)
    findings += seen_findings(artifact.tuning.events if artifact.tuning else None, rows, "tuned on")
    if threshold is not None:
        scored = rows.log_odds.with_score(model.calibration.apply(rows.log_odds.score))
        decision, on_rule = decide(rule, scored, log_odds=rows.log_odds.score)
        model, findings = structs.replace(model, decision=decision), [*findings, *on_rule]
    evidence = measure(
        model,
        rows.log_odds,
        record,
        findings,
        subject="model",
        basis="given",
        chose_threshold=threshold is not None,
        by=rows.segments,
        **settings,
    )
    fitted_on = artifact.held_out.events if artifact.held_out else 0
    return structs.replace(
        evidence,
        findings=(
            *ranking_findings(record.roc_auc, evidence.find("roc_auc"), "on these rows"),
            *calibration_findings(evidence, fitted_on),
            *(each for each in evidence.findings if each.code not in SUPERSEDED_CODES),
        ),
        segment_column=by and table.find(by),
        origin={"data": table.name, "target": roles.target.name},
    )


def seen_findings(sketch: RowSketch | None, rows: Labelled, use: str) -> list[Finding]:
    """Warn where some of the events are among those that the model was trained or tuned on."""
    if sketch is None or not (share := sketch.share_seen(rows.events)):
        return []
    message = (
        f"About {share:.0%} of these events are rows that the model was {use}, so it will look "
        "better on them than it is. Give only rows that it has not seen."
    )
    return [Finding("seen-rows", "warning", message)]


def find_roles(
    artifact: Artifact,
    table: Table,
    target: str | None = None,
    weight: str | None = None,
    group: str | None = None,
) -> Roles:
    """Use the columns named, or else those that had the role in training, if the table has them."""

    def inherited(column: Column | None) -> Column | None:
        try:
            return column and structs.replace(column, name=table.find(column.name))
        except DataError:
            return None

    if artifact.roles:
        old = artifact.roles
    else:
        features = {
            column.name for column in probability_job(Pipeline(artifact.model), table).columns
        }
        others = [target] if target else [name for name in table.columns if name not in features]
        if len(others) != 1:
            raise DataError(
                f"{table.name}: the model was trained elsewhere and does not know which column "
                "holds the labels. Name it with target (--target)."
            )
        old = Roles(Column(others[0], "category"))
    return Roles(
        Column(table.find(target or old.target.name), "category"),
        Column(table.find(weight), "number") if weight else inherited(old.weight),
        Column(table.find(group), "category") if group else inherited(old.group),
    )


def score_labelled(
    artifact: Artifact,
    table: Table,
    roles: Roles,
    rule: Rule,
    runner: Runner,
    progress: Progress = silent,
    by: str | None = None,
) -> tuple[Labelled, list[Finding]]:
    """Score every labelled row."""
    model = artifact.model
    label_counts = count_table_labels(table, roles.target, runner)
    reader = TargetReader(roles, model.classes, cost_columns(table, rule, runner))
    source = LabelledTable(table.name, label_counts.parts, reader, runner, progress)
    job, by = probability_job(Pipeline(model), table), by and table.find(by)
    accumulator = ScoreAccumulator.of(0 if by else label_counts.rows, reader, model)
    summarise = partial(_score_batch, job, accumulator, by)
    raw = [by] if by else []
    rows = source.scan(
        "Scoring", job.columns, summarise, partial(_merge, accumulator), raw=raw, strict=False
    )
    findings = [
        *ignored_types(table, [*reader.columns, *job.columns], raw),
        *table.findings,
        *label_counts.findings(roles.target.name),
        *rows.issues.findings(model),
        *seen_findings(artifact.record.events if artifact.record else None, rows, "trained on"),
    ]
    if artifact.roles and artifact.roles.weight and not roles.weight:
        message = (
            f'The model was trained with the weights in "{artifact.roles.weight.name}", which this '
            "table lacks, so each row counts once. Add the column if these rows were sampled too."
        )
        findings.append(Finding("weights-absent", "warning", message))
    return rows, findings


def _score_batch(
    job: Job, accumulator: ScoreAccumulator, by: str | None, targets: Targets, batch: Batch
) -> Labelled:
    model = job.pipeline.model
    _, inputs, issues = job.encode(Run(batch, 0, batch.rows))
    log_odds = job.pipeline.log_odds(inputs)
    if model.profile and (model.decision.threshold is not None or targets.cost_fp is not None):
        probability = model.calibration.apply(log_odds)
        flagged = model.decision.flag(probability, targets.cost_fp, targets.cost_fn)
        drift = drift_counts(model.profile, inputs, probability, flagged)
        issues = structs.replace(issues, drift=drift)
    events, segments = hash_rows(inputs[targets.event]), batch.raw[by] if by else None
    return Labelled(accumulator.gather(targets, log_odds), events, segments, issues)


def _merge(accumulator: ScoreAccumulator, parts: Sequence[Labelled]) -> Labelled:
    segments = [part.segments for part in parts if part.segments is not None]
    return Labelled(
        accumulator.merge([part.log_odds for part in parts]),
        np.concatenate([part.events for part in parts]),
        pl.concat(segments) if segments else None,
        reduce(add, (part.issues for part in parts)),
    )
