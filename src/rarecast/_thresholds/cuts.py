"""The four counts of the confusion matrix at every threshold, with what their variance needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._metrics.scored import Scored
from rarecast._metrics.sweep import Sweep, sweep


@dataclass(frozen=True)
class Cuts:
    """Every distinct way to flag the rows, from none of them to all."""

    scored: Scored

    @cached_property
    def weight(self) -> Sweep:
        """The weight flagged at each cut."""
        return self._swept(self.scored.weights)

    @cached_property
    def squares(self) -> Sweep:
        """The squared weights of the rows flagged."""
        if self.scored.weight is None:
            return self.weight
        return self._swept(self.scored.squared_weights)

    @cached_property
    def row_share(self) -> Floats:
        """The share of the rows flagged, whatever their weights."""
        rows = self._swept(self.scored.counts.astype(np.float64))
        return (rows.tp + rows.fp) / self.scored.rows

    def _swept(self, amount: Floats) -> Sweep:
        flagged = sweep(structs.replace(self.scored, weight=amount))
        nothing = np.nextafter(flagged.threshold[0], np.inf)
        return Sweep(
            np.append(nothing, flagged.threshold),
            np.append(0.0, flagged.tp),
            np.append(0.0, flagged.fp),
        )
