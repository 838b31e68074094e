"""Vectorised scoring of a block of rows, without branches: the faster method for many rows.

The features are binned to bytes, and each row has one byte for its leaf so far. The splits are
applied in creation order, each as the same update of every row. That is more work than a traversal,
but the compiler does it for 32 or 64 rows an instruction.
"""

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import fallback_of, kernel
from rarecast._model.trees.arrays import Bytes, Forest, Leaves, run_starts
from rarecast._model.trees.binning import (
    BinningPlan,
    SplitTests,
    bin_rows,
    bin_rows_in_numpy,
    outcome_bytes,
    plan_binning,
)

_BLOCK_ROWS = 2048  # few enough for the byte columns to stay in the processor's cache
_VECTOR_BYTES = 64
_MAX_LEAVES = 4096  # time here is linear in the leaves, and a traversal's is logarithmic
_MAX_OUTCOME_BYTES = 2**27


def can_vectorize(forest: Forest) -> bool:
    """Say whether vectorised scoring is faster than traversal and within its memory limit."""
    small_trees = forest.split_counts.max(initial=0) < _MAX_LEAVES
    return bool(small_trees) and outcome_bytes(forest) <= _MAX_OUTCOME_BYTES


class VectorizedScorer:
    """A forest with each split reduced to a test on one byte."""

    def __init__(self, forest: Forest) -> None:
        # Trees are scored four at a time, so pad with trees that have one leaf of value 0.
        padding = -forest.n_trees % 4
        self._plan = (
            *plan_binning(forest),
            run_starts(np.pad(forest.split_counts, (0, padding))),
            forest.parent_leaf.astype(forest.leaf_type),
            np.pad(forest.leaf_value, (0, padding)),
        )
        self._no_leaves = np.empty((0, 0), forest.leaf_type)  # None would compile a second kernel

    def add(self, columns: Floats, total: Floats, leaves: Leaves | None = None) -> None:
        """Add each row's leaf values to its total in tree order, and record its ``leaves``."""
        _score_blocks(*self._plan, columns, total, self._no_leaves if leaves is None else leaves)


@kernel
def _score_blocks(
    binning: BinningPlan,
    tests: SplitTests,
    starts: Ints,
    parent: Leaves,
    value: Floats,
    columns: Floats,
    total: Floats,
    recorded: Leaves,
) -> None:
    # Round up to whole SIMD vectors. The extra rows reach some leaf, which is never read.
    width = min(_BLOCK_ROWS, -(-len(total) // _VECTOR_BYTES) * _VECTOR_BYTES)
    binned = np.zeros((binning.starts[-1, 0], width), np.uint8)
    leaves = np.empty((4, width), parent.dtype)
    for start in range(0, len(total), _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, len(total))
        bin_rows(binning, columns, start, stop, binned)
        block = total[start:stop]
        for tree in range(0, len(starts) - 1, 4):
            for i in range(4):
                _find_leaves(
                    tests, parent, starts[tree + i], starts[tree + i + 1], binned, leaves[i]
                )
            for i in range(min(4, len(recorded) - tree)):
                tree_leaves = recorded[tree + i, start:stop]
                for row in range(len(tree_leaves)):
                    tree_leaves[row] = leaves[i, row]
            a = value[starts[tree] + tree :]
            b = value[starts[tree + 1] + tree + 1 :]
            c = value[starts[tree + 2] + tree + 2 :]
            d = value[starts[tree + 3] + tree + 3 :]
            for row in range(len(block)):
                so_far = block[row] + a[leaves[0, row]] + b[leaves[1, row]]
                block[row] = so_far + c[leaves[2, row]] + d[leaves[3, row]]


@kernel
def _find_leaves(
    tests: SplitTests, parent: Leaves, first: int, end: int, binned: Bytes, leaves: Leaves
) -> None:
    """Find each row's leaf in one tree, applying four splits in each pass over the rows."""
    leaves[:] = 0
    for split in range(first, end, 4):
        # Applying a split twice changes nothing, so the last split pads the last pass.
        a = _load_split(tests, parent, first, split)
        b = _load_split(tests, parent, first, min(split + 1, end - 1))
        c = _load_split(tests, parent, first, min(split + 2, end - 1))
        d = _load_split(tests, parent, first, min(split + 3, end - 1))
        for row in range(len(leaves)):
            leaf = _apply_split(a, binned[a[0], row], leaves[row])
            leaf = _apply_split(b, binned[b[0], row], leaf)
            leaf = _apply_split(c, binned[c[0], row], leaf)
            leaves[row] = _apply_split(d, binned[d[0], row], leaf)


@kernel
def _load_split(
    tests: SplitTests, parent: Leaves, first: int, split: int
) -> tuple[int, int, int, int, int]:
    new = parent.dtype.type(split - first + 1)
    return tests.byte_column[split], tests.mask[split], tests.cut[split], parent[split], new  # type: ignore[return-value]


@kernel
def _apply_split(loaded: tuple[int, int, int, int, int], byte: int, leaf: int) -> int:
    _, mask, cut, old, new = loaded
    return new if (leaf == old) & (np.uint8(byte & mask) > cut) else leaf


@fallback_of(_score_blocks)
def _score_blocks_in_numpy(
    binning: BinningPlan,
    tests: SplitTests,
    starts: Ints,
    parent: Leaves,
    value: Floats,
    columns: Floats,
    total: Floats,
    recorded: Leaves,
) -> None:
    binned, sizes = bin_rows_in_numpy(binning, columns), np.diff(starts)
    leaves = np.zeros((len(sizes), len(total)), parent.dtype)
    for step in range(sizes.max(initial=0)):
        trees = np.flatnonzero(sizes > step)
        split, so_far = starts[trees] + step, leaves[trees]
        moves = binned[tests.byte_column[split]] & tests.mask[split, None] > tests.cut[split, None]
        moves &= so_far == parent[split, None]
        leaves[trees] = np.maximum(so_far, moves * parent.dtype.type(step + 1))
    for tree, reached in enumerate(leaves):
        total += value[starts[tree] + tree :].take(reached)
    if len(recorded):
        recorded[:] = leaves[: len(recorded)]
