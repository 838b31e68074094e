"""Bootstrap intervals, for the metrics that have no good formula.

A resample draws one weight for each cell (of the confusion matrix, or a rank bin and class), not
one for each row, so its cost does not grow with the table. A cell's weight is gamma distributed
with the mean and variance of its sum, which for rows of equal weight is the Bayesian bootstrap.
"""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._metrics.confusion import Formula
from rarecast._metrics.ranking import isotonic, separation

_MAX_BINS = 512


@dataclass(frozen=True)
class Bootstrap:
    """How to resample. ``inflation`` multiplies every variance, to allow for groups."""

    n_resamples: int
    seed: int | None
    confidence: float
    inflation: float = 1.0

    def of_counts(self, formula: Formula, counts: Floats, row_weight: Floats) -> Interval:
        """Return the percentile interval of a formula in tp, fp, tn and fn.

        ``row_weight`` is the typical weight of a row in each cell.
        """
        # Half a row in each cell (Jeffreys' prior) gives an empty cell some variance.
        padded = counts + row_weight * self.inflation / 2
        values = formula(*self._draw(padded, padded * row_weight).T)
        lower, upper = np.quantile(
            values, [(1 - self.confidence) / 2, (1 + self.confidence) / 2]
        ).tolist()
        return Interval(lower, upper, "bootstrap")

    def bias_corrected(self, value: float, margin: float, optimism: Floats) -> Interval:
        """Return an interval for a maximised statistic, given resamples of its upward bias."""
        bias = float(optimism.mean())
        bias_margin = float(np.quantile(optimism, (1 + self.confidence) / 2)) - bias
        half_width = float(np.hypot(margin, bias_margin))
        return Interval(value - bias - half_width, value + half_width, "bootstrap")

    def ks_optimism(self, bins: Floats, squares: Floats) -> Floats:
        """Return how much KS rises in each resample when its threshold is chosen again."""
        bins, squares = _merge_bins(bins, squares)
        cut = np.abs(separation(*bins)).round(12).argmax()
        distance = np.abs(separation(*self._draw(bins, squares).swapaxes(0, 1)))
        return np.asarray(distance.max(axis=1) - distance[:, cut])

    def isotonic_optimism(self, bins: Floats, squares: Floats) -> Floats:
        """Return the Brier score that each resample saves by fitting its own isotonic curve."""
        bins, squares = _merge_bins(bins, squares)
        draws = self._draw(bins, squares)
        events, weight = draws[:, 1], draws.sum(axis=1)
        fit = isotonic(bins[1], bins.sum(axis=0))
        refits = np.array([isotonic(*draw) for draw in zip(events, weight, strict=True)])
        saved = (fit - refits) * (weight * (fit + refits) - 2 * events)
        return np.asarray(saved.sum(axis=1) / weight.sum(axis=1))

    def absolute_noise(self, variances: Floats) -> Floats:
        """Return the sum of the absolute errors of some independent sums, in each resample."""
        errors = np.random.default_rng(self.seed).normal(size=(self.n_resamples, len(variances)))
        return np.asarray(np.abs(errors) @ np.sqrt(variances * self.inflation))

    def _draw(self, totals: Floats, squares: Floats) -> Floats:
        scale = np.divide(squares * self.inflation, totals, np.ones_like(totals), where=totals > 0)
        # Rounded because the sampler changes its method at exactly 1, which is a common shape.
        shape = (totals / scale).round(9)
        random = np.random.default_rng(self.seed)
        draws = random.standard_gamma(shape, (self.n_resamples, *totals.shape))
        return np.asarray(draws.clip(1e-100 * (totals > 0)) * scale)


def _merge_bins(bins: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Merge neighbouring bins down to `_MAX_BINS`; among so many, each bin matters little."""
    starts = np.arange(0, bins.shape[1], -(-bins.shape[1] // _MAX_BINS))
    return np.add.reduceat(bins, starts, axis=1), np.add.reduceat(squares, starts, axis=1)
