"""From an influence function to a margin of error, given how the rows were sampled."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class StandardError:
    """A standard error, with the degrees of freedom of its t distribution."""

    error: float
    freedom: float = inf

    def margin(self, level: float) -> float:
        """Return half the width of a symmetric interval."""
        from scipy.special import stdtrit

        return self.error * float(stdtrit(self.freedom, (1 + level) / 2))

    def p_value(self, difference: float) -> float:
        """Return the two-sided chance of so large a difference where there is none."""
        from scipy.special import stdtr

        return 2 * float(stdtr(self.freedom, -abs(difference) / self.error))


@dataclass(frozen=True)
class Design:
    """The independent units of a sample: its groups if it has any, or else its rows."""

    weight: Floats
    squared_weight: Floats
    group: Ints | None = None  # numbered from 0 with none skipped
    order: Ints | None = None  # where each entry stood before ranking, to pair models up
    count: Ints | None = None  # the rows in each entry, where they are pooled

    def contributions(self, influence: Floats) -> Floats:
        """Return what each unit adds to an estimate's error, in an order common to all models."""
        if self.group is not None:
            return np.bincount(self.group, self.weight * influence).astype(np.float64, copy=False)
        own = np.sqrt(self.squared_weight) * influence
        if self.order is None:
            return own
        contributions = np.empty(len(own))
        contributions[self.order] = own
        return contributions

    def spread(self, influence: Floats, *, student: bool = True) -> StandardError:
        """Return the spread of an estimate.

        ``student`` allows for the error in the standard error itself; with groups that is always
        done, as they may be few.
        """
        if self.group is not None:
            return _student(self.contributions(influence) ** 2)
        if not student:
            return StandardError(self.error_of_independent_rows(influence))
        return _student(self.squared_weight * influence**2, self.count)

    def spread_of_sum(self, contributions: Floats, *, student: bool) -> StandardError:
        """Return the spread of a sum over the units."""
        squares = contributions**2
        return (
            _student(squares)
            if student or self.group is not None
            else StandardError(sqrt(squares.sum()))
        )

    def error_of_independent_rows(self, influence: Floats) -> float:
        """Return the standard error that ignores the groups."""
        return sqrt(np.einsum("i,i,i", self.squared_weight, influence, influence))

    def size(self, among: Bools) -> float:
        """Return how many units of equal weight some of the entries are worth (Kish)."""
        weight = float(self.weight.sum(where=among))
        if self.group is None:
            squares = float(self.squared_weight.sum(where=among))
        else:
            squares = float((np.bincount(self.group[among], self.weight[among]) ** 2).sum())
        return weight**2 / squares if squares else 0.0

    @cached_property
    def is_one_unit(self) -> bool:
        """Whether there is nothing to estimate a spread from."""
        if self.group is not None:
            return not self.group.any()
        return (len(self.weight) if self.count is None else int(self.count.sum())) == 1

    @cached_property
    def common_weight(self) -> float | None:
        """The weight of every row, if the rows are independent and weigh the same."""
        each = self.squared_weight / self.weight
        return float(each[0]) if self.group is None and np.ptp(each) <= 1e-9 * each[0] else None


def _student(squares: Floats, count: Ints | None = None) -> StandardError:
    """Use Satterthwaite's degrees of freedom: a variance that few units dominate is ill known."""
    variance, units = float(squares.sum()), len(squares) if count is None else int(count.sum())
    if not 0 < variance < inf or units < 2:
        return StandardError(sqrt(variance))
    squares /= variance
    squares *= squares if count is None else squares / count
    unevenness = max(float(squares.sum()) - 1 / units, 2 / (units - 1))
    return StandardError(sqrt(variance * units / (units - 1)), 2 / unevenness)


def renumbered(group: Ints | None) -> Ints | None:
    """Return the groups, numbered as a design needs them."""
    return None if group is None else np.unique(group, return_inverse=True)[1]
