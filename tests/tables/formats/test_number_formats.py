"""A workbook's numbers keep their meaning, whichever format shows them."""

from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from rarecast import DataError, read_table, scan_table
from tests.tables.workbooks import write_xls, write_xlsb, write_xlsx

WRITERS = {"xlsx": write_xlsx, "xls": write_xls, "xlsb": write_xlsb}
SEEN = datetime(2024, 1, 31, 6)


@pytest.fixture(params=WRITERS)
def shown_as(request, tmp_path):
    """Return a function that reads numbers which were saved in a format, beside some dates."""

    def read(numbers, shown, **options):
        rows = [[], ["x", "seen"], *([number, SEEN] for number in numbers)]
        WRITERS[request.param](tmp_path / "t", rows, shown=shown, **options)
        table = read_table(tmp_path / "t")
        assert set(table["seen"]) == {SEEN}
        return table["x"].to_list()

    return read


@pytest.mark.parametrize(
    "shown",
    [
        *("#,##0.00 CHF", "USD 0.00;[Red]-USD 0.00", "0.0 m", "0 days", "0.0 km/h ±"),
        *("0.0 mass", "Mass: 0", "?.? m", "0.0 [m]", "Standard"),
    ],
)
def test_a_unit_without_quotes_makes_no_date(shown_as, shown):
    amounts = [0.5, 60.25, -3.25, 1234.56789012, 45_000.12, 5e6]
    assert shown_as(amounts, shown) == amounts


@pytest.mark.parametrize("shown", ["h:mm", "h:00", "mm:ss.0", "[s].0", 'd "d" h:mm', 'd "days"'])
@pytest.mark.parametrize(
    "days", [[1.25, 1.5], [1, 2.5], [-1.5, -0.25, 0.5], [0.5, 59.5, 60.5, 61.5, 2500]]
)
def test_durations_in_a_clocks_format(shown_as, shown, days):
    assert shown_as(days, shown) == [timedelta(days=each) for each in days]


def test_durations_in_the_1904_system_and_under_a_built_in_format(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = datetime(1904, 1, 1)
    for row, cell in enumerate(["stay", 1.25, 1.5], 1):
        book.active.cell(row, 1, cell).number_format = "h:mm"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["stay"].dt.total_hours().to_list() == [30, 36]


def test_times_and_dates_in_a_clocks_format_stay_so(shown_as):
    assert shown_as([0, 0.25], "h:mm") == [time(0), time(6)]
    assert shown_as([45_322.25], "h:mm") == [SEEN]
    assert shown_as([45_322.25], "yyyy-mm-dd hh:00") == [SEEN]


@pytest.mark.parametrize("shown", ["yyyy-mm-dd", "m/d/y", "d-mmm"])
def test_early_dates_are_no_durations(shown_as, shown):
    assert shown_as([367, 732], shown) == [date(1901, 1, 1), date(1902, 1, 1)]


@pytest.mark.parametrize("shown", ["[h]:mm", "h:mm"])
def test_a_text_cell_among_durations_leaves_them_their_unit(shown_as, tmp_path, shown):
    assert shown_as([1.25, -0.25, 0.5, "26:00:00"], shown) == [108_000, -21_600, 43_200, 93_600]
    assert scan_table(tmp_path / "t").infer(["x"])[0][0].units == ("second",)
    with pytest.raises(DataError, match='mix the units "none", "second"'):
        shown_as([1.25, 1.5, 0.5, "5"], shown)
    with pytest.raises(DataError, match='found "open"'):
        shown_as([1.25, 1.5, "open"], shown)
