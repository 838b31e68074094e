"""Scoring by tree traversal: the faster method for a few rows.

All the trees advance one depth at a time, and no step branches on the row's values. So the
processor can overlap their memory reads, and has no branches to mispredict.
"""

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._model.trees.arrays import (
    CATEGORY,
    NUMBER_OR_ZERO_MISSING,
    ZERO_WIDTH,
    Forest,
    Leaves,
    TreeLinks,
    run_starts,
)

# One record holds all that a step reads, for cache locality.
_NODE = np.dtype(
    [
        ("threshold", "f8"),  # NaN at a category split, so that `<=` is always false
        ("feature", "u4"),
        ("next", "u4", 2),  # the links for a row that moves and for one that stays
        ("first_bit", "u4"),
        ("bits", "u4"),  # the length of the bitset; 0 at a numeric split
        ("zero_is_missing", "?"),
        ("missing_stays", "?"),
    ],
    align=True,
)
Nodes = NDArray[np.void]
Links = NDArray[np.uint32]

MAX_CATEGORY_BITS = 2**31
_NO_CODE = 2**32 - 1


def bitset_lengths(forest: Forest) -> Ints:
    """Return the length of each split's bitset: its largest category code plus one."""
    bits = np.zeros(len(forest.code_counts), np.int64)
    has_codes = forest.code_counts > 0
    bits[has_codes] = (
        forest.codes[run_starts(forest.code_counts)[1:][has_codes] - 1].astype(np.int64) + 1
    )
    return bits


class TraversalScorer:
    """A forest converted to linked nodes, for traversal."""

    def __init__(self, forest: Forest, links: TreeLinks) -> None:
        is_category = forest.split_type == CATEGORY
        nodes = np.zeros(len(forest.parent_leaf), _NODE)
        nodes["threshold"] = np.where(is_category, np.nan, forest.threshold)
        nodes["feature"] = forest.feature
        nodes["next"] = links.children
        nodes["zero_is_missing"] = forest.split_type == NUMBER_OR_ZERO_MISSING
        nodes["missing_stays"] = forest.missing_stays & ~is_category
        nodes["bits"] = bits = bitset_lengths(forest)
        starts = run_starts(bits + 1)
        nodes["first_bit"] = starts[:-1]
        byte, bit = np.divmod(np.repeat(starts[:-1], forest.code_counts) + forest.codes, 8)
        listed = np.zeros(starts[-1] // 8 + 1, np.uint8)
        np.bitwise_or.at(listed, byte, (1 << bit).astype(np.uint8))
        self.split_tests = nodes, listed  # as `row_stays` takes them
        first_leaf = len(nodes) + run_starts(forest.split_counts + 1)
        self._trees = links.roots.astype(np.uint32), nodes, listed, links.expected, first_leaf

    def add(self, columns: Floats, total: Floats, leaves: Leaves | None = None) -> None:
        """Add each row's leaf values to its total in tree order, and record its ``leaves``."""
        _traverse(*self._trees, columns, total, leaves)


@kernel
def _traverse(
    roots: Links,
    nodes: Nodes,
    listed: NDArray[np.uint8],
    expected: Floats,
    first_leaf: Ints,
    columns: Floats,
    total: Floats,
    leaves: Leaves | None,
) -> None:
    links, unfinished = np.empty_like(roots), np.empty_like(roots)
    values, codes = np.empty(len(columns)), np.empty(len(columns), np.uint32)
    for row in range(len(total)):
        for feature in range(len(columns)):
            x = values[feature] = columns[feature, row]
            codes[feature] = category_code(x)
        count = np.uint64(0)
        for tree in range(len(roots)):
            links[tree], unfinished[count] = roots[tree], tree
            count += np.uint64(roots[tree] < len(nodes))
        while count:
            active, count = unfinished[:count], np.uint64(0)
            for tree in active:
                node = nodes[links[tree]]
                stays = row_stays(node, values[node["feature"]], codes[node["feature"]], listed)
                link = np.uint32(node["next"][np.uint8(stays)])
                links[tree], unfinished[count] = link, tree
                count += np.uint64(link < len(nodes))
        for link in links:
            total[row] += expected[link]
        if leaves is not None:
            for tree in range(len(roots)):
                leaves[tree, row] = links[tree] - first_leaf[tree]


@kernel
def category_code(x: float) -> np.uint32:
    """Truncate a value to a code. One that is out of range gets a code that no split lists."""
    return np.uint32(np.int64(x) if -1 < x < _NO_CODE else _NO_CODE)


@kernel
def row_stays(node: np.void, x: float, code: np.uint32, listed: NDArray[np.uint8]) -> bool:
    """Say whether a row stays in its leaf at a split, given its value and that value's code."""
    # Bitwise operators instead of `if` keep the compiled code free of branches.
    missing = np.isnan(x) | (node["zero_is_missing"] & (abs(x) <= ZERO_WIDTH))
    position = np.uint64(node["first_bit"] + min(code, node["bits"]))
    is_listed = listed[position >> np.uint64(3)] >> (position & np.uint64(7)) & 1 != 0
    stays = (missing & node["missing_stays"]) | (~missing & (x <= node["threshold"])) | is_listed
    return bool(stays)
