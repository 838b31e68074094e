"""Risk bands: the rows in tenths, from the highest scores down."""

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._evaluation.intervals import formulas
from rarecast._evaluation.intervals.rates import RatesBySet
from rarecast._evaluation.results import RiskBand
from rarecast._metrics.probability import DECILES, only_zero_and_one, why_not_probabilities
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Quantiles


def risk_bands(ranked: Scored, mean_score: Floats, confidence: float) -> tuple[RiskBand, ...]:
    """Cut entries that are in rank order at the deciles of their weight.

    Equal scores stay together, so there may be fewer than ten bands.
    """
    score, weight = ranked.score, ranked.weights
    edges = np.unique(Quantiles(score, weight, nearly_sorted=True).at(DECILES))
    edges = edges[edges < score.max()]
    count, band = len(edges) + 1, len(edges) - edges.searchsorted(score)
    rates = RatesBySet.of(ranked, band, count, ranked.event)
    size, expected, rows, events = (
        np.bincount(band, values, count)
        for values in (weight, weight * mean_score, ranked.counts, ranked.counts * ranked.event)
    )
    lowest = np.full(count, np.inf)
    np.minimum.at(lowest, band, score)
    is_probability = not (why_not_probabilities(score) or only_zero_and_one(score))
    caught, trials = rates.rate * size, rates.trials_at((1 - confidence) / 2)
    total = float(caught.sum())

    def one(k: int) -> RiskBand:
        rate = float(rates.rate[k])
        bounds = formulas.binomial(rate, trials[k], confidence) if trials[k] > 0 else None
        return RiskBand(
            threshold=float(lowest[k]),
            rows=int(rows[k]),
            events=int(events[k]),
            predicted=float(expected[k] / size[k]) if is_probability else None,
            observed=rate,
            lower=bounds.lower if bounds else None,
            upper=bounds.upper if bounds else None,
            lift=rate * float(size.sum()) / total if total else None,
            event_share=float(caught[k]) / total if total else None,
            recall=min(float(caught[: k + 1].sum()) / total, 1.0) if total else None,
        )

    return tuple(map(one, range(count)))
