"""Following each row down each tree: the quick way for a few rows, and the way to reasons."""

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._scoring.forest import (
    CATEGORY,
    NUMBER_OR_ZERO_MISSING,
    ZERO_WIDTH,
    Forest,
    Int32s,
    offsets,
)

# What a step needs lies together. A link is the place of a split, or ~ the place of a leaf.
_NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("feature", "u4"),
        ("stay", "i4"),
        ("move", "i4"),
        ("first_code", "u4"),
        ("listed", "u4"),
        ("reading", "u1"),
        ("missing_stays", "?"),
    ],
    align=True,
)
Nodes = NDArray[np.void]


class Walker:
    """A forest with each split linked to what follows it."""

    def __init__(self, forest: Forest) -> None:
        nodes = np.zeros(len(forest.parent), _NODE)
        for name in ("threshold", "feature", "listed", "reading", "missing_stays"):
            nodes[name] = getattr(forest, name)
        nodes["first_code"] = offsets(forest.listed)[:-1]
        roots, self._means = _link(
            offsets(forest.splits), forest.parent, forest.value, forest.cover, nodes
        )
        self._trees = roots, nodes, forest.codes, forest.value

    @property
    def base(self) -> float:
        """The forest's mean output over its training rows."""
        roots, _, _, value = self._trees
        return float(self._means[roots[roots >= 0]].sum() + value[~roots[roots < 0]].sum())

    def add(self, columns: Floats, total: Floats) -> None:
        """Add each row's leaf values to its total, in tree order."""
        _add_leaves(*self._trees, columns, total)

    def credit(self, columns: Floats, effects: Floats) -> None:
        """Add to each feature's effect the changes in the expected output at its splits."""
        _credit_splits(*self._trees, self._means, columns, effects)


@kernel
def _link(
    starts: Ints, parent: Int32s, value: Floats, cover: NDArray[np.float32], nodes: Nodes
) -> tuple[Ints, Floats]:
    """Undo the splits, last first. Return each tree's root and the mean output under each split."""
    roots, means = np.empty(len(starts) - 1, np.int64), np.empty(len(nodes))
    link, mean, rows = ~np.arange(len(value)), value.copy(), cover.astype(np.float64)
    for tree in range(len(roots)):
        first_leaf = starts[tree] + tree
        for split in range(starts[tree + 1] - 1, starts[tree] - 1, -1):
            old, new = first_leaf + parent[split], split + tree + 1
            nodes[split]["stay"], nodes[split]["move"] = link[old], link[new]
            rows[old] += rows[new]
            mean[old] += (mean[new] - mean[old]) * (rows[new] / rows[old] if rows[old] else 0.5)
            link[old], means[split] = split, mean[old]
        roots[tree] = link[first_leaf]
    return roots, means


@kernel
def _follow(node: np.void, x: float, codes: Int32s) -> int:
    if node["reading"] == CATEGORY:
        code, stays = np.trunc(x), False
        for place in range(node["first_code"], node["first_code"] + node["listed"]):
            stays |= codes[place] == code
    elif np.isnan(x) or (node["reading"] == NUMBER_OR_ZERO_MISSING and abs(x) <= ZERO_WIDTH):
        stays = node["missing_stays"]
    else:
        stays = x <= node["threshold"]
    return int(node["stay"] if stays else node["move"])


@kernel
def _add_leaves(
    roots: Ints, nodes: Nodes, codes: Int32s, value: Floats, columns: Floats, total: Floats
) -> None:
    for root in roots:
        for row in range(len(total)):
            link = root
            while link >= 0:
                link = _follow(nodes[link], columns[nodes[link]["feature"], row], codes)
            total[row] += value[~link]


@kernel
def _credit_splits(
    roots: Ints,
    nodes: Nodes,
    codes: Int32s,
    value: Floats,
    means: Floats,
    columns: Floats,
    effects: Floats,
) -> None:
    for root in roots:
        for row in range(columns.shape[1]):
            link = root
            while link >= 0:
                feature, before = nodes[link]["feature"], means[link]
                link = _follow(nodes[link], columns[feature, row], codes)
                effects[feature, row] += (means[link] if link >= 0 else value[~link]) - before
