"""The labels that a service is sent: their values, their times, and which of several counts."""

import time
from datetime import datetime, timedelta
from math import isnan
from statistics import median
from typing import cast

import numpy as np
from msgspec import structs

from rarecast._core.column import Column, LabelColumns
from rarecast._core.errors import DataError
from rarecast._core.label import TRUTH, Classes
from rarecast._core.text import text_key
from rarecast._core.time.duration import DAY, SECOND, time_in_words
from rarecast._history.rows import time_of
from rarecast._online.records import RawRecord
from rarecast._online.rows import RowMaker, read_or_none
from rarecast._roles.labels import label_arrivals
from rarecast._store.cells import loaded_cell
from rarecast._store.format import RECORDS, Cells, Outcome
from rarecast._tables.names import quoted
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.zones import ZoneError
from rarecast._tables.store.columns import label_clock

_RECENT = 25  # records, whose median time is now where times are plain numbers


def read_label(label: object, classes: Classes, place: str) -> bool:
    """Say whether a label is the event."""
    if (is_event := classes.is_event(label)) is None:
        raise DataError(
            f"{place}: found {quoted(label)}, but {classes.expected}. Fix the value, or leave it "
            "out if it is not known yet."
        )
    return is_event


def own_outcome(
    record: RawRecord, cells: Cells, place: str, maker: RowMaker, *, is_timed: bool
) -> Outcome:
    """Read any label that a record holds itself. If labels are timed, an event needs a time."""
    sent, layout = maker.roles_in(record), maker.layout
    audited = "audited" in sent and TRUTH.get(text_key(sent["audited"]), False)
    blocked = "blocked" in sent and TRUTH.get(text_key(sent["blocked"]), False) and not audited
    event = reported = None
    if "target" in sent and (label := read_or_none(sent["target"], Column("", "category"))):
        where = f"{place}, column {quoted(layout.target)}"
        event = read_label(label, layout.classes, where)
        if "label_time" in sent:
            reported = label_time(sent["label_time"], cells, place, maker)
        elif event and is_timed:
            raise DataError(
                f"{where}: the label is an event, and has no time. Give that too, or leave the "
                "label out and send it to /labels."
            )
    return Outcome(
        True, event, reported, was_sent=event is not None, blocked=blocked, audited=audited
    )


def label_time(given: object, cells: Cells, place: str, maker: RowMaker) -> float:
    """Read the time of a record's label, on the labels' clock. None stands for now."""
    clock, happened = label_clock(maker.layout), _time_in(cells, maker)
    own = maker.layout.time or clock
    if given is None:
        return float(np.fmax(now_on(clock, maker), _on(clock, own, happened)))
    try:
        try:
            reported = time_of(cast(float, read_cell(given, clock)), clock)
        except ZoneError:  # it may be written as the records' times are
            reported = _on(clock, own, time_of(cast(float, read_cell(given, own)), own))
    except ValueError:
        reported = np.nan
    if isnan(reported):
        form = "the records' times, with a zone only if they have one"
        raise DataError(
            f"{place}: the label's time, {quoted(given)}, cannot be read. Write it like "
            f"{form if maker.layout.time else '2026-03-09T14:00Z, with its zone'}."
        )
    if _on(own, clock, reported, end_of_day=True) < happened:
        raise DataError(
            f"{place}: the label's time, {quoted(given)}, is before its record's, "
            f"{time_in_words(happened, own)}. Correct it, and check its time zone."
        )
    return reported


def now_on(clock: Column, maker: RowMaker) -> float:
    """Return the present, as a time of this column. Dates with no zone are on the local clock."""
    if clock.kind != "date":
        times = [_time_in(row.cells, maker) for row in maker.store.latest_records(_RECENT)]
        return median([time for time in times if not isnan(time)] or [0.0])
    own = maker.layout.time or clock
    if clock.zones == () and not own.zones:
        return float((datetime.now() - datetime(1970, 1, 1)) // timedelta(microseconds=1))
    return _on(clock, own if own.zones else clock, round(time.time() * SECOND))


def _time_in(cells: Cells, maker: RowMaker) -> float:
    if (column := maker.layout.time) is None:
        return np.nan
    spelt = maker.layout.columns[RECORDS][maker.time_name]
    return time_of(read_or_none(loaded_cell(cells.get(maker.time_name), spelt), column), column)


def _on(clock: Column, other: Column, moment: float, *, end_of_day: bool = False) -> float:
    """Put a time of another column on this one's clock. A bare date may stand for its day's end."""
    columns = LabelColumns(other, DAY - 1 if end_of_day and clock.kind == "date" else 0.0)
    return float(label_arrivals(np.array([moment], np.float64), columns, clock).item())


def relabelled(old: Outcome, event: bool, reported: float | None, *, is_dated: bool) -> Outcome:
    """Return a record's outcome after a label, so that labels may come twice and in any order.

    A label keeps the earliest time given for it. The other label replaces it unless it is older.
    ``is_dated`` says that ``reported`` was given, and does not just stand for now.
    """
    if old.event is None or old.label_time is None:
        is_news = old.event != event or (is_dated and event)
    else:
        is_older = reported is None or (is_dated and reported < old.label_time)
        is_correction = not is_older or (is_dated and old.is_tentative)
        is_news = is_dated and is_older if old.event == event else is_correction
    if not is_news:
        return old
    is_tentative = not is_dated and old.event is None
    return structs.replace(
        old, event=event, label_time=reported, was_sent=True, is_tentative=is_tentative
    )


def refiled(old: Outcome, event: bool, reported: float | None) -> Outcome:
    """Return a record's outcome after a file has given it a label.

    That replaces an earlier file's. It replaces one that was sent only if it is newer, or is an
    event, since the file's source may not know of the labels that were sent.
    """
    if old.was_sent and reported is not None:
        return relabelled(old, event, reported, is_dated=True)
    if old.was_sent and (old.event or not event):
        return old
    return structs.replace(
        old, event=event, label_time=reported, was_sent=False, is_tentative=False
    )
