"""A CSV tokenizer in Python. It is slow but exact, and accepts bad quoting where that is safe."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LINE_END = re.compile(r"\r\n?|\n")


class Record(NamedTuple):
    """The fields of one row, with the line it starts on."""

    line: int
    fields: list[str]

    @property
    def is_blank(self) -> bool:
        """Whether it holds nothing but separators and spaces."""
        return not "".join(self.fields).strip(" \t\x1a\0")


class QuoteError(Exception):
    """A quote opens a field on this line, and nothing closes it properly."""

    def __init__(self, line: int) -> None:
        self.line = line


class RecordSplitter:
    """Splits whole lines into records. ``offset`` and ``line`` point after the last record."""

    def __init__(self, text: str, separator: str, quote: str, line: int = 1) -> None:
        self.text, self.offset, self.line = text, 0, line
        self._separator, self._quote = separator, quote
        s, q = re.escape(separator), quote
        pad = "\ufeff?+" if separator == " " else "[ \ufeff]*+"  # a joined file's byte-order mark
        self._field = re.compile(
            rf"(?:{pad}{q}(?P<doubled>(?:[^{q}]++|{q}{q})*+){q}{pad}"
            rf"|{pad}{q}(?P<escaped>(?:[^{q}\\\r\n]++|\\.)*+){q}{pad}"
            rf"|(?P<bare>(?:(?!{pad}{q})|{pad}{q}[^{q}{s}\r\n]*+{q})[^{s}\r\n]*+)"
            rf")(?P<end>{s}|\r\n?|\n)"
        )
        self._unclosed = re.compile(rf"{pad}{q}(?:[^{q}]++|{q}{q})*+\Z")

    def records(self, *, final: bool) -> Iterator[Record]:
        """Yield the records. Unless ``final``, stop before one that continues past the text."""
        while end := LINE_END.search(self.text, self.offset):
            row = self.text[self.offset : end.start()]
            if self._quote not in row:
                fields, offset, lines = row.split(self._separator), end.end(), 1
            elif split := self._quoted_record(final):
                fields, offset = split
                lines = len(LINE_END.findall(self.text, self.offset, offset))
            else:
                return
            record = Record(self.line, fields)
            self.offset, self.line = offset, self.line + lines
            yield record

    def _quoted_record(self, final: bool) -> tuple[list[str], int] | None:
        fields, offset = [], self.offset
        while field := self._field.match(self.text, offset):
            if field["doubled"] is not None:
                fields.append(field["doubled"].replace(self._quote * 2, self._quote))
            elif field["escaped"] is not None:
                fields.append(re.sub(rf"\\([\\{self._quote}])", r"\1", field["escaped"]))
            else:
                fields.append(field["bare"])
            offset = field.end()
            if field["end"] != self._separator:
                return fields, offset
        if not final and self._unclosed.match(self.text, offset):
            return None
        raise QuoteError(self.line + len(LINE_END.findall(self.text, self.offset, offset)))
