"""Every engine gives the library's probabilities and flags."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import get_args

import lightgbm
import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import rarecast
from rarecast._core.column import Column
from rarecast._export.arithmetic import LARGEST
from rarecast._export.chain import model_graph
from rarecast._export.features import FeatureNodes
from rarecast._export.graph import Graph, Read, call, total, where
from rarecast._export.onnx import onnx_bytes
from rarecast._export.sql.query import query_text
from rarecast._features.derivation import Derived, Deriver, Operation
from rarecast._features.inputs import Encoder
from rarecast._model.additive import AdditiveTerms, Curve
from rarecast._model.ensemble import BagModel
from rarecast._model.trees.component import Trees
from tests.export import engines, models
from tests.export.edges import edge_rows

PROMISES = Path(__file__).parents[1] / "promises"
OF_OLD_MODELS = ("spellings-unknown",)  # some have a level with a letter outside ASCII
pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


@pytest.mark.parametrize(("seed", "calibration"), list(enumerate(models.CALIBRATIONS)))
def test_a_random_model_of_every_piece(engine, seed, calibration):
    model = models.random_model(seed, bags=1 + seed % 3, calibration=calibration)
    rows = pl.concat([models.rows(200), edge_rows(model, models.rows(300, 1), 300, seed)])
    assert 0 < (model.predict_table(rows)["prediction"] == "fraud").mean() < 1
    engine.check(model, rows)


def test_a_logistic_model_with_special_codes(engine, tmp_path):
    rng = np.random.default_rng(0)
    late = rng.choice([*range(9), -999, 98], 3000).astype(float)
    risk = np.select([late == 98, late == -999], [0.02, 0.4], expit(late / 2 - 4))
    table = pl.DataFrame({"late": late, "bad": rng.random(3000) < risk})
    rarecast.train(table, "bad", learner="logistic", n_jobs=1).save(tmp_path / "m.rarecast")
    model = rarecast.load(tmp_path / "m.rarecast")
    rows = pl.DataFrame({"late": [0, 8, 98, -999, 97, 40, -1e9, None]}, strict=False)
    assert model.predict_proba(rows[:4])[:, 1] == pytest.approx([0.02, 0.5, 0.02, 0.4], abs=0.08)
    assert (np.sign(model.contributions(rows)["late"][:4]) == [-1, 1, -1, 1]).all()
    engine.check(model, rows)


def test_every_derived_feature_is_exact_to_the_last_bit(engine):
    """Otherwise a row whose value is on a split would take the other branch."""
    derived, absent = models.derived(), -12345.0
    assert {each.operation for each in derived} == set(get_args(Operation))
    rows = pl.concat([models.rows(200), edge_rows(models.random_model(), models.rows(99, 1), 100)])
    typed = rarecast.read_table(rows, missing=["-999", "N/A"]).cast({"paid": pl.Datetime("us")})
    inputs = Encoder(models.SCHEMA).matrix(typed)
    expected = Deriver.pack(derived).extend(inputs)
    # One query for them all: each row is repeated, and a further column picks the feature.
    width, pick = expected.shape[1], Read(Column("pick", "number"))
    features = FeatureNodes(models.SCHEMA.inputs, derived)
    value = total(
        [
            where(call("equal", pick, index), where(abs(x) <= LARGEST, x, absent), 0)
            for index, x in enumerate(features[index] for index in range(width))
        ]
    )
    graph = Graph((*features.reads, pick), value, value > 0)
    rows = pl.concat(rows.with_columns(pick=float(index)) for index in range(width))
    if engine.name == "onnx":
        found = engines.in_onnx(onnx_bytes(graph), rows)
    else:
        found = engine.run(query_text(graph, engine.name, "input"), rows)
    found = found["probability"].to_numpy().reshape(width, -1).T
    expected = np.where(np.isfinite(expected), expected, absent)
    np.testing.assert_array_equal(found[:, :-1], expected[:, :-1])
    np.testing.assert_allclose(found[:, -1], expected[:, -1], rtol=1e-15)  # the logarithm


def test_a_log_ratio_at_its_categorys_median_has_a_residual_of_exactly_0(engine, monkeypatch):
    """Engines round a logarithm differently, and LightGBM always can split on either side of 0."""
    monkeypatch.setattr("rarecast._export.onnx.refined_log", lambda _, estimate: estimate)
    amounts = np.random.default_rng(0).uniform(0.01, 50, 50)
    beside = [
        amounts,
        *(np.nextafter(amounts, side) for side in (0, np.inf)),
        amounts * (1 + 1e-15),
    ]
    rows = models.rows(200).with_columns(
        amount=np.concatenate(beside), count=1.0, shop=pl.Series(models.SHOPS * 4)
    )
    log_ratio = Derived("log_ratio", (0, 1))
    medians = Deriver.pack([log_ratio]).extend(np.column_stack([amounts, np.ones(50)]))[:, -1]
    derived = log_ratio, Derived("deviation", (3, 7), np.append(medians, np.nan))
    trees = models.forest([[0]] * 52, [8, 8, *[7] * 50], [-1e-35, 1e-35, *medians])
    engine.check(models.model_of(models.SCHEMA, [BagModel(0.0, (Trees(trees),))], derived), rows)


@pytest.mark.parametrize(
    "name",
    [
        *(f"release_1/{name}" for name in ("costs", "imported", "panel", "retuned")),
        "format_1/costs",
        "format_1/imported",
    ],
)
def test_a_small_model_of_an_earlier_release(engine, name):
    replace(engine, allow=OF_OLD_MODELS).check(*_released(name))


@pytest.mark.parametrize(
    "name", ["release_1/blend", "format_1/blend", "format_2/crosses", "format_2/sums"]
)
def test_a_default_model_of_an_earlier_release(name, tmp_path):
    engines.Engine("onnx", tmp_path, allow=OF_OLD_MODELS).check(*_released(name))


def _released(name):
    model = rarecast.load(PROMISES / f"{name}.rarecast")
    kinds = {column.name: column.kind for column in model._model.columns}
    rows = rarecast.read_table((PROMISES / name).with_name("rows.csv"), types=kinds)
    if model.threshold is None:  # its costs must stay valid
        return model, rows
    return model, pl.concat([rows, edge_rows(model, rows, 100)], how="vertical_relaxed")


@pytest.fixture(scope="module")
def imported():
    """Return two boosters with their own category codes and rules for missing values, and rows."""
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.choice([0.0, np.nan, *rng.normal(size=8)], 1500),
        "code": rng.integers(0, 90, 1500).astype(float),
        "kind": rng.choice(["AB", "Ab", "c", "NA"], 1500),
    }
    rows = pl.DataFrame(columns)
    event = (columns["x"] == 0) ^ (columns["code"] % 7 == 0) ^ (columns["kind"] == "Ab")
    boosters = []
    for order, zero_as_missing in ((1, True), (-1, False)):
        kinds = pl.Enum(["AB", "Ab", "c", "NA"][::order])
        frame = rows.cast({"kind": kinds}).to_pandas()
        frame["kind"] = frame["kind"].cat.as_unordered()
        params = {"objective": "binary", "verbose": -1, "num_threads": 1, "num_leaves": 8}
        params |= {"zero_as_missing": zero_as_missing, "min_data_per_group": 5, "cat_smooth": 1}
        data = lightgbm.Dataset(frame, event, categorical_feature=["code", "kind"])
        boosters.append(lightgbm.train(params, data, 8))
    model = rarecast.from_lightgbm(boosters, categorical_feature=["kind"], pos_label=1)
    odd = pl.DataFrame(
        {"x": [1e-36, -1e-36] * 2, "code": [-0.5, -1, 7.9, 3e9], "kind": ["ab", "C"] * 2}
    )
    return model, pl.concat([rows[:200], odd, edge_rows(model, rows, 200)])


def test_a_model_from_lightgbm(engine, imported):
    engine.check(*imported)


def test_rows_on_the_threshold_are_flagged(engine):
    """Retuning puts it on a row's score, and an engine adds the trees in its own order."""
    trees = models.forest([[0]] * 40, 0, np.linspace(-1, 1, 40))
    rows = pl.DataFrame({"x": np.linspace(-1, 1, 6)})
    schema = models.of_numbers()._model.schema
    model = models.model_of(schema, [BagModel(-2.0, (Trees(trees),)), BagModel(-1.0)])
    for probability in model.predict_proba(rows)[:, 1]:
        engine.check(models.with_threshold(model, float(probability)), rows)


def test_a_step_of_an_isotonic_calibration_is_flagged_whole_or_not_at_all(engine):
    schema, rows = models.of_numbers()._model.schema, pl.DataFrame({"x": [0.0, 1.0]})
    model = models.model_of(schema, [BagModel(-1.5)], (), models.CALIBRATIONS["isotonic"])
    step = model.predict_proba(rows)[0, 1]
    for threshold, expected in ((step, True), (np.nextafter(step, 1), False)):
        found = engine.scores(models.with_threshold(model, float(threshold)), rows)
        assert found["flagged"].to_list() == [expected] * 2


@pytest.mark.parametrize(("log_odds", "threshold"), [(-800.0, 0.0), (800.0, 1.0)])
def test_extreme_log_odds_neither_overflow_nor_reach_0_or_1(engine, log_odds, threshold):
    schema, rows = models.of_numbers()._model.schema, pl.DataFrame({"x": [0.0]})
    model = models.model_of(schema, [BagModel(log_odds)] * 2, (), models.CALIBRATIONS["beta"])
    model = models.with_threshold(model, threshold)
    found = engine.scores(model, rows)
    expected = model.predict_proba(rows)[0, 1]
    assert found["probability"].item() == pytest.approx(expected, rel=1e-12, abs=0)
    assert found["flagged"].item() == (log_odds < 0)


def test_the_usual_spellings_of_a_category_need_no_preparing(engine):
    levels = ["", "7", "münchen ost", "østfold", "strasse", "οδοσ", "yes"]
    texts = [
        "7.0",
        "München Ost",
        "MÜNCHEN OST",
        "Østfold",
        "Straße",
        "ΟΔΟΣ",
        "οδος",
        "yEs",
        "NULL",
    ]
    if engine.name != "onnx":
        texts += ["  yes ", "münchen    ost"]
    model, rows = models.of_levels(levels), pl.DataFrame({"x": [*texts, None]})
    assert model.predict_proba(rows)[:, 1].min() > 0.1  # none is unseen
    engine.check(model, rows)


def test_a_duration_is_passed_as_the_page_says(engine):
    page = (Path(__file__).parents[2] / "docs/reference/exports.md").read_text(encoding="utf-8")
    line = Curve(0, np.array([-1e6, 1e6]), np.array([-2, 2.0]), -3)
    model = models.of_numbers(AdditiveTerms((line,)))
    rows = pl.DataFrame({"overdue": [timedelta(3), timedelta(seconds=-1.5), None]})
    if engine.name in ("onnx", "sqlite"):  # SQLite has no such type, so it holds the seconds
        example = {"pl": pl}
        exec(re.search(r"def tensor.*?\n\n\n", page, re.DOTALL)[0], example)
        found = engine.scores(model, pl.DataFrame({"x": example["tensor"](rows["overdue"])}))
    else:
        seconds = re.search(r"`(EXTRACT\(.*?\))`", page)[1]
        query = query_text(model_graph(model._model), engine.name, "seconds")
        view = f"WITH seconds AS (SELECT row_number, {seconds} AS x FROM input)"
        found = engine.run(f"{view} SELECT * FROM ({query}) AS scored", rows)
    expected = model.predict_proba(rows.rename({"overdue": "x"}))[:, 1]
    np.testing.assert_allclose(found["probability"], expected, rtol=1e-12)


def test_stated_spellings_of_missing_replace_the_usual_ones(engine):
    model = models.of_levels(["", "na", "b"], missing=("Unknown",))
    engine.check(model, pl.DataFrame({"x": ["NA", "unknown", "null", "", "b"]}))


@pytest.mark.parametrize("rule", ["0.2", "cost_fp=1,cost_fn=4"])
def test_a_row_with_no_value_has_no_score(engine, rule):
    model = models.random_model(bags=1).retune(threshold=rule)
    empty = models.rows(1).clear(5)
    empty = empty.with_columns(
        count=pl.Series([None, -999, np.nan, None, None], dtype=pl.Float64),
        city=pl.Series([None, "N/A", "", "never seen", None]),
        amount=pl.Series([None, None, None, None, np.inf]),
    )
    rows = pl.concat([empty, models.rows(3)])
    found = engine.scores(model, rows)
    assert found["probability"].fill_nan(None).is_null().to_list() == [True] * 3 + [False] * 5
    assert found["flagged"][:3].to_list() == [False if engine.name == "onnx" else None] * 3
    engine.check(model, rows)


def test_no_rows_give_no_results(engine):
    assert engine.scores(models.random_model(bags=1), models.rows(5).clear()).height == 0


@pytest.mark.parametrize("rule", ["cost_fp=cost,cost_fn=Amount", "cost_fp=2,cost_fn=cost"])
def test_costs_that_differ_by_row(engine, rule):
    model = models.random_model(bags=1).retune(threshold=rule)
    rows = models.rows(100).with_columns(pl.col("amount").abs(), cost=pl.int_range(100) / 10)
    assert 10 < (model.predict(rows) == "fraud").sum() < 90
    engine.check(model, rows)
