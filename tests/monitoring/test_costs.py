"""A cost column that is no input, and that breaks in the latest rows."""

import polars as pl
import pytest

import rarecast
from benchmarks.acting import cases

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")


def payments(seed, start=0):
    return cases(seed, 10_000, 100, start, intercept=-4.0).drop("truth", "reported")


@pytest.fixture(scope="module")
def model(few_resamples):
    options = {"time": "day", "learner": "logistic", "ignore": "amount"}
    return rarecast.train(payments(0), "fraud", threshold="cost_fp=1,cost_fn=amount", **options)


@pytest.mark.parametrize("factor", [100, 0.01, 0, None])
def test_a_broken_cost_is_named(model, factor):
    amount = pl.col("amount") * pl.when(pl.col("day") > 185).then(factor).otherwise(1.0)
    table = payments(1, 100).with_columns(amount).sample(fraction=1, shuffle=True, seed=0)
    report = model.monitor(table, every=5)
    first = report.to_dict()["changes"][0]
    assert (first["column"], first["remedy"]) == ("amount", "mend the feed")
    assert '"amount"' in str(report)
    with pytest.raises(rarecast.DataError, match='"amount"'):
        model.evaluate(table)


def test_sound_costs_pass_in_any_order(model):
    table = payments(1, 100).sort("amount")
    assert not model.monitor(table, every=5).to_dict()["changes"]
    assert model.evaluate(table.drop("day"))
