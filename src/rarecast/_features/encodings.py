"""Target, count and group-residual encodings of a category's levels.

They are cross-fitted: the rows are cut into folds, and a training row is encoded from the other
folds. Otherwise its own label would leak into its encoding, and a model would overfit to that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._features.derivation import Derived, Feature

_PRIOR_EVENTS = np.geomspace(0.5, 500, 25)


@dataclass(frozen=True)
class EncodingRows:
    """Training rows, each with its weight and its cross-fitting fold."""

    matrix: Floats
    event: Bools
    weight: Floats
    folds: Ints
    units: Ints  # each row's group, or else the row, numbered from 0


@dataclass(frozen=True)
class Encoding:
    """A level's event rate, its row count, or a number minus its median within the level."""

    method: Literal["target", "count", "group_residual"]
    category: int
    levels: int
    number: int | None = None

    def describe(self, earlier: Sequence[Feature]) -> Feature:
        """Return what this feature means, given the features that all bags share."""
        if self.number is not None:
            return Derived("deviation", (self.category, self.number)).describe(earlier)
        formula = "size of each {}" if self.method == "count" else "event rate of each {}"
        return Feature.of(formula, [earlier[self.category]], [0])

    def fit(self, rows: EncodingRows) -> tuple[Derived, Floats]:
        """Return the feature for new rows, and its cross-fitted values for these rows."""
        indices = level_indices(rows.matrix[:, self.category], self.levels)
        # A table for each fold, fitted on the other folds; the last is fitted on all the rows.
        if self.number is not None:
            outside = (rows.folds != fold for fold in range(rows.folds.max() + 2))
            values = rows.matrix[:, self.number]
            medians = _Medians(indices, self.levels, values)
            tables = np.array([medians(rows.weight * (used & ~rows.event)) for used in outside])
            feature = Derived("deviation", (self.category, self.number), tables[-1])
            with np.errstate(over="ignore"):
                residuals = values - tables[rows.folds, indices]
            return feature, np.where(np.isfinite(residuals), residuals, np.nan)  # as in scoring
        sizes, events = (
            sums_outside_folds(indices, self.levels + 1, rows.folds, weight)
            for weight in (rows.weight, rows.weight * rows.event)
        )
        wanted = [np.append(sums[rows.folds, indices], sums[-1]) for sums in (events, sizes)]
        encoded = self._from_counts(wanted[0], wanted[1], events[-1], sizes[-1])
        values, table = np.split(encoded, [len(indices)])
        return Derived("lookup", (self.category,), table.copy()), values

    def leave_one_out(self, rows: EncodingRows) -> Floats:
        """Return each row's count or target encoding without its own unit, as if the row were new.

        Cross-fitted counts are a tenth lower than a new row's. Leave-one-out counts are not, but no
        model may be fitted on them: the amount subtracted from a level's total reveals the label.
        """
        indices = level_indices(rows.matrix[:, self.category], self.levels)
        cell = np.unique(rows.units * (self.levels + 1) + indices, return_inverse=True)[1]
        weights = rows.weight * rows.event, rows.weight
        totals = np.array(
            [np.bincount(indices, weight, self.levels + 1) for weight in weights], float
        )
        events, sizes = (
            (total[indices] - np.bincount(cell, weight)[cell]).clip(0)
            for total, weight in zip(totals, weights, strict=True)
        )
        return self._from_counts(events, sizes, *totals)

    def _from_counts(self, events: Floats, sizes: Floats, *by_level: Floats) -> Floats:
        if self.method == "count":
            return np.log1p(sizes)
        return _log_relative_risks(events, sizes, *by_level)


def level_indices(codes: Floats, levels: int) -> Ints:
    """Return codes as indices into a table whose last entry serves unknown codes."""
    return np.where(np.isnan(codes), levels, codes).astype(np.int64)


def sums_outside_folds(indices: Ints, size: int, folds: Ints, values: Floats) -> Floats:
    """Sum the values by index: one row per fold, which leaves the fold out, and a row of totals."""
    count = int(folds.max()) + 1
    within = np.bincount(folds * size + indices, values, count * size).reshape(count, size)
    # Do not subtract a fold's sum from the total: the rounding would depend on the fold's labels.
    sums, later = np.zeros((count + 1, size)), np.zeros(size)
    for fold in range(count):
        sums[fold + 1] = sums[fold] + within[fold]
    for fold in reversed(range(count)):
        sums[fold] += later
        later += within[fold]
    return sums


def _log_relative_risks(
    events: Floats, sizes: Floats, level_events: Floats, level_sizes: Floats
) -> Floats:
    """Shrink relative risks by empirical Bayes, with the gamma prior of highest likelihood."""
    from scipy.special import gammaln

    rate, a = level_events.sum() / level_sizes.sum(), _PRIOR_EVENTS[:, None]
    # Most levels have the same few counts, so the likelihood is computed once per distinct pair.
    counts, repeats = np.unique(level_events + 1j * level_sizes, return_counts=True)
    observed, level_expected, expected = counts.real, counts.imag * rate, sizes * rate
    likelihood = (
        gammaln(observed + a)
        - gammaln(a)
        + a * np.log(a)
        - (observed + a) * np.log(level_expected + a)
    )
    prior = _PRIOR_EVENTS[(likelihood * repeats).sum(axis=1).argmax()]
    return np.asarray(np.log((events + prior) / (expected + prior)))


class _Medians:
    """Each level's median of some values, sorted once for any number of weightings."""

    def __init__(self, indices: Ints, levels: int, values: Floats) -> None:
        known = np.flatnonzero(np.isfinite(values))
        self._order = known[np.lexsort((values[known], indices[known]))]
        self._values = np.append(values[self._order], np.nan)
        self._starts = indices[self._order].searchsorted(np.arange(levels + 2))

    def __call__(self, weight: Floats) -> Floats:
        below = np.append(0, np.cumsum(weight[self._order]))
        start, end = below[self._starts[:-1]], below[self._starts[1:]]
        half = (start + end) / 2
        low, high = below[1:].searchsorted(half), below[1:].searchsorted(half, "right")
        return np.where(end > start, self._values[low] / 2 + self._values[high] / 2, np.nan)
