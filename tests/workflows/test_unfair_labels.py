"""Labels and weights that do not stand for the rows: unfinished, of alerts alone, or by class."""

import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]
QUICK = {"learner": "logistic", "n_jobs": 1}
FILED, LATE = pl.col("filed"), pl.col("filed") > datetime(2025, 3, 20)


def claims(seed, rows=9000, effect=1.3):
    random = np.random.default_rng(seed)
    filed = np.datetime64("2025-01-01", "us") + random.integers(0, 90 * 24, rows).astype("m8[h]")
    size = random.normal(size=rows)
    false = random.logistic(size=rows) < effect * size - 3.3
    return pl.DataFrame({"filed": filed, "size": size, "false": false})


def sampled(table, keep_rate=0.25):
    is_drawn = pl.Series(np.random.default_rng(0).random(table.height) < keep_rate)
    weight = pl.when("false").then(1).otherwise(1 / keep_rate)
    return table.filter(pl.col("false") | is_drawn).with_columns(weight=weight)


def refused(code, call, *arguments, **keywords):
    with pytest.raises(DataError) as caught:
        call(*arguments, **keywords)
    assert caught.value.code == code
    return caught


def figure(report, metric):
    return report.metrics.filter(metric=metric)["estimate"].item()


@pytest.fixture(scope="module")
def model():
    return rarecast.train(claims(0), "false", time="filed", threshold="min_recall=0.7", **QUICK)


@pytest.mark.parametrize(
    ("labels", "lacking"),
    [
        (pl.col("false") & ~LATE, "have no event"),
        (pl.when(pl.col("false") | ~LATE).then("false"), "all labelled as events"),
    ],
)
def test_unfinished_labels_are_refused_wherever_labels_are_learnt_or_judged(model, labels, lacking):
    table = claims(1).with_columns(false=labels)
    for time in ("filed", None):
        refused("labels-immature", rarecast.train, table, "false", time=time, **QUICK).match(
            lacking
        )
    for method in (model.evaluate, model.retune):
        refused("labels-immature", method, table).match(lacking)
    delayed = rarecast.train(table, "false", time="filed", label_delay="13d", **QUICK)
    truth = claims(2)
    assert delayed.predict_proba(truth)[:, 1].mean() == pytest.approx(
        truth["false"].mean(), rel=0.2
    )


def test_a_part_in_which_only_events_are_labelled_is_refused(model):
    table = claims(1).with_columns(desk=pl.format("desk {}", pl.int_range(9000) % 4))
    for is_part in (pl.col("desk") == "desk 1", pl.int_range(9000) > 6000):
        partial = table.with_columns(false=pl.when(pl.col("false") | ~is_part).then("false"))
        refused("unlabelled-rows", rarecast.train, partial, "false", **QUICK)
    refused("unlabelled-rows", model.retune, partial)
    archive = table.filter(pl.col("false") | (datetime(2025, 2, 1) < FILED))
    refused("labels-immature", rarecast.train, archive, "false", **QUICK).match("before 2025-02")
    at_random = table.with_columns(false=pl.when(pl.int_range(9000) % 7 > 1).then("false"))
    assert figure(rarecast.train(at_random, "false", **QUICK).report, "roc_auc") > 0.7


def test_swapped_labels_and_copied_events_are_refused(model):
    table = claims(1)
    refused("auc-below-half", model.retune, table.with_columns(~pl.col("false")))
    refused("duplicate-rows", model.evaluate, pl.concat([table, *[table.filter("false")] * 2]))


def test_a_final_outcome_that_is_joined_to_every_row_is_a_leak_in_history():
    random, loan = np.random.default_rng(0), np.arange(6000) % 600
    table = {"loan": loan, "month": np.arange(6000) // 600, "owed": random.random(6000)}
    table["bad"] = (random.random(600) < 0.1)[loan]
    options = {"time": "month", "entities": "loan", "label_delay": 1, **QUICK}
    refused("leakage", rarecast.train, table, "bad", **options).match("the same label")


def test_the_addresses_of_entities_are_not_kept_in_clear(tmp_path):
    table = claims(0).with_columns(who=pl.int_range(9000) % 300)
    table = table.with_columns(mail=pl.format("person{}@example.org", "who"))
    for options in (
        {"time": "filed", "entities": "who"},
        {"groups": "who", "by": "mail"},
        {"threshold": "top=9,one_per=mail", "types": {"mail": "category"}},
    ):
        rarecast.train(table, "false", **options, **QUICK).save(tmp_path / "m")
        assert b"@example" not in zipfile.ZipFile(tmp_path / "m").read("model.json")


FEBRUARY = FILED.dt.month() == 2


@pytest.mark.parametrize("labels", [pl.col("false") ^ FEBRUARY, pl.col("false") & ~FEBRUARY])
def test_labels_that_are_reversed_or_lost_for_a_month_are_refused(model, labels):
    table = claims(1).with_columns(labels)
    refused("labels-immature", rarecast.train, table, "false", **QUICK).match("2025-0[12]")
    refused("labels-immature", model.retune, table)


def test_a_month_of_events_alone_is_refused():
    table = claims(1).filter(pl.col("false") | ~FEBRUARY)
    refused("labels-immature", rarecast.train, table, "false", time="filed").match("as events")


def test_events_that_were_appended_to_all_the_rows_are_refused(model):
    table = pl.concat([claims(0).with_columns(false=False), claims(0).filter("false")])
    for time in ("filed", None):
        caught = refused("duplicate-rows", rarecast.train, table, "false", time=time, **QUICK)
        caught.match("also in the table as non-events")
    table = pl.concat([claims(1).with_columns(false=False), claims(1).filter("false")])
    for use in (model.evaluate, model.retune):
        refused("duplicate-rows", use, table).match("also in the table as non-events")


def test_a_segment_whose_non_events_are_blank_is_refused():
    def with_office(table):
        return table.with_columns(office=pl.format("o{}", (pl.col("size") * 1.5).floor() % 4))

    model = rarecast.train(with_office(claims(0)), "false", ignore="size", **QUICK)
    is_known = pl.col("false") | (pl.col("office") != "o2.0")
    table = with_office(claims(1)).with_columns(false=pl.when(is_known).then("false"))
    refused("unlabelled-rows", rarecast.train, table, "false", **QUICK).match("no non-event")
    for use in (model.evaluate, model.retune):
        refused("unlabelled-rows", use, table).match('"office" has .* and no non-event')


def test_a_table_of_counts_is_refused():
    table = claims(0).select(pl.col("size").round().cast(int), "false")
    counts = table.group_by("size", "false", maintain_order=True).len()
    caught = refused("duplicate-rows", rarecast.train, counts, "false", sample_weight="len")
    caught.match("count equal rows")


def test_minus_one_beside_zero_is_no_label(model):
    table = claims(1).with_columns(
        false=pl.when(LATE).then(-1).otherwise(pl.col("false").cast(int))
    )
    with pytest.raises(DataError, match="empty it to leave the row out"):
        model.retune(table)


def test_the_weights_of_training_count_for_a_challenger_and_after_a_retune(model):
    weighted = rarecast.train(sampled(claims(0)), "false", sample_weight="weight", **QUICK)
    report = model.evaluate(sampled(claims(1)), against=weighted)
    rates = report.metrics.filter(metric="event_rate")["estimate"].to_numpy()
    assert rates == pytest.approx(claims(1)["false"].mean(), rel=0.1)
    refused("weights-absent", weighted.retune(claims(1)).retune, sampled(claims(2)).drop("weight"))


@pytest.mark.parametrize(("name", "step"), [("filed", timedelta(hours=1)), ("size", 0.01)])
def test_a_column_that_moves_from_another_only_at_an_event_is_a_leak(name, step):
    moved = pl.when("false").then(pl.col(name) + step).otherwise(name)
    table = claims(0).with_columns(updated=moved)
    refused("leakage", rarecast.train, table, "false", **QUICK).match(f'"{name}" and "updated"')


@pytest.mark.parametrize("seed", range(4))
def test_the_labels_of_pure_noise_are_not_called_unfinished(seed):
    noise = rarecast.train(claims(seed, 3000, effect=0), "false", time="filed", **QUICK)
    assert figure(noise.evaluate(claims(seed + 9, 3000, effect=0)), "roc_auc") < 0.62


def test_events_that_dwindle_along_a_date_are_not_unfinished():
    table = claims(1)
    days = (table["filed"] - table["filed"].min()).dt.total_days().to_numpy()
    churned = np.random.default_rng(0).logistic(size=len(days)) > days / 6 - 1
    assert "filed" in rarecast.train(table.with_columns(false=churned), "false", **QUICK).features


def test_rows_of_alerts_alone_are_refused_and_a_riskier_segment_is_not(model):
    table = claims(1)
    is_alert = pl.Series(model.predict(table))
    for method in (model.evaluate, model.retune):
        refused("unlabelled-rows", method, table.filter(is_alert)).match("only alerts")
    riskier = table.filter(pl.col("size") > 0)
    assert figure(model.evaluate(riskier), "recall") > 0.7


def test_retune_refuses_keep_rates_in_place_of_weights():
    model = rarecast.train(sampled(claims(0)), "false", sample_weight="weight", **QUICK)
    refused(
        "rebalanced-model", model.retune, sampled(claims(1)).with_columns(pl.col("weight") ** -1)
    )


def test_a_queue_on_sampled_rows_has_the_figures_of_the_whole_table():
    options = {"time": "filed", "sample_weight": "weight", "threshold": "top=12,per=1d"}
    queued = rarecast.train(sampled(claims(0)), "false", **options, **QUICK)
    table = claims(1, 20_000)
    whole, part = queued.evaluate(table), queued.evaluate(sampled(table))
    for metric in ("precision", "recall"):
        assert figure(part, metric) == pytest.approx(figure(whole, metric), rel=0.12)


def test_reports_that_travel_name_no_segment_of_a_few_people():
    person = pl.int_range(9000) % 450
    employer = pl.when(person < 5).then(pl.format("Firm{}", person)).otherwise(pl.lit("Large"))
    table = claims(0).with_columns(person=person, employer=employer)
    report = rarecast.train(table, "false", groups="person", by="employer", **QUICK).report
    assert "Firm" not in str(report.to_dict())
    table = table.with_columns(
        pl.when(pl.int_range(9000) > 7000).then("employer").alias("employer")
    )
    options = {"time": "filed", "every": "30d", "periods": 1, "by": "employer"}
    assert "Firm" not in str(rarecast.backtest(table, "false", **options, **QUICK).to_dict())


def test_a_long_id_that_recurs_is_no_input():
    ids = np.random.default_rng(0).integers(10**9, 10**10, 1500).repeat(6)
    assert rarecast.train(
        claims(0).drop("filed").with_columns(tax_id=ids), "false", **QUICK
    ).features == ["size"]


def test_a_backtest_refuses_unfinished_labels_in_its_last_period():
    table = claims(2).with_columns(false=pl.col("false") & ~LATE)
    options = {"time": "filed", "every": "1mo", "periods": 1, **QUICK}
    refused("labels-immature", rarecast.backtest, table, "false", **options)


@pytest.mark.parametrize("copies", [2, 4])
def test_rows_that_a_join_has_repeated_are_refused(model, copies):
    for use in (model.evaluate, model.retune):
        caught = refused("duplicate-rows", use, pl.concat([claims(1)] * copies))
        caught.match("intervals would be too narrow")


@pytest.mark.parametrize("is_remembered", [True, False])
def test_rows_of_the_groups_of_training_are_refused_only_if_they_flatter(is_remembered):
    random = np.random.default_rng(0)
    who = np.tile(np.arange(600), 10)
    traits = random.normal(size=(4, 600))[:, who] + random.normal(0, 0.03, (4, len(who)))
    ill = who % 6 == 0 if is_remembered else random.logistic(size=len(who)) < 1.5 * traits[0] - 2
    table = pl.DataFrame(dict(zip("abcd", traits, strict=True)) | {"who": who, "ill": ill})
    model = rarecast.train(table[:3600], "ill", groups="who", n_jobs=1)
    if is_remembered:
        for use in (model.evaluate, model.retune):
            refused("seen-rows", use, table[3600:]).match('"who".*remembers')
    else:
        assert figure(model.evaluate(table[3600:]), "roc_auc") > 0.7


def test_rows_with_a_stray_time_get_no_queue_of_their_own():
    model = rarecast.train(claims(0), "false", time="filed", threshold="top=3,per=1d", **QUICK)
    is_stray = pl.int_range(pl.len()) < 30
    rows = claims(1).with_columns(
        filed=pl.when(is_stray).then(datetime(1970, 1, 1)).otherwise(FILED)
    )
    predictions = model.predict_table(rows)["prediction"]
    assert (predictions[:30].null_count(), predictions.sum()) == (30, 3 * 90)


def test_monitoring_measures_neither_events_alone_nor_their_copies(model):
    rows = claims(1)
    report = model.monitor(rows.with_columns(false=pl.when("false").then("false")))
    assert set(report.periods["basis"]) == {"expected"}
    refused("duplicate-rows", model.monitor, pl.concat([rows, *[rows.filter("false")] * 2]))


@pytest.mark.parametrize("options", [{"by": "owner"}, {"threshold": "top=5,per=owner"}])
def test_segments_and_periods_name_no_address(options, tmp_path):
    owner = pl.format("user{}@example.org", pl.int_range(pl.len()) % 25)
    model = rarecast.train(claims(0).with_columns(owner=owner), "false", **options, **QUICK)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert not any(b"@example" in archive.read(name) for name in archive.namelist())


def test_an_official_number_is_no_input():
    numbers = np.random.default_rng(0).integers(10**8, 9 * 10**8, 9000)
    model = rarecast.train(claims(0).with_columns(social_security=numbers), "false", **QUICK)
    assert "social_security" not in model.features
