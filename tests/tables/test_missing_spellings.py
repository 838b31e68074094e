"""A spelling of missing means the same however a file writes or stores the value."""

import sqlite3
from datetime import date, time

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import read_table, scan_table

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")
CASES = {
    "9999-12-31": pl.Series([date(2024, 5, 1), date(2024, 9, 1), date(9999, 12, 31)]),
    "00:00:00": pl.Series([time(9, 30), time(17), time(0)]),
    "99.9": pl.Series([20.5, 31.25, 99.9], dtype=pl.Float32),
}


@pytest.mark.parametrize("spelling", CASES)
def test_a_typed_cell_is_missing_as_its_text_would_be(spelling, tmp_path):
    random = np.random.default_rng(0)
    which = random.integers(0, 3, 900)
    event = random.random(900) < np.array([0.03, 0.1, 0.4])[which]
    table = pl.DataFrame({"v": CASES[spelling][which], "x": random.normal(size=900), "y": event})
    table.write_csv(tmp_path / "t.csv")
    assert read_table(table, missing=spelling)["v"].is_null().to_list() == list(which == 2)

    source = scan_table(tmp_path / "t.csv", missing=spelling)
    model = rarecast.train(source, "y", learner="logistic")
    expected = model.predict_proba(tmp_path / "t.csv")[:, 1]
    assert expected[which == 2].mean() > 0.3
    assert model.predict_proba(table)[:, 1] == pytest.approx(expected)
    assert model.predict_proba(table[:9].to_dicts())[:, 1] == pytest.approx(expected[:9])

    model.export(tmp_path / "q.sql", dialect="sqlite")
    database = sqlite3.connect(":memory:")
    database.execute("create table input (v, x)")
    rows = table.select(pl.col("v").cast(float if spelling == "99.9" else str), "x").rows()
    database.executemany("insert into input values (?, ?)", rows)
    scored = pl.read_database((tmp_path / "q.sql").read_text(), database)
    database.close()
    assert scored["probability"].to_numpy() == pytest.approx(expected)


def test_a_code_is_missing_when_written_with_decimals(write):
    path = write("code,n\n1.0,1\n-999.0,2\n,3\n")
    read = read_table(path, missing="-999", types={"code": "category"})
    assert read["code"].is_null().to_list() == [False, True, True]


def test_minutes_and_seconds_are_no_time_of_day(write):
    assert read_table(write("lap\n16:26.2\n4:03.5\n"))["lap"].to_list() == [986.2, 243.5]
