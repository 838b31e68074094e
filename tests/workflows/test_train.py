import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

import rarecast
from rarecast import DataError, DataWarning
from tests.seams import set_limits
from tests.synthetic import claims, codes, estimate, in_parts

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
FRESH, TRUTH = claims(20_000, seed=99)


def risk(model, table=FRESH):
    return model.predict_proba(table)[:, 1]


def quick(table, **options):
    return rarecast.train(table, "y", **{"learner": "logistic", **options})


@pytest.mark.parametrize("learner", ["logistic", "lightgbm"])
@pytest.mark.parametrize("sampling", ["uniform", "guided"])
@pytest.mark.parametrize("n_bags", ["auto", 2])
def test_the_correction_alone_gives_the_population_level(learner, sampling, n_bags):
    table, _ = claims(30_000)
    options = {"negatives_per_positive": 1, "calibration": "none", "test_size": 0}
    model = quick(table, learner=learner, sampling=sampling, n_bags=n_bags, **options)
    assert len(model._artifact.model.ensemble.models) == (5 if n_bags == "auto" else 2)
    assert risk(model).mean() == pytest.approx(TRUTH.mean(), rel=0.08)
    assert np.polyfit(logit(risk(model)), logit(TRUTH), 1)[0] == pytest.approx(1, abs=0.12)


def test_the_default_is_near_the_truth_and_says_what_it_chose():
    model = rarecast.train(claims(12_000)[0], "y")
    assert log_loss(FRESH["y"], risk(model)) < 1.012 * log_loss(FRESH["y"], TRUTH)
    report = model.report.to_dict()
    assert "smooth curves (" in report["origin"]["learner"]
    assert report["rows"] == 12_000
    assert model.report.curve("importance")["feature"].to_list()[::3] == ["a", "noise"]


def test_pure_noise_earns_no_credit_out_of_fold():
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=3000) for j in range(8)}
    columns["shop"] = [f"s{code}" for code in rng.integers(0, 600, 3000)]
    model = rarecast.train(pl.DataFrame({**columns, "y": rng.random(3000) < 0.1}), "y", test_size=0)
    assert model.report.to_dict()["basis"] == "out-of-fold"
    assert estimate(model.report, "roc_auc") < 0.55


def test_a_price_that_is_odd_for_its_product_is_found():
    rng = np.random.default_rng(0)
    product, quantity = rng.integers(0, 300, 9000), rng.lognormal(3, 2, 9000)
    fraud = rng.random(9000) < 0.06
    price = rng.lognormal(2, 2, 300)[product] * rng.lognormal(1.0 * fraud, 0.15)
    columns = {"product": [f"p{p}" for p in product], "quantity": quantity}
    table = pl.DataFrame({**columns, "value": price * quantity, "y": fraud})
    model = rarecast.train(table, "y", learner_params={"num_iterations": 60})
    assert estimate(model.report, "average_precision") > 0.95


def test_the_weekday_of_a_date_is_used():
    rng = np.random.default_rng(0)
    day = pl.Series(rng.integers(18_000, 20_000, 6000)).cast(pl.Date)
    sunday = day.dt.weekday().to_numpy() == 7
    table = pl.DataFrame({"day": day, "y": rng.random(6000) < 0.01 + 0.3 * sunday})
    assert estimate(quick(table, learner="lightgbm").report, "roc_auc") > 0.8


@pytest.mark.parametrize("small_limits", [False, True])
def test_threads_and_partitions_change_no_score(tmp_path, monkeypatch, small_limits):
    if small_limits:  # take the paths of a long table
        set_limits(monkeypatch, profiled_non_events=1500, exact_rows=100)
    table = claims(5000)[0].with_columns(shop=pl.format("s{}", pl.int_range(5000) * 7 % 90))
    options = {"negatives_per_positive": 3, "learner_params": {"num_iterations": 25}}
    whole = rarecast.train(table, "y", n_jobs=1, **options)
    parts = rarecast.train(in_parts(table, tmp_path / "parts", 37), "y", n_jobs=3, **options)
    assert np.array_equal(risk(whole, table), risk(parts, table))
    assert whole.report.metrics.equals(parts.report.metrics)
    other_seed = rarecast.train(table, "y", random_state=1, **options)
    assert not np.array_equal(risk(whole, table), risk(other_seed, table))


def test_pooled_scores_keep_the_counts_at_the_threshold_exact(monkeypatch):
    model = quick(claims()[0])
    set_limits(monkeypatch, exact_rows=100, pooling_steps=16)
    report, flagged = model.evaluate(FRESH), model.predict(FRESH)
    assert estimate(report, "fp") == (flagged & ~FRESH["y"].to_numpy()).sum()
    exact = roc_auc_score(FRESH["y"], risk(model))
    assert 0 < abs(estimate(report, "roc_auc") - exact) < 1e-3
    retuned = model.retune(FRESH, threshold="min_recall=0.7")
    assert estimate(retuned.report, "flag_rate") == pytest.approx(retuned.predict(FRESH).mean())


@pytest.mark.parametrize("learner", ["logistic", "lightgbm"])
def test_weights_restore_the_population_and_their_scale_changes_nothing(learner):
    table, _ = claims(40_000)
    drawn = table.filter(pl.col("y") | (pl.int_range(40_000) % 10 == 0))
    drawn = drawn.with_columns(w=pl.when("y").then(1.0).otherwise(10.0))
    model = quick(drawn, learner=learner, sample_weight="w")
    assert model.features == ["a", "b", "noise", "region"]
    assert risk(model).mean() == pytest.approx(TRUTH.mean(), rel=0.08)
    assert estimate(model.report, "event_rate") == pytest.approx(TRUTH.mean(), rel=0.1)
    scaled = quick(drawn.with_columns(pl.col("w") * 0.0137), learner=learner, sample_weight="w")
    assert risk(scaled) == pytest.approx(risk(model), rel=1e-6)
    assert scaled.threshold == pytest.approx(model.threshold, rel=1e-6)


def test_groups_stop_copies_from_flattering():
    rng = np.random.default_rng(0)
    people = pl.DataFrame({"x": rng.normal(size=150), "y": rng.random(150) < 0.25})
    table = pl.concat([people.with_row_index("person")] * 20)
    found = quick(table, learner="lightgbm", ignore="person", test_size=0)
    honest = quick(table, learner="lightgbm", groups="person", test_size=0)
    assert estimate(found.report, "roc_auc") < 0.65
    assert estimate(honest.report, "roc_auc") < 0.65


def test_time_tests_on_the_latest_rows_and_notices_a_moving_rate():
    early, late = claims(4000, intercept=-4)[0], claims(1000, seed=1, intercept=-2)[0]
    table = pl.concat([early, late]).with_row_index("t").sample(fraction=1, shuffle=True, seed=0)
    model = quick(table, time="t", test_size=0.2, refit=False)
    assert (model.report.to_dict()["rows"], model.report.to_dict()["events"]) == (
        1000,
        late["y"].sum(),
    )
    assert estimate(model.report, "log_loss") == pytest.approx(
        log_loss(late["y"], risk(model, late))
    )
    assert "event-rate-drift" in codes(model)
    assert "event-rate-drift" not in codes(quick(claims()[0].with_row_index("t"), time="t"))


@pytest.mark.parametrize("test_size", [0, 0.2])
def test_groups_that_end_with_their_event_do_not_bias_a_split_by_groups_and_time(test_size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    hazard = expit(-4.5 + 0.8 * x)
    default = rng.random((3000, 24)) < hazard[:, None]
    loan, month = np.nonzero(np.cumsum(default, axis=1) == default)
    table = pl.DataFrame({"loan": loan, "month": month, "x": x[loan], "y": default[loan, month]})
    model = quick(table, time="month", groups="loan", test_size=test_size, refit=False)
    assert risk(model, table).mean() == pytest.approx(hazard[loan].mean(), rel=0.12)
    assert ("rows-unused" in codes(model)) == bool(test_size)


def test_a_level_that_only_events_made_known_is_no_sign_of_an_event(monkeypatch):
    set_limits(monkeypatch, profiled_non_events=1500, profiled_levels=1000)
    rng = np.random.default_rng(0)
    device = [f"d{code}" for code in rng.integers(0, 4000, 12_000)]
    table = pl.DataFrame({"device": device, "y": rng.random(12_000) < 0.05})
    assert estimate(quick(table, learner="lightgbm").report, "roc_auc") < 0.58


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_threshold_does_not_part_rows_that_the_model_scores_alike(monkeypatch, pooled, seed):
    set_limits(monkeypatch, exact_rows=100 if pooled else 10**6)
    table = claims(seed=seed)[0].select("y", pl.col("a", "b") > 0)
    model = quick(table, threshold="min_recall=0.7", test_size=0)
    assert estimate(model.report, "flag_rate") == pytest.approx(model.predict(table).mean())


def test_new_groups_from_the_same_population_are_no_drift():
    def branches(seed):
        rng = np.random.default_rng(seed)
        branch = rng.integers(0, 40, 3000)
        return claims(3000, seed)[0].with_columns(branch=branch, size=rng.normal(size=40)[branch])

    model = quick(branches(0), groups="branch")
    assert "column-drift" not in [each.code for each in model.evaluate(branches(1)).findings]
    with pytest.warns(DataWarning, match='"size"'):
        model.predict_table(branches(1).with_columns(pl.col("size") + 100))


@pytest.mark.parametrize(
    ("no", "yes"), [("ok", "fraud"), (0, 1), (-1, 1), (2, 1), (0.0, 1.0), (False, True), ("N", "Y")]
)
def test_labels_come_back_as_they_were_given(no, yes):
    table = claims(1500)[0].with_columns(y=pl.when("y").then(pl.lit(yes)).otherwise(pl.lit(no)))
    model = quick(table)
    assert [(label, type(label)) for label in model.classes] == [(no, type(no)), (yes, type(yes))]
    assert roc_auc_score(FRESH["y"], risk(model)) > 0.75


def test_rows_with_no_label_are_left_out_and_counted():
    table = claims(2000)[0].with_columns(y=pl.when(pl.int_range(2000) % 20 > 0).then("y"))
    with pytest.warns(DataWarning, match="left out: 100"):
        assert quick(table, test_size=0).report.to_dict()["rows"] == 1900


def test_costs_by_row_reach_the_report():
    table = claims()[0].with_columns(amount=(pl.col("noise") + 4).exp())
    model = quick(table, threshold="cost_fp=5,cost_fn=amount")
    assert model.threshold is None
    missed = table.filter("y")["amount"].sum()
    report = model.evaluate(table, allow="seen-rows")
    costs = {each["policy"]: each["total"] for each in report.to_dict()["costs"]}
    assert costs["flag_nothing"] == pytest.approx(missed)
    assert costs["rule"] < costs["cut_at_half"] < missed
    with pytest.raises(DataError, match="paid"):
        quick(
            table.with_columns(paid=pl.col("amount") * pl.col("y")),
            threshold="cost_fp=5,cost_fn=paid",
        )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (pl.int_range(1000).alias("y") < 4, {}, "too few events.*There are 4"),
        (pl.lit(1).alias("y"), {}, "expected two labels, found 1"),
        (pl.int_range(1000).alias("y") % 3, {}, "expected two labels, found 3"),
        (pl.lit(-1).alias("w"), {"sample_weight": "w"}, 'column "w": found -1'),
        (pl.lit(0).alias("w"), {"sample_weight": "w"}, "weight of zero"),
        (pl.int_range(1000).alias("g") % 3, {"groups": "g"}, "in 3 groups"),
        (pl.col("a"), {"test_size": 1e-5}, "no row falls in the test"),
        (pl.lit(1e200).alias("w"), {"sample_weight": "w"}, "Rescale"),
        (pl.col("a"), {"time": "region"}, "time needs dates or numbers"),
        (pl.col("a"), {"ignore": ["regoin"]}, 'Did you mean "region"'),
        (pl.col("a"), {"ignore": ["a", "b", "noise", "region"]}, "no column is left"),
    ],
)
def test_unusable_tables_are_explained(change, options, message):
    with pytest.raises(DataError, match=message):
        quick(claims(1000)[0].with_columns(change), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "forest"}, "auto, lightgbm, additive, logistic"),
        ({"sampling": "smote"}, "guided"),
        ({"sampling": "none", "negatives_per_positive": 2}, "cannot apply"),
        ({"n_bags": 0}, "n_bags"),
        ({"test_size": 20}, "test_size"),
        ({"calibration": "platt"}, "sigmoid"),
        ({"groups": [1, 2]}, "name of a column"),
        ({"learner_params": {"num_leafs": 4}}, 'Did you mean.*"num_leaves"'),
        ({"learner_params": {"num_leaves": -4}}, "refuses a value"),
        ({"learner_params": {"is_unbalance": True}}, "bias the probabilities"),
        ({"learner_params": {"scale_pos_weight": 9}}, "bias the probabilities"),
        ({"learner_params": {"neg_subsample": 0.1}}, "bias the probabilities"),
        ({"learner": "logistic", "learner_params": {"c": 1}}, 'only one is "C"'),
    ],
)
def test_bad_arguments_fail_before_any_data_is_read(options, message):
    with pytest.raises(ValueError, match=message):
        rarecast.train("no such file.csv", "y", **options)


def test_learner_params_reach_the_learner_under_any_alias():
    parameters = {"max_leaves": 2, "n_estimators": 7}
    model = quick(claims()[0], learner="lightgbm", learner_params=parameters)
    assert model._artifact.model.ensemble.components[0].forest.split_counts.tolist() == [1] * 7


def test_a_calibration_from_few_events_is_not_taken_for_drift():
    def verdicts(intercept):
        fresh = claims(20_000, seed=99, intercept=intercept)[0]
        return [each.code for model in models for each in model.evaluate(fresh).findings]

    models = [quick(claims(1000, seed)[0]) for seed in range(10)]
    unchanged = verdicts(-3.6)
    assert unchanged.count("calibration-drift") <= 2
    assert "calibration-imprecise" in unchanged
    assert verdicts(-2.6).count("calibration-drift") == 10


@pytest.mark.parametrize("spread", [0, 0.5])
def test_class_weights_are_refused_and_sampling_weights_are_not(spread):
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    y, scatter = x + random.logistic(size=2000) > 3, random.lognormal(0, spread, 2000)

    def trained(of_events):
        table = {"x": x, "y": y, "w": np.where(y, of_events, 1) * scatter}
        return rarecast.train(table, "y", sample_weight="w", learner="logistic", n_jobs=1)

    with pytest.raises(rarecast.DataError, match="an event weighs") as caught:
        trained(12)
    assert caught.value.code == "rebalanced-model"
    assert trained(0.1).predict_proba(x[:, None])[:, 1].mean() < 0.2 * y.mean()
