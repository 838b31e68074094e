"""Dates that only their column explains: digits such as 12302024, and months such as Aug-24."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, read_table, scan_table
from rarecast._core.runner import Threads
from rarecast._roles.times import infer_time
from rarecast._tables.parsing.dates import read_date
from rarecast._tables.parsing.zones import written_offset

DAYS = pl.Series("at", [date(2022, 1, 1) + timedelta(n) for n in range(1096)])
AS_DATE = {"types": {"at": "date"}}
FORMS = ["%m%d%Y", "%d%m%Y", "%m%d%y", "%d%m%y", "%y%m%d", "%m%Y"]
pytestmark = pytest.mark.usefixtures("few_resamples")


def time_of(cells, **options):
    return infer_time(scan_table({"at": cells}, **options), "at", None, Threads())


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float64])
@pytest.mark.parametrize("form", FORMS)
def test_digits_are_read_in_the_one_order_that_fits(streamed, form, dtype):
    cells = DAYS.dt.strftime(form).cast(dtype)
    expected = DAYS if "%d" in form else DAYS.dt.month_start()
    assert read_table({"at": cells}, **AS_DATE)["at"].equals(expected)
    assert streamed({"at": cells}, [time_of(cells)])["at"].dt.date().equals(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cells", [[1022024, 1032024, 2032024], ["010224", "010324", "020324"]])
def test_an_open_order_needs_date_order(cells):
    for read in (lambda: read_table({"at": cells}, **AS_DATE), lambda: time_of(cells)):
        with pytest.raises(DataError, match=r"could be ddmmyy.* or mmddyy.*date_order"):
            read()
    for order, first in (("dmy", date(2024, 2, 1)), ("mdy", date(2024, 1, 2))):
        assert read_table({"at": cells}, date_order=order, **AS_DATE)["at"][0] == first


def test_digits_that_no_order_fits_are_refused():
    with pytest.raises(DataError, match="no order of day, month and year"):
        time_of(DAYS.dt.strftime("%-m%-d%Y").cast(pl.Int64))
    with pytest.raises(DataError, match="no order of day, month and year"):
        time_of(DAYS.dt.strftime("%m%d%Y"), date_order="dmy")
    with pytest.raises(DataError, match="yyddd"):
        read_table({"at": DAYS.dt.strftime("%y%j")}, **AS_DATE)


@pytest.mark.parametrize(
    "cells",
    [
        *(range(n, n + 30) for n in (1, 10_101, 12_001, 41_990, 120_101, 10_102_000)),
        *(range(40_100, 43_200, step) for step in (1, 7, 91)),
        range(100_000, 140_000),
        [year * 100 + week for year in (2019, 2020) for week in range(1, 53)],
        [year * 10 + quarter for year in range(2015, 2025) for quarter in range(1, 5)],
        [year * 10_001 + 1 for year in range(2015, 2025)],
        DAYS.dt.strftime("%y%j").cast(pl.Int64),
    ],
)
def test_counters_stay_numbers(cells):
    assert time_of(list(cells)).kind == "number"


@pytest.mark.parametrize("serials", [range(40_100, 43_200), range(42_001, 42_025), [45_292]])
def test_serial_numbers_may_look_like_digits(serials):
    found = read_table({"at": list(serials)}, **AS_DATE)["at"]
    assert found.to_list() == [date(1899, 12, 30) + timedelta(n) for n in serials]


def test_a_lone_number_may_be_either():
    with pytest.raises(DataError, match=r"mmddyy or .* a serial number"):
        read_table({"at": [42_015]}, **AS_DATE)


def test_births_in_six_digits_are_in_the_past():
    born = pl.Series("at", [date(1940, 1, 1) + timedelta(97 * n) for n in range(220)])
    assert read_table({"at": born.dt.strftime("%d%m%y")}, **AS_DATE)["at"].equals(born)


def test_a_model_remembers_the_layout(tmp_path):
    random = np.random.default_rng(0)
    event = random.random(len(DAYS)) < np.where(DAYS.dt.weekday() > 5, 0.4, 0.05)
    dated = pl.DataFrame({"at": DAYS, "size": random.random(len(DAYS)), "y": event})
    digits = dated.with_columns(DAYS.dt.strftime("%m%d%y").cast(pl.Int64))
    options = {"time": "at", "learner": "logistic", "n_jobs": 1}
    plain = rarecast.train(dated, "y", **options)
    expected = plain.predict_proba(dated)
    np.testing.assert_array_equal(plain.predict_proba(scan_table(digits, **AS_DATE)), expected)
    rarecast.train(digits, "y", **options).save(tmp_path / "m")
    model = rarecast.load(tmp_path / "m")
    for rows in (digits, dated, digits[:5].to_dicts(), digits.row(0, named=True)):
        found = model.predict_proba(rows)
        np.testing.assert_array_equal(found, expected[: len(found)])


def test_a_month_has_its_year_only_if_that_is_no_day():
    months = DAYS.dt.month_start()
    assert read_table({"at": months.dt.strftime("%b-%y")}, **AS_DATE)["at"].equals(months)
    found = read_table({"at": ["Aug-99", "Aug-24"]}, **AS_DATE)["at"]
    assert found.to_list() == [date(1999, 8, 1), date(2024, 8, 1)]
    for cells in (["Aug-24", "Sep-24"], DAYS.dt.strftime("%b-%d")[:365]):
        with pytest.raises(DataError, match="a month and its day"):
            read_table({"at": cells}, **AS_DATE)


@pytest.mark.parametrize(
    ("text", "offset"),
    [
        ("2024/08/18 10:29:00 AM GMT+1", 1),
        ("2024/08/18 10:29 UTC-7", -7),
        ("2024/08/18 10:29 GMT+5:30", 5.5),
        ("18.08.2024 10.29 +02:00", 2),
        ("18.08.2024 10.29", None),
        ("18.8.2024, 10.29", None),
        ("Sun 18.08.2024-10.29.00", None),
    ],
)
def test_an_offset_may_have_one_digit_and_a_clock_a_dot(text, offset):
    expected = datetime(2024, 8, 18, 10, 29, tzinfo=UTC) - timedelta(hours=offset or 0)
    found = read_table({"at": [text]}, **AS_DATE)["at"].dt.epoch("us")[0]
    assert found == read_date(text, "dmy") == expected.timestamp() * 1e6
    np.testing.assert_equal(written_offset(text), np.nan if offset is None else offset * 3600e6)
