"""The reliability diagram: observed event rates against predicted probabilities."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._evaluation.intervals import formulas
from rarecast._metrics.probability import DECILES
from rarecast._metrics.ranking import isotonic
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Quantiles

_BAND_DRAWS = 400
_BAND_POINTS = 150
_MIN_EVENTS_TO_SPLIT = 20


@dataclass(frozen=True)
class _BinTotals:
    """Sums over bins of rising score. The arrays of two rows hold non-events, then events."""

    weight: Floats
    squares: Floats
    rows: Floats
    predicted: Floats

    @classmethod
    def of(cls, scored: Scored, mean_score: Floats, key: Floats | Ints) -> "_BinTotals":
        keys, index = np.unique(key, return_inverse=True)
        weight, squares, rows = (
            np.bincount(index + len(keys) * scored.event, values, 2 * len(keys)).reshape(2, -1)
            for values in (scored.weights, scored.squared_weights, scored.counts)
        )
        predicted = np.bincount(index, scored.weights * mean_score) / weight.sum(axis=0)
        return cls(weight, squares, rows, predicted.clip(0, 1))  # type: ignore[arg-type, unused-ignore]

    def trials(self, rate: Floats) -> Floats:
        """Return the effective number of binomial trials in each bin, at these event rates."""
        # A bin that lacks a class takes that class's typical weight from all the bins.
        row_weight = np.full(self.weight.shape, self.squares.sum() / self.weight.sum())
        overall = (sums.sum(axis=1, keepdims=True) for sums in (self.squares, self.weight))
        for squares, weight in (overall, (self.squares, self.weight)):
            np.divide(squares, weight, out=row_weight, where=weight > 0)
        return np.asarray(
            self.weight.sum(axis=0) / (rate * row_weight[0] + (1 - rate) * row_weight[1])
        )


def reliability(scored: Scored, mean_score: Floats, confidence: float) -> pl.DataFrame:
    """Return the isotonic curve with its consistency band, then the quantile bins."""
    return pl.concat(
        [_isotonic(scored, mean_score, confidence), _quantile_bins(scored, mean_score, confidence)],
        how="diagonal",
    )


def _isotonic(scored: Scored, mean_score: Floats, confidence: float) -> pl.DataFrame:
    bins = _BinTotals.of(scored, mean_score, scored.score)
    weight, predicted = bins.weight.sum(axis=0), bins.predicted
    fit = isotonic(bins.weight[1], weight)
    steps = np.flatnonzero(np.diff(fit))
    even = np.linspace(0, len(fit) - 1, _BAND_POINTS).astype(np.int64)
    shown = np.unique(np.concatenate([steps, steps + 1, even]))

    # The band is where the curve would fall if the probabilities were calibrated.
    trials = bins.trials(predicted).round(9)
    whole_trials = np.ceil(trials).clip(1)
    random = np.random.default_rng(0)
    draws = (
        random.binomial(whole_trials.astype(np.int64), predicted, (_BAND_DRAWS, len(fit)))
        / whole_trials
    )
    curves = [isotonic(rates * weight, weight)[shown] for rates in draws]
    lower, upper = np.quantile(curves, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    return pl.DataFrame(
        {
            "kind": "isotonic",
            "predicted": predicted[shown],
            "observed": fit[shown],
            "lower": lower,
            "upper": upper,
        }
    )


def _quantile_bins(scored: Scored, mean_score: Floats, confidence: float) -> pl.DataFrame:
    quantiles = Quantiles(scored.score, scored.weights)
    edges = quantiles.at(DECILES)
    # Most rare events are in the top decile, so the top bin is halved while it has enough events.
    for share in 0.1 / 2 ** np.arange(1, 20):
        if scored.take(scored.score > edges[-1]).events < _MIN_EVENTS_TO_SPLIT:
            break
        edges = np.append(edges, quantiles.at(1 - share))
    bins = _BinTotals.of(scored, mean_score, edges.searchsorted(scored.score))
    observed = bins.weight[1] / bins.weight.sum(axis=0)
    bounds = [
        formulas.binomial(rate, trials, confidence)
        for rate, trials in zip(observed, bins.trials(observed), strict=True)
    ]
    return pl.DataFrame(
        {
            "kind": "bin",
            "predicted": bins.predicted,
            "observed": observed,
            "lower": [bound.lower for bound in bounds],
            "upper": [bound.upper for bound in bounds],
            "rows": bins.rows.sum(axis=0).astype(np.int64),
            "events": bins.rows[1].astype(np.int64),
        }
    )
