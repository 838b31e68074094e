"""Binary search for many values at once."""

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats
from rarecast._core.jit import kernel

Ranks = NDArray[np.uint32]


@kernel
def count_below(edges: Floats, values: Floats, ranks: Ranks) -> None:
    """Set each value's rank to the number of the sorted edges below it; 0 for NaN.

    Each step is applied to all the values in turn, so the loads are independent and branch-free.
    """
    ranks[: len(values)] = 0
    remaining = len(edges)
    while remaining:
        step = np.uint32(remaining - remaining // 2)
        probes = edges[step - 1 :]
        for row in range(len(values)):
            ranks[row] += step * np.uint32(probes[ranks[row]] < values[row])
        remaining //= 2
