"""Everything that is decided before a model is fitted: roles, labels, inputs and the split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.hashing import Hashes, draw
from rarecast._core.label import choose_classes
from rarecast._core.refusals import enforce
from rarecast._core.runner import Progress, Runner
from rarecast._core.time.duration import Duration
from rarecast._core.time.span import TimeRange
from rarecast._dataset.categories.merged import keep_spellings_apart, with_other_forms
from rarecast._dataset.categories.rare_levels import with_rare_levels_hidden
from rarecast._dataset.checks.labels import count_findings, label_findings
from rarecast._dataset.checks.ranges import with_ranges
from rarecast._dataset.checks.repeats import find_repeats, with_row_key
from rarecast._dataset.checks.table import (
    backtest_findings,
    table_findings,
)
from rarecast._dataset.columns import read_columns, without_idle_time
from rarecast._dataset.config import DataConfig
from rarecast._dataset.entities import finest_entity, has_events_to_encode, with_cluster_entity
from rarecast._dataset.fingerprint import Fingerprint
from rarecast._dataset.maturity import Maturity
from rarecast._dataset.monotone import find_directions
from rarecast._dataset.names import NameColumns, updated
from rarecast._dataset.profile import DataProfile, choose_inputs, profile_data, training_contents
from rarecast._dataset.sample import Sample
from rarecast._dataset.scan import LabelCounts, LabelledTable, count_table_labels
from rarecast._dataset.split import (
    TEST,
    Split,
    automatic_test_size,
    plan_group_time_split,
    plan_split,
)
from rarecast._dataset.targets import TargetReader, cost_columns
from rarecast._dataset.text import NestedTextModels, TrainingEncoder, with_text_models
from rarecast._features.inputs import Encoder, Schema
from rarecast._history.spec import HistorySpec
from rarecast._roles.times import time_range
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Table
from rarecast._thresholds.decisions import check_cost_columns
from rarecast._thresholds.rules import Rule

_MAPPING_ROWS = 10_000


@dataclass(frozen=True)
class PreparedData:
    """A table, profiled and split. Any number of models may be fitted on it."""

    table: LabelledTable
    schema: Schema
    split: Split
    uniform_sample: Sample  # every training event, and a uniform sample of the training non-events
    unstratified: Bools  # marks the rows of that sample that were drawn regardless of their label
    rows: int  # with a label, in the whole table
    findings: tuple[Finding, ...]
    event_hashes: Hashes  # of the training events' cells, in the order of that sample
    texts: dict[int, NestedTextModels]
    fingerprint: Fingerprint
    entities: tuple[Column, ...] = ()
    history: HistorySpec | None = None  # its features are the last inputs
    # The direction of each constrained input, by its index. Nothing is derived from those.
    monotone: Mapping[int, int] = field(default_factory=dict)
    name_columns: tuple[Column, ...] = ()  # the entities, the groups and a queue's columns

    @property
    def encoder(self) -> TrainingEncoder:
        """What turns the table's batches into rows like the sample's."""
        return TrainingEncoder(self.schema, self.split, self.texts)

    @property
    def time_input(self) -> int | None:
        """The index of the time column among the inputs, where it is one."""
        columns, time = self.schema.columns, self.table.reader.roles.time
        return columns.index(time) if time in columns else None

    @cached_property
    def mapping_rows(self) -> Sample:
        """The rows on which the quantile map from fold models to the ensemble is fitted."""
        periods = len(self.split.validated) if self.split.forward else 1
        return self.random_rows(_MAPPING_ROWS * periods)

    def random_rows(self, max_rows: int) -> Sample:
        """Return a simple random sample of the training rows, with events at their true rate."""
        rows = np.flatnonzero(self.unstratified)
        order = np.argsort(
            draw(self.split.seed, "typical", self.uniform_sample.targets.position[rows])
        )
        return self.uniform_sample.take(np.sort(rows[order[:max_rows]]))


def prepare(
    table: Table, data_config: DataConfig, rule: Rule, runner: Runner, progress: Progress
) -> PreparedData:
    """Read the table twice, and plan the split."""
    progress("Reading the table", 0, 0)
    roles, features, findings = read_columns(table, data_config, runner)
    named = NameColumns.of(table, roles, features, data_config.entities, rule, runner)
    roles, features = named.applied(roles, features)
    directions = find_directions(table, data_config.monotone, features, roles)
    entities = [
        column for column in features if column.name in map(table.find, data_config.entities)
    ]
    span = time_range(table, roles.time, runner) if roles.time else TimeRange()
    labelled, label_counts, of_labels = _labelled_table(
        table, roles, span, data_config.pos_label, rule, runner, progress
    )
    reader = labelled.reader
    findings += [
        *of_labels,
        *ignored_types(table, [*features, *reader.columns], types=data_config.types),
    ]

    non_events = sum(
        n for label, n in label_counts.labels.items() if not reader.classes.is_event(label)
    )
    by = None if data_config.by is None else table.find(data_config.by)
    profile_of = partial(profile_data, non_events=max(non_events, 1), seed=data_config.seed, by=by)
    profile, fingerprint = profile_of(labelled, features)
    check_cost_columns(rule, profile.targets.scored(np.zeros(len(profile.targets))))
    dates = [roles.time] if roles.time else [c for c in features if c.kind == "date"]
    of_labels = count_findings(profile.frame, profile.targets, roles.weight) or label_findings(
        profile.frame, profile.targets, profile.keep_rate, roles, dates, label_counts.unlabelled
    )
    findings += enforce(of_labels, table.allow)
    stated = {*table.stated_kinds(data_config.types), roles.time.name if roles.time else ""}
    repeats = find_repeats(profile, features, roles, stated, bool(entities))
    labelled, profile = with_row_key(labelled, profile, repeats.key)
    features = [column for column in features if column not in repeats.identifiers]
    split = _planned_split(labelled, profile, data_config, span)
    fold_ids = split.fold_ids(profile.targets)

    if entities:
        labelled, profile = with_cluster_entity(labelled, profile, entities, fold_ids >= 0)
        ignored = {*map(table.find, data_config.ignore), roles.group and roles.group.name}
        features = [
            column
            for column in features
            if column not in entities
            or (column.name not in ignored and has_events_to_encode(profile, column, fold_ids >= 0))
        ]
    features, kept_apart = keep_spellings_apart(features, profile, fold_ids >= 0)
    if kept_apart:  # the same rows are drawn again, and their cells are read in the new way
        entities = updated(entities, features)
        profile, _ = profile_of(labelled, list(dict.fromkeys([*features, *entities])))
        fold_ids = split.fold_ids(profile.targets)
    features = [with_other_forms(column, profile.frame[column.name]) for column in features]
    contents = training_contents(labelled, profile, features, split)
    schema, column_findings = choose_inputs(profile, fold_ids >= 0, contents, features, stated)
    matrix = Encoder(schema).matrix(profile.frame)
    if not entities:  # whose history needs the time in any case
        schema, matrix = without_idle_time(schema, matrix, roles.time)
    if not schema.inputs:
        reasons = " ".join(finding.message for finding in column_findings)
        raise DataError(f"{table.name}: no column is left to learn from. {reasons}")
    all_rows = Sample(
        profile.targets,
        fold_ids,
        matrix,
        np.ones(len(fold_ids), np.bool_),
        profile.keep_rate,
        data_config.seed,
    )
    findings += column_findings
    of_rows = table_findings(all_rows, profile.frame, schema, roles, split)
    of_rows += backtest_findings(profile.targets, repeats.key, data_config.backtest_period)
    findings += enforce([*of_rows, *repeats.findings], table.allow)
    findings += [*named.findings, *kept_apart]
    training, unstratified = all_rows.take(fold_ids >= 0), profile.unstratified[fold_ids >= 0]
    # A category that is useless alone may still help through an entity's history.
    needed = {column.name for column in features} if entities else stated
    one_per = [c for c in features if rule.one_per and c.name == table.find(rule.one_per)]
    one_per = [column for column in one_per if column.kind == "category"]
    people = finest_entity(profile, [*entities, *one_per], fold_ids >= 0)
    schema, training, level_findings = with_rare_levels_hidden(
        labelled, split, schema, training, needed, people, in_clear="rare-levels" in table.allow
    )
    findings += level_findings
    schema = with_ranges(schema, training, roles.time)
    event_hashes = schema.row_hashes(training.matrix[training.targets.event])
    texts: dict[int, NestedTextModels] = {}
    if any(column.kind == "text" for column in schema.columns):
        frame = profile.frame.filter(fold_ids >= 0)
        schema, texts, training = with_text_models(schema, training, frame, split, runner, progress)
    history = None
    if entities and roles.time:
        history = HistorySpec(roles.time, roles.target, roles.label_delay)
    return PreparedData(
        labelled,
        schema,
        split,
        training,
        unstratified,
        label_counts.rows,
        tuple(findings),
        event_hashes,
        texts,
        fingerprint,
        tuple(entities),
        history,
        {j: directions[c.name] for j, c in enumerate(schema.columns) if c.name in directions},
        name_columns=named.columns,
    )


def _labelled_table(
    table: Table,
    roles: Roles,
    span: TimeRange,
    pos_label: object,
    rule: Rule,
    runner: Runner,
    progress: Progress,
) -> tuple[LabelledTable, LabelCounts, list[Finding]]:
    """Count the labels that are known, choose the event, and find the costs."""
    delay, maturity = Duration(roles.label_delay or 0.0), None
    if roles.time and (delay.length or span.strays):
        maturity = Maturity(roles.time, delay, span)
    counts = count_table_labels(table, roles.target, runner, maturity)
    findings = enforce(counts.findings, table.allow)
    classes, of_classes = choose_classes(counts.labels, pos_label, _place(table.name, roles))
    reader = TargetReader(roles, classes, cost_columns(table, rule, runner), maturity)
    if roles.target.name in map(table.find, rule.cost_columns):
        raise UsageError(
            f"threshold rule {rule}: the target cannot be a cost. Name another column."
        )
    labelled = LabelledTable(table.name, counts.parts, reader, runner, progress)
    return labelled, counts, [*findings, *of_classes]


def _planned_split(
    table: LabelledTable, profile: DataProfile, data_config: DataConfig, span: TimeRange
) -> Split:
    """Plan the test rows and the folds, and refuse a table that is too small for them."""
    roles, key, rows = table.reader.roles, table.reader.key, profile.targets
    delay, test_size = Duration(roles.label_delay or 0.0), data_config.test_size
    test_size = automatic_test_size(rows, delay) if test_size is None else test_size
    history_from = span.first + delay.length if data_config.entities else -np.inf
    split = plan_split(
        rows, profile.keep_rate, data_config.folds, test_size, data_config.seed, delay, history_from
    )
    if roles.time and (roles.group or (key and not key.with_time)):
        split = plan_group_time_split(table, rows, split, test_size)
    _check_folds(profile, split.fold_ids(rows), split, _place(table.name, roles))
    return split


def _place(table: str, roles: Roles) -> str:
    return f'{table}, column "{roles.target.name}"'


def _check_folds(profile: DataProfile, fold_ids: Ints, split: Split, place: str) -> None:
    if split.has_test and not (fold_ids == TEST).any():
        raise DataError(f"{place}: no row falls in the test. Raise test_size, or set it to 0.")
    event = profile.targets.event
    sides = [fold_ids == k for k in split.validated]
    sides += [split.train_mask(profile.targets, fold_ids, k) for k in split.validated]
    # Where there are groups, an empty side is more likely their doing.
    is_short = profile.targets.group is None and not all(side.any() for side in sides)
    if split.delay.length and (is_short or not split.forward):
        raise DataError(
            f"{place}: label_delay is {split.delay}, which leaves no labels to validate on. One "
            f"delay is lost at the end of the table, one before validation"
            f"{', and one before the test rows' * split.has_test}, and what is left needs events. "
            f"Add earlier rows{', or set test_size=0 (--test-size 0)' * split.has_test}."
        )
    for kind, rows in (("events", event), ("non-events", ~event)):
        if all((rows & side).any() for side in sides):
            continue
        groups, left = len(np.unique(profile.targets.unit[rows])), (rows & (fold_ids >= 0)).sum()
        if groups < rows.sum():
            raise DataError(
                f"{place}: too few groups. The {kind} are in {groups:,} groups, and a group stays "
                f"whole: each of the {split.folds} validation folds needs one, and so do any test "
                "rows. Group by something finer, such as the customer."
            )
        after_test = f", and {left:,} are left after the test split" if split.has_test else ""
        raise DataError(
            f"{place}: too few {kind} to train on. There are {rows.sum():,}{after_test}; "
            f"each of the {split.folds} validation folds needs both "
            "classes, and a useful model dozens of each. Add rows"
            f"{', or lower test_size (--test-size)' if split.has_test else ''}."
        )
