"""Keeping copies of a row, and the rows of a recurring customer, together, or refusing them.

A model that has seen one such row knows the label of the rest, so a split must keep them on one
side.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._dataset.categories.spellings import TEXT_TYPES
from rarecast._dataset.checks.links import linked_rows
from rarecast._dataset.checks.twins import (
    COARSER,
    MANY_REPEATS,
    MAX_COMPARED,
    MIN_AGREEMENT,
    MIN_EVENT_KEYS,
    SOME_REPEATS,
    Twins,
    TwinSearch,
)
from rarecast._dataset.profile import DataProfile, is_identifier, is_named_as_id, is_person_id
from rarecast._findings.labels import (
    COPIES_KEPT_TOGETHER,
    OVERSAMPLED,
    RECURRING_IDENTIFIER,
    RECURRING_KEPT_TOGETHER,
    REPEATS_ACROSS_GROUPS,
)
from rarecast._rows.bound import BoundTable
from rarecast._rows.row_key import RowKey
from rarecast._tables.names import listed
from rarecast._tables.table import Table

_MAX_IGNORED = 8  # columns that are read only to look for an id


@dataclass(frozen=True)
class Repeats:
    """How to keep the rows that belong together on one side of a split, and what to say of it."""

    key: RowKey | None = None
    findings: Sequence[Finding] = ()
    identifiers: Sequence[Column] = ()  # these columns name what recurs, and so are not inputs


def ignored_ids(table: Table, ignore: Sequence[str], read: Sequence[Column]) -> list[Column]:
    """Return the ignored columns that may name a customer; if many do, only those named as ids."""
    names = {*map(table.find, ignore)} - {column.name for column in read}
    columns = [
        Column(name, "category")
        for name in table.columns
        if name in names and all(map(_may_hold_ids, table.dtypes(name)))
    ]
    if len(columns) > _MAX_IGNORED:
        return [c for c in columns if is_named_as_id(c.name) or is_person_id(c)][:_MAX_IGNORED]
    return columns


def _may_hold_ids(dtype: pl.DataType | None) -> bool:
    return dtype is None or dtype in TEXT_TYPES or dtype.is_numeric()


def find_repeats(
    profile: DataProfile,
    features: Sequence[Column],
    roles: Roles,
    stated: Collection[str],
    entities: Sequence[Column],
) -> Repeats:
    """Look for copies, and for recurring customers unless history is to learn their labels.

    A customer's id marks their rows even if it is ignored.
    """
    ignored = [Column(name, "category") for name in profile.ignored.columns]
    stated = {*stated} - {*profile.ignored.columns}
    features = [column for column in features if column != roles.time]
    whole_row = [
        column
        for column in features
        if column.kind == "text" or not profile.identifies_rows(column.name)
    ]
    if not whole_row or not 0 < profile.targets.event.sum() < len(profile.targets):
        return Repeats()
    whole_row += filter(None, [roles.time])
    search = TwinSearch(profile, features, ignored, roles.time)
    twins = Twins(search, whole_row)
    is_oversampled = twins.are_copies and twins.are_only_of_events
    findings = [OVERSAMPLED(share=twins.repeat_share)] if is_oversampled else []
    twins = search.twins(whole_row) if roles.group else twins
    best = copies = twins if twins.are_copies else None
    if not roles.time:
        best = (
            search.people([*(whole_row if copies else features), *ignored], stated, copies) or best
        )
    of_labels = entities if roles.label_delay is not None or roles.labels.time else ()
    are_entities = any(search.twins([entity]).are_recurring for entity in of_labels)
    for other in () if are_entities else search.recurring():
        if best is None or other.event_groups < COARSER * best.event_groups:
            best = other
    if not (roles.time or findings) and (near := _near_copies(profile, twins, best, roles.group)):
        return near
    if best is None:
        return Repeats(None, findings)
    if roles.group:
        if best.repeat_share >= MANY_REPEATS:
            findings.append(_across_groups(best, best is copies, roles.group))
        return Repeats(None, findings)
    if best is copies:
        ids = [column for column in _row_numbers(profile, best) if column.name not in stated]
        kept = COPIES_KEPT_TOGETHER(share=best.repeat_share, ids=listed(c.name for c in ids))
        return Repeats(best.key, findings or [kept], ids)
    first, *others = best.columns
    is_id = first.kind == "category" or (is_person_id(first) and first.name not in stated)
    ids = [first] if is_id and not others else []
    if ids and first.name in stated:
        findings.append(RECURRING_IDENTIFIER(names=_named(best)))
        return Repeats(copies.key if copies else None, findings)
    return Repeats(best.key, [*findings, RECURRING_KEPT_TOGETHER(names=_named(best))], ids)


def _near_copies(
    profile: DataProfile, exact: Twins, best: Twins | None, group: Column | None
) -> Repeats | None:
    """Find rows of both labels that were copied with changes, beyond those that a key has found.

    Where only the events are alike, as in a campaign of spam, new events will be like them too.
    """
    event, columns = profile.targets.event, exact.columns
    found = best.repeat_share if best else 0.0
    of_events = linked_rows(profile.frame[np.flatnonzero(event)[:MAX_COMPARED]], columns)
    if _repeated_share(of_events) < found + SOME_REPEATS:
        return None
    first = linked_rows(profile.frame, columns)
    share, has_twin = _repeated_share(first[event]), np.bincount(first)[first] > 1
    has_non_event = np.isin(first, first[~event])
    if (
        share < found + SOME_REPEATS
        or len(np.unique(first[event & has_twin])) < MIN_EVENT_KEYS
        or has_non_event[event & has_twin].mean() > (1 - MIN_AGREEMENT) * profile.keep_rate
        or _repeated_share(first[~event]) < share * profile.keep_rate / 2
    ):
        return None
    if group:
        assert profile.targets.group is not None
        apart = np.unique(np.column_stack([first, profile.targets.group])[event], axis=0)[:, 0]
        if (across := _repeated_share(apart)) < max(found + SOME_REPEATS, MANY_REPEATS):
            return None
        return Repeats(None, [REPEATS_ACROSS_GROUPS(share=across, names=None, group=group.name)])
    key, position = (best or exact).key, profile.targets.position
    groups = key.groups(profile.all_cells, position, None)[first]
    order = np.flatnonzero(has_twin)[np.argsort(position[has_twin])]
    key = replace(key, linked=(position[order], groups[order]))
    return Repeats(key, [COPIES_KEPT_TOGETHER(share=share, ids="")])


def _repeated_share(keys: Ints) -> float:
    return 1 - len(np.unique(keys)) / len(keys)


def with_row_key(
    table: BoundTable, profile: DataProfile, key: RowKey | None
) -> tuple[BoundTable, DataProfile]:
    """Give the key's groups to the sampled rows, and to the rows of every later pass."""
    if key is None:
        return table, profile
    rows = profile.targets
    targets = replace(rows, group=key.groups(profile.all_cells, rows.position, rows.time))
    return replace(table, reader=replace(table.reader, key=key)), replace(profile, targets=targets)


def _row_numbers(profile: DataProfile, copies: Twins) -> list[Column]:
    """Return the numbers that would be identifiers, had their rows not been copied."""
    return [
        column
        for column in copies.key.columns
        if column.kind == "number"
        and is_identifier(profile.frame[column.name].gather(copies.examples), profile.keep_rate)
    ]


def _named(twins: Twins) -> str:
    return listed([column.name for column in twins.columns])


def _across_groups(twins: Twins, are_copies: bool, group: Column) -> Finding:
    names = None if are_copies else _named(twins)
    return REPEATS_ACROSS_GROUPS(share=twins.repeat_share, names=names, group=group.name)
