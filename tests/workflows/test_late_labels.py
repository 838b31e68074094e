"""Labels that come late: true probabilities and figures, and no label used before its time."""

import pickle
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import rarecast
from benchmarks.acting import as_of, cases
from rarecast._training.features.fold_data import FoldData

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread", "rough_charts")
TIMED = {"time": "day", "learner": "logistic", "threshold": 0.2}
LATE = TIMED | {"label_time": "reported"}


def late(seed=0, rows=20_000, days=150, start=0, intercept=-4.0):
    return as_of(cases(seed, rows, days, start, intercept), start + days).drop("truth")


def figure(report, metric):
    return report.metrics.filter(metric=metric).row(0, named=True)


def level(model):
    fresh = cases(99, 50_000, 1, intercept=-4.0)
    return model.predict_proba(fresh)[:, 1].mean() / fresh["truth"].mean()


def warned(report):
    return {finding.code for finding in report.findings if finding.level == "warning"}


def as_dates(table):
    start, days = datetime(2026, 1, 5), pl.col("day", "reported")
    return table.with_columns(
        (days * 86_400).cast(int).cast(pl.Duration("ms")) * 1000
    ).with_columns(days + start)


@pytest.fixture(scope="module")
def model(few_resamples):
    return rarecast.train(late(rows=40_000), "fraud", **LATE)


def test_the_probabilities_are_true_while_a_fifth_of_the_events_are_unreported(model):
    final = cases(0, 40_000, 150, intercept=-4.0)
    assert late(rows=40_000)["fraud"].sum() < 0.82 * final["fraud"].sum()
    assert model.predict_proba(final)[:, 1].mean() == pytest.approx(final["fraud"].mean(), rel=0.08)
    assert not warned(model.report)
    assert set(model.features) == {"a", "b", "c", "amount"}
    curve = model.report.curve("delays")
    assert np.interp(25, curve["age"], curve["reported"]) == pytest.approx(0.5, abs=0.04)


def test_high_risks_are_true_too():
    trained = rarecast.train(late(days=110, intercept=-1.5), "fraud", test_size=0, **LATE)
    fresh = cases(99, 50_000, 1, intercept=-1.5).filter(pl.col("truth") > 0.7)
    assert trained.predict_proba(fresh)[:, 1].mean() == pytest.approx(
        fresh["truth"].mean(), abs=0.03
    )


def test_the_figures_are_those_that_the_final_labels_will_give(model):
    final = cases(1, 150_000, 60, start=150, intercept=-4.0)
    report = model.evaluate(as_of(final, 210))
    judged = final.head(report.to_dict()["rows"])
    flagged, event = model.predict(judged) == 1, judged["fraud"].to_numpy() == 1
    assert as_of(judged, 210)["fraud"].sum() < 0.75 * event.sum()
    counted = {
        "tp": np.sum(flagged & event),
        "fp": np.sum(flagged & ~event),
        "fn": np.sum(~flagged & event),
    }
    for metric, count in counted.items():
        assert figure(report, metric)["estimate"] == pytest.approx(count, rel=0.1), metric


def test_a_model_that_has_gone_wrong_cannot_vouch_for_itself(model):
    table = late(2, rows=60_000, days=45, start=150)
    wrong = table.with_columns(a=pl.col("a").shuffle(0) * 3, b=pl.col("b").shuffle(1))
    report = model.evaluate(wrong, allow="out-of-range")
    precision, rate = (figure(report, metric)["estimate"] for metric in ("precision", "event_rate"))
    assert precision == pytest.approx(rate, rel=0.2)


def test_on_noise_nothing_is_found():
    aucs = []
    for seed in range(4):
        table = late(seed, rows=10_000).with_columns(pl.col("a", "b").shuffle(seed))
        aucs.append(figure(rarecast.train(table, "fraud", **LATE).report, "roc_auc")["estimate"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.03)


def test_no_fold_learns_an_event_before_its_report(monkeypatch):
    seen, of_fold = [], FoldData.of_fold.__func__

    def spy(cls, sample, spec, split, fold, *rest):
        data = of_fold(cls, sample, spec, split, fold, *rest)
        start = split.test_from if fold is None else split.start_of(fold)
        seen.append((data.train(sample).event.sum(), start))
        return data

    monkeypatch.setattr(FoldData, "of_fold", classmethod(spy))
    table = late()
    rarecast.train(table, "fraud", refit=False, **LATE)
    assert len({start for _, start in seen}) == 6
    for events, start in seen:
        assert 0.9 <= events / (table["reported"] < start).sum() <= 1


@pytest.mark.parametrize("seed", range(2))
def test_a_label_that_had_not_come_changes_nothing_in_a_back_test(seed):
    table = late(seed, rows=8000, days=200).with_columns(shop=pl.int_range(pl.len()) % 40)
    is_its_turn = pl.col("shop") % 10 == (pl.col("day") + pl.col("shop")) // 30
    shop_is_bad = is_its_turn & (pl.col("c") > -0.5) & (pl.col("day") < 190)
    table = table.with_columns(
        fraud=pl.col("fraud") | shop_is_bad.cast(int),
        reported=pl.when(shop_is_bad).then(pl.col("day") + 8).otherwise("reported"),
    )
    options = LATE | {"entities": "shop", "ignore": "shop", "every": 40, "periods": 1}
    report = rarecast.backtest(table, "fraud", **options)
    assert "event" in report.to_dict()["origin"]["history"]
    # Each of these reports comes after the tested period, and is of an earlier row.
    is_changed = (pl.col("day") < 120) & (pl.col("a") > 2) & pl.col("reported").is_null()
    changed = table.with_columns(
        fraud=pl.when(is_changed).then(1).otherwise("fraud"),
        reported=pl.when(is_changed).then(160 + pl.col("amount") % 39).otherwise("reported"),
    )
    other = rarecast.backtest(changed, "fraud", **options | {"periods": 2})
    scored = report.scored_rows()
    assert scored["period"].unique().to_list() == [120]
    assert other.scored_rows().filter(period=120).equals(scored)


def test_empty_targets_dates_and_files_give_the_same_model(tmp_path):
    table = as_dates(late(rows=6000))
    clean = rarecast.train(table, "fraud", **LATE)
    table.with_columns(fraud=pl.when(fraud=1).then(pl.lit("chargeback"))).write_csv(
        tmp_path / "t.csv"
    )
    from_file = rarecast.train(tmp_path / "t.csv", "fraud", **LATE)
    np.testing.assert_allclose(from_file.predict_proba(table), clean.predict_proba(table))


def test_a_label_with_only_a_date_may_come_on_the_day_of_its_row():
    table = as_dates(late(rows=6000))
    same_day = table.with_columns(reported=pl.when(fraud=1).then(pl.col("day").dt.date()))
    curve = rarecast.train(same_day, "fraud", allow="labels-immature", **LATE).report.curve(
        "delays"
    )
    assert 0.9 < curve["age"].max() <= 1


def test_a_short_table_says_so_and_earns_no_yes():
    report = rarecast.train(late(rows=40_000, days=55), "fraud", **LATE).evaluate(
        late(1, 40_000, 55, 55)
    )
    assert "labels-immature" in warned(report)
    assert "too short" in str(report)
    assert "trusted? Yes" not in str(report)


def test_a_saved_model_remembers_and_retunes_to_the_final_rate(model, tmp_path):
    model.save(tmp_path / "m.rarecast")
    loaded = pickle.loads(pickle.dumps(rarecast.load(tmp_path / "m.rarecast")))
    retuned = loaded.retune(late(3, rows=100_000, days=50, start=150), threshold="f1")
    assert level(retuned) == pytest.approx(1, abs=0.1)
    retuned.report.save(tmp_path / "page.html")
    assert "Events reported, by age" in (tmp_path / "page.html").read_text("utf-8")


def test_monitoring_allows_for_the_labels_to_come_and_still_sees_a_change(model):
    steady = late(4, rows=60_000, days=120, start=150)
    assert not warned(model.monitor(steady, every=15))
    risen = pl.concat([steady.filter(pl.col("day") < 225), late(5, 22_000, 45, 225, -3.2)])
    [change] = model.monitor(risen, every=15).to_dict()["changes"]
    assert (change["period"], change["remedy"]) == (225, "retune")


def test_events_that_dwindle_at_the_end_are_refused_or_not_followed():
    table = late(rows=40_000, days=240).drop("reported")
    with pytest.raises(rarecast.DataError, match=r"dwindles.*label_time"):
        rarecast.train(table, "fraud", **TIMED)
    delayed = rarecast.train(table, "fraud", label_delay=12, test_size=0, **TIMED)
    assert "labels-immature" in warned(delayed.report)
    assert level(delayed) > 0.8


@pytest.mark.parametrize(
    ("reported", "message"),
    [
        (pl.col("reported") - 200, r'row \d+, column "reported": .* is before the row\'s "day"'),
        (pl.when(pl.col("a") > 0).then("reported"), r'row \d+, column "reported": found no time'),
    ],
)
def test_a_wrong_label_time_is_named(reported, message):
    with pytest.raises(rarecast.DataError, match=message):
        rarecast.train(late(rows=3000).with_columns(reported=reported), "fraud", **LATE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_delay": 7}, "Leave out label_delay"),
        ({"time": None}, "label_time needs"),
        ({"label_time": "day"}, "another role"),
        ({"logged": "c"}, "with blocked"),
    ],
)
def test_options_that_contradict_are_refused(options, message):
    with pytest.raises(rarecast.UsageError, match=message):
        rarecast.train(late(rows=300), "fraud", **LATE | options)


@pytest.mark.parametrize(
    "reported",
    [
        pl.col("reported").fill_null(99_999),
        pl.when(pl.col("reported") == pl.col("reported").max()).then(170).otherwise("reported"),
    ],
)
def test_a_placeholder_or_a_mistyped_label_time_does_not_set_today(model, reported):
    table = late(1, start=0)
    clean, untidy = (
        figure(model.evaluate(rows), "event_rate")["estimate"]
        for rows in (table, table.with_columns(reported=reported))
    )
    assert untidy == pytest.approx(clean, rel=0.01)


def test_a_bare_date_counts_from_the_end_of_its_day_whatever_training_had():
    trained = rarecast.train(as_dates(late(rows=6000)), "fraud", **LATE)
    later = as_dates(late(1, rows=6000, start=150))
    day = pl.when(fraud=1).then(pl.col("day").dt.truncate("1d"))
    as_date, as_end = (
        trained.evaluate(later.with_columns(reported=reported)).metrics
        for reported in (day.dt.date(), day + pl.duration(days=1, microseconds=-1))
    )
    assert as_date.equals(as_end)


def test_empty_labels_of_just_the_riskiest_rows_are_not_taken_for_non_events(model):
    table = late(1, start=150)
    hidden = table.with_columns(
        pl.when(pl.col("a") < 1.8).then(name) for name in ("fraud", "reported")
    )
    assert figure(model.evaluate(hidden), "recall")["estimate"] is None
    for call in (model.retune, lambda rows: rarecast.train(rows, "fraud", **LATE)):
        with pytest.raises(rarecast.DataError, match="blocked"):
            call(hidden)


def test_retuning_follows_a_fall_in_the_rate_while_its_labels_still_arrive(model):
    before, after = cases(1, 20_000, 200, 150), cases(1, 15_000, 150, 350, intercept=-5.6)
    retuned = model.retune(as_of(pl.concat([before, after]), 500))
    assert retuned.predict_proba(after)[:, 1].mean() == pytest.approx(
        after["truth"].mean(), rel=0.15
    )


def emptied(table, rows):
    return table.with_columns(pl.when(~rows).then(name) for name in ("fraud", "reported"))


def test_trees_do_not_learn_that_the_riskiest_rows_with_empty_labels_are_safe():
    table = emptied(late(1, days=240), 1.5 * pl.col("a") + 0.8 * pl.col("b") > 2.5)
    with pytest.raises(rarecast.DataError, match=r"riskiest rows have no label.*blocked"):
        rarecast.train(table, "fraud", **LATE | {"learner": "lightgbm", "refit": False})


@pytest.mark.parametrize("unwritten", [pl.col("c") > 1, pl.col("day") > 150])
def test_a_source_or_a_stretch_that_writes_only_its_events_is_no_fault(unwritten):
    table = emptied(late(1, days=240), unwritten & (pl.col("fraud") == 0))
    assert level(rarecast.train(table, "fraud", refit=False, **LATE)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("every", "since"), [(30, 0), (5, 0), (30, 300)])
def test_monitoring_does_not_blame_a_model_for_empty_labels_of_its_riskiest_rows(
    model, every, since
):
    is_risky = 1.5 * pl.col("a") + 0.8 * pl.col("b") > 3.2
    table = emptied(late(1, days=240, start=150), is_risky & (pl.col("day") >= since))
    report = model.monitor(table, every=every)
    assert not warned(report)
    recall = report.periods.filter(metric="recall", basis="observed")
    assert recall["estimate"].is_null().to_list() == (recall["period"] >= since).to_list()


def test_the_labels_that_a_back_test_holds_back_are_not_taken_for_hidden_ones():
    table = late(rows=8000, days=160).with_columns(a=pl.col("a") + 2.5 * pl.col("fraud"))
    report = rarecast.backtest(table, "fraud", every=70, periods=1, **LATE)
    assert figure(report, "recall")["estimate"] > 0.8


def in_batches(table, days):
    return table.with_columns(reported=(pl.col("reported") / days).ceil() * days)


def test_ages_are_counted_to_the_last_report_of_an_older_export(model):
    reported = pl.when(pl.col("reported") < 280).then("reported")
    stale = late(1, 40_000, start=150).with_columns(
        reported, fraud=reported.is_not_null().cast(int)
    )
    assert level(rarecast.train(stale, "fraud", **LATE)) == pytest.approx(1, abs=0.1)
    assert level(model.retune(stale)) == pytest.approx(1, abs=0.1)
    monitored = model.monitor(stale, every=15)
    assert not warned(monitored)
    assert any("the reports end at about 279" in f.message for f in monitored.findings)


@pytest.mark.parametrize("today", [169, 180, 195])
def test_reports_in_batches_give_true_probabilities_on_any_day(today):
    table = as_of(in_batches(cases(1, 40_000, today, intercept=-4.0), 28), today).drop("truth")
    trained = rarecast.train(table, "fraud", **LATE)
    assert level(trained) == pytest.approx(1, abs=0.1)
    assert not warned(trained.report)


def with_delays_scaled(factor, days):
    table = cases(1, 40_000, days, 150, intercept=-4.0)
    reported = pl.col("day") + factor * (pl.col("reported") - pl.col("day"))
    return as_of(table.with_columns(reported=reported), 150 + days).drop("truth")


def test_reports_that_have_become_faster_replace_the_remembered_delays(model):
    table = with_delays_scaled(0.25, 45)
    assert level(model.retune(table)) == pytest.approx(1, abs=0.1)
    rate = cases(1, 40_000, 45, 150, intercept=-4.0)["fraud"].mean()
    assert figure(model.evaluate(table), "event_rate")["estimate"] == pytest.approx(rate, rel=0.05)
    assert not warned(model.monitor(table, every=5))


@pytest.mark.parametrize(("factor", "days"), [(0.5, 25), (2, 60)])
def test_new_delays_that_the_table_is_too_short_to_show_are_refused(model, factor, days):
    for call in (model.retune, model.evaluate, model.monitor):
        with pytest.raises(rarecast.DataError, match="sooner or later than in training"):
            call(with_delays_scaled(factor, days))


def test_events_that_a_join_has_repeated_are_refused_as_in_training(model):
    table = late(1, rows=8_000, start=150)
    joined = pl.concat([table, table.filter(fraud=1).sample(fraction=0.4, seed=0)])
    for call in (model.evaluate, model.retune, model.monitor):
        with pytest.raises(rarecast.DataError, match="events are copies of another event"):
            call(joined)


def with_delays_scaled_midway(factor):
    table = cases(1, 30_000, 300, 150, intercept=-4.0)
    delay = (pl.col("reported") - pl.col("day")) * pl.when(pl.col("day") > 370).then(
        factor
    ).otherwise(1)
    return as_of(table.with_columns(reported=pl.col("day") + delay), 450).drop("truth")


def test_young_rows_take_the_delays_since_the_reports_became_faster(model):
    assert level(model.retune(with_delays_scaled_midway(0.3))) == pytest.approx(1, abs=0.1)


def test_reports_that_have_lately_become_slower_are_refused():
    with pytest.raises(rarecast.DataError, match="sooner or later than before"):
        rarecast.train(with_delays_scaled_midway(2), "fraud", **LATE)


def test_reports_stamped_with_the_end_of_a_running_month_give_true_probabilities():
    table = in_batches(late(1, 30_000, 255), 30)
    trained = rarecast.train(table, "fraud", **LATE)
    assert level(trained) == pytest.approx(1, abs=0.1)
    assert not warned(trained.report)
    short = in_batches(late(2, 30_000, 80, start=270), 30)
    assert level(trained.retune(short)) == pytest.approx(1, abs=0.15)


def partly_in_batches(table, share=0.5):
    is_batched = pl.col("amount") % 1 < share
    return pl.concat([in_batches(table.filter(is_batched), 30), table.filter(~is_batched)])


def test_a_stamp_that_lies_ahead_on_only_some_reports_gives_true_probabilities():
    trained = rarecast.train(partly_in_batches(late(1, 30_000, 255)), "fraud", **LATE)
    assert level(trained) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("today", "share"), [(181, 0.5), (209, 0.5), (181, 0.2)])
def test_batches_among_a_steady_flow_give_true_probabilities(today, share):
    table = as_of(partly_in_batches(cases(0, 20_000, today, intercept=-4.0), share), today)
    trained = rarecast.train(table.drop("truth"), "fraud", **LATE)
    assert level(trained) == pytest.approx(1, abs=0.1)
    assert not warned(trained.report)


def test_a_batch_may_take_days_to_come_in():
    table = in_batches(cases(0, 20_000, 200, intercept=-4.0), 30).drop("truth")
    table = as_of(table.with_columns(pl.col("reported") + pl.col("amount") % 1 * 2), 200)
    assert level(rarecast.train(table, "fraud", **LATE)) == pytest.approx(1, abs=0.1)


def test_new_rows_are_judged_from_their_first_batch_on():
    def until(today, rows, start=0):
        table = partly_in_batches(cases(1, rows, today - start, start, intercept=-4.0))
        return as_of(table, today)

    trained = rarecast.train(until(300, 30_000).drop("truth"), "fraud", **LATE)
    later = until(340, 30_000, 300)
    rate = figure(trained.evaluate(later), "event_rate")["estimate"]
    assert rate == pytest.approx(later["truth"].mean(), rel=0.15)
    with pytest.raises(rarecast.DataError, match="no label is old enough"):
        trained.evaluate(as_of(later, 325))
    assert not warned(trained.monitor(as_of(later, 325), every=5))


def test_a_single_batch_cannot_show_the_delays():
    table = as_of(in_batches(late(days=59), 30), 59)
    with pytest.raises(rarecast.DataError, match=r'"reported": .* in one batch, at 30'):
        rarecast.train(table, "fraud", **LATE)


def test_a_back_test_skips_a_period_that_two_batches_cannot_train():
    table = as_of(in_batches(cases(2, 30_000, 181, intercept=-4.0), 30), 181)
    with pytest.warns(rarecast.DataWarning, match="too short for its delays"):
        report = rarecast.backtest(table.drop("truth"), "fraud", every=30, periods=2, **LATE)
    scored = report.scored_rows()
    assert scored["period"].unique().to_list() == [120]
    assert scored["probability"].mean() == pytest.approx(table["truth"].mean(), rel=0.15)


@pytest.mark.parametrize("seed", [0, 2])
def test_a_table_too_short_to_validate_after_its_first_reports_is_refused(seed):
    final = cases(seed, 20_000, 120, intercept=-4.0).drop("truth")
    spread = pl.col("amount") % 1
    delay = pl.when(fraud=1).then(40 + 40 * spread).otherwise(3 + 4 * spread)
    table = as_of(final.with_columns(reported=pl.col("day") + delay), 120)
    with pytest.raises(rarecast.DataError, match=r"too short for its delays.*up to 40") as refused:
        rarecast.train(table, "fraud", **LATE)
    assert refused.value.code == "labels-immature"
    mended = rarecast.train(table.filter(pl.col("day") < 40).drop("reported"), "fraud", **TIMED)
    assert level(mended) == pytest.approx(1, abs=0.15)
