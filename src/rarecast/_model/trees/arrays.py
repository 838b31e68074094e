"""Decision trees as plain arrays."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike, NDArray

from rarecast._core.arrays import Floats

Int32s = NDArray[np.int32]
Bytes = NDArray[np.uint8]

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


def run_starts(counts: ArrayLike) -> NDArray[np.int64]:
    """Return the start of each run, given the runs' lengths, and then the end of the last."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
