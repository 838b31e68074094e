"""Estimators for times to an event, where some rows are censored and other causes compete."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class LifeTable:
    """The weight of the rows that end at each distinct time, and in which way.

    A row that is censored at the time of an event was still at risk of it.
    """

    times: Floats  # rising
    index: Ints  # of each row's time
    at_risk: Floats
    events: Floats
    competing: Floats
    censored: Floats

    @classmethod
    def of(cls, duration: Floats, event: Bools, competes: Bools, weight: Floats) -> "LifeTable":
        """Tabulate rows of positive weight."""
        times, index = np.unique(duration, return_inverse=True)
        ends = [
            np.bincount(index, weight * marks, len(times)).astype(np.float64)
            for marks in (event, competes, ~(event | competes))
        ]
        return cls(times, index, np.cumsum(np.sum(ends, axis=0)[::-1])[::-1], *ends)

    def by(self, steps: Floats, times: Floats | float) -> Floats:
        """Return the values at some times of a step function that is 0 before the first row's."""
        return np.asarray(np.append(0, steps)[self.times.searchsorted(times, "right")])

    def nelson_aalen(self, ends: Floats) -> Floats:
        """Return the cumulative hazard of one way to end, such as ``events`` (Aalen 1978)."""
        return np.cumsum(ends / self.at_risk)

    @cached_property
    def aalen_johansen(self) -> Floats:
        """The cumulative incidence of the event (Aalen and Johansen 1978).

        With no competing cause, it is one minus the Kaplan-Meier estimate of survival.
        """
        survival = np.cumprod((1 - (self.events + self.competing) / self.at_risk).clip(0))
        return np.cumsum(np.append(1, survival[:-1]) * self.events / self.at_risk)

    @cached_property
    def uncensored(self) -> Floats:
        """The chance of not being censored before each time: the reverse Kaplan-Meier estimate."""
        staying = np.append(self.at_risk[1:], 0)
        kept = staying[:-1] / (staying + self.censored)[:-1]
        return np.append(1, np.cumprod(kept))
