"""Estimates and paired comparisons, for any task whose metrics have influence functions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import hypot, isfinite
from numbers import Integral, Real
from typing import Protocol

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError
from rarecast._evaluation.intervals.design import SamplingDesign, StandardError
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._evaluation.results import Comparison, Estimate
from rarecast._metrics.catalogue import COUNTS, METRICS
from rarecast._metrics.statistic import Undefined

_NOT_COMPARED = (*COUNTS, "event_rate", "uncertainty")


@dataclass(frozen=True)
class IntervalSettings:
    """The confidence of the intervals, and the bootstrap's options."""

    confidence_level: float = 0.95
    n_resamples: int = 1000
    random_state: int | None = 0

    def __post_init__(self) -> None:
        confidence: object = self.confidence_level
        if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
            raise UsageError(
                f"confidence_level is {confidence!r}. Give a number between 0 and 1, such as 0.95."
            )
        if not _is_count(self.n_resamples):
            raise UsageError(
                f"n_resamples is {self.n_resamples!r}. Give a whole number, or 0 for none."
            )
        if self.random_state is not None and not _is_count(self.random_state):
            raise UsageError(
                f"random_state is {self.random_state!r}. Give a whole number, 0 or more."
            )


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


@dataclass(frozen=True)
class MetricResult:
    """One metric of one model, with what is needed to compare it with another model's."""

    value: float
    influence: Floats
    interval: Interval | None


class MetricEstimator(Protocol):
    """Estimates the metrics of one model on one set of rows."""

    @property
    def design(self) -> SamplingDesign:
        """How the rows were sampled."""

    def estimate(self, metric: str) -> MetricResult:
        """Estimate a metric, or raise Undefined."""


@np.errstate(over="ignore")  # an interval that overflows is left out
def estimate_all(
    estimators: Mapping[str, MetricEstimator],
    metrics: Sequence[str],
    confidence: float,
    *,
    paired: bool,
) -> tuple[tuple[Estimate, ...], tuple[Comparison, ...]]:
    """Estimate each metric for each model, and its difference from the first model's.

    Going metric by metric keeps only two influence arrays alive at a time.
    """
    baseline = next(iter(estimators))
    estimates: dict[str, list[Estimate]] = {model: [] for model in estimators}
    comparisons: dict[str, list[Comparison]] = {model: [] for model in estimators}
    for metric in metrics:
        first = None
        for model, estimator in estimators.items():
            estimate, result = _estimate(model, estimator, metric)
            estimates[model].append(estimate)
            if model == baseline:
                first = result
            elif metric not in _NOT_COMPARED:
                difference = _difference(
                    result, estimator, first, estimators[baseline], confidence, paired
                )
                comparisons[model].append(Comparison(model, baseline, metric, *difference))
    return (
        tuple(estimate for of_model in estimates.values() for estimate in of_model),
        tuple(comparison for of_model in comparisons.values() for comparison in of_model),
    )


def deciding_metric(estimates: Iterable[Estimate]) -> str:
    """Return the metric that ranks the models: F1 where some model has no average precision.

    A regression goes by squared error, which the true means minimise. Absolute error rewards the
    median, so for rare counts it would favour a forecast of zeros.
    """
    precisions = [e.estimate for e in estimates if e.metric == "average_precision"]
    if not precisions:
        return "rmse"
    return "f1" if None in precisions else "average_precision"


@np.errstate(over="ignore")
def compare_best(
    estimators: Mapping[str, MetricEstimator],
    estimates: Sequence[Estimate],
    confidence: float,
    *,
    paired: bool,
) -> Comparison | None:
    """Compare the best model with the runner-up, whatever the order in which they were given.

    Of tied runners-up, the one with the highest p-value is taken. Names break any remaining tie.
    """
    metric = deciding_metric(estimates)
    best, runners_up = _best_and_runners_up(estimates, metric)
    if not runners_up:
        return None
    result = estimators[best].estimate(metric)

    def against(model: str) -> Comparison:
        other = estimators[model]
        difference = _difference(
            result, estimators[best], other.estimate(metric), other, confidence, paired
        )
        return Comparison(best, model, metric, *difference)

    return _least_clear(map(against, runners_up))


def lead_among(
    estimates: Sequence[Estimate], comparisons: Sequence[Comparison]
) -> Comparison | None:
    """Return the comparison that `compare_best` would, if it is among those with the baseline."""
    metric = deciding_metric(estimates)
    best, runners_up = _best_and_runners_up(estimates, metric)
    tested = {
        comparison.baseline: comparison
        for given in comparisons
        for comparison in (given, _reversed(given))
        if (comparison.model, comparison.metric) == (best, metric)
    }
    if not runners_up or set(runners_up) - set(tested):
        return None
    return _least_clear(tested[model] for model in runners_up)


def _best_and_runners_up(estimates: Sequence[Estimate], metric: str) -> tuple[str, list[str]]:
    sign = -1 if METRICS[metric].direction == "higher" else 1
    ranked = sorted(
        (sign * e.estimate, e.model)
        for e in estimates
        if e.metric == metric and e.estimate is not None
    )
    if len(ranked) < 2:
        return "", []
    (_, best), *others = ranked
    return best, [model for value, model in others if value == others[0][0]]


def _least_clear(comparisons: Iterable[Comparison]) -> Comparison:
    return max(comparisons, key=lambda c: 1.0 if c.p_value is None else c.p_value)


def _reversed(c: Comparison) -> Comparison:
    difference, lower, upper = (x if x is None else -x for x in (c.difference, c.upper, c.lower))
    return Comparison(c.baseline, c.model, c.metric, difference, lower, upper, c.p_value)


def _difference(
    result: MetricResult | None,
    estimator: MetricEstimator,
    other: MetricResult | None,
    other_estimator: MetricEstimator,
    confidence: float,
    paired: bool,
) -> tuple[float | None, ...]:
    """Return one result minus another, then its bounds and p-value if they can be computed."""
    if result is None or other is None:
        return (None,)
    can_test = paired and len(result.influence) and not estimator.design.is_one_unit
    test = (
        _paired_test(result, estimator.design, other, other_estimator.design, confidence)
        if can_test
        else ()
    )
    return (result.value - other.value, *test)


def _estimate(
    model: str, estimator: MetricEstimator, metric: str
) -> tuple[Estimate, MetricResult | None]:
    try:
        result = estimator.estimate(metric)
    except Undefined as reason:
        return Estimate(model, metric, None, reason=str(reason)), None
    minimum, maximum = METRICS[metric].range
    value, interval = min(max(result.value, minimum), maximum), result.interval
    if (
        interval is None
        or estimator.design.is_one_unit
        or not isfinite(interval.upper - interval.lower)
    ):
        return Estimate(model, metric, value), result
    lower = max(min(interval.lower, value), minimum)
    upper = min(max(interval.upper, value), maximum)
    return Estimate(model, metric, value, lower, upper, interval.method), result


def _paired_test(
    tested: MetricResult,
    design: SamplingDesign,
    first: MetricResult,
    first_design: SamplingDesign,
    confidence: float,
) -> tuple[float, ...]:
    """Return the bounds and the p-value of a paired difference, if they can be computed."""
    difference = tested.value - first.value
    differences = design.contributions(tested.influence) - first_design.contributions(
        first.influence
    )
    # DeLong's test is defined with the normal distribution.
    is_delong = any(r.interval and r.interval.method == "delong" for r in (tested, first))
    combined = design.standard_error_of_sum(
        differences, student=not is_delong and design.count is None
    )
    for result, its_design in ((tested, design), (first, first_design)):
        # A value of exactly 0 or 1, such as the precision of two correct alerts, has zero estimated
        # variance, so take its standard error from the width of its interval.
        if result.interval and _is_degenerate(result, its_design):
            width = result.interval.upper - result.interval.lower
            implied_error = width / StandardError(1).margin(confidence)
            combined = StandardError(hypot(combined.error, implied_error), combined.freedom)
    if not 0 < combined.error < float("inf"):
        return () if difference else (0.0, 0.0, 1.0)
    margin = combined.margin(confidence)
    return difference - margin, difference + margin, combined.p_value(difference)


def _is_degenerate(result: MetricResult, design: SamplingDesign) -> bool:
    return result.value in (0, 1) and design.error_of_independent_rows(result.influence) < 1e-12
