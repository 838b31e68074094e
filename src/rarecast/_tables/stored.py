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
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from rarecast._core.errors import DataError
from rarecast._core.termination import mark_temporary, remove_temporary

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], io.BufferedIOBase]]] = {
    "gzip": (b"\x1f\x8b", lambda file: gzip.GzipFile(fileobj=file)),
    "bzip2": (b"BZh91AY&SY", bz2.BZ2File),
    "xz": (b"\xfd7zXZ\0", lzma.LZMAFile),
}


class StoredFile:
    """A file that can be read many times, and that must not change during or between them."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path.absolute()
        self.name = name
        with self._guarded(), self.path.open("rb") as file:
            self._stamp = _stamp(file.fileno())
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
        """Yield the unpacked bytes."""
        unpack = _COMPRESSIONS[self.compression][1] if self.compression else nullcontext
        with self._guarded(), self.path.open("rb") as file, unpack(file) as unpacked:
            while True:
                # By descriptor: a new file renamed over this one does not disturb the reading.
                with self.unchanged(file.fileno()):
                    block = unpacked.read(size)
                if not block:
                    return
                yield block

    @contextmanager
    def unchanged(self, descriptor: int | None = None) -> Iterator[None]:
        """Refuse what the block has read, or failed to read, if the file has changed."""
        try:
            yield
        except Exception:
            self._check_stamp(descriptor)
            raise
        self._check_stamp(descriptor)

    def _check_stamp(self, descriptor: int | None) -> None:
        with self._guarded():
            if _stamp(self.path if descriptor is None else descriptor) != self._stamp:
                raise DataError(
                    f"{self.name} has changed since it was opened. Wait until it is complete, "
                    "and start again."
                ) from None

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.errno:
                raise DataError(f"Cannot read {self.name}: {error.strerror}.") from None
            raise damaged(self.name, "compressed file", error) from None


def _stamp(file: Path | int) -> tuple[int, int]:
    status = os.fstat(file) if isinstance(file, int) else file.stat()
    return status.st_size, status.st_mtime_ns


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
