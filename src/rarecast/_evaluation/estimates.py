"""Estimates and paired comparisons, for any task whose metrics have influence functions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import hypot, isfinite
from numbers import Integral, Real
from typing import Protocol

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError
from rarecast._evaluation.intervals.design import Design, StandardError
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._evaluation.results import Comparison, Estimate
from rarecast._metrics.catalogue import COUNTS, METRICS
from rarecast._metrics.statistic import Undefined

_NOT_COMPARED = (*COUNTS, "event_rate", "uncertainty")


@dataclass(frozen=True)
class Settings:
    """How intervals are to be made."""

    confidence_level: float = 0.95
    n_resamples: int = 1000
    random_state: int | None = 0

    def __post_init__(self) -> None:
        level: object = self.confidence_level
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            raise UsageError(
                f"confidence_level is {level!r}. Give a number between 0 and 1, such as 0.95."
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
    """One metric of one model, with what is needed to compare it with another's."""

    value: float
    influence: Floats
    interval: Interval | None


class MetricEstimator(Protocol):
    """Measures one model on one set of rows."""

    @property
    def design(self) -> Design:
        """How the rows were sampled."""

    def read(self, metric: str) -> MetricResult:
        """Measure a metric, or raise Undefined."""


@np.errstate(over="ignore")  # an interval that overflows is left out
def read_all(
    judges: Mapping[str, MetricEstimator], metrics: Sequence[str], level: float, *, paired: bool
) -> tuple[tuple[Estimate, ...], tuple[Comparison, ...]]:
    """Estimate each metric for each model, and its difference from the first model's.

    Going metric by metric keeps only two influence arrays alive at a time.
    """
    baseline = next(iter(judges))
    estimates: dict[str, list[Estimate]] = {model: [] for model in judges}
    comparisons: dict[str, list[Comparison]] = {model: [] for model in judges}
    for metric in metrics:
        first = None
        for model, judge in judges.items():
            estimate, reading = _estimate(model, judge, metric)
            estimates[model].append(estimate)
            if model == baseline:
                first = reading
            elif metric not in _NOT_COMPARED:
                found = _difference(reading, judge, first, judges[baseline], level, paired)
                comparisons[model].append(Comparison(model, baseline, metric, *found))
    return (
        tuple(estimate for own in estimates.values() for estimate in own),
        tuple(comparison for own in comparisons.values() for comparison in own),
    )


def deciding_metric(estimates: Iterable[Estimate]) -> str:
    """Return the metric that ranks the models: F1 where some have no average precision."""
    precisions = [e.estimate for e in estimates if e.metric == "average_precision"]
    if not precisions:
        return "mae"
    return "f1" if None in precisions else "average_precision"


@np.errstate(over="ignore")
def read_lead(
    judges: Mapping[str, MetricEstimator],
    estimates: Sequence[Estimate],
    level: float,
    *,
    paired: bool,
) -> Comparison | None:
    """Compare the best model with the runner-up, whatever the order in which they were given.

    Of several runners-up, the one that is hardest to tell from the best is taken. Names settle
    any tie that remains.
    """
    metric = deciding_metric(estimates)
    sign = -1 if METRICS[metric].direction == "higher" else 1
    ranked = sorted(
        (sign * e.estimate, e.model)
        for e in estimates
        if e.metric == metric and e.estimate is not None
    )
    if len(ranked) < 2:
        return None
    (_, best), *others = ranked
    reading = judges[best].read(metric)

    def against(model: str) -> Comparison:
        other = judges[model]
        found = _difference(reading, judges[best], other.read(metric), other, level, paired)
        return Comparison(best, model, metric, *found)

    comparisons = (against(model) for value, model in others if value == others[0][0])
    return max(comparisons, key=lambda c: 1.0 if c.p_value is None else c.p_value)


def _difference(
    own: MetricResult | None,
    judge: MetricEstimator,
    other: MetricResult | None,
    other_judge: MetricEstimator,
    level: float,
    paired: bool,
) -> tuple[float | None, ...]:
    """Return one reading less another, then its bounds and p-value where they can be had."""
    if own is None or other is None:
        return (None,)
    can_test = paired and not judge.design.is_one_unit
    test = _test(own, judge.design, other, other_judge.design, level) if can_test else ()
    return (own.value - other.value, *test)


def _estimate(
    model: str, judge: MetricEstimator, metric: str
) -> tuple[Estimate, MetricResult | None]:
    try:
        reading = judge.read(metric)
    except Undefined as reason:
        return Estimate(model, metric, None, reason=str(reason)), None
    least, most = METRICS[metric].range
    value, interval = min(max(reading.value, least), most), reading.interval
    if (
        interval is None
        or judge.design.is_one_unit
        or not isfinite(interval.upper - interval.lower)
    ):
        return Estimate(model, metric, value), reading
    lower, upper = max(min(interval.lower, value), least), min(max(interval.upper, value), most)
    return Estimate(model, metric, value, lower, upper, interval.method), reading


def _test(
    own: MetricResult, design: Design, first: MetricResult, first_design: Design, level: float
) -> tuple[float, ...]:
    """Return the bounds and the p-value of a paired difference, where they can be had."""
    difference = own.value - first.value
    gaps = design.contributions(own.influence) - first_design.contributions(first.influence)
    # DeLong's test is defined with the normal distribution.
    is_delong = any(r.interval and r.interval.method == "delong" for r in (own, first))
    spread = design.spread_of_sum(gaps, student=not is_delong and design.count is None)
    for reading, its_design in ((own, design), (first, first_design)):
        # Two alerts that are both right show no spread, but their interval knows better.
        if reading.interval and _is_at_an_edge(reading, its_design):
            unseen = (reading.interval.upper - reading.interval.lower) / StandardError(1).margin(
                level
            )
            spread = StandardError(hypot(spread.error, unseen), spread.freedom)
    if not 0 < spread.error < float("inf"):
        return () if difference else (0.0, 0.0, 1.0)
    margin = spread.margin(level)
    return difference - margin, difference + margin, spread.p_value(difference)


def _is_at_an_edge(reading: MetricResult, design: Design) -> bool:
    return reading.value in (0, 1) and design.error_of_independent_rows(reading.influence) < 1e-12
