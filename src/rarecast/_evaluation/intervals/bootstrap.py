"""Intervals by resampling, for the metrics that have no good formula.

A resample draws one weight for each cell of like rows, not one for each row, so its cost does not
grow with the table. A cell's weight is gamma distributed with the mean and variance of its sum,
which for rows of equal weight is the Bayesian bootstrap.
"""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._metrics.confusion import Formula
from rarecast._metrics.ranking import isotonic, separation

_MOST_RUNGS = 512


@dataclass(frozen=True)
class Bootstrap:
    """How to resample. ``inflation`` multiplies every variance, to allow for groups."""

    n_resamples: int
    seed: int | None
    level: float
    inflation: float = 1.0

    def of_counts(self, formula: Formula, counts: Floats, row: Floats) -> Interval:
        """Return the percentile interval of a formula in four counts, whose rows weigh ``row``."""
        # Half a row in each cell (Jeffreys' prior) keeps an empty one from seeming certain.
        padded = counts + row * self.inflation / 2
        values = formula(*self._draw(padded, padded * row).T)
        lower, upper = np.quantile(values, [(1 - self.level) / 2, (1 + self.level) / 2]).tolist()
        return Interval(lower, upper, "bootstrap")

    def less_optimism(self, value: float, margin: float, optimism: Floats) -> Interval:
        """Return an interval for a maximum, which noise alone raises by ``optimism``."""
        usual = float(optimism.mean())
        unusual = float(np.quantile(optimism, (1 + self.level) / 2)) - usual
        reach = float(np.hypot(margin, unusual))
        return Interval(value - usual - reach, value + reach, "bootstrap")

    def ks_optimism(self, rungs: Floats, squares: Floats) -> Floats:
        """Return what each resample gains by moving the cut to its own best place."""
        rungs, squares = _merged(rungs, squares)
        cut = np.abs(separation(*rungs)).round(12).argmax()
        distance = np.abs(separation(*self._draw(rungs, squares).swapaxes(0, 1)))
        return np.asarray(distance.max(axis=1) - distance[:, cut])

    def isotonic_optimism(self, rungs: Floats, squares: Floats) -> Floats:
        """Return the Brier score that each resample saves by fitting its own isotonic curve."""
        rungs, squares = _merged(rungs, squares)
        draws = self._draw(rungs, squares)
        events, weight = draws[:, 1], draws.sum(axis=1)
        fit = isotonic(rungs[1], rungs.sum(axis=0))
        own = np.array([isotonic(*draw) for draw in zip(events, weight, strict=True)])
        saved = (fit - own) * (weight * (fit + own) - 2 * events)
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


def _merged(rungs: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Merge neighbouring rungs, where there are so many that each matters little."""
    starts = np.arange(0, rungs.shape[1], -(-rungs.shape[1] // _MOST_RUNGS))
    return np.add.reduceat(rungs, starts, axis=1), np.add.reduceat(squares, starts, axis=1)
