"""What calamine does not say of formulas: which were never calculated, and which are totals."""

import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from xml.etree import ElementTree

Cells = dict[int, list[int]]
"""The rows of some cells, by column. Both count from 1."""

_FORMULA = re.compile(
    rb'<c [^>]*?\br="([A-Z]+)([0-9]+)"([^>]*)><f\b[^>]*(?:/>|>([^<]*)</f>)'
    rb"(?:<v ?/>|<v>([^<]*)</v>)?</c>"
)
# A summary of a table's column, as in SUBTOTAL(109,[sales]), or of a range such as B2:B9.
_TOTAL = re.compile(
    rb"(?:ROUND\()?(?:(?:SUM|AVERAGE|MEDIAN|MIN|MAX|COUNTA?|(?:_xlfn\.)?STDEV[.SP]*)\("
    rb"|SUBTOTAL\(\d+,)(?:\w*\[[^#@]+\]|(\$?[A-Z]+)\$?\d+:\1\$?\d+)\)(?:, ?\d\))?"
)
_EMPTY_XLS_FORMULA = re.compile(rb"\x06\0.[\0-\x08](....)..\x03\0{5}\xff\xff", re.DOTALL)
_ASKS_TO_CALCULATE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_BLOCK_BYTES, _OVERLAP_BYTES = 2**22, 2**10


def xml_blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Yield a member's text in blocks that overlap, so that each cell is whole in one of them."""
    text = b""
    with archive.open(member) as xml:
        while block := xml.read(_BLOCK_BYTES):
            yield (text := text[-_OVERLAP_BYTES:] + block)


def book_member(archive: zipfile.ZipFile) -> str:
    """Return the name of the member that holds the settings of an xlsx or xlsb file."""
    return next(n for n in archive.namelist() if re.search(r"(?i)workbook\.(xml|bin)$", n))


@cache
def _column_number(letters: bytes) -> int:
    """Return the number of a column such as AB, counting from 1."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def formula_cells(archive: zipfile.ZipFile, sheet: str) -> tuple[Cells, dict[int, list[int]]]:
    """Return the formulas that have no result, and by row the columns that hold a summary.

    A program that cannot calculate stores no result, or else stores 0 for the whole column and asks
    for a calculation on loading.
    """
    book = book_member(archive)
    lacking, zeros, totals = (defaultdict[int, list[int]](list) for _ in range(3))
    calculated = set()
    for text in xml_blocks(archive, _member(archive, book, sheet)):
        formulas = _FORMULA.findall(text) if b"</f>" in text else ()
        for letters, row, attributes, formula, result in formulas:
            column = _column_number(letters)
            # A formula that was dragged along a row is stored in its first cell only.
            if _TOTAL.fullmatch(formula) or (not formula and int(row) in totals):
                totals[int(row)].append(column)
            if result == b"0":
                zeros[column].append(int(row))
            elif result or b't="str"' in attributes:
                calculated.add(column)
            else:
                lacking[column].append(int(row))
    if _ASKS_TO_CALCULATE.search(archive.read(book)):
        for column in zeros.keys() - calculated:
            lacking[column] += zeros[column]
    return lacking, totals


def resultless_xls_cells(content: bytes) -> Cells:
    """Return the rows of the formulas that hold an empty text, as xlwt leaves them, by column."""
    rows = defaultdict(list)
    for row, column in map(struct.Struct("<HH").unpack, _EMPTY_XLS_FORMULA.findall(content)):
        rows[column + 1].append(row + 1)
    return rows


def _member(archive: zipfile.ZipFile, book: str, sheet: str) -> str:
    """Return the name of the archive's member that holds a sheet."""
    path = PurePosixPath(book)
    sheets = ElementTree.fromstring(archive.read(book)).iterfind(".//{*}sheet")
    keys = next(element.attrib for element in sheets if element.get("name") == sheet)
    link = next(value for key, value in keys.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read(f"{path.parent}/_rels/{path.name}.rels"))
    target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
    return next(name for name in archive.namelist() if name.endswith(target.lstrip("/")))
