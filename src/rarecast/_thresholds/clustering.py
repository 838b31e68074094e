"""How much less the rows of a grouped table are worth than independent ones."""

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats
from rarecast._metrics.scored import Scored
from rarecast._thresholds.rules import FLOORS

_POINTS = 16
_FEWEST_FLAGGED = 10


class Clustering(Struct, frozen=True):
    """Design effects: each floor's variance with groups, over its variance without.

    They are tabulated by the share of the rows flagged, which no calibration or change of event
    rate alters.
    """

    row_share: tuple[float, ...]
    effects: dict[str, tuple[float, ...]]

    def at(self, floor: str, row_share: Floats) -> Floats:
        """Return the design effect of a floor's metric at some cuts."""
        return np.interp(row_share, self.row_share, self.effects[floor])


def measure_clustering(scored: Scored) -> Clustering | None:
    """Tabulate the design effects, where the rows have groups."""
    if scored.group is None:
        return None
    group = np.unique(scored.group, return_inverse=True)[1]
    last = len(group) - 1
    ranks = np.geomspace(min(_FEWEST_FLAGGED, last + 1), last + 1, _POINTS).astype(np.int64) - 1
    thresholds = np.unique(np.sort(scored.score)[last - ranks])[::-1]
    weight, squared = scored.weights, scored.squared_weights

    def effect(among: Bools, success: Bools) -> float:
        if not among.any():
            return 1.0
        w, won, member = weight[among], success[among], group[among]
        # With no failure to judge by, the half row makes whole groups count as one row each.
        residual = won - (w @ won + w.mean() / 2) / (w.sum() + w.mean())
        together = np.sum(np.bincount(member, w * residual) ** 2)
        groups = int(np.count_nonzero(np.bincount(member)))
        ratio = together / (squared[among] @ residual**2) * groups / max(groups - 1, 1)
        return max(float(ratio), 1.0)

    row_share, table = [], []
    for threshold in thresholds:
        flagged, event = scored.score >= threshold, scored.event
        row_share.append(float(np.average(flagged, weights=scored.counts)))
        table.append((effect(flagged, event), effect(event, flagged), effect(~event, flagged)))
    return Clustering(tuple(row_share), dict(zip(FLOORS, zip(*table, strict=True), strict=True)))
