"""From an ensemble's log rate and a row's exposure to its expected events and its log-odds."""

import numpy as np
from msgspec import Struct, field

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Bools, Floats

SHORTEST = 1e-9  # times the usual exposure. No exposure counts as less, so that logs are finite.
LOG_COUNTS = (-600.0, 200.0)  # the range within which no step overflows
_MIN_RUN = 1e-8


class Exposure(Struct, frozen=True, eq=False):
    """A row's expected events are ``exp(log_rate + offset(exposure))``.

    The offset is the log of the exposure, plus a line through ``knots`` and ``values`` that is
    level beyond its ends. It is level throughout where events are proportional to exposure.
    """

    index: int  # of the exposure, among the inputs
    usual: float  # the exposure that reasons start from
    knots: Floats  # logs of exposures
    values: Floats
    has_counts: bool  # if not, the target said only whether there was any event
    # Counts may be overdispersed, so the rate is calibrated apart from the probability.
    calibration: CalibrationMap = field(default_factory=CalibrationMap)

    def lacking(self, inputs: Floats) -> Bools:
        """Mark the rows whose exposure is missing, negative or infinite."""
        exposure = inputs[:, self.index]
        return np.asarray(~((exposure >= 0) & (exposure < np.inf)))

    def of(self, inputs: Floats) -> Floats:
        """Return the rows' exposures. A row that is `lacking` gets the usual one."""
        return np.where(self.lacking(inputs), self.usual, inputs[:, self.index])

    def offset(self, exposure: Floats) -> Floats:
        """Return what each exposure adds to the log of the expected events."""
        logs = np.log(np.maximum(exposure, SHORTEST * self.usual))
        return np.asarray(logs + np.interp(logs, self.knots, self.values))

    def log_odds(self, log_rate: Floats, inputs: Floats) -> Floats:
        """Return the log-odds of at least one event, were the counts Poisson."""
        return _log_odds_of_any(log_rate + self.offset(self.of(inputs)))

    def log_rate(self, log_odds: Floats, exposure: Floats) -> Floats:
        """Invert `log_odds`."""
        return np.asarray(np.log(np.logaddexp(0, log_odds)) - self.offset(exposure))

    def rate(self, log_odds: Floats, exposure: Floats) -> Floats:
        """Return the calibrated events for each unit of exposure, given uncalibrated log-odds."""
        logs = np.log(np.maximum(exposure, SHORTEST * self.usual))
        log_rate = self.calibration.log_odds(self.log_rate(log_odds, exposure))
        return np.asarray(np.exp(log_rate + np.interp(logs, self.knots, self.values)))

    def credit(self, base: float, effects: Floats, scores: Floats, inputs: Floats) -> float:
        """Turn log rates and their effects into log-odds, in place. Return the new base.

        The exposure is credited with its distance from the usual one.
        """
        offsets, [usual] = self.offset(self.of(inputs)), self.offset(np.array([self.usual]))
        effects[:, self.index] += offsets - usual
        start, run = np.array([base + usual]), scores + offsets - base - usual
        scores[:] = _log_odds_of_any(scores + offsets)
        run = np.copysign(np.maximum(np.abs(run), _MIN_RUN), run)
        effects *= ((_log_odds_of_any(start + run) - _log_odds_of_any(start)) / run)[:, None]
        return float(_log_odds_of_any(start)[0])


def _log_odds_of_any(log_count: Floats) -> Floats:
    """Return log(exp(count) - 1)."""
    count = np.exp(log_count.clip(*LOG_COUNTS))
    return np.asarray(count + np.log(-np.expm1(-count)))
