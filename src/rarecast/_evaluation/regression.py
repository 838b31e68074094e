"""Evaluating one or more regression models from their predictions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.finding import Finding, about_model
from rarecast._evaluation.estimates import (
    IntervalSettings,
    MetricResult,
    compare_best,
    estimate_all,
)
from rarecast._evaluation.findings import group_findings
from rarecast._evaluation.intervals import formulas
from rarecast._evaluation.intervals.design import SamplingDesign, renumber_groups
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._evaluation.results import (
    Breakdown,
    Contrast,
    CurveData,
    Estimate,
    Evidence,
    Pairs,
    Segment,
)
from rarecast._evaluation.segments.rows import segment_rows
from rarecast._findings.evaluation import WORSE_THAN_MEAN
from rarecast._metrics.catalogue import REGRESSION
from rarecast._metrics.regression import RegressionMetrics
from rarecast._metrics.statistic import mean

_MAX_PAIRS = 5_000
_ROUNDING = 1e-10  # a share of the mean absolute error


@dataclass(frozen=True)
class RegressionEstimator:
    """Estimates the regression metrics of one model."""

    errors: RegressionMetrics
    design: SamplingDesign
    confidence: float

    def estimate(self, metric: str) -> MetricResult:
        """Estimate a metric, or raise Undefined."""
        statistic = self.errors.statistic(metric)
        value, influence = statistic.value, statistic.influence()
        margin = self.design.standard_error(influence).margin(self.confidence)
        interval: Interval | None
        if metric == "median_absolute_error":
            interval = self._median_interval(value)
        elif metric == "bias":
            # Errors that cancel leave a rounding error, which would be shown to three digits.
            mae = np.average(self.errors.absolute_errors, weights=self.design.weight)
            value = 0.0 if abs(value) < _ROUNDING * mae else value
            interval = formulas.symmetric(value, margin)
        elif metric == "r2":
            interval = formulas.of_skill(value, margin)
        else:
            interval = formulas.on_log_scale(value, margin)
        return MetricResult(value, influence, interval)

    def _median_interval(self, median: float) -> Interval | None:
        """Bound the share of errors under the median, and convert that to quantiles (Woodruff)."""
        below = mean((self.errors.absolute_errors <= median).astype(np.float64), self.design.weight)
        margin = self.design.standard_error(below.influence(), student=False).margin(
            self.confidence
        )
        trials = formulas.effective_trials(below.value, margin, self.confidence)
        trials = trials or self.design.effective_size(self.design.weight > 0)
        if 0.5**trials > (1 - self.confidence) / 2:
            return None  # too few rows: even the full range of the errors has too little coverage
        shares = formulas.binomial(0.5, trials, self.confidence)
        lower, upper = self.errors.quantiles.at(shares[:2]).tolist()
        return Interval(lower, upper, "quantile")


def evaluate_numeric(
    actual: Floats,
    models: Mapping[str, Floats],
    *,
    weight: Floats | None,
    group: Ints | None,
    by: object,
    settings: IntervalSettings,
    segment_column: str | None = None,
) -> Evidence:
    """Measure models that predicted the same rows; the first is the baseline."""
    weights = np.ones(len(actual)) if weight is None else weight
    confidence = settings.confidence_level

    def estimators_of(rows: Ints) -> dict[str, RegressionEstimator]:
        truth, row_weights = actual[rows], weights[rows]
        groups = None if group is None else renumber_groups(group[rows])
        design = SamplingDesign(row_weights, row_weights**2, groups)
        return {
            name: RegressionEstimator(
                RegressionMetrics(truth, predicted[rows], row_weights), design, confidence
            )
            for name, predicted in models.items()
        }

    segments = []
    for value, rows in () if by is None else segment_rows(by):
        if len(counted := rows[weights[rows] > 0]):
            of_segment, _ = estimate_all(
                estimators_of(counted), REGRESSION, confidence, paired=False
            )
            segments.append(Segment(value, len(rows), None, of_segment))

    counted = np.flatnonzero(weights)
    estimators = estimators_of(counted)
    estimates, comparisons = estimate_all(estimators, REGRESSION, confidence, paired=True)
    first = next(iter(estimators.values()))
    skipped = first.errors.skipped_by_mape()
    random = np.random.default_rng(settings.random_state)
    shown = np.sort(random.choice(counted, min(len(counted), _MAX_PAIRS), replace=False))
    pairs = {name: Pairs(actual[shown], predicted[shown]) for name, predicted in models.items()}
    return Evidence(
        task="regression",
        rows=len(actual),
        confidence_level=float(confidence),
        estimates=estimates,
        contrast=Contrast(
            comparisons, compare_best(estimators, estimates, confidence, paired=True)
        ),
        breakdown=Breakdown(segment_column, tuple(segments)),
        findings=(
            *group_findings(first.design),
            *([skipped] if skipped else []),
            *_skill_findings([e for e in estimates if e.metric == "r2"]),
        ),
        curves=CurveData(pairs=pairs),
    )


def _skill_findings(r2_of_models: list[Estimate]) -> list[Finding]:
    findings = []
    for r2 in r2_of_models:
        if r2.estimate is not None and r2.estimate < -1e-9:
            finding = WORSE_THAN_MEAN(r2=r2.estimate)
            findings += about_model(r2.model, r2_of_models, [finding])
    return findings
