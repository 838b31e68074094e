"""The search for pairs and triples of categories."""

import numpy as np
import pytest
from scipy.special import expit

from rarecast._features.crosses import cross_feature, find_crosses
from rarecast._features.derivation import Deriver
from rarecast._features.encodings import EncodingRows, sums_outside_folds

ROWS = 6000


def found(codes, log_odds, rng, units=None):
    """Search with a pilot that knows nothing. The rows of a unit share a label."""
    units = np.arange(ROWS) if units is None else units
    event = (rng.random(ROWS) < expit(log_odds))[units]
    rows = EncodingRows(codes * 1.0, event, np.ones(ROWS), units % 5, units)
    return find_crosses(rows, np.zeros(ROWS), np.ones(ROWS), dict(enumerate(codes.max(0) + 1)))


def categories(rng, levels=(12, 12, 5, 3, 40, 900)):
    return rng.integers(0, levels, (ROWS, len(levels)))


@pytest.mark.parametrize("base", [-4.5, -2.0])
def test_nothing_is_crossed_on_noise(base):
    for rng in map(np.random.default_rng, range(10)):
        assert found(categories(rng), base, rng) == []


def test_categories_that_act_alone_are_not_crossed():
    for rng in map(np.random.default_rng, range(5)):
        codes = categories(rng)
        effects = rng.normal(size=(900, 6))[codes, np.arange(6)]
        assert found(codes, -2.5 + 0.7 * effects.sum(axis=1), rng) == []


def test_repeated_rows_of_a_group_are_no_evidence():
    for rng in map(np.random.default_rng, range(10)):
        units = np.arange(ROWS) // 30
        assert found(categories(rng)[units], -1.0, rng, units) == []


def test_a_pair_and_a_triple_that_act_together_are_found():
    rng = np.random.default_rng(0)
    codes = categories(rng)
    pair = rng.normal(size=(12, 12))[codes[:, 0], codes[:, 1]]
    triple = rng.normal(size=(12, 5, 3))[codes[:, 1], codes[:, 2], codes[:, 3]]
    crosses = found(codes, -2.5 + 1.2 * (pair + triple), rng)
    assert set(crosses[:2]) == {(0, 1), (1, 2, 3)}
    assert len(crosses) <= 4


def test_a_cross_has_one_code_for_each_known_combination():
    known = np.array([[0, 1, 2], [1, 0, 2], [0, 1, 2], [np.nan, 0, 0], [49_999, 49_999, 49_999]])
    unknown = np.array([[0, 0, 0], [1, 1, 2], [0, np.nan, 0], [49_999, 49_999, 49_998]])
    deriver = Deriver.pack([cross_feature(known, (0, 1, 2))])
    assert deriver.extend(known)[:, -1].tolist() == [0, 1, 0, 3, 2]
    assert np.isnan(deriver.extend(unknown)[:, -1]).all()


def test_a_sum_outside_a_fold_is_untouched_by_that_fold():
    rng = np.random.default_rng(0)
    indices, folds, values = rng.integers(0, 4, 90), rng.integers(0, 3, 90), rng.random(90)
    sums = sums_outside_folds(indices, 5, folds, values)
    for fold in range(4):
        np.testing.assert_allclose(sums[fold], np.bincount(indices, values * (folds != fold), 5))
    changed = sums_outside_folds(indices, 5, folds, np.where(folds == 1, 1e9, values))
    np.testing.assert_array_equal(changed[1], sums[1])
