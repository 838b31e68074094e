"""Sums and products of numbers."""

import numpy as np
import pytest

from rarecast._core.column import Column
from rarecast._features.combinations import random_combinations
from rarecast._features.derivation import Derived, Deriver, describe_features
from rarecast._features.inputs import Input, Schema

SCHEMA = Schema(tuple(Input(Column(name, "number")) for name in "abc"))


@pytest.mark.parametrize(
    ("operation", "operands", "table", "name", "value", "direction"),
    [
        ("sum", (0, 1), [1, -1], "a - b", 3, {0: 1, 1: -1}),
        ("sum", (0, 1, 2), [1, 0.5, -21], "a + 0.5 * b - 21 * c", -34.5, {0: 1, 1: 1, 2: -1}),
        ("product", (1, 2), [1, 1], "b * c", 6, {1: 0, 2: 0}),
        ("product", (0, 1, 2), [1, -1, 1], "a / b * c", 4, {0: 0, 1: 0, 2: 0}),
    ],
)
def test_a_combination_is_what_its_name_says(operation, operands, table, name, value, direction):
    derived = Derived(operation, operands, np.array(table, float))
    rows = np.array([[6, 3, 2], [1, np.nan, 1]])
    np.testing.assert_equal(Deriver.pack([derived]).extend(rows)[:, -1], [value, np.nan])
    feature = describe_features(SCHEMA, [derived])[-1]
    assert (feature.name, feature.direction) == (name, direction)
    assert feature.sources == dict.fromkeys(operands, 1 / len(operands))


@pytest.mark.parametrize("operation", ["sum", "product"])
def test_an_infinite_operand_gives_an_extreme_value(operation):
    rows = np.array([[np.inf, 2, 0], [-np.inf, 2, 0]])
    high, low = Deriver.pack([Derived(operation, (0, 1), np.ones(2))]).extend(rows)[:, -1]
    assert low < -1e99 < 1e99 < high < np.inf


def test_the_terms_of_a_sum_have_equal_spread():
    scales = np.array([1e-3, 1, 1e4])
    matrix = np.random.default_rng(0).normal(size=(4000, 3)) * scales
    drawn = random_combinations(matrix, dict.fromkeys(range(3), 0.0), 4000, 0)
    sums = [each for each in drawn if each.operation == "sum"]
    assert len(sums) == len(drawn) - len(sums) == 10  # all that three numbers have, once each
    for each in sums:
        spreads = np.abs(each.table) * scales[list(each.operands)]
        np.testing.assert_allclose(spreads, spreads[0], rtol=0.1)


def test_the_numbers_that_the_pilot_uses_are_drawn_most():
    matrix = np.random.default_rng(0).normal(size=(100, 40))
    drawn = random_combinations(matrix, {j: 9.0 * (j < 8) for j in range(40)}, 100, 0)
    assert np.mean([j < 8 for each in drawn for j in each.operands]) > 0.6


def test_a_long_bag_gets_fewer_and_odd_numbers_get_none():
    matrix = np.random.default_rng(0).normal(size=(100, 12))
    matrix[:, :2] = np.nan, 7
    matrix[:, 2] = np.sign(matrix[:, 2]) * 1.7e308
    drawn = random_combinations(matrix, dict.fromkeys(range(12), 1.0), 1_000_000, 0)
    assert len(drawn) == 30
    assert min(min(each.operands) for each in drawn) == 3
    assert random_combinations(matrix, dict.fromkeys(range(4), 1.0), 100, 0) == ()
