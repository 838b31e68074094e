"""Everything that is decided before a model is fitted: roles, labels, inputs and the split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import STRING_KINDS, Column, Roles
from rarecast._core.duration import Duration
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.hashing import Hashes, draw, hash_rows
from rarecast._core.label import choose_classes
from rarecast._core.refusals import enforce
from rarecast._core.runner import Progress, Runner
from rarecast._core.time_range import TimeRange
from rarecast._dataset.checks import backtest_findings, table_findings
from rarecast._dataset.config import DataConfig
from rarecast._dataset.entities import has_events_to_encode, with_cluster_entity
from rarecast._dataset.fingerprint import Fingerprint
from rarecast._dataset.maturity import Maturity
from rarecast._dataset.merged_categories import keep_spellings_apart, with_zeros_settled
from rarecast._dataset.monotone import find_directions
from rarecast._dataset.names import NameColumns, updated
from rarecast._dataset.profile import DataProfile, choose_inputs, profile_data, training_contents
from rarecast._dataset.rare_levels import with_rare_levels_hidden
from rarecast._dataset.repeats import find_repeats, with_row_key
from rarecast._dataset.sample import Sample
from rarecast._dataset.scan import LabelledTable, count_table_labels
from rarecast._dataset.split import (
    TEST,
    Split,
    automatic_test_size,
    plan_group_time_split,
    plan_split,
)
from rarecast._dataset.targets import TargetReader, cost_columns
from rarecast._dataset.text import NestedTextModels, TrainingEncoder, with_text_models
from rarecast._dataset.time_input import without_idle_time
from rarecast._features.inputs import Encoder, Schema
from rarecast._history.spec import HistorySpec
from rarecast._roles.calendar_numbers import with_calendar_numbers
from rarecast._roles.times import time_range
from rarecast._tables.ignored import ignored_types
from rarecast._tables.names import listed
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
    roles, features, findings = _read_columns(table, data_config, runner)
    named = NameColumns.of(table, roles, features, data_config.entities, rule, runner)
    roles, features = named.applied(roles, features)
    directions = find_directions(table, data_config.monotone, features, roles)
    entities = [
        column for column in features if column.name in map(table.find, data_config.entities)
    ]
    delay, span, maturity = Duration(roles.label_delay or 0.0), TimeRange(), None
    if roles.time:
        span = time_range(table, roles.time, runner)
        maturity = Maturity(roles.time, delay, span) if delay.length or span.strays else None
    label_counts = count_table_labels(table, roles.target, runner, maturity)
    findings += enforce(label_counts.findings, table.allow)
    place = f'{table.name}, column "{roles.target.name}"'
    classes, label_findings = choose_classes(label_counts.labels, data_config.pos_label, place)
    non_events = sum(n for label, n in label_counts.labels.items() if not classes.is_event(label))
    costs = cost_columns(table, rule, runner)
    reader = TargetReader(roles, classes, costs, maturity)
    if any(cost == roles.target.name for cost in map(table.find, rule.cost_columns)):
        raise UsageError(
            f"threshold rule {rule}: the target cannot be a cost. Name another column."
        )
    findings += ignored_types(table, [*features, *reader.columns], types=data_config.types)
    labelled = LabelledTable(table.name, label_counts.parts, reader, runner, progress)
    by = None if data_config.by is None else table.find(data_config.by)
    profile_of = partial(profile_data, non_events=max(non_events, 1), seed=data_config.seed, by=by)
    profile, fingerprint = profile_of(labelled, features)
    check_cost_columns(rule, profile.targets.scored(np.zeros(len(profile.targets))))
    stated = {*table.stated_kinds(data_config.types), roles.time.name if roles.time else ""}
    repeats = find_repeats(profile, features, roles, stated, bool(entities))
    labelled, profile = with_row_key(labelled, profile, repeats.key)
    features = [column for column in features if column != repeats.identifier]
    test_size = data_config.test_size
    test_size = automatic_test_size(profile.targets, delay) if test_size is None else test_size
    split = plan_split(
        profile.targets,
        profile.keep_rate,
        data_config.folds,
        test_size,
        data_config.seed,
        delay,
        span.first + delay.length if entities else -np.inf,
    )
    if roles.time and (roles.group or (repeats.key and not repeats.key.with_time)):
        split = plan_group_time_split(labelled, profile.targets, split, test_size)
    fold_ids = split.fold_ids(profile.targets)
    _check_folds(profile, fold_ids, split, place)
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
    features = [with_zeros_settled(column, profile.frame[column.name]) for column in features]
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
    findings += [*label_findings, *column_findings]
    of_rows = table_findings(all_rows, profile.frame, schema, roles, split)
    of_rows += backtest_findings(profile.targets, repeats.key, data_config.backtest_period)
    findings += enforce([*of_rows, *repeats.findings], table.allow)
    findings += [*named.findings, *kept_apart]
    training, unstratified = all_rows.take(fold_ids >= 0), profile.unstratified[fold_ids >= 0]
    # A category that is useless alone may still help through an entity's history.
    needed = {column.name for column in features} if entities else stated
    schema, training, level_findings = with_rare_levels_hidden(
        labelled, split, schema, training, needed, in_clear="rare-levels" in table.allow
    )
    findings += level_findings
    event_hashes = hash_rows(training.matrix[training.targets.event])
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


def _read_columns(
    table: Table, data_config: DataConfig, runner: Runner
) -> tuple[Roles, Sequence[Column], list[Finding]]:
    """Return the roles, and the candidate inputs. Those include any entities."""
    given = data_config.target, data_config.sample_weight, data_config.groups, data_config.time
    target, weight, group, time = named = [name and table.find(name) for name in given]
    entities = set(map(table.find, data_config.entities))
    if target in named[1:] or (weight and weight in named[2:]) or (group and group == time):
        raise UsageError(
            "target, sample_weight, groups and time name the same column twice. Give each its own."
        )
    for name in entities & {target, weight, time}:
        raise UsageError(f'entities names "{name}", which has another role. Name what recurs.')
    excluded = {target, weight, group, *map(table.find, data_config.ignore)} - entities
    wanted = {*excluded, *entities, time, *table.stated_kinds(data_config.types)}
    index = [name for name in table.index if name not in wanted]
    names = [name for name in table.columns if name not in excluded and name not in index]
    if not names:
        raise DataError(
            f"{table.name}: no column is left to learn from. Ignore fewer, or add some."
        )
    types = {table.find(name): kind for name, kind in data_config.types.items()}
    types |= dict.fromkeys(entities, "category") | ({weight: "number"} if weight else {})
    read = dict.fromkeys([*names, *filter(None, (weight, time))])
    inferred, findings = table.infer(list(read), types, runner)
    kept = {*table.stated_kinds(types), *map(table.find, data_config.monotone)}
    columns = with_calendar_numbers(table, inferred, time, kept, runner)
    by_name = {column.name: column for column in columns}
    delay = data_config.label_delay
    if time and by_name[time].kind in STRING_KINDS:
        raise DataError(
            f'{table.name}, column "{time}": time needs dates or numbers, and this holds text. '
            f'If these are dates, say so with types (--types "{time}=date"); or else write them as '
            "2024-03-31, or as numbers that grow."
        )
    if time and by_name[time].kind == "time" and (entities or delay):
        raise DataError(
            f'{table.name}, column "{time}": a time of day does not say which row came first. '
            "Give a column that has the date too."
        )
    roles = Roles(
        Column(str(target), "category"),
        by_name[weight] if weight else None,
        Column(group, "category") if group else None,
        by_name[time] if time else None,
        label_delay=delay.on("label_delay", by_name[time]).value if delay and time else None,
    )
    if index:
        message = (
            f"Left out, as the index of a pandas frame or the row names of R: {listed(index)}. To "
            "use one anyway, state its kind in types (--types)."
        )
        findings.append(Finding("index-column", "info", message))
    return roles, columns[: len(names)], [*table.findings, *findings]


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
        raise DataError(
            f"{place}: too few {kind} to train on. There are {rows.sum():,}, and {left:,} "
            f"are left after the test split; each of the {split.folds} validation folds needs both "
            f"classes, and a useful model dozens of each. Add rows"
            f"{', or lower test_size (--test-size)' if split.has_test else ''}."
        )
