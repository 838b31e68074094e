"""The bytes of a file: on disk, compressed, or copied from a stream that can be read only once."""

import bz2
import gzip
import io
import lzma
import os
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from rarecast._core.errors import DataError

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Path], io.BufferedIOBase]]] = {
    "gzip": (b"\x1f\x8b", gzip.GzipFile),
    "bzip2": (b"BZh91AY&SY", bz2.BZ2File),
    "xz": (b"\xfd7zXZ\0", lzma.LZMAFile),
}


class StoredFile:
    """A file that can be read many times, and that must not change between readings."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path.absolute()
        self.name = name
        with self._guarded(), self.path.open("rb") as file:
            self._stamp = self._current_stamp()
            self.magic = file.read(16)
        magic = b"BZh9" + self.magic[4:] if self.magic.startswith(b"BZh") else self.magic
        self.compression = next(
            (kind for kind, (start, _) in _COMPRESSIONS.items() if magic.startswith(start)), None
        )

    @classmethod
    def copy_of(cls, stream: IO[Any], name: str) -> "StoredFile":
        """Copy a stream to a temporary file, which lasts as long as the result."""
        handle, path = tempfile.mkstemp(prefix="rarecast-")
        try:
            with os.fdopen(handle, "wb") as copy:
                while block := stream.read(2**20):
                    copy.write(block.encode(errors="replace") if isinstance(block, str) else block)
            stored = cls(Path(path), name)
        except BaseException:
            Path(path).unlink()
            raise
        weakref.finalize(stored, Path(path).unlink, missing_ok=True)
        return stored

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the unpacked bytes."""
        self.check_unchanged()
        unpack = _COMPRESSIONS[self.compression][1] if self.compression else None
        with self._guarded(), unpack(self.path) if unpack else self.path.open("rb") as file:
            while block := file.read(size):
                yield block

    def check_unchanged(self) -> None:
        """Refuse to go on if passes over the file could see different rows."""
        with self._guarded():
            if self._current_stamp() != self._stamp:
                raise DataError(
                    f"{self.name} has changed since it was opened. Wait until it is complete, "
                    "and start again."
                )

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.errno:
                raise DataError(f"Cannot read {self.name}: {error.strerror}.") from None
            raise damaged(self.name, "compressed file", error) from None


def damaged(name: str, form: str, error: BaseException) -> DataError:
    """Return the error for a file that its own format's reader rejects."""
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
    return DataError(f"{name} is a damaged or incomplete {form} ({cause}). Save or copy it again.")


@contextmanager
def refusing_damage(name: str, form: str) -> Iterator[None]:
    """Turn whatever a third-party reader raises, Rust panics included, into our error."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise damaged(name, form, error) from None
        raise
