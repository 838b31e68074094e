"""Dates that are stored as counts: in statistical files, as Unix times and as serial numbers."""

from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import rarecast
from rarecast import DataError, read_table

MOMENT, DAY = datetime(2023, 8, 17, 14, 5, 9), date(2023, 8, 17)
SAS_SECONDS = (MOMENT - datetime(1960, 1, 1)).total_seconds()
SPSS_SECONDS = (MOMENT - datetime(1582, 10, 14)).total_seconds()
DAYS = SAS_SECONDS // 86_400
XPT, SAV, DTA = pyreadstat.write_xport, pyreadstat.write_sav, pyreadstat.write_dta
pytestmark = pytest.mark.usefixtures("few_resamples")


@pytest.mark.parametrize(
    ("write_file", "shown", "stored", "expected"),
    [
        *[(XPT, f, DAYS, DAY) for f in ("DATE9.", "YYMMDDN8.", "MONYY7.", "WORDDATE.", "E8601DA.")],
        *[(XPT, f, SAS_SECONDS, MOMENT) for f in ("DATETIME22.3", "DTMONYY7.", "E8601DN.")],
        (XPT, "TIME8.", 3661, time(1, 1, 1)),
        (XPT, "TIME10.", 100_000, timedelta(seconds=100_000)),
        (XPT, "TOD8.", SAS_SECONDS, MOMENT),
        (XPT, "COMMA9.", DAYS, DAYS),
        *[(SAV, f, SPSS_SECONDS, DAY) for f in ("ADATE10", "QYR8", "MOYR8", "SDATE10")],
        (SAV, "DATETIME20", SPSS_SECONDS, MOMENT),
        (SAV, "DTIME11", 7200, timedelta(hours=2)),
        (SAV, "TIME8", -60, timedelta(minutes=-1)),
        *[(DTA, f, DAYS, DAY) for f in ("%td", "%-tdCCYY-NN-DD", "%dD_m_Y")],
        (DTA, "%tcDDmonCCYY_HH:MM", SAS_SECONDS * 1000, MOMENT),
        (DTA, "%tm", 763, date(2023, 8, 1)),
        (DTA, "%tm", -1, date(1959, 12, 1)),
        (DTA, "%tq", 254, date(2023, 7, 1)),
        (DTA, "%tw", 3277, date(2023, 1, 8)),
        (DTA, "%ty", 2023, 2023),
    ],
)
def test_a_display_format_says_what_a_number_counts(tmp_path, write_file, shown, stored, expected):
    frame = pd.DataFrame({"at": [float(stored), np.nan], "n": [1.0, 2.0]})
    write_file(frame, tmp_path / "t", variable_format={"at": shown})
    assert read_table(tmp_path / "t")["at"].to_list() == [expected, None]


@pytest.mark.parametrize("encoding", ["euc_kr", "Shift_JIS", "mac_roman", "latin1", "iso2022_jp"])
def test_any_of_pythons_names_for_an_encoding_is_understood(tmp_path, encoding):
    XPT(pd.DataFrame({"site": ["north"]}), tmp_path / "t.xpt")
    assert read_table(tmp_path / "t.xpt", encoding=encoding)["site"].to_list() == ["north"]


def test_text_in_another_encoding_is_not_called_damage(tmp_path):
    XPT(pd.DataFrame({"site": ["K~ln"]}), path := tmp_path / "t.xpt")
    path.write_bytes(path.read_bytes().replace(b"K~ln", b"K\xf6ln"))
    with pytest.raises(DataError, match=r"another encoding.*--encoding"):
        read_table(path)
    assert read_table(path, encoding="cp1252")["site"].to_list() == ["Köln"]


def test_compressed_and_portable_spss_files_are_parts_of_a_table(tmp_path):
    SAV(pd.DataFrame({"AGE": [31.0]}), tmp_path / "1.zsav", compress=True)
    pyreadstat.write_por(pd.DataFrame({"AGE": [47.0]}), tmp_path / "2.por")
    assert read_table(tmp_path)["AGE"].to_list() == [31, 47]


def test_times_that_pass_a_day_in_one_file_only_are_durations_in_all(tmp_path):
    for name, seconds in (("1.sav", 3600.0), ("2.sav", 100_000.0)):
        SAV(pd.DataFrame({"wait": [seconds]}), tmp_path / name, variable_format={"wait": "TIME8"})
    assert read_table(tmp_path)["wait"].to_list() == [3600, 100_000]


def test_statas_floats_are_the_categories_that_they_show(tmp_path):
    pd.DataFrame({"code": np.float32([272.4, 250.1])}).to_stata(tmp_path / "t.dta")
    found = read_table(tmp_path / "t.dta", types={"code": "category"})["code"]
    assert found.to_list() == ["272.4", "250.1"]


def test_a_stated_code_for_missing_is_no_date(tmp_path):
    frame = pd.DataFrame({"born": [SPSS_SECONDS, -9.0]})
    SAV(frame, tmp_path / "t.sav", variable_format={"born": "DATE11"})
    assert read_table(tmp_path / "t.sav", missing=-9)["born"].to_list() == [DAY, None]


def test_a_transport_file_of_two_data_sets_is_refused(tmp_path):
    XPT(pd.DataFrame({"AGE": [31.0, 47.0]}), path := tmp_path / "t.xpt", file_format_version=5)
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(DataError, match="several data sets"):
        read_table(path)


def test_value_labels_must_keep_their_codes(tmp_path):
    table = calls().to_pandas().drop(columns="at")
    table["plan"] = pd.Categorical(np.where(table["y"] | (table["size"] < 0.3), "plus", "basic"))
    table.to_stata(old := tmp_path / "old.dta")
    table.assign(plan=pd.Categorical(["plus"] * len(table))).to_stata(new := tmp_path / "new.dta")
    rarecast.train(old, "y", learner="logistic", n_jobs=1).save(tmp_path / "m")
    model = rarecast.load(tmp_path / "m")
    assert len(model.predict_proba(old)) == len(table)
    renamed = table.assign(plan=table["plan"].cat.rename_categories(["basic", "trial"]))
    renamed.to_stata(third := tmp_path / "third.dta")
    for call, data in (
        (model.predict_proba, new),
        (read_table, [old, new]),
        (model.predict, third),
    ):
        with pytest.raises(DataError, match="other codes") as caught:
            call(data)
        assert caught.value.code == "category-codes-unknown"


AT = pl.col("at")
COUNTS = {
    **{unit: AT.dt.epoch(unit) for unit in ("s", "ms", "us", "ns")},
    "serial": AT.dt.epoch("s") / 86_400 + 25_569,
}


def calls(rows=1500):
    random = np.random.default_rng(0)
    at = pl.Series([MOMENT + timedelta(minutes=47 * row) for row in range(rows)])
    chance = np.where(at.dt.hour() < 6, 0.3, 0.03)
    return pl.DataFrame({"at": at, "size": random.random(rows), "y": random.random(rows) < chance})


@pytest.mark.parametrize("unit", COUNTS)
def test_counts_are_dates_where_types_says_so(tmp_path, unit):
    counted = calls(50).with_columns(COUNTS[unit])
    counted.write_csv(tmp_path / "t.csv", separator=";", decimal_comma=True)
    for data in (counted, tmp_path / "t.csv"):
        assert read_table(data, types={"at": "date"})["at"].equals(calls(50)["at"])
    assert read_table(counted)["at"].dtype.is_numeric()


@pytest.mark.parametrize("unit", COUNTS)
def test_a_model_remembers_what_its_dates_count(tmp_path, unit):
    dated, options = calls(), {"time": "at", "learner": "logistic", "n_jobs": 1}
    counted = dated.with_columns(COUNTS[unit])
    expected = rarecast.train(dated, "y", **options).predict_proba(dated)
    rarecast.train(counted, "y", types={"at": "date"}, **options).save(tmp_path / "m")
    model = rarecast.load(tmp_path / "m")
    for rows in (counted, dated, counted[:5].to_dicts(), counted.row(0, named=True)):
        found = model.predict_proba(rows)
        np.testing.assert_array_equal(found, expected[: len(found)])
    other = dated.with_columns(COUNTS["ms" if unit == "s" else "s"])
    for rows in (other, other.row(0, named=True)):
        with pytest.raises(DataError, match="cannot be read"):
            model.predict_proba(rows)


def test_a_unix_time_that_a_spreadsheet_has_rounded_is_refused():
    with pytest.raises(DataError, match=r"1\.70001E\+12"):
        read_table({"at": ["1.70001E+12", "1.70002E+12"]}, types={"at": "date"})


def test_twelve_digits_spell_a_minute(write):
    expected = [datetime(2024, 1, 1, 10, 30), datetime(2024, 1, 2)]
    for data in ({"at": [202401011030, 202401020000]}, write("at\n202401011030\n20240102T0000\n")):
        assert read_table(data, types={"at": "date"})["at"].to_list() == expected


@pytest.mark.parametrize(("unit", "count"), [("s", 50_000_101), ("ms", 202_401_011_030)])
def test_a_unix_time_of_the_1970s_may_look_like_a_spelt_date(unit, count):
    counts = pl.Series("at", [*calls(9).select(COUNTS[unit])["at"], count])
    found = read_table(counts.to_frame(), types={"at": "date"})["at"]
    assert found.dt.epoch(unit).equals(counts)


def test_unix_dates_of_birth_may_be_near_1970():
    born = pl.Series(
        "at", [date(1969, 12, 9), date(1970, 1, 2), *[date(1985, 3, k) for k in (1, 2, 3)]]
    )
    for unit in ("s", "ms"):
        assert read_table({"at": born.dt.epoch(unit)}, types={"at": "date"})["at"].equals(born)


@pytest.mark.parametrize("number", [2024, 2024001, 2024010110, 2401311030])
def test_a_year_or_a_spelt_hour_is_no_count(number):
    with pytest.raises(DataError, match="among dates"):
        read_table({"at": [0, number, number + 1]}, types={"at": "date"})


@pytest.mark.parametrize("given", ["3M", "2MS", "1Y6M"])
def test_a_capital_m_is_refused_wherever_a_duration_is_given(given):
    with pytest.raises(rarecast.UsageError, match="months or minutes"):
        rarecast.train(calls(), "y", time="at", label_delay=given)
    with pytest.raises(rarecast.UsageError, match="months or minutes"):
        rarecast.backtest(calls(), "y", time="at", every=given)
    with pytest.raises(rarecast.UsageError, match="months or minutes"):
        rarecast.train(calls(), "y", time="at", threshold="top=5,per=1M")


@pytest.mark.parametrize(("unit", "zone"), [("serial", None), ("s", "UTC"), ("ms", "Asia/Tokyo")])
def test_a_model_of_real_dates_takes_counts_where_types_says_so(unit, zone):
    dated = calls().with_columns(AT.dt.replace_time_zone(zone))
    model = rarecast.train(dated, "y", learner="logistic", n_jobs=1)
    counted = rarecast.scan_table(dated.with_columns(COUNTS[unit]), types={"at": "date"})
    np.testing.assert_array_equal(model.predict_proba(counted), model.predict_proba(dated))
    for rows in (numbers := dated.with_columns(COUNTS[unit]), numbers.row(0, named=True)):
        with pytest.raises(DataError, match="--types at=date"):
            model.predict_proba(rows)
    for cell in ("soon", [1]):
        with pytest.raises(DataError) as caught:
            model.predict_proba({"at": cell, "size": 0.5})
        assert "at=date" not in str(caught.value)
