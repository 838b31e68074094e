"""Each metric of one classifier, with the interval that suits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import hypot, sqrt

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._evaluation.estimates import IntervalSettings, MetricResult
from rarecast._evaluation.intervals import formulas
from rarecast._evaluation.intervals.bootstrap import Bootstrap
from rarecast._evaluation.intervals.design import SamplingDesign, StandardError
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._metrics.catalogue import COUNTS, METRICS
from rarecast._metrics.confusion import FN, FORMULAS, FP, TN, TP, ConfusionMatrix
from rarecast._metrics.probability import Coefficient, ProbabilityMetrics
from rarecast._metrics.ranking import RANKING, RankBins, average_precision, isotonic_loss
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Statistic, Undefined

# Degrees of freedom beyond which DeLong's interval uses the normal quantile, as published.
_NORMAL_FREEDOM = 100
_FEW_INDEPENDENT_EVENTS = 10

# The cells that count as successes, and those that count as failures.
PROPORTIONS = {
    "tp": ([TP], [FP, TN, FN]),
    "fp": ([FP], [TP, TN, FN]),
    "tn": ([TN], [TP, FP, FN]),
    "fn": ([FN], [TP, FP, TN]),
    "accuracy": ([TP, TN], [FP, FN]),
    "precision": ([TP], [FP]),
    "recall": ([TP], [FN]),
    "specificity": ([TN], [FP]),
    "npv": ([TN], [FN]),
    "f1": ([TP], [FP, FN]),
    "flag_rate": ([TP, FP], [TN, FN]),
    "event_rate": ([TP, FN], [FP, TN]),
    "uncertainty": ([TP, FN], [FP, TN]),
}


class ClassificationEstimator:
    """Estimates the metrics of ranked entries.

    ``unavailable`` maps each family of metrics that these scores cannot give to the reason.
    """

    def __init__(
        self,
        ranked: Scored,
        flagged: Bools,
        design: SamplingDesign,
        unavailable: dict[str, str],
        settings: IntervalSettings,
    ) -> None:
        self.ranked, self.design = ranked, design
        self._unavailable = unavailable
        self._confidence = settings.confidence_level
        self._bootstrap = Bootstrap(settings.n_resamples, settings.random_state, self._confidence)
        self._confusion = ConfusionMatrix(ranked.event, flagged, ranked.weights)
        self._binomial = BinomialIntervals(self._confusion, design, self._confidence)
        self._optimism: dict[Bootstrap, Floats] = {}
        self._bins = RankBins(ranked)
        self._probability_metrics = ProbabilityMetrics(ranked, self._bins)

    def estimate(self, metric: str) -> MetricResult:
        """Estimate a metric, or raise Undefined."""
        family = METRICS[metric].family
        if metric in ("event_rate", "uncertainty"):
            # These metrics need no scores.
            return _result(
                self._probability_metrics.statistic(metric), self._binomial.interval(metric)
            )
        if family in self._unavailable:
            raise Undefined(self._unavailable[family])
        if family == "threshold":
            return self._threshold_metric(metric)
        if family == "ranking":
            return self._ranking_metric(metric)
        return self._probability_metric(metric)

    def _threshold_metric(self, metric: str) -> MetricResult:
        statistic = self._confusion.statistic(metric)
        if metric in PROPORTIONS:
            return _result(statistic, self._binomial.interval(metric))
        cells = self._confusion.counts, self._binomial.row_weights
        return self._resampled(statistic, lambda b, _: b.of_counts(FORMULAS[metric], *cells))

    def _ranking_metric(self, metric: str) -> MetricResult:
        statistic = RANKING[metric](self._bins)
        value, smaller_class = statistic.value, min(self._class_sizes)
        if value == 1 or (value == 0 and metric == "roc_auc"):
            # A perfect ranking has zero estimated variance. Treat each row of the smaller class as
            # one binomial trial instead.
            interval = (
                formulas.binomial(value, smaller_class, self._confidence) if smaller_class else None
            )
            return _result(statistic, interval)
        if metric == "ks":
            return self._maximised_metric(statistic, lambda b: b.ks_optimism(*self._bin_totals))
        influence = statistic.influence()
        if round(smaller_class, 9) <= 1:
            return MetricResult(value, influence, None)
        if metric == "average_precision":
            return MetricResult(
                value, influence, self._average_precision_interval(value, influence)
            )
        # DeLong's variance divides by one less than the size of each class.
        non_events, events = (sqrt(size / (size - 1)) for size in self._class_sizes)
        influence *= np.where(self.ranked.event, events, non_events)
        error = self.design.standard_error(influence)
        if error.freedom > _NORMAL_FREEDOM:
            error = self.design.standard_error(influence, student=False)
        margin = max(error.margin(self._confidence), self._least_margin(value))
        return MetricResult(value, influence, formulas.on_logit_scale(value, margin, "delong"))

    def _least_margin(self, auc: float) -> float:
        """Return the margin of so few independent events, if a few groups hold most of them.

        Those groups may rank alike by chance, and their variance is then far too small.
        """
        if self.design.group is None:
            return 0.0
        events = self.design.independent_rows(self.ranked.event)
        if not 1 < events < _FEW_INDEPENDENT_EVENTS:
            return 0.0
        error = StandardError(sqrt(auc * (1 - auc) / (3 * events)), events - 1)
        return error.margin(self._confidence)

    def _average_precision_interval(self, value: float, influence: Floats) -> Interval:
        margin = self._margin(influence)
        pessimistic = average_precision(self._bins.with_top_non_event(self._unseen_weight)).value
        lower = formulas.on_logit_scale(
            pessimistic, hypot(margin, value - pessimistic) * pessimistic / value
        ).lower
        return formulas.on_logit_scale(value, margin)._replace(lower=lower)

    def _probability_metric(self, metric: str) -> MetricResult:
        statistic = self._probability_metrics.statistic(metric)
        if metric != "mean_probability" and not min(self._class_sizes):
            return _result(statistic, None)  # the variance depends on the absent class
        if metric in ("miscalibration", "discrimination"):
            return self._maximised_metric(statistic, self._isotonic_optimism)
        if metric == "ece":
            return self._maximised_metric(
                statistic, lambda b: b.absolute_noise(self._decile_variances())
            )
        if isinstance(statistic, Coefficient) and (weight := self.design.common_weight):
            margin = StandardError(sqrt(statistic.inverse_information * weight)).margin(
                self._confidence
            )
            return _result(statistic, formulas.symmetric(statistic.value, margin, "wald"))
        influence = statistic.influence()
        formula = formulas.of_skill if metric == "brier_skill" else formulas.on_log_scale
        if isinstance(statistic, Coefficient):
            formula = formulas.symmetric
        return MetricResult(
            statistic.value, influence, formula(statistic.value, self._margin(influence))
        )

    def _maximised_metric(
        self, statistic: Statistic, optimism: Callable[[Bootstrap], Floats]
    ) -> MetricResult:
        """Estimate a statistic that is a maximum over many choices, and so is biased upwards."""
        return self._resampled(
            statistic, lambda b, margin: b.bias_corrected(statistic.value, margin, optimism(b))
        )

    def _resampled(
        self, statistic: Statistic, resample: Callable[[Bootstrap, float], Interval]
    ) -> MetricResult:
        influence = statistic.influence()
        if not self._bootstrap.n_resamples:
            return MetricResult(statistic.value, influence, None)
        margin, inflation = self._margin(influence), 1.0
        if self.design.group is not None:
            independent = StandardError(self.design.error_of_independent_rows(influence))
            if independent.error > 1e-12:
                inflation = max(1.0, (margin / independent.margin(self._confidence)) ** 2)
            elif events := self._class_sizes[1]:
                inflation = (
                    replace(self.design, group=None).effective_size(self.ranked.event) / events
                )
        bootstrap = replace(self._bootstrap, inflation=inflation)
        return MetricResult(statistic.value, influence, resample(bootstrap, margin))

    def _isotonic_optimism(self, bootstrap: Bootstrap) -> Floats:
        if bootstrap not in self._optimism:  # two metrics share it
            pessimistic = self._bins.with_top_non_event(self._unseen_weight)
            unseen = (
                isotonic_loss(pessimistic) - isotonic_loss(self._bins)
            ) / self.design.weight.sum()
            self._optimism[bootstrap] = bootstrap.isotonic_optimism(*self._bin_totals) + unseen
        return self._optimism[bootstrap]

    def _margin(self, influence: Floats) -> float:
        return self.design.standard_error(influence).margin(self._confidence)

    def _decile_variances(self) -> Floats:
        squares = self.design.squared_weight * self._probability_metrics.residuals() ** 2
        return np.asarray(
            np.bincount(self._probability_metrics.decile, squares) / self.design.weight.sum() ** 2
        )

    @cached_property
    def _class_sizes(self) -> tuple[float, float]:
        return self.design.effective_size(~self.ranked.event), self.design.effective_size(
            self.ranked.event
        )

    @cached_property
    def _unseen_weight(self) -> float:
        """The weight of the unseen top-scoring non-event that some bounds allow for.

        It is a quarter of a typical non-event's weight. A top-scoring non-event changes the metrics
        greatly, and a sample can easily lack one, above all when non-events are sampled.
        """
        return float(self._bins.non_events.sum()) / self._class_sizes[0] / 4

    @cached_property
    def _bin_totals(self) -> tuple[Floats, Floats]:
        weights = np.stack([self._bins.non_events, self._bins.events])
        return weights, self._bins.totals(self.design.squared_weight)


def _result(statistic: Statistic, interval: Interval | None) -> MetricResult:
    return MetricResult(statistic.value, statistic.influence(), interval)


class BinomialIntervals:
    """Intervals for the metrics in PROPORTIONS, each a function of one binomial proportion."""

    def __init__(
        self, confusion: ConfusionMatrix, design: SamplingDesign, confidence: float
    ) -> None:
        self._confusion, self._design, self._confidence = confusion, design, confidence

    def interval(self, metric: str) -> Interval:
        """Return the interval of a metric that is defined on these rows."""
        proportion = self._binomial(*PROPORTIONS[metric])
        if metric in COUNTS:
            return proportion.transform(
                lambda fraction: fraction * float(self._confusion.counts.sum())
            )
        if metric == "f1":
            return proportion.transform(lambda jaccard: 2 * jaccard / (1 + jaccard))
        if metric == "uncertainty":
            bounds = proportion.transform(lambda rate: rate * (1 - rate))
            return (
                bounds._replace(upper=0.25) if proportion.lower < 0.5 < proportion.upper else bounds
            )
        return proportion

    @cached_property
    def row_weights(self) -> Floats:
        """The typical row weight in each cell; if it is empty, in its class or else in all rows."""
        counts, squares = self._confusion.counts, self._squares
        row = np.full(4, squares.sum() / counts.sum())
        for total, square in ((counts + counts[::-1], squares + squares[::-1]), (counts, squares)):
            np.divide(square, total, out=row, where=total > 0)
        return row

    def _binomial(self, successes: list[int], failures: list[int]) -> Interval:
        counts, design = self._confusion.counts, self._design
        total = float(counts[successes].sum() + counts[failures].sum())
        proportion = float(counts[successes].sum()) / total
        influence = np.zeros(4)
        influence[successes], influence[failures] = (1 - proportion) / total, -proportion / total
        if design.group is None:
            error = StandardError(sqrt(self._squares @ influence**2))
        else:
            error = design.standard_error(influence[self._confusion.cell])
        trials = formulas.effective_trials(
            proportion, error.margin(self._confidence), self._confidence
        )
        if trials is None:
            # One outcome never occurred, so count the trials in rows of that outcome's weight.
            trials = total / float(self.row_weights[failures if proportion else successes].max())
            if design.group is not None:
                among = np.isin(range(4), successes + failures)[self._confusion.cell]
                trials *= design.effective_size(among) / replace(design, group=None).effective_size(
                    among
                )
        return formulas.binomial(proportion, trials, self._confidence)

    @cached_property
    def _squares(self) -> Floats:
        return self._confusion.totals(self._design.squared_weight)
