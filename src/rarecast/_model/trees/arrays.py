"""Decision trees as plain arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike, NDArray

from rarecast._core.arrays import Floats, Int32s, Ints

Bytes = NDArray[np.uint8]
Leaves = NDArray[np.unsignedinteger[Any]]  # numbered within each tree

# The split types, stored in `Forest.split_type`.
NUMBER, NUMBER_OR_ZERO_MISSING, CATEGORY = range(3)
ZERO_WIDTH = 1.0000000180025095e-35  # LightGBM treats magnitudes up to this as zero


class Forest(Struct, frozen=True, eq=False):
    """Trees whose leaf values add up. Each array lists the first tree, then the second, and so on.

    Splits are stored in creation order. Every row starts in leaf 0. Split ``k`` tests the rows in
    leaf ``parent_leaf[k]``, which is at most ``k``: each stays there, or moves to the new leaf
    ``k + 1``. So a tree has one more leaf than it has splits, and a cycle cannot be represented.

    A number stays if it is at most the threshold. A category stays if its code is listed.
    """

    # One entry for each tree.
    split_counts: Int32s

    # One entry for each split.
    parent_leaf: Int32s
    feature: Int32s
    split_type: Bytes
    threshold: Floats
    missing_stays: NDArray[np.bool_]
    code_counts: Int32s  # the number of entries in `codes` that belong to this split

    codes: Int32s  # the category codes that stay, increasing within each split

    # One entry for each leaf.
    leaf_value: Floats
    cover: NDArray[np.float32]  # the training rows that reached it

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.split_counts)

    @property
    def leaf_type(self) -> np.dtype[Any]:
        """The smallest type that can number a tree's leaves."""
        return np.min_scalar_type(self.split_counts.max(initial=0))

    def head(self, trees: int) -> Self:
        """Return the first trees."""
        splits = int(self.split_counts[:trees].sum())
        leaves, codes = splits + len(self.split_counts[:trees]), self.code_counts[:splits].sum()
        ends = {"split_counts": trees, "codes": codes, "leaf_value": leaves, "cover": leaves}
        fields = structs.asdict(self).items()
        return type(self)(**{name: array[: ends.get(name, splits)] for name, array in fields})

    def scaled(self, factor: float) -> Self:
        """Return the forest with every leaf value multiplied."""
        return structs.replace(self, leaf_value=self.leaf_value * factor)

    def renumbered(self, new_index_of_each_feature: ArrayLike) -> Self:
        """Return the forest for a matrix that has the features in other columns."""
        new_index = np.asarray(new_index_of_each_feature, np.int32)
        return structs.replace(self, feature=new_index[self.feature])

    @classmethod
    def join(cls, forests: Sequence[Self]) -> Self:
        """Return the sum of one or more forests."""
        return cls(*map(np.concatenate, zip(*map(structs.astuple, forests), strict=True)))


class TreeLinks(NamedTuple):
    """Trees from the root down. A link numbers all the splits, and after them all the leaves."""

    roots: Ints
    children: Ints  # for each split: the links for a row that moves and for a row that stays
    expected: Floats  # for each link: the mean output of the training rows that reached it


def link_splits(forest: Forest) -> TreeLinks:
    """Visit each tree's splits from last to first, merging each one's two leaves again."""
    starts, count = run_starts(forest.split_counts), len(forest.parent_leaf)
    first_leaf = starts[:-1] + np.arange(forest.n_trees)
    children, means = np.empty((count, 2), np.int64), np.empty(count)
    link, mean = count + np.arange(len(forest.cover)), forest.leaf_value.copy()
    rows = forest.cover.astype(np.float64)
    for step in reversed(range(forest.split_counts.max(initial=0))):
        trees = np.flatnonzero(forest.split_counts > step)
        split = starts[trees] + step
        old, new = first_leaf[trees] + forest.parent_leaf[split], split + trees + 1
        children[split, 0], children[split, 1] = link[new], link[old]
        rows[old] += rows[new]
        share = np.divide(rows[new], rows[old], out=np.full(len(trees), 0.5), where=rows[old] > 0)
        mean[old] += (mean[new] - mean[old]) * share
        link[old], means[split] = split, mean[old]
    return TreeLinks(link[first_leaf], children, np.concatenate([means, forest.leaf_value]))


def run_starts(counts: ArrayLike) -> NDArray[np.int64]:
    """Return the start of each run, given the runs' lengths, and then the end of the last."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def run_positions(counts: NDArray[np.integer[Any]]) -> Ints:
    """Return each entry's position within its run, given the runs' lengths."""
    starts = run_starts(counts)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], counts)
