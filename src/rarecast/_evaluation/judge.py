"""One classifier on one set of rows: each metric, with the interval that suits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import sqrt

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._evaluation import intervals
from rarecast._evaluation.bootstrap import Bootstrap
from rarecast._evaluation.design import Design, Spread
from rarecast._evaluation.intervals import Interval
from rarecast._evaluation.readings import Reading, Settings
from rarecast._metrics.catalogue import COUNTS, METRICS
from rarecast._metrics.confusion import FN, FORMULAS, FP, TN, TP, Confusion
from rarecast._metrics.probability import Coefficient, Forecasts
from rarecast._metrics.ranking import RANKING, Ladder
from rarecast._metrics.scored import Scored
from rarecast._metrics.statistic import Statistic, Undefined

_ALL_CELLS = (TP, FP, TN, FN)
_SHARE_OF = {
    "accuracy": _ALL_CELLS,
    "flag_rate": _ALL_CELLS,
    "precision": (TP, FP),
    "recall": (TP, FN),
    "specificity": (TN, FP),
    "npv": (TN, FN),
}


class ClassifierJudge:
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
        self._ladder = Ladder(ranked)
        self._forecasts = Forecasts(ranked, self._ladder)

    def read(self, metric: str) -> Reading:
        """Measure a metric, or raise Undefined."""
        family = METRICS[metric].family
        if metric in ("event_rate", "uncertainty"):
            return self._read_labels(metric)
        if family in self._unavailable:
            raise Undefined(self._unavailable[family])
        if family == "threshold":
            return self._read_decisions(metric)
        if family == "ranking":
            return self._read_ranking(metric)
        return self._read_forecasts(metric)

    def _read_labels(self, metric: str) -> Reading:
        rate = self._share(self._forecasts.event_rate(), _ALL_CELLS)
        if metric == "event_rate" or not rate.interval:
            return rate
        lower, upper, method = rate.interval.through(lambda r: r * (1 - r))
        if rate.interval.lower < 0.5 < rate.interval.upper:
            upper = 0.25
        return _reading(self._forecasts.uncertainty(), lambda _: Interval(lower, upper, method))

    def _read_decisions(self, metric: str) -> Reading:
        confusion, formula = self._confusion, FORMULAS[metric]
        statistic = confusion.statistic(metric)
        if metric in _SHARE_OF:
            return self._share(statistic, _SHARE_OF[metric])
        if metric in COUNTS:
            total = float(confusion.counts.sum())
            share = self._share(confusion.apply(lambda *c: formula(*c) / sum(c)), _ALL_CELLS)
            interval = share.interval and share.interval.through(lambda part: part * total)
            return replace(share, value=statistic.value, interval=interval)
        if metric == "f1":
            # F1 is a rising function of tp / (tp + fp + fn), which is a binomial share.
            overlap = confusion.apply(lambda tp, fp, tn, fn: tp / (tp + fp + fn))
            bounds = self._share(overlap, (TP, FP, FN)).interval
            return _reading(
                statistic, lambda _: bounds and bounds.through(lambda j: 2 * j / (1 + j))
            )
        return self._resampled(
            statistic,
            lambda bootstrap, _: bootstrap.of_counts(formula, confusion.counts, self._cell_squares),
        )

    def _read_ranking(self, metric: str) -> Reading:
        statistic = RANKING[metric](self._ladder)
        value, fewest = statistic.value, min(self._class_sizes)
        if value == 1 or (value == 0 and metric == "roc_auc"):
            # A perfect ranking shows no spread, but it has won that many independent contests.
            interval = intervals.binomial(value, fewest, self._level) if fewest else None
            return _reading(statistic, lambda _: interval)
        if metric == "ks":
            return self._maximum(statistic, lambda b: b.ks_optimism(*self._rungs))
        influence = statistic.influence()
        if round(fewest, 9) <= 1:
            return Reading(value, influence, None)
        if metric == "roc_auc":
            # DeLong's variance divides by one less than the size of each class.
            others, events = (sqrt(size / (size - 1)) for size in self._class_sizes)
            influence *= np.where(self.ranked.event, events, others)
        method = "delong" if metric == "roc_auc" else "logit"
        return Reading(
            value, influence, intervals.on_logit_scale(value, self._margin(influence), method)
        )

    def _read_forecasts(self, metric: str) -> Reading:
        statistic = self._forecasts.statistic(metric)
        value = statistic.value
        if isinstance(statistic, Coefficient):
            if weight := self.design.common_weight:
                margin = Spread(sqrt(statistic.inverse_information * weight)).margin(self._level)
                return _reading(statistic, lambda _: intervals.symmetric(value, margin, "wald"))
            return _reading(statistic, lambda u: intervals.symmetric(value, self._margin(u)))
        if metric != "mean_probability" and not min(self._class_sizes):
            # The spread of a loss comes from the very class that was not seen.
            return _reading(statistic, lambda _: None)
        if metric in ("miscalibration", "discrimination"):
            return self._maximum(statistic, lambda b: b.isotonic_optimism(*self._rungs))
        if metric == "ece":
            return self._maximum(statistic, lambda b: b.absolute_noise(self._decile_variances()))
        if metric == "brier_skill":
            return _reading(statistic, lambda u: intervals.of_skill(value, self._margin(u)))
        return _reading(statistic, lambda u: intervals.on_log_scale(value, self._margin(u)))

    def _share(self, statistic: Statistic, cells: tuple[int, ...]) -> Reading:
        """Read a share of the weight in some cells of the confusion matrix."""
        share, influence = min(statistic.value, 1.0), statistic.influence()
        trials = intervals.effective_trials(share, self._margin(influence), self._level)
        if trials is None:
            trials = self.design.size(np.isin(_ALL_CELLS, cells)[self._confusion.cell])
        return Reading(share, influence, intervals.binomial(share, trials, self._level))

    def _maximum(self, statistic: Statistic, optimism: Callable[[Bootstrap], Floats]) -> Reading:
        """Read a statistic that is the best of many, and so is biased upwards."""
        return self._resampled(
            statistic, lambda b, margin: b.less_optimism(statistic.value, margin, optimism(b))
        )

    def _resampled(
        self, statistic: Statistic, resample: Callable[[Bootstrap, float], Interval]
    ) -> Reading:
        influence = statistic.influence()
        if not self._bootstrap.n_resamples:
            return Reading(statistic.value, influence, None)
        margin, inflation = self._margin(influence), 1.0
        if self.design.group is not None:
            independent = Spread(self.design.error_of_independent_rows(influence))
            if independent.error > 1e-12:
                inflation = max(1.0, (margin / independent.margin(self._level)) ** 2)
            elif events := self._class_sizes[1]:
                inflation = replace(self.design, group=None).size(self.ranked.event) / events
        bootstrap = replace(self._bootstrap, inflation=inflation)
        return Reading(statistic.value, influence, resample(bootstrap, margin))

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
    def _cell_squares(self) -> Floats:
        return self._confusion.totals(self.design.squared_weight)

    @cached_property
    def _rungs(self) -> tuple[Floats, Floats]:
        weights = np.stack([self._ladder.non_events, self._ladder.events])
        return weights, self._ladder.totals(self.design.squared_weight)


def _reading(statistic: Statistic, interval: Callable[[Floats], Interval | None]) -> Reading:
    influence = statistic.influence()
    return Reading(statistic.value, influence, interval(influence))
