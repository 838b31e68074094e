"""The basis functions of each column in a logistic model. Most of them are zero in any one row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from rarecast._core.arrays import Floats, Ints
from rarecast._model.additive import Curve, Levels

# Knots crowd towards the ends, where the risk often changes fastest.
_KNOT_QUANTILES = (0.002, 0.02, 0.07, 0.15, 0.27, 0.42, 0.58, 0.73, 0.85, 0.93, 0.98, 0.998)
_MAX_BENDS = 6
_OUTLIER_SPANS = 20  # an outlier is this many spans beyond the central 98% of the rows
_MIN_VALUES_FOR_OUTLIERS = 10
_MAX_MAGNITUDE = 1e305  # so that no span overflows
_MIN_MAGNITUDE = 1e-250  # so that no gradient does


class CoefficientKind(IntEnum):
    """What a coefficient describes. Coefficients of one kind are alike in size."""

    TREND = 0
    BEND = 1
    LEVEL = 2
    MISSING = 3
    DETAIL = 4  # a short bend
    CODE = 5  # a special value beyond the others
    SPIKE = 6  # and one among them


@dataclass(frozen=True)
class ColumnBasis:
    """One column's part of the design.

    A row's effect is ``sum(amounts * values[indices])``, with ``values = expand @ coefficients``.
    """

    feature: int
    indices: Ints
    amounts: Floats
    expand: Floats
    kinds: list[CoefficientKind]  # for each coefficient
    term: Callable[[Floats], Curve | Levels]  # from the values
    rises: Floats | None = None  # times the values: a number's steps in effect as it grows


def level_basis(feature: int, codes: Floats, levels: int) -> ColumnBasis:
    """One coefficient for each level. A level that training never saw has no effect."""
    known = ~np.isnan(codes)
    return ColumnBasis(
        feature,
        np.where(known, codes, 0).astype(np.int64)[:, None],
        known.astype(np.float64)[:, None],
        np.eye(levels),
        [CoefficientKind.LEVEL] * levels,
        lambda values: Levels(feature, values, 0.0),
    )


def line_basis(feature: int, x: Floats) -> ColumnBasis | None:
    """Standardise a number, and give missing values a coefficient of their own."""
    known, ordered = ~np.isnan(x), knot_values(x)
    if not len(ordered):
        return None
    ends = _clip_range(ordered)
    size = np.abs(ends).max() or 1.0  # squares of the raw values could overflow
    scaled = x.clip(ends[0], ends[-1]) / size
    mean, spread = np.mean(scaled[known]), np.std(scaled[known]) or np.inf
    amounts = np.where(known, (scaled - mean) / spread, 1.0)
    return ColumnBasis(
        feature,
        (~known).astype(np.int64)[:, None],
        amounts[:, None],
        np.eye(2),
        [CoefficientKind.TREND, CoefficientKind.MISSING],
        lambda values: Curve(
            feature, ends, values[0] * (ends / size - mean) / spread, float(values[1])
        ),
        np.eye(1, 2),
    )


def knot_values(x: Floats) -> Floats:
    """Return, sorted, the values from which knots are chosen.

    Huge and infinite ones fall beyond the last knot, unless the others do not vary.
    """
    values = np.sort(x[~np.isnan(x)])
    values[np.abs(values) < _MIN_MAGNITUDE] = 0
    moderate = values[np.abs(values) <= _MAX_MAGNITUDE]
    return (
        moderate
        if len(moderate) and np.ptp(moderate)
        else values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    )


def _clip_range(values: Floats) -> Floats:
    """Return where a linear term levels off: one whole range beyond the values, less outliers.

    Without this limit, one cell such as 999999999 would determine the slope, or the calibration if
    its row were held out.
    """
    median = values[len(values) // 2]
    others = values[values != median]  # or a column of nearly all zeros would have no span
    if len(others) >= _MIN_VALUES_FOR_OUTLIERS:
        tail = math.ceil(len(others) / 100)
        low, high = min(others[tail], median), max(others[-1 - tail], median)
        margin = _OUTLIER_SPANS * (high - low)
        values = values[(low - margin <= values) & (values <= high + margin)]
    return np.unique(values[[0, -1]] + np.ptp(values) * np.array([-1, 1]))


def curve_basis(feature: int, x: Floats) -> ColumnBasis | None:
    """Return a piecewise-linear basis: a trend in the rank, robust to heavy tails, and bends.

    Bends of higher frequency are scaled down, so that a ridge penalty on the coefficients favours
    smoothness.
    """
    known, ordered = ~np.isnan(x), knot_values(x)
    if not len(ordered):
        return None
    knots = np.unique(np.quantile(ordered, _KNOT_QUANTILES, method="nearest"))
    rank = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
    trend = ndtri(rank.clip(_KNOT_QUANTILES[0], _KNOT_QUANTILES[-1]))
    position = np.interp(np.where(known, x, knots[0]), knots, np.arange(len(knots)))
    below, above_share = position.astype(np.int64), position % 1
    indices = np.column_stack([below, below + 1])  # the index after the last knot is for missing
    indices[~known] = len(knots) - 1, len(knots)
    amounts = np.column_stack([1 - above_share, above_share])
    amounts[~known] = 0, 1

    usage = np.bincount(indices[known].ravel(), amounts[known].ravel())[: len(knots)] / known.sum()
    waves = np.arange(1, min(len(knots) - 2, _MAX_BENDS) + 1)
    along = (trend - trend[0]) / (np.ptp(trend) or 1)
    spread = np.sqrt(usage @ (trend - usage @ trend) ** 2) or 1
    functions = np.column_stack(
        [trend / spread, np.sin(np.pi * np.outer(along, waves)) / waves**1.5]
    )
    return ColumnBasis(
        feature,
        indices,
        amounts,
        block_diag(functions - usage @ functions, 1.0),
        [CoefficientKind.TREND, *[CoefficientKind.BEND] * len(waves), CoefficientKind.MISSING],
        lambda values: Curve(feature, knots, values[:-1], float(values[-1])),
        np.diff(np.eye(len(knots), len(knots) + 1), axis=0),
    )
