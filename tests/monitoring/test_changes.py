"""What changed, when, and the remedy; and nothing where nothing did."""

import numpy as np
import polars as pl
import pytest

import rarecast
from benchmarks.monitored_tables import Month, later_year, training_table
from rarecast._monitoring.change_points import find_stretches, share_contrast

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
IS_LATE = pl.col("day").dt.month() >= 4


def changes(model, table, **options):
    found = model.monitor(table, **{"every": "1mo"} | options).to_dict()["changes"]
    return [(c["period"][5:7], c["ongoing"], c["column"] or c["code"], c["remedy"]) for c in found]


def from_april(month, seed=0):
    return later_year(seed, 3, [Month()] * 3 + [month] * 3)


def test_a_steady_table_has_no_change_in_long_periods_or_short(model, steady):
    assert changes(model, steady) == changes(model, steady[:10_000], every="1d") == []


@pytest.mark.parametrize(
    ("column", "broken"),
    [
        ("amount", pl.col("amount") * 100),
        ("amount", pl.col("amount") / 1000),
        ("x1", pl.col("x1") * 1000),
        ("x1", pl.col("x1") / 1000),
        ("x1", pl.lit(0.0)),
        ("x2", pl.lit(None)),
        ("x2", pl.when(pl.col("card") % 3 > 0).then("x2")),
    ],
)
def test_a_broken_feed_is_found_and_is_the_only_remedy(model, steady, column, broken):
    table = steady.with_columns(pl.when(IS_LATE).then(broken).otherwise(column).alias(column))
    found = changes(model, table)
    assert found[0] == ("04", True, column, "mend the feed")
    assert {remedy for *_, remedy in found} == {"mend the feed"}


def test_a_new_unit_is_named_and_placed_even_within_a_period(model, steady):
    is_new = pl.col("day") > pl.date(2025, 4, 24)
    table = steady.with_columns(pl.col("amount") * pl.when(is_new).then(100).otherwise(1))
    assert changes(model, table)[0] == ("04", True, "amount", "mend the feed")
    assert "about 100 times larger" in model.monitor(table, every="1mo").findings[0].message


def test_a_fault_that_ended_says_so(model):
    table = later_year(0, 3, [Month(), Month(unit=100), Month(unit=100), Month(), Month()])
    report = model.monitor(table.drop("fraud"), every="1mo")
    [change] = report.to_dict()["changes"]
    assert (change["period"][:7], change["last_period"][:7]) == ("2025-02", "2025-03")
    assert "Nothing seems wrong now" in repr(report)


def test_a_short_latest_period_is_no_recovery(model):
    table = from_april(Month(events=200)).filter(pl.col("day") <= pl.date(2025, 6, 1))
    assert changes(model, table) == [("04", True, "calibration-drift", "retune")]


@pytest.mark.parametrize(
    ("month", "code", "remedy"),
    [
        (Month(events=200), "calibration-drift", "retune"),
        (Month(events=45), "calibration-drift", "retune"),
        (Month(auc=0.7), "ranking-decayed", "train again"),
    ],
)
def test_what_only_labels_show(model, month, code, remedy):
    table = from_april(month)
    assert changes(model, table) == [("04", True, code, remedy)]
    assert code not in [found for _, _, found, _ in changes(model, table.drop("fraud"))]


def test_scores_that_are_too_extreme_need_retuning_and_not_training(model, steady):
    log_odds = np.log(np.divide(*model.predict_proba(steady).T[::-1]))
    steeper = 1 / (1 + np.exp(-(1.7 * (log_odds + 2.3) - 2.3)))
    table = steady.with_columns(fraud=np.random.default_rng(0).random(len(steeper)) < steeper)
    assert {(start, remedy) for start, _, _, remedy in changes(model, table)} == {("01", "retune")}


def test_a_broken_floor_is_placed(model):
    floored = model.retune(threshold="min_precision=0.35")
    assert changes(floored, from_april(Month())) == []
    assert ("04", True, "promise-broken", "train again") in changes(
        floored, from_april(Month(auc=0.7))
    )


def test_columns_are_ranked_by_their_effect_and_not_by_their_drift():
    noise = pl.col("card").hash(0) % 1000 / 1000
    table = training_table(0, 2, months=3).with_columns(pl.col("amount").log(), noise=noise)
    model = rarecast.train(table, "fraud", ignore=["card", "day"], learner="logistic")
    later = later_year(0, 2, [Month(shift=0.5)] * 2).with_columns(
        pl.col("amount").log(), noise=noise**2
    )
    results = model.monitor(later, time="day", every="1mo").to_dict()
    drift = {row["column"]: row["psi"] for row in results["drift"]}
    effects = {row["column"]: row["effect"] for row in results["changes"]}
    assert drift["noise"] > drift["amount"]
    assert list(effects) == ["amount", "noise"] == list(drift)[:2]
    # The true effect is the shift times the column's coefficient, 1.28.
    assert effects["amount"] == pytest.approx(0.64, rel=0.25)
    assert {row["remedy"] for row in results["changes"]} == {"watch"}


def test_labels_for_the_alerts_alone_are_no_fault(model, steady):
    flagged = pl.Series(model.predict(steady))
    assert changes(model, steady.with_columns(fraud=pl.when(flagged).then("fraud"))) == []


def test_labels_for_the_events_alone_are_blamed_on_the_labels(model, steady):
    is_known = ~IS_LATE | pl.col("fraud") | (pl.col("card") % 4 == 0)
    found = changes(model, steady.with_columns(fraud=pl.when(is_known).then("fraud")))
    assert found == [("04", True, "calibration-drift", "check the labels")]


def test_labels_for_the_alerts_alone_cannot_keep_or_break_a_floor_on_other_rows(model, steady):
    def alerts_only(model, table):
        return table.with_columns(fraud=pl.when(pl.Series(model.predict(table))).then("fraud"))

    capped, floored = (model.retune(threshold=rule) for rule in ("max_fpr=0.05", "min_recall=0.7"))
    assert changes(capped, alerts_only(capped, steady)) == []
    report = floored.monitor(alerts_only(floored, steady), every="1mo")
    assert "Is the promise kept? That is not known." in repr(report)
    riskier = changes(capped, from_april(Month(shift=0.9)).drop("fraud"))
    assert riskier[0] == ("04", True, "promise-broken", "watch")


def test_labels_that_stop_are_blamed_and_not_retuned_on(model, steady):
    table = steady.with_columns(pl.col("fraud") & ~IS_LATE)
    assert changes(model, table) == [("04", True, "calibration-drift", "check the labels")]


@pytest.mark.filterwarnings("ignore:.*ranking-decayed")
def test_retuning_does_not_hide_a_decayed_ranking(model):
    decayed = later_year(0, 3, [Month(auc=0.7)] * 6)
    retuned = model.retune(decayed.filter(~IS_LATE))
    found = changes(retuned, decayed.filter(IS_LATE))
    assert found[0] == ("04", True, "ranking-decayed", "train again")


def test_rows_that_stop_arriving_are_a_fault_and_weekends_are_not(model, steady):
    thinned = steady.filter(~IS_LATE | (pl.col("card") % 50 == 0))
    assert changes(model, thinned) == [("04", True, "rows-missing", "mend the feed")]
    assert changes(model, steady[:10_000].filter(pl.col("day").dt.weekday() < 6), every="1d") == []


def test_one_fault_after_another_names_both(model, steady):
    month = pl.col("day").dt.month()
    amount = pl.when(month < 3).then("amount").when(month < 5).then(pl.col("amount") * 100)
    found = changes(model, steady.with_columns(amount).drop("fraud"))
    assert sorted(found) == [(start, True, "amount", "mend the feed") for start in ("03", "05")]


def test_calendar_columns_are_no_fault_and_a_rare_flag_that_sticks_is(steady):
    def extended(table):
        day, flag = pl.col("day").dt, pl.col("card") % 20 == 0
        return table.with_columns(month=day.month(), name=day.strftime("%a"), flag=flag)

    table = extended(training_table(0, 3, months=3))
    model = rarecast.train(table, "fraud", ignore=["card", "day"], learner="logistic")
    table = extended(steady).drop("fraud")
    assert (
        changes(model, table, time="day")
        == changes(model, table[:5000], time="day", every="1d")
        == []
    )
    stuck = table.with_columns(pl.col("flag") & ~IS_LATE)
    assert changes(model, stuck, time="day") == [("04", True, "flag", "mend the feed")]


def test_training_rows_are_named_and_not_taken_for_the_usual(model, steady):
    report = model.monitor(pl.concat([training_table(0, 3), steady]), every="1mo")
    [finding] = [each for each in report.findings if each.code != "rows-missing"]
    assert (finding.code, "2024-05-01" in finding.message) == ("seen-rows", True)


def test_bursts_in_time_are_no_change_even_without_groups(model):
    random, alarms = np.random.default_rng(0), 0
    for seed in range(5):
        year = later_year(seed, 3, [Month()] * 6)
        # Each day's events come all at once, five times over, or not at all.
        day = year["day"].to_physical().to_numpy()
        is_burst = pl.Series((random.random(200) < 0.2)[day - day.min()])
        bursts = year.filter(pl.col("fraud") & is_burst)
        table = pl.concat([year.filter(~pl.col("fraud")), *[bursts] * 5])
        found = changes(model, table, allow="duplicate-rows")
        alarms += any(code == "calibration-drift" for _, _, code, _ in found)
    assert alarms == 0


def test_days_that_differ_from_each_other_at_random_are_no_change(model):
    random, table = np.random.default_rng(0), later_year(0, 3, [Month(events=1000)] * 2)
    table = table.with_columns(day=pl.date(2025, 1, 1) + pl.duration(days=pl.col("card") % 25))
    p = model.predict_proba(table)[:, 1] * random.uniform(0.3, 1.7, 25)[table["card"] % 25]
    found = changes(model, table.with_columns(fraud=random.random(len(p)) < p), every="1d")
    assert "calibration-drift" not in [code for _, _, code, _ in found]


def test_a_model_of_pure_noise_finds_nothing_in_more_noise(steady):
    def shuffled(table):
        return table.with_columns(pl.col("fraud").shuffle(0))

    table = shuffled(training_table(0, 3, months=3))
    model = rarecast.train(table, "fraud", ignore=["card", "day"], learner="logistic")
    report = model.monitor(shuffled(steady), time="day")
    assert report.to_dict()["changes"] == []
    assert "works as it did" not in repr(report)


def test_segmentation_keeps_its_rate_of_false_alarms_and_finds_two_changes():
    random = np.random.default_rng(0)

    def starts(rates):
        sums = np.column_stack([random.binomial(1000, rates), np.full(len(rates), 1000)])
        found = find_stretches(
            sums[0] * 1.0, sums[1:] * 1.0, np.ones(len(rates) - 1, bool), share_contrast
        )
        return [each.first for each in found.stretches]

    assert np.mean([bool(starts([0.1] * 25)) for _ in range(500)]) <= 0.02
    assert np.mean([starts([0.1] * 6 + [0.2] * 17 + [0.1] * 9) == [5, 22] for _ in range(50)]) > 0.9
