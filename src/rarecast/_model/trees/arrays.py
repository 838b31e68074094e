"""Decision trees as plain arrays."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike, NDArray

from rarecast._core.arrays import Floats

Int32s = NDArray[np.int32]
Bytes = NDArray[np.uint8]

# How a split reads its feature.
NUMBER, NUMBER_OR_ZERO_MISSING, CATEGORY = range(3)
ZERO_WIDTH = 1.0000000180025095e-35  # how near to zero LightGBM takes for zero


class Forest(Struct, frozen=True, eq=False):
    """Trees whose leaf values add up. Each array lists the first tree, then the second, and so on.

    A tree is the story of its growth. Every row starts in leaf 0. Split ``k`` looks at the rows
    in leaf ``parent[k]``, which is at most ``k``: they stay, or move to the new leaf ``k + 1``.
    So a tree has one leaf more than it has splits, and there is no way to write a cycle.

    A number stays if it is at most the threshold. A category stays if its code is listed.
    """

    splits: Int32s  # for each tree: how many

    parent: Int32s  # for each split, like the next five
    feature: Int32s
    reading: Bytes
    threshold: Floats
    missing_stays: NDArray[np.bool_]
    listed: Int32s  # how many of `codes` are this split's

    codes: Int32s  # increasing within each split

    value: Floats  # for each leaf, like the next
    cover: NDArray[np.float32]  # the training rows that it held

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.splits)

    def head(self, trees: int) -> Self:
        """Return the first trees."""
        splits = int(self.splits[:trees].sum())
        leaves, codes = splits + len(self.splits[:trees]), self.listed[:splits].sum()
        ends = {"splits": trees, "codes": codes, "value": leaves, "cover": leaves}
        fields = structs.asdict(self).items()
        return type(self)(**{name: array[: ends.get(name, splits)] for name, array in fields})

    def scaled(self, factor: float) -> Self:
        """Return the forest with every leaf value multiplied."""
        return structs.replace(self, value=self.value * factor)

    def renumbered(self, new_index_of_each_feature: ArrayLike) -> Self:
        """Return the forest for a matrix that has the features in other places."""
        places = np.asarray(new_index_of_each_feature, np.int32)
        return structs.replace(self, feature=places[self.feature])

    @classmethod
    def join(cls, forests: Sequence[Self]) -> Self:
        """Return the sum of one or more forests."""
        return cls(*map(np.concatenate, zip(*map(structs.astuple, forests), strict=True)))


def offsets(counts: ArrayLike) -> NDArray[np.int64]:
    """Return where each of some consecutive runs starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
