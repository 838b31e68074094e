"""Terms, the average of the bags, and the effects that add up to it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from rarecast._learners.lightgbm.parser import forest_from_booster
from rarecast._model.additive import AdditiveTerms, Curve, Levels
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._model.trees.component import Trees
from tests.model.test_kernels import fit, synthetic


def additive(intercept, terms):
    return BagModel(intercept, (AdditiveTerms(terms),))


def log_odds(matrix, *bags):
    return Ensemble(bags).log_odds(matrix)


@pytest.fixture(scope="module")
def mixed():
    x, y = synthetic(3, rows=9000)
    rng = np.random.default_rng(0)

    def bag(part):
        curve = Curve(0, np.sort(rng.normal(size=9)), rng.normal(size=9), 0.1)
        terms = curve, Levels(5, rng.normal(size=10), -0.2)
        return BagModel(
            -3.0 + part,
            (Trees(forest_from_booster(fit(x[part::9], y[part::9], 12))), AdditiveTerms(terms)),
        )

    return x, tuple(map(bag, range(3)))


@given(seed=st.integers(0, 1000), knots=st.integers(1, 40))
def test_a_curve_is_numpys_interpolation(seed, knots):
    rng = np.random.default_rng(seed)
    at, values = np.sort(rng.normal(size=knots)), rng.normal(size=knots)
    x = np.concatenate([2 * rng.normal(size=1500), at])
    scores = log_odds(x[:, None], additive(1.0, (Curve(0, at, values, 7.0),)))
    np.testing.assert_allclose(scores, 1 + np.interp(x, at, values), atol=1e-12)


def test_terms_have_a_value_for_what_they_cannot_read():
    x = np.array([[np.nan, np.inf, -np.inf, -1, 3, 0, 2]]).T
    curve = Curve(0, np.array([-4.0, 4.0]), np.array([-4.0, 4.0]), 9.0)
    levels = Levels(0, np.array([10.0, 20.0, 30.0]), 9.0)
    assert log_odds(x, additive(0.0, (curve,))).tolist() == [9, 4, -4, -1, 3, 0, 2]
    assert log_odds(x, additive(0.0, (levels,))).tolist() == [9, 9, 9, 9, 9, 10, 30]


def test_huge_values_never_give_nan():
    knots, values = np.array([0, 1e-300]), np.array([0, 1e100])
    terms = Curve(0, knots, values, 0.0), Curve(1, knots, -values, 0.0)
    x = np.array([[1e308, 1e308], [1e308, -1e308], [-np.inf, 1e-301]])
    assert np.sign(log_odds(x, additive(0.0, terms), additive(0.0, terms))).tolist() == [0, 1, -1]


def test_probabilities_are_averaged_not_log_odds(mixed):
    x, bags = mixed
    mean = np.mean([expit(log_odds(x, bag)) for bag in bags], axis=0)
    np.testing.assert_allclose(log_odds(x, *bags), logit(mean), atol=1e-9)


def test_the_average_keeps_its_precision_in_both_tails():
    for sign in (1, -1):
        score = log_odds(np.zeros((1, 1)), BagModel(sign * 50.0), BagModel(sign * 60.0))
        assert score[0] == pytest.approx(sign * (50 + np.log(2 / (1 + np.exp(-10)))), abs=1e-12)


def test_a_rows_bits_do_not_depend_on_its_batch_or_layout(mixed):
    x, bags = mixed
    scorer = Ensemble(bags)
    whole, (_, effects) = scorer.log_odds(x), scorer.contributions(x)
    for rows in (slice(0), slice(7, 8), slice(5, 9), slice(100, 333), slice(None, None, -3)):
        np.testing.assert_array_equal(scorer.log_odds(x[rows]), whole[rows])
        np.testing.assert_array_equal(scorer.contributions(x[rows])[1], effects[rows])
    np.testing.assert_array_equal(scorer.log_odds(np.asfortranarray(x)), whole)


@pytest.mark.parametrize("count", [1, 3])
def test_effects_add_up_to_the_log_odds(mixed, count):
    x, bags = mixed
    scorer = Ensemble(bags[:count])
    base, effects = scorer.contributions(x)
    np.testing.assert_allclose(base + effects.sum(axis=1), scorer.log_odds(x), atol=1e-10)


def test_effects_of_stumps_are_lightgbms_shapley_values():
    # With one split a tree, crediting the path and TreeSHAP are the same thing.
    x, y = synthetic(0)
    booster = fit(x, y, 40, num_leaves=2)
    base, effects = Ensemble(
        (BagModel(0.0, (Trees(forest_from_booster(booster)),)),)
    ).contributions(x)
    expected = booster.predict(x, pred_contrib=True)
    np.testing.assert_allclose(effects, expected[:, :-1], atol=1e-12)
    assert base == pytest.approx(expected[0, -1])


def test_the_base_of_deep_trees_is_their_mean_over_the_training_rows():
    x, y = synthetic(0)
    booster = fit(x, y, 10)
    base, _ = Ensemble((BagModel(0.0, (Trees(forest_from_booster(booster)),)),)).contributions(
        x[:1]
    )
    assert base == pytest.approx(booster.predict(x, raw_score=True).mean())
