"""Telling whether a cost column is broken in one stretch of the rows."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.text import percentage
from rarecast._features.ranges import Ranges

_MIN_ROWS = 20
_MANY_EMPTY, _MOSTLY = 0.2, 0.5  # shares of the rows


def cost_fault(limits: Ranges, costs: Floats) -> str | None:
    """Say, as a clause, how a stretch's costs are unlike training's; None if they are not."""
    empty, zeros = int(np.isnan(costs).sum()), int((costs == 0).sum())
    if empty >= max(_MIN_ROWS, _MANY_EMPTY * len(costs)):
        state, count = "empty", empty
    elif limits.lacks_zeros[0] and zeros >= max(_MIN_ROWS, _MOSTLY * len(costs)):
        state, count = "0", zeros
    elif (shifted := limits.shifted(costs[:, None]).get(0, 0)) >= _MIN_ROWS:
        state, count = "outside its range in training", shifted
    else:
        return None
    return f"it was {state} in {percentage(count / len(costs))} of the rows"
