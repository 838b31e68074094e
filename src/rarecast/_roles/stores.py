"""How a store's labels are read: which columns have a role, and what a missing label means."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Bools
from rarecast._core.column import Column, LabelColumns
from rarecast._core.text import plural
from rarecast._findings.labels import ONLY_EVENTS_SENT
from rarecast._findings.refusals import enforce
from rarecast._tables.store.selection import StoreRows

_CONFIRMED_SHARE, _NEARLY_ALL = 0.2, 0.95  # shares of the oldest quarter of the records
_STRETCHES, _STRETCH_ROWS = 50, 100  # the most stretches of time, and the fewest records in one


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
    confirmed = _confirmed_labels(rows)
    if confirmed and (confirmed.is_sample or "label_time" not in roles):
        kept = rows.with_value(layout.target, rows.served & ~confirmed.counts, None)
        return StoreLabels(
            kept, undated, layout.label_delay if delay is None and has_time else delay
        )
    if delay is not None:
        return StoreLabels(rows.with_silence_filled(), undated, delay)
    events = rows.labelled_as(event=True)
    # A non-event that came with its record, and has no time, is one only so far.
    may_be_late = (
        rows.served & _undated(rows) & ~rows.flags("blocked")
    ).any() or "label_time" in roles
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


class _Confirmed(NamedTuple):
    """The labels of a store that is sent its non-events too."""

    counts: Bools  # marks the records whose label was sent, but for times when labels are thin
    is_sample: bool  # whether many old records never got a label


def _confirmed_labels(rows: StoreRows) -> _Confirmed | None:
    """Find whether non-events are sent as a rule, so that a missing label says nothing."""
    layout, non_events = rows.columns.layout, rows.labelled_as(event=False) & ~_undated(rows)
    is_labelled = non_events | rows.labelled_as(event=True)
    records = np.flatnonzero(rows.served & ~rows.flags("blocked"))
    if layout.time:
        records = records[rows.cells(layout.time.name).gather(records).arg_sort().to_numpy()]
    oldest = records[: -(-len(records) // 4)]
    if not len(records) or non_events[oldest].mean() < _CONFIRMED_SHARE:
        return None
    usual, counts = is_labelled[oldest].mean(), np.zeros(len(is_labelled), np.bool_)
    for stretch in np.array_split(records, np.clip(len(records) // _STRETCH_ROWS, 1, _STRETCHES)):
        chance = 3 * np.sqrt(usual * (1 - usual) / len(stretch))
        # Where labels are thin, the events may have come and the non-events not.
        if is_labelled[stretch].mean() >= _NEARLY_ALL * usual - chance:
            counts[stretch] = is_labelled[stretch]
    return _Confirmed(counts, usual < _NEARLY_ALL)


def has_label_times(rows: StoreRows) -> bool:
    """Say whether every event has a time, and an empty label and time means none so far.

    In a file, that is what they mean only beside a column of label times.
    """
    layout = rows.columns.layout
    unknown = rows.labelled_as(event=True)
    if "label_time" not in layout.roles.values():
        is_empty = rows.cells(layout.target).is_null().to_numpy()
        unknown = unknown | (is_empty & ~rows.served & ~rows.flags("blocked"))
    return layout.label_time is not None and not np.any(unknown & _undated(rows))


def _undated(rows: StoreRows) -> Bools:
    return rows.cells(rows.columns.names["label_time"]).is_null().to_numpy()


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
