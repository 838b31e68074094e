"""The collector of scored rows with their times at risk, and what a model makes of their counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._calibration.rates import fit_rate_calibration, share_at_risk, shift_of_rates
from rarecast._core.arrays import Floats
from rarecast._core.column import Roles
from rarecast._core.hashing import draw
from rarecast._metrics.scores import Scored
from rarecast._model.exposure import Exposure
from rarecast._model.model import FrozenModel
from rarecast._rows.bound import ScoredBatch
from rarecast._rows.targets import Targets
from rarecast._scan import Collector

# A longer table keeps about this many non-events at random, and a risky one with a chance of this
# many times its probability.
_ROWS, _RISK_FACTOR = 250_000, 10
# Where no count passes 1, though this many are expected to, the target is taken for yes or no.
_MANY_MULTIPLES = 7
_ROUNDS = 3  # of expectation and maximisation, for such a target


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
        return Collector(partial(_of_batch, roles, rows), cls.concatenate)

    @classmethod
    def concatenate(cls, parts: Sequence["RowsAtRisk"]) -> "RowsAtRisk":
        """Join the rows of several batches."""
        targets = Targets.concatenate([part.targets for part in parts])
        return cls(parts[0].roles, targets, np.concatenate([part.log_odds for part in parts]))

    def thinned(self, rows_in_all: float, probability: Floats) -> "RowsAtRisk":
        """Keep a batch's share of the rows that a table of this length keeps."""
        if rows_in_all <= _ROWS:
            return self
        chance = (_RISK_FACTOR * probability).clip(_ROWS / rows_in_all, 1)
        chance[self.targets.event] = 1
        kept = np.flatnonzero(draw(0, "at risk", self.targets.position) < chance)
        targets = self.targets.take(kept).reweighted(1 / chance[kept])
        return RowsAtRisk(self.roles, targets, self.log_odds[kept])

    def reweighted(self, factor: Floats) -> "RowsAtRisk":
        """Multiply each row's weight by a factor."""
        return replace(self, targets=self.targets.reweighted(factor))

    def calibrated(self, exposure: Exposure) -> Exposure:
        """Fit the calibration of a model's rate to these rows."""
        times, count = self.targets.exposure, self.targets.count
        assert times is not None
        assert count is not None
        log_rates, at_risk = exposure.log_rate(self.log_odds, times), np.exp(exposure.offset(times))
        scored, are_counts = self.targets.scored(log_rates), self._are_counts(exposure)
        log_rates_so_far = log_rates
        for _ in range(1 if are_counts else _ROUNDS):
            expected = np.exp(log_rates_so_far) * at_risk
            shares = 1.0 if are_counts else share_at_risk(expected, self.targets.event)
            calibration = fit_rate_calibration(scored, count, at_risk * shares)
            log_rates_so_far = calibration.log_odds(log_rates)
        has_counts = exposure.has_counts or are_counts
        return structs.replace(exposure, calibration=calibration, has_counts=has_counts)

    def expected_by(self, model: FrozenModel) -> "ExpectedRows":
        """Add what a model expects of each target: the count, or else the probability."""
        expected = probability = model.calibration.apply(self.log_odds)
        times = self.targets.exposure
        if model.exposure and times is not None and self._are_counts(model.exposure):
            expected = model.exposure.rate(self.log_odds, times) * times
        return ExpectedRows(self.roles, self.targets, probability, expected)

    def _are_counts(self, exposure: Exposure) -> bool:
        assert self.targets.count is not None
        expected = np.logaddexp(0, self.log_odds)
        multiples = (1 - (1 + expected) * np.exp(-expected)).sum()
        is_plausible = exposure.has_counts and multiples < _MANY_MULTIPLES
        return bool(self.targets.count.max() > 1 or is_plausible)


class ExpectedRows(NamedTuple):
    """Rows that have times at risk, with what their model expected of each."""

    roles: Roles
    targets: Targets
    probability: Floats
    expected: Floats

    @classmethod
    def concatenate(cls, parts: Sequence["ExpectedRows"]) -> "ExpectedRows":
        """Join the rows of several periods."""
        roles, targets, *arrays = zip(*parts, strict=True)
        weighted = [part.reweighted(np.ones(len(part))) for part in targets]  # as thinned ones are
        return cls(roles[0], Targets.concatenate(weighted), *map(np.concatenate, arrays))


def with_rates_shifted(
    exposure: Exposure | None, rows: Scored, old: CalibrationMap, new: CalibrationMap
) -> Exposure | None:
    """Move any rates along with the probabilities of some rows."""
    if exposure is None:
        return None
    shifted = exposure.calibration.shifted(shift_of_rates(rows, old, new))
    return structs.replace(exposure, calibration=shifted)


def _of_batch(roles: Roles, rows_in_all: float, rows: ScoredBatch) -> RowsAtRisk:
    return RowsAtRisk(roles, rows.targets, rows.log_odds).thinned(rows_in_all, rows.probability)
