"""The options that override what reading would otherwise detect."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import get_args

from rarecast._core.column import Kind
from rarecast._core.errors import UsageError, check_choice
from rarecast._findings.refusals import Allowed, allowed_codes

OTHER_MARK = {".": ",", ",": "."}
_SEPARATOR_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "bar": "|",
    "space": " ",
}


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of ``read_table``, checked. None means detect."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    missing: str | Iterable[str | float] | None = None
    sheet: str | int | None = None
    header: bool | int | None = None
    types: Mapping[str, str] | None = None
    allow: Allowed = frozenset()  # for reading, and for every later step that is given the table
    # Scoring keeps rows such as ",,", so that its output lines up with the file.
    keeps_empty_rows: bool = False

    def __post_init__(self) -> None:
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.separator is not None:
            object.__setattr__(self, "separator", _separator(self.separator))
        if self.missing is not None:
            object.__setattr__(self, "missing", _spellings(self.missing))
        if self.date_order is not None:
            check_choice("date_order", self.date_order, ("dmy", "mdy", "ymd"))
        _check_marks(self.decimal, self.thousands)
        if self.sheet is not None and not (
            isinstance(self.sheet, str) or _is_positive_int(self.sheet)
        ):
            raise UsageError(f"sheet is {self.sheet!r}. Give its name, or its number from 1.")
        if not (self.header is None or self.header is False or _is_positive_int(self.header)):
            raise UsageError(
                f"header is {self.header!r}. Give the number of the line that holds the column "
                "names, counting from 1, or False where there are none."
            )
        check_types(self.types)
        object.__setattr__(self, "allow", allowed_codes(self.allow))

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark that was given, or that the thousands mark implies."""
        return self.decimal or OTHER_MARK.get(self.thousands or "")

    @property
    def missing_spellings(self) -> tuple[str, ...] | None:
        """The spellings of missing that were given."""
        return None if self.missing is None else _spellings(self.missing)


def check_types(types: Mapping[str, str] | None) -> None:
    """Refuse anything but a mapping from column names to kinds."""
    if types is not None and not isinstance(types, Mapping):
        raise UsageError(f'types is {types!r}. Give a dict such as {{"zip": "category"}}.')
    for name, kind in (types or {}).items():
        check_choice(f'The type of "{name}"', kind, get_args(Kind))


def _is_positive_int(value: object) -> bool:
    return isinstance(value, int) and value >= 1


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"encoding is {encoding!r}. Use a name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from None


def _check_marks(decimal: str | None, thousands: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise UsageError(f'decimal is {decimal!r}. Use "." or ",".')
    if thousands not in (None, ".", ",", " ", "'"):
        raise UsageError(f'thousands is {thousands!r}. Use ",", ".", " " or "\'".')
    if decimal and decimal == thousands:
        raise UsageError(f'decimal and thousands are both "{decimal}". They must differ.')


def _separator(given: object) -> str:
    mark = _SEPARATOR_NAMES.get(given, given) if isinstance(given, str) else ""
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in "\"'\r\n\0":
        raise UsageError(f'separator is {given!r}. Give one character, such as ";", or "tab".')
    return mark


def _spellings(missing: str | Iterable[str | float]) -> tuple[str, ...]:
    if isinstance(missing, Mapping):
        raise UsageError('missing applies to every column. Give a list such as ["n.d.", -999].')
    several = isinstance(missing, Iterable) and not isinstance(missing, str)
    return tuple(str(spelling).strip() for spelling in (missing if several else [missing]))
