"""Which labels are old enough to be final. A table's last time counts as today."""

from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools
from rarecast._core.column import Column
from rarecast._core.duration import Duration, time_in_words
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._tables.roles import times_of
from rarecast._tables.table import Batch


@dataclass(frozen=True)
class Maturity:
    """A label delay, on a given day."""

    time: Column
    delay: Duration
    today: float

    @property
    def until(self) -> float:
        """The latest time of a row whose label is known."""
        return float(self.delay.before(np.array([self.today]))[0])

    def is_immature(self, batch: Batch) -> Bools:
        """Mark the rows that are younger than the delay."""
        return times_of(batch, self.time) > self.until

    def findings(self, table: str, immature: int, mature: int) -> list[Finding]:
        """Report the rows that were left out. Raise DataError if no label is left."""
        if not immature:
            return []
        until, today = (time_in_words(each, self.time) for each in (self.until, self.today))
        cause = f'label_delay is {self.delay}, and the last "{self.time.name}" is {today}'
        if not mature:
            raise DataError(
                f"{table}: no label is old enough to be known: {cause}. Give labelled rows from "
                f"{until} or earlier, or check the delay."
            )
        message = (
            f"The {plural(immature, 'row')} after {until} are not learnt from or judged, as their "
            f"labels are not known yet: {cause}."
        )
        return [Finding("labels-immature", "info", message)]
