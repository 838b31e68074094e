"""Following a row down every tree: the quick way for a few rows, and the way to reasons.

All the trees take each step together, and no step branches on the row. So the processor overlaps
their memory reads and has no jumps to guess.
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
    offsets,
)

# What a step needs lies together. A link is the place of a split, or of a leaf after all splits.
_NODE = np.dtype(
    [
        ("threshold", "f8"),  # NaN at a category, which no number is at most
        ("feature", "u4"),
        ("next", "u4", 2),  # for a row that moves, and for one that stays
        ("first_bit", "u4"),
        ("bits", "u4"),  # 0 at a number, which lists no code
        ("zero_is_missing", "?"),
        ("missing_stays", "?"),
    ],
    align=True,
)
Nodes = NDArray[np.void]
Links = NDArray[np.uint32]

MOST_CATEGORY_BITS = 2**31
_NO_CODE = 2**32 - 1


class _Trees(NamedTuple):
    roots: Links
    nodes: Nodes
    listed: NDArray[np.uint8]  # for each split, a bit for each code and a clear one for all others
    expected: Floats  # by link: the mean output of the training rows that got there


def category_bits(forest: Forest) -> Ints:
    """Return the length of each split's set of bits: its largest code and one."""
    bits = np.zeros(len(forest.listed), np.int64)
    lists = forest.listed > 0
    bits[lists] = forest.codes[offsets(forest.listed)[1:][lists] - 1].astype(np.int64) + 1
    return bits


class Walker:
    """A forest with each split linked to what follows it."""

    def __init__(self, forest: Forest) -> None:
        is_category = forest.reading == CATEGORY
        nodes = np.zeros(len(forest.parent), _NODE)
        nodes["threshold"] = np.where(is_category, np.nan, forest.threshold)
        nodes["feature"] = forest.feature
        nodes["zero_is_missing"] = forest.reading == NUMBER_OR_ZERO_MISSING
        nodes["missing_stays"] = forest.missing_stays & ~is_category
        nodes["bits"] = bits = category_bits(forest)
        starts = offsets(bits + 1)
        nodes["first_bit"] = starts[:-1]
        byte, bit = np.divmod(np.repeat(starts[:-1], forest.listed) + forest.codes, 8)
        listed = np.zeros(starts[-1] // 8 + 1, np.uint8)
        np.bitwise_or.at(listed, byte, (1 << bit).astype(np.uint8))
        roots, means = _link(
            offsets(forest.splits), forest.parent, forest.value, forest.cover, nodes
        )
        self._trees = _Trees(roots, nodes, listed, np.concatenate([means, forest.value]))
        self.base = float(self._trees.expected[roots].sum())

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
    """Undo the splits, last first. Return each tree's root and the mean output under each split."""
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
            codes[feature] = np.int64(x) if -1 < x < _NO_CODE else _NO_CODE
        count = np.uint64(0)
        for tree in range(len(roots)):
            links[tree], unfinished[count] = roots[tree], tree
            count += np.uint64(roots[tree] < len(nodes))
        while count:
            going, count = unfinished[:count], np.uint64(0)
            for tree in going:
                node = nodes[links[tree]]
                link = _follow(node, values[node["feature"]], codes[node["feature"]], listed)
                if effects is not None:
                    effects[node["feature"], row] += expected[link] - expected[links[tree]]
                links[tree], unfinished[count] = link, tree
                count += np.uint64(link < len(nodes))
        for link in links:
            total[row] += expected[link]


@kernel
def _follow(node: np.void, x: float, code: int, listed: NDArray[np.uint8]) -> np.uint32:
    # Arithmetic on the conditions, where `if` would read better, is what keeps the jumps out.
    missing = np.isnan(x) | (node["zero_is_missing"] & (abs(x) <= ZERO_WIDTH))
    place = np.uint64(node["first_bit"] + min(code, node["bits"]))
    is_listed = listed[place >> np.uint64(3)] >> (place & np.uint64(7)) & 1 != 0
    stays = (missing & node["missing_stays"]) | (~missing & (x <= node["threshold"])) | is_listed
    return np.uint32(node["next"][np.uint8(stays)])
