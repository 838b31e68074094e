"""Decisions that no single threshold gives, as when rows compete, and their metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Bools, Ints
from rarecast._evaluation.estimates import IntervalSettings, MetricResult, estimate_all
from rarecast._evaluation.intervals.classification import ClassificationEstimator
from rarecast._evaluation.intervals.design import SamplingDesign, renumber_groups
from rarecast._evaluation.results import Estimate
from rarecast._metrics.confusion import TN, ConfusionMatrix
from rarecast._metrics.scores import Scored
from rarecast._metrics.statistic import Undefined

_RATES = ("precision", "recall", "f1")  # these rates and `_COUNTS` need no true negatives
_COUNTS = ("tp", "fp", "fn")
_UNCOUNTED = "the queue counts only the entities that are flagged or are events"


@dataclass(frozen=True)
class Flags:
    """Cases with a score of 1 where they are flagged and 0 where not. A case is a row or an entity.

    The non-events that were not flagged may be left out. ``omitted`` is then their weight, or None
    if that is not known.
    """

    cases: Scored
    omitted: float | None = 0.0
    entry: Ints | None = None  # each case's row in the scores, where segments need it
    reason: str | None = None  # why the decisions are not known, if they are not
    paired: bool = False  # whether other models' decisions are on the same cases, in this order
    action: Ints | None = None  # for every entry of the scores: the index of its action

    @classmethod
    def of(cls, scored: Scored, action: Bools | Ints) -> "Flags":
        """Return the decisions on every entry. Any action but the first flags it."""
        cases = scored.with_score((action > 0).astype(np.float64))
        return cls(cases, entry=np.arange(len(action)), action=np.asarray(action, np.int64))

    @classmethod
    def unknown(cls, reason: str) -> "Flags":
        """Return decisions of which every metric is undefined."""
        return cls(Scored(np.empty(0), np.empty(0, np.bool_)), None, reason=reason)

    @classmethod
    def concatenate(cls, parts: Sequence["Flags"], sizes: Sequence[int] = ()) -> "Flags":
        """Join the decisions on separate rows. Segments need the number of entries in each part."""
        omitted = [part.omitted for part in parts if part.omitted is not None]
        cases = Scored.concatenate([part.cases for part in parts])
        entries = [part.entry for part in parts if part.entry is not None]
        entry = None
        if len(entries) == len(sizes) == len(parts):
            starts = accumulate(sizes, initial=0)
            entry = np.concatenate([part_entries + next(starts) for part_entries in entries])
        actions = [part.action for part in parts if part.action is not None]
        return cls(
            cases,
            sum(omitted) if len(omitted) == len(parts) else None,
            entry,
            action=np.concatenate(actions) if len(actions) == len(parts) else None,
        )

    def among(self, entries: Ints, scored: Scored) -> "Flags":
        """Return the decisions in a segment, given its entries and their scores."""
        if self.reason:
            return self
        assert self.entry is not None
        cases = self.cases.take(np.isin(self.entry, entries))
        action = None if self.action is None else self.action[entries]
        if self.omitted is None:
            return Flags(cases, None, action=action)
        non_events = scored.weights[~scored.event].sum() - cases.weights[~cases.event].sum()
        return Flags(cases, max(float(non_events), 0.0), action=action)

    def estimates(
        self, metrics: Sequence[str], confidence: float, model: str = "model"
    ) -> tuple[Estimate, ...]:
        """Return some of the metrics at the threshold."""
        estimator = FlagEstimator(self, IntervalSettings(confidence))
        return estimate_all({model: estimator}, metrics, confidence, paired=False)[0]


class FlagEstimator:
    """Estimates the metrics at the threshold. A metric that needs omitted cases has no interval."""

    def __init__(self, flags: Flags, settings: IntervalSettings) -> None:
        cases, group = flags.cases, renumber_groups(flags.cases.group)
        if group is not None and cases.count is None and group.max(initial=-1) + 1 == len(group):
            group = None  # no group recurs, so the exact interval applies
        self._flags, self._settings = flags, settings
        cases = structs.replace(cases, group=group)
        order = cases.rank_order() if flags.paired else None
        self._cases = cases = cases.ranked() if order is None else cases.take(order)
        self.design = SamplingDesign(
            cases.weights, cases.squared_weights, cases.group, order, cases.count
        )

    def estimate(self, metric: str) -> MetricResult:
        """Estimate a metric, or raise Undefined."""
        omitted = self._flags.omitted
        if self._flags.reason:
            raise Undefined(self._flags.reason)
        if omitted is None and metric not in (*_RATES, *_COUNTS):
            raise Undefined(_UNCOUNTED)
        if len(self._cases.score) and (omitted == 0 or metric in _RATES):
            return self._of_cases.estimate(metric)
        confusion = ConfusionMatrix(self._cases.event, self._cases.score > 0, self._cases.weights)
        confusion.counts[TN] += omitted or 0.0
        return MetricResult(confusion.statistic(metric).value, np.empty(0), None)

    @cached_property
    def _of_cases(self) -> ClassificationEstimator:
        cases = self._cases
        return ClassificationEstimator(cases, cases.score > 0, self.design, {}, self._settings)
