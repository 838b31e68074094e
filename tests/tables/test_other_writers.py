"""Values as other programs write them are read rightly, or refused with their cause."""

import json
from datetime import datetime, time, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import rarecast
from rarecast import DataError, read_table

DAYS = [datetime(2024, 1, 1) + timedelta(days=7 * n) for n in range(40)]
SPANS = [timedelta(seconds=s) for s in (0, 1.5, 93_784, 86_400, -3_600.25, 0.000001)]


@pytest.fixture(scope="module")
def cases():
    random = np.random.default_rng(0)
    amount = random.gamma(2, 400, 1500).round(2)
    return pd.DataFrame(
        {
            "amount": amount,
            "flag": random.random(1500) < 0.3,
            "wait": pd.to_timedelta(random.integers(0, 300_000, 1500), unit="s"),
            "y": (amount / 400 - 5 + random.logistic(size=1500) > 0).astype(int),
        }
    )


@pytest.fixture(scope="module")
def model(cases):
    return rarecast.train(cases, "y", learner="logistic")


@pytest.mark.parametrize("keep", [[], ["amount"]])
def test_json_numbers_keep_their_value_under_a_model_of_decimal_commas(cases, tmp_path, keep):
    german = [f"{value:,.2f}".translate(str.maketrans(",.", ".,")) for value in cases["amount"]]
    model = rarecast.train({"amount": german, "y": cases["y"]}, "y", learner="logistic")
    rows = [{"amount": 1.875}, {"amount": 2.125}, {"amount": 950}]
    (path := tmp_path / "rows.json").write_text(json.dumps(rows))
    scored = model.predict_table(path, keep=keep)
    assert scored["probability"].equals(model.predict_table(rows)["probability"])
    assert not keep or scored["amount"].to_list() == ["1.875", "2.125", "950"]


@pytest.mark.parametrize("written", ["%d/%m/%Y", "%m/%d/%Y"])
def test_half_converted_dates_are_refused(tmp_path, written):
    cells = [datetime(2024, d.day, d.month) if d.day <= 12 else d.strftime(written) for d in DAYS]
    frame = pd.DataFrame({"when": cells, "n": range(40)})
    frame.to_excel(path := tmp_path / "dates.xlsx", index=False)
    for data in (path, frame):
        with pytest.raises(DataError, match=r'"when".*day and month swapped'):
            read_table(data)


def test_a_few_typed_dates_among_date_cells_are_read(tmp_path):
    cells = [*DAYS, "31/12/2024"]
    pd.DataFrame({"when": cells}).to_excel(path := tmp_path / "dates.xlsx", index=False)
    assert read_table(path)["when"].to_list()[:-1] == [day.date() for day in DAYS]


@pytest.mark.parametrize(
    "written", ["%y%m%d103000", "22%m%d1030", "%d%m%y103000", "%d%m%Y1030", "%y%m%d103000123"]
)
def test_the_digits_of_a_date_are_no_unix_time(written):
    with pytest.raises(DataError, match="could be a Unix time"):
        read_table(
            {"when": [int(d.strftime(written)) for d in DAYS if d.day > 9]}, types={"when": "date"}
        )


def test_unix_times_that_start_like_a_date_are_read():
    seconds = list(range(1_704_100_000, 1_704_100_200))
    assert read_table({"when": seconds}, types={"when": "date"})["when"][0].year == 2024


@pytest.mark.parametrize("first", ["n;when\n1;31.01.2024\n", "n;when\n1;31/01/2024\n"])
def test_a_part_does_not_settle_the_dates_of_one_written_otherwise(tmp_path, first):
    (tmp_path / "a.csv").write_text(first)
    (tmp_path / "b.csv").write_text("n,when\n2,09/02/2024\n")
    with pytest.raises(DataError, match=r"b\.csv, line 2.*ambiguous"):
        read_table(tmp_path)
    (tmp_path / "a.csv").write_text("n,when\n1,31/01/2024\n")
    assert read_table(tmp_path)["when"][1].month == 2


def test_iso_durations_are_seconds(tmp_path):
    pl.DataFrame({"wait": SPANS}).write_ndjson(tmp_path / "a.jsonl")
    pd.DataFrame({"wait": SPANS}).to_json(tmp_path / "b.json", orient="records", date_format="iso")
    for name in ("a.jsonl", "b.json"):
        assert read_table(tmp_path / name)["wait"].to_list() == [s.total_seconds() for s in SPANS]


@pytest.mark.parametrize("cells", [["P7D", "P7D", "P1M"], ["PT", "P", "PT"]])
def test_codes_that_look_like_iso_durations_are_categories(cells):
    assert read_table({"plan": cells})["plan"].to_list() == cells


def test_predict_reads_its_own_output(cases, model, tmp_path):
    model.predict_file(cases, path := tmp_path / "own.csv", keep=list(cases))
    assert np.array_equal(model.predict_proba(path), model.predict_proba(cases))


def test_a_german_spreadsheets_booleans_are_read(cases, model):
    german = cases.assign(flag=cases["flag"].map({True: "WAHR", False: "FALSCH"}))
    assert np.array_equal(model.predict_proba(german), model.predict_proba(cases))


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_a_side_note_is_no_feature(cases, tmp_path, suffix):
    frame = cases[["amount", "y"]].assign(gap=None, note=None)
    frame.loc[1, "note"] = "check this"
    write = frame.to_excel if suffix == "xlsx" else frame.to_csv
    write(path := tmp_path / f"noted.{suffix}", index=False, header=["amount", "y", "", ""])
    assert list(rarecast.train(path, "y", learner="logistic").features) == ["amount"]


@pytest.mark.parametrize("early", [datetime(1753, 1, 1), datetime(1899, 12, 30)])
def test_a_date_cell_before_1900_is_named(tmp_path, early):
    pd.DataFrame({"when": [*DAYS, early]}).to_excel(path := tmp_path / "old.xlsx", index=False)
    with pytest.raises(DataError, match=r"row 42.*date before 1900"):
        read_table(path)
    assert read_table(path, missing="date before 1900")["when"].null_count() == 1


def test_a_repeated_header_in_a_frame_is_named(cases, tmp_path):
    (path := tmp_path / "joined.csv").write_text(2 * cases[["amount", "y"]].to_csv(index=False))
    with pytest.raises(DataError, match=r"row 1501.*repeated header"):
        rarecast.train(pd.read_csv(path), "y")


@pytest.mark.parametrize("marks", [".,", ",."])
def test_a_category_of_numbers_matches_under_either_decimal_mark(marks, tmp_path):
    random = np.random.default_rng(0)
    grade = random.integers(1, 4, 900)
    y = random.random(900) < grade**2 / 30
    trained, scored = ([f"1{mark}{n}" for n in grade] for mark in marks)
    data = {"grade": trained, "y": y}
    model = rarecast.train(data, "y", types={"grade": "category"}, learner="logistic", n_jobs=1)
    expected = model.predict_proba({"grade": trained})
    np.testing.assert_array_equal(model.predict_proba({"grade": scored}), expected)
    np.testing.assert_allclose(model.predict_proba([{"grade": scored[0]}]), expected[:1])
    model.export(tmp_path / "m.sql", dialect="duckdb", table="cases")
    with duckdb.connect() as database:
        database.register("cases", pl.DataFrame({"grade": scored}))
        found = database.sql((tmp_path / "m.sql").read_text("utf-8")).fetchnumpy()["probability"]
    np.testing.assert_allclose(found, expected[:, 1])


def test_a_stata_clock_is_a_time_of_day(tmp_path):
    times = [time(7, 45), time(23, 1, 2)]
    pyreadstat.write_dta(pd.DataFrame({"at": times}), tmp_path / "t.dta")
    assert read_table(tmp_path / "t.dta")["at"].to_list() == times
    shown = {"stay": "%tcHH:MM", "seen": "%tcHH:MM"}
    frame = pd.DataFrame({"stay": [30 * 3600e3], "seen": [2_019_722_400e3]})
    pyreadstat.write_dta(frame, tmp_path / "t.dta", variable_format=shown)
    assert read_table(tmp_path / "t.dta").rows() == [
        (timedelta(hours=30), datetime(2024, 1, 1, 10))
    ]


@pytest.mark.parametrize(
    ("top", "row"),
    [
        (" id | city\n----+------\n", "  {} | Bonn\n"),
        ("+----+------+\n| id | city |\n+----+------+\n", "|  {} | Bonn |\n"),
        ("| id | city |\n| ---: | --- |\n", "| {} | Bonn |\n"),
        (" id │ city\n────┼──────\n", "  {} │ Bonn\n"),
    ],
    ids=["psql", "mysql", "Markdown", "psql in Unicode"],
)
def test_a_table_that_is_drawn_with_rules_is_named(read, top, row):
    with pytest.raises(DataError, match=r"drawn with rules.*psql --csv"):
        read(top + "".join(map(row.format, range(9))) + "(9 rows)\n")
