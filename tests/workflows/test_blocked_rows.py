"""Rows whose outcome a decision hid: the fit keeps what was known, and no figure is made up."""

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import rarecast
from benchmarks.acting import ROLES, as_of, cases, with_blocks
from tests.workflows.test_late_labels import figure, level, warned

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread", "rough_charts")
HIDING = {role: ROLES[role] for role in ("blocked", "logged", "audited")}
QUICK = {"learner": "logistic", "threshold": 0.2, "ignore": ["day", "reported"]}


def blocked(seed=0, rows=20_000, audit=0.0, start=0):
    table = cases(seed, rows, 240, start, intercept=-4.0)
    return with_blocks(table, table["truth"].to_numpy(), 0.3, audit, seed).drop("truth")


def codes(report):
    return {finding.code for finding in report.findings}


@pytest.fixture(scope="module")
def model(few_resamples):
    return rarecast.train(blocked(audit=0.2), "fraud", **QUICK, **HIDING)


def test_logged_probabilities_keep_what_trees_would_forget():
    table, options = blocked(), QUICK | {"learner": "lightgbm", "blocked": "blocked"}
    kept = rarecast.train(table.drop("audited"), "fraud", logged="logged", **options)
    lost = rarecast.train(table.drop("audited", "logged"), "fraud", **options)
    assert level(kept) == pytest.approx(1, abs=0.05)
    assert level(lost) < 0.93 * level(kept)
    [unknown] = (
        f.message for f in lost.report.findings if f.level == "warning" and "knows" in f.message
    )
    assert 'most have "a" from' in unknown


def test_true_labels_outvote_an_earlier_models_error():
    table = cases(0, 20_000, 240, intercept=-4.0)
    # The earlier model also blocked half of some rows for a pattern that does not exist.
    is_wronged = (pl.col("c") > 1.8) & (pl.col("amount") > 20)
    logged = table.select(pl.when(is_wronged).then(0.5).otherwise("truth")).to_series().to_numpy()
    rows = with_blocks(table, logged, 0.3).drop("truth", "amount")
    trained = rarecast.train(rows, "fraud", **QUICK, **HIDING)
    fresh = cases(1, 20_000, 240, intercept=-4.0)
    assert (
        np.corrcoef(logit(trained.predict_proba(fresh)[:, 1]), logit(fresh["truth"]))[0, 1] > 0.99
    )


def test_the_target_of_a_blocked_row_is_ignored(model):
    table = blocked(audit=0.2)
    declined = pl.when("blocked").then(pl.lit("declined")).otherwise(pl.col("fraud").cast(str))
    other = rarecast.train(table.with_columns(fraud=declined), "fraud", **QUICK, **HIDING)
    np.testing.assert_array_equal(other.predict_proba(table), model.predict_proba(table))


def test_audited_rows_stand_for_the_blocked_ones_in_the_figures(model):
    table = blocked(1, audit=0.2)
    report, known = model.evaluate(table), table.filter(~pl.col("blocked"))
    weight = np.where(known["audited"], 1 + table["blocked"].sum() / table["audited"].sum(), 1)
    flagged, event = model.predict(known) == 1, known["fraud"].to_numpy() == 1
    assert figure(report, "tp")["estimate"] == pytest.approx(weight @ (flagged & event))
    assert figure(report, "fp")["estimate"] == pytest.approx(weight @ (flagged & ~event))
    assert not warned(report)


def test_an_audit_corrects_logged_probabilities_that_were_too_high():
    table = blocked(audit=0.3).with_columns(logged=pl.col("logged") ** 0.25)
    levels = [
        level(rarecast.train(rows, "fraud", **QUICK, **HIDING))
        for rows in (
            table,
            table.with_columns(blocked=pl.col("blocked") | pl.col("audited"), audited=False),
        )
    ]
    assert abs(levels[0] - 1) < abs(levels[1] - 1) / 2


@pytest.mark.parametrize("rule", ["min_recall=0.6", "cost_fp=1,cost_fn=amount", "top=50"])
def test_with_no_audit_the_report_says_what_cannot_be_known(rule, tmp_path):
    trained = rarecast.train(blocked(), "fraud", **QUICK | {"threshold": rule}, **HIDING)
    reports = trained.report, trained.evaluate(blocked(1)), trained.retune(threshold=0.3).report
    for report in reports:
        assert figure(report, "recall")["estimate"] is None
        assert report.to_dict()["costs"] == []
        assert "outcomes-hidden" in codes(report)
        assert not warned(report)
        assert "? Yes" not in str(report)
        for suffix in ("html", "md"):
            report.save(tmp_path / f"page.{suffix}")


def test_no_figure_rests_on_a_drawn_label_even_after_retuning():
    noise = cases(0, 20_000, 240).with_columns(pl.col("fraud").shuffle(0))
    # The earlier model was sure of a pattern that does not exist.
    table = with_blocks(noise, np.where(noise["a"] > 1.5, 0.9, 0.02), 0.3, 0.2).drop("truth")
    trained = rarecast.train(table.head(10_000), "fraud", **QUICK, **HIDING)
    retuned = trained.retune(threshold="f1"), trained.retune(table.tail(10_000))
    for judged in (trained, *retuned):
        auc = figure(judged.report, "roc_auc")
        assert auc["lower"] < 0.5 < auc["upper"]


def test_on_noise_nothing_is_found_with_blocked_alone():
    aucs = []
    for seed in range(4):
        table = blocked(seed, rows=10_000).drop("logged", "audited")
        labelled = table.filter(~pl.col("blocked")).with_columns(pl.col("fraud").shuffle(seed))
        noise = pl.concat([labelled, table.filter("blocked")])
        report = rarecast.train(noise, "fraud", blocked="blocked", **QUICK).report
        aucs.append(figure(report, "roc_auc")["estimate"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.03)


def test_training_stops_where_just_the_riskiest_rows_lack_labels():
    table = blocked().drop(*HIDING)
    with pytest.raises(rarecast.DataError, match=r"riskiest rows have no label.*blocked"):
        rarecast.train(table, "fraud", **QUICK)
    at_random = (
        cases(0, 5000, 240).with_columns(pl.when(pl.col("c") < 0.5).then("fraud")).drop("truth")
    )
    with pytest.warns(rarecast.DataWarning, match="no label"):
        rarecast.train(at_random, "fraud", **QUICK)


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@pytest.mark.parametrize(
    "labelled", [pl.col("logged") < 0.3, (pl.col("logged") > 0.05) | (pl.col("c") > 0.2)]
)
def test_labels_that_were_chosen_by_risk_neither_blame_nor_tune_a_model(model, labelled):
    table = cases(1, 20_000, 240, intercept=-4.0).rename({"truth": "logged"})
    chosen = table.with_columns(pl.when(labelled).then("fraud")).drop("logged")
    report = model.evaluate(chosen)
    assert warned(report) == {"unlabelled-rows"}
    assert figure(report, "recall")["estimate"] is None
    with pytest.raises(rarecast.DataError, match="unlike those that do not"):
        model.retune(chosen)


@pytest.mark.parametrize("audit", [0, 0.2])
def test_late_labels_and_blocks_together_raise_no_alarm(audit):
    options = {"time": "day", "learner": "logistic", "threshold": "min_precision=0.25", **ROLES}
    trained = rarecast.train(as_of(blocked(audit=audit), 240), "fraud", **options)
    assert level(trained) == pytest.approx(1, abs=0.08)
    later = as_of(blocked(1, 40_000, audit, start=240), 480)
    monitored = trained.monitor(later, every=30)
    assert not warned(monitored)
    assert ("chosen cases" in str(monitored)) == (not audit)
    tested = rarecast.backtest(later, "fraud", every=60, periods=1, **options)
    assert (figure(tested, "precision")["estimate"] is None) == (not audit)
    assert not warned(tested)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"logged": pl.col("logged") * 100},
            r'row \d+, column "logged": found [\d.]+\. Give the prob',
        ),
        ({"blocked": pl.lit("maybe")}, 'row 1, column "blocked": found "maybe"'),
    ],
)
def test_a_wrong_cell_is_named(change, message):
    with pytest.raises(rarecast.DataError, match=message):
        rarecast.train(blocked(rows=2000).with_columns(**change), "fraud", **QUICK, **HIDING)


@pytest.mark.parametrize("kept", [pl.col("blocked"), pl.lit(False)])
def test_an_audit_allows_for_sample_weights(kept):
    table = blocked(rows=60_000, audit=0.3)
    is_whole = (pl.col("fraud") == 1).fill_null(False) | kept
    sampled = table.filter(is_whole | (pl.col("c") > 0.8416)).drop("c")
    weighted = sampled.with_columns(weight=pl.when(is_whole).then(1).otherwise(5))
    trained = rarecast.train(weighted, "fraud", sample_weight="weight", **QUICK, **HIDING)
    assert level(trained) == pytest.approx(1, abs=0.07)
    rate = cases(0, 60_000, 240, intercept=-4.0)["fraud"].mean()
    assert figure(trained.report, "event_rate")["estimate"] == pytest.approx(rate, rel=0.07)


def test_periods_that_no_audit_reached_give_no_recall(model):
    table = blocked(1, audit=0.2)
    was_audited = pl.col("audited") & (pl.col("day") > 200)
    lately = table.with_columns(
        blocked=pl.col("blocked") | (pl.col("audited") & ~was_audited), audited=was_audited
    )
    monitored = model.monitor(lately, time="day", every=40)
    by_period = monitored.periods.filter(metric="recall", basis="observed")["estimate"]
    assert by_period.is_null().to_list() == [True] * 5 + [False]
    options = QUICK | HIDING | {"ignore": "reported", "time": "day", "every": 40, "periods": 2}
    for report in (monitored, rarecast.backtest(lately, "fraud", **options)):
        assert figure(report, "recall")["estimate"] is None


@pytest.mark.parametrize("has_logs", [True, False])
def test_an_audit_of_all_the_traffic_is_refused(model, has_logs):
    fair = blocked(1, rows=10_000, audit=0.2)
    is_marked = (pl.col("logged") < 0.3) & (pl.int_range(pl.len()) % 5 == 0) & (pl.col("day") > 180)
    table = fair.with_columns(audited=pl.col("audited") | is_marked)
    table = table if has_logs else table.with_columns(logged=pl.lit(None, pl.Float64))
    timed = QUICK | HIDING | {"ignore": "reported", "time": "day", "every": 60, "periods": 1}
    for call in (
        model.evaluate,
        model.retune,
        lambda rows: model.monitor(rows, time="day"),
        lambda rows: rarecast.train(rows, "fraud", **QUICK, **HIDING),
        lambda rows: rarecast.backtest(rows, "fraud", **timed),
    ):
        with pytest.raises(rarecast.DataError, match="audited rows are safer"):
            call(table)
    assert "outcomes-hidden" in codes(model.evaluate(table, allow="outcomes-hidden"))


def test_a_table_that_has_lost_its_blocked_column_is_refused(model):
    table = blocked(1, rows=5_000, audit=0.2).with_columns(pl.col("fraud").fill_null(0))
    for call in (model.evaluate, model.retune, lambda rows: model.monitor(rows, time="day")):
        with pytest.raises(rarecast.DataError, match='lacks "blocked"'):
            call(table.drop("blocked"))
    assert model.monitor(table.drop("blocked", "fraud"), time="day")


def test_an_audit_of_small_payments_alone_is_refused(model):
    was_audited = pl.col("audited") & (pl.col("amount") < 30)
    table = blocked(1, audit=0.3).with_columns(
        blocked=pl.col("blocked") | (pl.col("audited") & ~was_audited), audited=was_audited
    )
    for call in (model.evaluate, model.retune, lambda rows: model.monitor(rows, time="day")):
        with pytest.raises(rarecast.DataError, match=r'"amount".*no audited row'):
            call(table)


def test_each_audited_share_stands_for_its_own_time():
    options = QUICK | HIDING | {"ignore": "reported", "time": "day"}
    trained = rarecast.train(blocked(rows=8_000, audit=0.3), "fraud", **options)
    halves = [cases(1, 20_000, 100, start, intercept=-4.0) for start in (300, 400)]
    halves = [
        with_blocks(half, half["truth"].to_numpy(), cut, audit).drop("truth")
        for half, cut, audit in zip(halves, (0.3, 0.05), (0.5, 0.05), strict=True)
    ]
    whole, *apart = (
        figure(trained.evaluate(rows), "tp")["estimate"] for rows in (pl.concat(halves), *halves)
    )
    assert whole == pytest.approx(sum(apart), rel=0.05)
