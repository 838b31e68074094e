"""Access to a monitoring report's figures by period, basis and metric."""

from collections.abc import Iterable
from typing import Literal

from rarecast._evaluation.periods.frame import period_name
from rarecast._evaluation.results import ChangeKind, DetectedChange, Estimate, Evidence
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.numbers import period_noun

PeriodBasis = Literal["expected", "observed"]
BASES: tuple[PeriodBasis, ...] = ("expected", "observed")
_MIN_LABELS = 20


class MonitoredPeriods:
    """The periods of a monitoring report, numbered from 0."""

    def __init__(self, evidence: Evidence) -> None:
        timeline, monitoring = evidence.timeline, evidence.monitoring
        assert timeline is not None
        assert monitoring is not None
        self.evidence, self.monitoring, self.rule = evidence, monitoring, Lookup(evidence).rule
        self.every, self.noun = timeline.every, period_noun(timeline.every)
        self.periods = [period for period in timeline.periods if period.basis == "expected"]
        self.indices = range(len(self.periods))
        self.names = [period_name(timeline, period) for period in self.periods]
        self._unit = "" if timeline.column.kind == "date" else f"{timeline.column.name} "
        index = {period.start: i for i, period in enumerate(self.periods)}
        self._observed = {index[p.start]: p for p in timeline.periods if p.basis == "observed"}
        self._estimates = {
            (index[period.start], period.basis, estimate.metric): estimate
            for period in timeline.periods
            for estimate in period.estimates
        }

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

    def start(self, index: int) -> str:
        """Return a period's start for a sentence, where a number needs its column's name."""
        return self._unit + self.names[index]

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
