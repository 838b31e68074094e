"""The search for features that trees approximate badly: ratios, differences, group residuals.

A group residual is a number minus its median within a category's level. A candidate is kept if it
explains the pilot's held-out errors far better than the best of as many random candidates would.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.jit import kernel
from rarecast._core.odds import sigmoid, total_log_loss
from rarecast._features.derivation import Derived
from rarecast._features.encodings import Encoding, EncodingRows

T = TypeVar("T")

_BIN_EDGES = np.array([0.02, 0.06, 0.14, 0.26, 0.42, 0.58, 0.74, 0.86, 0.94, 0.98])
_BINS = len(_BIN_EDGES) + 2  # the last is for missing values
_MAX_CELLS = 3e7  # candidates times rows: the search's budget
_GROUP_RESIDUAL_COST = 20  # relative to a ratio or a difference
_MIN_LEVELS = 8
_MAX_RATIO_OPERANDS = 5
_SHORTLIST = 40
_MAX_KEPT = 8
_FALSE_DISCOVERY = 1e-3
_MIN_GAIN = 0.01  # a share of the pilot's deviance


@dataclass
class PilotResiduals:
    """A pilot's held-out log-odds on sampled rows, offset included."""

    log_odds: Floats
    event: Bools
    weight: Floats

    def __post_init__(self) -> None:
        p = sigmoid(self.log_odds)
        self._residual = self.weight * (self.event - p)
        # The larger of the expected and the observed variance is used, so that one outlier cannot
        # make a candidate significant.
        self._variances = self.weight**2 * p * (1 - p), self._residual**2
        self.deviance = 2 * total_log_loss(self.log_odds, self.event, self.weight)

    def explained_by(self, bins: Ints) -> float:
        """Return the score test's statistic for adding an intercept to each bin."""
        residual, variance = _totals(bins, self._residual, *self._variances)
        return float((residual**2 / (variance + 1)).sum())

    def explained_across(self, units: Ints, bins: Ints) -> float:
        """Return that statistic with a cluster-robust variance, as a group's rows err together."""
        residual, variance = _totals(bins, self._residual, *self._variances)
        means = residual / np.bincount(bins, minlength=_BINS).clip(1)
        cells, index = np.unique(units * _BINS + bins, return_inverse=True)
        by_cell = np.bincount(index, self._residual - means[bins])
        clustered = np.bincount(cells % _BINS, by_cell**2, _BINS)
        return float((residual**2 / (np.maximum(variance, clustered) + 1)).sum())

    def after(self, bins: Ints) -> "PilotResiduals":
        """Return the residuals that remain once an intercept is added to each bin."""
        residual, variance = _totals(bins, self._residual, *self._variances)
        step = residual / (variance + 1)
        return PilotResiduals(self.log_odds + step[bins], self.event, self.weight)


def find_pairs(
    rows: EncodingRows, residuals: PilotResiduals, numbers: Sequence[int]
) -> tuple[list[Derived], PilotResiduals]:
    """Choose among ratios and differences of ``numbers``, which are ordered most useful first."""
    numbers = numbers[: int(np.sqrt(_MAX_CELLS / len(rows.event)))]
    columns = {j: rows.matrix[:, j].copy() for j in numbers}
    positive = {j for j in numbers if not (columns[j] <= 0).any()}
    candidates = [
        Derived(operation, pair)
        for pair in combinations(numbers, 2)
        for operation in ("log_ratio" if positive.issuperset(pair) else "ratio", "difference")
    ]

    def values(feature: Derived) -> Floats:
        first, second = (columns[j] for j in feature.operands)
        # A ratio falls in the same quantile bins as its logarithm.
        result = first - second if feature.operation == "difference" else first / second
        result[np.isinf(result)] = np.nan
        return result

    with np.errstate(all="ignore"):
        return _select(candidates, values, residuals, rows.units)


def log_ratios(matrix: Floats, numbers: Sequence[int]) -> list[Derived]:
    """Return the log ratios of the first few numbers that are always positive."""
    positive = [j for j in numbers if not (matrix[:, j] <= 0).any()]
    return [Derived("log_ratio", pair) for pair in combinations(positive[:_MAX_RATIO_OPERANDS], 2)]


def find_group_residuals(
    rows: EncodingRows, residuals: PilotResiduals, numbers: Sequence[int], levels: Sequence[int]
) -> list[Encoding]:
    """Choose among the differences between a number and its median within a category's level."""
    categories = [j for j, count in enumerate(levels) if count >= _MIN_LEVELS]
    candidates = [Encoding("group_residual", c, levels[c], j) for j in numbers for c in categories]
    affordable = int(_MAX_CELLS / _GROUP_RESIDUAL_COST / len(rows.event))
    candidates = candidates[:affordable]
    return _select(candidates, lambda encoding: encoding.fit(rows)[1], residuals, rows.units)[0]


def _select(
    candidates: Sequence[T], values: Callable[[T], Floats], residuals: PilotResiduals, units: Ints
) -> tuple[list[T], PilotResiduals]:
    from scipy.special import chdtri

    critical_value = chdtri(_BINS, _FALSE_DISCOVERY / max(len(candidates), 1))
    min_gain = max(critical_value, _MIN_GAIN * residuals.deviance)
    gains = {
        candidate: residuals.explained_by(_bins(values(candidate))) for candidate in candidates
    }
    passed = sorted(
        (candidate for candidate in gains if gains[candidate] >= min_gain),
        key=lambda candidate: -gains[candidate],
    )
    shortlist = {candidate: _bins(values(candidate)) for candidate in passed[:_SHORTLIST]}
    kept: list[T] = []
    has_groups = units.max() + 1 < len(units)
    while shortlist and len(kept) < _MAX_KEPT:
        gains = {candidate: residuals.explained_by(bins) for candidate, bins in shortlist.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] < min_gain:
            break
        bins = shortlist.pop(best)
        if not has_groups or residuals.explained_across(units, bins) >= critical_value:
            kept.append(best)
            residuals = residuals.after(bins)
    return kept, residuals


def _bins(values: Floats) -> Ints:
    """Cut at quantiles, with a last bin for missing values."""
    ordered = np.sort(values[:: 1 + len(values) // 2000])
    return _quantile_bins(np.ascontiguousarray(values), ordered[: ordered.searchsorted(np.nan)])


@kernel
def _quantile_bins(values: Floats, ordered: Floats) -> Ints:
    edges = np.full(_BINS - 1, np.inf)
    for edge in range(len(_BIN_EDGES) if len(ordered) else 0):
        edges[edge] = ordered[int(_BIN_EDGES[edge] * len(ordered))]
    bins = np.empty(len(values), np.int64)
    for row in range(len(values)):
        count = 0
        for edge in range(_BINS - 1):
            count += not values[row] <= edges[edge]
        bins[row] = count
    return bins


@kernel
def _totals(
    bins: Ints, residual: Floats, expected: Floats, observed: Floats
) -> tuple[Floats, Floats]:
    """Return each bin's total residual, and the larger of its two total variances."""
    totals = np.zeros((3, _BINS))
    for row in range(len(bins)):
        bin_index = np.uint64(bins[row])
        totals[0, bin_index] += residual[row]
        totals[1, bin_index] += expected[row]
        totals[2, bin_index] += observed[row]
    for index in range(_BINS):
        totals[1, index] = max(totals[1, index], totals[2, index])
    return totals[0], totals[1]
