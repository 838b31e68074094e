"""TreeSHAP against the definition of a Shapley value, and against LightGBM's."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarecast._learners.lightgbm.parser import forest_from_booster
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.trees.arrays import Forest
from rarecast._model.trees.component import Trees
from tests.model.test_kernels import edge_rows, fit, synthetic

FEATURES = 5


def shapley_values(forest, x):
    base, values = Ensemble((BagModel(0.0, (Trees(forest),)),)).contributions(x, exact=True)
    return np.column_stack([values, np.full(len(x), base)])


def random_tree(rng, splits):
    """Return a tree that may test a feature again and again, and have leaves of no rows."""
    return Forest(
        split_counts=np.array([splits], np.int32),
        parent_leaf=np.array([rng.integers(k // 2, k + 1) for k in range(splits)], np.int32),
        feature=rng.integers(0, FEATURES, splits, np.int32),
        split_type=np.zeros(splits, np.uint8),
        threshold=rng.normal(size=splits),
        missing_stays=np.zeros(splits, bool),
        code_counts=np.zeros(splits, np.int32),
        codes=np.zeros(0, np.int32),
        leaf_value=rng.normal(size=splits + 1),
        cover=rng.choice([0, 1, 7, 50_000], splits + 1).astype(np.float32),
    )


def expected_output(tree, row, known):
    """Follow the row at splits on known features, and average by training rows at the others."""
    value, rows = tree.leaf_value.tolist(), tree.cover.tolist()
    for k, old in reversed(list(enumerate(tree.parent_leaf))):
        both = rows[old] + rows[k + 1]
        moves = rows[k + 1] / both if both else 0.5
        if tree.feature[k] in known:
            moves = float(row[tree.feature[k]] > tree.threshold[k])
        value[old], rows[old] = (1 - moves) * value[old] + moves * value[k + 1], both
    return value[0]


@settings(max_examples=40)
@given(st.integers(0, 1000), st.integers(0, 14))
def test_the_values_are_the_sum_over_all_coalitions(seed, splits):
    rng = np.random.default_rng(seed)
    tree, row, expected = random_tree(rng, splits), rng.normal(size=FEATURES), np.zeros(FEATURES)
    for feature in range(FEATURES):
        for size in range(FEATURES):
            for known in combinations(set(range(FEATURES)) - {feature}, size):
                with_it = expected_output(tree, row, {feature, *known})
                gain = with_it - expected_output(tree, row, known)
                expected[feature] += gain / (FEATURES * comb(FEATURES - 1, size))
    found = shapley_values(tree, row[None])[0]
    np.testing.assert_allclose(found, [*expected, expected_output(tree, row, ())], atol=1e-12)


@pytest.mark.parametrize(
    "params",
    [
        {"num_leaves": 120},
        {"zero_as_missing": True},
        {"bagging_fraction": 0.5, "bagging_freq": 1},
        {"min_gain_to_split": 1e9},
    ],
)
def test_the_values_are_lightgbms_on_edge_rows(params):
    x, y = synthetic(1)
    booster = fit(x, y, 5, **params)
    forest = forest_from_booster(booster)
    rows = edge_rows(forest, x, 300)
    found = shapley_values(forest, rows)
    expected = booster.predict(rows, pred_contrib=True, num_threads=1)
    np.testing.assert_allclose(found, expected, atol=1e-9, rtol=0)
    for some in (slice(0), slice(7, 8), slice(100, 233)):
        np.testing.assert_array_equal(shapley_values(forest, rows[some]), found[some])
