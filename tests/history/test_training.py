"""Training on rows that arrive in time: no leaks, late labels, the refit and the latest level."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import rarecast
from rarecast import DataError, UsageError
from rarecast._calibration.base_rate import latest_shift
from rarecast._core.time.duration import Duration
from rarecast._dataset.split import TEST, plan_split
from rarecast._rows.targets import Targets
from tests.seams import scorer_of, short_bootstrap
from tests.synthetic import codes, estimate

TIME = pl.col("timestamp")


def steps(log_odds, rows=12_000, seed=0):
    """Return a table in time order, whose log-odds depend on a, b and the share of time gone."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    t = np.arange(rows)
    return pl.DataFrame(
        {"t": t, "a": a, "b": b, "y": rng.random(rows) < expit(log_odds(a, b, t / rows))}
    )


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_give_an_auc_of_a_half_and_no_features(payments, options, seed):
    noise = payments.with_columns(fraud=np.random.default_rng(seed).random(payments.height) < 0.1)
    model = rarecast.train(noise, "fraud", **options | {"label_delay": 0, "refit": False})
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.05)
    assert "history-unused" in codes(model)
    assert "level-moved" not in codes(model)


def test_a_model_that_kept_no_feature_needs_no_history(payments, options):
    noise = payments.with_columns(fraud=np.random.default_rng(0).random(payments.height) < 0.1)
    model = rarecast.train(noise[:-2000], "fraud", **options | {"refit": False})
    assert "history-unused" in codes(model)
    assert "--history" not in str(model)
    new = noise[-2000:]
    expected = model.predict_proba(new, history=noise)
    assert (model.predict_proba(new) == expected).all()
    assert model.evaluate(new).metrics.equals(model.evaluate(new, history=new).metrics)
    assert model.monitor(new).periods.height
    scorer = scorer_of(model)
    record = new.with_columns(TIME.cast(str)).row(0, named=True)
    assert scorer.score([record], 0, None, False)[0].probability == expected[0, 1]


def test_history_is_not_credited_with_the_signal_of_a_rows_own_column():
    kept = 0
    for seed in range(4):
        table = steps(lambda a, b, _: a - 3.5, 8000, seed)
        table = table.with_columns(
            id=np.random.default_rng(seed).integers(0, 100, 8000), a=pl.col("a").exp()
        )
        model = rarecast.train(table, "y", time="t", entities="id", learner="logistic", test_size=0)
        kept += "history-unused" not in codes(model)
    assert kept <= 1


def test_a_new_level_is_neither_credited_to_sampling_nor_left_as_advice():
    options = {"time": "t", "learner": "logistic"}
    report = rarecast.compare(
        steps(lambda a, b, share: -3 + a + 1.2 * (share > 0.65)), "y", **options
    )
    plain, default = (estimate(report, "log_loss", name) for name in ("all rows", "default"))
    assert plain == pytest.approx(default, rel=0.01)
    model = rarecast.train(steps(lambda a, b, share: -3 + a + 1.2 * (share > 0.8)), "y", **options)
    assert "Retune the model" not in str(model.report)
    assert f"When it scores {model.threshold:.4g} or more" in " ".join(str(model.report).split())


def test_rows_that_share_a_time_and_a_label_do_not_leak_it():
    rng = np.random.default_rng(0)
    visits = pl.DataFrame({"day": rng.integers(0, 60, 4000), "patient": rng.integers(0, 400, 4000)})
    visits = visits.unique(maintain_order=True)
    visits = visits.with_columns(y=rng.random(visits.height) < 0.15)
    table = pl.concat([visits] * 3).with_columns(x=rng.normal(size=3 * visits.height))
    model = rarecast.train(
        table, "y", time="day", entities="patient", label_delay=0, learner="logistic", refit=False
    )
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.08)


def test_immature_labels_change_nothing(model, earlier, later, options):
    is_young = TIME.max() - timedelta(days=3) < TIME
    for label in (1, None):
        changed = earlier.with_columns(fraud=pl.when(is_young).then(label).otherwise("fraud"))
        with short_bootstrap():
            other = rarecast.train(changed, "fraud", **options)
        assert other.report.to_dict() == model.report.to_dict()
        assert other.threshold == model.threshold
    assert f"out {earlier.filter(is_young).height} rows" in codes(model)["labels-immature"].message


def test_earlier_labels_are_features_only_if_a_delay_is_stated(model, earlier, options):
    unstated = rarecast.train(earlier, "fraud", **options | {"label_delay": None, "refit": False})
    assert "event" in model.report.to_dict()["origin"]["history"]
    assert "event" not in unstated.report.to_dict()["origin"]["history"]


@given(st.integers(0, 99), st.sampled_from([0.0, 3.0, 11.5]))
def test_every_split_keeps_the_gap_of_the_delay(seed, delay):
    rng = np.random.default_rng(seed)
    time = rng.integers(0, 100, 1000).astype(float)
    rows = Targets(np.arange(1000), rng.random(1000) < 0.15, time=time)
    split = plan_split(rows, 1, 5, 0.2, seed, Duration(delay))
    fold_ids = split.fold_ids(rows)
    for fold, unseen in [(None, TEST), *((k, k) for k in split.validated)]:
        gap = time[fold_ids == unseen].min() - time[split.train_mask(rows, fold_ids, fold)].max()
        assert max(delay, 1) <= gap <= delay + 2


def test_intervals_allow_for_recurring_entities():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 60, 6000)
    x, own = rng.normal(size=(2, 60))[:, shop]
    table = pl.DataFrame({"t": np.arange(6000), "shop": shop, "x": x + rng.normal(0, 1, 6000)})
    table = table.with_columns(y=rng.random(6000) < expit(-3 + x + 2 * own))

    def width(**options):
        model = rarecast.train(
            table, "y", time="t", ignore="shop", learner="logistic", refit=False, **options
        )
        lower, upper = model.report.metrics.filter(metric="roc_auc").select("lower", "upper").row(0)
        return upper - lower

    assert width(entities="shop") > 1.3 * width()


def test_other_dates_are_taken_relative_to_the_time(payments):
    rng = np.random.default_rng(0)
    wait = rng.integers(0, 10, payments.height)
    table = payments.select(
        "timestamp",
        booked=TIME - pl.duration(days=pl.Series(wait)),
        y=rng.random(len(wait)) < expit(wait - 9.0),
    )
    model = rarecast.train(
        table, "y", time="timestamp", label_delay=0, learner="logistic", test_size=0
    )
    next_year = table.with_columns(pl.col("timestamp", "booked") + timedelta(weeks=52))
    assert np.abs(model.predict_proba(next_year)[:, 1] - expit(wait - 9.0)).mean() < 0.015


def test_compare_gives_a_test_table_the_training_rows_as_history(earlier, later, options):
    report = rarecast.compare(earlier, "fraud", test=later, **options | {"n_bags": 1})
    assert estimate(report, "average_precision", "default") > 0.2
    assert "history-short" not in {finding.code for finding in report.findings}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"time": None}, UsageError, "entities need to know when"),
        ({"time": None, "entities": ()}, UsageError, "label_delay needs to know when"),
        ({"entities": "fraud"}, UsageError, "another role"),
        ({"entities": "crad"}, DataError, "crad"),
        ({"label_delay": 7}, UsageError, "holds dates.*7d"),
        ({"label_delay": "7d", "time": "amount"}, UsageError, "holds numbers"),
        ({"label_delay": "a week"}, UsageError, "Give a duration"),
        ({"label_delay": "1y"}, DataError, "no label is old enough"),
        ({"label_delay": "40d"}, DataError, "leaves no labels to validate on"),
        ({"refit": "yes"}, UsageError, "refit is 'yes'"),
    ],
)
def test_bad_options_are_refused(earlier, options, change, error, message):
    with pytest.raises(error, match=message):
        rarecast.train(earlier, "fraud", **options | change)


def test_times_with_and_without_a_zone_are_refused(earlier, options):
    text = TIME.dt.to_string("%Y-%m-%d %H:%M:%S")
    mixed = earlier.with_columns(
        timestamp=pl.when(pl.int_range(pl.len()) == 5).then(text + "+02:00").otherwise(text)
    )
    with pytest.raises(DataError, match=r"row 6.*has a time zone"):
        rarecast.train(mixed, "fraud", **options)


def test_the_default_model_learns_a_pattern_of_the_last_fifth():
    def log_odds(a, b, share):
        return -3.5 + a + 4 * (share > 0.8) * (b > 1.5)

    table, future = steps(log_odds), steps(lambda a, b, _: log_odds(a, b, 1), seed=1)
    default, whole, tested = (
        rarecast.train(table, "y", time="t", learner="logistic", **options)
        for options in ({}, {"test_size": 0}, {"refit": False})
    )
    np.testing.assert_array_equal(default.predict_proba(future), whole.predict_proba(future))
    new, old = (
        roc_auc_score(future["y"], m.predict_proba(future)[:, 1]) for m in (default, tested)
    )
    assert new > old + 0.05
    assert default.threshold == whole.threshold
    assert default.report.metrics.equals(tested.report.metrics)
    report = default.report.to_dict()
    assert report["threshold"] == default.threshold != tested.threshold
    assert report["tested_threshold"] == tested.threshold
    assert "refitted" in codes(default)
    assert "refitted" not in codes(tested).keys() | codes(whole).keys()


def test_without_time_only_a_test_is_followed_by_a_refit():
    table = steps(lambda a, b, _: a - 3, 3000).drop("t")
    assert "refitted" not in codes(rarecast.train(table, "y", learner="logistic", refit=True))
    assert "refitted" in codes(rarecast.train(table, "y", learner="logistic", test_size=0.2))


@pytest.mark.parametrize("shift", [-1.0, 1.0])
def test_a_new_level_reaches_the_probabilities_and_keeps_a_recall_floor(shift):
    table = steps(lambda a, b, share: -2.5 + a + shift * (share > 0.8), 30_000)
    future = steps(lambda a, b, _: -2.5 + a + shift, 30_000, seed=1)
    truth = expit(-2.5 + future["a"].to_numpy() + shift)
    model = rarecast.train(
        table, "y", time="t", learner="logistic", test_size=0, threshold="min_recall=0.7"
    )
    for each in model, model.retune(threshold="min_recall=0.7", calibration="sigmoid"):
        assert each.predict_proba(future)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.2)
        assert 0.69 < np.average(each.predict(future), weights=truth) < 0.76
    assert "level-moved" in codes(model)


@pytest.mark.parametrize("bursts", [0, 0.4])
def test_a_steady_level_is_left_alone_even_with_bursts(bursts):
    rng, period = np.random.default_rng(0), np.arange(6000) // 200
    moved = 0
    for _ in range(60):
        log_odds = rng.normal(-2, 1, 6000)
        event = rng.random(6000) < expit(log_odds + rng.normal(0, bursts, 30)[period])
        moved += latest_shift(log_odds, event, np.ones(6000), period) != 0
    assert moved <= 2


def short_panel(seed, people=3000):
    rng = np.random.default_rng(seed)
    who, year = np.tile(np.arange(people), 4), np.repeat(np.arange(4), people)
    risk = 1.2 * rng.normal(size=people)[who]
    columns = {f"x{k}": rng.normal(size=len(who)) for k in range(5)}
    return pl.DataFrame(
        columns | {"who": who, "year": year, "y": risk + rng.logistic(size=len(who)) > 3}
    )


def test_a_lasting_risk_is_found_in_three_periods_and_none_in_noise():
    rows = short_panel(7)
    options = {
        "time": "year",
        "entities": "who",
        "label_delay": 0,
        "learner": "logistic",
        "n_jobs": 1,
    }
    past, last = rows.filter(pl.col("year") < 3), rows.filter(year=3)
    scores = rarecast.train(past, "y", **options).predict_proba(last, history=past)[:, 1]
    by_count = past["y"].to_numpy().reshape(3, -1).sum(axis=0)
    assert roc_auc_score(last["y"], scores) > roc_auc_score(last["y"], by_count) - 0.03
    assert "history-unused" in codes(
        rarecast.train(past.with_columns(pl.col("y").shuffle(0)), "y", **options)
    )


def test_columns_that_only_unlabelled_rows_have_are_summarised():
    rng = np.random.default_rng(3)
    is_ill, day, who = (
        rng.random(1500) < 0.2,
        rng.integers(100, 400, 1500),
        np.repeat(np.arange(1500), 2),
    )
    result = np.where(is_ill[who] & (rng.random(3000) < 0.8), "high", "normal")
    tests = pl.DataFrame({"id": who, "day": day[who] - rng.integers(1, 40, 3000), "result": result})
    event = rng.random(1500) < np.where(is_ill, 0.5, 0.02)
    visits = pl.DataFrame(
        {"id": np.arange(1500), "day": day, "age": rng.normal(size=1500), "y": event}
    )
    rows = pl.concat([tests, visits], how="diagonal")
    model = rarecast.train(rows, "y", time="day", entities="id", learner="logistic", n_jobs=1)
    assert "result = high" in model.report.to_dict()["origin"]["history"]
    assert "unlabelled-rows" not in codes(model)
    scores = model.predict_proba(visits.drop("y"), history=rows)[:, 1]
    assert roc_auc_score(event, scores) > 0.85
    [served] = scorer_of(model, rows).score([visits.drop("y").row(0, named=True)], 0, None)
    assert served.probability == pytest.approx(scores[0])


def test_a_challenger_may_read_an_entity_as_a_number():
    rows, options = short_panel(1, 400), {"learner": "logistic", "n_jobs": 1}
    past, last = rows.filter(pl.col("year") < 3), rows.filter(year=3)
    plain = rarecast.train(past, "y", types={"who": "number"}, **options)
    model = rarecast.train(past, "y", time="year", entities="who", **options)
    metrics = model.evaluate(last, history=past, against=plain, allow="seen-rows").metrics
    assert set(metrics["model"]) == {"model", "challenger"}
