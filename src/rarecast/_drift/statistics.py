"""Tests for differences between old and new rows that are both large and significant."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Floats
from rarecast._drift.bins import BINS, MISSING, Bins

# The false-alarm rate of all the columns together, and of each check of the scores.
_FALSE_ALARM_RATE = 0.005
_LARGE_ANGLE = 0.3  # about 0.3 standard deviations; or a share going from 50% to 65%
# Larger, as the old scores come from the folds' text models, which differ from the final model.
_TEXT_ANGLE = 0.9
_LARGE_RATIO = 1.5
_TAIL, _LARGE_TAIL_GAIN = 0.15, 0.2  # shares of the rows


class Histograms(Struct, frozen=True, eq=False):
    """The weight in each bin of some columns. Histograms can be added."""

    counts: Floats  # each column's bins in turn
    weight: float
    weight_squared: float

    @classmethod
    def of(
        cls, bins: tuple[Bins, ...], columns: Floats, weight: Floats, squared: Floats | None = None
    ) -> Self:
        """Count an array of columns by rows."""
        counts = np.empty((len(bins), BINS))
        for index, column_bins in enumerate(bins):
            counts[index] = np.bincount(column_bins.bin_of(columns[index]), weight, BINS)
        squares = weight @ weight if squared is None else squared.sum()
        return cls(counts.ravel(), float(weight.sum()), float(squares))

    def __add__(self, other: Self) -> Self:
        squares = self.weight_squared + other.weight_squared
        return type(self)(self.counts + other.counts, self.weight + other.weight, squares)

    def scaled_to(self, weight: float) -> Self:
        """Return the same rows, reweighted to another total."""
        factor = weight / self.weight
        return type(self)(self.counts * factor, weight, self.weight_squared * factor**2)

    def with_max_rows(self, rows: float) -> Self:
        """Return the same shares, with the effective sample size capped at ``rows``."""
        return type(self)(self.counts, self.weight, max(self.weight_squared, self.weight**2 / rows))

    def shares(self, index: int) -> Floats:
        """Return the share of the weight in each bin of one column."""
        return self.counts[index * BINS : (index + 1) * BINS] / self.weight

    @property
    def rows(self) -> float:
        """The effective sample size."""
        return self.weight**2 / self.weight_squared if self.weight else 0.0


@dataclass(frozen=True)
class Change:
    """A share or a mean that has moved both far and beyond chance."""

    before: float
    after: float


@dataclass(frozen=True)
class Shift(Change):
    """A change in the share of a column's rows that fall from its ``first`` bin to its ``last``."""

    bins: Bins
    first: int
    last: int
    among_filled: bool  # whether rows with no value were left out


def angle(before: Floats, after: Floats) -> Floats:
    """Return the size of a move: twice the angle between the roots of the shares, on the last axis.

    That is Cohen's h for two bins, and close to the distance in standard deviations for a normal
    variable.
    """
    return np.asarray(2 * np.arccos(np.sqrt(before * after).sum(axis=-1).clip(0, 1)))


def large_angle(bins: Bins) -> float:
    """Return the smallest move of a column that is worth reporting."""
    return _TEXT_ANGLE if bins.is_text else _LARGE_ANGLE


def find_shift(old: Histograms, new: Histograms, index: int, bins: Bins) -> Shift | None:
    """Find how one column has moved, if it has."""
    before, after = old.shares(index), new.shares(index)
    if angle(before, after) < large_angle(bins):
        return None
    return _most_significant(old, new, index, bins, [(MISSING, MISSING), *bins.ranges])


def find_tail_shift(old: Histograms, new: Histograms, bins: Bins) -> Shift | None:
    """Find how a number has moved into one of its tails. A narrower spread does not count."""
    before, after = (_shares_of(bins.ranges, histograms.shares(0)) for histograms in (old, new))
    grown = list(compress(bins.ranges, (before < _TAIL) & (after > before + _LARGE_TAIL_GAIN)))
    return _most_significant(old, new, 0, bins, grown) if grown else None


def _most_significant(
    old: Histograms, new: Histograms, index: int, bins: Bins, ranges: list[tuple[int, int]]
) -> Shift | None:
    """Return the range of bins with the most significant change, if any is significant.

    Values are compared among the non-missing rows, so that a change in the share of missing values
    does not affect the comparison.
    """
    of_values = np.array([first != MISSING for first, _ in ranges])

    def measured(histograms: Histograms) -> tuple[Floats, Floats]:
        shares = histograms.shares(index)
        among = np.where(of_values, max(shares[:MISSING].sum(), 1e-300), 1)
        return _shares_of(ranges, shares) / among, histograms.rows * among

    (before, old_rows), (after, new_rows) = measured(old), measured(new)
    log_ratio = log_likelihood_ratio(before, old_rows, after, new_rows)
    if log_ratio.max() < math.log(2 * old.counts.size / _FALSE_ALARM_RATE):
        return None
    # Of the two sides of an edge, prefer to report the one that grew.
    best = int(np.argmax(log_ratio * (1 + 1e-6 * (after > before))))
    has_missing = old.shares(index)[MISSING] + new.shares(index)[MISSING] > 0
    return Shift(
        before[best], after[best], bins, *ranges[best], bool(has_missing and of_values[best])
    )


def _shares_of(ranges: list[tuple[int, int]], shares: Floats) -> Floats:
    (first, last), below = np.transpose(ranges), np.append(0, np.cumsum(shares))
    return np.asarray(below[last + 1] - below[first])


def find_change(old: float, old_rows: float, new: float, new_rows: float) -> Change | None:
    """Find whether the mean of values between 0 and 1 has moved."""
    if max(old, new) <= _LARGE_RATIO * min(old, new):
        return None
    [log_ratio] = log_likelihood_ratio(np.array([old]), old_rows, np.array([new]), new_rows)
    return Change(old, new) if log_ratio >= math.log(2 / _FALSE_ALARM_RATE) else None


def log_likelihood_ratio(
    old: Floats, old_rows: Floats | float, new: Floats, new_rows: Floats | float
) -> Floats:
    """Return the log likelihood ratio of two shares against one.

    Chance exceeds s with probability about exp(-s) at most (Chernoff's bound), even in samples
    too small for a chi-squared test.
    """
    old, new = old.clip(1e-15, 1 - 1e-15), new.clip(1e-15, 1 - 1e-15)
    common = (old * old_rows + new * new_rows) / (old_rows + new_rows)

    def divergence(share: Floats) -> Floats:
        return share * np.log(share / common) + (1 - share) * np.log((1 - share) / (1 - common))

    return old_rows * divergence(old) + new_rows * divergence(new)
