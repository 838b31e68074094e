"""Bags of trees and terms, and the log-odds that they give together."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Floats
from rarecast._core.jit import kernel
from rarecast._model.additive import Adder, Curve, Levels
from rarecast._model.trees.arrays import Forest
from rarecast._model.trees.traversal import Walker
from rarecast._model.trees.vectorized import Replayer, suits_replay

_CHUNK = 8192  # rows whose features stay in cache from one bag to the next
_FEW_ROWS = 5  # below this, a walk is quicker than a replay
_SATURATED = 700.0  # exp(-x) is still above 0


class BagModel(Struct, frozen=True, eq=False):
    """One model, whose log-odds are the sum of its pieces."""

    intercept: float
    forest: Forest | None = None
    terms: tuple[Curve | Levels, ...] = ()


class Ensemble(Struct, frozen=True, eq=False):
    """Bags whose probabilities are averaged."""

    bags: tuple[BagModel, ...]

    def scorer(self) -> "Scorer":
        """Return what scores rows with these bags."""
        return Scorer(self)


class Scorer:
    """An ensemble prepared for scoring. It is serial, and any number of threads may share it."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._bags = [_BagScorer(bag) for bag in ensemble.bags]

    def log_odds(self, matrix: Floats) -> Floats:
        """Return the log-odds of each row, which do not depend on the other rows."""
        result = np.empty(len(matrix))
        for rows, columns in _chunks(matrix):
            result[rows] = _combine([bag.log_odds(columns) for bag in self._bags])
        return result

    def contributions(self, matrix: Floats) -> tuple[float, Floats]:
        """Return a base, and effects (rows by features) that add up with it to the log-odds.

        In a tree, each split's feature gets the change in the expected output. The average of the
        bags is not linear, so each bag's effects are rescaled by the slope that it met on the way.
        """
        bases = [np.array([bag.base]) for bag in self._bags]
        base = _combine(bases)
        effects = np.zeros(matrix.shape[::-1])
        for rows, columns in _chunks(matrix):
            own = [bag.log_odds(columns) for bag in self._bags]
            overall = _log_slope(_combine(own), base)
            for bag, log_odds, own_base in zip(self._bags, own, bases, strict=True):
                share = np.exp(_log_slope(log_odds, own_base) - overall) / len(own)
                effects[:, rows] += share * bag.effects(columns)
        return float(base[0]), effects.T


class _BagScorer:
    """Prepares each way of scoring when it is first needed; a race would only repeat the work."""

    def __init__(self, bag: BagModel) -> None:
        self._intercept, self._forest = bag.intercept, bag.forest
        self._terms = [Adder(bag.terms)] if bag.terms else []

    @cached_property
    def _for_few(self) -> list[Walker | Adder]:
        return [*([] if self._forest is None else [Walker(self._forest)]), *self._terms]

    @cached_property
    def _for_many(self) -> list[Replayer | Walker | Adder]:
        if self._forest is not None and suits_replay(self._forest):
            return [Replayer(self._forest), *self._terms]
        return [*self._for_few]

    @cached_property
    def base(self) -> float:
        return self._intercept + sum(piece.base for piece in self._for_few)

    def log_odds(self, columns: Floats) -> Floats:
        total = np.zeros(columns.shape[1])
        for piece in self._for_few if len(total) < _FEW_ROWS else self._for_many:
            piece.add(columns, total)
        return total + self._intercept

    def effects(self, columns: Floats) -> Floats:
        effects = np.zeros_like(columns)
        for piece in self._for_few:
            piece.credit(columns, effects)
        return effects


def _chunks(matrix: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of rows, features first, in the one layout that the kernels are compiled for."""
    for start in range(0, len(matrix), _CHUNK):
        rows = slice(start, start + _CHUNK)
        yield rows, np.array(matrix[rows].T, np.float64, order="C")


def _combine(log_odds: list[Floats]) -> Floats:
    return log_odds[0] if len(log_odds) == 1 else _logit_of_mean(np.array(log_odds))


@kernel
def _logit_of_mean(log_odds: Floats) -> Floats:
    # Summing both tails keeps full precision near 1 as well as near 0.
    result = np.empty(log_odds.shape[1])
    for row in range(len(result)):
        event = non_event = 0.0
        for bag in range(len(log_odds)):
            odds = np.exp(min(max(log_odds[bag, row], -_SATURATED), _SATURATED))
            event += odds / (1 + odds)
            non_event += 1 / (1 + odds)
        result[row] = np.log(event / non_event)
    return result


def _log_slope(a: Floats, b: Floats) -> Floats:
    """Return the log of the sigmoid's mean slope between two log-odds, also where they meet."""
    high, low = np.maximum(a, b), np.minimum(a, b)
    gap = np.maximum(high - low, 1e-300)
    return np.asarray(np.log(-np.expm1(-gap) / gap) - np.logaddexp(0, -high) - np.logaddexp(0, low))
