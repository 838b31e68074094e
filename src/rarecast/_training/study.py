"""Everything that is settled before a model is fitted: roles, labels, inputs and the split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._core.columns import Column
from rarecast._core.errors import DataError, UsageError
from rarecast._core.findings import Finding
from rarecast._core.hashing import draw
from rarecast._core.labels import choose_classes
from rarecast._core.progress import Progress
from rarecast._core.runner import Runner
from rarecast._features.schema import Encoder, Schema
from rarecast._tables.ignored import ignored_types
from rarecast._tables.table import Table
from rarecast._thresholds.costs import check_cost_columns
from rarecast._thresholds.rules import Rule
from rarecast._training.census import take_census
from rarecast._training.checks import table_findings
from rarecast._training.inputs import choose_inputs
from rarecast._training.outcomes import OutcomeReader, cost_columns
from rarecast._training.panel import plan_panel
from rarecast._training.passes import Source
from rarecast._training.sample import Sample
from rarecast._training.settings import Question
from rarecast._training.split import TEST, Split, plan_split
from rarecast._training.survey import Survey, take_survey, training_contents
from rarecast._training.trained import Roles

_MATCHING_ROWS = 10_000


@dataclass(frozen=True)
class Study:
    """A table, profiled and split. Any number of recipes may be fitted on it."""

    source: Source
    schema: Schema
    split: Split
    survey: Sample  # of the training rows: every event, and a uniform draw of the rest
    label_blind: Bools  # of those, a uniform draw
    rows: int  # with a label, in the whole table
    findings: tuple[Finding, ...]

    @cached_property
    def matching_rows(self) -> Sample:
        """The rows on which single bags are compared with their average."""
        periods = len(self.split.validated) if self.split.forward else 1
        return self.typical_rows(_MATCHING_ROWS * periods)

    def typical_rows(self, most: int) -> Sample:
        """Return a uniform sample of the training rows."""
        rows = np.flatnonzero(self.label_blind)
        order = np.argsort(draw(self.split.seed, "typical", self.survey.outcomes.position[rows]))
        return self.survey.take(np.sort(rows[order[:most]]))


def prepare(
    table: Table, question: Question, rule: Rule, runner: Runner, progress: Progress
) -> Study:
    """Read the table twice, and plan the split."""
    progress("Reading the table", 0, 0)
    roles, features, findings = _read_columns(table, question, runner)
    census = take_census(table, roles.target, runner)
    place = f'{table.name}, column "{roles.target.name}"'
    classes, on_labels = choose_classes(census.labels, question.pos_label, place)
    non_events = sum(n for label, n in census.labels.items() if not classes.is_event(label))
    reader = OutcomeReader(roles, classes, cost_columns(table, rule, runner))
    if any(cost == roles.target.name for cost in map(table.find, rule.cost_columns)):
        raise UsageError(
            f"threshold rule {rule}: the target cannot be a cost. Name another column."
        )
    findings += ignored_types(table, [*features, *reader.columns], types=question.types)
    source = Source(table.name, census.parts, reader, runner, progress)
    survey = take_survey(source, features, max(non_events, 1), question.seed)
    check_cost_columns(rule, survey.outcomes.scored(np.zeros(len(survey.outcomes))))
    split = plan_split(
        survey.outcomes, survey.keep_rate, question.folds, question.test_size, question.seed
    )
    if roles.group and roles.time:
        split = plan_panel(source, survey.outcomes, split, question.test_size)
    slots = split.slots(survey.outcomes)
    _check_folds(survey, slots, split, place)
    stated = table.asked_kinds(question.types)
    contents = training_contents(source, survey, features, split)
    schema, on_inputs = choose_inputs(survey, slots >= 0, contents, features, stated)
    if not schema.inputs:
        reasons = " ".join(finding.message for finding in on_inputs)
        raise DataError(f"{table.name}: no column is left to learn from. {reasons}")

    matrix = Encoder(schema).matrix(survey.frame)
    whole = Sample(
        survey.outcomes,
        slots,
        matrix,
        np.ones(len(slots), np.bool_),
        survey.keep_rate,
        question.seed,
    )
    findings += [*census.findings(roles.target.name), *on_labels, *on_inputs]
    findings += table_findings(whole, schema, roles, split)
    training, blind = whole.take(slots >= 0), survey.label_blind[slots >= 0]
    return Study(source, schema, split, training, blind, census.rows, tuple(findings))


def _read_columns(
    table: Table, question: Question, runner: Runner
) -> tuple[Roles, Sequence[Column], list[Finding]]:
    given = question.target, question.sample_weight, question.groups, question.time
    target, weight, group, time = named = [name and table.find(name) for name in given]
    if target in named[1:] or (weight and weight in named[2:]) or (group and group == time):
        raise UsageError(
            "target, sample_weight, groups and time name the same column twice. Give each its own."
        )
    aside = {*named, *map(table.find, question.ignore)}
    names = [name for name in table.columns if name not in aside]
    if not names:
        raise DataError(
            f"{table.name}: no column is left to learn from. Ignore fewer, or add some."
        )
    types = {table.find(name): kind for name, kind in question.types.items()}
    types |= {weight: "number"} if weight else {}
    columns, findings = table.infer([*names, *filter(None, (weight, time))], types, runner)
    by_name = {column.name: column for column in columns}
    if time and by_name[time].kind == "category":
        raise DataError(
            f'{table.name}, column "{time}": time needs dates or numbers, and this holds text. '
            f'If these are dates, say so with types (--types "{time}=date"); or else write them as '
            "2024-03-31, or as numbers that grow."
        )
    roles = Roles(
        Column(str(target), "category"),
        by_name[weight] if weight else None,
        Column(group, "category") if group else None,
        by_name[time] if time else None,
    )
    return roles, columns[: len(names)], [*table.findings, *findings]


def _check_folds(survey: Survey, slots: Ints, split: Split, place: str) -> None:
    if split.has_test and not (slots == TEST).any():
        raise DataError(f"{place}: no row falls in the test. Raise test_size, or set it to 0.")
    event = survey.outcomes.event
    sides = [side for k in split.validated for side in (slots == k, split.teaches(slots, k))]
    for kind, rows in (("events", event), ("non-events", ~event)):
        if all((rows & side).any() for side in sides):
            continue
        groups, left = len(np.unique(survey.outcomes.unit[rows])), (rows & (slots >= 0)).sum()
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
