"""The collector of scored rows with their times at risk, and what a model makes of their counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._calibration.rates import fit_rate_calibration, share_at_risk, shift_of_rates
from rarecast._core.arrays import Floats
from rarecast._core.column import Roles
from rarecast._core.hashing import draw
from rarecast._metrics.scores import Scored
from rarecast._model.exposure import Exposure
from rarecast._rows.bound import ScoredBatch
from rarecast._rows.targets import Targets
from rarecast._scan import Collector

# A longer table keeps about this many non-events at random, and a risky one with a chance of this
# many times its probability.
_ROWS, _RISK_FACTOR = 250_000, 10


@dataclass(frozen=True)
class RowsAtRisk:
    """Every event and many other rows, whose weights stand for all."""

    roles: Roles
    targets: Targets
    log_odds: Floats  # before calibration

    @classmethod
    def collector(cls, roles: Roles, rows: float) -> "Collector[ScoredBatch, RowsAtRisk] | None":
        """Return the collector for a table of this many rows, if they have times at risk."""
        if roles.time_at_risk is None:
            return None
        return Collector(partial(_sample, roles, _ROWS / max(rows, 1)), cls.concatenate)

    @classmethod
    def concatenate(cls, parts: Sequence["RowsAtRisk"]) -> "RowsAtRisk":
        """Join the rows of several batches."""
        targets = Targets.concatenate([part.targets for part in parts])
        return cls(parts[0].roles, targets, np.concatenate([part.log_odds for part in parts]))

    def reweighted(self, factor: Floats) -> "RowsAtRisk":
        """Multiply each row's weight by a factor."""
        return replace(self, targets=self.targets.reweighted(factor))

    def calibrated(self, exposure: Exposure) -> Exposure:
        """Fit the calibration of a model's rate to these rows."""
        times, count = self.targets.exposure, self.targets.count
        assert times is not None
        assert count is not None
        log_rates, at_risk = exposure.log_rate(self.log_odds, times), np.exp(exposure.offset(times))
        has_counts = exposure.has_counts or bool(count.max() > 1)
        if not has_counts:
            at_risk *= share_at_risk(np.logaddexp(0, self.log_odds), self.targets.event)
        calibration = fit_rate_calibration(self.targets.scored(log_rates), count, at_risk)
        return structs.replace(exposure, calibration=calibration, has_counts=has_counts)

    def expected_counts(self, exposure: Exposure, calibration: CalibrationMap) -> Floats:
        """Return what a model expects of each target: the probability, if that is yes or no."""
        times, count = self.targets.exposure, self.targets.count
        assert times is not None
        assert count is not None
        if exposure.has_counts or count.max() > 1:
            return np.asarray(exposure.rate(self.log_odds, times) * times)
        return calibration.apply(self.log_odds)


def with_rates_shifted(
    exposure: Exposure | None, rows: Scored, old: CalibrationMap, new: CalibrationMap
) -> Exposure | None:
    """Move any rates along with the probabilities of some rows."""
    if exposure is None:
        return None
    shifted = exposure.calibration.shifted(shift_of_rates(rows, old, new))
    return structs.replace(exposure, calibration=shifted)


def _sample(roles: Roles, keep_rate: float, rows: ScoredBatch) -> RowsAtRisk:
    targets = rows.targets
    if keep_rate >= 1:
        return RowsAtRisk(roles, targets, rows.log_odds)
    chance = np.where(targets.event, 1, (_RISK_FACTOR * rows.probability).clip(keep_rate, 1))
    kept = np.flatnonzero(draw(0, "at risk", targets.position) < chance)
    return RowsAtRisk(roles, targets.take(kept), rows.log_odds[kept]).reweighted(1 / chance[kept])
