"""Checks on the columns that hold a cost for each row."""

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.errors import DataError
from rarecast._metrics.scored import Scored
from rarecast._metrics.sweep import sweep
from rarecast._thresholds.decision import checked_cost
from rarecast._thresholds.rules import Rule

_FEWEST_TO_JUDGE = 5
_NEARLY_ALL = 0.99


def check_cost_columns(rule: Rule, scored: Scored) -> None:
    """Refuse costs that are unusable, or that can only have been written down afterwards."""
    for cost, column in zip(rule.costs or (), (scored.cost_fp, scored.cost_fn), strict=False):
        if isinstance(cost, str) and column is not None and _reveals(column, scored.event):
            raise DataError(
                f'column "{cost}": its values alone tell events from non-events, so it seems to '
                "be filled in after the outcome. A cost must be known when a row is scored: use "
                "a column such as the amount at stake, or a fixed cost."
            )
        checked_cost(cost, column)


def _reveals(cost: Floats, event: Bools) -> bool:
    if min(event.sum(), (~event).sum()) < _FEWEST_TO_JUDGE:
        return False
    cost = np.nan_to_num(cost, nan=-1.0)
    for side in (event, ~event):
        # One value for nearly all of a class, such as 0 wherever nothing happened.
        usual = cost == np.median(cost[side])
        if usual[side].mean() >= _NEARLY_ALL and usual[~side].mean() <= 0.5 and side.sum() >= 30:
            return True
    above = sweep(Scored(cost, event))
    return bool(np.abs(above.tp / above.tp[-1] - above.fp / above.fp[-1]).max() >= _NEARLY_ALL)
