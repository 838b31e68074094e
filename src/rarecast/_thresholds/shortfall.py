"""What to tell someone whose rows cannot support the floor they asked for."""

import math
from bisect import bisect_left

import numpy as np

from rarecast._metrics.scored import Scored
from rarecast._thresholds.floors import Floor
from rarecast._thresholds.shares import Share

_GROWTH = np.geomspace(1.05, 10_000, 200).tolist()
_FEWEST_CAUGHT = 5  # a precision seen on fewer events says nothing about a larger table


def explain_shortfall(floor: Floor, weaker: Floor | None, share: Share, scored: Scored) -> str:
    """Say what the rows can support, and how many more it would take to support the floor."""
    noun, count = "events", scored.events
    if floor.name == "max_fpr":
        noun, count = "non-events", scored.rows - scored.events
    best = f"The best that they support is {weaker.rule}." if weaker else "They support no floor."
    if floor.confidence is None:
        return f"No threshold meets {floor.rule} on these rows. {best}"
    growth = _growth_needed(floor, share, scored.events)
    if growth is not None:
        more = _rounded_up((growth - 1) * count)
        remedy = f"At the same rates it would take about {more:,} more {noun}."
    elif floor.level == 1:
        remedy = "No number of rows can show that a model never errs."
    else:
        remedy = "More rows are unlikely to help: it needs a model that ranks better."
    return (
        f"{floor.rule} cannot be promised with {floor.confidence * 100:.4g}% confidence from "
        f"{count:,} {noun}. {best} {remedy}"
    )


def _growth_needed(floor: Floor, share: Share, events: int) -> float | None:
    first = 0
    if floor.name == "min_precision":
        caught = share.good.weight / share.good.weight[-1] * events
        first = int(np.searchsorted(caught, min(_FEWEST_CAUGHT, events) - 0.5))

    def suffices(times: float) -> bool:
        cut = floor.cut(share.repeated(times))
        return cut is not None and cut >= first

    step = bisect_left(_GROWTH, True, key=suffices)
    return _GROWTH[step] if step < len(_GROWTH) else None


def _rounded_up(count: float) -> int:
    """Keep two significant figures."""
    unit: int = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit
