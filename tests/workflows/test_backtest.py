"""The back-test against the same steps done by hand, and its verdict on tables of known truth."""

import json
import pickle
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rarecast
from tests.queues import MONDAY, counts_by_period, payments, reported_counts
from tests.seams import main, set_limits
from tests.synthetic import estimate, in_parts

QUICK = {"time": "at", "ignore": "card", "learner": "logistic", "n_jobs": 1}
DAILY = "top=20,per=1d,one_per=card"
STEADY = payments(days=42)
pytestmark = pytest.mark.usefixtures("rough_charts")


def day(number):
    return MONDAY + timedelta(days=number)


def between(rows, first, end):
    return rows.filter(pl.col("at").is_between(day(first), day(end), closed="left"))


def weekly(rows, periods=3, **keywords):
    return rarecast.backtest(rows, "y", every="1w", periods=periods, **QUICK | keywords)


def codes(report):
    return {finding.code: finding.message for finding in report.findings}


def by_period(report, metric):
    return dict(report.periods.filter(metric=metric).select("period", "estimate").rows())


def words(report):
    return " ".join(str(report).split())


@pytest.fixture(scope="module")
def steady():
    return weekly(STEADY, threshold=DAILY)


def test_a_queue_of_100_cards_a_day_equals_an_independent_count():
    rows = payments(days=22, a_day=400, cards=300)
    risky = pl.col("card").str.ends_with("7") & (pl.col("other") > 0)  # which only history shows
    rows = rows.with_columns(y=pl.col("y") | risky)
    recipe = QUICK | {"entities": "card", "label_delay": "2d"}
    report = rarecast.backtest(
        rows, "y", every="2d", periods=2, threshold="top=100,per=1d,one_per=card", **recipe
    )

    # Periods of 2 days count from 1970, so they start on odd days; day 19's labels are too young.
    expected, aucs = {}, {}
    for start in (15, 17):
        known, period = between(rows, 0, start), between(rows, start, start + 2)
        model = rarecast.train(known, "y", test_size=0, **recipe)
        probability = model.predict_proba(period, history=rows)[:, 1]
        daily = counts_by_period(
            probability, period["y"], period["at"].dt.date(), period["card"], 100
        )
        expected[day(start)] = tuple(np.sum(list(daily.values()), axis=0))
        aucs[day(start)] = roc_auc_score(period["y"], probability)
    assert "event rate" in report.to_dict()["origin"]["history"]
    assert reported_counts(report) == expected
    assert by_period(report, "precision") == {k: tp / 200 for k, (tp, _, _) in expected.items()}
    assert by_period(report, "roc_auc") == pytest.approx(aucs)
    tp, _, fn = np.sum(list(expected.values()), axis=0)
    assert estimate(report, "recall") == pytest.approx(tp / (tp + fn))
    assert f"{between(rows, 19, 99).height:,} rows from 2024-01-20" in words(report)


def test_labels_that_were_not_known_yet_change_nothing():
    rows = STEADY.with_columns(pl.col("at") + timedelta(days=4))
    young = pl.col("at").is_between(day(32), day(35), closed="left") | (pl.col("at") >= day(42))
    flipped = rows.with_columns(y=pl.col("y") ^ young)
    first, second = (
        weekly(each, 1, label_delay="3d", allow="labels-immature") for each in (rows, flipped)
    )
    assert list(by_period(first, "tp")) == [day(35)]
    assert first.periods.equals(second.periods)


@pytest.mark.parametrize("rule", ["min_recall=0.5", "cost_fp=1,cost_fn=9"])
def test_each_period_has_its_own_models_threshold(rule, monkeypatch):
    set_limits(monkeypatch, exact_rows=1400)  # between the two weeks' rows
    report, errors = weekly(STEADY, 2, threshold=rule), {}
    for start in (28, 35):
        model = rarecast.train(between(STEADY, 0, start), "y", test_size=0, threshold=rule, **QUICK)
        period = between(STEADY, start, start + 7)
        flagged, event = model.predict(period), period["y"].to_numpy()
        errors[day(start)] = ((flagged & ~event).sum(), (~flagged & event).sum())
    assert {k: counts[1:] for k, counts in reported_counts(report).items()} == errors
    fp, fn = np.sum(list(errors.values()), axis=0)
    assert (estimate(report, "fp"), estimate(report, "fn")) == (fp, fn)
    costs = [each["total"] for each in report.to_dict()["costs"] if each["policy"] == "rule"]
    assert costs == ([fp + 9 * fn] if "cost" in rule else [])


def test_a_stationary_table_holds_up(steady):
    assert "The results hold up in the 3 weeks tested." in words(steady)
    assert [finding for finding in steady.findings if finding.level == "warning"] == []


def test_a_decaying_table_does_not():
    rows = payments(days=42, a_day=300, signal=lambda day: np.where(day < 35, 1.5, 0.2))
    report = weekly(rows, threshold=DAILY)
    assert "The results do not hold up in 1 of the 3 weeks tested." in words(report)
    assert "from 2024-02-05" in codes(report)["ranking-decayed"]
    assert "queue-weakened" in codes(report)
    assert "does not hold" in [t.get_text() for t in report.plot("timeline").get_legend().texts]


def test_pure_noise_is_not_said_to_hold_up():
    report = weekly(payments(days=42, signal=np.zeros_like), threshold=DAILY)
    assert "the models do not clearly tell events from the rest." in words(report)


def test_the_periods_are_a_frame_json_and_a_chart(steady):
    frame = steady.periods
    assert frame.columns == ["period", "model", "basis", "metric", "estimate", "lower", "upper"]
    assert frame["basis"].unique().to_list() == ["observed"]
    recall = frame.filter(metric="recall")
    assert ((recall["lower"] < recall["estimate"]) & (recall["estimate"] < recall["upper"])).all()
    assert steady.to_dict()["periods"][0] == frame.row(0, named=True) | {
        "period": "2024-01-22T00:00:00"
    }
    assert steady.plot("timeline").lines[1].get_ydata().tolist() == recall["estimate"].to_list()
    assert pickle.loads(pickle.dumps(steady)).to_dict() == steady.to_dict()
    with pytest.raises(ValueError, match="no periods"):
        rarecast.evaluate([0, 1], [0.1, 0.9]).plot("timeline")


def test_parts_that_lie_outside_a_period_change_nothing(steady, tmp_path):
    report = weekly(in_parts(STEADY, tmp_path / "parts", 7), 1, threshold=DAILY)
    assert report.periods.equals(steady.periods.filter(period=day(35)))


def test_the_command_reads_dates_whose_order_only_later_rows_show(tmp_path, capsys):
    rows = between(STEADY, 0, 14).with_columns(pl.col("at").dt.truncate("1d"))
    rows.write_csv(tmp_path / "t.csv", datetime_format="%d/%m/%Y")
    line = "--target y --time at --every 1w --periods 1 --ignore card --learner logistic --n-jobs 1"
    page = tmp_path / "r.html"
    arguments = ["backtest", str(tmp_path / "t.csv"), *line.split(), "--report", str(page)]
    assert main([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["periods"] == weekly(rows, 1).to_dict()["periods"]
    assert "Week by week" in page.read_text()
    page.unlink()
    assert main([*arguments, "--threshold", "top=5,per=1mo"]) == 2
    assert not page.exists()


def test_periods_too_early_to_train_for_are_skipped_and_a_short_last_one_is_marked():
    rows = between(STEADY, 0, 17).with_columns(y=pl.col("y") & (pl.col("at") >= day(7)))
    with pytest.warns(rarecast.DataWarning, match="Only 1 of the 6.*before 2024-01-08"):
        report = weekly(rows, 6)
    assert by_period(report, "event_rate") == {
        day(7): None,
        day(14): pytest.approx(between(rows, 14, 17)["y"].mean()),
    }
    assert "2024-01-08 (skipped)" in str(report)
    assert "2024-01-15 (partial" in str(report)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"every": "weekly"}, "Give a duration"),
        ({"every": 7}, "holds dates"),
        ({"every": "1y"}, "fall in 1 period"),
        ({"periods": 0}, "1 or more"),
        ({"time": None}, "when each row happened"),
        ({"time": "card"}, "needs dates or numbers"),
        ({"time": "y"}, "same column"),
        ({"time": "gaps"}, r"row \d+.*needs a time"),
        ({"label_delay": "5w"}, "no period after the first has all its labels"),
        ({"threshold": "top=5,per=3d"}, "multiple of per"),
        ({"threshold": "top=5,one_per=crad"}, "Did you mean"),
        ({"sample_weight": "x"}, "weight of zero or more"),
    ],
)
def test_bad_input_gets_its_cause(keywords, cause):
    rows = STEADY.with_columns(gaps=pl.when(pl.col("x") < 3).then("at"))
    with pytest.raises(ValueError, match=cause):
        rarecast.backtest(rows, "y", **QUICK | {"every": "1w"} | keywords)


def test_a_mistyped_future_date_is_left_out_with_a_note():
    mistyped = STEADY.tail(1).with_columns(pl.col("at").dt.offset_by("10y"))
    report = weekly(pl.concat([STEADY, mistyped]), periods=1, label_delay="3d")
    assert [f.level for f in report.findings if f.code == "time-missing"] == ["info"]
    assert [f.level for f in report.findings if f.code == "labels-immature"] == ["info"]
