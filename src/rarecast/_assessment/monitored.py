"""The evidence of monitoring, read period by period, and the answers to its questions."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from rarecast._assessment.checks import CheckResult, asked_rule
from rarecast._evaluation.results import ChangeKind, DetectedChange, Estimate, Evidence

PeriodBasis = Literal["expected", "observed"]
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
            "works": _works(self),
            "columns": _columns(self),
            "ranking": _shown_by_labels(self, "ranking"),
            "calibration": _shown_by_labels(self, "level", "slope"),
        }
        if self.rule and self.rule.is_floor:
            checks["promise"] = _shown_by_labels(self, "floor", "expected floor")
        return checks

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
        needs_all = check == "floor" and self.rule and self.rule.name != "min_precision"
        skipped = {*range(self.monitoring.seen), *(self.monitoring.selected if needs_all else ())}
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
        """Return the changes of some kinds, the most urgent first."""
        return [change for change in self.monitoring.changes if change.kind in kinds]

    def changed(self, *kinds: ChangeKind) -> set[int]:
        """Return the periods that the changes of these kinds cover."""
        return {i for change in self.changes(*kinds) for i in range(change.first, change.last + 1)}


def _works(periods: MonitoredEvidence) -> CheckResult:
    """Ask whether the model, on the whole, works as it did."""
    if changes := periods.monitoring.changes:
        if changes[0].ongoing:
            return CheckResult("no", "changed", change=changes[0])
        return CheckResult("no", "recovered")
    if not periods.judged("ranking"):
        return CheckResult("cannot tell", "few events")
    if periods.labelled[-1] in periods.monitoring.selected:
        return CheckResult("cannot tell", "chosen cases")
    if not _beats_guessing(periods):
        return CheckResult("cannot tell", "like guessing")
    return _holds_until(periods, periods.labelled[-1])


def _columns(periods: MonitoredEvidence) -> CheckResult:
    if not periods.monitoring.drift:
        return CheckResult("cannot tell", "no profile")
    if periods.changes("feed", "column"):
        return CheckResult("no", "changed")
    return CheckResult("yes", "holds")


def _shown_by_labels(
    periods: MonitoredEvidence, kind: ChangeKind, *also: ChangeKind
) -> CheckResult:
    """Ask whether the labels show that no change of these kinds has happened."""
    if changes := periods.changes(kind, *also):
        latest = max(changes, key=lambda change: change.last)
        if latest.kind == "expected floor":
            return CheckResult("cannot tell", "expected to fail", change=latest)
        return CheckResult("no", "changed" if latest.ongoing else "recovered", change=latest)
    if not (judged := periods.judged(kind)):
        return CheckResult("cannot tell", _lack_of_labels(periods))
    if kind == "ranking" and not _beats_guessing(periods):
        return CheckResult("cannot tell", "like guessing")
    if kind == "level" and (decays := periods.changes("ranking")):
        return CheckResult("no", "ranking fell", change=decays[0])
    return _holds_until(periods, judged[-1])


def _holds_until(periods: MonitoredEvidence, last: int) -> CheckResult:
    reason = "holds so far" if last < periods.indices[-1] else "holds"
    return CheckResult("yes", reason, {"last period": last})


def _lack_of_labels(periods: MonitoredEvidence) -> str:
    if not periods.labelled:
        return "no labels"
    if periods.labelled[-1] < periods.monitoring.seen:
        return "seen rows"
    is_chosen = periods.judged("ranking") and periods.monitoring.selected
    return "chosen cases" if is_chosen else "few events"


def _beats_guessing(periods: MonitoredEvidence) -> bool:
    roc_auc = periods.evidence.find("roc_auc")
    # Among chosen cases, such as alerts, even a good model tells little apart.
    return bool(periods.monitoring.selected or (roc_auc and (roc_auc.lower or 0) > 0.5))
