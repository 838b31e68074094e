"""A monitoring report's periods, with the words that name them."""

from rarecast._assessment.monitored import MonitoredEvidence, PeriodBasis
from rarecast._evaluation.periods.frame import period_name
from rarecast._evaluation.results import Evidence
from rarecast._render.content.numbers import period_noun

BASES: tuple[PeriodBasis, ...] = ("expected", "observed")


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
