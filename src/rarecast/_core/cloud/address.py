"""``Address``: an object or a prefix in a bucket, with the methods of ``Path`` that tables use.

It has no ``__fspath__``, so nothing can take it for a local path. It holds no connection and no
credentials: a worker that unpickles one connects with its own.
"""

import errno
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, TypeVar, cast

from rarecast._core.cloud.stores import request
from rarecast._core.errors import UsageError

T = TypeVar("T")

_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "az": "az"}
# `Path` turns the two slashes into one.
_ADDRESS = re.compile(rf"(?is)([a-z][a-z0-9+]+(?=://)|{'|'.join(_SCHEMES)})://?([^/]*)(.*)")
_FEWEST_BYTES, _MOST_BYTES = 2**16, 2**23  # in one request
_MAX_UPLOAD_PIECES = 10_000


class ObjectStatus(NamedTuple):
    """An object's size, and the tag that changes with its content."""

    st_size: int
    etag: str | None = None
    is_prefix: bool = False


_PREFIX = ObjectStatus(0, is_prefix=True)


@dataclass(unsafe_hash=True)
class Address:
    """A place in a bucket. It keeps its first status, and reads only that version of an object."""

    bucket: str  # as in s3://name
    key: PurePosixPath
    _status: ObjectStatus | None = field(default=None, compare=False)
    _listed_in: "Address | None" = field(default=None, compare=False)
    _folders: frozenset[str] | None = field(default=None, compare=False)  # as of the last listing

    def __reduce__(self) -> tuple[Any, ...]:
        return Address, (self.bucket, self.key, self._status)

    def __str__(self) -> str:
        return "/".join([self.bucket, *self.key.parts])

    def __truediv__(self, name: str) -> "Address":
        return Address(self.bucket, self.key / name)

    as_posix = __str__

    def resolve(self) -> "Address":
        """Return the address itself, since a bucket has no links and no working folder."""
        return self

    absolute = resolve

    @property
    def name(self) -> str:
        """The last piece of the key."""
        return self.key.name

    @property
    def stem(self) -> str:
        """The name without its suffix."""
        return self.key.stem

    @property
    def parent(self) -> "Address":
        """The prefix that holds this one."""
        return self._listed_in or Address(self.bucket, self.key.parent)

    @property
    def parents(self) -> list["Address"]:
        """The prefixes above this one, up to the bucket."""
        return [self.parent, *self.parent.parents] if self.name else []

    def with_stem(self, stem: str) -> "Address":
        """Return the address with another name, and the same suffix."""
        return Address(self.bucket, self.key.with_stem(stem))

    def _request(self, send: Callable[[Any, str], T]) -> T:
        return request(self.bucket, str(self), lambda store: send(store, "/".join(self.key.parts)))

    def stat(self) -> ObjectStatus:
        """Return the status. An empty object with others below it only marks a prefix."""
        if self._status is None:
            try:
                about = self._request(lambda store, key: store.head(key)) if self.name else None
            except (FileNotFoundError, PermissionError):  # S3 says either of a prefix
                if not self.holds_objects():
                    raise
                about = None
            is_object = about and (about["size"] or not self.holds_objects())
            self._status = _status(about) if is_object else _PREFIX
        return self._status

    def exists(self) -> bool:
        """Say whether there is an object here, or below."""
        with suppress(FileNotFoundError):
            return bool(self.stat())
        return False

    def is_dir(self) -> bool:
        """Say whether this is a prefix of objects, or a bucket."""
        return self.exists() and self.stat().is_prefix

    def is_file(self) -> bool:
        """Say whether this is one object."""
        return self.exists() and not self.stat().is_prefix

    def holds_objects(self) -> bool:
        """Say whether any object lies below. This fails if the bucket is absent."""
        return bool(self._request(lambda store, key: next(store.list(key, chunk_size=1), None)))

    def iterdir(self) -> Iterator["Address"]:
        """Yield the objects and the prefixes one level down, each with its status."""
        listing = self._request(lambda store, key: store.list_with_delimiter(key))
        prefixes = listing["common_prefixes"]
        self._folders = frozenset(PurePosixPath(prefix).name for prefix in prefixes)
        found = [(about["path"], _status(about)) for about in listing["objects"]]
        for key, status in [*found, *((prefix, _PREFIX) for prefix in prefixes)]:
            if PurePosixPath(key) != self.key:  # the marker of a folder is listed inside it
                yield Address(self.bucket, PurePosixPath(key), status, self)

    def glob(self, pattern: str) -> Iterator["Address"]:
        """Match ``folder`` or ``folder/pattern``, without listing this prefix, which may be vast.

        As with ``Path``, a folder that may not be listed has no match.
        """
        name, _, inner = pattern.partition("/")
        if self._folders is None or name in self._folders:
            with suppress(PermissionError):
                if inner:
                    yield from (p for p in (self / name).iterdir() if fnmatchcase(p.name, inner))
                elif (self / name).holds_objects():
                    yield self / name

    def open(self, mode: str = "rb", buffering: int = -1) -> IO[bytes]:
        """Open the object for reading."""
        if self.stat().is_prefix:
            raise OSError(errno.EISDIR, "it is a folder", str(self))
        return cast(IO[bytes], _ObjectReader(self))

    def read_range(self, start: int, stop: int) -> bytes:
        """Return some of the bytes. This fails if the object has been replaced."""
        options = {"range": (start, stop), "if_match": self.stat().etag}
        return self._request(lambda store, key: bytes(store.get(key, options=options).bytes()))

    def read_bytes(self) -> bytes:
        """Return the whole object."""
        return self.open().read()

    def upload(self, file: IO[bytes]) -> None:
        """Make a file's content the object, which appears whole or not at all."""
        piece = max(_MOST_BYTES, file.seek(0, os.SEEK_END) // _MAX_UPLOAD_PIECES + 1)
        file.seek(0)
        self._request(lambda store, key: store.put(key, file, chunk_size=piece, max_concurrency=4))
        self._status = None

    def touch(self) -> None:
        """Write an empty object."""
        self.upload(io.BytesIO())

    def unlink(self, missing_ok: bool = True) -> None:
        """Remove the object, if there is one: S3 does not say whether there was."""
        with suppress(FileNotFoundError):
            self._request(lambda store, key: store.delete(key))
        self._status = None


Location = Path | Address


def _status(about: Any) -> ObjectStatus:
    return ObjectStatus(about["size"], about["e_tag"])


def location(
    path: str | os.PathLike[str] | Address, error: type[Exception] = UsageError
) -> Location:
    """Return an address, or a local path with ``~`` expanded. No request is made.

    An address that cannot be used raises ``error``, which omits it, as it may hold a secret.
    """
    if isinstance(path, Address):
        return path
    if not (match := _ADDRESS.fullmatch(name := os.fsdecode(path))):
        return Path(name).expanduser()
    scheme, bucket, key = match[1].lower(), match[2], PurePosixPath(match[3].lstrip("/"))
    if scheme not in _SCHEMES:
        raise error(
            f"An address that starts with {scheme}:// cannot be used. Give a local path, or an "
            "address that starts with s3://, gs:// or az://."
        )
    if not re.fullmatch(r"[\w.-]+", bucket) or ".." in key.parts or re.search(r"\?[^/]*=", name):
        raise error(
            f"The address is not of the form {scheme}://bucket/key. Give no more than that: "
            "credentials and the endpoint come from the environment."
        )
    return Address(f"{_SCHEMES[scheme]}://{bucket}", key)


def spelled(path: Location) -> Path:
    """Return a path with the same pieces, only to compare names: it is not one to open."""
    return path if isinstance(path, Path) else Path("/", str(path))


class _ObjectReader(io.RawIOBase):
    """Reads an object by ranges, which grow for as long as it is read in order."""

    def __init__(self, address: Address) -> None:
        self._address, self._size = address, address.stat().st_size
        self._position, self._start, self._block = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        """Stay open, as there is nothing to release, and pyarrow closes what it is lent."""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        stop = self._size if size is None or size < 0 else min(self._position + size, self._size)
        pieces = []
        while self._position < stop:
            if not 0 <= (offset := self._position - self._start) < len(self._block):
                ahead = 2 * len(self._block) if offset == len(self._block) else 0
                length = min(max(stop - self._position, ahead, _FEWEST_BYTES), _MOST_BYTES)
                end = min(self._position + length, self._size)
                self._block = self._address.read_range(self._position, end)
                self._start = self._position
            pieces.append(self._block[self._position - self._start : stop - self._start])
            self._position += len(pieces[-1])
        return b"".join(pieces)
