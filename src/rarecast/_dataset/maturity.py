"""Which labels are old enough to be final. A table's last time counts as today."""

from dataclasses import dataclass

import numpy as np

from rarecast._core.column import Column
from rarecast._core.duration import Duration, time_in_words
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.text import plural

_FEW_ROWS = 0.01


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

    def findings(self, table: str, immature: int, mature: int, last_mature: float) -> list[Finding]:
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
            f"Labels after {until} are not known yet, which leaves out {plural(immature, 'row')} "
            f"of {mature + immature:,}: {cause}."
        )
        if immature > _FEW_ROWS * mature or self.until - last_mature <= 2 * self.delay.length:
            return [Finding("labels-immature", "info", message)]
        message += (
            f" The other rows end at {time_in_words(last_mature, self.time)}. If the later times "
            "are mistakes, correct them: they make the latest labels count as known."
        )
        return [Finding("labels-immature", "warning", message)]
