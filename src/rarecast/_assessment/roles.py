"""The roles that a model remembers, found again in a table of later rows."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from rarecast._core.column import Column, FollowUp, Roles
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner
from rarecast._core.time.duration import Duration
from rarecast._core.time.span import TimeRange
from rarecast._findings.labels import BLOCKED_ABSENT, LABELS_TAKEN_AS_FINAL
from rarecast._model.artifact import Artifact
from rarecast._policies.policy import Setting
from rarecast._roles.times import time_range
from rarecast._rows.maturity import Maturity
from rarecast._scoring.scorer import ModelScorer
from rarecast._tables.table import Table


def find_roles(
    artifact: Artifact,
    table: Table,
    target: str | None,
    weight: str | None,
    group: str | None,
) -> Roles:
    """Use the columns named, or else the columns that had each role in training, if present."""
    if known := artifact.roles or table.roles:
        old = known
    else:
        features = {column.name for column in ModelScorer.of(artifact.model, table).columns}
        others = [target] if target else [name for name in table.columns if name not in features]
        if len(others) != 1:
            raise DataError(
                f"{table.name}: the model was trained elsewhere and does not know which column "
                "holds the labels. Name it with target (--target)."
            )
        old = Roles(Column(others[0], "category"))
    roles = inherited_roles(old, table, artifact.model.schema.columns)
    return structs.replace(
        roles,
        target=table.category(target or old.target.name, old.target),
        weight=Column(table.find(weight), "number") if weight else roles.weight,
        group=Column(table.find(group), "category") if group else roles.group,
    )


def inherited_roles(old: Roles, table: Table, inputs: Sequence[Column]) -> Roles:
    """Keep the roles of training that the table has columns for, spelt as in the table.

    A column that is one of the model's ``inputs`` too keeps that name, so that it is read once.
    """

    def inherited(column: Column | None) -> Column | None:
        if column is None or not table.has(column.name):
            return None
        return structs.replace(column, name=Setting(table, inputs).find(column).name)

    if own := table.roles:
        old = structs.replace(
            own,
            target=old.target,
            weight=old.weight,
            group=old.group,
            entity=old.entity,
            time=old.time or own.time,
        )
    labels = old.labels.among(table.has)
    if labels.time and old.time:
        table.find(old.time.name)  # a label's time means nothing without the row's
    return Roles(
        old.target,
        inherited(old.weight),
        inherited(old.group),
        inherited(old.time) if old.label_delay or labels.time else None,
        inherited(old.entity),
        old.label_delay,
        labels,
        old.delays,
        exposure=old.exposure and Setting(table, inputs).find(old.exposure),
        follow_up=_follow_up(old, table, inputs),
    )


def _follow_up(old: Roles, table: Table, inputs: Sequence[Column]) -> FollowUp | None:
    """Find the durations, which labels mean nothing without."""
    if (follow_up := old.follow_up) is None or not (
        table.has(old.target.name) or table.has(follow_up.duration.name)
    ):
        return follow_up
    try:
        return structs.replace(follow_up, duration=Setting(table, inputs).find(follow_up.duration))
    except DataError as error:
        raise DataError(f"{error} The labels need the durations that go with them.") from None


def maturity_of(
    roles: Roles,
    time: Column | None,
    table: Table,
    history: Table | None,
    runner: Runner,
    extent: TimeRange | None = None,
) -> Maturity | None:
    """Return the model's label delay, with the last time of the table or its history as today.

    ``extent`` is the range of the table's times, if it has been read already.
    """
    if time is None or not (roles.label_delay or roles.labels.time):
        return None
    delay = Duration(roles.label_delay or 0.0).on("The model's label_delay", time)
    maturity = Maturity(time, delay, extent or time_range(table, time, runner))
    if history and history.has(time.name):
        return replace(maturity, known_until=time_range(history, time, runner).last)
    return maturity


def final_label_findings(artifact: Artifact, roles: Roles) -> list[Finding]:
    """Note that a table lacks the labels' times that training had."""
    trained = artifact.roles.labels.time if artifact.roles else None
    return [LABELS_TAKEN_AS_FINAL(column=trained.name)] if trained and not roles.labels.time else []


def absent_block_findings(artifact: Artifact, table: Table) -> list[Finding]:
    """Refuse a table that has a blocking system's columns, but does not mark the blocked rows."""
    trained = artifact.roles.labels if artifact.roles else None
    if not (trained and trained.blocked) or table.has(trained.blocked.name) or table.roles:
        return []
    present = [c.name for c in (trained.audited, trained.logged) if c and table.has(c.name)]
    if not present:
        return []
    return [BLOCKED_ABSENT(table=table.name, present=present[0], column=trained.blocked.name)]
