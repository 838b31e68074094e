"""From the scores of single bags to the scale of the model that averages them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._scoring.predictor import Predictor

_FEWEST_BEYOND = 5  # rows outside the outermost knots
_KNOTS_A_SIDE = 24


@dataclass(frozen=True)
class Matching:
    """Moves out-of-fold log-odds to where the final model has the same share of rows above them.

    An average spreads less than its parts, so a threshold from single bags would flag another
    share of the rows and break its floor. At an equal share the average ranks at least about as
    well, and so keeps all three floors. The map is fitted without labels.
    """

    knots: Floats
    moves: Floats

    @classmethod
    def of(cls, bags: Iterable[Predictor], final: Predictor, matrix: Floats) -> "Matching":
        """Compare quantiles on a uniform sample of rows."""
        tail = np.geomspace(min(_FEWEST_BEYOND / len(matrix), 0.5), 0.5, _KNOTS_A_SIDE)
        shares = np.union1d(tail, 1 - tail)
        single = np.quantile(np.concatenate([bag(matrix) for bag in bags]), shares)
        knots, first = np.unique(single, return_index=True)
        return cls(knots, np.quantile(final(matrix), shares[first]) - knots)

    def __call__(self, log_odds: Floats) -> Floats:
        """Return the moved log-odds."""
        return log_odds + np.interp(log_odds, self.knots, self.moves)
