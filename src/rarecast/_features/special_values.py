"""Numbers unlike their neighbours: codes such as 98 or -999, and point masses such as 0."""

import re
from itertools import product

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._features.ranges import CODES

_MIN_ROWS = 5
_MAX_CODES, _MIN_OTHERS = 4, 3  # the most codes at one end; the fewest other values
_GAP = 2.0  # times the span of the other values
_GAP_BESIDE_FLAG = 4.0  # the same multiple, where there are only two other values
_MAX_MASSES, _MASS_RATIO, _NEIGHBOURS = 6, 20, 5
_MIN_SHARE, _MIN_SHARE_AT_AN_END = 0.02, 0.005  # round amounts are small point masses


def special_values(ordered: Floats, is_monotone: bool = False) -> Floats:
    """Return the special values among sorted numbers, without looking at any label.

    A code repeats, and lies far beyond the other values. A point mass is far commoner than its
    neighbours. In a monotone column, only a point mass at an end counts: an inner one cannot differ
    from both sides.

    >>> counts = np.repeat([-999.0, 0, 1, 2, 3, 5, 96, 98], [7, 900, 200, 60, 20, 4, 3, 30])
    >>> special_values(counts).tolist()
    [-999.0, 96.0, 98.0]
    """
    values, counts = _runs(ordered)
    real = _without_codes(values, counts)
    masses = real.start + _point_masses(counts[real])
    if is_monotone:
        masses = masses[(masses == real.start) | (masses == real.stop - 1)]
    return np.sort(np.concatenate([values[: real.start], values[masses], values[real.stop :]]))


def missing_codes(ordered: Floats) -> tuple[float, ...]:
    """Return the codes among sorted numbers that surely mean no value, such as rows of nines.

    >>> missing_codes(np.repeat([-999.0, 0, 1, 2, 3, 500], [7, 900, 200, 60, 20, 9]))
    (-999.0,)
    """
    values, counts = _runs(ordered)
    codes = np.delete(values, _without_codes(values, counts)).tolist()
    usual = {code for code in CODES if abs(code) >= 99}
    return tuple(c for c in codes if c in usual or re.fullmatch(r"-?99+\.9*0?", str(c)))


def has_wide_gap(ordered: Floats) -> bool:
    """Say quickly whether sorted numbers may have codes: a gap near an end outspans the middle."""
    gaps = np.diff(ordered)
    gaps = gaps[gaps > 0]
    if len(gaps) < 2:
        return False
    widest = max(gaps[:_MAX_CODES].max(), gaps[-_MAX_CODES:].max())
    return bool(widest > max(gaps[_MAX_CODES:-_MAX_CODES].sum(), gaps.min()))


def codes_beside_flag(ordered: Floats) -> Floats:
    """Return the codes among sorted numbers that otherwise take just two values.

    >>> codes_beside_flag(np.repeat([1.0, 2, 7, 9], [400, 300, 2, 30])).tolist()
    [7.0, 9.0]
    """
    values, counts = _runs(ordered)
    real = _without_codes(values, counts, 2, _GAP_BESIDE_FLAG)
    return np.delete(values, real) if real.stop - real.start == 2 else values[:0]


def _runs(ordered: Floats) -> tuple[Floats, Ints]:
    """Return the distinct values and their counts, without sorting again."""
    starts = np.flatnonzero(np.append(len(ordered) > 0, ordered[1:] != ordered[:-1]))
    return ordered[starts], np.diff(starts, append=len(ordered))


def _without_codes(
    values: Floats, counts: Ints, min_others: int = _MIN_OTHERS, min_gap: float = _GAP
) -> slice:
    """Return the slice without the values at either end that a wide gap parts from the rest."""
    eighths = values / 8  # so that no span overflows
    for low, high in sorted(product(range(_MAX_CODES + 1), repeat=2), key=sum, reverse=True):
        end = len(values) - high
        if end - low < min_others:
            continue
        least = min_gap * (eighths[end - 1] - eighths[low])
        ends = [(eighths[low] - eighths[low - 1], counts[:low])] if low else []
        ends += [(eighths[end] - eighths[end - 1], counts[end:])] if high else []
        if all(gap > least and rows.max() >= _MIN_ROWS for gap, rows in ends):
            return slice(low, end)
    return slice(0, len(values))


def _point_masses(counts: Ints) -> Ints:
    masses = []
    repeated = np.flatnonzero(counts >= _MIN_ROWS)
    for index in repeated[np.argsort(-counts[repeated], kind="stable")[:_MAX_MASSES]].tolist():
        window = counts[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
        beside = np.sort(np.delete(window, min(index, _NEIGHBOURS)))
        share = _MIN_SHARE if 0 < index < len(counts) - 1 else _MIN_SHARE_AT_AN_END
        is_common = counts[index] >= share * counts.sum()
        if is_common and len(beside) >= _NEIGHBOURS and counts[index] > _MASS_RATIO * beside[-2]:
            masses.append(index)
    return np.array(masses, np.int64)
