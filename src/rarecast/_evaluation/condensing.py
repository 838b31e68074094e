"""Reducing any number of scored rows to a few thousand entries, from which curves are drawn."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.odds import sigmoid
from rarecast._metrics.probability import why_not_probabilities
from rarecast._metrics.scores import Scored

_MAX_EXACT_SCORES = 4_000

# Condensing never merges across these thresholds, so the curves drawn at them are exact.
PROBABILITY_GRID = sigmoid(np.arange(-320, 321) / 20)
NET_BENEFIT_GRID = np.concatenate(
    [[0], *(np.arange(1, 10) / 10**k for k in range(7, 2, -1)), np.arange(1, 100) / 100]
)


def score_grid(score: Floats) -> Floats:
    """Return evenly spaced thresholds for scores that are not probabilities."""
    return np.linspace(score.min(), score.max(), 41)


def condense(ranked: Scored, threshold: float | None) -> tuple[Scored, Floats]:
    """Pool runs of neighbouring scores at the lowest of each, and return their mean scores too.

    The counts at or above every score that remains are unchanged, so each point of a curve is
    exact. Runs are shortest among the highest scores, where thresholds for rare events lie.
    """
    score, split = ranked.score, int(ranked.event.searchsorted(True))
    by_class = score[:split], score[split:]
    cuts = np.concatenate(
        [scores[:1] for scores in by_class] + [score[1:][score[1:] != score[:-1]]]
    )
    if len(cuts) > _MAX_EXACT_SCORES:
        grids = [PROBABILITY_GRID, NET_BENEFIT_GRID]
        if why_not_probabilities(score):
            grids = [score_grid(score)]
        chosen = np.array([] if threshold is None else [threshold])
        cuts = np.concatenate(
            [_spaced_scores(by_class[0], 300), _spaced_scores(by_class[1], 800), *grids, chosen]
        )
    cuts = np.unique(cuts)
    starts = np.unique([by_class[0].searchsorted(cuts), split + by_class[1].searchsorted(cuts)])
    starts = starts[starts < len(score)]
    run = cuts.searchsorted(score[starts], "right") - 1
    lowest = np.full(len(cuts), np.inf)
    np.minimum.at(lowest, run, score[starts])

    weights = ranked.weights
    weight, weighted = np.add.reduceat(weights, starts), ranked.weight is not None
    condensed = Scored(
        lowest[run],
        ranked.event[starts],
        weight if weighted else None,
        np.add.reduceat(ranked.squared_weights, starts) if weighted else None,
        np.add.reduceat(ranked.counts, starts),
    )
    means = np.add.reduceat(weights * score, starts) / weight
    # Clipping keeps rounding from moving the mean of equal scores.
    return condensed, means.clip(score[starts], score[np.append(starts[1:], len(score)) - 1])


def _spaced_scores(ascending: Floats, steps: int) -> Floats:
    """Pick scores at evenly spaced ranks, and at ranks that get closer towards the top."""
    if not len(ascending):
        return ascending
    last = len(ascending) - 1
    ranks = np.append(np.linspace(0, last, steps), last + 1 - np.geomspace(1, last + 1, 250))
    return ascending[ranks.round().astype(np.int64)]
