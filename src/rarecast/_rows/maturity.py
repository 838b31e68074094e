"""Which labels count: those that are old enough to be final, of rows whose time is not stray."""

from dataclasses import dataclass, replace

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._core.time.delays import DelayCurve
from rarecast._core.time.duration import Duration, length_in_words, time_in_words
from rarecast._core.time.span import TimeRange
from rarecast._findings.labels import LABELS_NOT_KNOWN_YET
from rarecast._roles.times import stray_findings
from rarecast._rows.report_batches import NO_BATCHES, ReportBatches

# With label times: the share of its events that must have been reported for a row to be learnt
# from, and to be judged. A judged row's weight is the inverse of that share, so it must be larger.
_TO_LEARN, _TO_JUDGE = 0.01, 0.25
_MOSTLY = 0.9


@dataclass(frozen=True)
class Maturity:
    """A label delay, or the delays that the labels' times show, on a table's times."""

    time: Column
    delay: Duration
    extent: TimeRange
    known_until: float = -np.inf  # the last time of any history, or of any label
    delays: DelayCurve | None = None
    reports_until: float | None = None  # today, where the reports have stopped or come in batches
    batches: ReportBatches = NO_BATCHES

    def with_delays(self, delays: DelayCurve, share: float = _TO_LEARN) -> "Maturity":
        """Count the rows by whose age this share of the events has been reported."""
        return replace(self, delay=Duration(float(delays.age_at(share))), delays=delays)

    def judging(self) -> "Maturity":
        """Count only the rows that are old enough for figures."""
        return self.with_delays(self.delays, _TO_JUDGE) if self.delays else self

    def reported(self, times: Floats) -> Floats:
        """Return the share of each row's events that would have been reported by today."""
        return self.delays.share(self.today - times) if self.delays else np.ones(len(times))

    @property
    def today(self) -> float:
        """The last time of the table, of its history or of a label; or where the reports end."""
        if self.reports_until is not None:
            return self.reports_until
        return max(self.extent.last, self.known_until)

    @property
    def counted_until(self) -> float:
        """The time after which reports do not count yet: that of the last batch, if any."""
        return self.today if self.batches.times else np.inf

    @property
    def until(self) -> float:
        """The latest time of a row whose label is known."""
        return float(self.delay.before(np.array([self.today]))[0])

    @property
    def young_from(self) -> float:
        """The time after which a stretch's event rate depends much on the estimated delays."""
        return self.today - 2 * float(self.delays.age_at(_MOSTLY)) if self.delays else np.inf

    @property
    def cause(self) -> str:
        """Why later labels are not known, for a message."""
        today = time_in_words(self.today, self.time)
        if self.delays:
            age = length_in_words(self.delay.length, self.time)
            end = "the last time is" if self.reports_until is None else "the reports end at about"
            end = "the last whole batch of reports came at" if self.batches.times else end
            return f"too few events are reported within {age}, and {end} {today}"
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
