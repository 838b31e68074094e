"""The model of one bag, which is a sum of components, and the ensemble that averages several."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import fallback_of, kernel
from rarecast._model.component import Component

MAX_BAGS = 10_000  # the most that a model file holds
CHUNK_ROWS = 8192  # rows whose features stay in cache from one bag model to the next
_CREDITED_ROWS, _CREDITED_CELLS = 1024, 2**21  # limits on a chunk's effects, of all the bag models
SATURATED = 700.0  # exp(-x) is still above 0


class BagModel(Struct, frozen=True, eq=False, dict=True):
    """The model that was fitted on one bag. Its log-odds are an intercept plus its components."""

    intercept: float
    components: tuple[Component, ...] = ()

    @cached_property
    def base(self) -> float:
        """The part of the log-odds that is credited to no feature."""
        return self.intercept + sum(component.base for component in self.components)

    def log_odds(self, columns: Floats) -> Floats:
        """Score an array of features by rows."""
        total = np.zeros(columns.shape[1])
        for component in self.components:
            component.score(columns, total)
        return total + self.intercept

    def credit(self, columns: Floats, effects: Floats, *, exact: bool = False) -> Floats:
        """Return the log-odds, and add each feature's effect in each row to ``effects``."""
        total = np.zeros(columns.shape[1])
        for component in self.components:
            (component.credit_exactly if exact else component.credit)(columns, total, effects)
        return total + self.intercept

    def renumbered(self, new_index: Ints) -> "BagModel":
        """Return the model for a matrix in which feature ``j`` is at ``new_index[j]``."""
        return BagModel(
            self.intercept, tuple(component.renumbered(new_index) for component in self.components)
        )


def weighted_sum(
    models: Sequence[BagModel], weights: Sequence[float], intercept: float
) -> BagModel:
    """Return one model whose log-odds are a weighted sum of the models', plus an intercept."""
    weighted = list(zip(models, weights, strict=True))
    by_kind: dict[type[Component], list[Component]] = defaultdict(list)
    for model, weight in weighted:
        for component in model.components:
            by_kind[type(component)].append(component.rescaled(weight))
    return BagModel(
        float(intercept + sum(weight * model.intercept for model, weight in weighted)),
        tuple(merged for kind, alike in by_kind.items() for merged in kind.merged(alike)),
    )


class Ensemble(Struct, frozen=True, eq=False):
    """Bag models whose probabilities are averaged. Scoring is serial, and threads may share it."""

    models: tuple[BagModel, ...]

    @property
    def components(self) -> list[Component]:
        """The components of all the bag models."""
        return [component for model in self.models for component in model.components]

    @property
    def can_credit(self) -> bool:
        """Whether `contributions` is available."""
        return all(component.can_credit for component in self.components)

    def log_odds(self, matrix: Floats) -> Floats:
        """Return the log-odds of each row, which do not depend on the other rows."""
        result = np.empty(len(matrix))
        for rows, columns in _chunks(matrix, CHUNK_ROWS):
            result[rows] = _combine([model.log_odds(columns) for model in self.models])
        return result

    def contributions(
        self, matrix: Floats, *, exact: bool = False, scores: Floats | None = None
    ) -> tuple[float, Floats]:
        """Return a base, and effects (rows by features) that add up with it to the log-odds.

        Averaging probabilities is not linear in the log-odds, so each bag model's effects are
        multiplied by the sigmoid's mean slope between its base and its score. The effects of trees
        are Shapley values if ``exact``, or else Saabas's quicker approximation. The log-odds are
        found on the way, and written to ``scores``.
        """
        bases = [np.array([model.base]) for model in self.models]
        base = _combine(bases)
        effects = np.zeros(matrix.shape[::-1])
        bags, scores = len(self.models), np.empty(len(matrix)) if scores is None else scores
        size = min(_CREDITED_ROWS, max(1, _CREDITED_CELLS // (bags * len(effects))))
        for rows, columns in _chunks(matrix, size):
            by_bag = np.zeros((bags, *columns.shape))
            pairs = zip(self.models, by_bag, strict=True)
            bag_log_odds = [
                model.credit(columns, bag_effects, exact=exact) for model, bag_effects in pairs
            ]
            scores[rows] = _combine(bag_log_odds)
            if bags > 1:
                slopes = _log_slope(np.array(bag_log_odds), np.array(bases))
                by_bag *= (np.exp(slopes - _log_slope(scores[rows], base)) / bags)[:, None]
            for bag_effects in by_bag:
                effects[:, rows] += bag_effects
        return float(base[0]), effects.T


def _chunks(matrix: Floats, size: int) -> Iterator[tuple[slice, Floats]]:
    """Yield chunks of rows, features first, in the one layout that the kernels are compiled for."""
    for start in range(0, len(matrix), size):
        rows = slice(start, start + size)
        yield rows, np.require(matrix[rows].T, np.float64, ["C", "W", "A", "E"])


def _combine(log_odds: list[Floats]) -> Floats:
    return log_odds[0] if len(log_odds) == 1 else _logit_of_mean(np.array(log_odds))


@kernel
def _logit_of_mean(log_odds: Floats) -> Floats:
    # Summing both tails keeps full precision near 1 as well as near 0.
    result = np.empty(log_odds.shape[1])
    for row in range(len(result)):
        event = non_event = 0.0
        for bag in range(len(log_odds)):
            odds = np.exp(min(max(log_odds[bag, row], -SATURATED), SATURATED))
            event += odds / (1 + odds)
            non_event += 1 / (1 + odds)
        result[row] = np.log(event / non_event)
    return result


@fallback_of(_logit_of_mean)
def _logit_of_mean_in_numpy(log_odds: Floats) -> Floats:
    event, non_event = np.zeros((2, log_odds.shape[1]))
    for bag in log_odds.clip(-SATURATED, SATURATED):
        # The C library's functions, as in a kernel. NumPy's own can differ in the last bit.
        odds = np.array([*map(math.exp, bag.tolist())])
        event += odds / (1 + odds)
        non_event += 1 / (1 + odds)
    return np.array([*map(math.log, (event / non_event).tolist())])


def _log_slope(a: Floats, b: Floats) -> Floats:
    """Return the log of the sigmoid's mean slope between two log-odds, also where they meet."""
    high, low = np.maximum(a, b), np.minimum(a, b)
    gap = np.maximum(high - low, 1e-300)
    return np.asarray(np.log(-np.expm1(-gap) / gap) - np.logaddexp(0, -high) - np.logaddexp(0, low))
