"""Which rows a model learns from by default, and whether its figures are honest."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import rarecast
from tests.synthetic import claims, codes, estimate

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
FRESH = claims(20_000, seed=99)[0]


def quick(table, **options):
    return rarecast.train(table, "y", learner="logistic", **options)


def in_time(rows):
    return claims(rows)[0].with_columns(day=pl.int_range(rows) // 50)


@pytest.mark.parametrize(
    ("rows", "options", "basis"),
    [
        (3000, {}, "out-of-fold"),
        (3000, {"test_size": 0.3}, "test"),
        (3000, {"time": "day"}, "out-of-fold"),
        (9000, {"time": "day"}, "test"),
        (14_000, {"time": "day", "label_delay": 70}, "out-of-fold"),
    ],
)
def test_the_saved_model_has_learnt_from_every_row(rows, options, basis):
    table, fresh = in_time(rows), FRESH.with_columns(day=300)
    model, whole = quick(table, **options), quick(table, **options | {"test_size": 0})
    np.testing.assert_array_equal(model.predict_proba(fresh), whole.predict_proba(fresh))
    report = model.report.to_dict()
    assert report["basis"] == basis
    assert report["threshold"] == report["thresholds"]["model"] == model.threshold
    assert f"scores {model.threshold:.4g} or more" in " ".join(str(model.report).split())
    tested = quick(table, **options, refit=False).threshold if basis == "test" else None
    assert report["tested_threshold"] == tested


@pytest.mark.parametrize("is_noise", [False, True])
def test_the_figures_at_the_best_threshold_are_not_flattered(is_noise):
    def table(rows, seed):
        drawn = claims(rows, seed)[0]
        return drawn.with_columns(pl.col("y").shuffle(seed)) if is_noise else drawn

    fresh, errors, of_curve = table(20_000, 99), [], []
    for seed in range(25):
        model = quick(table(600, seed))
        in_use = f1_score(fresh["y"], model.predict(fresh))
        errors.append(estimate(model.report, "f1") - in_use)
        of_curve.append(model.report.curve("thresholds")["f1"].max() - in_use)
    assert np.mean(errors) < 0.01
    assert np.mean(errors) < np.mean(of_curve) - 0.015


def test_pooled_scores_give_the_same_figures():
    table = claims(3000)[0].select("region", "y", pl.col("a").round(), weight=pl.col("b").abs())
    model = quick(table.drop("weight"))
    again = model.retune(threshold="f1").report
    for metric in ("tp", "fp", "fn", "tn"):
        assert estimate(again, metric) == estimate(model.report, metric)
    weighted = quick(table, sample_weight="weight").retune(threshold="f1").report
    total = sum(estimate(weighted, metric) for metric in ("tp", "fp", "fn", "tn"))
    assert total == pytest.approx(table["weight"].sum())


def test_the_rows_that_set_the_calibration_do_not_vouch_for_it():
    table = claims(6000)[0]
    assert "only new rows can confirm" in " ".join(str(quick(table).report).split())
    assert "trusted? Yes" in str(quick(table, test_size=0.3).report)


@pytest.mark.parametrize("options", [{}, {"test_size": 0.2}])
def test_a_floor_out_of_reach_is_refused_and_the_model_is_kept(options):
    table = claims(3000)[0]
    with pytest.raises(rarecast.DataError, match="best that they support") as raised:
        quick(table, threshold="min_precision=0.99", **options)
    assert raised.value.code == "floor-not-supported"
    kept = raised.value.model.retune(threshold="min_recall=0.5")
    assert kept.predict_table(FRESH).equals(
        quick(table, threshold="min_recall=0.5").predict_table(FRESH)
    )
    allowed = quick(table, threshold="min_precision=0.99", allow="floor-not-supported", **options)
    assert allowed.threshold == raised.value.model.threshold
    assert codes(allowed)["floor-not-supported"].level == "info"


@pytest.mark.parametrize(
    ("command", "options"),
    [(rarecast.compare, {}), (rarecast.backtest, {"time": "day", "every": 10, "periods": 1})],
)
def test_other_commands_refuse_such_a_floor_too(command, options):
    options = options | {"learner": "logistic", "threshold": "min_precision=0.99"}
    with pytest.raises(rarecast.DataError) as raised:
        command(in_time(3000), "y", **options)
    assert raised.value.code == "floor-not-supported"
    report = command(in_time(3000), "y", allow=raised.value.code, **options)
    assert "floor-not-supported" in {finding.code for finding in report.findings}


def test_so_does_evaluating_a_model_under_such_a_floor():
    model = quick(claims(2000)[0])
    with pytest.raises(rarecast.DataError) as raised:
        model.evaluate(FRESH[:2000], threshold="min_precision=0.99")
    report = model.evaluate(FRESH[:2000], threshold="min_precision=0.99", allow=raised.value.code)
    assert "99% or more could not be promised" in " ".join(str(report).split())


def test_the_reported_alerts_are_the_saved_thresholds_where_f1_is_nearly_level():
    ratios = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        x = random.normal(size=8000)
        table = pl.DataFrame({"x": x, "y": random.random(8000) < 0.06 * np.exp(0.4 * x)})
        model = quick(table)
        flagged = model.predict_proba(table)[:, 1] >= model.threshold
        ratios.append(estimate(model.report, "flag_rate") / flagged.mean())
    assert np.abs(np.log(ratios)).max() < 0.15
