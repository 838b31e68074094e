"""The range of a numeric input in training, by which scoring sees a changed unit or a new code."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Bools, Floats, Ints

Bounds = tuple[float | None, float | None]  # None where a side is open

# What people and programs write for "no value".
_NINES = (
    *(10**digits - 1 for digits in range(1, 13)),
    *(99.9, 999.9, 9_999.9, 99_999.9, 999_999.9),
    *(999.99, 9_999.99, 99_999.99, 999_999.99, 9_999_999.99, 99_999_999.99),
)
_OF_SURVEYS = (777, 888, 997, 998, 7_777, 8_888, 9_997, 9_998, 77_777, 88_888, 99_998, 888_888)
_TYPE_LIMITS = (
    *(-128, 255, -32_768, -32_767, 32_767, 65_535),
    *(-(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1, -(2**63), 2**63, 2**64),
)
_OF_FLOATS = (1e20, 1e30, 9.969209968386869e36, 3.4028235e38)  # fills, and float32's largest
_SIGNED = [sign * code for code in (*_NINES, *_OF_SURVEYS, *_OF_FLOATS) for sign in (1, -1)]
_WRITTEN = np.array([0, -1, *_SIGNED, *_TYPE_LIMITS], np.float64)
# A float32 column holds the number nearest to a code. If that number is round, it may be a real
# amount, so it is not taken for a code.
_SINGLE = _WRITTEN.astype(np.float32).astype(np.float64)
CODES = frozenset([*_WRITTEN.tolist(), *_SINGLE[_SINGLE % 1000 != 0].tolist()])

_MIN_VALUES, _MEASURED_ROWS = 100, 5000
_TAIL = 0.01
_BLOCKS = 8
# A column wanders if blocks of consecutive rows explain this share of the variance of its ranks.
_WANDERING = 0.1
_TRENDING = 0.7  # the correlation of a wandering column's blocks with their order
_CUT_OFF = 0.02  # the share of the range beyond a percentile, where a trend was cut off
_NARROW, _AWAY_FROM_ZERO = 4, 10  # the most by which the largest value exceeds the least
_COMPACT = 3  # the whole range, over that between the first and last percentile
_MIN_UNUSUAL, _MIN_DISTANT = 0.5, 0.1  # shares of the rows to score
_PLAUSIBLE_DAYS = (-25_202.0, 47_482.0)  # from 1901 to 2100, counted from 1970
_LONG_EXPOSURE, _FAR_EXPOSURE = 5, 25  # as multiples of training's
_COUNTED_ROWS = 256
_INFINITE = 1e300  # some programs write the largest double in place of infinity
_MIN_ZEROED_ROWS = 200  # fewer rows may be made up, to try one column with the others at zero


class Range(Struct, frozen=True):
    """Limits on one input's values. They are rounded outward, so none is a row's own value."""

    usual: Bounds = (None, None)  # most rows of a table lie within these limits
    near: Bounds = (None, None)  # nearly all rows lie within these limits
    readings: Bounds = (None, None)  # beyond these limits, one of the `CODES` is not a real reading
    possible: Bounds = (None, None)  # beyond these limits, no value is a real reading
    has_zeros: bool = False  # if so, `usual` and `near` exempt zero, which no unit changes

    @property
    def new_codes(self) -> list[float]:
        """The codes that lie beyond the readings."""
        codes = np.array(sorted(CODES), np.float64)
        return [*map(float, codes[_outside(codes, _sides([self.readings])[:, 0])])]


class _Spread(NamedTuple):
    """Where a column's finite values lie."""

    low: float
    high: float
    least: float  # the same as `low`, but not zero where zeros are exempt
    bulk: Floats  # the first and last percentile of the non-events

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def tails(self) -> Floats:
        """The lengths of the two tails."""
        return np.array([self.bulk[0] - self.low, self.high - self.bulk[1]])

    @property
    def is_compact(self) -> bool:
        """Whether there are no far outliers. A column that has had outliers will have more."""
        return bool(self.span <= _COMPACT * np.ptp(self.bulk))

    def near(self, least_factor: float) -> Floats:
        """Return limits far beyond the values. A positive column also has a least size."""
        low = self.low - max(self.span, abs(self.low)) / 2
        low = max(low, self.least / least_factor) if self.least > 0 else low
        return np.array([low, self.high + max(self.span, abs(self.high)) / 2])


def range_of(
    values: Floats, event: Bools, orders: Sequence[Floats | Ints], is_percent: bool = False
) -> Range | None:
    """Measure a column's range. ``orders`` holds the rows' positions, and their times if known."""
    rows = np.flatnonzero(np.abs(values) < _INFINITE)
    known = values[rows]
    if len(known) < _MIN_VALUES or not 1e-100 < np.abs(known).max() < 1e100:
        return None
    has_zeros = bool(np.mean(known == 0) >= _TAIL)
    counted = rows[known != 0] if has_zeros else rows
    # The rows that a model flags look like its events, and must pass when they are scored alone.
    classes = [_thinned(counted[event[counted] == label]) for label in (True, False)]
    bulks = np.array([np.quantile(values[c], [_TAIL, 1 - _TAIL]) for c in classes if len(c)])
    spread = _Spread(known.min(), known.max(), values[counted].min(), bulks[-1])
    sampled = _thinned(rows)
    drifts = [
        _drift(values[sampled[np.argsort(order[sampled], kind="stable")]]) for order in orders
    ]
    if trends := [drift for drift in drifts if drift is not None]:
        limits = _moving_range(spread, trends)
    else:
        limits = _steady_range(spread, bulks, np.mean(known == spread.least))
    if is_percent and limits.possible[1] is None:
        limits = structs.replace(limits, possible=_bounds([-np.inf, max(1, 10 * spread.high)]))
    return structs.replace(limits, has_zeros=has_zeros)


def range_of_dates(days: Floats) -> Range:
    """Rule out the placeholders of databases, such as 9999-12-31, unless training had some."""
    first, last = _PLAUSIBLE_DAYS
    possible = None if (days < first).any() else first, None if (days > last).any() else last
    return Range(possible=possible, has_zeros=True)


def range_of_exposures(exposures: Floats) -> Range:
    """Allow exposures some times as long or as short as training's, but not another unit."""
    shortest, usual, longest = np.quantile(exposures[exposures > 0], [_TAIL, 0.5, 1])
    usual_limits = _bounds([min(shortest, usual / _FAR_EXPOSURE), _LONG_EXPOSURE * longest])
    far = _bounds([-np.inf, _FAR_EXPOSURE * longest])
    return Range(usual_limits, near=far, readings=far, has_zeros=True)


def _steady_range(spread: _Spread, bulks: Floats, least_share: float) -> Range:
    low, high = spread.low, spread.high
    usual = np.array([bulks[:, 0].min(), bulks[:, 1].max()])
    usual += np.array([-1 / 3 if usual[0] > 0 else -1 / 2, 1 / 2]) * np.abs(usual)
    if least_share >= _TAIL / 3:  # the rows that hold the least value may be scored alone
        usual[0] = min(usual[0], spread.least)
    readings = np.array([low, high]) + (4 * spread.tails + spread.span / 5) * [-1, 1]
    if low >= 0:
        readings[0] = low / 2 if spread.is_compact and low * _AWAY_FROM_ZERO > high else -0.5
    is_narrow = spread.is_compact and low * _NARROW > high > 0
    return Range(
        _bounds(usual),
        _bounds(spread.near(2)),
        _bounds(readings),
        _bounds([low / 2, 2 * high]) if is_narrow else (None, None),
    )


def _moving_range(spread: _Spread, trends: Sequence[float]) -> Range:
    """Return wider limits, for a column that moves along the table and will go on moving."""
    # A trend that ends in a thin tail has shown where the column ends.
    is_cut_off = (spread.tails <= _CUT_OFF * spread.span) & spread.is_compact
    goes_on = is_cut_off & [min(trends) < -_TRENDING, max(trends) > _TRENDING]
    is_size = spread.low >= 0 and not spread.is_compact
    readings = [-0.5 if is_size else spread.low - 10 * spread.span, spread.high + 10 * spread.span]
    near = _bounds(spread.near(10), goes_on)
    return Range(near=near, readings=_bounds(readings))


def _thinned(rows: Ints) -> Ints:
    return rows[:: 1 + len(rows) // _MEASURED_ROWS]


def _drift(ordered: Floats) -> float | None:
    """Return the correlation of a column with its order, or None if the column does not wander."""
    _, inverse, counts = np.unique(ordered, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[inverse]
    means = np.array([block.mean() for block in np.array_split(ranks, _BLOCKS)])
    if means.var() <= (_WANDERING + 3 * _BLOCKS / len(ranks)) * ranks.var():
        return None
    return float(np.corrcoef(means, np.arange(_BLOCKS))[0, 1])


def _bounds(limits: Iterable[float], is_open: Iterable[bool] = (False, False)) -> Bounds:
    """Round two limits outward, to three digits."""
    sides = zip(limits, is_open, (ROUND_FLOOR, ROUND_CEILING), strict=True)
    low, high = (
        None if is_none or np.isinf(x) else float(Context(3, way).create_decimal(f"{x:.12g}"))
        for x, is_none, way in sides
    )
    return low, high


def _sides(bounds: Sequence[Bounds]) -> Floats:
    """Return the lower limits and the upper ones, with infinity where they are open."""
    limits = np.array(bounds, np.float64)
    return np.where(np.isnan(limits), [-np.inf, np.inf], limits).T


class Ranges:
    """The ranges of all a model's inputs, as arrays that test a matrix at once."""

    def __init__(self, ranges: Sequence[Range | None]) -> None:
        known = [limits or Range() for limits in ranges]
        self._usual = _sides([limits.usual for limits in known])
        self._near = _sides([limits.near for limits in known])
        self._readings = _sides([limits.readings for limits in known])
        self._possible = _sides([limits.possible for limits in known])
        self._has_zeros = np.array([limits.has_zeros for limits in known])
        self.lacks_zeros = ~self._has_zeros & [limits is not None for limits in ranges]
        self._low = np.maximum(self._readings[0], self._possible[0])
        self._high = np.minimum(self._readings[1], self._possible[1])
        # For each input, the interval that `no_readings` surely passes: a quick test of one record.
        self.safe: list[tuple[float, float]] = [
            *zip(self._low.tolist(), self._high.tolist(), strict=True)
        ]

    def no_readings(self, inputs: Floats) -> dict[int, Bools]:
        """Mark, for each input that has any, the cells that are new codes or are impossible."""
        is_suspect = (inputs < self._low) | (inputs > self._high)
        cells_by_input = {}
        for j in np.flatnonzero(is_suspect.any(axis=0)).tolist() if is_suspect.any() else ():
            values = inputs[:, j]
            is_code = _outside(values, self._readings[:, j]) & np.isin(values, list(CODES))
            if (cells := is_code | _outside(values, self._possible[:, j])).any():
                cells_by_input[j] = cells
        return cells_by_input

    def shifted(self, inputs: Floats) -> dict[int, int]:
        """Count the odd cells of each shifted input.

        An input has shifted if most of its cells are unusual or zero, or many are distant.
        """
        sampled = inputs[:: 1 + len(inputs) // _COUNTED_ROWS]
        is_filled = ~np.isnan(sampled)
        is_zero = sampled == 0
        is_counted = is_filled & ~(self._has_zeros & is_zero)
        unusual = (_outside(sampled, self._usual) & is_counted).sum(axis=0)
        are_unusual = unusual > _MIN_UNUSUAL * is_counted.sum(axis=0)
        distant = (_outside(sampled, self._near) & is_counted).sum(axis=0)
        are_distant = distant > _MIN_DISTANT * is_filled.sum(axis=0)
        are_zeroed = self.lacks_zeros & (is_zero.sum(axis=0) > _MIN_UNUSUAL * len(sampled))
        are_zeroed &= len(inputs) >= _MIN_ZEROED_ROWS
        counts = {j: int((inputs[:, j] == 0).sum()) for j in np.flatnonzero(are_zeroed).tolist()}
        for j in np.flatnonzero(are_distant | are_unusual).tolist():
            values = inputs[inputs[:, j] != 0, j] if self._has_zeros[j] else inputs[:, j]
            outside = values[_outside(values, self.usual(j))]
            # One value in many rows, such as the day's rainfall, is one reading.
            if are_distant[j] or np.ptp(outside):
                counts[j] = max(len(outside), counts.get(j, 0))
        return counts

    def usual(self, index: int) -> Floats:
        """Return the limits beyond which `shifted` counts an input's cells."""
        (low, high), (near_low, near_high) = self._usual[:, index], self._near[:, index]
        return np.array([max(low, near_low), min(high, near_high)])


def _outside(values: Floats, limits: Floats) -> Bools:
    """Mark the values beyond two limits. Infinity is extreme in any unit, so it is not marked."""
    return np.asarray(((values < limits[0]) | (values > limits[1])) & (np.abs(values) < _INFINITE))
