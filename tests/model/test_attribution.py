"""A ratio's contribution goes to the number that made it high."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._features.derivation import Derived
from rarecast._model.attribution import operand_shares


def test_only_the_operands_that_push_the_result_have_a_share():
    values = np.array([[8, 2], [1, 0.25], [np.e, 1 / np.e**3], [np.nan, 1]])
    shares = operand_shares(Derived("log_ratio", (4, 7)), values, np.ones(2))
    np.testing.assert_allclose(shares, [[1, 0], [0, 1], [0.25, 0.75], [0.5, 0.5]])


def test_pushes_too_large_to_add_are_still_shared():
    values = np.array([[1.5e308, 1.0], [-1.5e308, 1.0]])
    shares = operand_shares(Derived("product", (0, 1), np.ones(2)), values, np.array([0.1, 0.1]))
    np.testing.assert_allclose(shares, [[1 / 1.9, 0.9 / 1.9]] * 2)


@pytest.mark.usefixtures("few_resamples", "one_thread")
@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_a_high_limit_is_not_the_adverse_reason_for_a_high_use_of_it():
    random = np.random.default_rng(2)
    debt = random.lognormal(7, 1.2, 3000)
    limit = debt * random.lognormal(0.5, 0.25, 3000)
    event = random.logistic(size=3000) < 12 * np.log(debt / limit) + 3
    table = pl.DataFrame({"limit": limit, "debt": debt, "y": event})
    model = rarecast.train(table, "y", learner_params={"num_iterations": 20}, test_size=0)
    assert "limit" in model.report.to_dict()["origin"]["derived_features"]
    rich = table.filter(pl.col("limit") > np.quantile(limit, 0.75))
    declined = model.predict_table(rich, reasons=1, adverse=True).filter("prediction")
    assert declined["reason_1"].unique().to_list() == ["debt"]
