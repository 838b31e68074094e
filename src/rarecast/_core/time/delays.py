"""The share of events that have been reported by each age, from labels that are still arriving."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Bools, Floats

_KNOTS = 200
_TINY = 1e-9
# Among fewer events than this, one long delay would move the whole curve.
_MIN_AT_RISK = 20
# Of the estimate from batches. More rounds would fit noise, and gather the delays into a few lumps.
_MAX_ROUNDS = 20
# The oldest tenth of the events show the longest delays. The curve has ended if it gains less than
# `_STILL_RISING` over the last `_LAST_STRETCH` of their age.
_OLDEST, _LAST_STRETCH, _STILL_RISING = 0.9, 0.2, 0.05
# Other delays differ from a curve's if their mean rank on it is further from a half than both this
# number of standard errors and this material distance.
_BEYOND_CHANCE, _MATERIAL_RANK = 3.3, 0.03
# A change within a table is sought at many ages, so it needs more of both.
_CHANGE_BEYOND_CHANCE, _CHANGE_RANK = 3.6, 0.06
_CUTS, _MIN_SIDE = 20, 50  # stretches of the events, and the least events on each side of a change


class Reports(NamedTuple):
    """The delays of the events that have been reported, and the ages of their rows.

    A report that came in a batch was ready at some time since the batch before. So its delay, less
    the wait for the batch, is only known to lie between two bounds.
    """

    above: Floats  # each delay is longer than this
    delays: Floats  # and at most this
    ages: Floats

    @classmethod
    def exact(cls, delays: Floats, ages: Floats) -> "Reports":
        """Describe reports that came as soon as they were ready."""
        return cls(np.nextafter(delays, -np.inf), delays, ages)

    def take(self, selection: Bools) -> "Reports":
        """Return the selected reports."""
        return Reports(*(values[selection] for values in self))


class DelayCurve(Struct, frozen=True):
    """The distribution function of the delay from an event to its report, as steps."""

    ages: tuple[float, ...]  # rising, in the unit of times
    shares: tuple[float, ...]  # reported by each of those ages; the last is 1
    events: int  # that it rests on
    horizon: float  # the longest delay that enough of those events were old enough to show
    # Where reports come in batches: the time between two, and the mean wait that adds to a delay.
    pause: float = 0.0
    wait: float = 0.0

    @classmethod
    def lynden_bell(cls, reports: Reports) -> "DelayCurve":
        """Estimate the curve from the events reported so far (Lynden-Bell 1971).

        An event is seen only if its delay is at most its age, so short delays are over-represented.
        The estimator compares each delay only among the events that were old enough to show it. A
        report with bounds is spread over the delays between them, as the curve so far says, and
        the curve is estimated again.

        >>> delays, ages = np.tile([1.0, 2, 1, 1], 20), np.tile([2.0, 2, 1, 1], 20)
        >>> DelayCurve.lynden_bell(Reports.exact(delays, ages)).shares
        (0.5, 1.0)
        """
        above, delays, ages = reports
        distinct, last = np.unique(delays, return_inverse=True)
        first, size = distinct.searchsorted(above, "right"), len(distinct)
        too_young, shares = np.sort(ages).searchsorted(distinct), np.arange(size + 1) / size
        for _ in range(_MAX_ROUNDS):
            parts = 1 / (shares[last + 1] - shares[first]).clip(_TINY)
            steps = np.bincount(first, parts, size + 1) - np.bincount(last + 1, parts, size + 1)
            counts = (np.diff(shares) * np.cumsum(steps)[:-1]).clip(_TINY)
            as_quick = np.cumsum(counts)
            at_risk = np.maximum(as_quick - too_young, np.minimum(as_quick, counts + _MIN_AT_RISK))
            quicker = 1 - counts / at_risk
            shares = np.append(np.cumprod(quicker[::-1])[::-1], 1)
            if np.array_equal(first, last):
                break
        kept = np.unique(shares[1:].searchsorted(np.linspace(0, 1, _KNOTS + 1)))
        knots = tuple(distinct[kept].tolist()), tuple(shares[kept + 1].tolist())
        return cls(*knots, len(ages), float(np.quantile(ages, _OLDEST)))

    def with_wait(self) -> "DelayCurve":
        """Add the mean wait to the delays, for a table that does not show when its batches come."""
        return structs.replace(self, ages=tuple(age + self.wait for age in self.ages), wait=0.0)

    def share(self, ages: Floats) -> Floats:
        """Return the share of the events that have been reported by each age."""
        return np.append(0, self.shares)[np.searchsorted(self.ages, ages, "right")]

    def age_at(self, shares: Floats | float) -> Floats:
        """Return the least age by which each share of the events has been reported."""
        return np.asarray(np.take(self.ages, np.searchsorted(self.shares, shares)))

    def fits(self, reports: Reports) -> bool:
        """Say whether events of these ages could have had these delays, were the curve true.

        A delay's rank among the delays that its event was old enough to show is then uniform.
        """
        distance, error = self.distance(reports)
        return distance <= max(_BEYOND_CHANCE * error, _MATERIAL_RANK)

    def distance(self, reports: Reports) -> tuple[float, float]:
        """Return how far the delays' mean rank is from a half, and its standard error."""
        reported = self.share(reports.ages)
        if not (is_ranked := reported > 0).any():
            return 0.0, 1.0
        shares = (self.share(reports.above) + self.share(reports.delays)) / 2
        ranks = shares[is_ranked] / reported[is_ranked]
        error = np.sqrt((1 / len(ranks) + 1 / self.events) / 12)
        return float(abs(ranks.mean() - 0.5)), float(error)

    @property
    def has_ended(self) -> bool:
        """Whether the reports had dried up by the horizon, so that few can come later still."""
        return bool(self.share(np.array(self.horizon * (1 - _LAST_STRETCH))) > 1 - _STILL_RISING)


def age_of_change(reports: Reports, shortest: float) -> float | None:
    """Return the age below which events are reported at another speed; None if there is none.

    The events on each side of a change must span the ``shortest`` length of time.
    """
    found, strongest, ages = None, _CHANGE_BEYOND_CHANCE, reports.ages
    for age in np.quantile(ages, np.arange(1, _CUTS) / _CUTS).tolist() if len(ages) else ():
        young = ages < age
        if any(s.sum() < _MIN_SIDE or np.ptp(ages[s]) < shortest for s in (young, ~young)):
            continue
        older = DelayCurve.lynden_bell(reports.take(~young))
        distance, error = older.distance(reports.take(young))
        if distance > max(strongest * error, _CHANGE_RANK):
            found, strongest = age, distance / error
    return found
