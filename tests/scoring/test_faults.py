"""Rows that cannot be scored get nulls, and the others are scored as if those were not there."""

import json
import warnings
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rarecast
from rarecast import DataError, DataWarning, scan_table
from rarecast._core.runner import Threads
from rarecast._scoring.job import table_job
from rarecast._scoring.partitioned import score_into_folder
from tests.seams import scorer_of
from tests.synthetic import in_parts

pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples"),
]
ROW = pl.int_range(pl.len())


def machines(rows, seed):
    """Failures that follow the heat and the make, and neither the age nor the hall."""
    random = np.random.default_rng(seed)
    heat, make = random.normal(400, 20, rows).round(1), random.choice(["ax", "bo", "cy"], rows)
    log_odds = (heat - 400) / 12 + 2.5 * (make == "cy") - 4
    return pl.DataFrame(
        {
            "heat": heat,
            "make": make,
            "age": random.uniform(1, 9, rows).round(2),
            "hall": random.choice(["east", "west"], rows),
            "loss": random.uniform(5, 50, rows).round(),
            "shift": np.arange(rows) // 100,
            "failed": log_odds + random.logistic(size=rows) > 0,
        }
    )


@cache
def trained(learner="logistic"):
    rows = machines(3000, 0)
    return rarecast.train(rows, "failed", ignore=["loss", "shift"], learner=learner, n_jobs=1)


NEW = machines(300, 1)
BAD = NEW["heat"].arg_sort().tail(3).sort().to_list()  # the riskiest, which would take places
IS_BAD = ROW.is_in(BAD)
GARBLED = NEW.with_columns(heat=pl.when(IS_BAD).then(pl.lit("4l0 F")).otherwise("heat"))


@pytest.mark.parametrize("rule", [0.3, "top=7,per=shift", "cost_fp=9,cost_fn=loss"])
@pytest.mark.parametrize("options", [{}, {"top": 12}, {"reasons": 2, "adverse": True}])
def test_an_unreadable_cell_leaves_only_its_row_with_nulls(rule, options, tmp_path):
    model = trained().retune(machines(1500, 2), threshold=rule)
    with pytest.warns(DataWarning, match=f'row {BAD[0] + 1}: .*"heat" in 3 of 300 rows'):
        output = model.predict_table(GARBLED, **options)
    assert output.filter(IS_BAD).null_count().row(0) == (3,) * output.width
    assert_frame_equal(output.filter(~IS_BAD), model.predict_table(NEW.filter(~IS_BAD), **options))
    GARBLED.write_csv(tmp_path / "in.csv")
    with pytest.warns(DataWarning, match=f"line {BAD[0] + 2}: .*unreadable-value"):
        model.predict_file(tmp_path / "in.csv", tmp_path / "out.parquet", **options)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), output)

    table = scan_table(in_parts(GARBLED, tmp_path / "in", 3))
    top, reasons = options.get("top"), options.get("reasons", 0)
    job = table_job(model._model, table, (), reasons, top, bool(reasons))
    for _ in range(2):  # the second run finds the parts, and their counts
        issues = score_into_folder(job, table, tmp_path / "out", Threads(), model_digest="")
        assert issues.unreadable == {"heat": 3}
    assert_frame_equal(pl.read_parquet(tmp_path / "out/part-*"), output)


def test_contributions_are_null_for_such_a_row():
    with pytest.warns(DataWarning, match="unreadable-value"):
        parts = trained().contributions(GARBLED)
    assert parts.filter(IS_BAD).null_count().row(0) == (3,) * parts.width
    assert_frame_equal(parts.filter(~IS_BAD), trained().contributions(NEW.filter(~IS_BAD)))


@pytest.mark.parametrize("method", ["predict_proba", "predict", "evaluate", "retune"])
def test_a_result_that_has_no_null_stops(method):
    call = getattr(trained(), method)
    with pytest.raises(DataError, match=f'row {BAD[0] + 1}: .*"heat"') as caught:
        call(GARBLED)
    assert caught.value.code == "unreadable-value"
    call(GARBLED, allow="unreadable-value")


def test_an_allowed_cell_is_scored_as_missing():
    emptied = NEW.with_columns(pl.when(~IS_BAD).then("heat"))
    with pytest.warns(DataWarning, match="newly-missing"):
        expected = trained().predict_table(emptied)
    assert_frame_equal(trained().predict_table(GARBLED, allow="unreadable-value"), expected)


def test_evaluation_minds_only_the_rows_that_it_judges():
    unlabelled = GARBLED.with_columns(pl.when(~IS_BAD).then("failed"))
    assert trained().evaluate(unlabelled).to_dict()["rows"] == 297
    with pytest.raises(DataError, match=f"row {BAD[1] + 1}: "):
        trained().evaluate(GARBLED.with_columns(pl.when(BAD[0] < ROW).then("failed")))


def test_monitoring_reports_the_cells_and_does_not_judge_their_rows():
    broken = pl.when(pl.col("shift") >= 10).then(pl.lit("hot")).otherwise("heat")
    rows = machines(1500, 3)
    report = trained().monitor(rows.with_columns(heat=broken), time="shift", every=5)
    found = {finding.code: finding.message for finding in report.findings}
    assert '"heat" in 500 of 1,500 rows' in found["unreadable-value"]
    assert "column-drift" in found
    assert not {"ranking-decayed", "calibration-drift"} & set(found)


def test_a_table_with_no_row_to_score_stops_and_leaves_no_file(tmp_path):
    rows = NEW.with_columns(heat=pl.format("{} F", "heat"), age=pl.lit("old"))
    with pytest.raises(DataError, match=r'"age" in 300 .*"heat" in 300') as caught:
        trained().predict_file(rows, tmp_path / "out.csv")
    assert caught.value.code == "unreadable-value"
    assert not [*tmp_path.iterdir()]
    table = scan_table(rows)
    job = table_job(trained()._model, table, (), 0, None)
    with pytest.raises(DataError):
        score_into_folder(job, table, tmp_path, Threads(), model_digest="")
    assert not [*tmp_path.iterdir()]


def test_an_empty_row_has_no_score():
    rows = NEW.select(pl.when(ROW != 4).then(pl.col(*trained().features)))
    with pytest.warns(DataWarning, match="row 5: every column") as caught:
        output = trained().predict_table(rows)
    assert (output.row(4), output.null_count().row(0), len(caught)) == ((None, None), (1, 1), 1)
    numbers = rarecast.train(NEW["heat", "age", "failed"], "failed", learner="logistic", n_jobs=1)
    for data in (
        rows,
        rows[:9].to_dicts(),
        rows.row(4, named=True),
        rows["heat", "age"].to_numpy(),
    ):
        with pytest.raises(DataError, match="every column") as error:
            numbers.predict_proba(data)
        assert error.value.code == "newly-missing"


@pytest.mark.parametrize(
    ("rule", "name"), [("top=7,per=shift", "shift"), ("cost_fp=9,cost_fn=loss", "loss")]
)
def test_a_row_that_the_rule_lacks_a_value_for_has_a_probability_alone(rule, name):
    model = trained().retune(machines(1500, 2), threshold=rule)
    rows = NEW.with_columns(pl.when(~IS_BAD).then(name))
    with pytest.warns(DataWarning, match=f'"{name}" in 3 of 300 rows.*no-decision'):
        output = model.predict_table(rows)
    assert output["probability"].to_list() == model.predict_proba(NEW)[:, 1].tolist()
    assert output["prediction"].is_null().arg_true().to_list() == BAD
    assert_frame_equal(output.filter(~IS_BAD), model.predict_table(NEW.filter(~IS_BAD)))
    assert model.predict_table(rows, top=5)["prediction"].sum() == 5
    with pytest.raises(DataError, match=f'row {BAD[0] + 1}: .*"{name}"'):
        model.predict(rows)


@pytest.mark.parametrize("learner", ["logistic", "lightgbm"])
@pytest.mark.parametrize(
    ("name", "value", "code"),
    [("heat", None, "newly-missing"), ("make", "type 7", "unseen-category")],
)
def test_an_important_column_that_is_mostly_lost_is_refused(learner, name, value, code):
    def lost(rows):
        return NEW.with_columns(pl.when(rows <= ROW).then(name).otherwise(pl.lit(value)))

    model = trained(learner)
    for data in (lost(270), lost(40).head(40).to_dicts()):
        with pytest.raises(DataError, match=f'relies on .*"{name}" in') as caught:
            model.predict_proba(data)
        assert caught.value.code == code
    assert model.predict_proba(lost(270), allow=code).shape == (300, 2)
    with pytest.raises(DataError, match="relies on"):
        model.evaluate(lost(270))
    with pytest.raises(DataError, match="relies on"):
        scorer_of(model).score(lost(270).to_dicts(), 0, None)
    for data in (lost(30), lost(3).head(3)):
        with pytest.warns(DataWarning, match=code):
            model.predict_proba(data)


def test_a_backtest_measures_the_period_in_which_a_column_was_lost():
    renamed = pl.when(pl.col("shift") < 20).then("make").otherwise(pl.lit("type 7"))
    rows = machines(3000, 4).with_columns(renamed)
    options = {"time": "shift", "every": 10, "periods": 1, "learner": "logistic", "n_jobs": 1}
    assert rarecast.backtest(rows, "failed", **options).to_dict()["rows"] == 1000


def test_an_unimportant_column_may_be_lost():
    with pytest.warns(DataWarning, match="newly-missing|unseen-category"):
        scores = trained().predict_proba(NEW.with_columns(age=None, hall=pl.lit("north")))
    assert np.allclose(scores, trained().predict_proba(NEW), atol=0.1)


def test_trees_read_a_first_missing_value_as_a_usual_one():
    model, rows = trained("lightgbm"), NEW.head(12)
    with pytest.warns(DataWarning, match="newly-missing"):
        scores = model.predict_proba(rows.with_columns(heat=None))[:, 1].mean()
    low, high = (model.predict_proba(rows.with_columns(heat=h))[:, 1].mean() for h in (395, 420))
    assert low < scores < high


def test_keys_of_records_that_differ_in_case_or_padding_are_one_column(tmp_path):
    spellings = (str, str.upper, " {} ".format)
    rows = enumerate(NEW.to_dicts())
    records = [{spellings[i % 3](key): value for key, value in row.items()} for i, row in rows]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    for data in (records, tmp_path / "in.jsonl"):
        assert_frame_equal(trained().predict_table(data), trained().predict_table(NEW))
    assert rarecast.read_table(records).columns == NEW.columns
    assert rarecast.read_table([{"k": 1}, {"k": 2, "K": 3}]).rows() == [(1, None), (2, 3)]


def answers(model, rows, allow=()):
    scorer = scorer_of(model, allow=allow)
    return scorer.score(rows.to_dicts(), 0, None)


def test_the_service_gives_nulls_to_a_record_and_scores_the_rest():
    given = answers(trained(), GARBLED)
    with warnings.catch_warnings(action="ignore"):
        expected = trained().predict_table(GARBLED).rows()
    assert [(each.probability, each.prediction) for each in given] == expected
    assert [(w.code, w.column) for w in given[BAD[0]].warnings] == [("unreadable-value", "heat")]
    [alone] = answers(trained(), GARBLED[BAD[0]])
    assert (alone.probability, alone.prediction) == (None, None)
    [allowed] = answers(trained(), GARBLED[BAD[0]], ["unreadable-value"])
    assert allowed.probability > 0


def test_no_row_is_flagged_for_lack_of_rivals():
    model, shift = trained().retune(threshold="top=7,per=shift"), NEW.head(100)
    whole = model.predict_table(shift)
    given = answers(model, shift)
    assert [each.rank for each in given] == whole["rank"].to_list()
    assert [each.prediction for each in given] == [None if f else f for f in whole["prediction"]]
    [alone] = answers(model, shift[0])
    assert (alone.probability, alone.prediction) == (whole["probability"][0], None)
    assert [warning.code for warning in alone.warnings] == ["queue-periods-partial"]
    told = answers(model, shift, ["queue-periods-partial"])
    assert [each.prediction for each in told] == whole["prediction"].to_list()
    with pytest.raises(DataError, match="a place for each") as caught:
        model.predict(shift.head(7))
    assert caught.value.code == "queue-periods-partial"
    assert model.predict(shift.head(7), allow="queue-periods-partial").all()


def test_late_arrivals_do_not_lead_a_queue_of_their_own(tmp_path):
    size, noise = np.random.default_rng(3).logistic(size=(2, 3000))
    rows = pl.DataFrame({"day": np.arange(3000) // 100, "size": size, "y": size + noise > 3})
    options = {"time": "day", "threshold": "top=5,per=1", "learner": "logistic", "n_jobs": 1}
    model, today = rarecast.train(rows, "y", **options), rows.filter(day=29)
    mixed = pl.concat([today, rows.filter(day=28)[:3]])
    with pytest.warns(DataWarning, match="late arrivals.*queue-periods-partial"):
        output = model.predict_table(mixed)
    assert output[:100].equals(model.predict_table(today))
    assert output[100:].null_count().row(0) == (0, 3, 3)
    with pytest.warns(DataWarning, match="late arrivals"):
        model.predict_file(mixed, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(output)
    with pytest.raises(DataError) as caught:
        model.predict(mixed)
    assert caught.value.code == "queue-periods-partial"
    assert model.predict(mixed, allow="queue-periods-partial").sum() == 8
    assert model.predict(pl.concat([rows.filter(day=27), mixed])).sum() == 13  # a quiet day


def test_a_value_under_another_spelling_of_its_column_is_not_taken_for_missing():
    rows = NEW.with_columns(pl.when(~IS_BAD).then("heat"), HEAT=pl.when(IS_BAD).then("heat"))
    with pytest.warns(DataWarning, match='"HEAT" in 3 of 300 rows.*duplicate-columns'):
        output = trained().predict_table(rows)
    assert output["probability"].is_null().arg_true().to_list() == BAD
    with pytest.raises(DataError) as caught:
        trained().predict_proba(rows.row(BAD[0], named=True))
    assert caught.value.code == "duplicate-columns"
    assert trained().predict_table(NEW.with_columns(HEAT=1)).equals(trained().predict_table(NEW))


def test_percentages_that_have_lost_their_signs_are_refused():
    bare = machines(1500, 0).with_columns(pl.col("heat") / 10)
    signed = bare.with_columns(pl.format("{}%", "heat").alias("heat"))
    model = rarecast.train(signed, target="failed", learner="logistic", n_jobs=1)
    fractions = bare.with_columns(pl.col("heat") / 100)
    assert model.predict_proba(fractions) == pytest.approx(model.predict_proba(signed))
    for rows in (bare, bare.head(30).to_dicts(), bare.cast({"heat": pl.String})):
        with pytest.raises(DataError, match='"heat"') as refused:
            model.predict_proba(rows)
        assert refused.value.code == "out-of-range"
    with pytest.raises(DataError, match="another unit, scale"):
        answers(model, bare.head(30))
    assert len(model.predict_proba(bare, allow="out-of-range")) == bare.height
