"""Columns that give the answer away, and labels that are mostly absent, in synthetic tables."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.synthetic import claims, codes, messages

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
ROW, EVENT = pl.int_range(pl.len()), pl.col("y")
LEAKS = {
    "paid": EVENT * pl.col("a").exp(),
    "partly paid": (EVENT & (ROW % 2 == 0)) * pl.col("a").exp(),
    "score": EVENT * 7 + pl.col("noise"),
    "status": pl.when(EVENT).then(pl.lit("closed")).otherwise(pl.lit("open")),
    "status with slips": (EVENT & (ROW % 25 > 0)) | (ROW % 500 == 0),
    "absent": pl.when(~EVENT | (ROW % 3 > 0)).then(pl.col("noise")),
    "closed on": pl.when(EVENT).then(pl.lit(date(2024, 1, 1)) + pl.duration(days=ROW % 300)),
    "reason": pl.when(EVENT & (ROW % 3 > 0)).then(pl.format("r{}", ROW % 170)),
    "remark": pl.format(
        "case {} was {} by the desk",
        ROW,
        pl.when(~EVENT)
        .then(pl.lit("read"))
        .when(ROW % 2 == 0)
        .then(pl.lit("reversed"))
        .otherwise(pl.lit("blocked")),
    ),
}


def fit(table, **options):
    return rarecast.train(table, "y", learner="logistic", **options)


def test_every_column_that_gives_the_answer_away_is_named_at_once():
    with pytest.raises(rarecast.DataError) as caught:
        fit(claims(3000)[0].with_columns(**LEAKS), types={"remark": "text"})
    assert caught.value.code == "leakage"
    named = ", ".join(f'"{name}"' for name in LEAKS)
    assert f"columns {named} nearly" in str(caught.value)


def test_where_a_quarter_of_the_rows_are_events_half_of_them_must_be_certain():
    table = claims(2000)[0].with_columns(y=ROW % 4 == 0)
    with pytest.raises(rarecast.DataError, match='"recovered" nearly'):
        fit(table.with_columns(recovered=(EVENT & (ROW % 3 > 0)) * pl.col("a").exp()))
    assert "sign" in fit(table.with_columns(sign=EVENT & (ROW % 3 == 0))).features


def test_a_leak_that_is_allowed_is_learnt_with_a_note():
    model = fit(claims(3000)[0].with_columns(paid=LEAKS["paid"]), allow=["leakage"])
    assert ("paid" in model.features, codes(model)["leakage"].level) == (True, "info")


def test_strong_columns_and_noise_are_no_leak():
    random, table = np.random.default_rng(7), messages(3000)
    table = table.with_columns(
        strong=EVENT * 3 + pl.Series(np.random.default_rng(8).normal(size=3000)),
        certain_at_its_top=pl.Series(random.random(3000)) + (EVENT & (ROW % 3 == 0)),
        **{f"noise {k}": pl.Series(random.integers(0, 3**k, 3000)) for k in range(1, 8)},
    )
    assert "leakage" not in codes(fit(table))


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_a_target_that_is_mostly_empty_is_refused():
    table = claims(3000)[0]
    some, few = (table.with_columns(pl.when(k > ROW % 10).then("y")) for k in (8, 3))
    model = fit(some)
    assert codes(model)["unlabelled-rows"].level == "warning"
    only_events = table.with_columns(pl.when("y").then("y"))
    for call in (lambda: fit(few), lambda: fit(only_events), lambda: model.evaluate(few)):
        with pytest.raises(rarecast.DataError, match="nothing happened") as caught:
            call()
        assert caught.value.code == "unlabelled-rows"
    assert codes(fit(few, allow="unlabelled-rows"))["unlabelled-rows"].level == "info"
