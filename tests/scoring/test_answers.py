"""Yes and no, where training had true and false."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.String])
def test_yes_and_no_are_read_only_in_a_column_of_booleans(dtype):
    random = np.random.default_rng(0)
    abroad, amount = random.random(1500) < 0.3, random.normal(size=1500)
    fraud = random.logistic(size=1500) < 2 * abroad + amount - 3
    table = pl.DataFrame({"abroad": abroad, "amount": amount, "fraud": fraud})
    model = rarecast.train(table.cast({"abroad": dtype}), "fraud", learner="logistic", n_jobs=1)
    expected = model.predict_proba({"abroad": [True, False, True], "amount": [1.0] * 3})
    found = model.predict_proba({"abroad": ["Yes", "no", "Y"], "amount": [1.0] * 3})
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(model.predict_proba({"abroad": "NO", "amount": 1}), expected[1:2])
    with pytest.raises(DataError, match='"amount"'):
        model.predict_proba({"abroad": True, "amount": "no"})
