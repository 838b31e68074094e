"""The vectorised kernel, its fallback and the traversal against LightGBM itself, bit for bit."""

from contextlib import nullcontext

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarecast._learners.lightgbm.parser import forest_from_booster
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.trees.arrays import CATEGORY, ZERO_WIDTH, Forest, link_splits, run_starts
from rarecast._model.trees.component import Trees
from rarecast._model.trees.traversal import TraversalScorer
from rarecast._model.trees.vectorized import VectorizedScorer, can_vectorize
from tests.model.fallbacks import falling_back

ODD_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-36, -1e-36, ZERO_WIDTH, -ZERO_WIDTH, -0.5, -1]
ODD_VALUES += [2.9, 1e300, -1e300, 2.0**31, 2.0**32, 2.0**32 + 1, 5e-324]


def synthetic(seed, rows=600, levels=12, missing=0.2):
    """Return a smooth, a mostly zero, a whole and a gappy number, two categories, and labels."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    x[:, 1] *= rng.random(rows) < 0.4
    x[:, 2] = np.round(x[:, 2] * 2)
    x[:, 4], x[:, 5] = rng.integers(0, 4, rows), rng.integers(0, levels, rows)
    signal = x[:, :4].sum(axis=1) + np.sin(7 * x[:, 4:]).sum(axis=1)
    gaps = rng.random((rows, 3)) < missing
    x[:, 3:][gaps] = np.nan
    return x, signal + 2 * gaps[:, 0] + rng.logistic(size=rows) > 1


def fit(x, y, rounds, **params):
    params = {"objective": "binary", "verbose": -1, "num_threads": 1, "seed": 0} | params
    loose = {"min_data_in_leaf": 1, "min_data_per_group": 1, "min_sum_hessian_in_leaf": 1e-6}
    data = lightgbm.Dataset(x, y, categorical_feature=[4, 5])
    loose |= {"min_data_in_bin": 1, "cat_smooth": 1, "cat_l2": 0}
    return lightgbm.train(loose | params, data, rounds)


def edge_rows(forest, x, rows):
    """Return training rows in which half the cells are on or beside a threshold, or odd."""
    rng = np.random.default_rng(rows)
    result = x[rng.integers(0, len(x), rows)]
    for feature in range(x.shape[1]):
        cuts = np.append(forest.threshold[forest.feature == feature], ODD_VALUES)
        near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
        choice = rng.random(rows)
        result[choice < 0.5, feature] = rng.choice(near, (choice < 0.5).sum())
        result[choice < 0.15, feature] = rng.choice(ODD_VALUES, (choice < 0.15).sum())
    return result


def assert_same_bits(booster, x, rows):
    forest = forest_from_booster(booster)
    matrix = edge_rows(forest, x, rows)
    expected = booster.predict(matrix, raw_score=True, num_threads=1)
    first_leaf = run_starts(forest.split_counts + 1)[:-1, None]
    vectorized, found = VectorizedScorer(forest), []
    for way, scorer, context in [
        ("vectorized", vectorized, nullcontext),
        ("fallback", vectorized, falling_back),
        ("traversal", TraversalScorer(forest, link_splits(forest)), nullcontext),
    ]:
        total, leaves = np.zeros(rows), np.empty((forest.n_trees, rows), forest.leaf_type)
        with context():
            scorer.add(np.ascontiguousarray(matrix.T), total, leaves)
        np.testing.assert_array_equal(total, expected, err_msg=way)
        np.testing.assert_array_equal(sum(forest.leaf_value[first_leaf + leaves]), expected, way)
        found.append(leaves)
    assert all((leaves == found[0]).all() for leaves in found)
    np.testing.assert_array_equal(
        Ensemble((BagModel(0.0, (Trees(forest),)),)).log_odds(matrix), expected
    )
    return forest


@given(
    seed=st.integers(0, 10_000),
    rounds=st.integers(1, 14),
    rows=st.sampled_from([1, 3, 63, 65, 700, 2049, 8200]),
    missing=st.sampled_from([0.0, 0.2]),
    levels=st.sampled_from([3, 40, 150]),
    params=st.fixed_dictionaries(
        {
            "num_leaves": st.integers(2, 70),
            "max_bin": st.sampled_from([3, 255, 1000]),
            "zero_as_missing": st.booleans(),
            "use_missing": st.booleans(),
            "extra_trees": st.booleans(),
            "boosting": st.sampled_from(["gbdt", "dart"]),
        }
    ),
)
def test_raw_scores_equal_lightgbms(seed, rounds, rows, missing, levels, params):
    x, y = synthetic(seed, levels=levels, missing=missing)
    assert_same_bits(fit(x, y, rounds, **params), x, rows)


def test_a_feature_may_have_any_number_of_thresholds():
    x, y = synthetic(0, rows=6000)
    forest = assert_same_bits(fit(x, y, 60, max_bin=5000, num_leaves=100), x, 3000)
    assert len(np.unique(forest.threshold[forest.feature == 0])) > 2 * 255


def test_a_category_may_have_thousands_of_levels():
    x, y = synthetic(0, rows=20_000, levels=4000)
    forest = assert_same_bits(fit(x, y, 30, max_bin=5000, max_cat_threshold=500), x, 3000)
    assert len(np.unique(forest.codes)) > 2000
    assert np.count_nonzero((forest.split_type == CATEGORY) & (forest.feature == 5)) > 128


def test_category_codes_may_be_far_apart():
    x, y = synthetic(0)
    x[:, 5] *= 90_001
    assert assert_same_bits(fit(x, y, 5), x, 500).codes.max() > 500_000


@pytest.mark.parametrize("leaves", [255, 256, 257, 900, 4500])
def test_large_trees(leaves):
    x, _ = synthetic(1, rows=max(3000, 5 * leaves))
    y = np.random.default_rng(2).random(len(x))
    forest = assert_same_bits(fit(x, y, 2, num_leaves=leaves, objective="l2"), x, 2500)
    assert forest.split_counts.max() + 1 == leaves
    assert can_vectorize(forest) == (leaves <= 4096)


def test_a_model_that_never_split():
    x, y = synthetic(0)
    forest = assert_same_bits(fit(x, y, 3, min_gain_to_split=1e9), x, 100)
    assert forest.split_counts.tolist() == [0]


def test_forests_are_cut_scaled_renumbered_and_joined():
    x, y = synthetic(0)
    first, second = fit(x, y, 9), fit(x[::2], y[::2], 5, num_leaves=5)
    places = np.array([6, 0, 3, 1, 5, 2])
    wider = np.zeros((len(x), 7))
    wider[:, places] = x
    forest = Forest.join(
        [forest_from_booster(first, 4).scaled(0.25), forest_from_booster(second)]
    ).renumbered(places)
    expected = 0.25 * first.predict(x, num_iteration=4, raw_score=True)
    expected += second.predict(x, raw_score=True)
    assert forest.n_trees == 9
    scores = Ensemble((BagModel(0.0, (Trees(forest),)),)).log_odds(wider)
    np.testing.assert_allclose(scores, expected, atol=1e-14)
