"""Finding the cells that calamine misreads: formulas never calculated, and some durations."""

import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree

_FORMULA = re.compile(
    rb'<c [^>]*?\br="([A-Z]+)([0-9]+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)'
    rb"(?:<v ?/>|<v>([^<]*)</v>)?</c>"
)
_NO_DATE = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"[^>]* s="[^>]*>(?:<f\b[^>]*(?:/>|>[^<]*</f>))?'
    rb"<v>(-[0-9][0-9.eE-]*|60(?:\.[0-9]*)?)</v>"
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


def _column_number(letters: bytes) -> int:
    """Return the number of a column such as AB, counting from 1."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def uncalculated_cells(archive: zipfile.ZipFile, sheet: str) -> dict[int, list[int]]:
    """Return the rows of the formulas that have no result, by column. Both count from 1.

    A program that cannot calculate stores no result, or else stores 0 for the whole column and asks
    for a calculation on loading.
    """
    book = book_member(archive)
    lacking, zeros, calculated = defaultdict(list), defaultdict(list), set()
    for text in xml_blocks(archive, _member(archive, book, sheet)):
        for column, row, attributes, result in _FORMULA.findall(text) if b"</f>" in text else ():
            if result == b"0":
                zeros[column].append(int(row))
            elif result or b't="str"' in attributes:
                calculated.add(column)
            else:
                lacking[column].append(int(row))
    if _ASKS_TO_CALCULATE.search(archive.read(book)):
        for column in zeros.keys() - calculated:
            lacking[column] += zeros[column]
    return {_column_number(column): rows for column, rows in lacking.items()}


def dateless_numbers(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int, float]]:
    """Yield the row, column and value of each styled number below 0, or on 29 February 1900."""
    for text in xml_blocks(archive, _member(archive, book_member(archive), sheet)):
        for column, row, number in _NO_DATE.findall(text):
            yield int(row), _column_number(column), float(number)


def resultless_xls_cells(content: bytes) -> dict[int, list[int]]:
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
