"""The periods whose labels can judge the model, and the figures of any of them together."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._evaluation.classification import estimate_metrics
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import Estimate, MeasuredPeriods
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import latest_start
from rarecast._model.artifact import Artifact
from rarecast._monitoring.figures import Outcomes
from rarecast._monitoring.floor import floor_miss
from rarecast._monitoring.residuals import (
    EXPECTED,
    bucket_dispersion,
    period_dispersion,
    row_dispersion,
)

Z_OF_INTERVALS = NormalDist().inv_cdf(0.975)
_WIDEST = 6.0  # standard errors; a float cannot hold a confidence much nearer to 1


@dataclass(frozen=True)
class LabelledPeriods:
    """The periods that have labels and no training rows, by their index among all the periods."""

    artifact: Artifact
    outcomes: Mapping[int, Outcomes]
    # A row for every period: its events by bucket, and then its expected events by bucket.
    buckets: Floats
    selected: Set[int]  # the periods whose labelled rows are unlike the rest
    hidden: Set[int]  # those of them in which the riskiest rows lack their labels
    lacking: Sequence[int]  # for every period: the rows that should have had a label
    first_young: int  # from this period on, too few events may only mean that labels are late

    @cached_property
    def flags(self) -> dict[int, Flags]:
        """The decisions that can test the floor. Only precision can be measured on alerts alone."""
        promise = self.artifact.model.decision.promise
        skipped = self.selected if promise and promise.name != "min_precision" else self.hidden
        return {i: period.flags for i, period in self.outcomes.items() if i not in skipped}

    @cached_property
    def row_dispersion(self) -> float:
        """The variance of a count of events over its mean, were the rows independent."""
        return row_dispersion([self.calibrated(p.log_odds) for p in self.outcomes.values()])

    @cached_property
    def dispersion(self) -> float:
        """The variance of a count of events over its mean. Weights and bursts both raise it."""
        sums = self.buckets
        return max(self.row_dispersion, bucket_dispersion(sums), period_dispersion(sums))

    @property
    def expected_events(self) -> float:
        """The number of equally weighted events that the probabilities expect."""
        return float(self.buckets[:, EXPECTED].sum()) / self.row_dispersion

    def events(self, periods: Iterable[int]) -> int:
        """Count the events in some periods."""
        return sum(self.outcomes[index].log_odds.events for index in periods)

    def calibrated(self, log_odds: Scored) -> Scored:
        """Return rows with their log-odds after calibration."""
        return log_odds.with_score(self.artifact.model.calibration.log_odds(log_odds.score))

    def probabilities(self, periods: Iterable[int]) -> Scored:
        """Return the labelled rows of some periods."""
        rows = Scored.concatenate([self.outcomes[index].log_odds for index in periods])
        return self.artifact.model.calibration.apply_to(rows)

    def estimate(self, metric: str, periods: Sequence[int]) -> Estimate:
        """Return a figure of some periods together."""
        if not periods:
            return Estimate("model", metric, None)
        return estimate_metrics(self.probabilities(periods), [metric], self._confidence)[metric]

    def roc_auc(self, periods: Iterable[int]) -> Estimate:
        """Return ROC AUC, on those of the periods whose labelled rows stand for all."""
        return self.estimate("roc_auc", [i for i in periods if i not in self.selected])

    def roc_auc_before(self, period: int) -> Estimate:
        """Return ROC AUC in the model's first report, or else before a period."""
        return self.artifact.record.roc_auc or self.roc_auc(i for i in self.outcomes if i < period)

    def measured(self, suspects: Iterable[range]) -> tuple[MeasuredPeriods, ...]:
        """Measure where a "yes" must hold: the latest stretch, the whole, and suspect periods."""
        judged = sorted(self.outcomes)
        latest = judged[latest_start([self.events([index]) for index in judged])]
        spans = range(latest, judged[-1] + 1), range(judged[0], judged[-1] + 1), *suspects
        return tuple(self._measure(span, latest) for span in dict.fromkeys(spans))

    def _measure(self, span: range, latest: int) -> MeasuredPeriods:
        periods = [index for index in span if index in self.outcomes]
        roc_auc, lacking = self.roc_auc(periods), sum(self.lacking[index] for index in periods)
        labelled = sum(self.outcomes[index].log_odds.rows for index in periods)
        estimates = [
            self.estimate("calibration_intercept", periods),
            self.estimate("calibration_slope", periods),
            roc_auc,
            roc_auc_fall(self.roc_auc_before(latest), roc_auc),
            self.estimate("event_rate", periods),
            Estimate("model", "unlabelled_share", lacking / max(lacking + labelled, 1)),
        ]
        promise = self.artifact.model.decision.promise
        if promise and (flags := [self.flags[i] for i in periods if i in self.flags]):
            # A floor is promised with one-sided confidence, and is tested so.
            estimates.append(
                floor_miss(promise, Flags.concatenate(flags), 2 * self._confidence - 1)
            )
        return MeasuredPeriods(span[0], span[-1], tuple(estimates))

    @cached_property
    def _confidence(self) -> float:
        """The confidence that widens a 95% interval for bursts, unless groups account for them."""
        has_groups = next(iter(self.outcomes.values())).log_odds.group is not None
        widening = 1.0 if has_groups else math.sqrt(self.dispersion / self.row_dispersion)
        return 2 * NormalDist().cdf(min(Z_OF_INTERVALS * widening, _WIDEST)) - 1


def roc_auc_fall(before: Estimate, now: Estimate) -> Estimate:
    """Return how far ROC AUC fell, with an interval made from the two intervals (Newcombe)."""
    old, new = np.array([(auc.lower, auc.estimate, auc.upper) for auc in (before, now)], float)
    if np.isnan([old, new]).any():
        return Estimate("model", "roc_auc_fall", None)
    fall = float(old[1] - new[1])
    less, more = np.hypot(np.diff(old), np.diff(new)[::-1]).tolist()
    return Estimate("model", "roc_auc_fall", fall, fall - less, fall + more)
