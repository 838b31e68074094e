"""What is decided between the survey of a table and a fit: the split and the inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.hashing import Hashes, draw
from rarecast._core.time.duration import Duration
from rarecast._core.time.span import TimeRange
from rarecast._dataset.categories.merged import keep_spellings_apart, with_other_forms
from rarecast._dataset.categories.rare_levels import with_rare_levels_hidden
from rarecast._dataset.categories.spellings import usual_spellings
from rarecast._dataset.checks.links import partial_hashes
from rarecast._dataset.checks.ranges import with_ranges
from rarecast._dataset.checks.table import (
    backtest_findings,
    table_findings,
)
from rarecast._dataset.checks.young_folds import young_fold_findings
from rarecast._dataset.columns import updated, without_idle_time
from rarecast._dataset.encoder import NestedTextModels, TrainingEncoder
from rarecast._dataset.entities import finest_entity, has_events_to_encode, with_cluster_entity
from rarecast._dataset.profile import DataProfile, choose_inputs, profile_data, training_contents
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import (
    TEST,
    Split,
    automatic_test_size,
    plan_group_time_split,
    plan_split,
)
from rarecast._dataset.survey import Survey
from rarecast._features.inputs import Encoder, Input, Schema
from rarecast._findings.refusals import enforce
from rarecast._findings.traits import NEEDS_SEVERAL_TIMES
from rarecast._history.related.joins import Join, joins_of, personal_columns
from rarecast._history.spec import HistorySpec
from rarecast._model.exposure import Exposure
from rarecast._options import TrainOptions
from rarecast._rows.bound import BoundTable
from rarecast._rows.report_batches import NO_BATCHES

_MAPPING_ROWS = 10_000


@dataclass(frozen=True)
class PreparedData:
    """A table, profiled and split. Any number of models may be fitted on it."""

    table: BoundTable
    schema: Schema
    split: Split
    uniform_sample: Sample  # every training event, and a uniform sample of the training non-events
    unstratified: Bools  # marks the rows of that sample that were drawn regardless of their label
    rows: int  # with a label, in the whole table
    findings: tuple[Finding, ...]
    event_cells: Floats  # the training events' own cells, in the order of that sample
    event_parts: list[Hashes]  # their `partial_hashes`
    cells: pl.DataFrame | None  # of that sample, until its texts have been scored
    entities: tuple[Column, ...] = ()
    history: HistorySpec | None = None  # its features are the last inputs
    # The direction of each constrained input, by its index. No feature is derived from these
    # inputs.
    monotone: Mapping[int, int] = field(default_factory=dict)
    keys: tuple[Column, ...] = ()  # see Survey
    joins: tuple[Join, ...] = ()
    name_columns: tuple[Column, ...] = ()
    has_final_labels: bool = True  # see Survey
    # By a category's name: how the table writes each level that a report may name.
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    texts: dict[int, NestedTextModels] = field(default_factory=dict)  # by the index of the input
    exposure: Exposure | None = None  # how events grow with it
    # With times at risk: turns a sample into the weighted rows that a learner is given.
    as_learnt: Callable[[Sample], Sample] | None = None

    def learnt(self, sample: Sample) -> Sample:
        """Return a sample's rows as a learner is given them."""
        return self.as_learnt(sample) if self.as_learnt else sample

    @property
    def exposure_input(self) -> int | None:
        """The index of the exposure among the inputs. No learner sees it."""
        exposure = self.table.reader.roles.exposure
        return self.schema.columns.index(exposure) if exposure else None

    @property
    def encoder(self) -> TrainingEncoder:
        """What turns the table's batches into rows like the sample's."""
        return TrainingEncoder(self.schema, self.split, self.texts)

    @property
    def time_input(self) -> int | None:
        """The index of the time column among the inputs, where it is one."""
        columns, time = self.schema.columns, self.table.reader.roles.time
        return columns.index(time) if time in columns else None

    @property
    def last_training_time(self) -> float:
        """Later rows are for the test, and so have no say in the choice of features."""
        assert self.uniform_sample.targets.time is not None
        return float(self.uniform_sample.targets.time.max())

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


def prepare(survey: Survey, options: TrainOptions) -> PreparedData:
    """Plan the split, and choose the inputs from the training rows alone."""
    table, labelled, profile, repeats = survey.source, survey.table, survey.profile, survey.repeats
    features, keys, stated = survey.features, survey.keys, survey.stated
    roles, rule, findings = labelled.reader.roles, options.rule, list(survey.findings)
    split = _planned_split(labelled, profile, options, survey.span)
    if split.delays and split.has_test:  # no label may count that came in the test period
        labelled = replace(labelled, reader=replace(labelled.reader, tested_from=split.test_from))
        read = list(dict.fromkeys([*features, *keys]))
        profile, _ = profile_data(labelled, read, survey.non_events, options.random_state)
    fold_ids = split.fold_ids(profile.targets)
    place, maturity = f'{table.name}, column "{roles.target.name}"', labelled.reader.maturity
    _check_folds(profile, fold_ids, split, place)
    too_young = young_fold_findings(profile.targets, fold_ids, split, maturity, place)
    findings += enforce(too_young, table.allow)

    if keys:
        labelled, profile = with_cluster_entity(labelled, profile, keys, fold_ids >= 0)
        ignored = {*options.ignored_in(table), roles.group and roles.group.name}
        features = [
            column
            for column in features
            if column not in keys
            or (column.name not in ignored and has_events_to_encode(profile, column, fold_ids >= 0))
        ]
    features, kept_apart = keep_spellings_apart(features, profile, fold_ids >= 0)
    if kept_apart:  # the same rows are drawn again, and their cells are read in the new way
        keys = updated(keys, features)
        read = list(dict.fromkeys([*features, *keys]))
        profile, _ = profile_data(labelled, read, survey.non_events, options.random_state)
        fold_ids = split.fold_ids(profile.targets)
    features = [with_other_forms(column, profile.frame[column.name]) for column in features]
    contents = training_contents(labelled, profile, features, split)
    features = [column for column in features if column != roles.exposure]
    schema, column_findings = choose_inputs(profile, fold_ids >= 0, contents, features, stated)
    if keys and not schema.inputs and roles.time:  # every feature is to come from history
        schema = Schema((Input(roles.time, (), had_missing=False),))
    matrix = Encoder(schema).matrix(profile.frame)
    if not keys:  # with keys, the history features need the time in any case
        schema, matrix = without_idle_time(schema, matrix, roles.time)
    if not schema.inputs:
        reasons = " ".join(finding.message for finding in column_findings)
        raise DataError(f"{table.name}: no column is left to learn from. {reasons}")
    if roles.exposure:
        schema = Schema((*schema.inputs, Input(roles.exposure)))
        matrix = np.vstack([matrix.T, profile.frame[roles.exposure.name].to_numpy()]).T
    all_rows = Sample(
        profile.targets,
        fold_ids,
        matrix,
        np.ones(len(fold_ids), np.bool_),
        profile.keep_rate,
        options.random_state,
    )
    findings += column_findings
    row_findings = table_findings(all_rows, profile.frame, schema, roles, split)
    if options.timed_keys and not survey.span.length:  # one cut-off for all the rows is usual
        row_findings = NEEDS_SEVERAL_TIMES.dropped_from(row_findings)
    row_findings += backtest_findings(profile.targets, repeats.key, options.backtest_period)
    findings += enforce([*row_findings, *repeats.findings], table.allow)
    findings += [*survey.name_findings, *kept_apart]
    training, unstratified = all_rows.take(fold_ids >= 0), profile.unstratified[fold_ids >= 0]
    # A category that is useless alone may still help through an entity's history.
    needed = {column.name for column in features} if survey.entities else stated
    one_per = [c for c in features if rule.one_per and c.name == table.find(rule.one_per)]
    one_per = [column for column in one_per if column.kind == "category"]
    people = finest_entity(profile, [*keys, *one_per], fold_ids >= 0)
    schema, training, level_findings = with_rare_levels_hidden(
        labelled,
        split,
        schema,
        training,
        needed,
        people,
        "rare-levels" in table.allow,
        personal_columns(table),
    )
    findings += level_findings
    schema = with_ranges(schema, training, roles)
    texts = [profile.frame[column.name] for column in schema.columns if column.kind == "text"]
    event_cells = training.matrix[training.targets.event]
    is_training_event = profile.targets.event & (fold_ids >= 0)
    history = None
    if keys and roles.time:
        history = HistorySpec(
            roles.time,
            roles.target,
            None if roles.follow_up else roles.label_delay,  # an end may come at any later time
            labels=structs.replace(roles.labels, logged=None),
            of_earlier_rows=roles.of_earlier_rows,
        )
    return PreparedData(
        labelled,
        schema,
        split,
        training,
        unstratified,
        survey.rows,
        tuple(findings),
        event_cells,
        partial_hashes(event_cells, (text.filter(is_training_event) for text in texts)),
        profile.frame.filter(fold_ids >= 0) if texts else None,
        tuple(updated(survey.entities, keys)),
        history,
        {j: sign for j, c in enumerate(schema.columns) if (sign := survey.directions.get(c.name))},
        keys=tuple(keys),
        joins=joins_of(table),
        name_columns=survey.name_columns,
        has_final_labels=survey.has_final_labels,
        spellings={
            spec.column.name: usual_spellings(
                spec, profile.frame[spec.column.name].filter(fold_ids >= 0)
            )
            for spec in schema.inputs
            if spec.common_levels
        },
    )


def _planned_split(
    table: BoundTable, profile: DataProfile, options: TrainOptions, span: TimeRange
) -> Split:
    """Plan the test rows and the folds."""
    roles, key, rows = table.reader.roles, table.reader.key, profile.targets
    delay, test_size = Duration(roles.label_delay or 0.0), options.test_size
    if roles.delays:  # plan for the typical delay, so that every fold has events to learn from
        delay = Duration(float(roles.delays.age_at(0.5)))
    batches = table.reader.maturity.batches if table.reader.maturity else NO_BATCHES
    if isinstance(test_size, str):
        gap = Duration(delay.length + batches.pause)  # a test may start just before a batch
        test_size = automatic_test_size(
            rows, gap, roles.follow_up.horizon if roles.follow_up else None
        )
    history_from = span.first + delay.length if options.entities else -np.inf
    split = plan_split(
        rows,
        profile.keep_rate,
        options.folds,
        test_size,
        options.random_state,
        delay,
        history_from,
        batches,
    )
    if roles.time and (roles.group or (key and not key.with_time)):
        split = plan_group_time_split(table, rows, split, test_size)
    if (maturity := table.reader.maturity) and maturity.delays:
        return replace(split, delay=maturity.delay, delays=maturity.delays, batches=batches)
    return split


def _check_folds(profile: DataProfile, fold_ids: Ints, split: Split, place: str) -> None:
    if split.has_test and not (fold_ids == TEST).any():
        raise DataError(f"{place}: no row falls in the test. Raise test_size, or set it to 0.")
    targets, event = profile.targets, profile.targets.event
    sides = [fold_ids == k for k in split.validated]
    sides += [
        split.train_mask(targets, fold_ids, k) & (split.as_known(targets, k).event == event)
        for k in split.validated
    ]
    # Where there are groups, an empty side is more likely due to them than to the delay.
    is_short = profile.targets.group is None and not all(side.any() for side in sides)
    lacks_events = not all((side & event).any() for side in sides)
    if split.delays and (lacks_events or not split.forward):
        raise DataError(
            f"{place}: too few events are reported early enough to learn from some and to validate "
            "on later ones. Add earlier rows."
        )
    if split.delay.length and (is_short or not split.forward):
        before_test = ", and one before the test rows" if split.has_test else ""
        or_no_test = ", or set test_size=0 (--test-size 0)" if split.has_test else ""
        raise DataError(
            f"{place}: label_delay is {split.delay}, which leaves no labels to validate on. One "
            f"delay is lost at the end of the table, one before validation"
            f"{before_test}, and what is left needs events. "
            f"Add earlier rows{or_no_test}."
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
