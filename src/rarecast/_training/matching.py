"""From the scores of single bags to the scale of the model that averages them."""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._scoring.predictor import Predictor

_FEWEST_BEYOND = 5  # rows outside the outermost knots
_KNOTS_A_SIDE = 24
_FEWEST_TIED = 5


@dataclass(frozen=True)
class Matching:
    """Moves out-of-fold log-odds to where the final model has the same share of rows above them.

    An average spreads less than its parts, so a threshold from single bags would flag another
    share of the rows and break its floor. At an equal share the average ranks at least about as
    well, and so keeps all three floors. The map is fitted without labels.
    """

    knots: Floats
    moves: Floats
    # Each span of single scores becomes exactly one of the final model's tied scores, or a
    # threshold could part rows that the final model cannot. A row for each: first, last, score.
    ties: Floats

    @classmethod
    def of(cls, single: Floats, final: Floats) -> "Matching":
        """Compare the quantiles of both kinds of log-odds, on a uniform sample of rows."""
        averaged = np.sort(final)
        tail = np.geomspace(min(_FEWEST_BEYOND / len(final), 0.5), 0.5, _KNOTS_A_SIDE)
        shares = np.union1d(tail, 1 - tail)
        knots, first = np.unique(np.quantile(single, shares), return_index=True)
        return cls(knots, np.quantile(averaged, shares[first]) - knots, _ties(single, averaged))

    def __call__(self, log_odds: Floats) -> Floats:
        """Return the moved log-odds."""
        moved = log_odds + np.interp(log_odds, self.knots, self.moves)
        if not len(self.ties):
            return moved
        first, last, tied = self.ties[self.ties[:, 0].searchsorted(log_odds, "right") - 1].T
        return np.where((first <= log_odds) & (log_odds <= last), tied, moved)


def _ties(single: Floats, averaged: Floats) -> Floats:
    scores, counts = np.unique(single, return_counts=True)
    middle_ranks = (np.cumsum(counts) - counts / 2) / len(single)
    targets = averaged[(middle_ranks * len(averaged)).astype(np.int64)]
    tied, first, spans = np.unique(targets, return_index=True, return_counts=True)
    common = averaged.searchsorted(tied, "right") - averaged.searchsorted(tied) >= _FEWEST_TIED
    return np.column_stack([scores[first], scores[first + spans - 1], tied])[common]


@dataclass(frozen=True)
class Matched:
    """A fold's model, giving scores on the final model's scale."""

    bag: Predictor
    matching: Matching

    def __call__(self, inputs: Floats) -> Floats:
        """Return the moved log-odds of each row."""
        return self.matching(self.bag(inputs))
