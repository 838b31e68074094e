"""How a store's labels are read: which columns have a role, and what a missing label means."""

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column, LabelColumns
from rarecast._core.errors import DataError
from rarecast._core.text import plural
from rarecast._core.time.duration import HOUR, Duration
from rarecast._core.time.span import TimeRange
from rarecast._findings.labels import ONLY_EVENTS_SENT, SOME_NON_EVENTS_SENT
from rarecast._findings.refusals import enforce
from rarecast._tables.store.selection import StoreRows

_CONFIRMED_SHARE, _NEARLY_ALL = 0.25, 0.95  # shares of a stretch's records
_MANY, _FAR_FEWER = 20, 5  # the least count that shows a pattern; a factor
_LATEST, _SLOWER = 0.99, 1.25  # a quantile of the delays; a factor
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
    if confirmed and (confirmed.has_gaps or "label_time" not in roles):
        if confirmed.has_gaps:
            refusal = SOME_NON_EVENTS_SENT(table=rows.table.name, share=1 - confirmed.share)
            enforce([refusal], rows.table.allow)
        return _while_confirmed(rows, confirmed, undated, has_time, delay)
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

    is_sent: Bools
    first_pending: int | None  # the record from which the labels have not all come yet
    share: float  # of the records before it, that have a label

    @property
    def has_gaps(self) -> bool:
        """Whether many records are old enough for a label, and have none."""
        return self.share < _NEARLY_ALL


def _while_confirmed(
    rows: StoreRows,
    confirmed: _Confirmed,
    columns: LabelColumns,
    has_time: bool,
    delay: str | float | None,
) -> StoreLabels:
    """Keep only the labels that were sent, and leave out the records whose labels are pending."""
    layout, first = rows.columns.layout, confirmed.first_pending
    rows = rows.with_value(layout.target, rows.served & ~confirmed.is_sent, None)
    least = layout.label_delay if delay is None and has_time else delay
    if first is None:
        return StoreLabels(rows, columns, least)
    places = _places(rows)
    if layout.time and has_time:
        needed = np.nextafter(TimeRange.of(places, layout.time).last - places[first], np.inf)
        if least is not None and Duration(least).length >= needed:
            return StoreLabels(rows, columns, least)
        if delay is None:
            is_dated = layout.time.kind == "date"
            return StoreLabels(
                rows, columns, f"{ceil(needed / HOUR)}h" if is_dated else float(needed)
            )
    return StoreLabels(rows.only(~rows.served | (places < places[first])), columns, least)


def _places(rows: StoreRows) -> Floats:
    """Return the rows' times, or else their numbers."""
    time = rows.columns.layout.time
    cells = rows.cells(time.name).to_physical() if time else pl.Series(rows.numbers)
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _confirmed_labels(rows: StoreRows) -> _Confirmed | None:
    """Find whether non-events are sent as a rule, so that a missing label says nothing."""
    events, written = rows.labelled_as(event=True), rows.labelled_as(event=False) & ~rows.assumed
    non_events, is_sent, places = written & ~_undated(rows), written | events, _places(rows)
    records = np.flatnonzero(rows.served & ~rows.flags("blocked") & ~np.isnan(places))
    records = records[places[records].argsort(kind="stable")]
    if not non_events[records].any():
        return None
    stretches = np.array_split(records, np.clip(len(records) // _STRETCH_ROWS, 1, _STRETCHES))
    is_usual = max(non_events[some].mean() for some in stretches) >= _CONFIRMED_SHARE
    if not (is_usual or _only_riskiest(rows, records, events, non_events)):
        return None
    # The labels are pending from the last stretch in which they are as common as they get.
    shares = np.array([is_sent[some].mean() for some in stretches])
    chance = 3 * np.sqrt(shares.max() * (1 - shares.max()) / len(stretches[-1]))
    full = np.flatnonzero(shares >= _NEARLY_ALL * shares.max() - chance)[-1] + 1
    wait = _wait_for_events(rows, records, events, non_events)
    due = places[records].searchsorted(places[records[-1]] - wait, "right")
    count = min(sum(map(len, stretches[:full])), int(due))
    first_pending = int(records[count]) if count < len(records) else None
    return _Confirmed(is_sent, first_pending, float(is_sent[records[: count or None]].mean()))


def _only_riskiest(rows: StoreRows, records: Ints, events: Bools, non_events: Bools) -> bool:
    """Say whether events too are reported only among the records that were reviewed."""
    risk = rows.cells(rows.columns.names["probability"]).fill_null(0).to_numpy()[records]
    events, reviewed = events[records], risk[non_events[records]]
    if len(reviewed) < _MANY:
        return False
    is_low = risk < np.quantile(reviewed, 0.05)
    expected = risk[is_low].sum() * events[~is_low].sum() / max(risk[~is_low].sum(), 1.0)
    return bool(expected >= _MANY and events[is_low].sum() < expected / _FAR_FEWER)


def _wait_for_events(rows: StoreRows, records: Ints, events: Bools, non_events: Bools) -> float:
    """Return how long events take to be reported, if that is longer than non-events take.

    Events are too few for their lack to show in the share of the records that have a label.
    """
    if rows.columns.layout.time is None:
        return 0.0
    reported = rows.cells(rows.columns.names["label_time"]).to_physical().cast(pl.Float64)
    delays = (reported.to_numpy() - _places(rows))[records]
    of_events, of_others = (
        delays[kind[records] & ~np.isnan(delays)] for kind in (events, non_events)
    )
    if not (len(of_events) and len(of_others)):
        return 0.0
    slow, usual = (float(np.quantile(some, _LATEST)) for some in (of_events, of_others))
    return slow if slow > _SLOWER * usual else 0.0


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


def refuse_times_at_risk(store: str, exposure: object, duration: object) -> None:
    """Refuse to learn or judge on a store, whose labels say only whether there was an event."""
    if exposure or duration:
        keyword, known = (
            ("exposure", "counts and final exposures") if exposure else ("duration", "durations")
        )
        raise DataError(
            f"The store {store} keeps whether each record had an event, but not the {known} that "
            f"{keyword} needs. Read its records with read_table, add those, and give that table."
        )
