"""Standard errors from influence functions, allowing for weights and groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, sqrt

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._metrics.scores import Scored


@dataclass(frozen=True)
class StandardError:
    """A standard error, with the degrees of freedom of its t distribution."""

    error: float
    freedom: float = inf

    def margin(self, confidence: float) -> float:
        """Return half the width of a symmetric interval."""
        from scipy.special import stdtrit

        return self.error * float(stdtrit(self.freedom, (1 + confidence) / 2))

    def p_value(self, difference: float) -> float:
        """Return the two-sided p-value of a difference, against a true difference of zero."""
        from scipy.special import stdtr

        return 2 * float(stdtr(self.freedom, -abs(difference) / self.error))


@dataclass(frozen=True)
class SamplingDesign:
    """The independent units of a sample: its groups if it has any, or else its rows."""

    weight: Floats
    squared_weight: Floats
    group: Ints | None = None  # numbered from 0 with none skipped
    order: Ints | None = None  # each entry's position before ranking, for paired comparisons
    count: Ints | None = None  # the rows in each entry, where they are pooled

    def contributions(self, influence: Floats) -> Floats:
        """Return what each unit adds to an estimate's error, in an order common to all models."""
        if self.group is not None:
            return np.bincount(self.group, self.weight * influence).astype(np.float64, copy=False)
        by_entry = np.sqrt(self.squared_weight) * influence
        if self.order is None:
            return by_entry
        contributions = np.empty(len(by_entry))
        contributions[self.order] = by_entry
        return contributions

    def standard_error(self, influence: Floats, *, student: bool = True) -> StandardError:
        """Return the standard error of an estimate.

        ``student`` uses a t distribution, to allow for the error in the standard error itself. With
        groups the t distribution is always used, as the groups may be few.
        """
        if self.group is not None:
            return _satterthwaite(self.contributions(influence) ** 2)
        if not student:
            return StandardError(self.error_of_independent_rows(influence))
        return _satterthwaite(self.squared_weight * influence**2, self.count)

    def standard_error_of_sum(self, contributions: Floats, *, student: bool) -> StandardError:
        """Return the standard error of a sum over the units."""
        squares = contributions**2
        return (
            _satterthwaite(squares)
            if student or self.group is not None
            else StandardError(sqrt(squares.sum()))
        )

    def error_of_independent_rows(self, influence: Floats) -> float:
        """Return the standard error that ignores the groups."""
        return sqrt(np.einsum("i,i,i", self.squared_weight, influence, influence))

    def skewness(self, influence: Floats) -> float:
        """Return the skewness of an estimate's error, which a few large units make far from 0."""
        parts = self.contributions(influence)
        if not 0 < (spread := sqrt(parts @ parts)) < inf:
            return 0.0
        cubes = (parts / spread) ** 3
        if self.group is None and self.count is not None:  # an entry is several units
            cubes /= np.sqrt(self.count)
        return float(cubes.sum())

    def effective_size(self, among: Bools) -> float:
        """Return the effective sample size of some of the entries, in independent units (Kish)."""
        weight = float(self.weight.sum(where=among))
        if self.group is None:
            squares = float(self.squared_weight.sum(where=among))
        else:
            squares = float((np.bincount(self.group[among], self.weight[among]) ** 2).sum())
        return weight**2 / squares if squares else 0.0

    def independent_rows(self, among: Bools) -> float:
        """Return how many independent rows would estimate the share of some entries as closely.

        `effective_size` assumes that the rows of a group are alike. This method measures how alike
        they are.
        """
        least, most = self.effective_size(among), replace(self, group=None).effective_size(among)
        if least == most or self.is_one_unit:
            return least
        weight = float(self.weight.sum(where=among))
        share = weight / float(self.weight.sum())
        residuals = self.contributions(np.where(among, 1 - share, -share))
        variance = float(residuals @ residuals)
        return min(max(weight**2 * (1 - share) / variance, least), most) if variance else most

    @cached_property
    def is_one_unit(self) -> bool:
        """Whether there is only one unit, so that no variance can be estimated."""
        if self.group is not None:
            return not self.group.any()
        return (len(self.weight) if self.count is None else int(self.count.sum())) == 1

    @cached_property
    def common_weight(self) -> float | None:
        """The weight of every row, if the rows are independent and weigh the same."""
        row_weight = self.squared_weight / self.weight
        return (
            float(row_weight[0])
            if self.group is None and np.ptp(row_weight) <= 1e-9 * row_weight[0]
            else None
        )


def _satterthwaite(squares: Floats, count: Ints | None = None) -> StandardError:
    """Return a standard error with Satterthwaite's degrees of freedom.

    The degrees of freedom are low when a few units dominate the variance, which is then poorly
    estimated.
    """
    variance, units = float(squares.sum()), len(squares) if count is None else int(count.sum())
    if not 0 < variance < inf or units < 2:
        return StandardError(sqrt(variance))
    squares /= variance
    squares *= squares if count is None else squares / count
    unevenness = max(float(squares.sum()) - 1 / units, 2 / (units - 1))
    return StandardError(sqrt(variance * units / (units - 1)), 2 / unevenness)


def renumber_groups(group: Ints | None) -> Ints | None:
    """Return the groups numbered from 0, with no number skipped."""
    return None if group is None else np.unique(group, return_inverse=True)[1]


def event_design_effect(scored: Scored) -> float:
    """Return how many events it takes, given the weights and groups, to count as one."""
    group = renumber_groups(scored.group)
    design = SamplingDesign(scored.weights, scored.squared_weights, group, count=scored.count)
    independent = design.independent_rows(scored.event)
    return scored.events / independent if independent else 1.0
