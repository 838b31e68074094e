"""What is particular to ods workbooks."""

import re
import zipfile
from datetime import timedelta

import pandas as pd
import pytest
from odf import opendocument
from odf.table import TableCell

from rarecast import read_table
from tests.tables.workbooks import write_ods


def test_long_durations_in_an_ods_file(tmp_path):
    write_ods(tmp_path / "t.ods", [["n", "stay"], [1, "x"], [2, "x"]])
    book = opendocument.load(tmp_path / "t.ods")
    for cell, span in zip(book.getElementsByType(TableCell)[3::2], ("01H30", "49H00"), strict=True):
        cell.removeAttribute("stringvalue")
        cell.setAttribute("valuetype", "time")
        cell.setAttribute("timevalue", f"PT{span}M00S")
    book.save(tmp_path / "t.ods")
    assert read_table(tmp_path / "t.ods")["stay"].to_list() == [
        timedelta(hours=h) for h in (1.5, 49)
    ]


def ods_of(path, *rows):
    """Write a sheet whose rows are given as XML."""
    write_ods(path, [["x"]])
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    table = '<table:table table:name="Data" xmlns:calcext="urn:calcext">'
    table += "".join(f"<table:table-row{row}</table:table-row>" for row in rows)
    members["content.xml"] = re.sub(
        "<table:table .*(?=</table:table>)", table, members["content.xml"].decode(), flags=re.S
    )
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def ods_cell(shown, attributes="", value=None):
    value = shown if value is None else value
    kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    start = f"<table:table-cell office:value-type={kind} {attributes}>"
    return f"{start}<text:p>{shown}</text:p></table:table-cell>"


@pytest.mark.parametrize(
    ("shown", "attributes"),
    [
        ("#DIV/0!", 'calcext:value-type="error"'),
        ("#WERT!", 'calcext:value-type="error"'),
        ("Err:502", 'table:formula="of:=SQRT(-1)"'),
        ("#N/A", 'table:formula="of:=NA()"'),
    ],
)
def test_an_ods_error_that_is_stored_as_0_is_missing(tmp_path, shown, attributes):
    gap = '><table:table-cell table:number-columns-repeated="2"/>'
    errors = ods_cell(shown, f'{attributes} table:number-columns-repeated="2"', 0)
    path = ods_of(
        tmp_path / "t.ods",
        gap + "".join(map(ods_cell, "nab")),
        f' table:number-rows-repeated="2"{gap}{ods_cell(7)}{errors}',
        gap + ods_cell(8) + ods_cell(0, 'table:formula="of:=1-1"') + ods_cell(5),
    )
    assert read_table(path).rows() == [(7, None, None), (7, None, None), (8, 0, 5)]


def test_ods_cells_that_are_merged_down(tmp_path):
    down, covered = 'table:number-rows-spanned="2"', "><table:covered-table-cell/>"
    path = ods_of(
        tmp_path / "t.ods",
        ">" + ods_cell("Doses", down),
        covered,
        ">" + ods_cell("ward") + ods_cell("dose"),
        ">" + ods_cell("east", down) + ods_cell(1),
        covered + ods_cell(2),
    )
    assert read_table(path).rows() == [("east", 1), ("east", 2)]


def test_a_span_in_an_ods_file_ends_at_the_next_value(tmp_path):
    rows = [(city, f"ward {k // 2}", k) for city in ("Bonn", "Kiel", "Ulm") for k in range(5)]
    frame = pd.DataFrame(rows, columns=["city", "ward", "bed"])
    frame.set_index(["city", "ward"]).to_excel(tmp_path / "t.ods")
    assert read_table(tmp_path / "t.ods").rows() == rows
