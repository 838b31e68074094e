"""A monitoring report's periods, with the words that name them."""

from collections.abc import Iterable

from rarecast._assessment.monitored import MonitoredEvidence, PeriodBasis
from rarecast._evaluation.periods.frame import period_name
from rarecast._evaluation.results import ChangeKind, DetectedChange, Evidence
from rarecast._render.content.numbers import period_noun

BASES: tuple[PeriodBasis, ...] = ("expected", "observed")
SERIOUS: tuple[ChangeKind, ...] = ("feed", "ranking", "level", "slope", "floor")
_MAX_SPELLS = 3  # that one sentence names


class MonitoredPeriods(MonitoredEvidence):
    """The periods of a monitoring report, and their names."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self.every, self.noun = self.timeline.every, period_noun(self.timeline.every)
        self.names = [period_name(self.timeline, period) for period in self.periods]

    def start(self, index: int) -> str:
        """Return a period's start for a sentence, where a number needs its column's name."""
        column = self.timeline.column
        return self.names[index] if column.kind == "date" else f"{column.name} {self.names[index]}"

    def during(self, first: int, last: int) -> str:
        """Name the periods from one to another."""
        if first == last:
            return f"in the {self.noun} from {self.start(first)}"
        return f"in the {self.noun}s from {self.start(first)} to {self.start(last)}"

    def when(self, *changes: DetectedChange) -> str:
        """Name the periods of some changes. Those with a gap between them are named apart."""
        names = [
            self.during(first, last) if last < len(self.indices) else f"from {self.start(first)} on"
            for first, last in self._spells(changes)
        ]
        if len(names) > _MAX_SPELLS:
            names[: 1 - _MAX_SPELLS] = [f"in {len(names) + 1 - _MAX_SPELLS} earlier spells"]
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

    def _spells(self, changes: Iterable[DetectedChange]) -> list[tuple[int, int]]:
        """Join the changes that overlap or adjoin. One that goes on ends beyond the last period."""
        spells: list[tuple[int, int]] = []
        for change in sorted(changes, key=lambda change: change.first):
            first, last = change.first, len(self.indices) if change.ongoing else change.last
            if spells and first <= spells[-1][1] + 1:
                first, earlier_last = spells.pop()
                last = max(last, earlier_last)
            spells.append((first, last))
        return spells
