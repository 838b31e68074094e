"""Durations in text, in a workbook's clock formats and in Parquet."""

from datetime import date, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import rarecast
from rarecast import DataError, read_table

QUICK = {"learner": "logistic", "n_jobs": 1}


def clock(span):
    seconds = int(abs(span).total_seconds())
    return f"{'-' * (span.days < 0)}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


@pytest.fixture(scope="module")
def waits():
    random = np.random.default_rng(0)
    minutes = np.append(random.integers(-300, 3000, 799), 1440)
    late = random.logistic(size=800) + minutes / 700 > 4.5
    return pd.DataFrame({"wait": pd.to_timedelta(minutes, "min"), "y": late})


@pytest.mark.parametrize("spell", [str, clock, lambda span: str(span.to_pytimedelta())])
def test_durations_in_a_csv_file_give_the_typed_result(tmp_path, waits, spell):
    written = waits.assign(wait=waits["wait"].map(spell))
    written.to_csv(path := tmp_path / "t.csv", index=False)
    typed = rarecast.train(waits, "y", **QUICK)
    rarecast.train(path, "y", **QUICK).save(tmp_path / "m")
    expected = typed.predict_proba(waits)
    for model in (typed, rarecast.load(tmp_path / "m")):
        for rows in (path, waits, written[:3].to_dict("records")):
            found = model.predict_proba(rows)
            np.testing.assert_allclose(found, expected[: len(found)])


def test_durations_keep_their_fractions_and_whole_days():
    cells = ["1 day", "00:00:01.5", "-1 days -02:00:00", "26:00:00"]
    assert read_table({"x": cells})["x"].to_list() == [86_400, 1.5, -93_600, 93_600]
    assert read_table({"x": ["0:00:01.5"]}, types={"x": "number"})["x"].to_list() == [1.5]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.02:03:04", "02:03:04.5000000", "-1.02:03:04", "-02:03:04"],
        ["1.02:03:04", "0.02:03:04.5", "-1.02:03:04", "-0.02:03:04"],
        ["+01 02:03:04.000000", "+00 02:03:04.500000", "-01 02:03:04.000000", "-00 02:03:04"],
        ["+000000001 02:03:04", "+0 02:03:04.5", "-000000001 02:03:04", "-0 02:03:04.000"],
        ["1 02:03:04", "02:03:04.500000", "-2 21:56:56", "-1 21:56:56"],
        [
            f"INTERVAL '{span}' DAY TO SECOND"
            for span in ("1 02:03:04", "0 02:03:04.5", "-1 02:03:04", "-0 02:03:04")
        ],
    ],
    ids=[".NET", "Power Query", "Oracle", "Oracle's other widths", "Django", "Spark"],
)
def test_days_before_a_clock_need_no_word(cells):
    assert read_table({"x": cells})["x"].to_list() == [93_784, 7384.5, -93_784, -7384]


def test_a_sign_that_may_be_the_days_or_the_whole_durations_is_refused():
    assert read_table({"x": ["-10 12:00:00.000000"]})["x"].to_list() == [-10.5 * 86_400]
    with pytest.raises(DataError, match="-10 12:00:00"):
        read_table({"x": ["1 02:03:04", "-10 12:00:00"]})


def test_a_model_of_plain_numbers_takes_no_durations(waits):
    model = rarecast.train(waits.assign(wait=waits["wait"].dt.total_seconds()), "y", **QUICK)
    with pytest.raises(DataError, match="cannot be read"):
        model.predict_proba({"wait": ["26:03:00"]})


def test_durations_of_two_fields_are_refused():
    with pytest.raises(DataError, match="hours and minutes, or minutes and seconds"):
        read_table({"x": [f"{n}:03" for n in range(90)]})


def sheet(path, days, shown):
    with xlsxwriter.Workbook(path) as book:
        cells = book.add_worksheet()
        cells.write_column(0, 1, ["stay", *days], book.add_format({"num_format": shown}))
    return read_table(path)["stay"].to_list()


@pytest.mark.parametrize("days", [[1, 1], [1, 45_000], [1, 1500]])
def test_dates_of_1900_stay_dates(tmp_path, days):
    assert sheet(tmp_path / "t.xlsx", days, "yyyy-mm-dd")[0] == date(1900, 1, 1)


def test_parquets_intervals_are_durations_unless_they_count_months(tmp_path):
    path = tmp_path / "t.parquet"
    duckdb.sql("select unnest([interval '1 day 2 hours', null]) stay").to_parquet(str(path))
    assert read_table(path)["stay"].to_list() == [timedelta(hours=26), None]
    duckdb.sql("select interval 1 month stay").to_parquet(str(path))
    with pytest.raises(DataError, match=r'"stay".*count months'):
        read_table(path)
