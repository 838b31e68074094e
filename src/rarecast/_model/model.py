"""Everything that scoring needs: from encoded rows to probabilities."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Floats
from rarecast._core.label import Classes
from rarecast._drift.reference import DriftReference
from rarecast._features.derivation import Derived, Deriver, input_shares
from rarecast._features.inputs import Encoder, Schema
from rarecast._model.ensemble import Ensemble
from rarecast._thresholds.decisions import Decision


class Predictor:
    """Derived features and bags, ready to score. It pickles without what it prepared."""

    def __init__(self, derived: tuple[Derived, ...], ensemble: Ensemble) -> None:
        self.derived, self.ensemble = derived, ensemble
        self._deriver, self._scorer = Deriver.pack(derived), ensemble.scorer()

    def __reduce__(self) -> tuple[type["Predictor"], tuple[tuple[Derived, ...], Ensemble]]:
        return Predictor, (self.derived, self.ensemble)

    def __call__(self, inputs: Floats) -> Floats:
        """Return the log-odds of each row."""
        return self._scorer.log_odds(self._deriver.extend(inputs))

    def contributions(self, inputs: Floats) -> tuple[float, Floats]:
        """Return a base, and the effect of each input and derived feature in each row."""
        return self._scorer.contributions(self._deriver.extend(inputs))


class FrozenModel(Struct, frozen=True, eq=False):
    """The steps from a row to a decision, in order.

    Any object whose ``scorer()`` has ``log_odds(matrix)`` may stand in for the ensemble, at the
    price of saving and of reasons.
    """

    schema: Schema
    derived: tuple[Derived, ...]
    ensemble: Ensemble
    calibration: CalibrationMap
    decision: Decision
    classes: Classes
    profile: DriftReference | None = None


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
