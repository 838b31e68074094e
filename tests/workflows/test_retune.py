import re

import lightgbm
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, logit

import rarecast
from tests.synthetic import claims

pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]
TESTED = {"test_size": 0.2, "refit": False}


def table(seed, rows=12_000, shift=0.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(2, rows))
    event = random.random(rows) < expit(-5 + shift + 2.5 * x[0] + 0.5 * x[1])
    return pl.DataFrame({"a": x[0], "b": x[1], "amount": random.lognormal(4, 1, rows), "y": event})


def fit(data, **keywords):
    return rarecast.train(data, "y", learner="logistic", n_jobs=1, **keywords)


def codes(model):
    return {finding.code for finding in model.report.findings}


def estimates(report):
    return dict(report.metrics.select("metric", "estimate").rows())


def risk(model, data):
    return model.predict_proba(data)[:, 1]


@pytest.fixture(scope="module")
def model():
    return fit(table(0), threshold="min_precision=0.7")


def test_a_loaded_model_takes_a_new_rule_without_data(model, tmp_path):
    model.save(tmp_path / "m")
    changed = rarecast.load(tmp_path / "m").retune(threshold="min_recall=0.9")
    assert changed.threshold == fit(table(0), threshold="min_recall=0.9").threshold
    assert (model.threshold_rule, changed.threshold_rule) == ("min_precision=0.7", "min_recall=0.9")
    np.testing.assert_array_equal(risk(changed, table(1)), risk(model, table(1)))
    assert changed.report.to_dict()["threshold"] == changed.threshold
    assert 0.9 < estimates(changed.evaluate(table(1, 100_000)))["recall"] < 0.94
    assert {"retuned", "promise-void"} <= codes(changed)
    changed.predict_table(table(1))  # the alert rate that it expects is the new one


def test_the_report_drops_what_was_said_of_the_old_threshold_and_keeps_the_rest():
    labelled = table(0).with_columns(y=pl.when("y").then(pl.lit("bad")).otherwise(pl.lit("ok")))
    silent = fit(labelled, threshold=1)
    assert {"nothing-flagged", "event-inferred"} <= codes(silent)
    changed = silent.retune(threshold=0.2)
    assert not {"nothing-flagged", "optimistic-threshold"} & codes(changed)
    assert "event-inferred" in codes(changed)
    assert changed.report.to_dict()["importance"] == silent.report.to_dict()["importance"]


def test_new_rows_mend_the_calibration_and_the_promise(model):
    later, still_later = table(2, 40_000, shift=-1.5), table(3, 40_000, shift=-1.5)
    before = {finding.code for finding in model.evaluate(later).findings}
    assert {"calibration-drift", "promise-broken"} <= before
    mended = model.retune(later)
    assert risk(mended, later).mean() == pytest.approx(later["y"].mean())
    assert estimates(mended.report) == pytest.approx(
        estimates(mended.evaluate(later, allow="seen-rows"))
    )
    assert not [f for f in mended.evaluate(still_later).findings if f.level == "warning"]
    assert mended.retune(threshold="f1").report.to_dict()["rows"] == 40_000


def test_a_new_event_rate_moves_every_log_odds_alike_and_voids_a_precision_floor(tmp_path):
    model = fit(table(0), threshold="min_precision=0.7", **TESTED)
    untested = fit(table(0), threshold="min_precision=0.7", test_size=0)
    with pytest.warns(rarecast.DataWarning, match="min_precision=0.7 is void"):
        rarer = model.retune(prevalence=0.035)
    moves = logit(risk(rarer, table(1))) - logit(risk(model, table(1)))
    np.testing.assert_allclose(moves, logit(0.035) - logit(table(0)["y"].mean()), atol=0.02)
    with pytest.warns(rarecast.DataWarning, match="void"):
        found = estimates(untested.retune(prevalence=0.035).report)
    assert (found["event_rate"], found["mean_probability"]) == pytest.approx(
        (0.035, 0.035), rel=0.03
    )
    assert found["precision"] > 0.7
    assert found["recall"] < estimates(untested.report)["recall"]
    assert estimates(rarer.report)["event_rate"] == pytest.approx(0.035, rel=0.05)
    rarer.save(tmp_path / "m")
    assert "promise-void" in codes(rarecast.load(tmp_path / "m"))


def test_event_rates_do_not_pile_up_and_leave_a_recall_floor_standing(model):
    screening = model.retune(threshold="min_recall=0.9")
    twice, once = (
        screening.retune(prevalence=0.3).retune(prevalence=0.01),
        screening.retune(prevalence=0.01),
    )
    np.testing.assert_allclose(risk(twice, table(1)), risk(once, table(1)))
    np.testing.assert_array_equal(once.predict(table(1)), screening.predict(table(1)))
    assert "promise-void" not in codes(once)


def test_another_calibration_needs_no_data(model):
    stepped = model.retune(calibration="isotonic", threshold="mcc")
    assert np.unique(risk(stepped, table(1)), return_counts=True)[1].max() > 1_000


def test_a_floor_asked_for_is_refused_and_so_is_one_inherited(model):
    with pytest.raises(rarecast.DataError, match="best that they support"):
        model.retune(threshold="min_precision=0.999")
    with pytest.raises(rarecast.DataError, match="cannot be promised"):
        model.retune(table(4, 150))
    assert "floor-not-supported" in codes(model.retune(table(4, 150), allow="floor-not-supported"))


def test_a_cost_column_is_checked_and_reported_when_there_are_rows(model):
    rule, later = "cost_fp=5,cost_fn=amount", table(5)
    with pytest.warns(rarecast.DataWarning, match="costs-unseen"):
        blind = model.retune(threshold=rule)
    p = risk(model, later)
    np.testing.assert_array_equal(
        blind.predict(later), p * later["amount"].to_numpy() >= (1 - p) * 5
    )
    informed = model.retune(later, threshold=rule)
    assert informed.threshold is None
    assert estimates(informed.report)["flag_rate"] == pytest.approx(informed.predict(later).mean())
    leaky = later.with_columns(loss=pl.col("amount") * pl.col("y"))
    with pytest.raises(rarecast.DataError, match="after the outcome"):
        model.retune(leaky, threshold="cost_fp=5,cost_fn=loss")


def test_a_floor_set_later_still_allows_for_the_groups():
    copies = pl.concat([table(6, 3_000).with_row_index("customer")] * 4)
    options = {"groups": "customer", "test_size": 0}
    later = fit(copies, **options).retune(threshold="min_recall=0.8")
    assert later.threshold == fit(copies, threshold="min_recall=0.8", **options).threshold
    assert estimates(later.report)["recall"] > 0.835  # 0.82 would do for 4 times the events


def test_a_model_from_lightgbm_needs_rows_for_all_but_a_stated_threshold():
    rows, later = table(7), table(8).rename({"y": "fraud"})
    dataset = lightgbm.Dataset(
        rows.select("a", "b").to_numpy(), rows["y"].to_numpy(), feature_name=["a", "b"]
    )
    params = {"objective": "binary", "is_unbalance": True, "num_threads": 1, "verbose": -1}
    outside = rarecast.from_lightgbm(lightgbm.train(params, dataset, 20), allow="rebalanced-model")
    assert outside.retune(threshold="cost_fp=1,cost_fn=4").threshold == 0.2
    for change in ({"threshold": "f1"}, {"calibration": "beta"}, {"prevalence": 0.1}):
        with pytest.raises(ValueError, match="labelled data"):
            outside.retune(**change)
    tuned = outside.retune(later.drop("amount"), threshold="f1")
    assert risk(tuned, later).mean() == pytest.approx(later["fraud"].mean())
    assert tuned.retune(threshold="youden").report.to_dict()["rows"] == later.height


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "Nothing to retune"),
        ({"prevalence": 2}, "prevalence is 2"),
        ({"calibration": "x"}, "beta"),
    ],
)
def test_bad_arguments_are_named(model, change, cause):
    with pytest.raises(ValueError, match=cause):
        model.retune(**change)


@pytest.mark.parametrize("roles", [{}, {"groups": "shop"}, {"time": "shop"}])
def test_a_new_threshold_is_judged_on_the_test_rows(roles, tmp_path):
    data = table(9).with_columns(shop=pl.int_range(pl.len()) // 7)
    first = fit(data, **roles, **TESTED)
    first.save(tmp_path / "m")
    stop = first.report.curve("thresholds").row(150, named=True)
    report = rarecast.load(tmp_path / "m").retune(threshold=stop["threshold"]).report
    assert report.to_dict()["basis"] == "test"
    assert [estimates(report)[name] for name in ("tp", "fp")] == [stop["tp"], stop["fp"]]
    again = fit(data, threshold=stop["threshold"], **roles, **TESTED).report
    assert_frame_equal(report.metrics.drop("method"), again.metrics.drop("method"), rel_tol=0.02)


def test_a_report_without_test_rows_says_that_it_is_optimistic():
    changed = fit(table(0), test_size=0).retune(threshold="min_recall=0.5")
    assert changed.report.to_dict()["basis"] == "out-of-fold"
    assert "optimistic-threshold" in codes(changed)


def case_control(seed):
    return table(seed, 30_000).filter(pl.col("y") | (pl.int_range(30_000) % 12 == 0))


@pytest.mark.parametrize("calibration", ["none", "isotonic", "beta"])
def test_an_event_rate_holds_whatever_the_calibration_and_the_order(calibration, tmp_path):
    data, everyone = fit(case_control(10)), table(11, 30_000)
    rate = everyone["y"].mean()
    data.retune(prevalence=rate).save(tmp_path / "m")
    for moved in (
        rarecast.load(tmp_path / "m").retune(calibration=calibration),
        data.retune(everyone, calibration=calibration, prevalence=rate),
        data.retune(everyone, calibration=calibration).retune(prevalence=rate),
        data.retune(case_control(12), calibration=calibration, prevalence=rate),
    ):
        assert risk(moved, everyone).mean() == pytest.approx(rate, rel=0.08)


def test_new_rows_that_undo_an_event_rate_are_refused():
    moved = fit(case_control(10)).retune(prevalence=0.055)
    moved.retune(table(11))
    with pytest.raises(rarecast.DataError, match="give prevalence"):
        moved.retune(case_control(12))
    assert "prevalence-dropped" in codes(moved.retune(case_control(12), allow="prevalence-dropped"))


def test_the_population_that_a_model_was_moved_to_is_no_drift():
    data, everyone = fit(case_control(10)), table(11)
    with pytest.warns(rarecast.DataWarning, match="drift"):
        data.predict_table(everyone)
    for moved in (data.retune(prevalence=everyone["y"].mean()), data.retune(table(13))):
        moved.predict_table(everyone)
        with pytest.warns(rarecast.DataWarning, match='"b"'):
            moved.predict_table(everyone.with_columns(pl.col("b") - 0.5))


def test_a_spell_without_a_report_loses_nothing_of_training(tmp_path):
    first = fit(table(0).with_columns(same=pl.lit(1)))
    with pytest.warns(rarecast.DataWarning, match="costs-unseen"):
        first.retune(threshold="cost_fp=amount,cost_fn=900").save(tmp_path / "m")
    back = rarecast.load(tmp_path / "m").retune(threshold="f1")
    before, after = first.report.to_dict(), back.report.to_dict()
    assert after["origin"].pop("retuned").count("threshold rule") == 2
    assert after["origin"] | {"calibration": ""} == before["origin"] | {"calibration": ""}
    assert after["importance"] == before["importance"]
    assert "constant-column" in codes(back)


def test_a_stored_report_names_no_small_segment_and_a_new_threshold_keeps_a_segments_fault():
    table = claims(4000)[0].with_row_index("row")
    table = table.with_columns(
        place=pl.when(pl.col("row") < 30).then(pl.format("person {}", "row")).otherwise("region"),
        y=pl.col("y") | ((pl.col("region") == "east") & (pl.col("row") % 5 == 0)),
    )
    ignored = ["row", "place", "region"]
    model = rarecast.train(table, "y", by="place", ignore=ignored, learner="logistic", test_size=0)
    results = model.report.to_dict()
    names = [each["segment"] for each in results["segments"]]
    assert names == ["east", "north", "south", "(small segments)"]
    assert "person" not in str(results)
    for retuning, is_kept in (({"threshold": 0.3}, True), ({"prevalence": 0.01}, False)):
        findings = model.retune(**retuning).report.findings
        assert ("segment-miscalibrated" in [each.code for each in findings]) == is_kept


def test_a_case_control_sample_is_refused_unless_its_true_rate_is_given():
    trained, everyone = fit(table(0)), table(11)
    with pytest.raises(rarecast.DataError, match=r"case-control.*prevalence") as caught:
        trained.retune(case_control(12))
    assert caught.value.code == "prevalence-dropped"
    rate = everyone["y"].mean()
    moved = trained.retune(case_control(12), prevalence=rate)
    assert risk(moved, everyone).mean() == pytest.approx(rate, rel=0.1)
    assert caught.value.code in codes(trained.retune(case_control(12), allow=caught.value.code))


def test_riskier_rows_and_a_real_rise_are_no_case_control_sample():
    trained, riskier = fit(table(0)), table(11).filter(pl.col("a") > 0.9)
    with pytest.warns(rarecast.DataWarning, match="ROC AUC has fallen"):  # they are more alike
        assert "prevalence-dropped" not in codes(trained.retune(riskier))
    risen = table(11, shift=1.5)
    assert risk(trained.retune(risen), risen).mean() == pytest.approx(risen["y"].mean(), rel=0.01)


def test_a_rise_that_may_be_a_mild_sample_is_named():
    def notes(retuned):
        return " ".join(finding.message for finding in retuned.report.findings)

    trained, everyone = fit(table(0)), table(11, 30_000)
    sample = everyone.filter(pl.col("y") | (pl.int_range(pl.len()) % 3 == 0))
    assert re.search(r"odds of an event (2\.[7-9]|3\.[0-3]) times", notes(trained.retune(sample)))
    assert "raise the odds" not in notes(trained.retune(everyone))


def over_time(seed, shift, rows=30_000):
    """Return 100 days of rows, whose log-odds are shifted by a function of the day."""
    day = np.linspace(0, 100, rows)
    columns = {"day": day + 100 * seed, "shop": np.where(np.arange(rows) % 2, "north", "south")}
    return table(seed, rows, shift(day)).with_columns(**columns)


@pytest.fixture(scope="module")
def timed():
    past = over_time(0, lambda day: 0, 12_000)
    return fit(past, time="day", by="shop", threshold="min_precision=0.6")


@pytest.mark.parametrize(("start", "shift"), [(75, -1.2), (85, 1.0), (0, -1.2)])
def test_new_rows_set_the_level_of_their_latest_steady_stretch(timed, start, shift):
    retuned = timed.retune(over_time(1, lambda day: shift * (day >= start)))
    later = over_time(2, lambda day: shift)
    truth = expit(-5 + shift + 2.5 * later["a"].to_numpy() + 0.5 * later["b"].to_numpy())
    probability = risk(retuned, later)
    assert probability.mean() == pytest.approx(truth.mean(), rel=0.12)
    assert truth[probability >= retuned.threshold].mean() == pytest.approx(0.63, abs=0.06)
    own = estimates(retuned.report)
    assert own["mean_probability"] == pytest.approx(own["event_rate"], rel=0.03)
    moved = [f.message for f in retuned.report.findings if f.code == "level-moved"]
    starts = [float(re.search(r"from ([\d.]+)", message)[1]) for message in moved]
    assert starts == pytest.approx([100 + start] if start else [], abs=2.6)


def test_a_fall_that_late_labels_would_give_is_not_followed(timed):
    rows = over_time(1, lambda day: np.log((1.001 - day / 100) * 4).clip(max=0))
    with pytest.raises(rarecast.DataError, match="still arriving") as caught:
        timed.retune(rows)
    assert caught.value.code == "labels-immature"
    assert "level-moved" in codes(timed.retune(rows, allow="labels-immature"))
    with pytest.warns(rarecast.DataWarning, match="promise"):
        assert "level-moved" not in codes(timed.retune(rows, prevalence=0.05))


def test_a_recent_rise_with_few_events_is_followed(timed):
    rows = over_time(1, lambda day: 1.2 * (day >= 96), 10_000)
    later = over_time(9, lambda day: 1.2, 10_000)
    assert risk(timed.retune(rows), later).mean() == pytest.approx(later["y"].mean(), rel=0.25)


def test_a_rise_with_too_few_events_to_set_it_is_refused(timed):
    with pytest.raises(rarecast.DataError, match=r"higher .* too few events") as caught:
        timed.retune(over_time(1, lambda day: 3.0 * (day >= 99.3), 10_000))
    assert caught.value.code == "level-moved"
