"""What calamine does not report: a workbook's date system, and merged and error cells in ods."""

import re
import zipfile
from collections import defaultdict
from datetime import date
from typing import IO
from xml.etree import ElementTree

from rarecast._tables.formats.excel.formulas import book_member, xml_blocks

Area = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a first cell and of a last one, counting from 0."""

DAY_ZERO = date(1899, 12, 30)
# The setting of the 1904 system: an attribute, the record BrtWbProp and the record Date1904.
_FROM_1904 = {
    "xlsx": rb"""\bdate1904=["'](?:1|true)""",
    "xlsb": rb"\A(?>.*?\x99\x01[\x0c-\x7f])[%b]" % re.escape(bytes(range(1, 256, 2))),
    "xls": rb"\x22\0\x02\0\x01\0\x0e\0\x02\0",  # and the start of CalcPrecision, which follows it
}
_NULL_DATE = re.compile(rb'null-date [^>]*date-value="([0-9-]{10})')
_MAY_BE_MARKED = re.compile(rb'number-rows-spanned="(?!1")|value-type="error"|>#[A-Z]|>Err:')
_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|Err:[0-9]+")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def day_zero(stream: IO[bytes], kind: str) -> date:
    """Return the day from which a workbook's serial numbers count."""
    stream.seek(0)
    if kind == "ods":
        blocks = xml_blocks(zipfile.ZipFile(stream), "content.xml")
        found = next(filter(None, map(_NULL_DATE.search, blocks)), None)
        return date.fromisoformat(found[1].decode()) if found else DAY_ZERO
    book = stream.read() if kind == "xls" else (z := zipfile.ZipFile(stream)).read(book_member(z))
    return date(1904, 1, 1) if re.search(_FROM_1904[kind], book, re.DOTALL) else DAY_ZERO


def ods_areas(archive: zipfile.ZipFile) -> dict[tuple[str, str], list[Area]]:
    """Return each sheet's "merged" areas, and its "errors", which may be stored as 0."""
    areas: dict[tuple[str, str], list[Area]] = defaultdict(list)
    if not any(map(_MAY_BE_MARKED.search, xml_blocks(archive, "content.xml"))):
        return areas
    sheet, row = "", 0
    latest: dict[tuple[str, int], int] = {}  # the place in "merged" of each column's latest area
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            sheet, row = element.get(f"{_TABLE}name", ""), 0
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            column, below = 0, row + _number(element, "rows-repeated")
            for cell in element:
                beside = column + _number(cell, "columns-repeated")
                merged, span = areas[sheet, "merged"], _number(cell, "rows-spanned")
                is_shown = cell.tag == f"{_TABLE}table-cell" and (len(cell) or span > 1)
                for c in range(column, beside) if is_shown else ():
                    # pandas writes spans that run on over the next cell that has a value.
                    if (at := latest.pop((sheet, c), None)) is not None:
                        merged[at] = merged[at][0], (min(merged[at][1][0], row - 1), c)
                    if span > 1:
                        latest[sheet, c] = len(merged)
                        merged.append(((row, c), (row + span - 1, c)))
                if _is_error(cell):
                    areas[sheet, "errors"].append(((row, column), (below - 1, beside - 1)))
                column = beside
            row = below
            element.clear()
    return areas


def _number(element: ElementTree.Element, name: str) -> int:
    return int(element.get(f"{_TABLE}number-{name}", 1))


def _is_error(cell: ElementTree.Element) -> bool:
    """Say whether a cell is an error. LibreOffice marks one; OpenOffice stores only its text."""
    if any(key.endswith("}value-type") and kind == "error" for key, kind in cell.items()):
        return True
    return f"{_TABLE}formula" in cell.attrib and bool(_ERROR.fullmatch(cell.findtext("{*}p", "")))
