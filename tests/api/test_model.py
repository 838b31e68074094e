"""Scoring through the public Model."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date, time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec import structs
from polars.testing import assert_frame_equal
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

import rarecast
from rarecast import DataError, DataWarning, UsageError
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._features.inputs import Schema
from rarecast._learners.sklearn import SklearnComponent
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._thresholds.decisions import Decision
from tests.model.models import SCHEMA, model, rows

pytestmark = pytest.mark.filterwarnings("error::rarecast.DataWarning")
RECORD = {"amount": 80.5, "age": 33, "city": "Oslo", "day": date(2024, 3, 1), "at": time(9, 30)}


@pytest.fixture(scope="module")
def frame():
    return rows(700, seed=1)


def test_properties():
    m = model()
    assert (m.threshold, m.threshold_rule, m.classes) == (0.3, "0.3", ("ok", "fraud"))
    assert m.features == ["amount", "age", "city", "day", "at"]
    assert m.report.to_dict()["rows"] == 3000
    assert "amount" in repr(m)
    assert "<" in m._repr_html_()


def test_the_three_ways_to_predict_agree(frame):
    both, labels = model().predict_proba(frame), model().predict(frame)
    table = model().predict_table(frame, keep="ID")
    np.testing.assert_array_equal(both[:, 0], 1 - both[:, 1])
    np.testing.assert_array_equal(labels, np.where(both[:, 1] >= 0.3, "fraud", "ok"))
    expected = {"id": frame["id"], "probability": both[:, 1], "prediction": labels}
    assert_frame_equal(table, pl.DataFrame(expected), check_exact=True)
    assert 0 < (labels == "fraud").sum() < 200


def test_a_row_at_the_threshold_is_flagged():
    at = model().predict_proba(RECORD)[0, 1]
    assert model(decision=Decision("f1", at)).predict(RECORD) == ["fraud"]
    assert model(decision=Decision("f1", np.nextafter(at, 1))).predict(RECORD) == ["ok"]


def test_every_kind_of_data_gives_the_same_bits(frame, tmp_path):
    m = model()
    expected = m.predict_proba(frame)
    frame.write_csv(tmp_path / "a.csv")
    frame.write_parquet(tmp_path / "a.parquet")
    shouting = frame.select(reversed(frame.columns)).rename(lambda name: f" {name.upper()}")
    ordered = frame.select(m.features)
    for data in (
        tmp_path / "a.csv",
        str(tmp_path / "a.parquet"),
        rarecast.scan_table(tmp_path / "a.csv"),
        frame.to_pandas(),
        frame.to_arrow(),
        frame.to_dicts(),
        frame.to_dict(as_series=False),
        shouting,
        frame.with_columns(pl.col("city").str.to_uppercase() + " "),
        ordered.rows(),
        np.array(ordered.rows(), dtype=object),
    ):
        np.testing.assert_array_equal(m.predict_proba(data), expected)
    for records in (frame.head(80).to_dicts(), shouting.head(3).to_dicts()):
        singly = np.vstack([m.predict_proba(record) for record in records])
        np.testing.assert_array_equal(singly, expected[: len(records)])


def test_threads_change_nothing():
    frame = pl.concat([rows(1000, seed=2)] * 40)
    one, three = (model().predict_table(frame, reasons=1, n_jobs=n) for n in (1, 3))
    assert_frame_equal(one, three, check_exact=True)
    assert_frame_equal(one.head(1000), one.tail(1000), check_exact=True)


def test_threads_may_share_a_fresh_model(frame):
    expected, shared = model().predict_proba(frame), model()
    jobs = [frame, *frame.head(50).to_dicts()] * 4
    with ThreadPoolExecutor(8) as pool:
        results = np.vstack(list(pool.map(shared.predict_proba, jobs)))
    np.testing.assert_array_equal(results, np.vstack([expected, expected[:50]] * 4))


def test_a_model_pickles(frame):
    m = model()
    expected = m.predict_proba(frame)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(m)).predict_proba(frame), expected)


def test_no_rows_give_no_rows(frame, tmp_path):
    assert model().predict_proba([]).shape == (0, 2)
    full = model().predict_table(frame, keep=["id"], top=3, reasons=2)
    empty = model().predict_table(frame.clear(), keep=["id"], top=3, reasons=2)
    assert_frame_equal(empty, full.clear())
    model().predict_file(frame.clear(), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "probability,prediction\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"city": "Olso"}, r'"city" in 1 of {} rows \(such as "Olso"\).*\[unseen-category\]'),
        ({"amount": None}, r'"amount" in 1 of {} rows.*\[newly-missing\]'),
        ({"city": ""}, r'"city" in 1 of {} rows.*\[newly-missing\]'),
    ],
)
def test_surprising_cells_are_counted_and_scored_as_missing(change, message):
    with pytest.warns(DataWarning):
        blank = model().predict_proba(RECORD | dict.fromkeys(change))[0]
    for data, count in ((RECORD | change, 1), ([RECORD | change, RECORD, RECORD], 3)):
        with pytest.warns(DataWarning, match=message.format(count)) as caught:
            scores = model().predict_proba(data)
        assert [warning.filename for warning in caught] == [__file__]
        np.testing.assert_array_equal(scores[0], blank)


def test_counts_add_up_over_a_long_table():
    frame = pl.concat([rows(1000)] * 140).with_columns(
        amount=pl.when(pl.int_range(pl.len()) % 1000 == 0).then(pl.lit("x")).otherwise("amount")
    )
    with pytest.warns(DataWarning, match='row 1: .*"amount" in 140 of 140,000 rows'):
        assert model().predict_table(frame)["probability"].null_count() == 140


def test_drift_is_reported_by_the_table_and_the_file(frame, tmp_path):
    cents = frame.with_columns(pl.col("amount") * 100)
    for call in (model().predict_table, lambda d: model().predict_file(d, tmp_path / "o.csv")):
        with pytest.warns(DataWarning) as caught:
            call(cents)
        assert any('"amount"' in str(w.message) and "drift]" in str(w.message) for w in caught)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (RECORD | {"amount": [1.0, 2.0]}, {}, DataError, "amount"),
        ({"amuont": 1} | dict(list(RECORD.items())[1:]), {}, DataError, 'Did you mean "amuont"'),
        (np.zeros((3, 4)), {}, DataError, "reads 5 columns"),
        (np.zeros(5), {}, DataError, "a row for each case"),
        (RECORD, {"top": -1}, UsageError, "top is -1"),
        (RECORD, {"top": 0.1}, UsageError, "whole number"),
        (RECORD, {"reasons": True}, UsageError, "reasons is True"),
        (RECORD, {"n_jobs": 0}, UsageError, "n_jobs"),
        (RECORD, {"keep": ["id"]}, DataError, 'no column "id"'),
        (RECORD | {"prediction": 1}, {"keep": ["prediction"]}, UsageError, "the output uses"),
    ],
)
def test_mistakes_are_named(data, options, error, message):
    with pytest.raises(error, match=message):
        model().predict_table(data, **options)


@pytest.mark.parametrize("column", ["amount", "stake"])
def test_costs_may_differ_by_row(frame, column):
    m = model(decision=Decision(f"cost_fp=5,cost_fn={column}", None))
    staked = frame.with_columns(stake=pl.col("amount").reverse())
    p = m.predict_proba(frame)[:, 1]
    expected = np.where(p * staked[column].to_numpy() >= (1 - p) * 5, "fraud", "ok")
    np.testing.assert_array_equal(m.predict(staked), expected)
    assert m.predict(staked.row(3, named=True)) == expected[3]
    assert m.threshold is None


def test_an_unusable_cost_is_located(frame, tmp_path):
    m = model(decision=Decision("cost_fp=5,cost_fn=stake", None))
    with pytest.raises(DataError, match='no column "stake"'):
        m.predict(frame)
    frame.with_columns(stake=pl.when(pl.int_range(pl.len()) <= 20).then(9)).write_csv(
        tmp_path / "a.csv"
    )
    with pytest.raises(DataError, match=r'a\.csv, line 23: .*"stake" in 679 of 700'):
        m.predict(tmp_path / "a.csv")


def test_reasons_add_up_and_come_strongest_first(frame):
    table = model(calibration=CalibrationMap(), reference=None).predict_table(frame, reasons=99)
    assert table.columns[2:6] == ["reason_1", "reason_1_value", "reason_1_effect", "reason_2"]
    effects = table.select("^.*_effect$").to_numpy()
    assert effects.shape == (700, 5)
    assert np.ptp(logit(table["probability"].to_numpy()) - effects.sum(axis=1)) < 1e-9
    assert (np.diff(np.abs(effects)) <= 0).all()


def test_reasons_give_the_rows_own_values():
    (row,) = model().predict_table(RECORD | {"age": None}, reasons=5).to_dicts()
    assert {row[f"reason_{k}"]: row[f"reason_{k}_value"] for k in range(1, 6)} == {
        "amount": "80.5",
        "age": None,
        "city": "Oslo",
        "day": "2024-03-01",
        "at": "09:30:00",
    }


def test_reasons_name_the_column_that_drives_the_outcome(frame, tmp_path):
    model().save(tmp_path / "m.rarecast")
    table = rarecast.load(tmp_path / "m.rarecast").predict_table(frame, keep="amount", reasons=1)
    alerts = table.filter(prediction="fraud")
    assert (alerts["reason_1"] == "amount").mean() > 0.9
    by_amount = alerts.filter(reason_1="amount")
    assert by_amount["reason_1_value"].cast(float).equals(by_amount["amount"])
    assert by_amount["reason_1_effect"].min() > 0


def test_a_foreign_learner_scores_but_neither_saves_nor_explains(tmp_path):
    amounts = np.array([[1.0], [50.0], [60.0], [200.0]])
    fitted = LogisticRegression().fit(amounts, [0, 1, 0, 1])
    component = SklearnComponent(FunctionTransformer(), fitted, np.array([0]))
    m = model(ensemble=Ensemble((BagModel(0.0, (component,)),)), calibration=CalibrationMap())
    assert m.predict_proba([RECORD]) == pytest.approx(fitted.predict_proba([[80.5]]))
    with pytest.raises(UsageError, match="another library's learner"):
        m.save(tmp_path / "m.rarecast")
    with pytest.raises(UsageError, match="another library's learner"):
        m.predict_table(RECORD, reasons=1)


def test_scoring_imports_no_training_library(frame, tmp_path):
    model().save(tmp_path / "m.rarecast")
    frame.write_csv(tmp_path / "a.csv")
    script = (
        "import sys, rarecast\n"
        "rarecast.load('m.rarecast').predict_file('a.csv', 'out.csv', reasons=1)\n"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert "polars" in loaded, done.stderr
    # Numba itself looks for SciPy's BLAS, so SciPy is judged by the parts that training uses.
    training = {"lightgbm", "sklearn", "scipy.stats", "scipy.optimize", "pandas"}
    assert not loaded & (training | {"matplotlib", "jinja2"})


@pytest.mark.parametrize("name", ["*", "^a.*$", "^("])
def test_a_name_is_never_taken_for_a_pattern(frame, name):
    frame = frame.with_columns(pl.col("city").shift(3).replace("Oslo", "Paris"))[:40]
    with pytest.warns(DataWarning):
        expected = model().predict_table(frame, reasons=5).drop("^reason_.$")
    for place, old in enumerate(model().features):
        inputs = list(SCHEMA.inputs)
        column = structs.replace(inputs[place].column, name=name)
        inputs[place] = structs.replace(inputs[place], column=column)
        data = {name if key == old else key: values for key, values in frame.to_dict().items()}
        with pytest.warns(DataWarning):
            table = model(schema=Schema(tuple(inputs))).predict_table(data, keep=name, reasons=5)
        assert table.get_column(name).to_list() == frame[old].to_list()
        assert all(table.get_column(column.name).equals(column) for column in expected)


def test_reasons_of_a_trained_model_name_the_driver_through_bags_and_blend():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 4))
    frame = pl.DataFrame(x, schema=["a", "b", "the driver", "d"])
    artifact = rarecast.train(frame.with_columns(y=2 * x[:, 2] + rng.logistic(size=6000) > 5), "y")
    with warnings.catch_warnings(action="ignore"):
        alerts = artifact.predict_table(frame, top=100, reasons=1).filter("prediction")
    assert (alerts["reason_1"] == "the driver").mean() >= 0.95


def test_one_row_of_a_pandas_frame_is_a_record():
    assert (model().predict_proba(pd.Series(RECORD)) == model().predict_proba(RECORD)).all()
