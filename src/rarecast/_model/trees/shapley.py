"""Exact path-dependent TreeSHAP, for a block of rows at once.

Take a leaf of value ``v``, and a feature ``j`` that its path tests. Let ``o[j]`` be 1 if the row
passes all of those tests and else 0, and ``z[j]`` the product of the shares of training rows that
pass each. The leaf adds to the Shapley value of feature ``i``

    v * (o[i] - z[i]) * integral over t in [0, 1] of the product of f[j](t) for j other than i,

where ``f[j](t) = t * o[j] + (1 - t) * z[j]``. For a path of ``d`` features that is a polynomial of
degree ``d - 1``, so Gauss-Legendre quadrature with ``ceil(d / 2)`` points is exact. At each point,
one pass down the tree gives every leaf's product over all its features. One pass up sums those over
each subtree, and credits a split with the change that it makes in ``(o - z) / f``; along a path
the changes add up to the leaf's own. So a tree takes time in proportion to its leaves times ``d``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Int32s, Ints
from rarecast._core.jit import kernel
from rarecast._model.trees.arrays import Bytes, Forest, run_starts
from rarecast._model.trees.traversal import Nodes, TraversalScorer, category_code, row_stays

_BLOCK_ROWS = 128  # few enough for a tree's products to stay in the processor's cache

# What a row does at a split. It has diverged if it fails an earlier test of the same feature.
_STAYS, _MOVES, _DIVERGED = range(3)


class _Paths(NamedTuple):
    """For each split, what the path to it says about its feature."""

    # The nearest split above that tests the same feature, counted within the tree; or -1.
    previous: Ints
    previous_side: Bytes  # the side of the previous split on which this split lies
    share: Floats  # three columns: ``z`` before the split, and the shares that stay and that move


class _Quadrature(NamedTuple):
    """Gauss-Legendre rules on [0, 1], end to end."""

    bounds: Ints  # for each tree, where its rule starts and ends
    points: Floats
    weights: Floats


class TreeShap:
    """A forest prepared for TreeSHAP. The values add up to the score less its mean."""

    def __init__(self, forest: Forest, traversal: TraversalScorer) -> None:
        starts = run_starts(forest.split_counts)
        paths, depths = _trace_paths(starts, forest.parent_leaf, forest.feature, forest.cover)
        trees = starts, forest.parent_leaf, forest.leaf_value, *traversal.split_tests
        self._plan = (*trees, paths, _quadrature(depths))

    def credit(self, columns: Floats, effects: Floats) -> None:
        """Add each feature's Shapley value in each row to its effect."""
        _add_shapley_values(*self._plan, columns, effects)


def _quadrature(depths: Ints) -> _Quadrature:
    sizes, rule = np.unique(np.maximum((depths + 1) // 2, 1), return_inverse=True)
    rules = [np.array(np.polynomial.legendre.leggauss(size)) for size in sizes.tolist()]
    (points, weights), starts = np.hstack([np.empty((2, 0)), *rules]), run_starts(sizes)
    return _Quadrature(
        np.column_stack([starts[rule], starts[rule + 1]]), (points + 1) / 2, weights / 2
    )


@kernel
def _trace_paths(
    starts: Ints, parent: Int32s, feature: Int32s, cover: NDArray[np.float32]
) -> tuple[_Paths, Ints]:
    """Return the paths, and for each tree the most distinct features on any path."""
    count, rows = len(parent), cover.astype(np.float64)
    previous, previous_side = np.empty(count, np.int64), np.zeros(count, np.uint8)
    share, depths = np.ones((count, 3)), np.zeros(len(starts) - 1, np.int64)
    # The branch above each leaf and each split, as twice its split plus its side; -1 at the root.
    above_leaf, above_split = np.full(len(cover), -1), np.empty(count, np.int64)
    distinct = np.zeros(len(cover), np.int64)
    for tree in range(len(depths)):
        first, end = starts[tree], starts[tree + 1]
        for split in range(end - 1, first - 1, -1):
            old, new = first + tree + parent[split], split + tree + 1
            both = rows[old] + rows[new]
            share[split, 1 + _STAYS] = rows[old] / both if both else 0.5
            share[split, 1 + _MOVES] = rows[new] / both if both else 0.5
            rows[old] = both
        for split in range(first, end):
            old, new = first + tree + parent[split], split + tree + 1
            branch = above_split[split] = above_leaf[old]
            above_leaf[old], above_leaf[new] = 2 * split + _STAYS, 2 * split + _MOVES
            while branch >= 0 and feature[branch // 2] != feature[split]:
                branch = above_split[branch // 2]
            previous[split] = branch // 2 - first if branch >= 0 else -1
            if branch >= 0:
                previous_side[split] = branch % 2
                share[split, 0] = share[branch // 2, 0] * share[branch // 2, 1 + branch % 2]
            distinct[old] = distinct[new] = distinct[old] + (branch < 0)
            depths[tree] = max(depths[tree], distinct[old])
    return _Paths(previous, previous_side, share), depths


@kernel
def _add_shapley_values(
    starts: Ints,
    parent: Int32s,
    value: Floats,
    nodes: Nodes,
    listed: Bytes,
    paths: _Paths,
    quadrature: _Quadrature,
    columns: Floats,
    effects: Floats,
) -> None:
    most_splits = 0
    for tree in range(len(starts) - 1):
        most_splits = max(most_splits, starts[tree + 1] - starts[tree])
    for start in range(0, columns.shape[1], _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, columns.shape[1] - start)
        outcomes = np.empty((most_splits, rows), np.uint8)
        products = np.empty((most_splits + 1, rows))
        for tree in range(len(starts) - 1):
            first, end = starts[tree], starts[tree + 1]
            _find_outcomes(first, end, nodes, listed, paths, columns, start, outcomes)
            for point in range(quadrature.bounds[tree, 0], quadrature.bounds[tree, 1]):
                t, weight = quadrature.points[point], quadrature.weights[point]
                _multiply_down(first, end, parent, paths.share, t, outcomes, products)
                for leaf in range(end - first + 1):
                    scale = weight * value[first + tree + leaf]
                    for row in range(rows):
                        products[leaf, row] *= scale
                _credit_up(
                    first, end, parent, nodes, paths.share, t, outcomes, products, effects, start
                )


@kernel
def _find_outcomes(
    first: int,
    end: int,
    nodes: Nodes,
    listed: Bytes,
    paths: _Paths,
    columns: Floats,
    start: int,
    outcomes: Bytes,
) -> None:
    for split in range(first, end):
        node, split_outcomes = nodes[split], outcomes[split - first]
        values = columns[node["feature"], start:]
        for row in range(len(split_outcomes)):
            stays = row_stays(node, values[row], category_code(values[row]), listed)
            split_outcomes[row] = _STAYS if stays else _MOVES
        if paths.previous[split] >= 0:
            earlier, side = outcomes[paths.previous[split]], paths.previous_side[split]
            for row in range(len(split_outcomes)):
                split_outcomes[row] = split_outcomes[row] if earlier[row] == side else _DIVERGED


@kernel
def _multiply_down(
    first: int, end: int, parent: Int32s, share: Floats, t: float, outcomes: Bytes, products: Floats
) -> None:
    """Give each leaf its product of ``f``: a split multiplies by the new ``f`` over the old."""
    products[0] = 1.0
    for split in range(first, end):
        stay, move = share[split, 1 + _STAYS], share[split, 1 + _MOVES]
        # The parts of the old ``f``, where the row has not diverged, as shares of it.
        followed = t / (t + (1 - t) * share[split, 0])
        averaged = (1 - t) * share[split, 0] / (t + (1 - t) * share[split, 0])
        in_tree, old, new = split - first, np.uint64(parent[split]), np.uint64(split - first + 1)
        for row in range(products.shape[1]):
            outcome, product = outcomes[np.uint64(in_tree), row], products[old, row]
            common = 1.0 if outcome == _DIVERGED else averaged
            products[old, row] = product * (
                common * stay + (followed if outcome == _STAYS else 0.0)
            )
            products[new, row] = product * (
                common * move + (followed if outcome == _MOVES else 0.0)
            )


@kernel
def _credit_up(
    first: int,
    end: int,
    parent: Int32s,
    nodes: Nodes,
    share: Floats,
    t: float,
    outcomes: Bytes,
    sums: Floats,
    effects: Floats,
    start: int,
) -> None:
    """Merge the leaves again, crediting each side's sum times its change in ``(o - z) / f``."""
    for split in range(end - 1, first - 1, -1):
        z = share[split, 0]
        before = _ratio(z, t)
        stayed = _ratio(z * share[split, 1 + _STAYS], t) - before
        moved = _ratio(z * share[split, 1 + _MOVES], t) - before
        failed = -1 / (1 - t) - before  # where ``o`` is 0, the ratio does not depend on ``z``
        in_tree, old, new = split - first, np.uint64(parent[split]), np.uint64(split - first + 1)
        feature = nodes[split]["feature"]
        for row in range(sums.shape[1]):
            outcome, of_old, of_new = (
                outcomes[np.uint64(in_tree), row],
                sums[old, row],
                sums[new, row],
            )
            credit = of_old * (stayed if outcome == _STAYS else failed)
            credit += of_new * (moved if outcome == _MOVES else failed)
            effects[feature, np.uint64(start + row)] += 0.0 if outcome == _DIVERGED else credit
            sums[old, row] = of_old + of_new


@kernel
def _ratio(z: float, t: float) -> float:
    """Return ``(o - z) / f`` where ``o`` is 1."""
    return (1 - z) / (t + (1 - t) * z)
