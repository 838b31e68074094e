"""A report says yes only on evidence, and never contradicts itself."""

import re

import numpy as np
import polars as pl
import pytest

import rarecast
from benchmarks.verdicts import World, verdicts

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "rough_charts"),
]

WORLD = World(strength=1.8, intercept=-4.0)
QUICK = {"learner": "logistic", "n_jobs": 1}


def rows(events, days=(0, 400), fault="none", share=1.0, seed=0):
    return WORLD.span(np.random.default_rng([seed, events]), events, days, fault, share)


def words(report):
    return " ".join(str(report).split())


def codes(report):
    return {finding.code for finding in report.findings}


def page(report, tmp_path):
    report.save(tmp_path / "page.html")
    return (tmp_path / "page.html").read_text()


@pytest.fixture(scope="module")
def model():
    return rarecast.train(rows(900), "y", time="day", threshold="min_recall=0.7", **QUICK)


def weak_and_rare():
    random = np.random.default_rng(3)
    x = random.normal(size=60_000)
    return pl.DataFrame({"x": x, "y": random.random(60_000) < 0.0016 * np.exp(0.7 * x - 0.245)})


def test_no_precision_at_or_below_the_event_rate_is_offered():
    table = weak_and_rare()
    with pytest.raises(rarecast.DataError, match="best that they support") as refusal:
        rarecast.train(table, "y", threshold="min_precision=0.05", **QUICK)
    offered = float(re.search(r"support is min_precision=([\d.]*\d)", str(refusal.value))[1])
    assert offered > 1.5 * table["y"].mean()
    assert refusal.value.model.predict(table).mean() < 0.5

    noise = table.with_columns(pl.col("y").shuffle(0))
    with pytest.raises(rarecast.DataError, match="They support no floor"):
        rarecast.train(noise, "y", threshold="min_precision=0.05", **QUICK)


def test_a_floor_that_flagging_everything_meets_is_allowed_and_earns_no_tick():
    table = weak_and_rare()
    model = rarecast.train(table, "y", test_size=0.3, refit=False, **QUICK)
    retuned = model.retune(threshold="min_precision=0.001")
    assert retuned.predict(table).mean() > 0.999
    assert "Is the promise kept? That shows nothing here" in words(retuned.report)


def test_a_handful_of_events_confirms_no_promise(model):
    later = rows(300, (400, 500), seed=1)
    caught = later.filter(pl.Series(model.predict(later)) & pl.col("y")).head(4)
    report = model.evaluate(pl.concat([later.filter(~pl.col("y")).head(80), caught]))
    assert report.metrics.filter(metric="recall")["estimate"][0] == 1
    assert verdicts(report)["promise"] == verdicts(report)["ranking"] == "unsure"
    assert "promise-holds" not in codes(report)
    assert set(verdicts(model.evaluate(rows(1500, (400, 500)))).values()) == {"yes"}


def test_no_evidence_against_the_probabilities_is_not_a_yes():
    random = np.random.default_rng(2)
    p = random.uniform(0.045, 0.055, 1500)  # too alike for these rows to show their slope
    report = rarecast.evaluate(random.random(1500) < p, p)
    assert report.to_dict()["events"] > 60
    assert verdicts(report)["probabilities"] == "unsure"


def test_rows_that_calibrated_the_probabilities_do_not_confirm_them(model):
    later = rows(600, (400, 500), "odds up")
    assert verdicts(model.evaluate(later))["probabilities"] == "no"
    assert verdicts(model.retune(later).report)["probabilities"] == "unsure"


@pytest.mark.usefixtures("no_charts")
@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(("fault", "verdict"), [("none", "yes"), ("odds down", "no")])
def test_a_new_threshold_leaves_the_verdict_on_the_probabilities(tmp_path, refit, fault, verdict):
    table = rows(2000, fault=fault, share=0.2)
    rarecast.train(table, "y", time="day", refit=refit, **QUICK).save(tmp_path / "m")
    first = rarecast.load(tmp_path / "m")
    for model in (first, first.retune(threshold=0.2), first.retune(threshold="min_recall=0.5")):
        assert verdicts(model.report)["probabilities"] == verdict
        assert ("hold for rows like these" in page(model.report, tmp_path)) == (verdict == "yes")
    if refit:  # the test rows then help to choose a threshold
        assert verdicts(model.report)["promise"] == "unsure"


@pytest.mark.parametrize(
    ("fault", "question", "code"),
    [
        ("odds down", "probabilities", "calibration-drift"),
        ("ranking", "ranking", "ranking-decayed"),
        ("ranking", "promise", "promise-broken"),
    ],
)
def test_a_fault_of_the_latest_rows_is_not_lost_in_the_average(model, fault, question, code):
    late = rows(3000, (400, 500), fault, 0.2 if fault == "odds down" else 0.1)
    report = model.evaluate(late)
    assert verdicts(report)[question] == "no"
    assert "No, not in the latest rows" in words(report)
    assert code in codes(report)
    assert not {f"{code.split('-')[0]}-holds"} & codes(report)
    mixed = late.with_columns(pl.col("day").shuffle(0))
    assert verdicts(model.evaluate(mixed))[question] != "no"


@pytest.mark.parametrize("fault", ["odds down", "ranking, odds down"])
def test_retuning_is_only_a_stopgap_beside_a_decayed_ranking(model, fault):
    findings = model.evaluate(rows(900, (400, 500), fault, seed=1)).findings
    [advice] = (finding.message for finding in findings if finding.code == "calibration-drift")
    assert ("stopgap" in advice) == ("ranking" in fault)


def test_the_latest_rows_of_a_long_table_are_judged_from_a_sample(model, monkeypatch):
    later = rows(2000, (400, 500))
    exact = model.evaluate(later)._evidence.corroboration.latest
    monkeypatch.setattr("rarecast._scoring.collectors._TIMED_ROWS", 1000)
    sampled = model.evaluate(later)._evidence.corroboration.latest
    assert sampled != exact
    for one, other in zip(exact, sampled, strict=True):
        assert one.lower < other.estimate < one.upper, one.metric


def test_a_decay_in_the_latest_training_rows_shows_out_of_fold():
    table = rows(480)
    noise = pl.when(pl.col("day") > 280).then(pl.col("y").shuffle(0)).otherwise("y")
    report = rarecast.train(table.with_columns(y=noise), "y", time="day", **QUICK).report
    assert report.to_dict()["basis"] == "out-of-fold"
    assert verdicts(report)["ranking"] != "yes"


@pytest.mark.parametrize("blank", [0.03, 0.45, 0.8])
def test_many_empty_labels_leave_the_probabilities_unconfirmed(blank):
    table = rows(1500).drop("day")
    is_blank = pl.Series(np.random.default_rng(0).random(table.height) < blank) & ~table["y"]
    table = table.with_columns(y=pl.when(~is_blank).then("y"))
    report = rarecast.train(table, "y", test_size=0.3, allow="unlabelled-rows", **QUICK).report
    expected = "Yes" if blank < 0.1 else "Cannot tell: too many rows have no label"
    assert f"be trusted? {expected}" in words(report)


def test_the_warnings_of_the_model_in_use_are_at_the_top(model, tmp_path):
    later = rows(1500, (400, 500), "odds up")
    later = later.with_columns(a=later["e"], e=later["a"])
    challenger = rarecast.train(later[::2], "y", ignore="day", **QUICK)
    report = model.evaluate(later[1::2], against={"new": challenger})
    warned = [finding for finding in report.findings if finding.level == "warning"]
    assert {"ranking-decayed", "promise-broken"} <= {finding.code for finding in warned}
    header, rest = page(report, tmp_path).split("</header>")
    assert header.count('<li class="warning">') == len(warned)
    assert '<li class="warning">' not in rest


def test_a_challenger_is_told_whose_costs_it_is_charged():
    table = rows(600).with_columns(amount=20 * pl.col("e").exp()).drop("day")
    by_amount, fixed = (
        rarecast.train(table[::2].drop(unused), "y", threshold=f"cost_fp=5,cost_fn={cost}", **QUICK)
        for unused, cost in [("a", "amount"), ([], 100)]
    )
    text = words(by_amount.evaluate(table[1::2], against={"fixed": fixed}))
    assert 'What does "fixed" do?' in text
    assert re.search('Every model is charged as ".*" is: .* costs 5 and a miss "amount"', text)


def test_a_report_says_that_its_rows_are_reweighted(model):
    assert "reweighted" not in words(model.evaluate(rows(300, (400, 500))))
    report = model.retune(prevalence=0.005).report
    assert "The rows are reweighted, to an event rate of 0.50%." in words(report)


def test_a_saving_within_chance_earns_no_tick():
    y, p = [1, 1, 0] + [0] * 60, [0.9, 0.1, 0.9] + [0.1] * 60
    rule = "cost_fp=1,cost_fn=2"
    assert "saving may be chance" in words(rarecast.evaluate(y, p, threshold=rule))
    assert (
        "chance" not in words(rarecast.evaluate(y * 100, p * 100, threshold=rule)).split("Can")[0]
    )


def test_a_backtest_counts_only_the_periods_that_it_measured():
    table = rows(900, (0, 35)).with_columns(pl.col("day").floor())
    rule = "top=20,per=1"
    report = rarecast.backtest(
        table, "y", time="day", label_delay=7, every=7, periods=5, threshold=rule, **QUICK
    )
    measured = report.periods.filter(metric="roc_auc").drop_nulls("estimate").height
    skipped = re.findall(r"\(skipped\) +[\d,]+ +(\S+)", str(report))
    assert skipped
    assert set(skipped) == {"\N{EN DASH}"}
    assert report._evidence.timeline.measured == measured
    assert re.search(r"against 0\.\d+ in training", words(report))


def with_late_fall(table, day, kept):
    """Turn all but a share of the events after a day into non-events."""
    is_lost = (pl.col("day") > day) & (pl.int_range(pl.len()).hash(0) % 100 >= 100 * kept)
    return table.with_columns(y=pl.col("y") & ~is_lost)


def test_a_rule_that_loses_money_lately_earns_no_tick(model):
    later = with_late_fall(rows(6000, (400, 500), seed=1), 470, 0.1)
    report = model.evaluate(later, threshold="cost_fp=10,cost_fn=40")
    assert "it loses money" in words(report)


def test_the_latest_rows_are_named_where_they_are_further_off_than_the_whole(model):
    report = model.evaluate(with_late_fall(rows(4000, (400, 500), seed=1), 470, 0.35))
    [advice] = (f.message for f in report.findings if f.code == "calibration-drift")
    assert "off in the rows from" in advice


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_labels_of_the_riskier_rows_alone_are_refused_in_training(model):
    table = rows(1500, (400, 580), seed=1)
    is_known = (pl.col("day") < 540) | pl.Series(model.predict(table) == 1)
    with pytest.raises(rarecast.DataError, match="unlike those that do not"):
        rarecast.train(table.with_columns(pl.when(is_known).then("y")), "y", time="day", **QUICK)
