"""A workbook's number formats, and a copy of it in which some of them are plain.

calamine makes a date of any number whose format has a letter such as h or d, and keeps neither
the number nor the format. From the copy it reads the numbers as they are stored.
"""

import re
import zipfile
from html import unescape
from io import BytesIO
from typing import Literal

Style = Literal["number", "clock", "calendar"]

_BUILT_IN: dict[int, Style | None] = {
    **dict.fromkeys((14, 15, 16, 17, 22), "calendar"),
    **dict.fromkeys((18, 19, 20, 21, 45, 47), "clock"),
}
# The records that define a format, and those that give one to a style of cells.
_DEFINITIONS = {
    "xlsx": rb"""<(?:\w+:)?numFmt(?=[^>]*numFmtId="(\d+)")\s[^>]*?formatCode="([^"]*)""",
    "xlsb": rb"\x2c(?=[\x80-\xff]?.(..)(.)\0\0\0(.{,510}))",
    "xls": rb"\x1e\x04(?=..(..)(.)\0([\0\1].{,510}))",
}
_USES = {
    "xlsx": rb'(<(?:\w+:)?xf\s[^>]*?numFmtId=")(\d+)',
    "xlsb": rb"(\x2f\x10..)(..)",
    "xls": rb"(\xe0\0\x14\0(?<=\xe0\0\x14\0.{24})..)(..)",  # the styles come in one run
}
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^]]*\]|;.*')
# As in h:00, ss.0 and [s].0, but not in "0.0 mass" or "Amps: 0".
_CLOCK_WITH_ZEROS = re.compile(r"\b[dhms0]+ *: *[hms0]|\b[hms]*ss\W*0|\][:.,]")


def with_plain_format(content: bytes, kind: str, style: Style) -> bytes | None:
    """Return the workbook with its formats of one style made General, or None if it has none."""
    if kind == "xls":
        return _restyled(content, kind, style)
    archive, copied = zipfile.ZipFile(BytesIO(content)), BytesIO()
    member = next((n for n in archive.namelist() if re.search(r"(?i)styles\.(xml|bin)$", n)), None)
    if not (member and (styles := _restyled(archive.read(member), kind, style))):
        return None
    with zipfile.ZipFile(copied, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, styles if name == member else archive.read(name))
    return copied.getvalue()


def _restyled(records: bytes, kind: str, style: Style) -> bytes | None:
    def number(key: bytes) -> int:
        return int(key) if kind == "xlsx" else int.from_bytes(key, "little")

    def plain(use: re.Match[bytes]) -> bytes:
        general = b"0" if kind == "xlsx" else b"\0\0"
        return use[1] + general if styles.get(number(use[2])) == style else use[0]

    above_uses = re.split(_USES[kind], records, maxsplit=1, flags=re.DOTALL)[0]
    defined = re.findall(_DEFINITIONS[kind], above_uses, re.DOTALL)[::-1]  # the first one counts
    styles = _BUILT_IN | {number(key): _style_of(_code(kind, *code)) for key, *code in defined}
    changed = re.sub(_USES[kind], plain, records, flags=re.DOTALL)
    return None if changed == records else changed


def _code(kind: str, *fields: bytes) -> str:
    """Return a format's text. A binary one follows its length, and in xls a flag of wide text."""
    if kind == "xlsx":
        return unescape(fields[0].decode(errors="replace"))
    (length,), text = fields
    is_wide, text = (text[0], text[1:]) if kind == "xls" else (True, text)
    return text.decode("utf-16-le" if is_wide else "latin-1", "replace")[:length]


def _style_of(code: str) -> Style | None:
    """Say what a format with letters shows. calamine reads the rest rightly, as it does [h]:mm.

    >>> list(map(_style_of, ["#,##0.00 CHF", "mm:ss.0", "yyyy-mm-dd 00:00", '0.0 "m"']))
    ['number', 'clock', 'calendar', None]
    """
    code = _LITERALS.sub("", code.lower()).replace("general", "0")
    if not re.search("[a-df-z]", code):
        return None
    if re.search("yy|mmm", code):
        return "calendar"
    if re.search("[0#?]|standard", code) and not _CLOCK_WITH_ZEROS.search(code):
        return "number"
    if "[" in code:
        return None
    return "calendar" if "m" in code and not re.search("[hs]", code) else "clock"
