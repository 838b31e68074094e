"""Numbers that are not like their neighbours: codes such as 98 or -999, and heaps such as 0."""

import numpy as np

from rarecast._core.arrays import Floats, Ints

_MIN_ROWS = 5
_MAX_SPECIAL = 6
_MAX_CODES = 4  # at one end
_GAP = 2.0  # times the span of the values on the other side
_HEAP, _NEIGHBOURS = 20, 5
_MIN_SHARE, _MIN_SHARE_AT_AN_END = 0.02, 0.005  # round amounts are heaps too, but small ones


def special_values(ordered: Floats) -> Floats:
    """Return the special values among sorted numbers, without looking at any label.

    A code repeats, and lies far beyond the other values. A heap is far commoner than its
    neighbours.

    >>> counts = np.repeat([0.0, 1, 2, 3, 5, 96, 98], [900, 200, 60, 20, 4, 3, 30])
    >>> special_values(counts).tolist()
    [96.0, 98.0]
    """
    values, counts = np.unique(ordered, return_counts=True)
    codes = [*_codes(values, counts), *-_codes(-values[::-1], counts[::-1])]
    heaps = []
    for index in np.argsort(-counts, kind="stable")[:_MAX_SPECIAL].tolist():
        beside = np.delete(
            counts[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1], min(index, _NEIGHBOURS)
        )
        share = _MIN_SHARE if 0 < index < len(values) - 1 else _MIN_SHARE_AT_AN_END
        is_common = counts[index] >= max(_MIN_ROWS, share * len(ordered))
        if is_common and len(beside) >= _NEIGHBOURS and counts[index] > _HEAP * np.sort(beside)[-2]:
            heaps.append(values[index])
    return np.unique(np.array([*codes, *heaps], np.float64))


def _codes(values: Floats, counts: Ints) -> Floats:
    """Return the few highest values, if a wide gap parts them from at least three others."""
    for count in range(min(_MAX_CODES, len(values) - 3), 0, -1):
        gap, span = values[-count] - values[-count - 1], values[-count - 1] - values[0]
        if gap > _GAP * span and counts[-count:].max() >= _MIN_ROWS:
            return values[-count:]
    return values[:0]
