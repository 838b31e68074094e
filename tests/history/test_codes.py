"""A code for a missing reading enters no history feature."""

import pickle

import numpy as np
import polars as pl

import rarecast
from tests.seams import scorer_of


def readings(code):
    """Return synthetic boilers that fail when their pressure is above their own usual one."""
    rng = np.random.default_rng(3)
    boiler, jump = np.tile(np.arange(40), 100), rng.normal(size=4000)
    pressure = rng.normal(500, 60, 40)[boiler] + 10 * jump
    return pl.DataFrame(
        {
            "day": np.arange(4000) // 40,
            "boiler": boiler,
            "pressure": np.where(rng.random(4000) < 0.05, code, pressure),
            "failed": 2 * jump + rng.logistic(size=4000) > 4,
        }
    ).fill_nan(None)


def test_a_code_scores_as_an_empty_cell_does():
    def trained(table):
        options = {"time": "day", "entities": "boiler", "ignore": "boiler", "learner": "logistic"}
        return pickle.loads(pickle.dumps(rarecast.train(table[:3200], "failed", **options)))

    coded, empty = readings(9999.0), readings(np.nan)
    model = trained(coded)
    expected = trained(empty).predict_proba(empty[3200:], history=empty[:3200])[:, 1]
    got = model.predict_proba(coded[3200:], history=coded[:3200])[:, 1]
    assert np.abs(got - expected).mean() < 0.1 * expected.std()

    index = scorer_of(model, coded[:3200]).running.replica.scorers[0].memory._entities
    row = coded.row(3200, named=True) | {"boiler": "0", "day": 80.0}
    of_code, of_none = (
        index.features_of_row(index.row(row | {"pressure": v})) for v in (9999.0, None)
    )
    np.testing.assert_array_equal(of_code, of_none)
