"""The latest stretch of time with one base rate, by the test that monitoring uses."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.hashing import draw
from rarecast._core.odds import sigmoid
from rarecast._metrics.scores import Scored
from rarecast._monitoring.change_points import find_stretches
from rarecast._monitoring.residuals import (
    base_rate_contrast,
    bucket_dispersion,
    period_dispersion,
    row_dispersion,
)
from rarecast._monitoring.tally import BUCKETS, SLICES

_PERIODS = 40
_TAIL_EVIDENCE = 6.5  # a log likelihood ratio, which about 1% of steady tables reach
_FALLING = -2.33  # standard errors: 1% of steady stretches fall further


class LatestStretch(NamedTuple):
    """The rows since the base rate last changed."""

    start: float
    log_odds: Scored
    is_falling: bool  # whether its events lie early in it, as they do while labels still arrive


def latest_stretch(
    log_odds: Scored, times: Floats, young_from: float = np.inf
) -> LatestStretch | None:
    """Find the last change in the base rate, given calibrated log-odds; None if it is steady.

    The periods have equal numbers of expected events, so that a fall shows as soon as a rise.
    After ``young_from``, a slight change in the speed of reports would pass for a recent shift.
    """
    expected = log_odds.weights * sigmoid(log_odds.score)
    moments, moment = np.unique(times, return_inverse=True)
    of_moments = np.bincount(moment, expected)
    elapsed = (np.cumsum(of_moments) - of_moments / 2) / of_moments.sum()
    slices = (elapsed * _PERIODS * SLICES).astype(np.int64).clip(max=_PERIODS * SLICES - 1)
    _, firsts, period = np.unique(slices // SLICES, return_index=True, return_inverse=True)
    bucket = slices[moment] % SLICES
    if log_odds.group is not None:
        bucket = (draw(0, "monitoring buckets", log_odds.group) * BUCKETS).astype(np.int64)
    cell, cells = period[moment] * BUCKETS + bucket, len(firsts) * BUCKETS
    outcomes = log_odds.weights * log_odds.event, expected
    sums = np.hstack(
        [np.bincount(cell, w, cells).reshape(-1, BUCKETS) for w in outcomes], dtype=np.float64
    )
    dispersion = max(row_dispersion([log_odds]), bucket_dispersion(sums), period_dispersion(sums))
    contrast, every_period = partial(base_rate_contrast, dispersion), np.ones(len(sums) - 1, bool)
    stretches = find_stretches(sums[0], sums[1:], every_period, contrast).stretches
    first = int(firsts[1 + stretches[-1].first]) if stretches else 0
    by_moment = np.array([np.bincount(moment, values) for values in outcomes], np.float64).T
    first += _start_of_tail(by_moment[first:], moments[first:] <= young_from, dispersion)
    if not first:
        return None
    start = float(moments[first])
    is_latest = times >= start
    # The score test of a trend along the expected events.
    weight, place = expected[is_latest], elapsed[moment[is_latest]]
    place = place - np.average(place, weights=weight)
    events = outcomes[0][is_latest]
    variance = dispersion * events.sum() * np.average(place**2, weights=weight)
    is_falling = events @ place < _FALLING * np.sqrt(variance)
    return LatestStretch(start, log_odds.take(is_latest), bool(is_falling))


def _start_of_tail(by_moment: Floats, may_start: Bools, dispersion: float) -> int:
    """Return the moment from which the rate differs to the end, or 0, given events and expected.

    Monitoring's test shares its error rate among hundreds of windows, and so misses a recent shift
    with few events. The latest rate needs only the windows that reach the end.
    """
    from scipy.special import rel_entr

    tails = by_moment[::-1].cumsum(axis=0)[::-1]
    (events, expected), (all_events, all_expected) = tails.T, tails[0]
    share = expected / all_expected
    is_tried = may_start & (share * all_events >= dispersion) & (share <= 1 - 1 / _PERIODS)
    if not is_tried.any():
        return 0
    inside, share = events[is_tried], share[is_tried]
    evidence = sum(
        rel_entr(count.clip(0), part * all_events)
        for count, part in ((inside, share), (all_events - inside, 1 - share))
    )
    if np.max(evidence) <= _TAIL_EVIDENCE * dispersion:
        return 0
    start = int(np.flatnonzero(is_tried)[np.argmax(evidence)])
    # A rate that earlier windows of that size have had too is a cycle or a burst, not a new level.
    ends = np.searchsorted(-expected, expected[start] - expected[:start])
    earlier = (events[:start] - events[ends.clip(max=start)])[ends <= start]
    return 0 if (earlier <= events[start]).any() and (earlier >= events[start]).any() else start
