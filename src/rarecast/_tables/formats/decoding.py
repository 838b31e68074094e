"""A text file as UTF-8. Unless its encoding is stated, chardet names it."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._findings.files import ENCODING_GUESSED
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import quoted

_HEAD_BYTES = 2**16
_WIDE = re.compile(rb"[^\n\0]*\n?\0")  # UTF-16 and UTF-32 can be all ASCII bytes
_WORD = re.compile(r"(?<!\w)\w*[^\0-\x7f]\w*")


class TextDecoder:
    """Decodes a file, any number of times. The encoding is found at the first non-ASCII byte."""

    def __init__(self, file: StoredFile, encoding: str | None) -> None:
        self._file, self.encoding = file, encoding
        self.findings: list[Finding] = []

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield valid UTF-8 with no byte-order mark."""
        blocks, decoder, start = self._file.blocks(size), None, 0
        for block in chain(blocks, [b""]):
            is_wide = not start and _WIDE.match(block)
            if self.encoding is None and (is_wide or not block.isascii()):
                block += next(blocks, b"")  # so that detection sees no cut character
                self.encoding = self._detect(block)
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
        """Return at least this many whole lines, and whether they are the whole file."""
        head, found = bytearray(), 0
        for block in self.blocks(2 * _HEAD_BYTES):
            head += block
            found += max(block.count(b"\n"), block.count(b"\r"))
            if len(head) > MAX_ROW_BYTES or (len(head) > _HEAD_BYTES and found > lines):
                if not (end := max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1)) + 1):
                    raise row_too_long(f"{self._file.name}, line 1")
                return head[:end].decode(), False
        return head.decode() + "\n", True

    def _detect(self, block: bytes) -> str:
        import chardet

        found = chardet.detect(
            block, max_bytes=len(block), prefer_superset=True, compat_names=False
        )
        encoding = codecs.lookup(found["encoding"] or "utf-8").name
        if not encoding.startswith("utf") and (
            word := _WORD.search(block.decode(encoding, "replace"))
        ):
            file, example = self._file.name, quoted(word[0])
            self.findings.append(ENCODING_GUESSED(file=file, encoding=encoding, example=example))
        return encoding

    def _undecodable(self, offset: int) -> DataError:
        line = 1
        for block in self._file.blocks(2**20):
            line += block.count(b"\n", 0, offset)
            if (offset := offset - len(block)) <= 0:
                break
        return DataError(
            f"{self._file.name}, line {line}: the text is not valid {self.encoding}. Save the "
            "table as UTF-8, or name its encoding with encoding (--encoding)."
        )
