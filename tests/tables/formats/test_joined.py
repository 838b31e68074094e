"""Exports that were joined into one file, each with its header."""

import csv
import io

import pytest

from rarecast import DataError, read_table
from rarecast._tables.formats.csv import file as csv_file
from tests.tables.workbooks import write_xlsx

ROWS = [[n, n + 0.5, n % 2] for n in range(150)]


def exported(names, rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([names, *rows])
    return text.getvalue()


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    "names",
    [
        ["id", "net\namount", "paid\r\n(y/n)"],
        ["id", 'size in "', 'the "label"'],
        ["id", "2023", "2024"],
        ["", "Größe (m²)", "ÉTÉ"],
        ["row\nnumber", "a, b", "y"],
    ],
)
def test_a_repeated_header_is_skipped(write, names, quoting, start):
    text = start + exported(names, quoting=quoting)
    assert read_table(write(2 * text)).rows() == list(map(tuple, 2 * ROWS))


def test_a_sheets_repeated_header_may_hold_numbers_and_line_breaks(tmp_path):
    write_xlsx(tmp_path / "t.xlsx", 2 * [["row\nnumber", 2024, 'the "label"'], *ROWS])
    assert read_table(tmp_path / "t.xlsx").rows() == list(map(tuple, 2 * ROWS))


@pytest.mark.parametrize(
    "names", [["age", "income", "y"], ["Income", "Y", "Age"], ["salary", "y", "age"]]
)
@pytest.mark.parametrize("rows", [ROWS, []])
def test_a_header_in_another_order_is_refused(write, streamed, tmp_path, names, rows):
    first = ["income", "age", "y"]
    path = write(exported(first, rows) + exported(names))
    write_xlsx(tmp_path / "t.xlsx", [first, *rows, names, *ROWS])
    for read, data in ((read_table, path), (streamed, path), (read_table, tmp_path / "t.xlsx")):
        with pytest.raises(DataError, match=f" {len(rows) + 2}: .* again in another order"):
            read(data)


def test_cases_that_hold_their_columns_names_are_kept(read):
    text = "id,fever,cough,rash\n" + "p1,fever,cough,rash\np2,fever,,\np3,,cough,rash\n" * 5
    assert read(text)["id"] == ["p1", "p2", "p3"] * 5


def test_values_like_the_names_stay_on_the_fast_path(read, monkeypatch):
    monkeypatch.setattr(csv_file, "split_block", None)
    text = "0,1,2,customer,male,y\n" + "0,1,2,customer 7,male,July\n" * 5
    assert read(text, header=1)["male"] == ["male"] * 5
