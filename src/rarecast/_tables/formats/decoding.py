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

_HEAD_BYTES, _SAMPLE_LINES = 2**16, 2000
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|[^\n\0]*\n?\0")  # the start of UTF-16 or UTF-32
_WORD = re.compile(rb"(?:[\x81-\xfe][0-9][\x81-\xfe][0-9]|[@-\xff])+")
_OF_AMOUNTS = b"\x80\xa0\xa3"  # €, the no-break space and £ in Windows' code pages
_CHANCE_UTF8 = 0.1  # the share of another encoding's lines that may be valid UTF-8 too


class TextDecoder:
    """Decodes a file, any number of times. The encoding is found at the first non-ASCII byte."""

    def __init__(self, file: StoredFile, encoding: str | None) -> None:
        self._file, self.encoding = file, encoding
        self.findings: list[Finding] = []

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield valid UTF-8 with no byte-order mark."""
        blocks, decoder, start = self._file.blocks(size), None, 0
        for block in chain(blocks, [b""]):
            is_wide = not start and bool(_WIDE.match(block))
            if self.encoding is None and (is_wide or not block.isascii()):
                block += next(blocks, b"")  # so that detection sees no cut character
                self.encoding = self._detect(block, is_wide)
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

    def _detect(self, block: bytes, is_wide: bool) -> str:
        import chardet

        # A table's numbers and their signs would drown out its language, so chardet gets its words.
        lines = [line for line in block.splitlines() if not line.isascii()][:_SAMPLE_LINES]
        words = [word for word in _WORD.findall(b"\n".join(lines)) if not word.isascii()]
        has_letters = not all(word.strip(_OF_AMOUNTS).isascii() for word in words)
        sample = block if is_wide else b"\n".join(dict.fromkeys(words if has_letters else ()))
        found = chardet.detect(
            sample,
            prefer_superset=True,
            compat_names=False,
            empty_input_encoding="cp1252",
            # Windows-1252's apostrophe, ñ and à are common letters in these obsolete code pages.
            exclude_encodings=("mac-latin2", "mac-iceland", "iso8859-4"),
        )["encoding"]
        encoding = codecs.lookup(found or "utf-8").name
        if is_wide or encoding.startswith("utf"):
            return encoding
        valid = sum(line.decode(errors="ignore").encode() == line for line in lines)
        if valid >= _CHANCE_UTF8 * len(lines):
            # The file is partly UTF-8, so decoding will refuse the first line that is not.
            return "utf-8"
        file, example = self._file.name, quoted(words[0].decode(encoding, "replace"))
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
