"""One classifier on one set of rows: each metric, with the interval that suits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import hypot, sqrt

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._evaluation.estimates import MetricResult, Settings
from rarecast._evaluation.intervals import formulas
from rarecast._evaluation.intervals.bootstrap import Bootstrap
from rarecast._evaluation.intervals.design import Design, StandardError
from rarecast._evaluation.intervals.formulas import Interval
from rarecast._evaluation.intervals.proportions import SHARES, Shares
from rarecast._metrics.catalogue import METRICS
from rarecast._metrics.confusion import FORMULAS, Confusion
from rarecast._metrics.probability import Coefficient, Forecasts
from rarecast._metrics.ranking import RANKING, Ladder, average_precision, isotonic_loss
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Statistic, Undefined

_AS_GOOD_AS_NORMAL = 100  # degrees of freedom, beyond which DeLong's interval is the published one


class ClassificationEstimator:
    """Measures ranked entries. ``unavailable`` gives the reason for each family that is not."""

    def __init__(
        self,
        ranked: Scored,
        flagged: Bools,
        design: Design,
        unavailable: dict[str, str],
        settings: Settings,
    ) -> None:
        self.ranked, self.design = ranked, design
        self._unavailable = unavailable
        self._level = settings.confidence_level
        self._bootstrap = Bootstrap(settings.n_resamples, settings.random_state, self._level)
        self._confusion = Confusion(ranked.event, flagged, ranked.weights)
        self._shares = Shares(self._confusion, design, self._level)
        self._optimism: dict[Bootstrap, Floats] = {}
        self._ladder = Ladder(ranked)
        self._forecasts = Forecasts(ranked, self._ladder)

    def read(self, metric: str) -> MetricResult:
        """Measure a metric, or raise Undefined."""
        family = METRICS[metric].family
        if metric in ("event_rate", "uncertainty"):
            # These need no scores.
            return _reading(self._forecasts.statistic(metric), self._shares.interval(metric))
        if family in self._unavailable:
            raise Undefined(self._unavailable[family])
        if family == "threshold":
            return self._read_decisions(metric)
        if family == "ranking":
            return self._read_ranking(metric)
        return self._read_forecasts(metric)

    def _read_decisions(self, metric: str) -> MetricResult:
        statistic = self._confusion.statistic(metric)
        if metric in SHARES:
            return _reading(statistic, self._shares.interval(metric))
        cells = self._confusion.counts, self._shares.row_weights
        return self._resampled(statistic, lambda b, _: b.of_counts(FORMULAS[metric], *cells))

    def _read_ranking(self, metric: str) -> MetricResult:
        statistic = RANKING[metric](self._ladder)
        value, fewest = statistic.value, min(self._class_sizes)
        if value == 1 or (value == 0 and metric == "roc_auc"):
            # A perfect ranking shows no spread, but it has won that many independent contests.
            interval = formulas.binomial(value, fewest, self._level) if fewest else None
            return _reading(statistic, interval)
        if metric == "ks":
            return self._maximum(statistic, lambda b: b.ks_optimism(*self._rungs))
        influence = statistic.influence()
        if round(fewest, 9) <= 1:
            return MetricResult(value, influence, None)
        if metric == "average_precision":
            return MetricResult(value, influence, self._precision_interval(value, influence))
        # DeLong's variance divides by one less than the size of each class.
        others, events = (sqrt(size / (size - 1)) for size in self._class_sizes)
        influence *= np.where(self.ranked.event, events, others)
        spread = self.design.spread(influence)
        if spread.freedom > _AS_GOOD_AS_NORMAL:
            spread = self.design.spread(influence, student=False)
        interval = formulas.on_logit_scale(value, spread.margin(self._level), "delong")
        return MetricResult(value, influence, interval)

    def _precision_interval(self, value: float, influence: Floats) -> Interval:
        margin = self._margin(influence)
        wary = average_precision(self._ladder.under_a_non_event(self._unseen_weight)).value
        lower = formulas.on_logit_scale(wary, hypot(margin, value - wary) * wary / value).lower
        return formulas.on_logit_scale(value, margin)._replace(lower=lower)

    def _read_forecasts(self, metric: str) -> MetricResult:
        statistic = self._forecasts.statistic(metric)
        if metric != "mean_probability" and not min(self._class_sizes):
            return _reading(statistic, None)  # the spread would come from the class not seen
        if metric in ("miscalibration", "discrimination"):
            return self._maximum(statistic, self._isotonic_optimism)
        if metric == "ece":
            return self._maximum(statistic, lambda b: b.absolute_noise(self._decile_variances()))
        if isinstance(statistic, Coefficient) and (weight := self.design.common_weight):
            margin = StandardError(sqrt(statistic.inverse_information * weight)).margin(self._level)
            return _reading(statistic, formulas.symmetric(statistic.value, margin, "wald"))
        influence = statistic.influence()
        formula = formulas.of_skill if metric == "brier_skill" else formulas.on_log_scale
        if isinstance(statistic, Coefficient):
            formula = formulas.symmetric
        return MetricResult(
            statistic.value, influence, formula(statistic.value, self._margin(influence))
        )

    def _maximum(
        self, statistic: Statistic, optimism: Callable[[Bootstrap], Floats]
    ) -> MetricResult:
        """Read a statistic that is the best of many, and so is biased upwards."""
        return self._resampled(
            statistic, lambda b, margin: b.less_optimism(statistic.value, margin, optimism(b))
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
                inflation = max(1.0, (margin / independent.margin(self._level)) ** 2)
            elif events := self._class_sizes[1]:
                inflation = replace(self.design, group=None).size(self.ranked.event) / events
        bootstrap = replace(self._bootstrap, inflation=inflation)
        return MetricResult(statistic.value, influence, resample(bootstrap, margin))

    def _isotonic_optimism(self, bootstrap: Bootstrap) -> Floats:
        if bootstrap not in self._optimism:  # two metrics share it
            wary = self._ladder.under_a_non_event(self._unseen_weight)
            unseen = (isotonic_loss(wary) - isotonic_loss(self._ladder)) / self.design.weight.sum()
            self._optimism[bootstrap] = bootstrap.isotonic_optimism(*self._rungs) + unseen
        return self._optimism[bootstrap]

    def _margin(self, influence: Floats) -> float:
        return self.design.spread(influence).margin(self._level)

    def _decile_variances(self) -> Floats:
        squares = self.design.squared_weight * self._forecasts.residuals() ** 2
        return np.asarray(
            np.bincount(self._forecasts.decile, squares) / self.design.weight.sum() ** 2
        )

    @cached_property
    def _class_sizes(self) -> tuple[float, float]:
        return self.design.size(~self.ranked.event), self.design.size(self.ranked.event)

    @cached_property
    def _unseen_weight(self) -> float:
        """A quarter of a typical non-event, for bounds that must allow for one at the very top.

        Such a row costs a great deal and is easily missed, above all when non-events are sampled.
        """
        return float(self._ladder.non_events.sum()) / self._class_sizes[0] / 4

    @cached_property
    def _rungs(self) -> tuple[Floats, Floats]:
        weights = np.stack([self._ladder.non_events, self._ladder.events])
        return weights, self._ladder.totals(self.design.squared_weight)


def _reading(statistic: Statistic, interval: Interval | None) -> MetricResult:
    return MetricResult(statistic.value, statistic.influence(), interval)
