"""The basis functions of each column in a logistic model. Most of them are zero in any one row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import ndtri

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._features.special_values import codes_beside_flag, has_wide_gap, special_values
from rarecast._model.additive import Curve, Levels

# Knots crowd towards the ends, where the risk often changes fastest.
_KNOT_QUANTILES = np.array([2, 20, 70, 150, 270, 420, 580, 730, 850, 930, 980, 998]) / 1000
_MAX_BENDS = 6
_OUTLIER_SPANS = 20  # an outlier is this many spans beyond the central 98% of the rows
_MIN_VALUES_FOR_OUTLIERS = 10
_MAX_MAGNITUDE = 1e305  # so that no span overflows
_MIN_MAGNITUDE = 1e-250  # so that no gradient overflows


class CoefficientKind(IntEnum):
    """What a coefficient describes. Coefficients of one kind are alike in size."""

    TREND = 0
    BEND = 1
    LEVEL = 2
    MISSING = 3
    DETAIL = 4  # a short bend
    CODE = 5  # a special value beyond the others
    SPIKE = 6  # a special value among the others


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
    term: Callable[[Floats], Curve | Levels]  # builds the term from the values
    # Its product with the values gives the steps in a number's effect as it grows.
    rises: Floats | None = None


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


def line_basis(feature: int, x: Floats, is_monotone: bool = False) -> ColumnBasis | None:
    """Standardise a number. Missing values, and each special code, get their own coefficient."""
    known, ordered = ~np.isnan(x), knot_values(x)
    if not len(ordered):
        return None
    ends, codes = _ends_and_codes(ordered, is_monotone)
    if len(codes):
        return _line_with_codes(feature, x, ends, codes)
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


def _ends_and_codes(ordered: Floats, is_monotone: bool) -> tuple[Floats, Floats]:
    """Return where a line levels off, and the special values that lie beyond its ends."""
    special = ordered[:0]
    if has_wide_gap(ordered):
        special = special_values(ordered)
        special = special if len(special) else codes_beside_flag(ordered)
    if len(special):
        rest = ordered[~np.isin(ordered, special)]
        ends = _clip_range(rest)
        codes = special[(special < ends[0]) | (special > ends[-1])]
        if len(codes) and len(ends) == 2:
            if is_monotone:
                # A code's effect bounds the line, so beside a code the line ends with its rows.
                on_line = ordered[(ends[0] <= ordered) & (ordered <= ends[1])]
                has_code = [codes[0] < ends[0], codes[-1] > ends[1]]
                ends = np.where(has_code, on_line[[0, -1]], ends)
            return ends, codes
    return _clip_range(ordered), special[:0]


def _line_with_codes(feature: int, x: Floats, ends: Floats, codes: Floats) -> ColumnBasis:
    """Return a line through the ordinary values, joined to a knot at each code."""
    knots = np.sort(np.append(ends, codes))
    is_code, size = np.isin(knots, codes), np.abs(ends).max()
    scaled = x[(ends[0] <= x) & (x <= ends[1])] / size
    expand = np.zeros((len(knots) + 1, len(codes) + 2))
    expand[np.flatnonzero(~is_code), 0] = (ends / size - scaled.mean()) / (scaled.std() or np.inf)
    expand[np.append(is_code, True), 1:] = np.eye(len(codes) + 1)
    kinds = [CoefficientKind.TREND, *[CoefficientKind.CODE] * len(codes), CoefficientKind.MISSING]
    indices, amounts = _interpolation(np.ascontiguousarray(x), knots)
    return _on_knots(feature, knots, indices, amounts, expand, kinds)


@kernel
def _interpolation(x: Floats, knots: Floats) -> tuple[Ints, Floats]:
    """Return the two knots around each value, and their shares. Missing follows the last knot."""
    indices, amounts = np.empty((len(x), 2), np.int64), np.empty((len(x), 2))
    last = len(knots) - 1
    for row in range(len(x)):
        below, share = 0, 0.0
        for knot in range(1, len(knots)):
            below += knots[knot] <= x[row]
        if np.isnan(x[row]):
            below, share = last, 1.0
        elif below < last and x[row] > knots[below]:
            share = (x[row] - knots[below]) / (knots[below + 1] - knots[below])
        indices[row, 0], indices[row, 1] = below, below + 1
        amounts[row, 0], amounts[row, 1] = 1 - share, share
    return indices, amounts


def _on_knots(
    feature: int,
    knots: Floats,
    indices: Ints,
    amounts: Floats,
    expand: Floats,
    kinds: list[CoefficientKind],
) -> ColumnBasis:
    """Return a basis with a value for each knot, and then one for missing."""
    return ColumnBasis(
        feature,
        indices,
        amounts,
        expand,
        kinds,
        lambda values: Curve(feature, knots, values[:-1], float(values[-1])),
        np.diff(np.eye(len(knots), len(knots) + 1), axis=0),
    )


def knot_values(x: Floats) -> Floats:
    """Return, sorted, the values from which knots are chosen.

    Huge and infinite values fall beyond the last knot, unless the other values do not vary.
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
    ordered = knot_values(x)
    if not len(ordered):
        return None
    knots = np.unique(ordered[np.rint(_KNOT_QUANTILES * (len(ordered) - 1)).astype(np.int64)])
    rank = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
    trend = ndtri(rank.clip(_KNOT_QUANTILES[0], _KNOT_QUANTILES[-1]))
    indices, amounts = _interpolation(np.ascontiguousarray(x), knots)
    usage = np.bincount(indices.ravel(), amounts.ravel(), len(knots))[: len(knots)]
    usage = usage / usage.sum()
    waves = np.arange(1, min(len(knots) - 2, _MAX_BENDS) + 1)
    along = (trend - trend[0]) / (np.ptp(trend) or 1)
    spread = np.sqrt(usage @ (trend - usage @ trend) ** 2) or 1
    functions = np.column_stack(
        [trend / spread, np.sin(np.pi * np.outer(along, waves)) / waves**1.5]
    )
    expand = np.zeros((len(knots) + 1, len(waves) + 2))
    expand[:-1, :-1], expand[-1, -1] = functions - usage @ functions, 1
    kinds = [CoefficientKind.TREND, *[CoefficientKind.BEND] * len(waves), CoefficientKind.MISSING]
    return _on_knots(feature, knots, indices, amounts, expand, kinds)
