"""`Model.contributions`, and the adverse reasons that are ranked by them."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec import structs
from polars.testing import assert_frame_equal
from scipy.special import logit

import rarecast
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._model.additive import AdditiveTerms, Curve
from rarecast._model.artifact import Artifact
from rarecast._model.ensemble import BagModel, Ensemble
from tests.model.models import model, rows, with_foreign_learner

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

SAVED = Path(__file__).parents[1] / "promises"
WITH_HISTORY = SAVED / "format_2" / "history.rarecast"
CALIBRATIONS = [
    CalibrationMap("sigmoid", 0.2, 1.7),
    CalibrationMap("beta", 0.2, 1.3, -0.8),
    CalibrationMap("isotonic", knots=np.array([-9.0, -2, 4]), values=np.array([-5.0, -4, 3])),
]


def opened(path):
    note = path.with_suffix(".json")
    files = json.loads(note.read_text(encoding="utf-8")) if note.exists() else {}
    history = {"history": path.with_name(files["history"])} if "history" in files else {}
    return rarecast.load(path), path.with_name(files.get("rows", "rows.csv")), history


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.rarecast")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_every_saved_model_adds_up_and_ranks_its_adverse_reasons(path):
    saved, data, history = opened(path)
    history |= {"allow": "history-short"}  # as one of the stored histories is
    found = saved.contributions(data, **history)
    table = saved.predict_table(data, reasons=99, adverse=True, **history)
    assert found.columns == [*saved.features, "baseline"]
    assert found["baseline"].n_unique() == 1
    np.testing.assert_allclose(found.to_numpy().sum(axis=1), logit(table["probability"]), atol=1e-9)
    plain = saved.predict_table(data, **history)
    assert_frame_equal(table.select(plain.columns), plain, check_exact=True)
    assert table.width == plain.width + 3 * len(saved.features)
    for row, parts in zip(table.to_dicts(), found.drop("baseline").to_dicts(), strict=True):
        raising = sorted((pair for pair in parts.items() if pair[1] > 1e-12), key=lambda p: -p[1])
        places = [f"reason_{k + 1}" for k in range(len(parts))]
        given = [(row[place], row[f"{place}_effect"]) for place in places]
        assert given == raising + [(None, None)] * (len(parts) - len(raising))
        assert all(row[f"{place}_value"] is None for place in places[len(raising) :])


def test_an_imported_model_gives_lightgbms_contributions():
    table = rows(1500)
    frame = pd.DataFrame(table.select("amount", "age", "city").to_dict(as_series=False))
    frame = frame.astype({"city": "category", "age": float})
    data = lightgbm.Dataset(frame, (table["outcome"] == "fraud").to_numpy())
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 10)
    found = rarecast.from_lightgbm(booster).contributions(frame).to_numpy()
    expected = booster.predict(frame, pred_contrib=True, num_threads=1)
    np.testing.assert_allclose(found, expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("calibration", CALIBRATIONS, ids=lambda each: each.method)
def test_the_calibration_scales_a_row_and_keeps_its_signs(calibration):
    data, calibrated = rows(200), model(calibration=calibration)
    before = model(calibration=CalibrationMap()).contributions(data).to_numpy()[:, :-1]
    after = calibrated.contributions(data).to_numpy()
    np.testing.assert_allclose(after.sum(axis=1), logit(calibrated.predict_proba(data)[:, 1]))
    factor = np.abs(after[:, :-1]).sum(axis=1) / np.abs(before).sum(axis=1)
    np.testing.assert_allclose(after[:, :-1], before * factor[:, None], atol=1e-12)
    at_the_start = calibration.mean_slope(1.0, np.array([1.0, 1.0001]))
    assert at_the_start[0] == pytest.approx(at_the_start[1], rel=1e-3)


@pytest.mark.parametrize(
    ("feature", "columns"),
    [
        ("card: rows in the last day", ["card"]),
        ("card: mean amount in the last 3 days", ["amount", "card"]),
    ],
)
def test_a_history_feature_is_shared_by_its_entity_and_its_column(feature, columns):
    saved, data, history = opened(WITH_HISTORY)
    index = [column.name for column in saved._model.schema.columns].index(feature)
    terms = AdditiveTerms((Curve(index, np.zeros(1), np.array([3.0]), 3.0),))
    changes = {"ensemble": Ensemble((BagModel(-4.0, (terms,)),)), "calibration": CalibrationMap()}
    one_term = rarecast.Model(Artifact(structs.replace(saved._model, **changes)))
    expected = dict.fromkeys(saved.features, 0) | dict.fromkeys(columns, 3 / len(columns))
    found = one_term.contributions(data, **history).row(0, named=True)
    assert found == pytest.approx(expected | {"baseline": -4})
    shouted = pl.read_csv(data).rename(str.upper)
    table = one_term.predict_table(shouted, reasons=len(columns), adverse=True, **history)
    assert table[f"reason_{len(columns)}_value"].to_list() == shouted["CARD"].to_list()
    with pytest.raises(ValueError, match="needs their earlier rows"):
        saved.contributions(data)


def test_threads_ranges_and_files_change_nothing(monkeypatch, tmp_path):
    data = rows(300)
    whole, reasons = model().contributions(data, n_jobs=1), {"reasons": 2, "adverse": True}
    table = model().predict_table(data, **reasons)
    monkeypatch.setattr("rarecast._scoring.scorer._TASK_ROWS", 70)
    assert_frame_equal(model().contributions(data, n_jobs=2), whole, check_exact=True)
    assert_frame_equal(model().contributions(data.clear()), whole.clear())
    assert_frame_equal(model().predict_table(data.clear(), **reasons), table.clear())
    model().predict_file(data, tmp_path / "out.parquet", **reasons)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), table, check_exact=True)


def test_any_column_may_have_a_contribution_whatever_its_name():
    x = np.random.default_rng(0).normal(size=(400, 2))
    data = pd.DataFrame(x, columns=["baseline", "^a.*$"])
    labelled = data.assign(y=x.sum(axis=1) + np.tile([-1, 1], 200) > 2)
    trained = rarecast.train(labelled, "y", learner="logistic", test_size=0, n_jobs=1)
    assert trained.contributions(data).columns == [*trained.features, "baseline_"]
    named = trained.predict_table(data, reasons=1, adverse=True)["reason_1"]
    assert set(named) == {*trained.features, None}


def test_what_cannot_be_given_is_explained():
    data = rows(5)
    with pytest.raises(ValueError, match="Give their number as reasons"):
        model().predict_table(data, adverse=True)
    with pytest.raises(ValueError, match="adverse is 3"):
        model().predict_table(data, adverse=3)
    with pytest.warns(rarecast.DataWarning, match="unseen-category"):
        model().contributions(data.with_columns(city=pl.lit("Paris")))
    foreign = with_foreign_learner().model_
    with pytest.raises(ValueError, match=r"Contributions come from .* another library's learner"):
        foreign.contributions(data)
