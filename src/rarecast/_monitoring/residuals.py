"""Tests of labels against probabilities, on sums that can be added across periods."""

from collections.abc import Sequence

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.odds import sigmoid
from rarecast._drift.statistics import log_likelihood_ratio
from rarecast._metrics.logistic import fit_logistic
from rarecast._metrics.scores import Scored
from rarecast._monitoring.tally import BUCKETS

_MANY_PERIODS, _MEDIAN_OF_CHI_SQUARED = 20, 0.455
_CLIPPED_AT = 2.5  # standard deviations of the events' log-odds; one odd event then counts little
# A period's sums are its events by bucket, its expected events by bucket, and then these: the
# score statistic of the slope, its derivative, and its variance in units of the dispersion; and
# ROC AUC as binomial successes and trials, both times the dispersion.
OBSERVED, EXPECTED = slice(BUCKETS), slice(BUCKETS, 2 * BUCKETS)
_SCORE, INFORMATION, _VARIANCE, _SUCCESSES, _TRIALS = range(2 * BUCKETS, 2 * BUCKETS + 5)


def calibrated_sums(events: float, of_slope: tuple[float, float, float]) -> Floats:
    """Return the sums of rows that have as many events as expected."""
    return np.append(np.full(2 * BUCKETS, events / BUCKETS), of_slope)


def ratio(sums: Floats) -> float:
    """Return the events observed over those expected."""
    return max(float(sums[OBSERVED].sum() / sums[EXPECTED].sum()), 1e-100)


def row_dispersion(parts: Sequence[Scored]) -> float:
    """Return the dispersion of independent rows, given their log-odds."""
    events = sum(float(rows.weights @ rows.event) for rows in parts)
    if not events:
        squares, weight = np.sum(
            [(r.squared_weights.sum(), r.weights.sum()) for r in parts], axis=0
        )
        return float(squares / weight)
    squares = sum(rows.squared_weights @ (rows.event - sigmoid(rows.score)) ** 2 for rows in parts)
    # Were the probabilities far too high, their error would pass for chance.
    return float(min(squares, 2 * sum(r.squared_weights @ r.event for r in parts)) / events)


def bucket_dispersion(sums: Floats) -> float:
    """Return the dispersion between buckets, about the base rate of each row of sums."""
    observed, expected = sums[:, OBSERVED], sums[:, EXPECTED]
    events = observed.sum(axis=1, keepdims=True)
    share = expected / expected.sum(axis=1, keepdims=True).clip(1e-300)
    freedom = float(events[:, 0] @ (1 - (share**2).sum(axis=1)))
    return float(((observed - events * share) ** 2).sum() / freedom) if freedom > 1e-9 else 0.0


def period_dispersion(sums: Floats) -> float:
    """Return the dispersion between neighbouring periods, by a median that a step hardly moves."""
    observed, expected = (sums[:, part].sum(axis=1) for part in (OBSERVED, EXPECTED))
    observed, expected = observed[expected > 0], expected[expected > 0]
    if len(observed) < _MANY_PERIODS:
        return 0.0
    # The root of a Poisson count has a variance of a quarter, whatever its mean.
    squares = (
        4 * np.diff(np.sqrt(observed / expected)) ** 2 / (1 / expected[1:] + 1 / expected[:-1])
    )
    return float(np.median(squares)) / _MEDIAN_OF_CHI_SQUARED


def slope_sums(log_odds: Scored) -> tuple[float, float, float]:
    """Return the score test of the slope, with an intercept fitted to these rows (Cox 1958)."""
    score, event, weight = log_odds.score.clip(-30, 30), log_odds.event, log_odds.weights
    if event.all() or not event.any():
        return 0.0, 0.0, 0.0
    probability = sigmoid(score + fit_logistic(np.ones((len(score), 1)), event, weight, score))
    curvature = weight * probability * (1 - probability)
    centred = score - np.average(score, weights=curvature)
    limit = _CLIPPED_AT * np.sqrt(np.average(centred**2, weights=curvature))
    if limit < 1e-6:
        return 0.0, 0.0, 0.0
    term = centred.clip(-limit, limit)
    term -= np.average(term, weights=curvature)
    variance = (curvature @ term**2) * (weight @ probability) / curvature.sum()
    return weight @ (term * (event - probability)), curvature @ (term * centred), variance


def base_rate_contrast(dispersion: float, inside: Floats, outside: Floats) -> Floats:
    """Test two ratios of observed to expected events, as quasi-Poisson counts."""
    observed, expected = (
        np.stack([inside[:, part].sum(axis=1), outside[:, part].sum(axis=1)]).clip(1e-300)
        for part in (OBSERVED, EXPECTED)
    )
    common = expected * (observed.sum(axis=0) / expected.sum(axis=0))
    return np.asarray((observed * np.log(observed / common.clip(1e-300))).sum(axis=0) / dispersion)


def separation_contrast(dispersion: float, inside: Floats, outside: Floats) -> Floats:
    """Test both the slope and ROC AUC, and take the stronger evidence.

    The slope is the more sensitive to a decay, but stays at 1 if the scores lose their spread.
    """
    (new, new_trials), (old, old_trials) = (
        sums[:, [_SUCCESSES, _TRIALS]].T.clip(1e-100) for sums in (inside, outside)
    )
    of_roc_auc = log_likelihood_ratio(old / old_trials, old_trials, new / new_trials, new_trials)
    return np.maximum(of_roc_auc / dispersion, _slope_contrast(dispersion, inside, outside))


def _slope_contrast(dispersion: float, inside: Floats, outside: Floats) -> Floats:
    """Test two slopes, each estimated by one Newton step from 1."""
    score, information, variance = np.stack([inside, outside]).T[_SCORE:_SUCCESSES]
    information = information.clip(1e-100)
    difference = np.diff(score / information, axis=1)[:, 0]
    spread = (variance.clip(1e-100) / information**2).sum(axis=1)
    return np.asarray(difference**2 / (2 * dispersion * spread))
