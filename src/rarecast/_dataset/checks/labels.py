"""Finding labels or weights that do not stand for the rows: unfinished labels, class weights."""

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.refusals import refusal
from rarecast._core.time.duration import time_in_words

_MIN_EXPECTED = 20  # rows of a label that the last stretch lacks
_JUST_BEFORE = 40  # rows of that label that are expected in the stretch that it is compared with
_LONGER = 2  # times the longest earlier run without that label
# The events' weight over the non-events': where each class has one weight, and otherwise.
_CLASS_RATIO, _HEAVY_RATIO = 1.2, 4
# The label that a stretch may lack, and the remedy.
_STRETCHES = {
    ("after", "a non-event"): "If open cases were left empty, drop the events among them too.",
    ("after", "an event"): (
        "If events are reported late, give label_delay (--label-delay) with time, or drop the rows."
    ),
    ("before", "a non-event"): "If only the events were kept from that time, drop them.",
}


def label_totals(times: Floats, event: Bools) -> Floats:
    """Return a row for each distinct time: the time, its non-events and its events."""
    is_known = np.isfinite(times)
    distinct, index = np.unique(times[is_known], return_inverse=True)
    counts = (np.bincount(index, rows[is_known], len(distinct)) for rows in (~event, event))
    return np.column_stack([distinct, *counts])


def unfinished_findings(totals: Floats, time: Column) -> list[Finding]:
    """Refuse rows at either end of whose times a label stops abruptly, as `label_totals` shows.

    A model would learn that stretch, and carry it on to every row beyond.
    """
    times, index = np.unique(totals[:, 0], return_inverse=True)
    summed = np.zeros((len(times), 2))
    np.add.at(summed, index, totals[:, 1:])
    others, events = summed.T
    for (side, lacking), counts in zip(_STRETCHES, (others, events, others), strict=True):
        step = 1 if side == "after" else -1
        if (last := _abrupt_end(counts[::step], (others + events)[::step])) is not None:
            message = (
                f'No row whose "{time.name}" is {side} {time_in_words(times[::step][last], time)} '
                f"is labelled as {lacking}, unlike the rows next to those. That would make the "
                f"probabilities wrong. {_STRETCHES[side, lacking]}"
            )
            return [refusal("labels-immature", message)]
    return []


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


def blank_segment_findings(frame: pl.DataFrame, event: Bools, unlabelled: int) -> list[Finding]:
    """Refuse a category's value that has only events, if the empty labels could be its others."""
    for cells in frame.select(pl.selectors.string()) if unlabelled else ():
        of_events, of_others = (cells.alias("value").filter(rows) for rows in (event, ~event))
        alone = of_events.filter(~of_events.is_in(of_others.unique().implode())).drop_nulls()
        count = alone.unique_counts().to_numpy().max(initial=0)
        if _MIN_EXPECTED <= count <= unlabelled / 2:
            message = (
                f'One value of "{cells.name}" has {count:,} events and no non-event, and '
                f"{unlabelled:,} rows have no label. If its non-events were left empty, it would "
                "seem certain. Fill in those labels, or drop all the rows of that value."
            )
            return [refusal("unlabelled-rows", message)]
    return []


def class_weight_findings(
    event: Bools, weight: Floats | None, column: Column | None
) -> list[Finding]:
    """Refuse weights that favour the events. Those that undo a sampling favour the non-events."""
    if column is None or weight is None or event.all() or not event.any():
        return []
    events, others = weight[event], weight[~event]
    is_by_class = all(np.allclose(each, each[0], atol=0) for each in (events, others))
    ratio, least = events.mean() / others.mean(), _CLASS_RATIO if is_by_class else _HEAVY_RATIO
    if ratio < least or np.median(events) < least * np.median(others):
        return []
    message = (
        f'In "{column.name}", an event weighs {ratio:.3g} times as much as a non-event. '
        "sample_weight says how many cases a row stands for, so class weights, keep rates or costs "
        "would make the probabilities too high. Rare events need no weights, and costs belong in "
        "the threshold rule (cost_fp, cost_fn)."
    )
    return [refusal("rebalanced-model", message)]
