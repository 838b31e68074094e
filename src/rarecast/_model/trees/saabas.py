"""Saabas's effects: each split credits its feature with the change in the mean output.

The effects depend only on the leaf that a row reaches. So each leaf's path is summed by feature
once, and a row takes its leaf's list of sums.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import fallback_of, kernel
from rarecast._model.trees.arrays import Forest, Leaves, TreeLinks, run_positions, run_starts

_BLOCK_ROWS = 256  # few enough for their effects to stay in the processor's cache


class LeafEffects(NamedTuple):
    """For each leaf, the features on its path and their effects.

    A tree's lists are padded with zeros to one length, so that the processor predicts their ends.
    """

    starts: Ints  # the index of each tree's first entry
    lengths: Ints  # the length of each tree's lists
    feature: NDArray[np.uint32]
    effect: Floats

    def credit(self, leaves: Leaves, effects: Floats) -> None:
        """Add the effects (features by rows) of these leaves (trees by rows)."""
        _add_leaf_effects(*self, leaves, effects)


def leaf_effects(forest: Forest, links: TreeLinks) -> LeafEffects:
    """Sum the changes along each leaf's path, by feature."""
    splits, width = len(forest.feature), int(forest.feature.max(initial=0)) + 1
    above = np.full(len(links.expected), -1)
    above[links.children] = np.arange(splits)[:, None]
    leaf = np.arange(len(forest.leaf_value))
    link, keys, changes = splits + leaf, [], []
    while len(leaf):
        leaf, link = leaf[above[link] >= 0], link[above[link] >= 0]
        keys.append(leaf * width + forest.feature[above[link]])
        changes.append(links.expected[link] - links.expected[above[link]])
        link = above[link]
    distinct, entry = np.unique(np.concatenate([leaf, *keys]), return_inverse=True)
    owner, path_feature = np.divmod(distinct, width)
    lengths = np.bincount(owner, minlength=len(forest.leaf_value))
    leaf_counts = forest.split_counts + 1
    first_leaf = run_starts(leaf_counts)[:-1]
    longest = np.maximum.reduceat(lengths, first_leaf)
    padded = np.repeat(longest, leaf_counts)
    starts = run_starts(padded)
    feature, effect = run_positions(padded).astype(np.uint32), np.zeros(starts[-1])
    places = starts[owner] + run_positions(lengths)
    feature[places] = path_feature
    effect[places] = np.bincount(entry, np.concatenate([np.empty(0), *changes]))
    return LeafEffects(starts[first_leaf], longest, feature, effect)


@kernel
def _add_leaf_effects(
    starts: Ints,
    lengths: Ints,
    feature: NDArray[np.uint32],
    effect: Floats,
    leaves: Leaves,
    effects: Floats,
) -> None:
    for start in range(0, effects.shape[1], _BLOCK_ROWS):
        sums = np.zeros((min(_BLOCK_ROWS, effects.shape[1] - start), len(effects)))
        for tree in range(len(starts)):
            reached = leaves[tree, start:]
            first, length = np.uint64(starts[tree]), np.uint64(lengths[tree])
            for row in range(len(sums)):
                entry = first + reached[row] * length
                end = entry + length
                while entry != end:
                    sums[row, feature[entry]] += effect[entry]
                    entry += np.uint64(1)
        for index in range(len(effects)):
            for row in range(len(sums)):
                effects[index, start + row] += sums[row, index]


@fallback_of(_add_leaf_effects)
def _add_leaf_effects_in_numpy(
    starts: Ints,
    lengths: Ints,
    feature: NDArray[np.uint32],
    effect: Floats,
    leaves: Leaves,
    effects: Floats,
) -> None:
    sums, rows = np.zeros(effects.size), np.arange(effects.shape[1])
    cells = feature * np.int64(len(rows))
    for start, length, reached in zip(starts, lengths, leaves, strict=True):
        entries = reached * length + np.arange(start, start + length)[:, None]
        np.add.at(sums, (cells[entries] + rows).ravel(), effect[entries].ravel())
    effects += sums.reshape(effects.shape)
