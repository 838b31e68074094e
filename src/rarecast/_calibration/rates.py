"""Calibrating a rate of events, with the calibration of probabilities."""

import math

import numpy as np

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._calibration.fit import fit_calibration
from rarecast._core.arrays import Bools, Floats
from rarecast._metrics.scores import Scored


def fit_rate_calibration(log_rates: Scored, count: Floats, exposure: Floats) -> CalibrationMap:
    """Fit a map of the log rates, under which the expected events sum to the observed ones.

    An event weighs its count, and every row is a non-event that weighs its exposure.
    """
    rows, event = np.arange(len(count)), np.flatnonzero(log_rates.event)
    both = np.append(event, rows)
    entries = Scored(
        log_rates.score[both],
        np.arange(len(both)) < len(event),
        log_rates.weights[both] * np.append(count[event], exposure),
        group=both if log_rates.group is None else log_rates.group[both],
    )
    calibration = fit_calibration(entries, "auto")
    expected = exposure * np.exp(calibration.log_odds(log_rates.score))
    return calibration.shifted(
        math.log((log_rates.weights @ count) / (log_rates.weights @ expected))
    )


def share_at_risk(expected: Floats, event: Bools) -> Floats:
    """Return the share of each exposure that passed before any event, as is to be expected.

    Where the target is yes or no, only the first event is seen, so the rest was not at risk.

    >>> share_at_risk(np.array([0.01, 0.01, 5.0]), np.array([False, True, True])).round(2)
    array([1.  , 0.5 , 0.19])
    """
    expected = expected.clip(1e-4, 500)
    return np.where(event, 1 / expected - 1 / np.expm1(expected), 1.0)


def shift_of_rates(rows: Scored, old: CalibrationMap, new: CalibrationMap) -> float:
    """Return the shift of the log rates that goes with a shift of these rows' probabilities."""
    before, after = (np.logaddexp(0, c.log_odds(rows.score)).clip(1e-300) for c in (old, new))
    probability = old.apply(rows.score)
    information = rows.weights * probability * (1 - probability)
    return float(np.average(np.log(after / before), weights=information))
