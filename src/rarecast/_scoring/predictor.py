"""From encoded inputs to log-odds."""

from rarecast._core.arrays import Floats
from rarecast._features.derived import Derived, Deriver
from rarecast._scoring.ensemble import Ensemble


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
