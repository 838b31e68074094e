"""Tables that have been through other programs give the right result, or a refusal."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, UsageError
from tests.synthetic import claims, estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]


def payments(rows=5000, cards=60, seed=0):
    """Return 100 days of payments, of which those before five in the morning are riskier."""
    random = np.random.default_rng(seed)
    seconds, card = np.sort(random.integers(0, 100 * 86_400, rows)), random.integers(0, cards, rows)
    log_odds = (
        -3.5 + 2.5 * (seconds % 86_400 < 18_000) + np.random.default_rng(0).normal(size=cards)[card]
    )
    table = {
        "card": card,
        "amount": random.lognormal(size=rows),
        "y": random.logistic(size=rows) < log_odds,
    }
    return pl.DataFrame(table).with_columns(
        at=datetime(2024, 1, 1) + pl.duration(seconds=pl.Series(seconds))
    )


@pytest.mark.parametrize(
    ("written", "week"),
    [
        (pl.col("at").dt.epoch("s"), 604_800),
        (pl.col("at").dt.epoch("ms"), 604_800_000),
        (pl.col("at").dt.strftime("%Y%m%d%H%M").cast(int), "7d"),
    ],
)
def test_a_time_that_is_a_number_keeps_its_hour(written, week):
    table = payments().drop("card").with_columns(written)
    model = rarecast.train(table, "y", time="at", label_delay=week, learner="lightgbm")
    assert estimate(model.report, "roc_auc") > 0.68
    assert model.recipe["options"]["label_delay"] in (week, "7d")


def test_ids_that_a_spreadsheet_has_rounded_are_refused():
    table = payments().with_columns(card=pl.format("4.5321{}E+15", pl.col("card") % 10))
    with pytest.raises(DataError, match=r"4\.53210E\+15.*rounded") as refused:
        rarecast.train(table, "y", time="at", entities="card")
    assert refused.value.code == "names-ambiguous"


def test_the_names_of_a_few_dozen_entities_are_not_stored(tmp_path):
    table = payments().with_columns(holder=pl.format("Holder {}", "card"))
    model = rarecast.train(table, "y", time="at", entities="card", learner="logistic")
    model.report.save(tmp_path / "report.html")
    assert "holder" in model.features
    assert "holder 1" not in (tmp_path / "report.html").read_text().lower()
    with pytest.raises(UsageError, match="names no value"):
        model.effects("holder")


def test_rows_of_training_are_known_after_an_edit():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(6000, 12))).with_columns(
        age=random.integers(20, 70, 6000)
    )
    table = table.with_columns(y=table["column_0"] + random.logistic(size=6000) > 3)
    model = rarecast.train(
        table[:3000],
        "y",
        learner="lightgbm",
        learner_params={"num_leaves": 60, "min_data_in_leaf": 3},
    )
    assert estimate(model.evaluate(table[3000:]), "roc_auc") < 0.8
    with pytest.raises(DataError, match="half their columns") as refused:
        model.evaluate(table[:3000].with_columns(pl.col("age") + 1))
    assert refused.value.code == "seen-rows"


def test_a_column_with_two_uses_may_change_its_case():
    options = {"time": "at", "label_delay": "1d", "threshold": "cost_fp=1,cost_fn=amount"}
    model = rarecast.train(payments(), "y", learner="lightgbm", **options)
    later = payments(seed=1)
    for judge in (model.evaluate, model.monitor, lambda rows: model.retune(rows).report):
        assert judge(later.rename(str.upper)).metrics.equals(judge(later).metrics)


def test_a_cost_that_is_read_as_a_category_is_refused():
    table = claims(1000)[0].with_columns(fee=1 + pl.int_range(1000) % 4)
    with pytest.raises(UsageError, match='"fee" is read as a category'):
        rarecast.train(table, "y", types={"fee": "category"}, threshold="cost_fp=fee,cost_fn=9")
