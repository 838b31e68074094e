"""SQL matches a category that is not stored as text, or the export is refused."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

import rarecast


def trained(values):
    random = np.random.default_rng(0)
    codes, x = random.integers(0, len(values), 2000), random.normal(size=2000)
    y = (x + 2 * (codes == 1) - 3.5 + random.logistic(size=2000) > 0).astype(int)
    frame = pd.DataFrame({"x": x, "c": pd.Series(values)[codes].to_numpy(), "y": y})
    return frame, rarecast.train(frame, "y", learner="logistic", types={"c": "category"})


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"]),
        [4111111111111112, 4111111111111111, 5e17, 2.5, np.nan],
        [False, True],
    ],
)
def test_sql_agrees(values, tmp_path):
    frame, model = trained(values)
    expected, path = model.predict_proba(frame)[:, 1], tmp_path / "model.sql"
    model.export(path, table="frame")
    assert np.allclose(duckdb.sql(path.read_text()).df()["probability"], expected, atol=1e-12)
    model.export(path, table="frame", dialect="sqlite")
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("frame", database, index=False)
        scored = pd.read_sql(path.read_text(), database)
    assert np.allclose(scored["probability"], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("values", "dialect"),
    [
        (pd.to_datetime(["2024-01-01 10:00", "2024-02-01 10:00"]), "duckdb"),
        ([0.5, 1 / 3], "sqlite"),
        ([0.5, 1e-5], "sqlite"),
    ],
)
def test_sql_refuses_values_that_it_may_not_match(values, dialect, tmp_path):
    with pytest.raises(ValueError, match='the categories of "c" are'):
        trained(values)[1].export(tmp_path / "model.sql", dialect=dialect)
