"""The basis of a readable shape: a finely bent curve, with special codes kept apart from it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from rarecast._core.arrays import Floats
from rarecast._features.special_values import special_values
from rarecast._learners.linear.basis import CoefficientKind, ColumnBasis, knot_values
from rarecast._model.additive import Curve

_TAIL = 0.001  # the share of the rows beyond each outermost knot
_SMOOTH_WAVES = 4
_DECAY = 1.25
_WIDTH = 1e-9  # the width of a special value's step, relative to the value's size
_LARGEST_SINGLE = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Knots:
    """Where a number's shape may bend, and the values that have an effect of their own."""

    ordinary: Floats
    scores: Floats  # the normal scores of the ordinary knots, on which the shape is smooth
    special: Floats
    reach: Floats  # two rows: the least and the largest number that stand for each special value

    @classmethod
    def of(cls, x: Floats, count: int, is_monotone: bool) -> "Knots | None":
        """Choose about ``count`` knots, crowded towards the ends, where risk changes fastest."""
        ordered = knot_values(x)
        if not len(ordered):
            return None
        special = special_values(ordered, is_monotone)
        rest = ordered[~np.isin(ordered, special)]
        reach = -ndtri(_TAIL)
        shares = ndtr(np.sinh(np.linspace(-1, 1, count) * np.arcsinh(reach)))
        knots = np.unique(np.quantile(rest, shares, method="nearest"))
        rank = (rest.searchsorted(knots) + rest.searchsorted(knots, "right")) / (2 * len(rest))
        return cls(knots, ndtri(rank.clip(_TAIL, 1 - _TAIL)), special, _reach(special, ordered))


def _reach(special: Floats, ordered: Floats) -> Floats:
    """Return the span of each value's copies through float32, such as 0.1 and 0.10000000149.

    A value stands for itself alone if the span would take in another of the column's values.
    """
    single = special.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE).astype(np.float32)
    copies = np.array([special, single, single.astype(str).astype(np.float64)])
    low, high = copies.min(axis=0), copies.max(axis=0)
    first, last = (
        ordered[ordered.searchsorted(low)],
        ordered[ordered.searchsorted(high, "right") - 1],
    )
    is_rounded = high - low <= 2 * np.finfo(np.float32).eps * np.abs(special)
    return np.where((first == last) & is_rounded, [low, high], special)


def shape_basis(feature: int, x: Floats, knots: Knots, is_monotone: bool) -> ColumnBasis:
    """Return a basis with a value for each knot, then for each special value, then for missing."""
    ordinary, special = knots.ordinary, knots.special
    count, size = len(ordinary), len(ordinary) + len(special) + 1
    missing, is_special = np.isnan(x), np.isin(x, special)
    position = np.interp(np.where(missing, ordinary[0], x), ordinary, np.arange(count))
    below, above_share = position.astype(np.int64), position % 1
    is_off_curve = missing | is_special
    below[is_off_curve] = (
        np.where(missing, size - 1, count + special.searchsorted(x))[is_off_curve] - 1
    )
    above_share[is_off_curve] = 1
    indices = np.column_stack([below, below + 1])
    amounts = np.column_stack([1 - above_share, above_share])

    usage = np.bincount(indices.ravel(), amounts.ravel(), size)[:count]
    functions = _smooth_functions(knots.scores, usage / (usage.sum() or 1))
    expand = np.zeros((size, functions.shape[1] + len(special) + 1))
    expand[:count, : functions.shape[1]] = functions
    # A special value is shrunk towards the curve beside it.
    for column, function in enumerate(functions.T):
        expand[count:-1, column] = np.interp(special, ordinary, function)
    expand[count:, functions.shape[1] :] = np.eye(len(special) + 1)
    waves = functions.shape[1] - 1
    is_outside = (special < ordinary[0]) | (special > ordinary[-1])
    kinds = [
        CoefficientKind.TREND,
        *[CoefficientKind.BEND] * min(waves, _SMOOTH_WAVES),
        *[CoefficientKind.DETAIL] * (waves - _SMOOTH_WAVES),
        *(CoefficientKind.CODE if outside else CoefficientKind.SPIKE for outside in is_outside),
        CoefficientKind.MISSING,
    ]
    order = np.argsort(np.append(ordinary, special))
    return ColumnBasis(
        feature,
        indices,
        amounts,
        expand,
        kinds,
        lambda values: _curve(feature, knots, values, is_monotone),
        np.diff(np.eye(size)[order], axis=0),
    )


def _smooth_functions(scores: Floats, usage: Floats) -> Floats:
    """Return a trend, and waves that are smaller as they get shorter; each has a mean of 0."""
    waves = np.arange(1, len(scores) - 1)
    along = np.linspace(0, 1, len(scores))
    spread = np.sqrt(usage @ (scores - usage @ scores) ** 2) or 1
    functions = np.column_stack(
        [scores / spread, np.sin(np.pi * np.outer(along, waves)) / waves**_DECAY]
    )
    return np.asarray(functions - usage @ functions)


def _curve(feature: int, knots: Knots, values: Floats, is_monotone: bool) -> Curve:
    """Give each special value a step, between knots that return to the curve or lead to it."""
    ordinary, special, count = knots.ordinary, knots.special, len(knots.ordinary)
    width = _WIDTH * np.maximum(np.abs(special), np.abs(np.diff(ordinary)).min(initial=1))
    low, high = knots.reach
    sides = np.concatenate([low - width, high + width])
    if is_monotone:  # only the side that faces the curve, from its nearest special value
        sides = np.concatenate(
            [
                (high + width)[special < ordinary[0]][-1:],
                (low - width)[special > ordinary[-1]][:1],
            ]
        )
    places = np.concatenate([ordinary, special, low, high, sides])
    of_special = np.tile(values[count:-1], 3)
    effects = np.concatenate(
        [values[:count], of_special, np.interp(sides, ordinary, values[:count])]
    )
    places, first = np.unique(places, return_index=True)
    return Curve(feature, places, effects[first], float(values[-1]))
