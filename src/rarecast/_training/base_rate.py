"""Moving a calibration to the latest base rate."""

import numpy as np

from rarecast._calibration.base_rate import latest_shift
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.finding import Finding
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import period_starts
from rarecast._findings.models import EVENT_RATE_MOVED
from rarecast._metrics.scores import Scored
from rarecast._model.model import Predictor

_MAX_PERIODS, _MIN_EVENTS_PER_PERIOD = 30, 20
_MIN_SHIFT = 0.02


def at_latest_base_rate(
    data: PreparedData, predictor: Predictor, calibration: CalibrationMap, held_out: Scored
) -> tuple[CalibrationMap, Scored, list[Finding]]:
    """Shift the calibration, and weight the held-out rows so that the threshold suits it too.

    The final model is used, on its own training rows: a fold's model would also show the changes
    that the final one has since learnt from the columns.
    """
    sample = data.uniform_sample
    time, event = sample.targets.time, sample.targets.event
    assert time is not None
    periods = min(_MAX_PERIODS, max(event.sum() // _MIN_EVENTS_PER_PERIOD, 1))
    period = period_starts(time[event], periods).searchsorted(time, "right")
    log_odds = calibration.log_odds(predictor(sample.matrix))
    if data.split.delays:
        risks = sample.targets.young_risks(log_odds, sample.rows_represented())
        sample = sample.with_risks(log_odds, risks)
    shift = latest_shift(log_odds, event, sample.weights() * sample.rows_represented(), period)
    if abs(shift) < _MIN_SHIFT:
        return calibration, held_out, []
    shifted = calibration.shifted(shift)
    old, new = calibration.apply(held_out.score), shifted.apply(held_out.score)
    likelihood_ratio = np.where(held_out.event, new / old, (1 - new) / (1 - old))
    return shifted, held_out.reweighted(likelihood_ratio), [EVENT_RATE_MOVED(ratio=np.exp(shift))]
