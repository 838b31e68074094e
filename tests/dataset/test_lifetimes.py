"""The id of a thing whose rows stop at its event is no input."""

import numpy as np
import polars as pl
import pytest

import rarecast

pytestmark = pytest.mark.usefixtures("few_resamples")


def snapshots(seed, horizon=1):
    """Return synthetic monthly rows of machines, which leave when they fail."""
    random = np.random.default_rng(seed)
    machine, month = np.divmod(np.arange(900 * 12), 12)
    wear = random.normal(size=len(month))
    rows = pl.DataFrame({"machine": machine, "month": month, "wear": wear})
    fails = pl.Series(random.logistic(size=len(month)) < wear - 3.8)
    left = pl.col("month").filter("fails").min().over("machine").fill_null(99) - pl.col("month")
    return (
        rows.with_columns(fails=fails)
        .with_columns(machine=pl.format(f"M{seed}-{{}}", "machine"), left=left)
        .filter(pl.col("left") >= 0)
        .select("machine", "month", "wear", fails=pl.col("left") < horizon)
    )


@pytest.mark.parametrize(("time", "horizon"), [(None, 1), ("month", 1), ("month", 3)])
def test_the_model_is_that_of_the_table_without_the_id(time, horizon):
    rows, options = snapshots(0, horizon), {"time": time, "learner": "logistic", "n_jobs": 1}
    model = rarecast.train(rows, "fails", **options)
    twin = rarecast.train(rows.drop("machine"), "fails", **options)
    assert "machine" not in model.features
    assert "identifier-column" in {finding.code for finding in model.report.findings}
    np.testing.assert_allclose(model.predict_proba(snapshots(1)), twin.predict_proba(snapshots(1)))


def test_a_loan_is_left_out_though_some_stay_a_month_longer():
    rows = snapshots(0).rename({"machine": "loan_no"})
    again = rows.filter("fails").gather_every(8).with_columns(pl.col("month", "wear") + 1)
    model = rarecast.train(pl.concat([rows, again]), "fails", learner="logistic", n_jobs=1)
    assert "loan_no" not in model.features


def test_a_stated_category_is_kept():
    options = {"types": {"machine": "category"}, "learner": "logistic", "n_jobs": 1}
    assert "machine" in rarecast.train(snapshots(0), "fails", **options).features


@pytest.mark.parametrize("time", [None, "day"])
def test_shops_that_differ_in_risk_are_kept(time):
    random = np.random.default_rng(2)
    shop, size = random.integers(0, 300, 9000), random.normal(size=9000)
    fraud = random.logistic(size=9000) < size + random.normal(size=300)[shop] - 4
    rows = pl.DataFrame({"shop_id": [f"s{each}" for each in shop], "size": size, "fraud": fraud})
    rows = rows.with_columns(day=np.arange(9000) // 100)
    model = rarecast.train(rows, "fraud", time=time, learner="logistic", n_jobs=1)
    assert "shop_id" in model.features
