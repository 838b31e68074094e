"""The one rule for every verdict: how far off a figure may be, and what evidence shows it.

"No" needs evidence of a fault that matters. "Yes" needs evidence against a large fault, as in a
test of equivalence. Anything between is "cannot tell".
"""

from collections.abc import Sequence
from math import inf, log
from typing import Literal, NamedTuple

Outcome = Literal["yes", "no", "cannot tell"]

LARGE_AUC_FALL = 0.1
LARGE_FLOOR_MISS = 0.2  # as a share of the floor
LARGE_QUEUE_FALL = 1 / 3  # as a share of its precision or recall
# A promise gets no "yes" if more of the rows lack their labels, or if it is kept by flagging all.
MAX_UNLABELLED, NEARLY_ALL_FLAGGED = 0.1, 0.99
# A "yes" must also hold on the latest rows alone. Fewer events than this could seldom show it.
LATEST_EVENTS = 150


class Tolerance(NamedTuple):
    """The sizes of a fault in either direction, on a scale whose ideal is 0."""

    material: float  # on enough rows any fault is significant, so it must also be this large
    large: float

    def judge(self, estimate: float | None, lower: float | None, upper: float | None) -> Outcome:
        """Say whether a figure is near enough to its ideal, from its interval."""
        if estimate is None or lower is None or upper is None:
            return "cannot tell"
        # No model is exact, so the interval must clear half of a material fault, and not just 0.
        if abs(estimate) > self.material and max(lower, -upper) > self.material / 2:
            return "no"
        return "yes" if max(-lower, upper) < self.large else "cannot tell"


BASE_RATE = Tolerance(log(1.1), log(1.5))  # for the calibration's intercept, in log-odds
SLOPE = Tolerance(log(1.25), log(1.5))  # for the logarithm of the calibration's slope


def judge_slope(estimate: float | None, lower: float | None, upper: float | None) -> Outcome:
    """Say whether a calibration slope is near enough to 1."""
    logs = (None if x is None else log(x) if x > 0 else -inf for x in (estimate, lower, upper))
    return SLOPE.judge(*logs)


def latest_start(events: Sequence[float]) -> int:
    """Return where the latest stretch starts: the fewest last periods with enough events."""
    total = 0.0
    for start in reversed(range(len(events))):
        total += events[start]
        if total >= LATEST_EVENTS:
            return start
    return 0
