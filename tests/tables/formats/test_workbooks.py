"""Workbooks in the formats xlsx, xls and xlsb, and what ods shares with them."""

from datetime import datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
import xlwt
from odf import opendocument
from odf.table import CalculationSettings, NullDate
from polars.testing import assert_frame_equal

from rarecast import read_table
from tests.tables.samples import FRAME, NAMES, ROWS, failure
from tests.tables.workbooks import write_ods, write_xls, write_xlsb

WRITERS = {"xls": write_xls, "xlsb": write_xlsb, "ods": write_ods}


@pytest.mark.parametrize("kind", WRITERS)
class TestWorkbooks:
    def test_a_sheet_with_a_title_and_totals_gives_its_table(self, kind, tmp_path):
        totals = ["Total", None, sum(row[2] or 0 for row in ROWS)]
        WRITERS[kind](tmp_path / f"t.{kind}", [["Doses"], [], NAMES, *ROWS, totals])
        nameless = (tmp_path / f"t.{kind}").rename(tmp_path / "export")
        assert_frame_equal(read_table(nameless), FRAME)

    def test_a_folder_of_them_is_one_table(self, kind, tmp_path):
        for part, rows in enumerate((ROWS[:4], ROWS[4:])):
            WRITERS[kind](tmp_path / f"{part}.{kind}", [NAMES, *rows])
        assert_frame_equal(read_table(tmp_path), FRAME)

    def test_a_cut_file_is_damaged(self, kind, tmp_path, write):
        WRITERS[kind](tmp_path / f"t.{kind}", [NAMES, *ROWS])
        assert "damaged" in failure(write((tmp_path / f"t.{kind}").read_bytes()[:700], "cut"))


def test_a_workbook_with_a_password(tmp_path, write):
    write_xls(tmp_path / "t.xls", [NAMES])
    plain = (tmp_path / "t.xls").read_bytes()
    # The record after the first becomes FILEPASS; a locked xlsx is a stream of this name.
    old = plain.replace(b"\xe1\0\2\0\xb0\4", b"\x2f\0\2\0\1\0", 1)
    new = plain + "EncryptedPackage".encode("utf-16-le")
    for content in (old, new):
        assert "password" in (said := failure(write(content, "t.xlsx")))
        assert "damaged" not in said


def test_a_stray_cell_far_from_the_table(tmp_path):
    write_xlsb(tmp_path / "t.xlsb", [NAMES, *ROWS], stray=(900_000, 9000))
    assert "too many cells" in failure(tmp_path / "t.xlsb")


def test_formulas_in_an_xls_file_that_were_never_calculated(tmp_path):
    write_xls(tmp_path / "t.xls", [["n", "twice"], *([k, xlwt.Formula("2*A2")] for k in (1, 2))])
    assert 'row 2, column "twice": the formulas' in failure(tmp_path / "t.xls")


def test_other_cells_among_a_sheets_durations(tmp_path):
    book = openpyxl.Workbook()
    for row, cell in enumerate(["stay", timedelta(hours=30), 0.5, "n/a", -999, time(2)]):
        book.active.append([row or "n", cell])
    book.save(tmp_path / "t.xlsx")
    found = read_table(tmp_path / "t.xlsx", missing=-999)["stay"].dt.total_hours()
    assert found.to_list() == [30, 12, None, None, 2]
    for row in (3, 4, 5, 6):
        book.active.cell(row, 2, row).number_format = "General"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["stay"].to_list() == [1.25, 3, 4, 5, 6]


def test_a_web_page_that_is_named_as_a_workbook_is_called_one(write):
    assert "web page" in failure(write(FRAME.to_pandas().to_html(), "t.xls"))


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
def test_times_that_pass_a_day_in_a_clocks_format_are_durations(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for row, cell in enumerate(["stay", 0.25, 1, 2.5], 1):
        book.active.cell(row, 1, cell).number_format = "h:mm"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["stay"].dt.total_hours().to_list() == [6, 24, 60]


@pytest.mark.parametrize("kind", [*WRITERS, "xlsx"])
@pytest.mark.parametrize(("from_1904", "first"), [(False, 45_292), (True, 43_830)])
def test_serial_numbers_count_from_their_workbooks_day(tmp_path, kind, from_1904, first):
    path, rows = tmp_path / f"t.{kind}", [["at", "n"], [first, first], [first + 1.5, 2]]
    if kind == "xlsx":
        with xlsxwriter.Workbook(path, {"date_1904": from_1904}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    elif kind == "ods":
        write_ods(path, rows)
        book, settings = opendocument.load(path), CalculationSettings()
        settings.addElement(NullDate(datevalue="1904-01-01" if from_1904 else "1899-12-30"))
        book.spreadsheet.insertBefore(settings, book.spreadsheet.firstChild)
        book.save(path)
    else:
        WRITERS[kind](path, rows, from_1904=from_1904)
    expected = [(datetime(2024, 1, 1), first), (datetime(2024, 1, 2, 12), 2)]
    assert read_table(path, types={"at": "date"}).rows() == expected
