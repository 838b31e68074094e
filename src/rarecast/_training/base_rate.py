"""Moving a calibration to the latest base rate."""

from dataclasses import replace

import numpy as np

from rarecast._calibration.base_rate import latest_shift
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Bools, Floats
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import period_starts
from rarecast._metrics.scores import Scored
from rarecast._model.model import Predictor
from rarecast._scoring.at_risk import RowsAtRisk

_MAX_PERIODS, _MIN_EVENTS_PER_PERIOD = 30, 20
_MIN_SHIFT = 0.02


def latest_base_rate_shift(
    data: PreparedData, predictor: Predictor, calibration: CalibrationMap
) -> float:
    """Return the shift of the log-odds that suits the latest rows; 0 if none is needed.

    The final model is used, on its own training rows: a fold's model would also show the changes
    that the final one has since learnt from the columns.
    """
    # With an exposure, the log-odds already allow for it. With a duration, the weights must.
    sample = data.uniform_sample
    sample = replace(sample, targets=replace(sample.targets, exposure=None))
    sample = sample if data.exposure else data.learnt(sample)
    time, event = sample.targets.time, sample.targets.event
    assert time is not None
    periods = min(_MAX_PERIODS, max(event.sum() // _MIN_EVENTS_PER_PERIOD, 1))
    period = period_starts(time[event], periods).searchsorted(time, "right")
    log_odds = calibration.log_odds(predictor(sample.matrix))
    if data.split.delays:
        risks = sample.targets.young_risks(log_odds, sample.rows_represented())
        sample = sample.with_risks(log_odds, risks)
    shift = latest_shift(log_odds, event, sample.weights() * sample.rows_represented(), period)
    return shift if abs(shift) >= _MIN_SHIFT else 0.0


def at_shifted_rate(rows: Scored, calibration: CalibrationMap, shift: float) -> Scored:
    """Weight held-out rows so that they suit the shifted calibration, as its threshold must."""
    return rows.reweighted(_factors(rows.score, rows.event, calibration, shift))


def at_risk_at_shifted_rate(
    rows: RowsAtRisk | None, calibration: CalibrationMap, shift: float
) -> RowsAtRisk | None:
    """Weight any rows that have times at risk in the same way."""
    return rows and rows.reweighted(_factors(rows.log_odds, rows.targets.event, calibration, shift))


def _factors(log_odds: Floats, event: Bools, calibration: CalibrationMap, shift: float) -> Floats:
    old, new = calibration.apply(log_odds), calibration.shifted(shift).apply(log_odds)
    return np.where(event, new / old, (1 - new) / (1 - old))
