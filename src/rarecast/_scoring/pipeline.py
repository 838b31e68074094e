"""A frozen model made ready to run: from encoded rows to probabilities."""

from functools import cached_property

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._features.derived import input_shares
from rarecast._features.schema import Encoder
from rarecast._scoring.frozen import FrozenModel
from rarecast._scoring.predictor import Predictor


class Pipeline:
    """Any number of threads may share one. It pickles as its model, without what it prepared."""

    def __init__(self, model: FrozenModel) -> None:
        self.model = model
        self.encoder = Encoder(model.schema)
        self.log_odds = Predictor(model.derived, model.ensemble)

    def __reduce__(self) -> tuple[type["Pipeline"], tuple[FrozenModel]]:
        return Pipeline, (self.model,)

    def probability(self, inputs: Floats) -> Floats:
        """Return the calibrated probabilities of encoded rows."""
        return self.model.calibration.apply(self.log_odds(inputs))

    def effects(self, inputs: Floats) -> tuple[float, Floats]:
        """Return a base, and each input's effect in each row: they add up to the log-odds."""
        base, effects = self.log_odds.contributions(inputs)
        width = inputs.shape[1]
        # Not a matrix product, whose rounding would depend on the number of rows.
        for feature, target, share in self._shares:
            effects[:, target] += share * effects[:, feature]
        return base, effects[:, :width]

    @cached_property
    def _shares(self) -> list[tuple[int, int, float]]:
        width = len(self.model.schema.inputs)
        shares = input_shares(width, self.model.derived)[width:]
        return [(width + f, target, shares[f, target]) for f, target in np.argwhere(shares)]
