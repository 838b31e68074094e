"""A text file as UTF-8. Unless its encoding is stated, chardet names it."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long
from rarecast._tables.names import quoted

_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in range(1250, 1257)),
    *("cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"),
)
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|[^\n\0]*\n?\0")  # chardet needs such bytes as they are
_WORD = re.compile(rb"(?:[\x81-\xfe][0-9][\x81-\xfe][0-9]|[@-\xff])+")
# A few accents fit several code pages (Año, Ańo). These words weigh for the commonest, cp1252.
_WESTERN_WORDS = b"que des"
_HEAD_BYTES, _SAMPLE_LINES, _ENOUGH_WORDS = 2**16, 2000, 6


class TextDecoder:
    """Decodes one pass over a file. Blocks of ASCII need no encoding, so it may be found late."""

    def __init__(self, file: StoredFile, encoding: str | None) -> None:
        self._file, self.encoding = file, encoding
        self.findings: list[Finding] = []

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield valid UTF-8 with no byte-order mark."""
        blocks, decoder, start = self._file.blocks(size), None, 0
        for block in chain(blocks, [b""]):
            is_wide = not start and _WIDE.match(block)
            if self.encoding is None and (is_wide or not block.isascii()):
                block += next(blocks, b"")  # so as not to go by half a character
                self._detect(block if is_wide else _words(block))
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

    def _detect(self, sample: bytes) -> None:
        import chardet

        name = self._file.name
        found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)
        if not found["encoding"]:
            raise DataError(
                f"{name} is not text, or any other table that rarecast reads. Save it as CSV, "
                "Parquet, xlsx or JSON Lines; or if it is text, pass encoding (--encoding)."
            )
        self.encoding = codecs.lookup(found["encoding"]).name
        words = [word for word in sample.splitlines() if not word.isascii()]
        if words and not self.encoding.startswith("utf"):
            utf8 = [word for word in words if word.decode(errors="ignore").encode() == word]
            is_mixed = 2 * len(utf8) >= len(words) + (not self.encoding.startswith("cp125"))
            shown = quoted((utf8 if is_mixed else words)[0].decode(self.encoding, "replace"))
            message = (
                f"{name} is not {'wholly ' * is_mixed}UTF-8, and is read as {self.encoding}, as "
                f"in {shown}. If that looks wrong, pass encoding (--encoding)."
            )
            is_unsure = self.encoding in ("cp1250", "cp1254") and len(words) < _ENOUGH_WORDS
            level: Literal["info", "warning"] = "warning" if is_mixed or is_unsure else "info"
            self.findings.append(Finding("encoding-guessed", level, message))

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


def _words(block: bytes) -> bytes:
    """Return the distinct words beyond ASCII: digits and separators would dilute the language."""
    lines = [line for line in block.splitlines() if not line.isascii()][:_SAMPLE_LINES]
    words = dict.fromkeys(word for word in _WORD.findall(b"\n".join(lines)) if not word.isascii())
    return b"\n".join([_WESTERN_WORDS, *words])
