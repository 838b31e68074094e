"""The pickles of the release that added format 2, made from synthetic rows. Never replace them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import rarecast
from tests.promises.foreign import foreign

HERE = Path(__file__).with_name("format_2")
EXPECTED = json.loads((HERE / "pickles.json").read_text(encoding="utf-8"))
pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


def unpickled(name):
    return pickle.loads((HERE / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ["model", "classifier", foreign("foreign")])
def test_a_model_or_estimator_gives_what_it_gave(name):
    rows = rarecast.read_table(HERE / "loans.csv").select("late", "income", "region")
    probability = unpickled(name).predict_proba(rows)[:, 1]
    np.testing.assert_allclose(probability, EXPECTED[name], rtol=1e-10)


@pytest.mark.parametrize("name", ["backtest", "monitoring", "challenger"])
def test_a_report_says_what_it_said(name):
    report = unpickled(name)
    results = report.to_dict()
    assert {key: results[key] for key in EXPECTED[name]} == EXPECTED[name]
    assert str(report)


def test_a_calibrator_gives_what_it_gave():
    calibrated = unpickled("calibrator").predict(np.linspace(0.01, 0.99, 9))
    np.testing.assert_allclose(calibrated, EXPECTED["calibrator"], rtol=1e-10)


def test_a_splitter_keeps_its_settings():
    assert repr(unpickled("folds")) == EXPECTED["folds"]
