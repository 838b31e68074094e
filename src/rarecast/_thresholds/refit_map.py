"""Matching the thresholds of a tested model with those of the refitted model that is saved."""

from typing import Self

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Floats
from rarecast._core.odds import logit, sigmoid
from rarecast._metrics.scores import Scored, sweep

_KNOTS = 600
_MARGIN = 1e-9  # in log-odds, so that rounding cannot leave out the row that is at a threshold


class RefitMap(Struct, frozen=True, eq=False):
    """Rising log-odds at which the two models flag equally many of the test rows."""

    tested: Floats
    saved: Floats

    @classmethod
    def of(cls, tested: Scored, saved: Scored) -> Self:
        """Match the quantiles of the two models' probabilities, most closely among the riskiest."""
        shares = np.geomspace(0.5 / tested.rows, 1, _KNOTS)[::-1]
        knots = np.column_stack([_log_odds_at(shares, rows) for rows in (tested, saved)])
        for side in (0, 1):  # a threshold at a tie flags all of it, so keep a tie's lowest match
            knots = knots[np.unique(knots[:, side], return_index=True)[1]]
        return cls(*np.ascontiguousarray(knots.T))

    def to_saved(self, threshold: float) -> float:
        """Return the saved model's threshold that matches one of the tested model."""
        return _mapped(threshold, self.tested, self.saved)

    def to_tested(self, threshold: float) -> float:
        """Return the tested model's threshold that matches one of the saved model."""
        return _mapped(threshold, self.saved, self.tested)


def _log_odds_at(shares: Floats, probabilities: Scored) -> Floats:
    """Return the highest thresholds that flag these shares of the rows."""
    above = sweep(probabilities)
    flagged = above.tp + above.fp
    return logit(above.threshold[(flagged / flagged[-1]).searchsorted(shares)])


def _mapped(threshold: float, knots: Floats, values: Floats) -> float:
    if not 0 < threshold < 1:
        return threshold
    log_odds = logit(np.array(threshold))
    beyond = log_odds - log_odds.clip(knots[0], knots[-1])
    return float(sigmoid(np.interp(log_odds, knots, values) + beyond - _MARGIN))
