"""Vectorised scoring of a block of rows, without branches: the faster method for many rows.

Features are first binned to bytes, so that every kind of split becomes one test on one byte. A
*byte column* holds a byte for each row of the block, and a row moves at a split exactly when
``column[row] & mask > cut``. For a number, a pair of byte columns holds its rank among up to 255
thresholds: missing is lowest in the first and highest in the second. For a category, one holds the
outcomes of eight splits, a bit each.

Each row then has one byte for its leaf so far, and the splits are applied in creation order, each
as the same update of every row. That is more work than a traversal, but the compiler does it for
32 or 64 rows an instruction.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._model.search import Ranks, count_below
from rarecast._model.trees.arrays import (
    CATEGORY,
    NUMBER_OR_ZERO_MISSING,
    ZERO_WIDTH,
    Bytes,
    Forest,
    Leaves,
    run_positions,
    run_starts,
)

Words = NDArray[np.uint64]

_THRESHOLDS_PER_COLUMN = 255
_BLOCK_ROWS = 2048  # few enough for the byte columns to stay in the processor's cache
_VECTOR_BYTES = 64
_MAX_LEAVES = 4096  # time here is linear in the leaves, and a traversal's is logarithmic
_MAX_OUTCOME_BYTES = 2**27


class BinningPlan(NamedTuple):
    """How to compute the byte columns. A *group* is the splits of one feature and split type."""

    groups: Ints  # a row for each group: feature, split type
    starts: Ints  # a row for each group, plus one: its first byte column, edge and outcome
    edges: Floats  # the distinct thresholds or listed codes of each group, in order
    outcomes: Words  # per 64 category splits: a word for each code, and one for other codes


class SplitTests(NamedTuple):
    """For each split, the test ``binned[byte_column, row] & mask > cut``."""

    byte_column: NDArray[np.uint32]
    mask: Bytes
    cut: Bytes


def can_vectorize(forest: Forest) -> bool:
    """Say whether vectorised scoring is faster than traversal and within its memory limit."""
    small_trees = forest.split_counts.max(initial=0) < _MAX_LEAVES
    return bool(small_trees) and _outcome_bytes(forest) <= _MAX_OUTCOME_BYTES


class VectorizedScorer:
    """A forest with each split reduced to a test on one byte."""

    def __init__(self, forest: Forest) -> None:
        # Trees are scored four at a time, so pad with trees that have one leaf of value 0.
        padding = -forest.n_trees % 4
        self._plan = (
            *_plan_binning(forest),
            run_starts(np.pad(forest.split_counts, (0, padding))),
            forest.parent_leaf.astype(forest.leaf_type),
            np.pad(forest.leaf_value, (0, padding)),
        )
        self._no_leaves = np.empty((0, 0), forest.leaf_type)  # None would compile a second kernel

    def add(self, columns: Floats, total: Floats, leaves: Leaves | None = None) -> None:
        """Add each row's leaf values to its total in tree order, and record its ``leaves``."""
        _replay(*self._plan, columns, total, self._no_leaves if leaves is None else leaves)


def _outcome_bytes(forest: Forest) -> int:
    """Estimate the size of ``BinningPlan.outcomes``."""
    codes = min(len(forest.codes), int(forest.codes.max(initial=0)) + 1)
    return int(np.count_nonzero(forest.code_counts)) * codes // 8


def _plan_binning(forest: Forest) -> tuple[BinningPlan, SplitTests]:
    """Assign each split a byte column and a test on it."""
    count = len(forest.parent_leaf)
    tests = SplitTests(np.zeros(count, np.uint32), np.full(count, 255, "u1"), np.zeros(count, "u1"))
    key = forest.feature.astype(np.int64) * 3 + forest.split_type
    keys, sizes = np.unique(key, return_counts=True)
    order, bounds = np.argsort(key, kind="stable"), run_starts(sizes)
    first_code = run_starts(forest.code_counts)
    starts, edges, outcomes = [(0, 0, 0)], [np.empty(0)], [np.empty(0, np.uint64)]
    for group in range(len(keys)):
        splits = order[bounds[group] : bounds[group + 1]]
        byte_column, edge, outcome = starts[-1]
        if keys[group] % 3 == CATEGORY:
            distinct, words = _category_outcomes(forest, splits, first_code)
            byte, bit = np.divmod(np.arange(len(splits)), 8)
            tests.byte_column[splits], tests.mask[splits] = byte_column + byte, 1 << bit
            outcomes.append(words.ravel())
            starts.append(
                (byte_column + int(byte[-1]) + 1, edge + len(distinct), outcome + words.size)
            )
        else:
            distinct, rank = np.unique(forest.threshold[splits], return_inverse=True)
            pair, tests.cut[splits] = np.divmod(rank, _THRESHOLDS_PER_COLUMN)
            tests.byte_column[splits] = byte_column + 2 * pair + ~forest.missing_stays[splits]
            starts.append((byte_column + 2 * int(pair.max()) + 2, edge + len(distinct), outcome))
        edges.append(distinct)
    groups = np.column_stack(np.divmod(keys, 3))
    binning = BinningPlan(groups, np.array(starts), np.concatenate(edges), np.concatenate(outcomes))
    return binning, tests


def _category_outcomes(forest: Forest, splits: Ints, first_code: Ints) -> tuple[Floats, Words]:
    """Return the codes that these splits list, and for each a bitset of the splits that move it."""
    listed = forest.code_counts[splits]
    owner = np.repeat(np.arange(len(splits)), listed)
    positions = first_code[splits][owner] + run_positions(listed)
    distinct, rank = np.unique(forest.codes[positions], return_inverse=True)
    stays = np.zeros(((len(splits) + 63) // 64, len(distinct) + 1), np.uint64)
    np.bitwise_or.at(stays, (owner // 64, rank), np.uint64(1) << (owner % 64).astype(np.uint64))
    return distinct.astype(np.float64), ~stays


@kernel
def _bin_rows(binning: BinningPlan, columns: Floats, start: int, stop: int, binned: Bytes) -> None:
    """Fill the byte columns for the rows from ``start`` to ``stop``."""
    ranks, cleaned = np.empty(stop - start, np.uint32), np.empty(stop - start)
    for group in range(len(binning.groups)):
        feature, split_type = binning.groups[group]
        first, last = binning.starts[group], binning.starts[group + 1]
        group_bytes, edges = binned[first[0] : last[0]], binning.edges[first[1] : last[1]]
        values = columns[feature, start:stop]
        if split_type == CATEGORY:
            np.trunc(values, cleaned)
            count_below(edges, cleaned, ranks)
            _bin_categories(
                cleaned, ranks, edges, binning.outcomes[first[2] : last[2]], group_bytes
            )
            continue
        if split_type == NUMBER_OR_ZERO_MISSING:
            for row in range(len(values)):
                cleaned[row] = np.nan if abs(values[row]) <= ZERO_WIDTH else values[row]
            values = cleaned
        count_below(edges, values, ranks)
        _bin_numbers(values, ranks, group_bytes)


@kernel
def _bin_numbers(values: Floats, ranks: Ranks, binned: Bytes) -> None:
    for pair in range(len(binned) // 2):
        below = np.int32(pair * _THRESHOLDS_PER_COLUMN)
        for row in range(len(values)):
            byte = np.uint8(min(max(int(np.int32(ranks[row] - below)), 0), 255))
            binned[2 * pair, row] = byte
            binned[2 * pair + 1, row] = np.uint8(255) if np.isnan(values[row]) else byte


@kernel
def _bin_categories(
    values: Floats, ranks: Ranks, codes: Floats, outcomes: Words, binned: Bytes
) -> None:
    for row in range(len(values)):
        if ranks[row] < len(codes) and codes[ranks[row]] != values[row]:
            ranks[row] = len(codes)
    words = np.empty(len(values), np.uint64)
    for byte_column in range(len(binned)):
        if byte_column % 8 == 0:
            by_code = outcomes[byte_column // 8 * (len(codes) + 1) :]
            for row in range(len(values)):
                words[row] = by_code[ranks[row]]
        shift = np.uint64(byte_column % 8 * 8)
        for row in range(len(values)):
            binned[byte_column, row] = words[row] >> shift


@kernel
def _replay(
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
        _bin_rows(binning, columns, start, stop, binned)
        block = total[start:stop]
        for tree in range(0, len(starts) - 1, 4):
            for i in range(4):
                _find_leaves(
                    tests, parent, starts[tree + i], starts[tree + i + 1], binned, leaves[i]
                )
            for i in range(min(4, len(recorded) - tree)):
                own = recorded[tree + i, start:stop]
                for row in range(len(own)):
                    own[row] = leaves[i, row]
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
