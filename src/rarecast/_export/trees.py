"""A forest's splits with links to their children, which is how both formats nest them."""

from dataclasses import dataclass
from itertools import pairwise

from rarecast._model.trees.arrays import Forest, run_starts


@dataclass(frozen=True)
class Children:
    """A link is the index of a split, or ``~index`` of a leaf."""

    roots: list[int]  # for each tree
    stay: list[int]  # for each split: where a row goes if the split's test holds
    move: list[int]  # and where it goes otherwise
    leaves: list[int]  # for each split: the number of leaves below it

    @classmethod
    def of(cls, forest: Forest) -> "Children":
        """Undo the splits from last to first, each time joining two subtrees."""
        starts, parents = run_starts(forest.split_counts).tolist(), forest.parent_leaf.tolist()
        subtree, size = [~leaf for leaf in range(len(forest.leaf_value))], [1] * len(forest.cover)
        roots, stay, move, leaves = [], [0] * len(parents), [0] * len(parents), [0] * len(parents)
        for tree in range(forest.n_trees):
            first_leaf = starts[tree] + tree
            for split in reversed(range(starts[tree], starts[tree + 1])):
                old, new = first_leaf + parents[split], split + tree + 1
                stay[split], move[split], subtree[old] = subtree[old], subtree[new], split
                leaves[split] = size[old] = size[old] + size[new]
            roots.append(subtree[first_leaf])
        return cls(roots, stay, move, leaves)

    def size(self, link: int) -> int:
        """Return the number of leaves of a subtree."""
        return 1 if link < 0 else self.leaves[link]


def listed_codes(forest: Forest) -> list[list[int]]:
    """Return the category codes that stay at each split."""
    starts, codes = run_starts(forest.code_counts).tolist(), forest.codes.tolist()
    return [codes[start:end] for start, end in pairwise(starts)]
