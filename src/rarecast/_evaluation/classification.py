"""Evaluating one or more classifiers from their labelled scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Bools, Ints
from rarecast._core.finding import Finding, about_model
from rarecast._core.label import Classes
from rarecast._evaluation.bands import risk_bands
from rarecast._evaluation.curves import condense
from rarecast._evaluation.estimates import (
    IntervalSettings,
    MetricEstimator,
    compare_best,
    deciding_metric,
    estimate_all,
)
from rarecast._evaluation.findings import classifier_findings, sample_findings
from rarecast._evaluation.flags import FlagEstimator, Flags
from rarecast._evaluation.intervals.classification import ClassificationEstimator
from rarecast._evaluation.intervals.design import SamplingDesign, renumber_groups
from rarecast._evaluation.money.estimator import MoneyEstimator, estimate_money
from rarecast._evaluation.money.totals import ActionOutcome
from rarecast._evaluation.results import (
    Basis,
    Breakdown,
    Comparison,
    Contrast,
    CurveData,
    Decisions,
    Disparity,
    Estimate,
    Evidence,
    Segment,
    Subject,
)
from rarecast._evaluation.segments.calibration import calibration_verdicts, segment_findings
from rarecast._evaluation.segments.disparities import SegmentedRows, disparities
from rarecast._evaluation.segments.rows import segment_rows
from rarecast._findings.rules import ACTION_UNUSED
from rarecast._metrics.catalogue import CLASSIFICATION, METRICS
from rarecast._metrics.probability import only_zero_and_one, why_not_probabilities
from rarecast._metrics.ranking import RANKING
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import NO_THRESHOLD
from rarecast._thresholds.costs import CostMatrix

_ONLY_LABELS = "the predictions are labels, not scores"


def evaluate_scored(
    models: Mapping[str, Scored],
    *,
    decisions: Decisions,
    classes: Classes | None,
    costs: CostMatrix | None = None,
    subject: Subject = "predictions",
    basis: Basis = "given",
    by: object = None,
    segment_column: str | None = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    random_state: int | None = 0,
    paired: bool = True,
    flags: Mapping[str, Flags] | None = None,
) -> Evidence:
    """Measure models that scored the same rows; the first is the baseline.

    With ``paired`` their entries match one to one; without it, differences get no intervals.
    ``by`` has a value for each entry. With ``costs`` and a threshold of None, a row gets the action
    of least expected cost.
    ``flags`` gives the decisions where neither a threshold nor costs can, as when rows compete.
    """
    settings = IntervalSettings(confidence_level, n_resamples, random_state)
    thresholds = decisions.thresholds
    model_scores = {
        name: _ModelScores.of(scored, thresholds[name], costs, flags[name] if flags else None)
        for name, scored in models.items()
    }
    first = next(iter(models.values()))
    segments, gaps = ((), ()) if by is None else _segments(model_scores, by, settings)

    paired = paired and len(models) > 1
    estimators = {name: scores.estimator(settings, paired) for name, scores in model_scores.items()}
    money = _money_estimators(model_scores, confidence_level)
    estimates, comparisons = _estimates(model_scores, estimators, money, settings, paired)
    deciding: Mapping[str, MetricEstimator] = estimators
    if flags and deciding_metric(estimates) == "f1":
        deciding = _flag_estimators(model_scores, settings)
        paired = paired and all(model_flags.paired for model_flags in flags.values())
    condensed = {
        name: condense(estimator.ranked, thresholds[name]) for name, estimator in estimators.items()
    }

    ledgers = {name: estimator.ledger for name, estimator in money.items() if estimator.ledger}
    totals = tuple(cost for name, ledger in ledgers.items() for cost in ledger.totals(name))
    outcomes = tuple(o for name, ledger in ledgers.items() for o in ledger.outcomes(name))

    baseline = next(iter(estimators.values()))
    findings = sample_findings(baseline.design, baseline.ranked.event, classes)
    for name, estimator in estimators.items():
        by_metric = {e.metric: e for e in estimates if e.model == name}
        diagnosed = classifier_findings(by_metric, estimator.ranked, classes, subject)
        if name not in decisions.other_rules:  # a challenger may lack some of the actions
            diagnosed += _unused_actions(name, outcomes)
        findings += about_model(name, models, [*diagnosed, *segment_findings(name, segments)])
    bands = {
        name: risk_bands(measured.ranked, measured.ranked.score, confidence_level)
        for name, measured in estimators.items()
    }
    return Evidence(
        task="classification",
        subject=subject,
        basis=basis,
        rows=first.rows,
        events=first.events,
        classes=classes,
        confidence_level=float(confidence_level),
        estimates=estimates,
        findings=tuple(findings),
        decisions=structs.replace(decisions, costs=totals, actions=outcomes),
        contrast=Contrast(
            comparisons, compare_best(deciding, estimates, confidence_level, paired=paired)
        ),
        breakdown=Breakdown(segment_column, segments, gaps),
        curves=CurveData(
            {name: scored for name, (scored, _) in condensed.items()},
            {name: means for name, (_, means) in condensed.items()},
            bands,
        ),
    )


def _unused_actions(model: str, outcomes: Sequence[ActionOutcome]) -> list[Finding]:
    return [ACTION_UNUSED(action=o.action) for o in outcomes if o.model == model and not o.share]


def estimate_metrics(
    scored: Scored, metrics: Sequence[str], confidence: float = 0.95
) -> dict[str, Estimate]:
    """Return some metrics that need no threshold, with their intervals."""
    estimator = _ModelScores(scored, 0.0, None, {}).estimator(
        IntervalSettings(confidence), paired=False
    )
    estimates, _ = estimate_all({"model": estimator}, metrics, confidence, paired=False)
    return {estimate.metric: estimate for estimate in estimates}


def estimate_decisions(
    scored: Scored,
    metrics: Sequence[str],
    threshold: float | None,
    costs: CostMatrix | None,
    flags: Flags | None,
) -> tuple[Estimate, ...]:
    """Return one model's estimates of some metrics, and with costs its cost and money saved."""
    scores, settings = _ModelScores.of(scored, threshold, costs, flags), IntervalSettings()
    estimator = scores.estimator(settings, paired=False)
    estimates, _ = _estimates({"model": scores}, {"model": estimator}, {}, settings, False, metrics)
    return (*estimates, *estimate_money(scored, scores.all_flags, costs)) if costs else estimates


def estimate_ranking(log_odds: Scored) -> dict[str, Estimate]:
    """Return the ranking metrics alone, with their 95% intervals."""
    return estimate_metrics(log_odds, list(RANKING))


@dataclass(frozen=True)
class _ModelScores:
    """One model's entries, threshold and costs.

    ``unavailable`` is decided on all the entries, so that every segment has the same metrics.
    """

    scored: Scored
    threshold: float | None
    costs: CostMatrix | None
    unavailable: dict[str, str]
    flags: Flags | None = None

    @classmethod
    def of(
        cls,
        scored: Scored,
        threshold: float | None,
        costs: CostMatrix | None,
        flags: Flags | None,
    ) -> "_ModelScores":
        counted = scored.score if scored.weight is None else scored.score[scored.weight > 0]
        unavailable = {}
        if only_zero_and_one(counted):
            unavailable = {"ranking": _ONLY_LABELS, "probability": _ONLY_LABELS}
        elif reason := why_not_probabilities(counted):
            unavailable = {"probability": reason}
            if threshold is None and flags is None:
                unavailable["threshold"] = NO_THRESHOLD
        return cls(scored, threshold, costs, unavailable, flags)

    def estimator(self, settings: IntervalSettings, paired: bool) -> ClassificationEstimator:
        scored = self.scored
        if scored.weight is not None and not scored.weight.all():
            scored = scored.take(scored.weight > 0)
        scored = structs.replace(scored, group=renumber_groups(scored.group))
        order = scored.rank_order() if paired else None
        ranked = scored.ranked() if order is None else scored.take(order)
        weight = ranked.weights
        squared = weight if ranked.weight is None else ranked.squared_weights
        design = SamplingDesign(weight, squared, ranked.group, order, ranked.count)
        return ClassificationEstimator(
            ranked, self._flag(ranked), design, self.unavailable, settings
        )

    def take(self, rows: Ints) -> "_ModelScores":
        scored = self.scored.take(rows)
        return replace(self, scored=scored, flags=self.flags and self.flags.among(rows, scored))

    def decisions(self, segment: Ints) -> SegmentedRows | None:
        """Return the cases, scored 1 where flagged; None if that or the segments are unknown."""
        flags = self.flags
        if "threshold" in self.unavailable:
            return None
        if flags is None:
            return SegmentedRows.of(Flags.of(self.scored, self._flag(self.scored)).cases, segment)
        if flags.entry is None:
            return None
        if flags.omitted is None:
            return SegmentedRows.of(flags.cases, segment[flags.entry])
        flagged = np.zeros(len(segment))
        flagged[flags.entry] = flags.cases.score
        return SegmentedRows.of(self.scored.with_score(flagged), segment)

    @property
    def all_flags(self) -> Flags:
        """The decisions that were given, or else those of the threshold or the costs."""
        if self.flags is None and "threshold" in self.unavailable:
            return Flags.unknown(self.unavailable["threshold"])
        return self.flags or Flags.of(self.scored, self._act(self.scored))

    def _flag(self, scored: Scored) -> Bools:
        # The metrics at the threshold then come from a FlagEstimator, or are undefined.
        if self.flags or "threshold" in self.unavailable:
            return np.zeros(len(scored.score), np.bool_)
        return np.asarray(self._act(scored), np.bool_)

    def _act(self, scored: Scored) -> Bools | Ints:
        if self.threshold is not None:
            return scored.score >= self.threshold
        assert self.costs is not None
        return self.costs.cheapest(scored.score, scored.cost_cells)


def _estimates(
    model_scores: Mapping[str, _ModelScores],
    estimators: Mapping[str, ClassificationEstimator],
    money: Mapping[str, MoneyEstimator],
    settings: IntervalSettings,
    paired: bool,
    metrics: Sequence[str] = CLASSIFICATION,
) -> tuple[tuple[Estimate, ...], tuple[Comparison, ...]]:
    """Estimate every metric. Separate flags get paired tests only if they are marked as paired."""
    confidence, of_flags = settings.confidence_level, _flag_estimators(model_scores, settings)
    results = []
    if of_flags:
        decided = [name for name in metrics if METRICS[name].family == "threshold"]
        metrics = [name for name in metrics if name not in decided]
        flags_paired = paired and all(
            scores.flags and scores.flags.paired for scores in model_scores.values()
        )
        results.append(estimate_all(of_flags, decided, confidence, paired=flags_paired))
    results.append(estimate_all(estimators, metrics, confidence, paired=paired))
    if money:
        of_money = next(iter(money.values())).metrics
        results.append(estimate_all(money, of_money, confidence, paired=paired))
    return (
        tuple(e for model in estimators for part, _ in results for e in part if e.model == model),
        tuple(c for model in estimators for _, part in results for c in part if c.model == model),
    )


def _money_estimators(
    model_scores: Mapping[str, _ModelScores], confidence: float
) -> dict[str, MoneyEstimator]:
    return {
        name: MoneyEstimator(scores.scored, scores.all_flags, scores.costs, confidence)
        for name, scores in model_scores.items()
        if scores.costs
    }


def _flag_estimators(
    model_scores: Mapping[str, _ModelScores], settings: IntervalSettings
) -> dict[str, FlagEstimator]:
    return {
        name: FlagEstimator(scores.flags, settings)
        for name, scores in model_scores.items()
        if scores.flags
    }


def _segments(
    model_scores: dict[str, _ModelScores], by: object, settings: IntervalSettings
) -> tuple[tuple[Segment, ...], tuple[Disparity, ...]]:
    """Measure each segment that has any weight, test its calibration, and compare the segments."""
    segments, confidence = list[Segment](), settings.confidence_level
    index, sizes = np.full(len(next(iter(model_scores.values())).scored.score), -1), []
    for value, rows in segment_rows(by):
        subsets = {name: scores.take(rows) for name, scores in model_scores.items()}
        first = next(iter(subsets.values())).scored
        if first.weights.any():
            estimators = {
                name: subset.estimator(settings, paired=False) for name, subset in subsets.items()
            }
            money = _money_estimators(subsets, confidence)
            estimates, _ = _estimates(subsets, estimators, money, settings, paired=False)
            index[rows] = len(segments)
            segments.append(Segment(value, first.rows, first.events, estimates, {}))
            sizes.append(first.weights.sum())
    names, gaps = [segment.segment for segment in segments], []
    for model, scores in model_scores.items():
        probabilities = None
        if "probability" not in scores.unavailable:
            probabilities = SegmentedRows.of(scores.scored, index)
            slopes = [
                e
                for segment in segments
                for e in segment.estimates
                if (e.model, e.metric) == (model, "calibration_slope")
            ]
            verdicts = calibration_verdicts(probabilities, slopes, confidence)
            for segment, verdict in zip(segments, verdicts, strict=True):
                segment.calibration[model] = verdict
        gaps += disparities(
            model,
            names,
            int(np.argmax(sizes)),
            scores.decisions(index),
            probabilities,
            confidence,
            has_true_negatives=scores.flags is None or scores.flags.omitted is not None,
        )
    return tuple(segments), tuple(gaps)
