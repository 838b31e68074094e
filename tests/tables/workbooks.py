"""Small workbooks in the formats beside xlsx, written from a list of rows."""

import itertools
import struct
import zipfile
from datetime import datetime, timedelta

import pandas as pd
import xlsxwriter
import xlwt


def write_xls(path, rows, from_1904=False, shown="General"):
    """``shown`` is the format of the numbers."""
    plain = xlwt.easyxf(num_format_str=shown)
    book, dated = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    book.dates_1904 = from_1904
    sheet = book.add_sheet("Data")
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell, dated if isinstance(cell, datetime) else plain)
    book.save(path)


def write_xlsx(path, rows, from_1904=False, shown="General"):
    options = {"date_1904": from_1904, "default_date_format": "yyyy-mm-dd hh:mm"}
    with xlsxwriter.Workbook(path, options) as book:
        sheet, plain = book.add_worksheet("Data"), book.add_format({"num_format": shown})
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                sheet.write(i, j, cell, None if isinstance(cell, datetime) else plain)


def write_ods(path, rows):
    frame = pd.DataFrame(itertools.zip_longest(*rows)).T
    frame.to_excel(path, sheet_name="Data", header=False, index=False, engine="odf")


def _record(kind, body=b""):
    """One record of [MS-XLSB], whose kind and length have seven bits to a byte."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + varint(n // 128)

    return varint(kind) + varint(len(body)) + body


def _wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def write_xlsb(path, rows, stray=None, from_1904=False, shown="General"):
    """No library writes this format. ``stray`` is the row and column of one more cell."""
    cells = {(i, j): cell for i, row in enumerate(rows) for j, cell in enumerate(row)}
    cells = {at: cell for at, cell in cells.items() if cell is not None}
    cells |= {stray: "x"} if stray else {}
    last_row, last_column = map(max, zip(*cells, strict=True))
    sheet = _record(129) + _record(148, struct.pack("<4I", 0, last_row, 0, last_column))
    sheet += _record(145)
    for (i, j), cell in cells.items():
        sheet += _record(0, struct.pack("<I", i) + bytes(13))
        if isinstance(cell, str):
            sheet += _record(6, struct.pack("<II", j, 0) + _wide(cell))
        elif isinstance(cell, datetime):
            days = (cell - datetime(1899, 12, 30)) / timedelta(1)
            sheet += _record(5, struct.pack("<IId", j, 1, days))
        else:
            sheet += _record(5, struct.pack("<IId", j, 0, cell))
    formats = b"".join(_record(47, struct.pack("<HH", 0, each) + bytes(12)) for each in (164, 22))
    defined = _record(44, struct.pack("<H", 164) + _wide(shown))
    styles = _record(278) + _record(615, struct.pack("<I", 1)) + defined + _record(616)
    listed = _record(156, struct.pack("<II", 0, 1) + _wide("rId1") + _wide("Data"))
    start = _record(131) + _record(153, struct.pack("<II", 0x10020 + from_1904, 0) + _wide(""))
    members = {
        "xl/workbook.bin": start + _record(143) + listed + _record(144) + _record(132),
        "xl/styles.bin": styles + _record(617, struct.pack("<I", 2)) + formats + _record(618),
        "xl/worksheets/sheet1.bin": sheet + _record(146) + _record(130),
        "xl/_rels/workbook.bin.rels": (
            '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin" Type="http://'
            'schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>'
        ),
        "_rels/.rels": (
            '<Relationships><Relationship Id="rId1" Target="xl/workbook.bin" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>'
        ),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
