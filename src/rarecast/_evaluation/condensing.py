"""A few thousand entries that stand in for any number of rows when curves are drawn."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.odds import sigmoid
from rarecast._metrics.probability import why_not_probabilities
from rarecast._metrics.scores import Scored

_MOST_EXACT = 4_000

# Curves with a grid of their own are exact because condensing never merges across these points.
PROBABILITY_GRID = sigmoid(np.arange(-320, 321) / 20)
DECISION_GRID = np.concatenate(
    [[0], *(np.arange(1, 10) / 10**k for k in range(7, 2, -1)), np.arange(1, 100) / 100]
)


def score_grid(score: Floats) -> Floats:
    """Return even steps through scores that are not probabilities."""
    return np.linspace(score.min(), score.max(), 41)


def condense(ranked: Scored, threshold: float | None) -> tuple[Scored, Floats]:
    """Pool runs of near scores under the lowest of them, and return their mean scores too.

    The counts at or above every score that remains are unchanged, so each point of a curve is a
    true one. Runs are shortest among the highest scores, where rare events are decided.
    """
    score, split = ranked.score, int(ranked.event.searchsorted(True))
    sides = score[:split], score[split:]
    cuts = np.concatenate([side[:1] for side in sides] + [score[1:][score[1:] != score[:-1]]])
    if len(cuts) > _MOST_EXACT:
        grids = [PROBABILITY_GRID, DECISION_GRID]
        if why_not_probabilities(score):
            grids = [score_grid(score)]
        chosen = np.array([] if threshold is None else [threshold])
        cuts = np.concatenate(
            [_landmarks(sides[0], 300), _landmarks(sides[1], 800), *grids, chosen]
        )
    cuts = np.unique(cuts)
    starts = np.unique([sides[0].searchsorted(cuts), split + sides[1].searchsorted(cuts)])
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


def _landmarks(rising: Floats, steps: int) -> Floats:
    """Pick scores at even steps of rank, and at steps that shrink towards the top."""
    if not len(rising):
        return rising
    last = len(rising) - 1
    ranks = np.append(np.linspace(0, last, steps), last + 1 - np.geomspace(1, last + 1, 250))
    return rising[ranks.round().astype(np.int64)]
