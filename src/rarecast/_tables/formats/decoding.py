"""A text file as UTF-8. Unless its encoding is stated, chardet names it."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import quoted

_HEAD_BYTES, _SAMPLE_BYTES = 2**16, 2**18
_CHANCE_UTF8 = 0.1  # the share of another encoding's lines that may be valid UTF-8 too


class TextDecoder:
    """Decodes a file, any number of times."""

    def __init__(self, file: StoredFile, encoding: str | None) -> None:
        self._file = file
        self.findings: list[Finding] = []
        self.encoding = encoding or self._detect(next(file.blocks(_SAMPLE_BYTES), b""))

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield valid UTF-8 with no byte-order mark."""
        decoder, start = codecs.getincrementaldecoder(self.encoding)(), 0
        for block in chain(self._file.blocks(size), [b""]):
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

    def _detect(self, sample: bytes) -> str:
        import chardet

        found = chardet.detect(sample, prefer_superset=False, compat_names=False)["encoding"]
        encoding = codecs.lookup(found).name if found and found != "ascii" else "utf-8"
        if encoding.startswith(("utf-8", "utf-16", "utf-32")):
            return encoding
        lines = [line for line in sample.splitlines() if not line.isascii()]
        valid = sum(line.decode(errors="ignore").encode() == line for line in lines)
        if valid >= _CHANCE_UTF8 * len(lines):
            return "utf-8"  # partly so, and decoding refuses the first line that is not
        word = next(word for word in re.split(rb"[\t,;|]", lines[0]) if not word.isascii())
        message = (
            f"{self._file.name} is not UTF-8, and is read as {encoding}, as in "
            f"{quoted(word.decode(encoding, 'replace'))}. If that looks wrong, pass encoding "
            "(--encoding)."
        )
        self.findings.append(Finding("encoding-guessed", "info", message))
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
