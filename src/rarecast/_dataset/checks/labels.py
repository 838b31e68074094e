"""Finding labels or weights that do not stand for the rows: unfinished labels, class weights."""

import numpy as np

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
_UNFINISHED = {
    "event": "If events are reported late, give label_delay (--label-delay) with time, or drop",
    "non-event": "If open cases were left empty, drop the events among them too: all of",
}


def label_totals(times: Floats, event: Bools) -> Floats:
    """Return a row for each distinct time: the time, its non-events and its events."""
    is_known = np.isfinite(times)
    distinct, index = np.unique(times[is_known], return_inverse=True)
    counts = (np.bincount(index, rows[is_known], len(distinct)) for rows in (~event, event))
    return np.column_stack([distinct, *counts])


def unfinished_findings(totals: Floats, time: Column) -> list[Finding]:
    """Refuse rows in whose last stretch of time one label stops abruptly, as `label_totals` shows.

    A model would learn that stretch, and carry it forward to every later row.
    """
    times, index = np.unique(totals[:, 0], return_inverse=True)
    by_label = [np.bincount(index, counts, len(times)) for counts in totals.T[1:]]
    rows = np.cumsum(np.add(*by_label))
    for lacking, counts in zip(("non-event", "event"), by_label, strict=True):
        if not len(seen := np.flatnonzero(counts)):
            continue
        last = seen[-1]
        stretch, rate = rows[-1] - rows[last], counts.sum() / rows[last]
        longest = (np.append(0, rows)[seen] - np.append(0, rows[seen[:-1]])).max()
        if rate * stretch < _MIN_EXPECTED or stretch <= _LONGER * longest:
            continue
        # A label that dwindles, as churn does with a later last visit, is no fault.
        before = rows.searchsorted(rows[last] - _JUST_BEFORE / rate, "right")
        if 2 * counts[before:].sum() >= rate * (rows[last] - np.append(0, rows)[before]):
            message = (
                f'No row whose "{time.name}" is after {time_in_words(times[last], time)} is '
                f"labelled as a{'n' * (lacking == 'event')} {lacking}, unlike those just before. "
                "Those labels seem unfinished, which would make the probabilities wrong. "
                f"{_UNFINISHED[lacking]} those rows."
            )
            return [refusal("labels-immature", message)]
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
