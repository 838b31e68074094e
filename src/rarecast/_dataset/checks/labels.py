"""Finding labels or weights that do not stand for the rows: unfinished labels, class weights."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._core.time.duration import time_in_words
from rarecast._dataset.checks.doubled import doubled_findings
from rarecast._findings.labels import (
    CLASS_WEIGHTS,
    EVENTS_APPENDED,
    NO_EVENT_AFTER,
    NO_EVENT_BETWEEN,
    ONLY_EVENTS_AFTER,
    ONLY_EVENTS_BEFORE,
    ONLY_EVENTS_BETWEEN,
    SEGMENT_UNLABELLED,
    TABLE_OF_COUNTS,
)
from rarecast._rows.bound import BoundTable
from rarecast._rows.targets import Targets

_MIN_EXPECTED = 20  # rows of a label that the last stretch lacks
_JUST_BEFORE = 40  # rows of that label that are expected in the stretch that it is compared with
_LONGER = 2  # times the longest earlier run without that label
# The events' weight over the non-events': where each class has one weight, and otherwise.
_CLASS_RATIO, _HEAVY_RATIO = 1.2, 4
_PERIODS = 32
_MOSTLY_REPORTED = 0.5
_MIN_REVERSED, _NEARLY_ALL = 100, 0.8  # events in one of those periods, and their share
_MANY_TWINS = 0.3  # the share of the events that have a non-event with the same cells


def label_findings(
    frame: pl.DataFrame,
    rows: Targets,
    keep_rate: float,
    roles: Roles,
    dates: Sequence[Column],
    unlabelled: int,
    whole: tuple[BoundTable, Sequence[Column]] | None = None,
) -> list[Finding]:
    """Refuse events that were appended, and labels that are lost in a segment or along a date.

    The rows are all the events, and a share ``keep_rate`` of the non-events. ``whole`` is the
    table and the columns that they were drawn from, to count copies that a small share cannot show.
    """
    findings = []
    if rows.weight is None or not np.ptp(rows.weight):
        cells = frame if rows.time is None else frame.with_columns(pl.Series("", rows.time))
        findings = doubled_findings(cells, rows.event, keep_rate, whole)
        if not (findings or roles.group):  # one customer's rows may be equal until the event
            findings = _appended_findings(cells, rows.event, keep_rate)
    if findings := findings or _blank_segment_findings(frame, rows.event, unlabelled):
        return findings
    counted = np.arange(len(rows))
    if rows.group is not None:  # an outbreak in one group is no stretch: any one row stands for it
        shuffled = np.random.default_rng(0).permutation(counted)
        keys = np.column_stack([rows.group, rows.event])[shuffled]
        counted = shuffled[np.unique(keys, axis=0, return_index=True)[1]]
    if rows.reported is not None:  # young rows have few events yet
        counted = counted[rows.reported[counted] > _MOSTLY_REPORTED]
    if roles.time_at_risk:  # so have rows that were watched only briefly
        return []
    for column in dates:
        times = rows.time
        if times is None:
            times = frame[column.name].to_physical().cast(pl.Float64).to_numpy()
        if findings := _unfinished_findings(times[counted], rows.event[counted], column, keep_rate):
            return findings
    return []


def _unfinished_findings(
    row_times: Floats, event: Bools, time: Column, keep_rate: float
) -> list[Finding]:
    """Refuse a stretch of time whose labels are lost or reversed. A model would learn it."""
    is_known = np.isfinite(row_times)
    times, index = np.unique(row_times[is_known], return_inverse=True)
    events = np.bincount(index, event[is_known]).astype(np.float64)
    others = np.bincount(index) - events
    rows, in_table = others + events, others / keep_rate

    def when(place: int) -> str:
        return time_in_words(times[place], time)

    if (last := _abrupt_end(others, rows)) is not None:
        return [ONLY_EVENTS_AFTER(time=time.name, start=when(last))]
    if (last := _abrupt_end(events, rows)) is not None:
        return [NO_EVENT_AFTER(time=time.name, start=when(last))]
    if (last := _abrupt_end(others[::-1], rows[::-1])) is not None:
        return [ONLY_EVENTS_BEFORE(time=time.name, end=when(-1 - last))]
    if ends := _mostly_events(times, in_table, events) or _abrupt_gap(times, others, rows):
        return [ONLY_EVENTS_BETWEEN(time=time.name, start=when(ends[0]), end=when(ends[1]))]
    if ends := _abrupt_gap(times, events, rows):
        return [NO_EVENT_BETWEEN(time=time.name, start=when(ends[0]), end=when(ends[1]))]
    return []


def _mostly_events(times: Floats, others: Floats, events: Floats) -> tuple[int, int] | None:
    """Return the first and last place of a period of nearly all events, if events are rare."""
    if len(times) < _PERIODS:
        return None
    period = np.linspace(times[0], times[-1], _PERIODS + 1)[1:-1].searchsorted(times)
    period_events, rows = (
        np.bincount(period, counts, _PERIODS) for counts in (events, events + others)
    )
    rates = period_events / rows.clip(1)
    share = np.where(period_events >= _MIN_REVERSED, rates, 0)
    if share.max() < _NEARLY_ALL or np.median(rates[rows > 0]) > 1 - _NEARLY_ALL:
        return None
    places = np.flatnonzero(period == share.argmax())
    return int(places[0]), int(places[-1])


def _abrupt_gap(times: Floats, counts: Floats, rows: Floats) -> tuple[int, int] | None:
    """Return the places around one long gap in a label, if the label stops and starts abruptly."""
    if len(seen := np.flatnonzero(counts)) < _MIN_EXPECTED:
        return None
    through = np.cumsum(rows)
    runs = (through - rows)[seen[1:]] - through[seen[:-1]]
    first, last = seen[runs.argmax() :][:2].tolist()
    is_alone = runs.max() > _LONGER * np.sort(runs)[-2]
    is_long = times[last] - times[first] > (times[-1] - times[0]) / _PERIODS
    stops = _abrupt_end(counts[:last], rows[:last]) is not None
    starts = _abrupt_end(counts[:first:-1], rows[:first:-1]) is not None
    return (first, last) if is_alone and is_long and stops and starts else None


def _abrupt_end(counts: Floats, rows: Floats) -> int | None:
    """Return the last place that has a label, if many rows follow and it did not dwindle first."""
    if not len(seen := np.flatnonzero(counts)):
        return None
    last, through = int(seen[-1]), np.cumsum(rows)
    before = through - rows
    stretch, rate = through[-1] - through[last], counts.sum() / through[last]
    longest = (before[seen] - np.append(0, through[seen[:-1]])).max()
    if rate * stretch < _MIN_EXPECTED or stretch <= _LONGER * longest:
        return None
    first = through.searchsorted(through[last] - _JUST_BEFORE / rate, "right")
    return last if 2 * counts[first:].sum() >= rate * (through[last] - before[first]) else None


def _blank_segment_findings(frame: pl.DataFrame, event: Bools, unlabelled: int) -> list[Finding]:
    """Refuse a level that has only events, if the unlabelled rows could be its non-events."""
    for cells in frame.select(pl.selectors.string()) if unlabelled else ():
        of_events, of_others = (cells.alias("value").filter(rows) for rows in (event, ~event))
        alone = of_events.filter(~of_events.is_in(of_others.unique().implode())).drop_nulls()
        count = alone.unique_counts().to_numpy().max(initial=0)
        if _MIN_EXPECTED <= count <= unlabelled / 2:
            return [SEGMENT_UNLABELLED(column=cells.name, count=count, unlabelled=unlabelled)]
    return []


def count_findings(frame: pl.DataFrame, rows: Targets, column: Column | None) -> list[Finding]:
    """Refuse a table of counts, which has a row for each combination of cells and a label."""
    if column is None or rows.weight is None or (rows.weight % 1).any() or not frame.width:
        return []
    keys = frame.hash_rows().to_numpy()
    events, others = keys[rows.event], keys[~rows.event]
    are_distinct = all(len(np.unique(hashes)) == len(hashes) > 1 for hashes in (events, others))
    if not are_distinct or np.isin(events, others).mean() < _MANY_TWINS:
        return []
    return [TABLE_OF_COUNTS(column=column.name)]


def _appended_findings(frame: pl.DataFrame, event: Bools, keep_rate: float) -> list[Finding]:
    """Refuse events that are also there as non-events."""
    if not frame.width or event.sum() * keep_rate < _MIN_EXPECTED:
        return []
    keys = frame.hash_rows().to_numpy()
    others, counts = np.unique(keys[~event], return_counts=True)
    twins = np.isin(keys[event], others).mean() / keep_rate
    repeats = counts[counts > 1].sum() / max(counts.sum(), 1) / keep_rate
    if twins >= 2 * _MANY_TWINS and repeats <= twins / 10:
        return [EVENTS_APPENDED(share=min(twins, 1))]
    return []


def class_weight_findings(
    event: Bools, weight: Floats | None, column: Column | None
) -> list[Finding]:
    """Refuse weights that favour the events. Weights that undo a sampling favour the non-events."""
    if column is None or weight is None or event.all() or not event.any():
        return []
    events, others = weight[event], weight[~event]
    is_by_class = all(np.allclose(weights, weights[0], atol=0) for weights in (events, others))
    ratio, least = events.mean() / others.mean(), _CLASS_RATIO if is_by_class else _HEAVY_RATIO
    if ratio < least or np.median(events) < least * np.median(others):
        return []
    return [CLASS_WEIGHTS(column=column.name, ratio=ratio)]
