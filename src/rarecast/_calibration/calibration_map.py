"""A fitted calibration: an increasing map from log-odds to probabilities."""

from typing import Self

import numpy as np
from msgspec import Struct, field, structs

from rarecast._core.arrays import Floats
from rarecast._metrics.scores import Scored

# Beyond these log-odds a probability would round to 0 or to 1.
LOWEST, HIGHEST = -700.0, 36.0
_MIN_RUN = 1e-8  # over a shorter run, a slope would be mostly rounding error


class CalibrationMap(Struct, frozen=True, eq=False):
    """Calibrated log-odds are ``intercept + slope * z + bend * log(1 + exp(z))``.

    That is Platt's sigmoid where ``bend`` is 0, and beta calibration otherwise. An isotonic map
    first replaces ``z`` by linear interpolation between its knots, constant beyond their ends.
    """

    method: str = "none"
    intercept: float = 0.0
    slope: float = 1.0
    bend: float = 0.0
    knots: Floats = field(default_factory=lambda: np.empty(0))
    values: Floats = field(default_factory=lambda: np.empty(0))

    def log_odds(self, log_odds: Floats) -> Floats:
        """Return the calibrated log-odds."""
        return self._transform(np.clip(log_odds, -1e300, 1e300))  # type: ignore[return-value]

    def apply(self, log_odds: Floats) -> Floats:
        """Return calibrated probabilities, which are never exactly 0 or 1."""
        return 1.0 / (1.0 + np.exp(-np.clip(self.log_odds(log_odds), LOWEST, HIGHEST)))

    def apply_to(self, log_odds: Scored) -> Scored:
        """Return the same labelled entries, with calibrated probabilities as their scores."""
        return log_odds.with_score(self.apply(log_odds.score))

    def apply_one(self, log_odds: float) -> float:
        """Calibrate one value. It uses NumPy's exp, not math's, to match `apply` bit for bit."""
        calibrated = self._transform(min(max(log_odds, -1e300), 1e300))
        return float(1.0 / (1.0 + np.exp(-min(max(float(calibrated), LOWEST), HIGHEST))))

    def mean_slope(self, start: float, ends: Floats) -> Floats:
        """Return the mean slope of the calibrated log-odds from a start to each end."""
        if not self.bend and not len(self.knots):
            return np.full(len(ends), self.slope)
        run = np.copysign(np.maximum(np.abs(ends - start), _MIN_RUN), ends - start)
        rise = self.log_odds(start + run) - self.log_odds(np.array([start]))
        return np.maximum(rise / run, 0.0)

    def shifted(self, log_odds: float) -> Self:
        """Return the map whose log-odds are higher by a constant."""
        return structs.replace(self, intercept=self.intercept + log_odds)

    def _transform(self, z: Floats | float) -> Floats | float:
        if len(self.knots):
            z = np.interp(z, self.knots, self.values)
        line = self.intercept + self.slope * z
        return line + self.bend * np.logaddexp(0.0, z) if self.bend else line
