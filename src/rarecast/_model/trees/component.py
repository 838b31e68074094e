"""Trees as a component of a model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import uses_fallbacks
from rarecast._model.component import Component, is_bounded, is_within, require
from rarecast._model.trees.arrays import CATEGORY, Forest, TreeLinks, link_splits, run_positions
from rarecast._model.trees.saabas import LeafEffects, leaf_effects
from rarecast._model.trees.shapley import TreeShap
from rarecast._model.trees.traversal import TraversalScorer
from rarecast._model.trees.vectorized import VectorizedScorer, can_vectorize

_FEW_ROWS = 5  # below this many rows, a traversal is quicker than the vectorized kernel


class Trees(Component, frozen=True, eq=False):
    """Decision trees whose leaf values add up.

    Each kernel's arrays are prepared on first use. Two threads that race only repeat that work.
    """

    forest: Forest

    def score(self, columns: Floats, total: Floats) -> None:
        """Add each row's leaf values, in tree order."""
        self._scorer(len(total)).add(columns, total)

    def credit(self, columns: Floats, total: Floats, effects: Floats) -> None:
        """Score, and credit each split's feature with the change in the mean output (Saabas)."""
        leaves = np.empty((self.forest.n_trees, len(total)), self.forest.leaf_type)
        self._scorer(len(total)).add(columns, total, leaves)
        self._leaf_effects.credit(leaves, effects)

    def credit_exactly(self, columns: Floats, total: Floats, effects: Floats) -> None:
        """Score, and add each feature's Shapley value, by path-dependent TreeSHAP."""
        self.score(columns, total)
        self._tree_shap.credit(columns, effects)

    @property
    def base(self) -> float:
        """The mean output over the training rows."""
        return float(self._links.expected[self._links.roots].sum())

    @property
    def size(self) -> dict[str, int]:
        """The number of trees."""
        return {"tree": self.forest.n_trees}

    def rescaled(self, factor: float) -> Self:
        """Return the trees with every leaf value multiplied."""
        return type(self)(self.forest.scaled(factor))

    def renumbered(self, new_index: Ints) -> Self:
        """Return the trees for a matrix in which feature ``j`` is at ``new_index[j]``."""
        return type(self)(self.forest.renumbered(new_index))

    def validate(self, n_features: int) -> None:
        """Check the length of every array, and the range of every index."""
        _check_forest(self.forest, n_features)

    @classmethod
    def merged(cls, components: Sequence[Self]) -> Sequence[Self]:
        """Return all the trees as one component."""
        return [cls(Forest.join([component.forest for component in components]))]

    def _scorer(self, rows: int) -> VectorizedScorer | TraversalScorer:
        is_few = rows < _FEW_ROWS and not uses_fallbacks()  # a traversal has no fallback
        return self._for_few_rows if is_few else self._for_many_rows

    @cached_property
    def _links(self) -> TreeLinks:
        return link_splits(self.forest)

    @cached_property
    def _leaf_effects(self) -> LeafEffects:
        return leaf_effects(self.forest, self._links)

    @cached_property
    def _for_few_rows(self) -> TraversalScorer:
        return TraversalScorer(self.forest, self._links)

    @cached_property
    def _tree_shap(self) -> TreeShap:
        return TreeShap(self.forest, self._for_few_rows)

    @cached_property
    def _for_many_rows(self) -> VectorizedScorer | TraversalScorer:
        return VectorizedScorer(self.forest) if can_vectorize(self.forest) else self._for_few_rows


def _check_forest(forest: Forest, width: int) -> None:
    count = int(forest.split_counts.sum(dtype=np.int64))
    by_split = (forest.parent_leaf, forest.feature, forest.split_type, forest.threshold)
    require(
        (forest.split_counts >= 0).all()
        and (forest.code_counts >= 0).all()
        and all(
            len(array) == count for array in (*by_split, forest.missing_stays, forest.code_counts)
        )
        and len(forest.leaf_value) == len(forest.cover) == count + forest.n_trees
        and len(forest.codes) == forest.code_counts.sum(dtype=np.int64),
        "a forest's arrays disagree in length",
    )
    earlier = run_positions(forest.split_counts)
    require(
        is_within(forest.parent_leaf, 0, earlier + 1), "a split divides a leaf that does not exist"
    )
    require(is_within(forest.feature, 0, width), "a split reads a feature that does not exist")
    require(is_within(forest.split_type, 0, CATEGORY + 1), "a split is of an unknown kind")
    require(not np.isnan(forest.threshold).any(), "a threshold is not a number")
    require(
        not forest.code_counts[forest.split_type != CATEGORY].any(), "a number's split lists codes"
    )
    owner = np.repeat(np.arange(count), forest.code_counts)
    in_order = (forest.codes[1:] > forest.codes[:-1]) | (owner[1:] != owner[:-1])
    require((forest.codes >= 0).all() and in_order.all(), "a split's codes are out of order")
    require(is_bounded(forest.leaf_value), "a leaf's value is out of range")
    require(is_within(forest.cover, 0, np.inf), "a leaf's row count is out of range")
