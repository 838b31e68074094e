"""A file's bytes: decompressed, and checked for changes while they are read."""

import bz2
import gzip
import io
import lzma
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from rarecast._core.cloud.address import Address, Location
from rarecast._core.errors import DataError, needs_extra
from rarecast._core.outputs import mark_temporary, remove_temporary
from rarecast._tables.limits import MAX_COMPRESSION_RATIO, check_unpacked


def _arrow_stream(codec: str, file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, codec)


_COMPRESSIONS: dict[str, tuple[tuple[bytes, ...], Callable[[IO[bytes]], Any]]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "bzip2": (tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
    "zstd": ((b"\x28\xb5\x2f\xfd",), partial(_arrow_stream, "zstd")),
    "lz4": ((b"\x04\x22\x4d\x18",), partial(_arrow_stream, "lz4")),
}
_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")  # of Zstandard and LZ4


class StoredFile:
    """A file that can be read many times, and that must not change during or between them.

    ``start`` is its first bytes, decompressed.
    """

    def __init__(self, path: Location, name: str) -> None:
        self.path, self.name = path.absolute(), name
        self._state: tuple[int, int] | None = None
        self._is_measured = False
        with self.reading("file") as file:
            while _SKIPPABLE_FRAME.match(start := file.read(16)):
                file.seek(int.from_bytes(start[4:8], "little") + 8 - len(start), os.SEEK_CUR)
            self.size = file.seek(0, os.SEEK_END)
        found = (kind for kind, (magic, _) in _COMPRESSIONS.items() if start.startswith(magic))
        self.compression = next(found, None)
        self.start = next(self.blocks(512), b"")

    @classmethod
    def written_by(cls, write: Callable[[IO[bytes]], object], name: str) -> "StoredFile":
        """Return a temporary file, which lasts as long as the result."""
        handle, location = tempfile.mkstemp(prefix="rarecast-")
        path = mark_temporary(Path(location))
        try:
            with os.fdopen(handle, "wb") as file:
                write(file)
            stored = cls(path, name)
        except BaseException:
            remove_temporary(path)
            raise
        weakref.finalize(stored, remove_temporary, path)
        return stored

    @classmethod
    def copy_of(cls, stream: IO[Any], name: str) -> "StoredFile":
        """Copy a stream of bytes or text to a temporary file."""
        # `read` waits for a full block, and Python handles no signal meanwhile.
        read = stream.read1 if isinstance(stream, io.BufferedReader) else stream.read
        blocks = iter(lambda: read(2**20) or None, None)
        encoded = (b.encode(errors="replace") if isinstance(b, str) else b for b in blocks)
        return cls.written_by(lambda file: file.writelines(encoded), name)

    def uncompressed(self) -> "StoredFile":
        """Return the file, or a decompressed copy, for a reader that seeks."""
        return self._copy() if self.compression else self

    def on_disk(self) -> "StoredFile":
        """Return the file, or a decompressed local copy, for a reader that needs a path."""
        return self._copy() if isinstance(self.path, Address) else self.uncompressed()

    def _copy(self) -> "StoredFile":
        return self.written_by(lambda file: file.writelines(self.blocks(2**22)), self.name)

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the decompressed bytes."""
        unpack = _COMPRESSIONS[self.compression][1] if self.compression else nullcontext
        with (
            self.reading("compressed file") as file,
            self._closable(file) as own,
            unpack(own) as stream,
        ):
            total = 0
            while block := stream.read(size):
                self.check_unchanged(file)
                check_unpacked(self.name, total := total + len(block), self.size)
                if total > MAX_COMPRESSION_RATIO * file.tell() and not self._is_measured:
                    self._is_measured = True  # check the whole unpacked size before parsing more
                    sum(map(len, self.blocks(2**22)))
                yield block

    def _closable(self, file: IO[bytes]) -> IO[bytes]:
        """Return a handle that pyarrow may close, while the file stays open."""
        is_local = isinstance(self.path, Path)
        return os.fdopen(file.fileno(), "rb", closefd=False) if is_local else file

    @contextmanager
    def reading(self, description: str) -> Iterator[IO[bytes]]:
        """Open the file. A change to it, or any failure of a library's reader, is a DataError."""
        with reporting_failure(self.name, description), self.path.open("rb", buffering=0) as file:
            self.check_unchanged(file)
            try:
                yield file
            except Exception:
                self.check_unchanged(file)
                raise
            self.check_unchanged(file)

    def check_unchanged(self, file: IO[bytes]) -> None:
        """Check by descriptor, so that a new file renamed over this one does not end a pass."""
        if isinstance(self.path, Address):  # the store checks each request
            return
        status = os.fstat(file.fileno())
        self._state = self._state or (status.st_size, status.st_mtime_ns)
        if self._state != (status.st_size, status.st_mtime_ns):
            raise DataError(
                f"{self.name} has changed since it was opened. Wait until it is complete, "
                "and start again."
            ) from None


@contextmanager
def reporting_failure(name: str, description: str) -> Iterator[None]:
    """Turn any exception from a library's reader, even a Rust panic, into DataError."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"Cannot read {name}: {error.strerror}.") from None
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        said = str(error).strip() if isinstance(error, Exception) else ""
        cause = said.partition("\n")[0][:200].rstrip(".") or "its reader failed"
        if isinstance(error, NotImplementedError | RecursionError | TypeError | AttributeError):
            raise DataError(
                f"{name} is a {description} with a feature that cannot be read ({cause}). "
                "Export it as CSV or plain Parquet."
            ) from None
        raise DataError(
            f"Cannot read {name} ({cause}). If it is a damaged or incomplete {description}, copy "
            "it again. Otherwise export it as CSV."
        ) from None


def imported(package: str, extra: str, what: str) -> Any:
    """Import the library that reads a format, or name the extra that installs it."""
    try:
        return import_module(package)
    except ImportError:
        raise DataError(needs_extra(f"{what}, and reading it", package, extra)) from None
