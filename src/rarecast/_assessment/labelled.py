"""Scoring a labelled table with a finished model, and checking the rows on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._assessment.fair_rows import unfair_row_findings
from rarecast._assessment.roles import (
    absent_block_findings,
    final_label_findings,
    find_roles,
    maturity_of,
)
from rarecast._core.arrays import Floats
from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._core.hashing import Hashes, draw
from rarecast._core.runner import Progress, Runner, silent
from rarecast._dataset.checks.exposure import far_value_findings
from rarecast._dataset.checks.labels import label_findings
from rarecast._drift.findings import drift_findings
from rarecast._drift.input_issues import InputIssues
from rarecast._drift.reference import DriftCounts, drift_counts
from rarecast._evaluation.overlap import with_counts
from rarecast._findings.labels import UNLABELLED_LEFT_OUT
from rarecast._findings.traits import RAISED_BY_SCORING
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._model.model import FrozenModel
from rarecast._policies.policy import Setting
from rarecast._policies.registry import policy_for
from rarecast._roles.at_risk import respelt_findings
from rarecast._roles.names import settle_names
from rarecast._rows.blocks import Blocks
from rarecast._rows.bound import BoundTable, Rows
from rarecast._rows.fingerprint import Fingerprint
from rarecast._rows.followed import CensoringPlan
from rarecast._rows.labels import count_labels
from rarecast._rows.maturity import Maturity
from rarecast._rows.observation import Observation, observe
from rarecast._rows.targets import TargetReader, Targets, cost_columns
from rarecast._scan import Collector, scan
from rarecast._scoring.at_risk import RowsAtRisk
from rarecast._scoring.checks import broken_cost_findings, judge_inputs, with_cost_issues
from rarecast._scoring.collectors import (
    LabelledScores,
    LatestScores,
    ScoreAccumulator,
    TimedScores,
    labelling_of,
    single_rows,
    timed_rows,
)
from rarecast._scoring.inputs import unknown_tables, with_history, with_joins
from rarecast._scoring.scorer import EncodedBatch, ModelScorer
from rarecast._scoring.selection import LabelsByRisk, audit_findings
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Table
from rarecast._thresholds.rules import Rule

_CHECKED_ROWS = 60_000  # of the non-events, on which the labels are checked
_Sample = tuple[pl.DataFrame, Targets]


@dataclass(frozen=True)
class ScoredTable:
    """A labelled table's scores, and the findings from reading and scoring it."""

    scores: LabelledScores
    events: Hashes  # a hash of each event's inputs
    roles: Roles
    read_findings: list[Finding]  # the findings that are also raised as Python warnings
    findings: list[Finding]  # with any refusal of the rows, for the caller to enforce
    fingerprint: str | None
    blocks: Blocks | None
    # The log-odds to calibrate on, and a sample of them with times: see ``for_fitting``.
    fitting: Scored
    timed: TimedScores | None
    maturity: Maturity | None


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
    chooses_threshold: bool = False,
    rows_in_all: int = 0,
    other_models: Sequence[FrozenModel] = (),
    for_fitting: bool = False,
    observed: Observation | None = None,
) -> ScoredTable:
    """Score every row whose label is known. ``rule`` is the one to be measured.

    Where several tables' scores will be joined, ``rows_in_all`` is their total number of rows, so
    that either all the tables' scores are pooled or none are. Any ``other_models`` will score the
    same rows: they share this model's history table, and need each row's score kept. With
    ``for_fitting``, late or blocked labels are also read as training reads them, in a second pass.
    ``observed`` is given for a part of a table.
    """
    is_own_history = history is table
    table = with_joins(artifact.model, table, runner)
    history = table if is_own_history else history
    model, roles = artifact.model, find_roles(artifact, table, target, weight, group)
    if group and roles.group:
        [grouping], _ = settle_names(table, [], runner, [roles.group])
        roles = structs.replace(roles, group=grouping)
    uses_history = any(candidate.history for candidate in (model, *other_models))
    if model.history or not uses_history:
        table = with_history(model, table, history, runner, progress, roles.target.name)
    scorer, by = ModelScorer.of(model, table), by and table.find(by)
    dates = _dating_columns(artifact, table, scorer)
    if observed is None:
        maturity = maturity_of(roles, roles.time, table, history if uses_history else None, runner)
        observed = observe(
            table, roles, model.classes, maturity, runner, time=next(iter(dates), None)
        )
    costs = cost_columns(table, rule, runner, scorer.columns)
    of_fit = TargetReader(roles, model.classes, costs, observed.maturity, blocks=observed.blocks)
    reader = of_fit.judging()
    counts = count_labels(table, roles, runner, reader.maturity)
    time = dates[0] if artifact.time and dates else None
    plan = CensoringPlan.of(roles, counts.rows, time, by, scorer.columns)
    bound = BoundTable(table.name, counts.parts, reader, runner, progress, False, censoring=plan)
    read = [*reader.columns, *scorer.columns]
    policy = policy_for(rule, Setting(table, read, artifact.time, model.name_columns, runner))
    read += [*policy.columns, *dates]

    singles = single_rows(by) if by or other_models or rule.ranks_by_saving else None
    decided = None if chooses_threshold else model
    pooled = ScoreAccumulator.of(rows_in_all or counts.rows, reader, decided).collector()
    issues = Collector(partial(_input_issues, model, rule), partial(reduce, add))
    events = Collector(partial(_event_cells, model), np.concatenate)
    keep_rate = min(1.0, _CHECKED_ROWS / max(counts.rows, 1))
    checked = [*scorer.columns[: model.own_inputs], *dates]
    sample = Collector(partial(_sample, checked, keep_rate), _joined, dates)
    tally = policy.collector()
    fingerprint = Fingerprint.collector(bound, read) if with_fingerprint else None
    timed = timed_rows(time, counts.rows) if time and not plan else None
    at_risk = RowsAtRisk.collector(roles, rows_in_all or counts.rows)
    collectors = singles or pooled, issues, events, sample, tally, fingerprint, timed, at_risk
    results = scan(bound.scored(scorer), *collectors, stage="Scoring")

    scores = results.get(singles) or LabelledScores(results[pooled])
    fitting, timed_scores = scores.log_odds, results.get(timed)
    latest = LatestScores.of(*timed_scores) if timed_scores else None
    if for_fitting and reader.adjusts_labels:
        again = scan(replace(bound, reader=of_fit).scored(scorer), pooled, timed, stage="Scoring")
        fitting, timed_scores = again[pooled], again.get(timed)
    ignored = ignored_types(table, [*read, *scorer.read_columns], [by] if by else [])
    ignored += unknown_tables([model, *other_models], table)
    cells, targets = results[sample]
    of_events, drift = cells.filter(targets.event), results[issues].drift
    labelling = labelling_of(reader, rule)
    if counts.has_gaps or reader.blocks:  # the labelled rows alone need not be like training's
        drift, are_chosen = _of_every_row(bound, scorer, dates, cells)
        if are_chosen and UNLABELLED_LEFT_OUT.code not in table.allow:
            share = labelling.hidden_share + (
                counts.unlabelled_share or counts.unreported / counts.rows
            )
            labelling = structs.replace(labelling, hidden_share=share)
    hashes = with_counts(
        model.schema.row_hashes(results[events]), targets.take(targets.event).count
    )
    findings = [
        *ignored,
        *scorer.findings,
        *table.findings,
        *counts.findings,
        *judge_inputs(model, results[issues].without_examples(), table.allow),
        *broken_cost_findings(model, _costs_by_time(rule, cells, targets, dates)),
        *drift_findings(model.reference if check_drift else None, drift),
        *observed.findings,
        *absent_block_findings(artifact, table),
        *audit_findings(bound, scorer),
        *final_label_findings(artifact, roles),
        *far_value_findings(table.name, targets, np.where(targets.event, 1, 1 / keep_rate), roles),
        *unfair_row_findings(artifact, roles, scores.log_odds, hashes, results[events], of_events),
        *label_findings(
            cells, targets, keep_rate, roles, dates, counts.unlabelled, (bound, checked)
        ),
    ]
    if follow_up := roles.follow_up:
        place = f'{table.name}, column "{roles.target.name}"'
        findings += respelt_findings(counts.labels, model.classes, follow_up.competing, place)
    history_findings = RAISED_BY_SCORING.among(table.findings)
    return ScoredTable(
        replace(
            scores,
            tally=results.get(tally),
            latest=latest,
            unlabelled_share=counts.unlabelled_share,
            labelling=labelling,
            at_risk=results.get(at_risk),
        ),
        hashes,
        roles,
        [*ignored, *history_findings, *results[issues].reading],
        findings,
        str(results[fingerprint]) if fingerprint else None,
        reader.blocks,
        fitting,
        timed_scores,
        reader.maturity,
    )


def _input_issues(model: FrozenModel, rule: Rule, rows: EncodedBatch) -> InputIssues:
    """Return the issues of the rows' inputs and costs, and how the rows differ from training's."""
    scored = rows.scored
    costs = rule.by_column(scored.cost_cells)
    issues, _ = with_cost_issues(model, rows.encoded.issues, costs, rows.batch, 0)
    return structs.replace(issues, drift=_drift(model, rule, rows).drift)


def _costs_by_time(
    rule: Rule, cells: pl.DataFrame, targets: Targets, dates: Sequence[Column]
) -> dict[str, Floats]:
    """Return the sampled rows' costs in the order of their times, or else of the table."""
    order = cells[dates[0].name].to_numpy().argsort(kind="stable") if dates else slice(None)
    return {name: costs[order] for name, costs in rule.by_column(targets.cost_cells).items()}


def _drift(model: FrozenModel, rule: Rule, rows: EncodedBatch) -> InputIssues:
    if model.reference is None:
        return InputIssues()
    scored, has_own_costs = rows.scored, rule.cost_columns == model.decision.parsed.cost_columns
    flagged = model.decision.alerts(
        scored if has_own_costs else structs.replace(scored, cost_cells=None)
    )
    return InputIssues(
        drift=drift_counts(model.reference, rows.encoded.inputs, rows.probability, flagged)
    )


def _of_every_row(
    bound: BoundTable, scorer: ModelScorer, dates: Sequence[Column], labelled: pl.DataFrame
) -> tuple[DriftCounts | None, bool]:
    """Score all the rows. Return the drift, and whether risk decided which have labels."""
    time = dates[0] if dates and not dates[0].unit else None
    times = labelled[time.name].drop_nulls().to_physical().to_numpy() if time else np.empty(0)
    until = float(times.max()) if len(times) else np.inf
    by_risk = LabelsByRisk.collector(bound.reader, time, until)
    drift = Collector(
        partial(_drift, scorer.model, scorer.model.decision.parsed), partial(reduce, add)
    )
    results = scan(replace(bound, skips_rows=False).scored(scorer), by_risk, drift, stage="Scoring")
    return results[drift].drift, results[by_risk].are_chosen


def _event_cells(model: FrozenModel, rows: EncodedBatch) -> Floats:
    return model.own_cells(rows.encoded.frame, rows.encoded.inputs, rows.targets.event)


def _sample(columns: Sequence[Column], keep_rate: float, rows: Rows) -> _Sample:
    """Return the events, and some of the non-events."""
    targets, frame = rows.targets, rows.batch.frame
    kept = np.flatnonzero(targets.event | (draw(0, "checks", targets.position) < keep_rate))
    return pl.DataFrame({c.name: frame[c.name].gather(kept) for c in columns}), targets.take(kept)


def _joined(samples: Sequence[_Sample]) -> _Sample:
    frames, targets = zip(*samples, strict=True)
    return pl.concat(frames), Targets.concatenate(targets)


def _dating_columns(artifact: Artifact, table: Table, scorer: ModelScorer) -> list[Column]:
    """Return the column along which the latest labels may be unfinished: the time, or a date."""
    if (time := artifact.time) is None:
        return [column for column in scorer.columns if column.kind == "date"][:1]
    return [Setting(table, scorer.columns).find(time)] if table.has(time.name) else []
