"""The range of a numeric input in training, by which scoring sees a changed unit or a new code."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats, Ints

Bounds = tuple[float | None, float | None]  # None where a side is open

# What people write for "no value".
_NINES = (9, 99, 999, 9_999, 99_999, 999_999, 9_999_999, 99_999_999, 99.9, 999.9, 9999.9, 9999.99)
CODES = frozenset({0, -1, *_NINES, *(-code for code in _NINES)})

_MIN_VALUES = 100
_TAIL = 0.01
_BLOCKS = 8
# A column wanders if blocks of consecutive rows explain this share of the variance of its ranks.
_WANDERING = 0.1
_TRENDING = 0.7  # the correlation of a wandering column's blocks with their order
_NARROW, _AWAY_FROM_ZERO = 4, 10  # the most by which the largest value exceeds the least
_COMPACT = 3  # the whole range, over that between the first and last percentile
_MIN_UNUSUAL, _MIN_DISTANT = 0.5, 0.1  # shares of the rows to score
_COUNTED_ROWS = 256


class Range(Struct, frozen=True):
    """Limits on one input's values. They are rounded outward, so none is a row's own value."""

    usual: Bounds = (None, None)  # most rows of a table lie within these
    near: Bounds = (None, None)  # nearly all do
    readings: Bounds = (None, None)  # beyond these, one of the `CODES` is no reading
    possible: Bounds = (None, None)  # beyond these, no value is
    has_zeros: bool = False  # if so, `usual` is about the other values, as no unit changes a zero


def range_of(values: Floats, event: Bools, orders: Sequence[Floats | Ints]) -> Range | None:
    """Measure a column's range. ``orders`` holds the rows' positions, and their times if known.

    A column that moves along the table will go on moving, so its limits are wider, or open.
    """
    is_known = np.isfinite(values)
    if is_known.sum() < _MIN_VALUES or np.abs(known := values[is_known]).max() > 1e100:
        return None
    known, event = known + 0.0, event[is_known]
    low, high = float(known.min()), float(known.max())
    # The rows that a model flags look like its events, and must pass when they are scored alone.
    classes = [known[rows & (known != 0)] for rows in (event, ~event)]
    tails = [np.quantile(each, [_TAIL, 1 - _TAIL]) for each in classes if len(each)]
    if not tails:
        return None
    tail_low, tail_high = min(tail[0] for tail in tails), max(tail[1] for tail in tails)
    span = high - low
    near = np.array([low - max(span, abs(low)) / 2, high + max(span, abs(high)) / 2])
    drifts = [_drift(known[np.argsort(order[is_known], kind="stable")]) for order in orders]
    is_open = np.array([-np.inf in values, np.inf in values])
    if any(drift is not None for drift in drifts):
        trends = [drift for drift in drifts if drift is not None]
        is_open |= [min(trends) < -_TRENDING, max(trends) > _TRENDING]
        readings = np.array([low - 10 * span, high + 10 * span])
        return Range(near=_bounds(near, is_open), readings=_bounds(readings))
    usual = np.array([tail_low, tail_high])
    usual += 0.02 * np.abs(usual) * [-1, 1]  # next year is no new unit
    bulk_low, bulk_high = tails[-1]
    readings = np.array([low - 4 * (bulk_low - low), high + 4 * (high - bulk_high)])
    readings += np.array([-span, span]) / 5
    # A column that has had far outliers will have more.
    is_compact = span <= _COMPACT * (bulk_high - bulk_low)
    if low >= 0:
        readings[0] = low / 2 if is_compact and low * _AWAY_FROM_ZERO > high else -0.5
    is_narrow = is_compact and low * _NARROW > high > 0
    return Range(
        _bounds(usual, is_open),
        _bounds(near, is_open),
        _bounds(readings),
        _bounds(np.array([low / 2, 2 * high]), is_open | (not is_narrow)),
        has_zeros=low <= 0 <= high,
    )


def _drift(ordered: Floats) -> float | None:
    """Return the correlation of a column with its order, or None if the column does not wander."""
    _, inverse, counts = np.unique(ordered, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[inverse]
    means = np.array([block.mean() for block in np.array_split(ranks, _BLOCKS)])
    if means.var() <= (_WANDERING + 3 * _BLOCKS / len(ranks)) * ranks.var():
        return None
    return float(np.corrcoef(means, np.arange(_BLOCKS))[0, 1])


def _bounds(limits: Floats, is_open: Bools | tuple[bool, bool] = (False, False)) -> Bounds:
    """Round two limits outward, to a hundredth or so of the distance between them."""
    step = 10 ** np.floor(np.log10(max(limits[1] - limits[0], 1e-100)) - 2)
    low, high = (
        float(f"{rounded(limit / step) * step:.15g}")
        for rounded, limit in zip((np.floor, np.ceil), limits, strict=True)
    )
    return None if is_open[0] else low, None if is_open[1] else high


class Ranges:
    """The ranges of all a model's inputs, as arrays that test a matrix at once."""

    def __init__(self, ranges: Sequence[Range | None]) -> None:
        def sides(name: str) -> Floats:
            limits = np.array([getattr(each or Range(), name) for each in ranges], np.float64)
            return np.where(np.isnan(limits), [-np.inf, np.inf], limits).T

        self._usual, self._near, self._readings, self._possible = map(
            sides, ("usual", "near", "readings", "possible")
        )
        self._has_zeros = np.array([bool(each and each.has_zeros) for each in ranges])
        self._low = np.maximum(self._readings[0], self._possible[0])
        self._high = np.minimum(self._readings[1], self._possible[1])
        # For each input: the values that `no_readings` surely passes. One record is tested by them.
        self.safe: list[tuple[float, float]] = [
            *zip(self._low.tolist(), self._high.tolist(), strict=True)
        ]

    def no_readings(self, inputs: Floats) -> dict[int, Bools]:
        """Mark, for each input that has any, the cells that are new codes or are impossible."""
        is_suspect = (inputs < self._low) | (inputs > self._high)
        found = {}
        for j in np.flatnonzero(is_suspect.any(axis=0)).tolist() if is_suspect.any() else ():
            values = inputs[:, j]
            is_code = _outside(values, self._readings[:, j]) & np.isin(values, list(CODES))
            if (cells := is_code | _outside(values, self._possible[:, j])).any():
                found[j] = cells
        return found

    def shifted(self, inputs: Floats) -> dict[int, int]:
        """Count the unusual cells of each input in which most are unusual, or many are distant."""
        some = inputs[:: 1 + len(inputs) // _COUNTED_ROWS]
        is_filled = ~np.isnan(some)
        is_counted = is_filled & ~(self._has_zeros & (some == 0))
        unusual = (_outside(some, self._usual) & is_counted).sum(axis=0)
        is_shifted = unusual > _MIN_UNUSUAL * is_counted.sum(axis=0)
        is_shifted |= _outside(some, self._near).sum(axis=0) > _MIN_DISTANT * is_filled.sum(axis=0)
        counts = {}
        for j in np.flatnonzero(is_shifted).tolist():
            values = inputs[inputs[:, j] != 0, j] if self._has_zeros[j] else inputs[:, j]
            counts[j] = int(_outside(values, self.usual(j)).sum())
        return counts

    def usual(self, index: int) -> Floats:
        """Return the limits beyond which `shifted` counts an input's cells."""
        usual = self._usual[:, index]
        return np.where(np.isfinite(usual), usual, self._near[:, index])


def _outside(values: Floats, limits: Floats) -> Bools:
    return np.asarray((values < limits[0]) | (values > limits[1]))
