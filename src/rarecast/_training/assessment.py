"""Judging a finished model on a labelled table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.columns import Column
from rarecast._core.errors import DataError
from rarecast._core.findings import Finding, warn_of
from rarecast._core.hashing import Hashes, hash_rows
from rarecast._core.progress import Progress, silent
from rarecast._core.runner import Runner, Threads
from rarecast._evaluation.evidence import Evidence
from rarecast._evaluation.monitoring import SUPERSEDED_CODES, calibration_findings, ranking_findings
from rarecast._evaluation.overlap import RowSketch
from rarecast._features.drift import tally
from rarecast._metrics.scored import Scored
from rarecast._scoring.job import Job, Run
from rarecast._scoring.pipeline import Pipeline
from rarecast._scoring.planning import probability_job
from rarecast._scoring.surprises import Surprises
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Batch, Table
from rarecast._thresholds.choose import decide
from rarecast._thresholds.rules import Rule, parse_rule
from rarecast._training.census import take_census
from rarecast._training.measuring import measure
from rarecast._training.outcomes import OutcomeReader, Outcomes, cost_columns
from rarecast._training.passes import Source
from rarecast._training.scores import Gatherer
from rarecast._training.trained import Record, Roles, Trained

_SERIAL = Threads()


@dataclass(frozen=True)
class Labelled:
    """A table's log-odds, with what was noticed on the way."""

    log_odds: Scored
    events: Hashes  # of their inputs
    segments: pl.Series | None
    surprises: Surprises

    def on_reading(self, findings: Sequence[Finding]) -> list[Finding]:
        """Pick the findings on how the table was read, which a program must hear of."""
        return [f for f in findings if f in self.surprises.reading or f.code == "option-ignored"]


def assess(
    trained: Trained,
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
    model, record = trained.model, trained.record or Record()
    rule = parse_rule(model.decision.rule if threshold is None else threshold)
    roles = find_roles(trained, table, target, sample_weight, groups)
    rows, findings = score_labelled(trained, table, roles, rule, runner, progress, by)
    warn_of(rows.on_reading(findings), depth=2)
    findings += seen_findings(trained.tuning.events if trained.tuning else None, rows, "tuned on")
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
    fitted_on = trained.held_out.events if trained.held_out else 0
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
    trained: Trained,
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

    if trained.roles:
        old = trained.roles
    else:
        features = {
            column.name for column in probability_job(Pipeline(trained.model), table).columns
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
    trained: Trained,
    table: Table,
    roles: Roles,
    rule: Rule,
    runner: Runner,
    progress: Progress = silent,
    by: str | None = None,
) -> tuple[Labelled, list[Finding]]:
    """Score every labelled row."""
    model = trained.model
    census = take_census(table, roles.target, runner)
    reader = OutcomeReader(roles, model.classes, cost_columns(table, rule, runner))
    source = Source(table.name, census.parts, reader, runner, progress)
    job, by = probability_job(Pipeline(model), table), by and table.find(by)
    gatherer = Gatherer.of(0 if by else census.rows, reader, model)
    summarise = partial(_score_batch, job, gatherer, by)
    raw = [by] if by else []
    rows = source.scan(
        "Scoring", job.columns, summarise, partial(_merge, gatherer), raw=raw, strict=False
    )
    findings = [
        *ignored_types(table, [*reader.columns, *job.columns], raw),
        *table.findings,
        *census.findings(roles.target.name),
        *rows.surprises.findings(model),
        *seen_findings(trained.record.events if trained.record else None, rows, "trained on"),
    ]
    if trained.roles and trained.roles.weight and not roles.weight:
        message = (
            f'The model was trained with the weights in "{trained.roles.weight.name}", which this '
            "table lacks, so each row counts once. Add the column if these rows were sampled too."
        )
        findings.append(Finding("weights-absent", "warning", message))
    return rows, findings


def _score_batch(
    job: Job, gatherer: Gatherer, by: str | None, outcomes: Outcomes, batch: Batch
) -> Labelled:
    model = job.pipeline.model
    _, inputs, surprises = job.encode(Run(batch, 0, batch.rows))
    log_odds = job.pipeline.log_odds(inputs)
    if model.profile and (model.decision.threshold is not None or outcomes.cost_fp is not None):
        probability = model.calibration.apply(log_odds)
        flagged = model.decision.flag(probability, outcomes.cost_fp, outcomes.cost_fn)
        drift = tally(model.profile, inputs, probability, flagged)
        surprises = structs.replace(surprises, drift=drift)
    events, segments = hash_rows(inputs[outcomes.event]), batch.raw[by] if by else None
    return Labelled(gatherer.gather(outcomes, log_odds), events, segments, surprises)


def _merge(gatherer: Gatherer, parts: Sequence[Labelled]) -> Labelled:
    segments = [part.segments for part in parts if part.segments is not None]
    return Labelled(
        gatherer.merge([part.log_odds for part in parts]),
        np.concatenate([part.events for part in parts]),
        pl.concat(segments) if segments else None,
        reduce(add, (part.surprises for part in parts)),
    )
