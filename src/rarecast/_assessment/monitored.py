"""The evidence of monitoring, read period by period, and the answers to its questions."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal

from rarecast._assessment.checks import CheckResult, asked_rule
from rarecast._evaluation.model_checks import judge_calibration
from rarecast._evaluation.results import (
    ChangeKind,
    DetectedChange,
    Estimate,
    Evidence,
    MeasuredPeriods,
)
from rarecast._findings.evaluation import COUNTS_OFF
from rarecast._metrics.tolerances import (
    BASE_RATE,
    LARGE_AUC_FALL,
    LARGE_FLOOR_MISS,
    MAX_UNLABELLED,
    NEARLY_ALL_FLAGGED,
    judge_slope,
)
from rarecast._thresholds.rules import Rule, parse_rule

PeriodBasis = Literal["expected", "observed"]
Bounds = tuple[float | None, float | None, float | None]  # an estimate and its interval
Holds = Callable[[MeasuredPeriods], bool]  # whether some periods rule out a large fault

# For each question that only labels can settle, the kinds of change that answer it with "no".
FAULTS_OF: dict[str, tuple[ChangeKind, ...]] = {
    "ranking": ("ranking",),
    "calibration": ("level", "slope"),
    "promise": ("floor",),
}
_MIN_LABELS = 20


class MonitoredEvidence:
    """The periods of a monitoring report, numbered from 0."""

    def __init__(self, evidence: Evidence) -> None:
        assert evidence.timeline is not None
        assert evidence.monitoring is not None
        self.evidence, self.rule = evidence, asked_rule(evidence, "model")
        self.timeline, self.monitoring = evidence.timeline, evidence.monitoring
        both = self.timeline.periods
        self.periods = [period for period in both if period.basis == "expected"]
        self.indices = range(len(self.periods))
        index = {period.start: i for i, period in enumerate(self.periods)}
        self._observed = {index[p.start]: p for p in both if p.basis == "observed"}
        self._estimates = {
            (index[period.start], period.basis, estimate.metric): estimate
            for period in both
            for estimate in period.estimates
        }

    @cached_property
    def checks(self) -> dict[str, CheckResult]:
        """The answer to each question that monitoring asks."""
        checks = {
            "columns": _columns(self),
            "ranking": _ranking(self),
            "calibration": _calibration(self),
        }
        if self.rule and self.rule.is_floor:
            checks["promise"] = _promise(self)
        return {"works": _works(self, checks), **checks}

    @property
    def labelled(self) -> list[int]:
        """The periods that have more than a stray label or two."""
        return [
            index
            for index, period in self._observed.items()
            if period.rows >= _MIN_LABELS or self.labelled_share(index) > 0.5
        ]

    def judged(self, check: ChangeKind) -> list[int]:
        """Return the periods whose labels a check has used."""
        is_precision = self.rule and self.rule.name == "min_precision"
        needs_all = check == "ranking" or (check == "floor" and not is_precision)
        skipped = {*range(self.monitoring.seen), *(self.monitoring.selected if needs_all else ())}
        if check == "floor" and is_precision:
            skipped |= {i for i in self.labelled if not self.total([i], "observed", "alerts")}
        return [i for i in self.labelled if check in self.monitoring.checked and i not in skipped]

    def labelled_share(self, index: int) -> float:
        """Return the share of a period's rows whose labels count."""
        observed = self._observed.get(index)
        return observed.rows / self.periods[index].rows if observed else 0.0

    def estimate(self, index: int, basis: PeriodBasis, metric: str) -> Estimate:
        """Return one figure; a missing one counts as undefined."""
        return self._estimates.get((index, basis, metric), Estimate("model", metric, None))

    def has(self, basis: PeriodBasis, metric: str) -> bool:
        """Say whether any period has this figure."""
        return any(self.estimate(i, basis, metric).estimate is not None for i in self.indices)

    def total(self, indices: Iterable[int], basis: PeriodBasis, metric: str) -> float:
        """Add up a count over some periods."""
        return sum(self.estimate(index, basis, metric).estimate or 0 for index in indices)

    def changes(self, *kinds: ChangeKind) -> list[DetectedChange]:
        """Return the changes of some kinds, the most urgent first, and then such symptoms."""
        found = *self.monitoring.changes, *self.monitoring.symptoms
        return [change for change in found if change.kind in kinds]

    def changed(self, *kinds: ChangeKind) -> set[int]:
        """Return the periods that the changes of these kinds cover."""
        return {i for change in self.changes(*kinds) for i in range(change.first, change.last + 1)}


def _works(periods: MonitoredEvidence, checks: dict[str, CheckResult]) -> CheckResult:
    """Ask whether the model, on the whole, works as it did. Each check of labels must say so."""
    if changes := periods.monitoring.changes:
        return CheckResult("no", "changed" if changes[0].ongoing else "ended")
    if any(finding.code == COUNTS_OFF.code for finding in periods.evidence.findings):
        return CheckResult("no", "counts off")
    of_labels = [check for name, check in checks.items() if name in FAULTS_OF]
    return next((check for check in of_labels if check.outcome != "yes"), checks["ranking"])


def _columns(periods: MonitoredEvidence) -> CheckResult:
    if not periods.monitoring.drift:
        return CheckResult("cannot tell", "no profile")
    if periods.changes("feed", "column"):
        return CheckResult("no", "changed")
    if periods.monitoring.seen == len(periods.indices):
        return CheckResult("cannot tell", "seen rows")
    if "column" not in periods.monitoring.checked:
        return CheckResult("cannot tell", "few rows")
    return CheckResult("yes", "holds")


def _ranking(periods: MonitoredEvidence) -> CheckResult:
    check = _of_labels(periods, "ranking", _ranks_as_well)
    if check.reason == "not shown" and not any(map(_beats_guessing, periods.monitoring.measured)):
        return CheckResult("cannot tell", "like guessing")
    return check


def _calibration(periods: MonitoredEvidence) -> CheckResult:
    check = _of_labels(periods, "calibration", _is_calibrated)
    if check.outcome != "yes":
        return check
    if periods.labelled[-1] in periods.monitoring.selected:
        return CheckResult("cannot tell", "chosen cases")
    for stretch in periods.monitoring.measured:
        estimates = {estimate.metric: estimate for estimate in stretch.estimates}
        if judge_calibration(estimates, _unlabelled_share(stretch)) != "yes":
            return CheckResult("cannot tell", "labels missing")
    return check


def _promise(periods: MonitoredEvidence) -> CheckResult:
    fallback = periods.evidence.decisions.fallback_rules.get("model")
    if fallback and not parse_rule(fallback).is_floor:
        return CheckResult("cannot tell", "no floor")
    check = _of_labels(periods, "promise", _keeps_floor)
    if check.outcome == "no":
        return check
    if expected := periods.changes("expected floor"):
        return CheckResult("cannot tell", "expected to fail", change=expected[0])
    if stopped := periods.changes("no alerts"):
        return CheckResult("cannot tell", "no alerts", change=stopped[0])
    if check.outcome != "yes":
        return check
    measured, rule = periods.monitoring.measured, parse_rule(fallback) if fallback else periods.rule
    if any(_is_empty_promise(periods, stretch, rule) for stretch in measured):
        return CheckResult("cannot tell", "empty")
    # Precision needs only the labels of the alerts, which are the cases that get chosen.
    is_chosen = periods.labelled[-1] in periods.monitoring.selected
    if not is_chosen and max(map(_unlabelled_share, measured)) > MAX_UNLABELLED:
        return CheckResult("cannot tell", "labels missing")
    return check


def _is_empty_promise(
    periods: MonitoredEvidence, stretch: MeasuredPeriods, rule: Rule | None
) -> bool:
    """Say whether the floor is met with no help from the model, by flagging every row."""
    indices = range(stretch.first, stretch.last + 1)
    alerts, passed = (
        sum(periods.total(indices, "expected", count) for count in counts)
        for counts in (("tp", "fp"), ("fn", "tn"))
    )
    is_precision = rule and rule.name == "min_precision" and not periods.monitoring.selected
    if rule and is_precision and rule.value <= (_bounds(stretch, "event_rate")[0] or 0):
        return True
    return alerts >= NEARLY_ALL_FLAGGED * (alerts + passed)


def _unlabelled_share(stretch: MeasuredPeriods) -> float:
    return _bounds(stretch, "unlabelled_share")[0] or 0.0


def _of_labels(periods: MonitoredEvidence, question: str, holds: Holds) -> CheckResult:
    """Answer no if a fault was found, and yes only if each measured stretch rules one out."""
    kinds, measured = FAULTS_OF[question], periods.monitoring.measured
    judged = periods.judged(kinds[0])
    if faults := periods.changes(*kinds):
        if any(fault.ongoing for fault in faults):
            return CheckResult("no", "changed")
        end = max(fault.last for fault in faults)
        later = [stretch for stretch in measured if stretch.first > end]
        has_recovered = later and later[0] is measured[0] and all(map(holds, later))
        return CheckResult("no", "recovered" if has_recovered else "ended")
    if not (judged and measured):
        return CheckResult("cannot tell", _lack_of_labels(periods))
    if doubtful := next((stretch for stretch in measured if not holds(stretch)), None):
        if any(doubtful.first <= index <= doubtful.last for index in periods.monitoring.selected):
            return CheckResult("cannot tell", "chosen cases")
        where = {"first": doubtful.first, "last": doubtful.last}
        return CheckResult("cannot tell", "not shown", where)
    return CheckResult("yes", "holds so far" if measured[0].last < periods.indices[-1] else "holds")


def _lack_of_labels(periods: MonitoredEvidence) -> str:
    if not periods.labelled:
        return "no labels"
    if periods.labelled[-1] < periods.monitoring.seen:
        return "seen rows"
    return "chosen cases" if periods.labelled[-1] in periods.monitoring.selected else "few events"


def _ranks_as_well(stretch: MeasuredPeriods) -> bool:
    _, _, fall = _bounds(stretch, "roc_auc_fall")
    return _beats_guessing(stretch) and fall is not None and fall < LARGE_AUC_FALL


def _beats_guessing(stretch: MeasuredPeriods) -> bool:
    _, lower, _ = _bounds(stretch, "roc_auc")
    return lower is not None and lower > 0.5


def _is_calibrated(stretch: MeasuredPeriods) -> bool:
    base_rate = BASE_RATE.judge(*_bounds(stretch, "calibration_intercept"))
    return base_rate == judge_slope(*_bounds(stretch, "calibration_slope")) == "yes"


def _keeps_floor(stretch: MeasuredPeriods) -> bool:
    _, least, most = _bounds(stretch, "floor_miss")
    return least is not None and most is not None and least <= 0 and most < LARGE_FLOOR_MISS


def _bounds(stretch: MeasuredPeriods, metric: str) -> Bounds:
    found = (e for e in stretch.estimates if e.metric == metric)
    estimate = next(found, Estimate("model", metric, None))
    return estimate.estimate, estimate.lower, estimate.upper
