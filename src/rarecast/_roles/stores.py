"""How a store's labels are read: which columns have a role, and what a missing label means."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rarecast._core.column import Column, LabelColumns
from rarecast._core.text import plural
from rarecast._findings.labels import ONLY_EVENTS_SENT
from rarecast._findings.refusals import enforce
from rarecast._tables.store.selection import StoreRows


class StoreLabels(NamedTuple):
    """A store's rows, and the roles under which their labels are right."""

    rows: StoreRows
    columns: LabelColumns
    delay: str | float | None = None


def store_labels(
    rows: StoreRows, *, has_time: bool, delay: str | float | None, knows_delays: bool = False
) -> StoreLabels:
    """Allow for late labels by a delay that is asked for, the labels' times or the store's delay.

    Where none applies, a silent record has no label. That is refused if only events get labels.
    """
    layout, silent = rows.columns.layout, rows.silent
    roles = set(layout.roles.values())
    columns = _as_models_name_them(rows.columns.labels, layout.roles)
    if not ("blocked" in roles or rows.flags("blocked").any() or rows.flags("audited").any()):
        columns = LabelColumns(columns.time)
    undated = structs.replace(columns, time=None)
    if delay is not None:
        return StoreLabels(rows.with_silence_filled(), undated, delay)
    events = rows.labelled_as(event=True)
    may_be_late = silent.any() or "label_time" in roles
    if has_time and may_be_late and has_label_times(rows) and (knows_delays or events.any()):
        return StoreLabels(rows.with_silence_filled(), columns)
    if has_time and layout.label_delay is not None:
        return StoreLabels(rows.with_silence_filled(), undated, layout.label_delay)
    served = rows.served
    if (events & served).any() and silent.sum() > (rows.labelled_as(event=False) & served).sum():
        refusal = ONLY_EVENTS_SENT(
            table=rows.table.name, records=plural(int(silent.sum()), "record"), has_time=has_time
        )
        enforce([refusal], rows.table.allow)
    return StoreLabels(rows, undated)


def has_label_times(rows: StoreRows) -> bool:
    """Say whether every event has a time, and an empty label and time means none so far.

    In a file, that is what they mean only beside a column of label times.
    """
    layout = rows.columns.layout
    unknown = rows.labelled_as(event=True)
    if "label_time" not in layout.roles.values():
        is_empty = rows.cells(layout.target).is_null().to_numpy()
        unknown = unknown | (is_empty & ~rows.served & ~rows.flags("blocked"))
    is_undated = rows.cells(rows.columns.names["label_time"]).is_null().to_numpy()
    return layout.label_time is not None and not np.any(unknown & is_undated)


def _as_models_name_them(columns: LabelColumns, roles: Mapping[str, str]) -> LabelColumns:
    """Prefer the names that models have used, so that a new model reads the same files."""
    names = {role: name for name, role in roles.items()}

    def named(role: str, column: Column | None) -> Column | None:
        return column and structs.replace(column, name=names.get(role, column.name))

    return LabelColumns(
        named("label_time", columns.time),
        blocked=named("blocked", columns.blocked),
        logged=named("logged", columns.logged),
        audited=named("audited", columns.audited),
    )
