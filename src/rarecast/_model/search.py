"""Searching sorted edges for many values at once."""

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats
from rarecast._core.jit import kernel

Ranks = NDArray[np.uint32]

_FEW_EDGES = 32  # up to this many, comparing with every edge is quicker than a binary search


@kernel
def count_below(edges: Floats, values: Floats, ranks: Ranks) -> None:
    """Set each value's rank to the number of the sorted edges below it; 0 for NaN.

    Each step is applied to all the values in turn, so the loads are independent and branch-free.
    """
    ranks[: len(values)] = 0
    if len(edges) <= _FEW_EDGES:
        for first in range(0, len(edges), 4):
            a, b = edges[first], _edge(edges, first + 1)
            c, d = _edge(edges, first + 2), _edge(edges, first + 3)
            for row in range(len(values)):
                x = values[row]
                ranks[row] += np.uint32((a < x) + (b < x) + (c < x) + (d < x))
        return
    remaining = len(edges)
    while remaining:
        step = np.uint32(remaining - remaining // 2)
        probes = edges[step - 1 :]
        for row in range(len(values)):
            ranks[row] += step * np.uint32(probes[ranks[row]] < values[row])
        remaining //= 2


@kernel
def _edge(edges: Floats, index: int) -> float:
    return float(edges[index]) if index < len(edges) else np.inf
