"""The share of events that have been reported by each age, from labels that are still arriving."""

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Floats

_KNOTS = 200
# Among fewer events than this, one long delay would move the whole curve.
_MIN_AT_RISK = 20
# The oldest tenth of the events show the longest delays. The curve has ended if it gains less than
# `_STILL_RISING` over the last `_LAST_STRETCH` of their age.
_OLDEST, _LAST_STRETCH, _STILL_RISING = 0.9, 0.2, 0.05
# Other delays differ from a curve's if their mean rank on it is further from a half than both this
# number of standard errors and this material distance.
_BEYOND_CHANCE, _MATERIAL_RANK = 3.3, 0.03
# A change within a table is sought at many ages, so it needs more of both.
_CHANGE_BEYOND_CHANCE, _CHANGE_RANK = 3.6, 0.06
_CUTS, _MIN_SIDE = 20, 50  # stretches of the events, and the least events on each side of a change


class DelayCurve(Struct, frozen=True):
    """The distribution function of the delay from an event to its report, as steps."""

    ages: tuple[float, ...]  # rising, in the unit of times
    shares: tuple[float, ...]  # reported by each of those ages; the last is 1
    events: int  # that it rests on
    horizon: float  # the longest delay that enough of those events were old enough to show

    @classmethod
    def lynden_bell(cls, delays: Floats, ages: Floats) -> "DelayCurve":
        """Estimate the curve from the events reported so far (Lynden-Bell 1971).

        An event is seen only if its delay is at most its age, so short delays are over-represented.
        The estimator compares each delay only among the events that were old enough to show it.

        >>> delays, ages = np.tile([1.0, 2, 1, 1], 20), np.tile([2.0, 2, 1, 1], 20)
        >>> DelayCurve.lynden_bell(delays, ages).shares
        (0.5, 1.0)
        """
        distinct, counts = np.unique(delays, return_counts=True)
        as_quick = np.cumsum(counts)
        at_risk = as_quick - np.sort(ages).searchsorted(distinct)
        quicker = 1 - counts / np.maximum(at_risk, np.minimum(as_quick, counts + _MIN_AT_RISK))
        shares = np.append(np.cumprod(quicker[:0:-1])[::-1], 1)
        kept = np.unique(shares.searchsorted(np.linspace(0, 1, _KNOTS + 1)))
        horizon = float(np.quantile(ages, _OLDEST))
        return cls(tuple(distinct[kept].tolist()), tuple(shares[kept].tolist()), len(ages), horizon)

    def share(self, ages: Floats) -> Floats:
        """Return the share of the events that have been reported by each age."""
        return np.append(0, self.shares)[np.searchsorted(self.ages, ages, "right")]

    def age_at(self, shares: Floats | float) -> Floats:
        """Return the least age by which each share of the events has been reported."""
        return np.asarray(np.take(self.ages, np.searchsorted(self.shares, shares)))

    def fits(self, delays: Floats, ages: Floats, wait: float = 0.0) -> bool:
        """Say whether events of these ages could have had these delays, were the curve true.

        A delay's rank among the delays that its event was old enough to show is then uniform.
        """
        distance, error = self.distance(delays, ages, wait)
        return distance <= max(_BEYOND_CHANCE * error, _MATERIAL_RANK)

    def distance(self, delays: Floats, ages: Floats, wait: float = 0.0) -> tuple[float, float]:
        """Return how far the delays' mean rank is from a half, and its standard error.

        A report that came in a batch stands for the delays within the mean ``wait`` of its own.
        """
        reported = self.share(ages)
        if not (is_ranked := reported > 0).any():
            return 0.0, 1.0
        shares = (self.share(np.nextafter(delays - wait, -np.inf)) + self.share(delays + wait)) / 2
        ranks = shares[is_ranked] / reported[is_ranked]
        error = np.sqrt((1 / len(ranks) + 1 / self.events) / 12)
        return float(abs(ranks.mean() - 0.5)), float(error)

    @property
    def has_ended(self) -> bool:
        """Whether the reports had dried up by the horizon, so that few can come later still."""
        return bool(self.share(np.array(self.horizon * (1 - _LAST_STRETCH))) > 1 - _STILL_RISING)


def age_of_change(delays: Floats, ages: Floats, shortest: float) -> float | None:
    """Return the age below which events are reported at another speed; None if there is none.

    The events on each side of a change must span the ``shortest`` length of time.
    """
    found, strongest = None, _CHANGE_BEYOND_CHANCE
    for age in np.quantile(ages, np.arange(1, _CUTS) / _CUTS).tolist() if len(ages) else ():
        young = ages < age
        if any(s.sum() < _MIN_SIDE or np.ptp(ages[s]) < shortest for s in (young, ~young)):
            continue
        older = DelayCurve.lynden_bell(delays[~young], ages[~young])
        distance, error = older.distance(delays[young], ages[young])
        if distance > max(strongest * error, _CHANGE_RANK):
            found, strongest = age, distance / error
    return found
