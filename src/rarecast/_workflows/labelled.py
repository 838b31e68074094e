"""Scoring a labelled table with a finished model: a step of evaluate, retune and compare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Ints
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.hashing import Hashes, draw
from rarecast._core.odds import logit
from rarecast._core.refusals import refusal
from rarecast._core.runner import Progress, Runner, silent
from rarecast._core.text import percentage
from rarecast._core.time.duration import Duration
from rarecast._dataset.checks.labels import label_findings
from rarecast._dataset.maturity import Maturity
from rarecast._dataset.scan import LabelledTable, count_table_labels
from rarecast._dataset.targets import TargetReader, Targets, cost_columns
from rarecast._drift.findings import drift_findings
from rarecast._drift.input_issues import InputIssues
from rarecast._drift.reference import drift_counts
from rarecast._evaluation.overlap import RowSketch
from rarecast._evaluation.queue import QueueTally
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._model.model import FrozenModel
from rarecast._roles.names import settle_names, settled_queue
from rarecast._roles.times import time_range
from rarecast._scoring.checks import judge_inputs
from rarecast._scoring.job import Job, RowRange, category_code_findings, probability_job
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Batch, Table
from rarecast._thresholds.queue_columns import QueueColumns
from rarecast._thresholds.rules import Rule
from rarecast._training.out_of_fold import ScoreAccumulator
from rarecast._workflows.scoring_input import with_history

_SEEN_BY_CHANCE = 1e-6  # the chance that new rows are refused as seen
_SAMPLED_ODDS_RATIO, _SAMPLED_LIKELIHOOD_RATIO = 2, 1000
_MANY_COPIES = 0.2  # a share of the events
_MIN_ALERTS = 30
_CHECKED_ROWS = 60_000
# Shares of the rows: flagged now, flagged in training, and taken as alerts with no threshold.
_NEARLY_ALL, _MOST_ALERTS, _QUEUED = 0.97, 0.7, 0.15
_RAISED_AS_WARNINGS = (
    "unreadable-value",
    "option-ignored",
)


@dataclass(frozen=True)
class LabelledScores:
    """A labelled table's log-odds, and the findings from reading and scoring it."""

    log_odds: Scored
    events: Hashes  # a hash of each event's inputs
    segments: pl.Series | None
    roles: Roles
    read_findings: list[Finding]  # the findings that are also raised as Python warnings
    findings: list[Finding]  # with any refusal of the rows, for the caller to enforce
    queue: QueueTally | None  # under a queue rule
    positions: Ints | None  # of the rows in the table, where there are segments or other models
    fingerprint: str | None = None


def score_labelled(
    artifact: Artifact,
    table: Table,
    rule: Rule,
    runner: Runner,
    progress: Progress = silent,
    *,
    history: Table | None = None,
    target: str | None = None,
    weight: str | None = None,
    group: str | None = None,
    by: str | None = None,
    check_drift: bool = True,
    with_fingerprint: bool = False,
    rows_in_all: int = 0,
    other_models: Sequence[FrozenModel] = (),
) -> LabelledScores:
    """Score every row whose label is known. ``rule`` says which costs to read, or queue to run.

    Where several tables' scores will be joined, ``rows_in_all`` has them all pooled or none.
    Any ``other_models`` score the same rows. They share its history, and need each row kept.
    """
    model, roles = artifact.model, _find_roles(artifact, table, target, weight, group)
    if group and roles.group:
        [grouping], _ = settle_names(table, [], runner, [roles.group])
        roles = structs.replace(roles, group=grouping)
    uses_history = any(each.history for each in (model, *other_models))
    if model.history or not uses_history:
        table = with_history(model, table, history, runner, progress, roles.target.name)
    maturity = _maturity(roles, [table, history] if uses_history and history else [table], runner)
    label_counts = count_table_labels(table, roles.target, runner, maturity)
    costs = cost_columns(table, rule, runner)
    reader = TargetReader(roles, model.classes, costs, maturity)
    labelled = LabelledTable(table.name, label_counts.parts, reader, runner, progress)
    job, by = probability_job(model, table), by and table.find(by)
    queue, columns = None, [*reader.columns, *job.columns]
    if rule.is_queue:
        queue = QueueColumns.of(rule, time_column(artifact), table.find, columns)
        columns += queue.columns
        queue = settled_queue(queue, table, model.name_columns, runner)
    dated = _dating_column(artifact, table, job)
    dates = [dated] if dated else []
    columns += [column for column in dates if column not in columns]
    accumulator = ScoreAccumulator.of(
        0 if by or other_models else rows_in_all or label_counts.rows,
        reader,
        None if model.decision.queue else model,
    )
    keep_rate = min(1.0, _CHECKED_ROWS / max(label_counts.rows, 1))
    checked = [*job.columns[: model.own_inputs], *dates]
    sample = partial(_sample, list(dict.fromkeys(column.name for column in checked)), keep_rate)
    summarise = partial(
        _score_batch,
        job,
        accumulator,
        queue,
        sample,
        by,
        bool(by or other_models),
        rule,
    )
    raw = [by] if by else []
    fingerprint = labelled.empty_fingerprint(columns) if with_fingerprint else None
    rows = labelled.scan(
        "Scoring",
        columns,
        summarise,
        partial(_merge, accumulator),
        raw=raw,
        strict=False,
        fingerprint=fingerprint,
    )
    ignored = ignored_types(table, [*columns, *job.read_columns], raw)
    findings = [
        *ignored,
        *category_code_findings(model, table),
        *table.findings,
        *label_counts.findings,
        *judge_inputs(model, rows.issues.without_examples(), table.allow),
        *drift_findings(model.reference if check_drift else None, rows.issues.drift),
        *seen_findings(artifact.record.events, rows.events, "trained on"),
        *weight_findings(artifact, roles, rows.log_odds),
        *_over_sampled(artifact, rows),
        *_alerts_only_findings(artifact, rows.log_odds),
        *label_findings(
            rows.sample[0], rows.sample[1], keep_rate, roles, dates, label_counts.unlabelled
        ),
    ]
    of_history = (each for each in table.findings if each.code in _RAISED_AS_WARNINGS)
    read_findings = [*ignored, *of_history, *rows.issues.reading]
    return LabelledScores(
        rows.log_odds,
        rows.events,
        rows.segments,
        roles,
        read_findings,
        findings,
        rows.queue,
        rows.positions,
        str(fingerprint) if fingerprint else None,
    )


def time_column(artifact: Artifact) -> Column | None:
    """Return the column that a queue's duration would be measured on."""
    return artifact.model.decision.time or (artifact.roles.time if artifact.roles else None)


def _dating_column(artifact: Artifact, table: Table, job: Job) -> Column | None:
    """Return the column along which the latest labels may be unfinished: the time, or a date."""
    if (time := time_column(artifact)) is None:
        return next((column for column in job.columns if column.kind == "date"), None)
    if not table.has(time.name):
        return None
    read = {table.find(column.name): column for column in job.columns}
    return read.get(table.find(time.name), structs.replace(time, name=table.find(time.name)))


def _alerts_only_findings(artifact: Artifact, rows: Scored) -> list[Finding]:
    """Refuse rows that were labelled because the model flagged them, or ranked them high."""
    model, usual = artifact.model, artifact.held_out
    if usual is None or rows.rows < _MIN_ALERTS or rows.event.all():
        return []
    if model.decision.threshold is None:
        cut = np.quantile(usual.score, 1 - _QUEUED, weights=usual.weights, method="inverted_cdf")
        are_high, were_high = (each.score > cut for each in (rows, usual))
    else:
        are_high, were_high = (
            model.decision.flag(model.calibration.apply(each.score)) for each in (rows, usual)
        )
    now = np.average(are_high, weights=rows.weights)
    before = np.average(were_high, weights=usual.weights)
    if now < _NEARLY_ALL or before > _MOST_ALERTS:
        return []
    message = (
        f"{now:.0%} of these rows score as high as only {before:.0%} of the training rows did, as "
        "if only alerts had been labelled. They say nothing of the events that are missed, so "
        "recall and thresholds would be wrong. Give all the rows of some period, or a random "
        "sample of them."
    )
    return [refusal("unlabelled-rows", message)]


def _maturity(roles: Roles, tables: Sequence[Table], runner: Runner) -> Maturity | None:
    """Return the model's label delay, on a table and on any history after it."""
    if not roles.label_delay or roles.time is None:
        return None
    ranges = (time_range(table, roles.time, runner) for table in tables)
    return Maturity(roles.time, Duration(roles.label_delay), *ranges)


def seen_findings(sketch: RowSketch | None, events: Hashes, use: str) -> list[Finding]:
    """Refuse a table where many of the events are ones that the model was trained or tuned on."""
    if sketch is None or not (share := sketch.share_seen(events, _SEEN_BY_CHANCE)):
        return []
    message = (
        f"About {share:.0%} of these events are rows that the model was {use}, so it will look "
        "better on them than it is. Give only rows that it has not seen. Its own report has "
        "figures for the rows of training, and retune needs no data to set another rule on those."
    )
    return [refusal("seen-rows", message)]


def _over_sampled(artifact: Artifact, rows: "_Summary") -> list[Finding]:
    """Refuse events that are copies, unlike those of training, if that explains a higher rate."""
    sketch, count = artifact.record.events, len(rows.events)
    if not (sketch and artifact.held_out and count) or sketch.repeated >= _MANY_COPIES:
        return []
    share = 1 - len(np.unique(rows.events)) / count
    rise = event_rate(rows.log_odds) / event_rate(artifact.held_out)
    if share < 2 * _MANY_COPIES or rise**2 * (1 - share) < 1:
        return []
    message = (
        f"{share:.0%} of the events are copies of another event, and the event rate is {rise:.1f} "
        "times that of the model. If the events were over-sampled, every figure would be "
        "wrong: give the table as it was before."
    )
    return [refusal("duplicate-rows", message)]


def event_rate(rows: Scored) -> float:
    """Return the weighted share of the events."""
    return float(np.average(rows.event, weights=rows.weights))


def weight_findings(artifact: Artifact, roles: Roles, rows: Scored | None) -> list[Finding]:
    """Note that rows lack the weights of training. Refuse them if they look sampled too."""
    if not (artifact.roles and artifact.roles.weight) or roles.weight:
        return []
    message = (
        f'The model was trained with the weights in "{artifact.roles.weight.name}", which this '
        "table lacks, so each row counts once."
    )
    if (
        rows
        and artifact.held_out
        and _look_sampled(rows, sampled_rate(artifact), artifact.held_out)
    ):
        message += (
            f" But its event rate of {percentage(rows.events / rows.rows)} is like that of the "
            "training rows before weighting, so these rows seem to be sampled too. Add the column."
        )
        return [refusal("weights-absent", message)]
    return [Finding("weights-absent", "info", f"{message} Add it if these rows were sampled too.")]


def sampled_rate(artifact: Artifact) -> float | None:
    """Return the event rate of the training rows before weighting, if they had weights."""
    rows = artifact.held_out
    if artifact.record.sampled_rate or not (rows and artifact.roles and artifact.roles.weight):
        return artifact.record.sampled_rate
    return rows.events / rows.rows


def _look_sampled(rows: Scored, unweighted: float | None, training: Scored) -> bool:
    """Say whether the rows' event rate is far likelier to be training's unweighted one."""
    rates = np.array([unweighted or event_rate(training), event_rate(training)])
    likelihoods = rows.events * np.log(rates) + (rows.rows - rows.events) * np.log1p(-rates)
    are_apart = abs(np.subtract(*logit(rates))) >= np.log(_SAMPLED_ODDS_RATIO)
    return bool(are_apart and np.subtract(*likelihoods) >= np.log(_SAMPLED_LIKELIHOOD_RATIO))


def _find_roles(
    artifact: Artifact,
    table: Table,
    target: str | None,
    weight: str | None,
    group: str | None,
) -> Roles:
    """Use the columns named, or else those that had the role in training, if the table has them."""
    if artifact.roles:
        old = artifact.roles
    else:
        features = {column.name for column in probability_job(artifact.model, table).columns}
        others = [target] if target else [name for name in table.columns if name not in features]
        if len(others) != 1:
            raise DataError(
                f"{table.name}: the model was trained elsewhere and does not know which column "
                "holds the labels. Name it with target (--target)."
            )
        old = Roles(Column(others[0], "category"))
    roles = inherited_roles(old, table)
    return structs.replace(
        roles,
        target=Column(table.find(target or old.target.name), "category"),
        weight=Column(table.find(weight), "number") if weight else roles.weight,
        group=Column(table.find(group), "category") if group else roles.group,
    )


def inherited_roles(old: Roles, table: Table) -> Roles:
    """Keep the roles of training that the table has columns for, under its own spellings."""

    def inherited(column: Column | None) -> Column | None:
        if column is None or not table.has(column.name):
            return None
        return structs.replace(column, name=table.find(column.name))

    return Roles(
        old.target,
        inherited(old.weight),
        inherited(old.group),
        inherited(old.time) if old.label_delay else None,
        inherited(old.entity),
        old.label_delay,
    )


@dataclass(frozen=True)
class _Summary:
    """The scores and input issues of one or more batches."""

    log_odds: Scored
    events: Hashes
    segments: pl.Series | None
    issues: InputIssues
    queue: QueueTally | None
    positions: Ints | None
    sample: tuple[pl.DataFrame, Targets]  # the events and some non-events, to check the labels on


def _score_batch(
    job: Job,
    accumulator: ScoreAccumulator,
    queue: QueueColumns | None,
    sample: Callable[[Targets, Batch], tuple[pl.DataFrame, Targets]],
    by: str | None,
    keeps_positions: bool,
    rule: Rule,
    targets: Targets,
    batch: Batch,
) -> _Summary:
    model = job.model
    frame, inputs, issues, _ = job.encode(RowRange(batch, 0, batch.rows))
    log_odds = model.log_odds(inputs)
    probability, decision = model.calibration.apply(log_odds), model.decision
    can_flag = decision.threshold is not None or targets.cost_fp is not None
    if model.reference and (can_flag or decision.queue):
        flagged = np.zeros(batch.rows, np.bool_)  # a queue has no alert rate to compare
        if not decision.queue:
            flagged = decision.flag(probability, targets.cost_fp, targets.cost_fn)
        drift = drift_counts(model.reference, inputs, probability, flagged)
        issues = structs.replace(issues, drift=drift)
    if of_costs := model.shifted_costs(rule.by_column(targets.cost_fp, targets.cost_fn)):
        issues = structs.replace(issues, shifted=issues.shifted | of_costs)
    events = model.row_hashes(frame, inputs, targets.event)
    segments = batch.raw[by] if by else None
    scored = targets.scored(probability)
    tally = QueueTally.of(queue, batch.frame, targets.position, scored) if queue else None
    return _Summary(
        accumulator.summarise(targets, log_odds),
        events,
        segments,
        issues,
        tally,
        targets.position if keeps_positions else None,
        sample(targets, batch),
    )


def _sample(
    names: Sequence[str], keep_rate: float, targets: Targets, batch: Batch
) -> tuple[pl.DataFrame, Targets]:
    kept = np.flatnonzero(targets.event | (draw(0, "checks", targets.position) < keep_rate))
    return pl.DataFrame([batch.frame[name].gather(kept) for name in names]), targets.take(kept)


def _merge(accumulator: ScoreAccumulator, parts: Sequence[_Summary]) -> _Summary:
    segments = [part.segments for part in parts if part.segments is not None]
    positions = [part.positions for part in parts if part.positions is not None]
    frames, targets = zip(*(part.sample for part in parts), strict=True)
    tallies = [part.queue for part in parts if part.queue]
    return _Summary(
        accumulator.merge([part.log_odds for part in parts]),
        np.concatenate([part.events for part in parts]),
        pl.concat(segments) if segments else None,
        reduce(add, (part.issues for part in parts)),
        QueueTally.merge(tallies) if tallies else None,
        np.concatenate(positions) if positions else None,
        (pl.concat(frames), Targets.concatenate(targets)),
    )
