"""Scoring by tree traversal: the faster method for a few rows, and the one that gives reasons.

All the trees advance one level at a time, and no step branches on the row's values. So the
processor can overlap their memory reads, and has no branches to mispredict.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._model.trees.arrays import (
    CATEGORY,
    NUMBER_OR_ZERO_MISSING,
    ZERO_WIDTH,
    Forest,
    Int32s,
    run_starts,
)

# One record holds all that a step reads, for cache locality. A link is the index of a split, or the
# number of splits plus the index of a leaf.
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


class _LinkedTrees(NamedTuple):
    roots: Links
    nodes: Nodes
    listed: NDArray[np.uint8]  # each split's bitset of codes, then a 0 for larger codes
    expected: Floats  # for each link: the mean output of the training rows that reached it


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

    def __init__(self, forest: Forest) -> None:
        is_category = forest.split_type == CATEGORY
        nodes = np.zeros(len(forest.parent_leaf), _NODE)
        nodes["threshold"] = np.where(is_category, np.nan, forest.threshold)
        nodes["feature"] = forest.feature
        nodes["zero_is_missing"] = forest.split_type == NUMBER_OR_ZERO_MISSING
        nodes["missing_stays"] = forest.missing_stays & ~is_category
        nodes["bits"] = bits = bitset_lengths(forest)
        starts = run_starts(bits + 1)
        nodes["first_bit"] = starts[:-1]
        byte, bit = np.divmod(np.repeat(starts[:-1], forest.code_counts) + forest.codes, 8)
        listed = np.zeros(starts[-1] // 8 + 1, np.uint8)
        np.bitwise_or.at(listed, byte, (1 << bit).astype(np.uint8))
        roots, means = _link(
            run_starts(forest.split_counts),
            forest.parent_leaf,
            forest.leaf_value,
            forest.cover,
            nodes,
        )
        self._trees = _LinkedTrees(roots, nodes, listed, np.concatenate([means, forest.leaf_value]))
        self.base = float(self._trees.expected[roots].sum())

    @property
    def split_tests(self) -> tuple[Nodes, NDArray[np.uint8]]:
        """The nodes and the bitsets that `row_stays` takes."""
        return self._trees.nodes, self._trees.listed

    def add(self, columns: Floats, total: Floats) -> None:
        """Add each row's leaf values to its total, in tree order."""
        _walk(*self._trees, columns, total, None)

    def credit(self, columns: Floats, effects: Floats) -> None:
        """Add to each feature's effect the changes in the expected output at its splits."""
        _walk(*self._trees, columns, np.zeros(columns.shape[1]), effects)


@kernel
def _link(
    starts: Ints, parent: Int32s, value: Floats, cover: NDArray[np.float32], nodes: Nodes
) -> tuple[Links, Floats]:
    """Link each split to its children. Return each tree's root and each split's mean output.

    The splits are visited from last to first, merging each one's two leaves again.
    """
    roots, means = np.empty(len(starts) - 1, np.uint32), np.empty(len(nodes))
    link, mean, rows = len(nodes) + np.arange(len(value)), value.copy(), cover.astype(np.float64)
    for tree in range(len(roots)):
        first_leaf = starts[tree] + tree
        for split in range(starts[tree + 1] - 1, starts[tree] - 1, -1):
            old, new = first_leaf + parent[split], split + tree + 1
            nodes[split]["next"][0], nodes[split]["next"][1] = link[new], link[old]
            rows[old] += rows[new]
            mean[old] += (mean[new] - mean[old]) * (rows[new] / rows[old] if rows[old] else 0.5)
            link[old], means[split] = split, mean[old]
        roots[tree] = link[first_leaf]
    return roots, means


@kernel
def _walk(
    roots: Links,
    nodes: Nodes,
    listed: NDArray[np.uint8],
    expected: Floats,
    columns: Floats,
    total: Floats,
    effects: Floats | None,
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
                if effects is not None:
                    effects[node["feature"], row] += expected[link] - expected[links[tree]]
                links[tree], unfinished[count] = link, tree
                count += np.uint64(link < len(nodes))
        for link in links:
            total[row] += expected[link]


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
