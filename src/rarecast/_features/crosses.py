"""The search for feature crosses: pairs and triples of categories, each taken as one category.

A cross is kept if its cross-fitted event rate lowers the log loss of a logistic model that already
has the pilot's held-out log-odds, each category's own event rate, and the crosses kept so far.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.odds import sigmoid, total_log_loss
from rarecast._features.derivation import CROSS_RADIX, Derived, cross_keys
from rarecast._features.encodings import EncodingRows, sums_outside_folds
from rarecast._metrics.logistic import fit_logistic

Cross = tuple[int, ...]  # the categories' indices

_MAX_IN_PAIRS, _MAX_IN_TRIPLES = 12, 9  # categories
_MAX_KEPT = 16
_PRIOR_EVENTS = 0.5
_FALSE_DISCOVERY = 1e-3
_MIN_GAIN = 0.01  # the share of the loss that the best pair must save
_MIN_Z_OF_EACH = 2.0
_RIDGE = 1e-3


def find_crosses(
    rows: EncodingRows, log_odds: Floats, weight: Floats, levels: dict[int, int]
) -> list[Cross]:
    """Choose crosses by forward selection, or none unless some pair helps far beyond chance.

    ``levels`` has each category's number of levels, most useful category first. ``weight`` is the
    rows' weight in the loss, and ``log_odds`` are the pilot's.
    """
    from scipy.special import ndtri

    categories = [j for j, count in levels.items() if 1 < count < CROSS_RADIX][:_MAX_IN_PAIRS]
    pairs: list[Cross] = list(combinations(sorted(categories), 2))
    if not pairs:
        return []
    own_rates = _event_rates(rows, [(j,) for j in categories])
    model = _StepwiseModel(rows, weight, np.vstack([np.ones(len(weight)), log_odds, own_rates]))
    rates = _event_rates(rows, pairs)
    z = model.z_scores(rates)
    if z.max() < -ndtri(_FALSE_DISCOVERY / len(pairs)):
        return []
    if model.with_feature(rates[z.argmax()]).loss > (1 - _MIN_GAIN) * model.loss:
        return []

    best_first = dict.fromkeys(j for index in np.argsort(-z, kind="stable") for j in pairs[index])
    triples: list[Cross] = list(combinations(sorted(list(best_first)[:_MAX_IN_TRIPLES]), 3))
    candidates, rates = pairs + triples, np.vstack([rates, _event_rates(rows, triples)])
    kept: list[Cross] = []
    while len(kept) < _MAX_KEPT and (z := model.z_scores(rates)).max() >= _MIN_Z_OF_EACH:
        kept.append(candidates[z.argmax()])
        model = model.with_feature(rates[z.argmax()])
    return kept


def cross_feature(matrix: Floats, cross: Cross) -> Derived:
    """Return the category whose levels are the combinations in these rows."""
    return Derived("cross", cross, np.unique(cross_keys(matrix, cross)))


def _event_rates(rows: EncodingRows, crosses: Sequence[Cross]) -> Floats:
    """Return each cross's shrunken log relative risk from the other folds, as crosses by rows."""
    rates = np.empty((len(crosses), len(rows.event)))
    of_events = rows.weight * rows.event
    if_alike = rows.weight * of_events.sum() / rows.weight.sum()
    for index, cross in enumerate(crosses):
        keys, codes = np.unique(cross_keys(rows.matrix, cross), return_inverse=True)
        observed, expected = (
            sums_outside_folds(codes, len(keys), rows.folds, weight)[rows.folds, codes]
            for weight in (of_events, if_alike)
        )
        rates[index] = np.log((observed + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS))
    return rates


class _StepwiseModel:
    """A logistic model of some features, which are given as features by rows."""

    def __init__(self, rows: EncodingRows, weight: Floats, features: Floats) -> None:
        self._rows, self._weight, self._features = rows, weight, features
        log_odds = fit_logistic(features.T, rows.event, weight, ridge=_RIDGE) @ features
        self._probability = sigmoid(log_odds)
        self.loss = total_log_loss(log_odds, rows.event, weight)

    def with_feature(self, values: Floats) -> "_StepwiseModel":
        """Return the model refitted with one more feature."""
        return _StepwiseModel(self._rows, self._weight, np.vstack([self._features, values]))

    def z_scores(self, candidates: Floats) -> Floats:
        """Return the score test's statistic for adding each candidate with a positive slope."""
        p, features, weight = self._probability, self._features, self._weight
        curvature, residual = weight * p * (1 - p), weight * (self._rows.event - p)
        weighted = features * curvature
        information = weighted @ features.T + _RIDGE * np.eye(len(features))
        projections = np.linalg.solve(information, weighted @ candidates.T).T
        z = np.empty(len(candidates))
        for index, (values, projection) in enumerate(zip(candidates, projections, strict=True)):
            new = values - projection @ features
            by_unit = np.bincount(self._rows.units, residual * new)
            variance = max(by_unit @ by_unit, (weight * curvature) @ new**2)
            # Two rows of a level each enter the other's event rate, which doubles the variance.
            z[index] = by_unit.sum() / np.sqrt(2 * variance + 1)
        return z
