import numpy as np
import polars as pl
import pytest

import rarecast
from tests.seams import set_limits
from tests.synthetic import claims, codes

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]
ROW = pl.int_range(pl.len())


def artifact(learner="logistic", types=None, **columns):
    table = claims(3000)[0].with_columns(**columns)
    return rarecast.train(table, "y", learner=learner, types=types)


def test_a_clean_table_raises_no_suspicion():
    assert not {"leakage", "duplicate-rows", "identifier-column"} & set(codes(artifact()))


def test_identifiers_and_empty_columns_are_left_out_but_measures_are_kept():
    model = artifact(
        code=pl.format("c{}", ROW),
        serial=ROW + 5000,
        customer_id=ROW * 7919 % 1_000_003,
        income=ROW * 7919 % 1_000_003,
        one=pl.lit(1),
        nothing=pl.lit(None, pl.Float64),
    )
    assert model.features == ["a", "b", "noise", "region", "income"]
    assert '"code", "serial", "customer_id"' in codes(model)["identifier-column"].message
    assert '"one", "nothing"' in codes(model)["constant-column"].message
    assert "serial" in artifact(types={"serial": "number"}, serial=ROW).features


@pytest.mark.parametrize("learner", ["auto", "logistic", "lightgbm"])
def test_wild_numbers_give_finite_probabilities(learner):
    wild = {
        "tail": (pl.col("a") * 40).exp(),
        "huge": pl.col("b") * 1e300,
        "tiny": pl.col("b") * 1e-300,
        "gaps": pl.when(ROW % 500 == 0).then(pl.col("a")),
        "endless": pl.when(ROW % 50 == 0).then(np.inf).otherwise(pl.col("noise")),
    }
    model = artifact(learner, **wild)
    probability = model.predict_proba(claims(3000, seed=1)[0].with_columns(**wild))[:, 1]
    assert ((probability > 0) & (probability < 1)).all()
    assert probability.mean() == pytest.approx(0.07, abs=0.02)


@pytest.mark.parametrize("learner", ["auto", "logistic"])
@pytest.mark.parametrize("wild", [np.inf, -np.inf, 1e300, 999_999_999, -9999])
def test_one_wild_cell_does_not_spoil_the_model(learner, wild):
    table, (new, truth) = claims(4000)[0], claims(3000, seed=1)
    belying = table["y"].arg_true()[0] if wild < 0 else (~table["y"]).arg_true()[0]
    table = table.with_columns(a=pl.when(belying == ROW).then(wild).otherwise("a"))
    probability = rarecast.train(table, "y", learner=learner, test_size=0).predict_proba(new)[:, 1]
    assert np.abs(probability - truth).mean() < 0.012  # without column a, it is 0.05


def test_a_date_counts_as_such_only_if_the_event_rate_moves_with_it():
    def risks(table):
        model = rarecast.train(table, "y", learner="lightgbm", test_size=0)
        moved = [table.with_columns(day=pl.lit(day).cast(pl.Date)) for day in (20_000, 20_700)]
        return [model.predict_proba(rows)[:, 1].mean() for rows in moved]

    steady = claims(4000)[0].with_columns(day=(20_000 + ROW // 100).cast(pl.Date))
    first, later = risks(steady)
    assert later == first
    first, later = risks(steady.with_columns(pl.col("y") & ((ROW > 2000) | (ROW % 3 == 0))))
    assert later > 1.5 * first


@pytest.mark.parametrize("learner", ["auto", "logistic"])
@pytest.mark.parametrize("seen_in_training", [False, True])
def test_infinity_scores_as_a_very_large_number(learner, seen_in_training):
    model = artifact(
        learner, a=pl.when(seen_in_training & (pl.col("a") > 2)).then(np.inf).otherwise("a")
    )
    rows = [{"a": a, "b": 0.0, "noise": 0.0, "region": "east"} for a in (np.inf, 1e9, 0.0)]
    endless, large, usual = model.predict_proba(rows)[:, 1]
    assert endless == pytest.approx(large, rel=0.5)
    assert endless > 4 * usual


@pytest.mark.parametrize("learner", ["auto", "logistic"])
def test_a_change_long_past_does_not_bias_the_calibration_under_time(learner):
    before, after = claims(2400, seed=2, intercept=-2.5)[0], claims(9600, intercept=-5)[0]
    table = pl.concat([before, after]).with_columns(t=ROW, new_policy=ROW >= 2400)
    new, truth = claims(5000, seed=1, intercept=-5)
    model = rarecast.train(table, "y", learner=learner, time="t", test_size=0)
    probability = model.predict_proba(new.with_columns(new_policy=True))[:, 1]
    assert probability.mean() == pytest.approx(truth.mean(), rel=0.2)


@pytest.mark.parametrize("is_long", [False, True])
def test_what_only_test_rows_hold_is_new_to_the_model(monkeypatch, is_long):
    set_limits(monkeypatch, profiled_non_events=300 if is_long else 60_000)
    late = ROW >= 2700
    table = claims(3000)[0].with_columns(
        t=ROW,
        region=pl.when(late)
        .then(pl.lit("west"))
        .when(ROW == 5)
        .then(pl.lit("isle"))
        .otherwise("region"),
        b=pl.when(~late).then("b"),
        launched=late,
    )
    model = rarecast.train(table, "y", learner="logistic", time="t", test_size=0.2, refit=False)
    assert "launched" not in model.features
    with pytest.warns(rarecast.DataWarning) as caught:
        model.predict_proba(table)
    unseen, missing = (str(each.message) for each in caught)
    assert '"region" in 300 of 3,000 rows (such as "west")' in unseen
    assert '"b" in 300 of' in missing


def test_levels_that_were_too_many_to_keep_are_reported(monkeypatch):
    set_limits(monkeypatch, profiled_non_events=1000)
    shop, types = pl.format("s{}", ROW % 900), {"shop": "category"}
    assert "too many categories" not in str(artifact(types=types, shop=shop).report.findings)
    set_limits(monkeypatch, profiled_levels=500)
    findings = artifact(types=types, shop=shop).report.findings
    assert any('too many categories to keep in "shop"' in each.message for each in findings)


def outbreaks(seed, first_day=0):
    """Return farms whose rows fall within a few days, and are all events or all not."""
    random = np.random.default_rng(seed)
    ill = np.arange(300) < 45
    start = np.where(ill, random.uniform(first_day, 300, 300), random.uniform(0, 300, 300))
    farms = pl.DataFrame({"farm": np.arange(300), "start": start, "y": ill})
    table = pl.concat([farms] * 12).with_columns(x=pl.Series(random.normal(size=3600)))
    day = (pl.col("start") + ROW // 1200).cast(pl.Int32)
    return table.select(
        "farm", "x", "y", t=day, day=day.cast(pl.Date), name=pl.format("f{}", "farm")
    )


def test_bursts_within_groups_are_no_drift_no_trend_and_no_leak():
    def signs(table):
        model = rarecast.train(table, "y", learner="logistic", groups="farm", time="t", test_size=0)
        uses_day = any(
            term.feature == 1 for term in model._artifact.model.ensemble.components[0].terms
        )
        return {*codes(model), *["trend"] * uses_day} & {"event-rate-drift", "trend", "leakage"}

    assert sum(len(signs(outbreaks(seed))) for seed in range(8)) <= 1
    assert signs(outbreaks(0, first_day=170)) == {"event-rate-drift", "trend"}
