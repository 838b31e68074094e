"""Whether the probabilities hold in each segment, allowing for the number of segments."""

from collections.abc import Sequence

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.finding import Finding
from rarecast._core.odds import logit
from rarecast._core.text import percentage
from rarecast._evaluation.findings import FEW_EVENTS
from rarecast._evaluation.intervals.design import StandardError
from rarecast._evaluation.results import CalibrationVerdict, Estimate, Segment
from rarecast._evaluation.segments.disparities import SegmentedRows
from rarecast._findings.evaluation import SEGMENTS_MISCALIBRATED
from rarecast._metrics.tolerances import BASE_RATE, SLOPE

FAULTS = ("too high", "too low", "slope")
_ALPHA = 0.05  # the chance of any fault among sound segments
_MIN_EXPECTED_EVENTS = 10
_MAX_NAMED = 5


def calibration_verdicts(
    rows: SegmentedRows, slopes: Sequence[Estimate], confidence: float
) -> list[CalibrationVerdict]:
    """Test each segment's base rate and slope, by Holm's method. A fault must also be large."""
    from scipy.special import betainc, ndtri, stdtr

    count = len(slopes)
    observed, expected = rows.observed_and_expected(count)
    rate, trials = observed.rate, _trials_if_calibrated(rows, expected)
    # A segment with few events shows little of how alike its groups' rows are, so its design effect
    # is at least the mean of all the segments.
    trials /= np.maximum(
        observed.design_effect, np.average(observed.design_effect, weights=rate * trials + 1e-12)
    )
    hits, misses = rate * trials, (1 - rate) * trials
    at_least = np.where(hits > 0, betainc(hits, misses + 1, expected), 1)
    at_most = np.where(misses > 0, betainc(misses, hits + 1, 1 - expected), 1)
    of_base_rate = 2 * stdtr(observed.units - 1, ndtri(np.minimum(at_least, at_most)))

    rarer = np.minimum(hits, misses)
    of_slope = [
        _slope_p_value(slope, confidence) if events >= FEW_EVENTS else np.nan
        for slope, events in zip(slopes, rarer, strict=True)
    ]
    base_rate_is_off, slope_is_off = _holm(np.concatenate([of_base_rate, of_slope])).reshape(
        2, count
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        base_rate_is_off &= np.abs(logit(rate) - logit(expected)) > BASE_RATE.material
        fitted = np.array([slope.estimate or 0 for slope in slopes]).clip(0)
        slope_is_off &= np.abs(np.log(fitted)) > SLOPE.material
    can_tell = np.isfinite(of_base_rate) & (
        np.minimum(expected, 1 - expected) * trials >= _MIN_EXPECTED_EVENTS
    )

    def verdict(k: int) -> CalibrationVerdict:
        if base_rate_is_off[k]:
            return "too high" if expected[k] > rate[k] else "too low"
        if slope_is_off[k]:
            return "slope"
        return "sound" if can_tell[k] else "too few"

    return list(map(verdict, range(count)))


@np.errstate(divide="ignore", invalid="ignore")
def _trials_if_calibrated(rows: SegmentedRows, expected: Floats) -> Floats:
    """Return the binomial trials that match the variance of independent, calibrated rows.

    The variance comes from the probabilities, since a segment may have no events to estimate it.
    Where non-events were sampled, a row's weight depends on its label, so each class has its own
    typical weight.
    """
    scored, count = rows.scored, len(expected)
    weight, p = scored.weights, scored.score
    cell = rows.segment + count * scored.event
    weights, squares = (
        np.bincount(cell, values, 2 * count).reshape(2, count)
        for values in (weight, scored.squared_weights)
    )
    by_segment, overall = squares / weights, squares.sum(axis=1) / weights.sum(axis=1)
    # A class with few rows in a segment takes the other class's weight, scaled by the ratio of the
    # two classes' weights over all the segments.
    of_non_event, of_event = np.fmax(
        by_segment, by_segment[::-1] * (overall / overall[::-1])[:, None]
    )
    of_non_event, of_event = (
        np.where(np.isnan(w), np.fmax(*by_segment), w) for w in (of_non_event, of_event)
    )
    typical = (1 - p) * of_event[rows.segment] + p * of_non_event[rows.segment]
    variance = np.bincount(rows.segment, weight * p * (1 - p) * typical, count)
    size = weights.sum(axis=0)
    matched = expected * (1 - expected) * size**2 / variance
    return np.asarray(np.where(variance > 0, matched, size**2 / squares.sum(axis=0)))


def _slope_p_value(slope: Estimate, confidence: float) -> float:
    if slope.estimate is None or slope.lower is None or slope.upper is None:
        return np.nan
    error = (slope.upper - slope.lower) / 2 / StandardError(1).margin(confidence)
    return StandardError(error).p_value(slope.estimate - 1) if error else np.nan


def _holm(p_values: Floats) -> Bools:
    """Say which tests reject. NaN marks a test that could not be made."""
    tests = int(np.isfinite(p_values).sum())
    order = np.argsort(p_values, kind="stable")[:tests]
    rejected = np.zeros(len(p_values), np.bool_)
    rejected[order] = np.logical_and.accumulate(p_values[order] <= _ALPHA / np.arange(tests, 0, -1))
    return rejected


def segment_findings(model: str, segments: Sequence[Segment]) -> list[Finding]:
    """Name the segments, largest first, in which a model's probabilities are off."""
    faulty = [segment for segment in segments if segment.calibration.get(model) in FAULTS]
    if not faulty:
        return []
    faulty.sort(key=lambda segment: -segment.rows)
    named = [_described(model, segment) for segment in faulty[:_MAX_NAMED]]
    if len(faulty) > _MAX_NAMED:
        named.append(f"and {len(faulty) - _MAX_NAMED:,} more")
    return [SEGMENTS_MISCALIBRATED(faulty=len(faulty), count=len(segments), named="; ".join(named))]


def _described(model: str, segment: Segment) -> str:
    value = {e.metric: e.estimate or 0.0 for e in segment.estimates if e.model == model}
    if segment.calibration[model] == "slope":
        return f'in "{segment.segment}" the slope is {value["calibration_slope"]:.2f}, not 1'
    mean, rate = (percentage(value[name]) for name in ("mean_probability", "event_rate"))
    return f'in "{segment.segment}" they average {mean} where the event rate is {rate}'
