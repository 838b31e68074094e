"""Each period's figures, against `evaluate` and against sums done here."""

import pickle
from datetime import date, datetime

import lightgbm
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rarecast
from benchmarks.monitored_tables import Month, later_year, training_table
from rarecast._monitoring import assessment
from rarecast._monitoring.expected import Forecast, Moments, Uncertainty
from tests.seams import set_limits
from tests.synthetic import in_parts, messages

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
MONTH = pl.col("day").dt.truncate("1mo").cast(pl.Datetime("us"))
MARCH = datetime(2025, 3, 1)


def figures(report, basis, period=MARCH):
    return dict(report.periods.filter(basis=basis, period=period)["metric", "estimate"].rows())


def codes(report, level=None):
    return [f.code for f in report.findings if level in (None, f.level)]


def assert_equals_evaluate(model, table, report):
    observed = report.periods.filter(basis="observed")
    for (period,), rows in table.drop_nulls("fraud").group_by(MONTH):
        evaluated = model.evaluate(rows)
        own = observed.filter(period=period)
        both = own.join(evaluated.metrics, "metric", suffix="_")
        assert both.height == own.height - 2 > 14
        for name in ("estimate", "lower", "upper"):
            np.testing.assert_allclose(both[name], both[f"{name}_"], rtol=1e-9)
        costs = [each["total"] for each in evaluated.to_dict()["costs"] if each["policy"] == "rule"]
        assert own.filter(metric="cost")["estimate"].to_list() == pytest.approx(costs)


@pytest.mark.filterwarnings("ignore:.*costs-unseen")
@pytest.mark.parametrize(
    "rule",
    ["min_recall=0.5", "cost_fp=9,cost_fn=amount", "top=40", "top=2,per=1d,one_per=card"],
)
def test_observed_figures_are_those_of_evaluate_on_each_period(model, steady, rule):
    model = model.retune(threshold=rule)
    table = steady[:15_000].with_columns(
        fraud=pl.when(pl.int_range(pl.len()) % 6 > 0).then("fraud")
    )
    table = table.sample(fraction=1, shuffle=True, seed=0).with_columns(pl.col("card") % 900)
    assert_equals_evaluate(model, table, model.monitor(table, every="1mo"))


def test_so_are_they_with_weights_and_groups():
    def weighted(table):
        kept = table.filter(pl.col("fraud") | (pl.col("card") % 3 == 0))
        return kept.with_columns(weight=pl.when("fraud").then(1).otherwise(3))

    options = {"groups": "card", "sample_weight": "weight", "ignore": "day", "learner": "logistic"}
    model = rarecast.train(weighted(training_table(0, 2, bursts=True)), "fraud", **options)
    table = weighted(later_year(0, 2, [Month()] * 3, bursts=True))
    report = model.monitor(table, every="1mo", time="day")
    assert_equals_evaluate(model, table, report)
    assert codes(report, "warning") == []
    with pytest.raises(rarecast.DataError, match="weights-absent"):
        model.monitor(table.drop("weight"), time="day")


def test_a_long_table_in_parts_is_pooled_as_evaluate_pools_it(model, steady, tmp_path, monkeypatch):
    exact = model.monitor(steady[:15_000], every="1mo")
    set_limits(monkeypatch, exact_rows=1000)
    monkeypatch.setattr(assessment, "_MAX_EXACT_ROWS", 1000)
    table = steady[:15_000].sample(fraction=1, shuffle=True, seed=0)
    report = model.monitor(in_parts(table, tmp_path / "parts", 40), every="1mo", n_jobs=2)
    assert_equals_evaluate(model, table, report)
    assert figures(report, "expected") == pytest.approx(figures(exact, "expected"))
    for metric, error in (("tp", 0), ("precision", 0), ("roc_auc", 1e-3), ("log_loss", 1e-3)):
        found, wanted = (r.metrics.filter(metric=metric)["estimate"][0] for r in (report, exact))
        assert found == pytest.approx(wanted, rel=error)


def test_the_figures_of_all_periods_are_those_of_evaluate(model, steady):
    found, wanted = (
        r.metrics["metric", "estimate"] for r in (model.monitor(steady), model.evaluate(steady))
    )
    assert_frame_equal(found, wanted)


@pytest.mark.filterwarnings("ignore:.*costs-unseen")
@pytest.mark.parametrize("rule", ["cost_fp=9,cost_fn=amount", "top=3,per=1d"])
def test_expected_figures_are_sums_of_probabilities_and_ignore_the_labels(model, steady, rule):
    model = model.retune(threshold=rule)
    march = steady.filter(MONTH == MARCH)
    scored = model.predict_table(march)
    p, flagged = scored["probability"].to_numpy(), scored["prediction"].to_numpy()
    tp, fp, fn, tn = (x @ rows for rows in (flagged, ~flagged) for x in (p, 1 - p))
    wanted = {"rows": len(p), "alerts": flagged.sum(), "tp": tp, "fp": fp, "fn": fn, "tn": tn}
    wanted |= {"precision": tp / (tp + fp), "recall": tp / (tp + fn)}
    wanted |= dict.fromkeys(["mean_probability", "event_rate"], p.mean())
    if rule.startswith("cost"):
        wanted["cost"] = 9 * fp + (p * march["amount"].to_numpy()) @ ~flagged
    blind = model.monitor(steady.drop("fraud"), every="1mo")
    assert figures(blind, "expected") == pytest.approx(wanted)
    assert_frame_equal(
        blind.periods, model.monitor(steady, every="1mo").periods.filter(basis="expected")
    )
    assert blind.metrics.is_empty()


def test_intervals_cover_draws_of_the_labels_and_of_the_calibration():
    random = np.random.default_rng(0)
    log_odds = random.normal(-4, 1.5, 4000)
    p = 1 / (1 + np.exp(-log_odds))
    flagged, shifts = p > 0.1, random.normal(0, 0.15, (1000, 1))
    event = random.random((1000, len(p))) < 1 / (1 + np.exp(-log_odds - shifts))
    tp, fn = event[:, flagged].sum(axis=1), event[:, ~flagged].sum(axis=1)
    truth = {"tp": tp, "fn": fn, "precision": tp / flagged.sum(), "recall": tp / (tp + fn)}

    def coverage(variance):
        forecast = Forecast(Uncertainty(1.0, np.diag([variance, 0, 0]), variance), 0.0, True)
        moments = (Moments.of(np.ones(len(each)), each) for each in (p, p[flagged]))
        found = {each.metric: each for each in forecast.of_decisions(*moments)}
        return [np.mean((found[m].lower <= x) & (x <= found[m].upper)) for m, x in truth.items()]

    assert all(0.93 < each < 0.98 for each in coverage(0.15**2))
    assert min(coverage(0.0)) < 0.85


def test_psi_is_that_of_the_stored_bins(model):
    table = later_year(1, 3, [Month(shift=0.6)])
    reference = model._artifact.model.reference
    amount = model.features.index("amount")
    edges, before = reference.column_bins[amount].edges, reference.columns[0].shares(amount)
    after = np.histogram(table["amount"], [-np.inf, *edges, np.inf])[0] / table.height
    before, after = (np.maximum(each[: len(after)], 1e-4) for each in (before, after))
    drift = {row["column"]: row for row in model.monitor(table, every="1mo").to_dict()["drift"]}
    assert drift["amount"]["psi"] == pytest.approx(
        np.sum((after - before) * np.log(after / before))
    )
    assert (drift["amount"]["moved"], drift["x2"]["moved"]) == (True, False)


def test_empty_periods_and_those_with_no_events_or_no_alerts(model, steady):
    month = pl.col("day").dt.month()
    table = steady.filter(
        (month != 2) & ((month != 3) | (~pl.col("fraud") & (pl.col("amount") < 9)))
    )
    report = model.monitor(table, every="1mo")
    assert figures(report, "expected", datetime(2025, 2, 1)) == {"rows": 0, "alerts": 0}
    observed = figures(report, "observed")
    assert (observed["event_rate"], observed["recall"], observed["roc_auc"]) == (0, None, None)
    assert figures(report, "expected")["precision"] is None
    assert "2025-02-01 (changed, empty)" in repr(report)
    february = [row for row in report.to_dict()["drift"] if row["period"].startswith("2025-02")]
    assert {(row["psi"], row["moved"]) for row in february} == {(None, False)}


def test_rows_with_no_readable_time_are_counted_and_placed(model, steady, tmp_path):
    days = steady["day"].cast(pl.String).scatter([7, 90], ["soon", None])
    steady.with_columns(days).write_csv(tmp_path / "t.csv")
    report = model.monitor(tmp_path / "t.csv")
    [finding] = [each for each in report.findings if each.code == "time-missing"]
    assert ("2 rows" in finding.message, "line 9" in finding.message) == (True, True)
    assert report.to_dict()["rows"] == steady.height - 2


def test_a_stray_time_is_left_out_with_a_note(model, steady):
    report = model.monitor(steady.with_columns(steady["day"].scatter(0, date(1970, 1, 1))))
    [finding] = [each for each in report.findings if each.code == "time-missing"]
    assert (finding.level, report.to_dict()["rows"]) == ("info", steady.height - 1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop("day"), {}, r"--time"),
        (lambda t: t.with_columns(day=pl.lit("soon")), {}, "no row has a time"),
        (lambda t: t.clear(), {}, "no row has a time"),
        (lambda t: t.with_columns(when=pl.lit("x")), {"time": "when"}, "needs dates or numbers"),
        (lambda t: pl.concat([t, t.with_columns(t["day"].dt.offset_by("9y"))]), {}, "long gaps"),
        (lambda t: t, {"every": 7}, "Give it a unit"),
        (lambda t: t, {"every": "1m"}, "over 1,000 periods"),
        (lambda t: t, {"target": "label"}, '"label"'),
    ],
)
def test_bad_input_names_the_remedy(model, steady, change, options, message):
    with pytest.raises(ValueError, match=message):
        model.monitor(change(steady[:200]), **options)


def test_a_queue_is_not_cut_in_two(model, steady):
    weekly = model.retune(threshold="top=5,per=1w")
    with pytest.raises(ValueError, match="multiple of per"):
        weekly.monitor(steady, every="1mo")
    alerts = weekly.monitor(steady[:5000]).periods.filter(basis="expected", metric="alerts")
    assert alerts["estimate"].to_list() == [5] * 5


@pytest.mark.parametrize(
    ("time", "periods"),
    [
        (pl.col("day"), 27),
        (pl.col("day").dt.truncate("1mo"), 6),
        (pl.col("day").dt.month(), 6),
        (pl.col("day").dt.ordinal_day(), 37),
        (pl.lit(date(2025, 1, 1)), 1),
    ],
)
def test_the_default_periods_are_few_and_no_finer_than_the_times(model, steady, time, periods):
    report = model.monitor(steady.gather_every(20).select(pl.exclude("fraud"), t=time), time="t")
    assert report.periods["period"].n_unique() == periods


def test_labels_younger_than_the_delay_are_not_used():
    options = {"time": "day", "ignore": "card", "label_delay": "45d", "learner": "logistic"}
    model = rarecast.train(training_table(0, 2), "fraud", test_size=0, **options)
    table = later_year(0, 2, [Month()] * 4)
    until = date(2025, 3, 16)
    report = model.monitor(
        table.with_columns(pl.col("fraud") & (pl.col("day") <= until)), every="1mo"
    )
    counted = report.periods.filter(basis="observed", metric="rows")["estimate"]
    assert (len(counted), counted.sum()) == (3, (table["day"] <= until).sum())
    assert (codes(report, "warning"), "labels-immature" in codes(report)) == ([], True)


def test_an_imported_model_says_what_is_missing_and_still_finds_a_change(steady):
    table, names = training_table(0, 3), ["amount", "x1", "x2"]
    rows = lightgbm.Dataset(table[names].to_numpy(), table["fraud"].to_numpy(), feature_name=names)
    settings = {"objective": "binary", "num_leaves": 5, "verbose": -1, "num_threads": 1}
    model = rarecast.from_lightgbm(lightgbm.train(settings, rows, 60), threshold=0.2)
    with pytest.raises(ValueError, match="trained without a time column"):
        model.monitor(steady)
    [limit] = model.monitor(steady, time="day").findings
    assert limit.code == "monitoring-limited"
    assert all(words in limit.message for words in ("no profile", "chance alone", "--target"))
    year = later_year(0, 3, [Month()] * 3 + [Month(auc=0.7)] * 3)
    found = model.monitor(year, time="day", target="fraud", every="1mo").to_dict()["changes"][0]
    assert (found["period"], found["remedy"]) == ("2025-04-01T00:00:00", "train again")


def test_a_text_that_goes_empty_is_a_broken_feed():
    model = rarecast.train(messages(1500), "y", learner="logistic")
    table = messages(2400, seed=1).with_columns(week=pl.int_range(2400) // 400)
    assert codes(model.monitor(table, time="week"), "warning") == []
    emptied = table.with_columns(note=pl.when(pl.col("week") < 4).then("note"))
    found = model.monitor(emptied, time="week").to_dict()["changes"][0]
    assert (found["period"], found["column"], found["remedy"]) == (4, "note", "mend the feed")


def test_a_report_pickles_whole(model):
    report = model.monitor(later_year(0, 3, [Month(), Month(unit=100)]), every="1mo")
    loaded = pickle.loads(pickle.dumps(report))
    assert report.to_dict()["changes"]
    assert (loaded.to_dict(), repr(loaded)) == (report.to_dict(), repr(report))
