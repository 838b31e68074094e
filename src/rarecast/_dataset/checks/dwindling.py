"""Finding events that dwindle towards the end of a table, as they do while labels still arrive."""

import numpy as np

from rarecast._core.column import Roles
from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._core.time.duration import time_in_words
from rarecast._findings.labels import EVENTS_DWINDLE, EVENTS_DWINDLE_AFTER_DELAY
from rarecast._metrics.association import p_value_of_difference
from rarecast._rows.targets import Targets

# The stretches that are compared, as shares of the time: two early halves, and three at the end.
_CUTS = (0.35, 0.7, 0.85, 0.95)
_STEADY = 1.5  # the most by which the early rates differ, as a ratio
# The last rate over the early one: without a label delay, and with one.
_FAR_LOWER, _LOWER = 0.25, 0.6
_SIGNIFICANCE = 0.005


def dwindling_findings(rows: Targets, keep_rate: float, roles: Roles) -> list[Finding]:
    """Find a steady event rate that falls further and further at the end.

    A real change is a step or a long trend, so neither of those counts.
    """
    if rows.time is None or roles.time is None or roles.labels.time or roles.time_at_risk:
        return []
    starts = rows.time.min() + np.ptp(rows.time) * np.array(_CUTS)
    stretch = starts.searchsorted(rows.time)
    weight = np.where(rows.event, 1, 1 / keep_rate) * (1 if rows.weight is None else rows.weight)
    events, totals = (
        np.bincount(stretch, w, len(_CUTS) + 1) for w in (weight * rows.event, weight)
    )
    if not totals.all():
        return []
    first, second, _, late, last = events / totals
    early, has_delay = min(first, second), bool(roles.label_delay)
    is_far = last < (_LOWER if has_delay else _FAR_LOWER) * early
    if max(first, second) > _STEADY * early or not (is_far and last < late < early):
        return []

    def differ(one: int, other: int) -> bool:
        both = rows.take(np.isin(stretch, (one, other)))
        side = stretch[np.isin(stretch, (one, other))] == one
        return p_value_of_difference(side, both.event, both.cluster) < _SIGNIFICANCE

    if not (differ(1, 3) and differ(3, 4)):
        return []
    entry = EVENTS_DWINDLE_AFTER_DELAY if has_delay else EVENTS_DWINDLE
    start = time_in_words(rows.time[stretch == 3].min(), roles.time)
    return [
        entry(time=roles.time.name, start=start, usual=percentage(early), last=percentage(last))
    ]
