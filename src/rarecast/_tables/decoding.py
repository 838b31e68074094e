"""A text file in any encoding, as blocks of UTF-8."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from rarecast._core.errors import DataError
from rarecast._core.findings import Finding
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.stored import StoredFile

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_LEGACY = ("cp1252", "cp932", "cp1250", "cp1251", "gb18030", "cp949", "big5hkscs", "euc_jis_2004")
_WESTERN = frozenset("ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜßàáâãäåæçèéêëìíîïñòóôõöøùúûüœ€£¥°§µ²ºª«»©®“”…") | {
    *"\xa0\u2013\u2014\u2018\u2019"
}
_CONTROLS = re.compile(rb"[\x02-\x08\x0e-\x19]")
_SAMPLE_BYTES = 65_536


class Decoded:
    """One reading of a text file. Without a mark, the first text beyond ASCII decides."""

    def __init__(self, file: StoredFile, encoding: str | None) -> None:
        self._file = file
        self.encoding = encoding
        self.findings: list[Finding] = []

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield valid UTF-8 with no byte-order mark."""
        blocks = self._file.blocks(size)
        first = next(blocks, b"")
        self.encoding = self.encoding or _marked_encoding(first)
        if not self.encoding and len(_CONTROLS.findall(first[:1000])) > 10:
            raise DataError(
                f"{self._file.name} is not text, or any other table that rarecast reads. "
                "Save it as CSV, Parquet, xlsx or JSON Lines."
            )
        decoder = None
        start = 0
        for block in chain([first], blocks, [b""]):
            if self.encoding is None and not block.isascii():
                block += next(blocks, b"")  # so that the evidence cannot be half a character
                self.encoding = self._guess(block)
            if self.encoding is None:
                yield block
            else:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    text = decoder.decode(block, final=not block)
                    yield (text if start else text.removeprefix("\ufeff")).encode()
                except UnicodeError as error:
                    raise self._undecodable(start + getattr(error, "start", 0)) from None
            start += len(block)

    def head(self, lines: int) -> tuple[str, bool]:
        """Return at least so many whole lines, and whether they are all that there is."""
        head, found = bytearray(), 0
        for block in self.blocks(2 * _SAMPLE_BYTES):
            head += block
            found += max(block.count(b"\n"), block.count(b"\r"))
            if len(head) > MAX_ROW_BYTES or (len(head) > _SAMPLE_BYTES and found > lines):
                end = max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1)) + 1
                if not end:
                    raise row_too_long(f"{self._file.name}, line 1")
                return head[:end].decode(), False
        return head.decode() + "\n", True

    def _guess(self, block: bytes) -> str:
        try:
            codecs.getincrementaldecoder("utf-8")().decode(block)
        except UnicodeDecodeError:
            # UTF-8 with a damaged byte would turn to nonsense in any other encoding.
            text = block.decode(errors="replace")
            broken = text.count("\ufffd")
            if len(text) - len(text.encode("ascii", "ignore")) - broken < 2 * broken:
                encoding = _legacy_encoding(block)
                message = (
                    f"{self._file.name} is not UTF-8, and is read as {encoding}. If its text "
                    "looks wrong, pass encoding (--encoding)."
                )
                self.findings.append(Finding("encoding-guessed", "info", message))
                return encoding
        return "utf-8"

    def _undecodable(self, offset: int) -> DataError:
        line = 1
        for block in self._file.blocks(2**20):
            line += block.count(b"\n", 0, offset)
            if (offset := offset - len(block)) <= 0:
                break
        return DataError(
            f"{self._file.name}, line {line}: the text is not valid {self.encoding}. Save the "
            "file as UTF-8, or name its encoding with encoding (--encoding)."
        )


def _marked_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0:2000:2], head[1:2000:2]
    if odd.count(0) > len(odd) / 4 + 4 * even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 4 + 4 * odd.count(0) else None


def _legacy_encoding(block: bytes) -> str:
    # Digits and separators say nothing about a language, and would drown the words that do.
    cells = dict.fromkeys(cell for cell in re.split(rb'[,;\t\r\n"]', block) if not cell.isascii())
    sample = b"\n".join(cells)[:_SAMPLE_BYTES]
    runs = re.findall(r"[^\0-\x7f]+", sample.decode("cp1252", "replace"))
    if all(len(run) <= 3 and _WESTERN.issuperset(run) for run in runs):
        return "cp1252"  # a few accents are too little for a detector

    import chardet

    guess = chardet.detect(sample, include_encodings=_LEGACY, compat_names=False)["encoding"]
    return codecs.lookup(guess or "cp1252").name
