"""What is learnt of a training table before it is split. A refit uses it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from rarecast._core.column import Column, Roles
from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._core.runner import Progress, Runner
from rarecast._core.time.duration import DAY, Duration
from rarecast._core.time.span import TimeRange, TimeSketch
from rarecast._core.time.zones import clock_of
from rarecast._dataset.checks.blank_groups import blank_group_findings
from rarecast._dataset.checks.dwindling import dwindling_findings
from rarecast._dataset.checks.exposure import far_value_findings
from rarecast._dataset.checks.follow_up import horizon_findings, time_to_event_findings
from rarecast._dataset.checks.labels import count_findings, label_findings
from rarecast._dataset.checks.ranges import cost_code_findings
from rarecast._dataset.checks.repeats import (
    Repeats,
    find_repeats,
    ignored_ids,
    with_row_key,
)
from rarecast._dataset.columns import read_columns, updated
from rarecast._dataset.earlier_rows import columns_of_earlier_rows
from rarecast._dataset.monotone import find_directions
from rarecast._dataset.profile import DataProfile, profile_data
from rarecast._evaluation.segments.rows import segment_counter
from rarecast._findings.refusals import enforce
from rarecast._options import TrainOptions
from rarecast._roles.at_risk import classes_of_counts, classes_of_ends
from rarecast._roles.classes import choose_classes, with_unreported
from rarecast._roles.names import distinct_names, settled_names
from rarecast._roles.times import time_sketch
from rarecast._rows.bound import BoundTable
from rarecast._rows.fingerprint import Fingerprint
from rarecast._rows.followed import CensoringPlan
from rarecast._rows.labels import LabelCounts, count_labels, label_counter, label_counts
from rarecast._rows.maturity import Maturity
from rarecast._rows.observation import observe
from rarecast._rows.targets import TargetReader, cost_columns
from rarecast._scan import batches_of, scan
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Table
from rarecast._thresholds.decisions import check_cost_columns


@dataclass(frozen=True)
class Survey:
    """A training table with its roles settled, and a sample of its rows."""

    source: Table
    table: BoundTable
    features: Sequence[Column]  # the candidate inputs, among which are the entities
    entities: Sequence[Column]
    keys: Sequence[Column]  # the entities, and the keys of the related tables that have a time
    stated: set[str]  # the columns whose kind the user gave, and the time
    directions: Mapping[str, int]
    name_columns: tuple[Column, ...]  # the entities, the groups and the rule's columns of names
    span: TimeRange
    rows: int  # that have a label
    non_events: int
    unlabelled_share: float
    has_gaps: bool  # see `LabelCounts`
    has_final_labels: bool  # false if the latest may still be arriving, and nothing allows for it
    profile: DataProfile
    fingerprint: Fingerprint
    repeats: Repeats
    findings: Sequence[Finding]
    name_findings: Sequence[Finding]


def survey(table: Table, options: TrainOptions, runner: Runner, progress: Progress) -> Survey:
    """Decide the columns' kinds, count the labels, draw a sample, and check what it shows."""
    progress("Reading the table", 0, 0)
    by = None if options.by is None else table.find(options.by)
    segments = segment_counter(table, by, options.target) if by else None
    roles, features, findings = read_columns(table, options, runner)
    directions = find_directions(table, options.monotone, features, roles)
    named, groups = _name_columns(table, options, roles, features)
    names = distinct_names(table, [*named, *groups])
    times = time_sketch(roles.time) if roles.time else None
    labels = label_counter(roles, None)
    results = scan(batches_of(table, runner), segments, names, times, labels)

    name_columns, name_findings = settled_names(table, named, groups, results.get(names))
    features = updated(features, name_columns)
    if roles.group:
        roles = structs.replace(roles, group=updated([roles.group], name_columns)[0])
    span = TimeRange.of(results[times], roles.time) if times and roles.time else TimeRange()
    if times and roles.time and roles.labels.time:
        roles = _with_lag(roles, roles.time, results[times])
    counts = label_counts(table, roles.target, None, results[labels], results.part_rows)
    if options.entities and counts.unlabelled:
        own = [column for column in features if column not in (*name_columns, roles.time)]
        if of_earlier_rows := columns_of_earlier_rows(table, roles, own, runner):
            roles = structs.replace(roles, of_earlier_rows=of_earlier_rows)
            features = [column for column in features if column not in of_earlier_rows]
            counts = count_labels(table, roles, runner)
    reader, counts, label_choice_findings = _reader(
        table, options, roles, features, counts, span, runner
    )
    roles = reader.roles
    findings += label_choice_findings + ignored_types(
        table, [*features, *reader.columns], types=options.types
    )

    plan = CensoringPlan.of(roles, counts.rows, roles.time, by, features)
    bound = BoundTable(table.name, counts.parts, reader, runner, progress, censoring=plan)
    non_events = sum(n for label, n in counts.labels.items() if not reader.classes.is_event(label))
    non_events = max(non_events + counts.unreported, 1)
    ids = ignored_ids(table, options.ignored_in(table), [*features, *reader.columns])
    profile, fingerprint = profile_data(bound, features, non_events, options.random_state, by, ids)
    sample, frame = profile.targets, profile.frame
    check_cost_columns(options.rule, sample.scored(np.zeros(len(sample))))
    findings += enforce(cost_code_findings(options.rule, sample), table.allow)
    represented = np.where(sample.event, 1, 1 / profile.keep_rate)
    findings += enforce(horizon_findings(table.name, sample, represented, roles), table.allow)
    findings += enforce(far_value_findings(table.name, sample, represented, roles), table.allow)
    dates = [roles.time] if roles.time else [c for c in features if c.kind == "date"]
    findings += enforce(
        count_findings(frame, sample, roles.weight)
        or label_findings(
            frame, sample, profile.keep_rate, roles, dates, counts.unlabelled, (bound, features)
        ),
        table.allow,
    )
    dwindling = dwindling_findings(sample, profile.keep_rate, roles)
    findings += enforce(
        [*dwindling, *blank_group_findings(profile, features, roles.group)], table.allow
    )
    entities = [column for column in features if column.name in map(table.find, options.entities)]
    keys = [column for column in features if column.name in map(table.find, options.keys)]
    stated = {*table.stated_kinds(options.types), roles.time.name if roles.time else ""}
    findings += enforce(time_to_event_findings(profile, features, roles), table.allow)
    repeats = find_repeats(profile.with_true_labels(), features, roles, stated, entities)
    bound, profile = with_row_key(bound, profile, repeats.key)
    return Survey(
        source=table,
        table=bound,
        features=[column for column in features if column not in repeats.identifiers],
        entities=entities,
        keys=keys,
        stated=stated,
        directions=directions,
        name_columns=tuple(name_columns),
        span=span,
        rows=counts.rows,
        non_events=non_events,
        unlabelled_share=counts.unlabelled_share,
        # A back-test itself empties the labels that had not come, and those are of risky rows.
        has_gaps=counts.has_gaps and not (options.backtest_period and options.label_time),
        has_final_labels=not dwindling or "labels-immature" in table.allow,
        profile=profile,
        fingerprint=fingerprint,
        repeats=repeats,
        findings=findings,
        name_findings=name_findings,
    )


def _name_columns(
    table: Table, options: TrainOptions, roles: Roles, features: Sequence[Column]
) -> tuple[list[Column], list[Column]]:
    """Return the categories that name entities or a rule's periods, and the group column.

    The second list is empty if there are no groups, or if their column is among the former.
    """
    read = {c.name: c for c in (roles.group, roles.weight, roles.time, *features) if c}
    rule_names = filter(table.has, options.rule.name_columns)
    names = dict.fromkeys(map(table.find, [*options.keys, *rule_names]))
    columns = [read.get(name, Column(name, "category")) for name in names]
    groups = [roles.group] if roles.group and roles.group.name not in names else []
    return [column for column in columns if column.kind == "category"], groups


def _reader(
    table: Table,
    options: TrainOptions,
    roles: Roles,
    features: Sequence[Column],
    counts: LabelCounts,
    span: TimeRange,
    runner: Runner,
) -> tuple[TargetReader, LabelCounts, list[Finding]]:
    """Choose the event, find which labels count, count those, and find the costs."""
    rule, delay, maturity = options.rule, Duration(roles.label_delay or 0.0), None
    if roles.time and (delay.length or span.strays or roles.labels.time):
        maturity = Maturity(roles.time, delay, span)
        counts = counts if roles.labels.time else count_labels(table, roles, runner, maturity)
    enforce(counts.findings, table.allow)
    place = f'{table.name}, column "{roles.target.name}"'
    labels, event = with_unreported(counts.labels, counts.unreported, options.pos_label, place)
    if follow_up := roles.follow_up:
        classes, class_findings = classes_of_ends(labels, event, follow_up.competing, place)
    else:
        choose = classes_of_counts if roles.exposure else choose_classes
        classes, class_findings = choose(labels, event, place)
    observed = observe(table, roles, classes, maturity, runner, options.random_state, roles.time)
    if observed.delays:
        roles = structs.replace(roles, delays=observed.delays)
        counts = count_labels(table, roles, runner, observed.maturity)
    findings = [*enforce(counts.findings, table.allow), *class_findings, *observed.findings]
    costs = cost_columns(table, rule, runner, features)
    if roles.target.name in map(table.find, rule.cost_columns):
        raise UsageError(
            f"threshold rule {rule}: the target cannot be a cost. Name another column."
        )
    if roles.target.name in map(table.find, filter(table.has, rule.name_columns)):
        raise UsageError(
            f"threshold rule {rule}: the target is not known when a row is scored, so it cannot "
            "name a period or an entity. Name another column."
        )
    reader = TargetReader(roles, classes, costs, observed.maturity, blocks=observed.blocks)
    return reader, counts, findings


def _with_lag(roles: Roles, time: Column, times: TimeSketch) -> Roles:
    """Count a label that has only a date from the end of that day, if the rows have hours."""
    if time.kind != "date" or not (clock_of(time.zones).reading(times.times) % DAY).any():
        return roles
    return structs.replace(roles, labels=structs.replace(roles.labels, lag=DAY - 1))
