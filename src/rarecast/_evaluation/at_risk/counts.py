"""Expected against observed counts: their metrics, and their totals in bands."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._evaluation.at_risk.results import CountBand
from rarecast._evaluation.estimates import estimate_all
from rarecast._evaluation.intervals.design import SamplingDesign, renumber_groups
from rarecast._evaluation.regression import RegressionEstimator
from rarecast._evaluation.results import Comparison, Estimate
from rarecast._metrics.catalogue import OF_EXPECTED_COUNTS
from rarecast._metrics.probability import DECILES
from rarecast._metrics.regression import RegressionMetrics
from rarecast._metrics.statistic import Quantiles


@dataclass(frozen=True)
class CountedRows:
    """Rows with their events and exposures, and the events that one model expects of them."""

    observed: Floats
    expected: Floats
    exposure: Floats
    weight: Floats
    group: Ints | None

    def estimator(self, confidence: float, rows: Ints | slice = slice(None)) -> RegressionEstimator:
        """Return the estimator of some rows' metrics."""
        weight, group = self.weight[rows], None if self.group is None else self.group[rows]
        errors = RegressionMetrics(self.observed[rows], self.expected[rows], weight)
        design = SamplingDesign(weight, weight**2, renumber_groups(group))
        return RegressionEstimator(errors, design, confidence)

    def bands(self, values: Floats, shares: Floats, confidence: float) -> tuple[CountBand, ...]:
        """Cut the rows at the deciles of some values, in which each row has the given share."""
        band = Quantiles(values, self.weight * shares).edges(DECILES).searchsorted(values)
        return tuple(
            self._band(values, np.flatnonzero(band == index), confidence)
            for index in range(band.max() + 1)
        )

    def _band(self, values: Floats, rows: Ints, confidence: float) -> CountBand:
        estimators = {"": self.estimator(confidence, rows)}
        [ratio], _ = estimate_all(estimators, ["expected_over_observed"], confidence, paired=False)
        totals = (
            self.weight[rows] @ x[rows] for x in (self.exposure, self.expected, self.observed)
        )
        exposure, expected, observed = map(float, totals)
        limits = float(values[rows].min()), float(values[rows].max())
        cases = round(self.weight[rows].sum())
        return CountBand(*limits, cases, exposure, expected, observed, ratio.lower, ratio.upper)


def count_estimates(
    models: Mapping[str, CountedRows], confidence: float, *, paired: bool
) -> tuple[tuple[Estimate, ...], tuple[Comparison, ...]]:
    """Return each model's deviance, expected over observed, and regression metrics."""
    estimators = {name: rows.estimator(confidence) for name, rows in models.items()}
    return estimate_all(estimators, OF_EXPECTED_COUNTS, confidence, paired=paired)
