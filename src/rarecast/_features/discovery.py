"""Finding combinations of columns that trees build badly: ratios, and departures from the typical.

A candidate is kept if it explains a pilot model's held-out errors far better than the best of as
many useless candidates would.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._features.derived import Derived, Deriver
from rarecast._features.encodings import level_indices, level_medians

_BIN_EDGES = np.array([0.02, 0.06, 0.14, 0.26, 0.42, 0.58, 0.74, 0.86, 0.94, 0.98])
_CELLS = 3e7  # candidates times rows: the search's budget
_FEWEST_DISTINCT = 20
_FEWEST_LEVELS = 8
_SHORTLIST = 40
_MOST_KEPT = 8
_FALSE_DISCOVERY = 1e-3
_LEAST_GAIN = 0.01  # of the pilot's own deviance


@dataclass
class Errors:
    """A pilot's held-out log-odds on sampled rows, offset included."""

    log_odds: Floats
    event: Bools
    weight: Floats

    def __post_init__(self) -> None:
        p = 1 / (1 + np.exp(-self.log_odds))
        self._residual = self.weight * (self.event - p)
        # The larger of the expected and the seen variance, so that one surprise proves nothing.
        self._variances = self.weight**2 * p * (1 - p), self._residual**2
        misses = np.logaddexp(0, np.where(self.event, -self.log_odds, self.log_odds))
        self.deviance = 2 * float(self.weight @ misses)

    def explained_by(self, bins: Ints) -> float:
        """Return the score statistic for giving each bin a level of its own."""
        variance = np.maximum(*(np.bincount(bins, each) for each in self._variances))
        return float(np.sum(np.bincount(bins, self._residual) ** 2 / (variance + 1)))

    def after(self, bins: Ints) -> "Errors":
        """Return the errors that would remain with those levels."""
        variance = np.maximum(*(np.bincount(bins, each) for each in self._variances))
        step = np.bincount(bins, self._residual) / (variance + 1)
        return Errors(self.log_odds + step[bins], self.event, self.weight)


def discover(
    matrix: Floats, errors: Errors, typical: Floats, numbers: Sequence[int], levels: dict[int, int]
) -> list[Derived]:
    """Return features to append. ``typical`` holds rows drawn without regard to their labels.

    ``numbers`` are the numeric columns, most useful first, and ``levels`` sizes the categories.
    """
    budget = int(_CELLS / len(matrix))
    numbers = [j for j in numbers if len(np.unique(matrix[:, j])) >= _FEWEST_DISTINCT]
    numbers = numbers[: int(np.sqrt(budget))]
    positive = {j for j in numbers if not (typical[:, j] <= 0).any()}
    pairs = [
        Derived("log_ratio" if positive.issuperset(pair) else "ratio", pair)
        for pair in combinations(numbers, 2)
    ]
    pairs += [Derived("difference", pair) for pair in combinations(numbers, 2)]
    found, errors = _select(pairs, matrix, errors)

    width, deriver = matrix.shape[1], Deriver.pack(found)
    matrix, typical = deriver.extend(matrix), deriver.extend(typical)
    categories = {j: count for j, count in levels.items() if count >= _FEWEST_LEVELS}
    measures = [*range(width, width + len(found)), *numbers]
    typical = typical[:: 1 + len(typical) // 30_000]
    departures = [
        Derived(
            "deviation", (c, j), level_medians(level_indices(typical[:, c], n), n, typical[:, j])
        )
        for j in measures[: budget // (20 * len(categories) + 1)]
        for c, n in categories.items()
    ]
    return found + _select(departures, matrix, errors)[0]


def _select(
    candidates: list[Derived], matrix: Floats, errors: Errors
) -> tuple[list[Derived], Errors]:
    from scipy.special import chdtri

    def bins(feature: Derived) -> Ints:
        alone = Derived(feature.operation, (0, 1), feature.table)
        values = Deriver.pack([alone]).extend(matrix[:, list(feature.operands)])[:, -1]
        ordered = np.sort(values[:: 1 + len(values) // 2000])
        ordered = ordered[~np.isnan(ordered)]
        edges = ordered[(_BIN_EDGES * len(ordered)).astype(int)] if len(ordered) else ordered
        return np.searchsorted(np.append(edges, np.inf), values)

    chance = chdtri(len(_BIN_EDGES) + 2, _FALSE_DISCOVERY / max(len(candidates), 1))
    bar = max(chance, _LEAST_GAIN * errors.deviance)
    ranked = sorted(candidates, key=lambda feature: -errors.explained_by(bins(feature)))
    shortlist = {feature: bins(feature) for feature in ranked[:_SHORTLIST]}
    kept: list[Derived] = []
    while shortlist and len(kept) < _MOST_KEPT:
        gains = {feature: errors.explained_by(each) for feature, each in shortlist.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] < bar:
            break
        kept.append(best)
        errors = errors.after(shortlist.pop(best))
    return kept, errors
