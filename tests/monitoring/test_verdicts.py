"""Each answer is earned, and changes that overlap each get their own start and remedy."""

import numpy as np
import polars as pl
import pytest

import rarecast
from benchmarks.acting import as_of, cases
from benchmarks.monitored_loans import Fault, loans, trained
from rarecast._assessment.monitored import MonitoredEvidence

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread", "rough_charts")
APRIL, SEPTEMBER, OCTOBER, DECEMBER = 3, 8, 9, 11
MONTH = pl.col("day").dt.month() - 1
DEBT_FADES = Fault("decay", SEPTEMBER, size=0.3, column="debt")
OF_LABELS = "ranking", "calibration", "promise"


@pytest.fixture(scope="module")
def model(few_resamples):
    return trained(0)


def monitor(model, *faults, table=None, every="1mo"):
    table = loans(1, faults) if table is None else table
    return model.monitor(table.drop("truth"), every=every)


def outcomes(report, *questions):
    checks = MonitoredEvidence(report._evidence).checks
    return [checks[question].outcome for question in questions]


def remedies(report):
    """Return the first month of each remedy."""
    changes = sorted(report.to_dict()["changes"], key=lambda change: change["period"], reverse=True)
    return {c["remedy"]: int(c["period"][5:7]) - 1 for c in changes if c["remedy"] != "watch"}


def text(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize(
    ("fault", "answer"),
    [
        (Fault("unit", DECEMBER, size=0.01, column="debt"), "No. From 2025-12-01 on, ROC AUC fell"),
        (
            Fault("empty", OCTOBER, OCTOBER, column="debt"),
            "No, not throughout. In the month from 2025-10-01, ROC AUC fell",
        ),
    ],
)
def test_a_fall_of_roc_auc_is_found_though_the_slope_holds(model, fault, answer):
    report = monitor(model, fault)
    assert f"Does it still tell events from the rest? {answer}" in text(report)
    assert remedies(report) == {"mend the feed": fault.first}


def test_a_feed_that_was_mended_does_not_hide_a_later_decay(model):
    report = monitor(
        model, Fault("unit", APRIL, 4, 100, "debt"), Fault("decay", SEPTEMBER, size=0.3)
    )
    assert remedies(report) == {"mend the feed": APRIL, "train again": SEPTEMBER}
    assert "From 2025-09-01 on, the risks differed less" in text(report)
    assert "held again" not in text(report)


def test_no_alerts_keep_no_promise():
    table = loans(0, months=6, start=6).select("day", "debt", "income", "default")
    options = {"time": "day", "learner": "lightgbm", "threshold": "min_precision=0.2"}
    report = monitor(
        rarecast.train(table, "default", **options), Fault("empty", APRIL, column="debt")
    )
    assert outcomes(report, "promise") == ["cannot tell"]
    [finding] = [finding for finding in report.findings if finding.code == "alert-rate-drift"]
    assert finding.level == "warning"
    assert finding.message.startswith("From 2025-04-01 on, the alerts had stopped")


@pytest.mark.parametrize(("column", "factor"), [("income", 0.001), ("debt", 100)])
@pytest.mark.parametrize("every", ["1mo", "1w"])
def test_a_decay_is_not_put_down_to_an_older_fault_in_the_feed(model, column, factor, every):
    report = monitor(
        model, Fault("unit", APRIL, size=factor, column=column), DEBT_FADES, every=every
    )
    if every == "1w":  # the weeks start on 31 March and 1 September
        assert remedies(report) == {"mend the feed": APRIL - 1, "train again": SEPTEMBER}
        return
    assert remedies(report) == {"mend the feed": APRIL, "train again": SEPTEMBER}
    assert "has looked broken. Train again: since 2025-09-01" in text(report)
    costs = text(report).partition("What do the changes cost?")[2]
    assert costs.startswith(" In the months from 2025-04-01 to 2025-08-01")
    assert "In the months from 2025-09-01 to 2025-12-01" in costs


def test_a_later_fault_in_the_feed_does_not_end_an_older_change(model):
    report = monitor(model, Fault("rate", APRIL, size=2), Fault("unit", OCTOBER, 11, 100, "debt"))
    assert remedies(report) == {"retune": APRIL, "mend the feed": OCTOBER}
    assert "Retune the model: since 2025-04-01" in text(report)


def test_a_new_slope_is_named_beside_an_older_change_of_the_event_rate(model):
    report = monitor(model, Fault("rate", APRIL, size=0.45), Fault("slope", SEPTEMBER, size=1.8))
    starts = {
        c["period"][:7] for c in report.to_dict()["changes"] if c["code"] == "calibration-drift"
    }
    assert starts == {"2025-04", "2025-09"}


def test_a_fault_that_outlasts_the_feed_it_began_with_gets_its_own_remedy(model):
    report = monitor(
        model, Fault("empty", APRIL, 5, column="debt"), Fault("decay", APRIL, size=0.4)
    )
    assert remedies(report) == {"mend the feed": APRIL, "train again": 6}


def test_a_rare_flag_that_sticks_is_found_by_its_effect(model):
    first = monitor(model, Fault("stuck", APRIL, column="watch_list")).to_dict()["changes"][0]
    assert (first["column"], first["period"][:7]) == ("watch_list", "2025-04")
    assert first["remedy"] == "mend the feed"


def test_cases_that_grow_alike_are_no_reason_to_train_again(model):
    is_middling = pl.col("truth").is_between(0.005, 0.08)
    report = monitor(model, table=loans(1).filter(is_middling | (MONTH < SEPTEMBER)))
    assert outcomes(report, "ranking") == ["no"]
    assert "train again" not in remedies(report)


def test_two_short_faults_are_named_apart_and_marked(model, tmp_path):
    faults = Fault("empty", 1, 1, column="debt"), Fault("unit", OCTOBER, OCTOBER, 100, "debt")
    report = monitor(model, *faults)
    assert "changed in the month from 2025-02-01 and in the month from 2025-10-01." in text(report)
    report.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert [month for month in range(1, 13) if f"{month:02}-01</span> (changed" in page] == [2, 10]
    assert all(f"<b>2025-{month:02}-01</b>" in page for month in range(1, 13))


def test_probabilities_that_are_far_off_get_a_no_though_few_events_calibrated_them():
    table = loans(0, months=1, rows=1000, start=6).drop("truth", "day")
    rough = rarecast.train(table, "default", learner="logistic", test_size=0)
    later = loans(1, [Fault("rate", 0, size=1.9)], months=3).drop("truth")
    assert outcomes(rough.monitor(later, time="day", every="1mo"), "calibration") == ["no"]


def test_a_yes_needs_enough_events_and_names_its_periods(model):
    few = monitor(model, table=loans(1, months=3, rows=200))
    assert few.to_dict()["changes"] == []
    assert outcomes(few, "works", *OF_LABELS) == ["cannot tell"] * 4
    assert outcomes(monitor(model, table=loans(1, months=1, rows=12)), "columns") == ["cannot tell"]
    enough = text(monitor(model, table=loans(1, rows=2500)))
    assert "rest? Yes, on the whole and in the months from 2025-11-01 to 2025-12-01." in enough


def test_a_yes_does_not_reach_past_a_broken_feed_that_has_no_labels(model):
    table = loans(1, [Fault("empty", OCTOBER, column="debt")])
    report = monitor(model, table=table.with_columns(pl.when(MONTH < OCTOBER).then("default")))
    assert "yes" not in outcomes(report, *OF_LABELS)


def test_the_training_rows_earn_no_yes(model):
    report = monitor(model, table=loans(0, months=6, start=6))
    assert "yes" not in outcomes(report, "works", "columns", *OF_LABELS)


def in_season(table, swing):
    """Add a temperature that follows the year by ``swing`` standard deviations, and the season."""
    wave = -(pl.col("day").dt.ordinal_day() * 2 * np.pi / 365).cos()
    season = (pl.col("day").dt.month() % 12 // 3).cast(pl.String) + "rd"
    return table.with_columns(weather=10 + 10 * (wave + pl.col("weather") / swing), season=season)


@pytest.mark.parametrize("swing", [2, 5])
@pytest.mark.parametrize("trained_months", [4, 12])
def test_a_season_is_no_broken_feed_and_a_fault_in_a_seasonal_column_is(swing, trained_months):
    table = in_season(loans(0, months=trained_months, rows=1500, start=0), swing).drop("truth")
    model = rarecast.train(table, "default", time="day", learner="logistic", test_size=0)
    year = in_season(loans(1, rows=1500), swing).drop("default")
    for months, every in ((12, "1mo"), (12, "1w"), (12, "1q"), (4, "1mo"), (1, "1mo")):
        assert remedies(monitor(model, table=year.filter(months > MONTH), every=every)) == {}
    for broken in (pl.col("weather") * 100, pl.lit(5.0), pl.lit(None)):
        table = year.with_columns(
            weather=pl.when(MONTH < OCTOBER).then("weather").otherwise(broken)
        )
        assert remedies(monitor(model, table=table)) == {"mend the feed": OCTOBER}


def test_labels_that_many_non_events_lack_earn_no_yes(model):
    table = loans(1, [Fault("rate", 0, size=0.5)])
    is_closed = pl.col("default") | (pl.col("weather") > 0)
    report = monitor(model, table=table.with_columns(pl.when(is_closed).then("default")))
    assert "yes" not in outcomes(report, "works", "calibration", "promise")


def test_a_floor_that_is_kept_by_flagging_every_row_earns_no_yes(model):
    eager = model.retune(threshold="min_recall=0.7")
    table = loans(1).with_columns(pl.col("debt", "arrears") + 10 * (MONTH >= SEPTEMBER))
    assert outcomes(monitor(eager, table=table), "promise") == ["cannot tell"]
    assert outcomes(monitor(eager), "promise") == ["yes"]


def test_a_sampled_non_event_takes_several_places_in_a_queue():
    table = loans(0, months=6, start=6).drop("truth").with_columns(weight=1.0)
    options = {"time": "day", "learner": "logistic", "sample_weight": "weight"}
    queue = rarecast.train(table, "default", threshold="top=200,per=1mo", **options)
    sampled = loans(1, months=2).filter(pl.col("default") | (pl.col("weather") > 0.8416))
    report = monitor(queue, table=sampled.with_columns(weight=5.0 - 4 * pl.col("default")))
    alerts = report.periods.filter(metric="alerts", basis="expected")["estimate"]
    assert alerts.to_list() == pytest.approx([200, 200], rel=0.05)


@pytest.fixture(scope="module")
def weighted_queue(few_resamples):
    past = as_of(cases(0, 20_000, 150, intercept=-4.0), 150).drop("truth").with_columns(weight=1.0)
    options = {"time": "day", "label_time": "reported", "learner": "logistic", "refit": False}
    return rarecast.train(
        past, "fraud", sample_weight="weight", threshold="top=12,per=1", **options
    )


@pytest.mark.parametrize("since", [150, 195, 230])
def test_sampling_that_starts_at_any_time_changes_no_alerts_and_loses_no_rows(
    weighted_queue, since
):
    table = as_of(cases(1, 40_000, 120, 150, intercept=-4.0), 270).drop("truth")
    is_sampled = (pl.col("day") >= since) & (pl.col("fraud") == 0)
    sampled = table.filter(~is_sampled | (pl.int_range(pl.len()) % 8 == 0))
    sampled = sampled.with_columns(weight=1.0 + 7 * is_sampled)
    report = weighted_queue.monitor(sampled, every=10)
    assert report.to_dict()["changes"] == []
    for basis, periods in (("expected", 12), ("observed", 10)):
        alerts = report.periods.filter(metric="alerts", basis=basis)["estimate"][:periods]
        assert alerts.to_list() == pytest.approx([120] * periods, rel=0.08)


def test_a_lost_column_of_costs_is_a_broken_feed(model):
    costed = model.retune(loans(2, months=2).drop("truth"), threshold="cost_fp=5000,cost_fn=income")
    report = monitor(costed, Fault("empty", OCTOBER, column="income"))
    assert remedies(report) == {"mend the feed": OCTOBER}


@pytest.mark.parametrize("broken", [pl.col("debt") * 100, pl.lit(0.1)])
def test_a_feed_that_breaks_in_one_region_is_a_broken_feed(model, broken):
    is_broken = (MONTH >= SEPTEMBER) & (pl.col("weather") > 0.7)
    table = loans(1).with_columns(debt=pl.when(is_broken).then(broken).otherwise("debt"))
    assert remedies(monitor(model, table=table)) == {"mend the feed": SEPTEMBER}


@pytest.mark.parametrize("swapped", [~pl.col("default"), pl.lit(True)])
def test_labels_that_change_places_are_to_be_checked_and_not_learnt(model, swapped):
    table = loans(1).with_columns(
        default=pl.when(MONTH >= SEPTEMBER).then(swapped).otherwise("default")
    )
    assert remedies(monitor(model, table=table)) == {"check the labels": SEPTEMBER}


def test_the_ranking_is_not_known_once_the_events_have_vanished(model):
    report = monitor(model, table=loans(1).with_columns(pl.col("default") & (MONTH < SEPTEMBER)))
    assert outcomes(report, "ranking") == ["cannot tell"]
    assert "That is not known. In the months from 2025-09-01 to 2025-12-01" in text(report)
