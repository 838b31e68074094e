"""Monitor: cut a table into periods, score it, and find what changed and when."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec import structs

from rarecast._assessment.fair_rows import copy_findings, weight_findings
from rarecast._assessment.roles import (
    absent_block_findings,
    final_label_findings,
    inherited_roles,
    maturity_of,
)
from rarecast._assessment.stores import unseen_records
from rarecast._core.column import Column, LabelColumns, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.runner import Progress, Runner, silent
from rarecast._core.text import plural
from rarecast._core.time.duration import Duration, time_in_words
from rarecast._core.time.span import TimeRange
from rarecast._drift.faults import column_counts
from rarecast._drift.findings import unknown_cell_findings
from rarecast._drift.input_issues import InputIssues
from rarecast._evaluation.results import Evidence, Provenance
from rarecast._findings.monitoring import (
    LABELS_NOT_FINAL,
    MONITORING_LIMITED,
    PARTLY_LABELLED,
    ROWS_IN_NO_PERIOD,
)
from rarecast._findings.refusals import Allowed, as_note, enforce
from rarecast._findings.row_faults import NO_TIME, ROW_FAULTS
from rarecast._learners.base import one_blas_thread
from rarecast._model.artifact import Artifact
from rarecast._monitoring.assessment import assess_periods
from rarecast._monitoring.tally import PeriodCollector, Summary
from rarecast._policies.policy import Policy, Setting
from rarecast._policies.registry import policy_for
from rarecast._roles.calendar_numbers import with_calendar_numbers
from rarecast._roles.periods import PeriodSpan, table_periods
from rarecast._roles.times import check_time_kind, infer_time, stray_findings, time_range
from rarecast._rows.maturity import Maturity
from rarecast._rows.observation import observe
from rarecast._rows.targets import TargetReader, cost_columns
from rarecast._scoring.collectors import labelling_of
from rarecast._scoring.inputs import with_history, with_joins
from rarecast._scoring.scorer import ModelScorer
from rarecast._scoring.selection import audit_findings
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Table
from rarecast._thresholds.rules import Rule, parse_rule

_MAX_PERIODS = 1000
_MAX_BY_DEFAULT = 40
_DENSE = 0.6  # the share of the default periods that must have rows; working days pass
_CALENDAR_LENGTHS = ("1m", "1h", "1d", "1w", "1mo", "1q", "1y")


def monitor(
    artifact: Artifact,
    table: Table,
    runner: Runner,
    progress: Progress = silent,
    *,
    history: Table | None = None,
    every: object = None,
    time: str | None = None,
    target: str | None = None,
) -> Evidence:
    """Follow a model through a table's periods, with whatever labels are known."""
    length = None if every is None else Duration.of("every", every)
    model, rule = artifact.model, parse_rule(artifact.model.decision.rule)
    progress("Reading the table", 0, 0)
    table, history = unseen_records([artifact], table, history, target, runner)
    is_own_history = history is table
    table = with_joins(model, table, runner)
    history = table if is_own_history else history
    labels, times = _target(artifact, table, target), _time(artifact, table, time, runner)
    target = labels.name if labels else None
    extent = time_range(table, times, runner)
    if extent.first > extent.last:
        raise DataError(
            f'{table.name}, column "{times.name}": no row has a time that can be read. Give rows '
            "with times, or name another column as time (--time)."
        )
    table = with_history(model, table, history, runner, progress, target)
    roles = Roles(labels or Column("", "category"))
    if known := artifact.roles or table.roles:
        roles = structs.replace(
            inherited_roles(known, table, model.schema.columns),
            target=roles.target,
            time=None,
        )
    roles = (
        roles
        if labels
        else structs.replace(roles, labels=LabelColumns(), exposure=None, follow_up=None)
    )
    maturity = maturity_of(roles, times, table, history if model.history else None, runner, extent)
    observed = observe(table, roles, model.classes, maturity, runner)
    maturity = observed.maturity and observed.maturity.judging()
    until = maturity.until if maturity else np.inf
    cut = partial(
        table_periods,
        table,
        times,
        extent,
        roles=roles if labels else None,
        runner=runner,
        mature_until=until,
        strict=False,
    )
    scorer = ModelScorer.of(model, table)
    costs = cost_columns(table, rule, runner, scorer.columns)
    reader = TargetReader(
        roles,
        model.classes,
        costs,
        maturity,
        blocks=observed.blocks,
        is_judging=True,
        needs_costs=False,
    )
    read = [times, *reader.columns, *scorer.columns]
    policy = policy_for(rule, Setting(table, read, artifact.time, model.name_columns, runner))
    length, spans = _periods(table, times, extent, length, policy, cut)
    collector = PeriodCollector(model, policy, reader, labels is not None, times, spans)
    with one_blas_thread():
        summary = collector.tally(table, scorer, runner, progress)
        if not summary.periods:
            raise DataError(f"{table.name}: every row has a weight of zero. Give some that count.")
        progress("Looking for changes", 0, 0)
        evidence = assess_periods(artifact, collector, length, summary)
    judged = evidence.curves.scored.get("model")
    refusals = weight_findings(artifact, roles, judged)
    refusals += absent_block_findings(artifact, table) if labels else []
    refusals += audit_findings(collector.bound(table, runner, progress), scorer)
    if judged and not (roles.group or roles.entity):
        events = [hashes for period in summary.periods.values() for hashes in period.events]
        refusals += copy_findings(artifact, judged, np.concatenate(events))
    findings = (
        *evidence.findings,
        *ignored_types(table, [*read, *policy.columns, *scorer.read_columns], ()),
        *table.findings,
        *scorer.findings,
        *_cell_findings(summary.issues, times, summary.untimed + extent.strays, table.allow),
        *enforce(refusals, table.allow),
        *stray_findings(extent, times),
        *_row_findings(collector, summary, maturity),
        *observed.findings,
        *(final_label_findings(artifact, roles) if labels else ()),
        *_limit_findings(artifact, rule, labels),
    )
    provenance = Provenance(table.name, target)
    return structs.replace(
        evidence, findings=findings, provenance=provenance, labelling=labelling_of(reader, rule)
    )


def _target(artifact: Artifact, table: Table, target: str | None) -> Column | None:
    """Return the labels' column. Training's target may be absent; a named one must exist."""
    known = artifact.roles or table.roles
    if target is None and known and table.has(known.target.name):
        target = known.target.name
    trained = artifact.roles.target if artifact.roles else None
    return None if target is None else table.category(target, trained)


def _time(artifact: Artifact, table: Table, time: str | None, runner: Runner) -> Column:
    """Return the time column. If the model reads that column too, it is parsed the same way."""
    trained = artifact.time or (table.roles.time if table.roles else None)
    if time is None and trained is None:
        raise UsageError(
            "monitor needs to know when each row happened, and this model was trained without a "
            "time column. Name one as time (--time)."
        )
    try:
        name = table.find(time or (trained.name if trained else ""))
    except DataError as error:
        raise DataError(f"{error} Name the column of the rows' times as time (--time).") from None
    for column in filter(None, (trained, *artifact.model.columns)):
        if table.has(column.name) and table.find(column.name) == name:
            check_time_kind(table, column)
            name = Setting(table, artifact.model.schema.columns).find(column).name
            columns = [structs.replace(column, name=name)]
            kept = [name] if column is trained else list(table.stated_kinds())
            return with_calendar_numbers(table, columns, name, kept, runner)[0]
    return infer_time(table, name, None, runner)


def _periods(
    table: Table,
    time: Column,
    extent: TimeRange,
    every: Duration | None,
    policy: Policy,
    cut: Callable[[Duration], list[PeriodSpan]],
) -> tuple[Duration, list[PeriodSpan]]:
    """Cut the table by the length given, or else by the shortest usual one that suits it."""
    first, last = (time_in_words(moment, time) for moment in (extent.first, extent.last))
    place = f'{table.name}, column "{time.name}": the times run from {first} to {last}'
    if every is None:
        for length in _usual_lengths(time, extent):
            spans = cut(length)
            is_dense = len(spans) * length.length > _DENSE * (spans[-1].end - spans[0].start)
            if is_dense and policy.suits_periods(spans, time):
                return length, spans
        if not isinstance(policy.rule.per, Duration):
            raise DataError(
                f"{place}, with long gaps. Correct any time that is wrong, or give the length of a "
                "period as every (--every)."
            )
        every = policy.rule.per
    every = every.on("every", time)
    every.check_period("every", time)
    count = extent.length / every.length if every.length else 0
    if count > _MAX_PERIODS or len(spans := cut(every)) > _MAX_PERIODS:
        raise DataError(
            f"{place}, which with every={every} is over {_MAX_PERIODS:,} periods. Give a longer "
            "every (--every), or correct any time that is wrong."
        )
    policy.check_periods(every, spans, time)
    return every, spans


def _usual_lengths(time: Column, extent: TimeRange) -> Iterator[Duration]:
    """Yield round lengths that give few enough periods, from the shortest."""
    span = extent.length
    if time.kind == "date":
        lengths = [Duration(length) for length in _CALENDAR_LENGTHS[0 if span else 2 :]]
    else:
        power = math.floor(math.log10(span or 100))
        steps = (
            f"{digit}e{exponent}" for exponent in range(power - 2, power + 2) for digit in (1, 2, 5)
        )
        lengths = [Duration(float(step)) for step in steps]
    yield from (length for length in lengths if span / length.length <= _MAX_BY_DEFAULT)


def _cell_findings(
    issues: InputIssues, time: Column, left_out: int, allow: Allowed
) -> list[Finding]:
    """Report the faulty cells, and refuse none: to find them is what monitoring is for."""
    # A few unknown cells occur in any long table. If they become common, a column's test says when.
    unknown = map(as_note, unknown_cell_findings(issues.without_examples()))
    findings = [*issues.reading, *unknown]
    for code, count in issues.faults.items():
        fault = ROW_FAULTS[code]
        is_of_time = fault is NO_TIME and count.columns.keys() == {time.name}
        if is_of_time and count.columns[time.name] <= left_out:
            continue  # such rows are in no period, which another finding says
        describe = fault.allowed if code in allow else fault.unobserved
        findings.append(describe(count.first, column_counts(count.columns, issues.rows)))
    return findings


def _row_findings(
    collector: PeriodCollector, summary: Summary, maturity: Maturity | None
) -> list[Finding]:
    """Say which rows have no time, and which have no label that counts yet."""
    findings, time = [], collector.time
    if summary.untimed:
        findings.append(
            ROWS_IN_NO_PERIOD(
                rows=plural(summary.untimed, "row"),
                is_one=summary.untimed == 1,
                time=time.name,
                place=summary.untimed_place,
            )
        )
    if maturity and collector.has_labels and collector.spans[-1].last > maturity.until:
        until = time_in_words(maturity.until, time)
        findings.append(LABELS_NOT_FINAL(until=until, cause=maturity.cause))
    mature = [span for span in collector.spans if span.last <= collector.reader.mature_until]
    if lacking := sum(span.unlabelled for span in mature if span.labelled):
        findings.append(PARTLY_LABELLED(rows=plural(lacking, "row")))
    decisions = [period.decisions for period in summary.periods.values() if period.decisions]
    return [*findings, *(decisions[0].merge(decisions).findings() if decisions else ())]


def _limit_findings(artifact: Artifact, rule: Rule, labels: Column | None) -> list[Finding]:
    """Say what this model does not let monitoring do."""
    limits = {
        "lacks_profile": artifact.model.reference is None,
        "lacks_scores": artifact.held_out is None,
        "lacks_target": artifact.roles is None and labels is None,
        "one_per": rule.one_per,
    }
    return [MONITORING_LIMITED(**limits)] if any(limits.values()) else []
