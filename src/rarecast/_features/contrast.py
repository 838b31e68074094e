"""Two sets of rows side by side: which differences are both large and beyond chance."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Floats
from rarecast._features.bins import BINS, MISSING, Bins

_FALSE_ALARMS = 0.005  # allowed to the bins together, and to each of the two rates
_LARGE_RATIO = 1.5

# What is tested: each bin of a category; for a number, the runs of bins from either end.
_SINGLES = [(b, b) for b in range(BINS)]
_RUNS = [
    _SINGLES[MISSING],
    *((0, b) for b in range(MISSING)),
    *((b, MISSING - 1) for b in range(1, MISSING)),
]


class Tally(Struct, frozen=True, eq=False):
    """Weighted totals over some rows. Tallies add."""

    counts: Floats  # for each column and then the probability, the weight in each of its bins
    probability: float
    flagged: float
    weight: float
    weight_squared: float  # of the rows behind ``counts``
    rows: int

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(structs.astuple(self), structs.astuple(other), strict=True)
        return Tally(*(mine + theirs for mine, theirs in pairs))

    @property
    def effective_rows(self) -> float:
        """How many equal rows would give the bins' shares as precisely."""
        return self.weight**2 / self.weight_squared if self.weight else 0.0


@dataclass(frozen=True)
class Contrast:
    """Training rows against new ones. Each method describes a change, or returns nothing."""

    old: Tally
    new: Tally

    def shift(self, index: int, bins: Bins, large: float) -> str:
        """Compare one column's bins.

        The size is the angle between the roots of the shares: Cohen's h for two bins, and close
        to the distance in standard deviations for a normal variable that has moved.
        """
        own = slice(index * BINS, (index + 1) * BINS)
        old, new = self.old.counts[own] / self.old.weight, self.new.counts[own] / self.new.weight
        if np.sqrt(old * new).sum() > math.cos(large / 2):
            return ""
        runs = _RUNS if bins.of_code is None else _SINGLES
        before, after = (np.array([s[a : b + 1].sum() for a, b in runs]) for s in (old, new))
        surprise = _surprise(before, self.old.effective_rows, after, self.new.effective_rows)
        if surprise.max() < math.log(2 * len(self.old.counts) / _FALSE_ALARMS):
            return ""
        most = int(np.argmax(surprise >= surprise.max() * (1 - 1e-9)))
        return _went(f"the share of rows {bins.describe(*runs[most])}", before[most], after[most])

    def mean_probability(self) -> str:
        """Compare the mean probabilities."""
        return self._rate("the mean probability", self.old.probability, self.new.probability)

    def alert_rate(self) -> str:
        """Compare the shares of rows flagged."""
        return self._rate("the share of rows flagged", self.old.flagged, self.new.flagged)

    def _rate(self, what: str, old_total: float, new_total: float) -> str:
        old, new = old_total / self.old.weight, new_total / self.new.weight
        if max(old, new) <= _LARGE_RATIO * min(old, new):
            return ""
        [surprise] = _surprise(
            np.array([old]), self.old.effective_rows, np.array([new]), self.new.rows
        )
        return _went(what, old, new) if surprise >= math.log(2 / _FALSE_ALARMS) else ""


def _surprise(old: Floats, old_rows: float, new: Floats, new_rows: float) -> Floats:
    """Return the log likelihood ratio of two shares against one.

    Chance exceeds s with probability about exp(-s) at most (Chernoff's bound), even in samples
    too small for a chi-squared test.
    """
    old, new = old.clip(1e-15, 1 - 1e-15), new.clip(1e-15, 1 - 1e-15)
    common = (old * old_rows + new * new_rows) / (old_rows + new_rows)

    def divergence(share: Floats) -> Floats:
        return share * np.log(share / common) + (1 - share) * np.log((1 - share) / (1 - common))

    return old_rows * divergence(old) + new_rows * divergence(new)


def _went(what: str, old: float, new: float) -> str:
    return f"{what} went from {old * 100:.3g}% in training to {new * 100:.3g}%"
