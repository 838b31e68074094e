"""Which labels count: those that are old enough to be final, of rows whose time is not stray."""

from dataclasses import dataclass, field

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._core.time.duration import Duration, time_in_words
from rarecast._core.time.span import TimeRange
from rarecast._findings.labels import LABELS_NOT_KNOWN_YET
from rarecast._roles.times import stray_findings


@dataclass(frozen=True)
class Maturity:
    """A label delay, on a table's times."""

    time: Column
    delay: Duration
    extent: TimeRange
    of_history: TimeRange = field(default_factory=TimeRange)

    @property
    def today(self) -> float:
        """The last time of the table or of its history."""
        return max(self.extent.last, self.of_history.last)

    @property
    def until(self) -> float:
        """The latest time of a row whose label is known."""
        return float(self.delay.before(np.array([self.today]))[0])

    @property
    def cause(self) -> str:
        """Why later labels are not known, for a message."""
        today = time_in_words(self.today, self.time)
        return f'label_delay is {self.delay}, and the last "{self.time.name}" is {today}'

    def counts(self, times: Floats) -> Bools:
        """Mark the times whose labels count."""
        return self.extent.holds(times) & (times <= self.until)

    def findings(self, table: str, left_out: int, mature: int) -> list[Finding]:
        """Report the rows that were left out. Raise DataError if no label is left."""
        findings = stray_findings(self.extent, self.time)
        if not (immature := left_out - self.extent.strays):
            return findings
        until = time_in_words(self.until, self.time)
        if not mature:
            raise DataError(
                f"{table}: no label is old enough to be known: {self.cause}. Give labelled rows "
                f"from {until} or earlier, or check the delay."
            )
        rows, total = plural(immature, "row"), mature + immature
        findings.append(LABELS_NOT_KNOWN_YET(until=until, rows=rows, total=total, cause=self.cause))
        return findings
