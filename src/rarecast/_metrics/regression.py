"""The metrics of numeric predictions."""

from functools import cached_property

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.finding import Finding
from rarecast._findings.evaluation import MAPE_SKIPS_ZEROS
from rarecast._metrics.statistic import NO_EVENTS, Quantiles, Statistic, Undefined, mean

_ALL_ZERO = "every actual value is zero"


class RegressionMetrics:
    """The regression metrics of rows of positive weight. Each is the method of the same name."""

    def __init__(self, actual: Floats, predicted: Floats, weight: Floats) -> None:
        self._actual, self._predicted, self._weight = actual, predicted, weight
        self._error = predicted - actual
        self.absolute_errors = np.abs(self._error)

    def statistic(self, metric: str) -> Statistic:
        """Compute a metric by name."""
        with np.errstate(over="ignore", invalid="ignore"):
            statistic: Statistic = getattr(self, metric)()
        if not np.isfinite(statistic.value):
            raise Undefined("it is too large for floating point")
        return statistic

    def bias(self) -> Statistic:
        """Return mean(predicted - actual)."""
        return mean(self._error, self._weight)

    def mse(self) -> Statistic:
        """Return mean(error²)."""
        return mean(self._error**2, self._weight)

    def rmse(self) -> Statistic:
        """Return the root of mean(error²)."""
        mse = self.mse()
        root = float(np.sqrt(mse.value))
        return mse.transform(root, 0.5 / root if root else 0.0)

    def mae(self) -> Statistic:
        """Return mean(|error|)."""
        return mean(self.absolute_errors, self._weight)

    def median_absolute_error(self) -> Statistic:
        """Return median(|error|)."""
        median = self.quantiles.median()

        def influence() -> Floats:
            # The slope of the quantile function at the median is estimated from nearby quantiles.
            total = self._weight.sum()
            bandwidth = min(0.5, float(np.linalg.norm(self._weight / total)))
            low, high = self.quantiles.at([0.5 - bandwidth, 0.5 + bandwidth])
            side = mean(np.sign(self.absolute_errors - median) / 2, self._weight)
            return np.asarray(side.influence() * (high - low) / (2 * bandwidth))

        return Statistic(median, influence)

    def mape(self, epsilon: float | None = None) -> Statistic:
        """Return mean(|error| / |actual|) over non-zero actuals, or with |actual| >= epsilon."""
        divisor = np.abs(self._actual).clip(epsilon or 0)
        counted = divisor > 0
        if not counted.any():
            raise Undefined(_ALL_ZERO)
        relative = mean(
            self.absolute_errors / np.where(counted, divisor, 1), self._weight * counted
        )
        return Statistic(relative.value, lambda: relative.influence() * counted)

    def skipped_by_mape(self) -> Finding | None:
        """Count the rows that MAPE leaves out, if there are any."""
        rows = len(self._actual)
        zeros = rows - np.count_nonzero(self._actual)
        return MAPE_SKIPS_ZEROS(zeros=zeros, rows=rows) if zeros else None

    def wape(self) -> Statistic:
        """Return sum(|error|) / sum(|actual|)."""
        mean_actual = mean(np.abs(self._actual), self._weight)
        if not mean_actual.value:
            raise Undefined(_ALL_ZERO)
        return self.mae().divided_by(mean_actual)

    def r2(self) -> Statistic:
        """Return 1 - mean(error²) / variance(actual)."""
        # Shifting by one of the values makes a constant's variance exactly zero, not 1e-34.
        shifted = self._actual - self._actual[0]
        variance = mean((shifted - mean(shifted, self._weight).value) ** 2, self._weight)
        if not variance.value:
            raise Undefined("the actual values do not vary")
        unexplained = self.mse().divided_by(variance)
        return unexplained.transform(1 - unexplained.value, -1)

    def poisson_deviance(self) -> Statistic:
        """Return mean(2 (actual log(actual / predicted) + error)), for counts."""
        from scipy.special import kl_div

        if not np.isfinite(losses := 2 * kl_div(self._actual, self._predicted)).all():
            raise Undefined("a value is negative, or events happened where none were expected")
        return mean(losses, self._weight)

    def expected_over_observed(self) -> Statistic:
        """Return sum(predicted) / sum(actual), for counts."""
        if not (observed := mean(self._actual, self._weight)).value:
            raise Undefined(NO_EVENTS)
        return mean(self._predicted, self._weight).divided_by(observed)

    @cached_property
    def quantiles(self) -> Quantiles:
        """The quantiles of the absolute errors."""
        return Quantiles(self.absolute_errors, self._weight)
