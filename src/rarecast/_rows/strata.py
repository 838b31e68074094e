"""Strata of rows that are censored alike, found by recursive partitioning.

A stratum is split where one covariate predicts censoring, both beyond chance and by enough to
matter, by a log-rank test (LeBlanc and Crowley 1993). Where none does, there is one stratum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._metrics.survival import LifeTable

_QUANTILES = np.arange(1, 12) / 12
_MAX_LEVELS = 40
_MAX_DEPTH, _MIN_ROWS = 7, 100
# The chi-squared statistic that a split needs, and how much more for each level of a category.
_BEYOND_CHANCE, _PER_LEVEL = 20.0, 1.5
_MATERIAL = 0.1  # the log of the ratio of the two sides' hazards of censoring


class Covariate(NamedTuple):
    """How one column is cut into bins. The last is for missing values, and for rare levels."""

    edges: Floats  # for a category, its commonest codes
    is_category: bool

    @classmethod
    def of(cls, values: Floats, event: Bools, is_category: bool) -> "Covariate":
        """Cut a number at the quantiles of each class, as the events may all lie in one tail."""
        is_known = np.isfinite(values)
        if is_category:
            codes, counts = np.unique(values[is_known], return_counts=True)
            return cls(np.sort(codes[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]), True)
        classes = (values[is_known & rows] for rows in (event, ~event))
        edges = [np.quantile(x, _QUANTILES, method="lower") for x in classes if len(x)]
        return cls(np.unique(edges), False)

    def bins(self, values: Floats) -> Ints:
        """Return each value's bin."""
        index = self.edges.searchsorted(values)
        is_other = ~np.isin(values, self.edges) if self.is_category else np.isnan(values)
        return np.where(is_other, len(self.edges) + 1, index)


class _Cut(NamedTuple):
    """The rows of a stratum that move to a new one, by their bins of one covariate."""

    stratum: int
    column: int
    covariate: Covariate
    moves: Bools


@dataclass(frozen=True)
class Strata:
    """A partition of rows. It refines a first one, whose strata are numbered from 0."""

    first: int  # the number of strata before any cut
    cuts: Sequence[_Cut]

    @property
    def count(self) -> int:
        """The number of strata."""
        return self.first + len(self.cuts)

    def of(self, columns: Sequence[Floats], start: Ints) -> Ints:
        """Return each row's stratum, given its covariates and its first stratum."""
        stratum = start.copy()
        for new, cut in enumerate(self.cuts, self.first):
            rows = np.flatnonzero(stratum == cut.stratum)
            stratum[rows[cut.moves[cut.covariate.bins(columns[cut.column][rows])]]] = new
        return stratum


class Ends(NamedTuple):
    """How some rows' follow-up ended, and how much each counts in the tests."""

    duration: Floats
    event: Bools
    is_censored: Bools
    weight: Floats


def find_strata(
    columns: Sequence[Floats], are_categories: Sequence[bool], ends: Ends, start: Ints, first: int
) -> Strata:
    """Refine the rows' ``first`` strata, one level of the tree at a time."""
    covariates = [
        Covariate.of(values, ends.event, is_category)
        for values, is_category in zip(columns, are_categories, strict=True)
    ]
    bins = [c.bins(values) for c, values in zip(covariates, columns, strict=True)]
    cuts = list[_Cut]()
    level = [(stratum, np.flatnonzero(start == stratum)) for stratum in range(first)]
    for _ in range(_MAX_DEPTH):
        parents, level = level, []
        for stratum, rows in parents:
            if best := _best_cut(covariates, bins, ends, rows):
                column, moves = best
                moved = moves[bins[column][rows]]
                level += [(stratum, rows[~moved]), (first + len(cuts), rows[moved])]
                cuts.append(_Cut(stratum, column, covariates[column], moves))
    return Strata(first, cuts)


def _best_cut(
    covariates: Sequence[Covariate], bins: Sequence[Ints], ends: Ends, rows: Ints
) -> tuple[int, Bools] | None:
    """Return the covariate that best predicts censoring, and the bins on one side of its cut."""
    duration, is_censored, weight = ends.duration[rows], ends.is_censored[rows], ends.weight[rows]
    if len(rows) < 2 * _MIN_ROWS or not is_censored.any():
        return None
    table = LifeTable.of(duration, is_censored, np.zeros_like(is_censored), weight)
    observed, expected = (
        weight * is_censored,
        weight * table.nelson_aalen(table.events)[table.index],
    )
    best, strongest = None, 0.0
    for column, covariate in enumerate(covariates):
        index, size = bins[column][rows], len(covariate.edges) + 2
        terms = None, observed, expected, (observed - expected) ** 2
        sums = np.array([np.bincount(index, values, size) for values in terms], np.float64)
        orders, needed = [np.arange(size), np.roll(np.arange(size), 1)], _BEYOND_CHANCE
        if covariate.is_category:
            orders = [np.argsort(sums[1] / sums[2].clip(1e-300), kind="stable")]
            needed += _PER_LEVEL * np.count_nonzero(sums[0])
        for order in orders:
            statistics = _log_rank(sums[:, order]) - needed
            if statistics.max() > strongest:
                strongest = statistics.max()
                best = column, np.isin(np.arange(size), order[: statistics.argmax() + 1])
    return best


@np.errstate(divide="ignore", invalid="ignore")
def _log_rank(sums: Floats) -> Floats:
    """Return the statistic of a cut after each bin; 0 where it is too small or too slight."""
    left = sums.cumsum(axis=1)
    rows, observed, expected, variance = np.stack([left, left[:, -1:] - left], axis=1)
    shares = expected[::-1] / expected.sum(axis=0)
    statistics = (observed[0] - expected[0]) ** 2 / (shares**2 * variance).sum(axis=0)
    is_material = np.abs(np.subtract(*np.log(observed / expected))) > _MATERIAL
    return np.where(is_material & (rows.min(axis=0) >= _MIN_ROWS), np.nan_to_num(statistics), 0)
