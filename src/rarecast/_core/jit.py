"""The ``kernel`` decorator, which compiles a function with Numba, and its on-disk cache."""

# Numba's cache classes have no annotations.
# mypy: allow-untyped-calls

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and cache the result where that is possible.

    Kernels are serial because Numba's own thread pools break under fork or concurrent callers.
    """
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError, OSError):  # no writable cache folder, or unreadable source
        compiled._cache = _Cache(function)  # cache=True would put Numba's own class here
    return cast(F, compiled)


class _CheckedCode(CompileResultCacheImpl):
    """Compiled code, stored with a checksum of itself and of the whole package's source.

    Numba checks only the kernel's own file, though compiled code includes kernels and constants
    from other files. It would also run a damaged cache file, or stale code that a failed write
    left under a new index.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Read on import: by the first call, an upgrade may have replaced the files.
        self._source = _source_digest(function.__module__.partition(".")[0])

    def reduce(self, compiled: object) -> tuple[bytes, bytes]:
        code = dumps(super().reduce(compiled))
        return self._checksum(code), code

    def rebuild(self, context: object, stored: tuple[bytes, bytes]) -> object:
        checksum, code = stored
        if checksum != self._checksum(code):
            return None
        return super().rebuild(context, pickle.loads(code))

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._source + code).digest()


class _Cache(FunctionCache):
    """A cache that recompiles, instead of raising, when it cannot be read or written."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()  # saving also reads the index, so reset a damaged one
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


@cache
def _source_digest(package: str) -> bytes:
    return hashlib.sha256(b"\0".join(_sources(files(package)))).digest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")) and entry.is_file():
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)
