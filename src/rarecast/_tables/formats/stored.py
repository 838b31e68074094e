"""Reading a file's bytes and text: decompression, encoding detection and change detection."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.outputs import mark_temporary, remove_temporary
from rarecast._tables.limits import MAX_ROW_BYTES, row_too_long

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], io.BufferedIOBase]]] = {
    "gzip": (b"\x1f\x8b", lambda file: gzip.GzipFile(fileobj=file)),
    "bzip2": (b"BZh91AY&SY", bz2.BZ2File),
    "xz": (b"\xfd7zXZ\0", lzma.LZMAFile),
}

_BYTE_ORDER_MARKS = {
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


class StoredFile:
    """A file that can be read many times, and that must not change during or between them."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path.absolute()
        self.name = name
        with self._reporting_errors(), self.path.open("rb") as file:
            self._state_at_open = _size_and_mtime(file.fileno())
            self.magic = file.read(16)
        magic = b"BZh9" + self.magic[4:] if self.magic.startswith(b"BZh") else self.magic
        self.compression = next(
            (kind for kind, (start, _) in _COMPRESSIONS.items() if magic.startswith(start)), None
        )

    @classmethod
    def copy_of(cls, stream: IO[Any], name: str) -> "StoredFile":
        """Copy a stream to a temporary file, which lasts as long as the result."""
        handle, location = tempfile.mkstemp(prefix="rarecast-")
        path = mark_temporary(Path(location))
        # `read` waits for a full block, and Python handles no signal meanwhile.
        read = stream.read1 if isinstance(stream, io.BufferedReader) else stream.read
        try:
            with os.fdopen(handle, "wb") as copy:
                while block := read(2**20):
                    copy.write(block.encode(errors="replace") if isinstance(block, str) else block)
            stored = cls(path, name)
        except BaseException:
            remove_temporary(path)
            raise
        weakref.finalize(stored, remove_temporary, path)
        return stored

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the decompressed bytes."""
        unpack = _COMPRESSIONS[self.compression][1] if self.compression else nullcontext
        with self._reporting_errors(), self.path.open("rb") as file, unpack(file) as unpacked:
            while True:
                # Check by descriptor, so that a new file renamed over this one is not a change.
                with self.unchanged(file.fileno()):
                    block = unpacked.read(size)
                if not block:
                    return
                yield block

    @contextmanager
    def unchanged(self, descriptor: int | None = None) -> Iterator[None]:
        """Raise DataError after the ``with`` block, even a failed one, if the file has changed."""
        try:
            yield
        except Exception:
            self._check_unchanged(descriptor)
            raise
        self._check_unchanged(descriptor)

    def _check_unchanged(self, descriptor: int | None) -> None:
        with self._reporting_errors():
            if (
                _size_and_mtime(self.path if descriptor is None else descriptor)
                != self._state_at_open
            ):
                raise DataError(
                    f"{self.name} has changed since it was opened. Wait until it is complete, "
                    "and start again."
                ) from None

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.errno:
                raise DataError(f"Cannot read {self.name}: {error.strerror}.") from None
            raise damaged(self.name, "compressed file", error) from None


def _size_and_mtime(file: Path | int) -> tuple[int, int]:
    status = os.fstat(file) if isinstance(file, int) else file.stat()
    return status.st_size, status.st_mtime_ns


def damaged(name: str, description: str, error: BaseException) -> DataError:
    """Return the error for a file that its own format's reader rejects."""
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
    return DataError(
        f"{name} is a damaged or incomplete {description} ({cause}). Save or copy it again."
    )


@contextmanager
def reporting_damage(name: str, description: str) -> Iterator[None]:
    """Turn any exception from a third-party reader, even a Rust panic, into DataError."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise damaged(name, description, error) from None
        raise


class TextDecoder:
    """Decodes one pass over a text file.

    With no stated encoding and no byte-order mark, the encoding is guessed from the first block
    that is not ASCII.
    """

    def __init__(self, file: StoredFile, encoding: str | None) -> None:
        self._file = file
        self.encoding = encoding
        self.findings: list[Finding] = []

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield valid UTF-8 with no byte-order mark."""
        blocks = self._file.blocks(size)
        first = next(blocks, b"")
        self.encoding = self.encoding or _unicode_encoding(first)
        if not self.encoding and len(_CONTROLS.findall(first[:1000])) > 10:
            raise DataError(
                f"{self._file.name} is not text, or any other table that rarecast reads. "
                "Save it as CSV, Parquet, xlsx or JSON Lines."
            )
        decoder = None
        start = 0
        for block in chain([first], blocks, [b""]):
            if self.encoding is None and not block.isascii():
                block += next(blocks, b"")  # so as not to guess from half a character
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
        """Return at least this many whole lines, and whether they are the whole file."""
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


def _unicode_encoding(head: bytes) -> str | None:
    """Return the encoding that a byte-order mark, or UTF-16's zero bytes, indicates."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0:2000:2], head[1:2000:2]
    if odd.count(0) > len(odd) / 4 + 4 * even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 4 + 4 * odd.count(0) else None


def _legacy_encoding(block: bytes) -> str:
    # Use only non-ASCII cells: digits and separators would dilute the evidence of the language.
    cells = dict.fromkeys(cell for cell in re.split(rb'[,;\t\r\n"]', block) if not cell.isascii())
    sample = b"\n".join(cells)[:_SAMPLE_BYTES]
    runs = re.findall(r"[^\0-\x7f]+", sample.decode("cp1252", "replace"))
    if all(len(run) <= 3 and _WESTERN.issuperset(run) for run in runs):
        return "cp1252"  # a few accents are too little for a detector

    import chardet

    guess = chardet.detect(sample, include_encodings=_LEGACY, compat_names=False)["encoding"]
    return codecs.lookup(guess or "cp1252").name
