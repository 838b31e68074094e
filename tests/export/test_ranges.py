"""Exports of numbers that are no readings: new codes, impossible values and stray zeros."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import rarecast

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    age, fever = random.uniform(20, 70, 3000), random.uniform(36, 41, 3000)
    ill = random.random(3000) < expit((age - 45) / 15 + (fever - 38) - 3)
    table = pl.DataFrame({"age": age, "fever": fever, "ill": ill})
    return rarecast.train(table, "ill", learner="logistic", n_jobs=1)


def test_a_number_that_is_no_reading_is_treated_as_in_the_library(engine, model):
    scored = [(50, 38), (0, 38), (50, 0), (None, 38), (101.5, 38), (50, np.inf)]
    unscored = [(9999, 38), (999.9, 38), (-1, 38), (50, 100.4), (50, 3.8)]
    unscored += [(255, 38), (-32768, 38), (2147483647, 38), (99999.99, 38), (3.4028235e38, 38)]
    rows = pl.DataFrame(scored + unscored, {"age": float, "fever": float}, orient="row")
    is_null = model.predict_table(rows)["probability"].is_null()
    assert is_null.to_list() == [False] * len(scored) + [True] * len(unscored)
    replace(engine, checks_ranges=True).check(model, rows)
    assert replace(engine, checks_ranges=True).scores(model, rows[:0]).is_empty()


def test_allow_takes_every_number_as_it_is(engine, model):
    engine.check(model, pl.DataFrame({"age": [9999.0, 0.0], "fever": [38.0, 100.4]}))
