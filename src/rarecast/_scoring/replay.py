"""Replaying each tree's growth on a block of rows: the quick way for many rows.

Each row has one byte, its leaf so far, and each split is the same branch-free update of every
row. That is more work than a walk, but the compiler does it for 32 or 64 rows an instruction.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._scoring.forest import Bytes, Forest, offsets
from rarecast._scoring.lanes import Recoding, Tests, answer_bytes, fill_lanes, plan_lanes

Leaves = NDArray[np.unsignedinteger[Any]]

_BLOCK = 2048  # rows whose lanes stay in the processor's cache
_VECTOR = 64
_MOST_LEAVES = 4096  # a replay's time grows with the leaves, a walk's with their logarithm
_MOST_ANSWER_BYTES = 2**27


def suits_replay(forest: Forest) -> bool:
    """Say whether replaying is quicker than walking, and modest in memory."""
    small_trees = forest.splits.max(initial=0) < _MOST_LEAVES
    return bool(small_trees) and answer_bytes(forest) <= _MOST_ANSWER_BYTES


class Replayer:
    """A forest with each split reduced to a test on one byte."""

    def __init__(self, forest: Forest) -> None:
        leaf_type = np.min_scalar_type(forest.splits.max(initial=0))
        # Trees go in fours. Those that fill the last four have one leaf, worth 0.
        spare = -forest.n_trees % 4
        self._plan = (
            *plan_lanes(forest),
            offsets(np.pad(forest.splits, (0, spare))),
            forest.parent.astype(leaf_type),
            np.pad(forest.value, (0, spare)),
        )

    def add(self, columns: Floats, total: Floats) -> None:
        """Add each row's leaf values to its total, in tree order."""
        _replay(*self._plan, columns, total)


@kernel
def _replay(
    recoding: Recoding,
    tests: Tests,
    starts: Ints,
    parent: Leaves,
    value: Floats,
    columns: Floats,
    total: Floats,
) -> None:
    # Whole vectors only: the bytes beyond the last row reach some leaf, which nothing reads.
    width = min(_BLOCK, -(-len(total) // _VECTOR) * _VECTOR)
    lanes = np.zeros((recoding.starts[-1, 0], width), np.uint8)
    leaves = np.empty((4, width), parent.dtype)
    for start in range(0, len(total), _BLOCK):
        stop = min(start + _BLOCK, len(total))
        fill_lanes(recoding, columns, start, stop, lanes)
        block = total[start:stop]
        for tree in range(0, len(starts) - 1, 4):
            for i in range(4):
                _grow(tests, parent, starts[tree + i], starts[tree + i + 1], lanes, leaves[i])
            a = value[starts[tree] + tree :]
            b = value[starts[tree + 1] + tree + 1 :]
            c = value[starts[tree + 2] + tree + 2 :]
            d = value[starts[tree + 3] + tree + 3 :]
            for row in range(len(block)):
                so_far = block[row] + a[leaves[0, row]] + b[leaves[1, row]]
                block[row] = so_far + c[leaves[2, row]] + d[leaves[3, row]]


@kernel
def _grow(tests: Tests, parent: Leaves, first: int, end: int, lanes: Bytes, leaves: Leaves) -> None:
    """Find each row's leaf in one tree, four splits to a pass over the rows."""
    leaves[:] = 0
    for split in range(first, end, 4):
        # A split that is repeated moves nobody, so the last one can fill the last pass.
        a = _step(tests, parent, first, split)
        b = _step(tests, parent, first, min(split + 1, end - 1))
        c = _step(tests, parent, first, min(split + 2, end - 1))
        d = _step(tests, parent, first, min(split + 3, end - 1))
        for row in range(len(leaves)):
            leaf = _apply(a, lanes[a[0], row], leaves[row])
            leaf = _apply(b, lanes[b[0], row], leaf)
            leaf = _apply(c, lanes[c[0], row], leaf)
            leaves[row] = _apply(d, lanes[d[0], row], leaf)


@kernel
def _step(tests: Tests, parent: Leaves, first: int, split: int) -> tuple[int, int, int, int, int]:
    new = parent.dtype.type(split - first + 1)
    return tests.lane[split], tests.mask[split], tests.cut[split], parent[split], new  # type: ignore[return-value]


@kernel
def _apply(step: tuple[int, int, int, int, int], byte: int, leaf: int) -> int:
    _, mask, cut, old, new = step
    return new if (leaf == old) & (np.uint8(byte & mask) > cut) else leaf
