"""The effects that are summed for each leaf, against a walk that credits each split in turn."""

import numpy as np
import pytest

from rarecast._learners.lightgbm.parser import forest_from_booster
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.trees.component import Trees
from tests.model.test_kernels import edge_rows, fit, synthetic


def paths(node, effects):
    """Yield each leaf's index and effects, from LightGBM's own description of a tree."""
    if "split_feature" not in node:
        yield node.get("leaf_index", 0), effects
        return
    for child in (node["left_child"], node["right_child"]):
        own = effects.copy()
        own[node["split_feature"]] += mean(child)[0] - mean(node)[0]
        yield from paths(child, own)


def mean(node):
    if "split_feature" not in node:
        return node["leaf_value"], node["leaf_count"]
    values, counts = zip(mean(node["left_child"]), mean(node["right_child"]), strict=True)
    return np.average(values, weights=counts), sum(counts)


@pytest.mark.parametrize(
    "params",
    [{"num_leaves": 2}, {"zero_as_missing": True}, {"num_leaves": 300}, {"min_gain_to_split": 1e9}],
)
def test_each_split_on_the_path_is_credited(params):
    x, y = synthetic(0, rows=3000)
    booster = fit(x, y, 7, **params)
    forest = forest_from_booster(booster)
    matrix = edge_rows(forest, x, 1300)
    leaves = booster.predict(matrix, pred_leaf=True, num_threads=1).reshape(len(matrix), -1)
    expected = np.zeros(matrix.shape)
    for tree, reached in zip(booster.dump_model()["tree_info"], leaves.T, strict=True):
        by_leaf = dict(paths(tree["tree_structure"], np.zeros(6)))
        expected += [by_leaf[leaf] for leaf in reached]
    ensemble, scores = Ensemble((BagModel(0.0, (Trees(forest),)),)), np.empty(len(matrix))
    _, effects = ensemble.contributions(matrix, scores=scores)
    np.testing.assert_allclose(effects, expected, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(scores, ensemble.log_odds(matrix))
    np.testing.assert_array_equal(ensemble.contributions(matrix[:3])[1], effects[:3])
