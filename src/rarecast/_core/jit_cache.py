"""Numba's dispatcher for a kernel, with an on-disk cache that is never stale."""

# Numba's cache classes have no annotations.
# mypy: allow-untyped-calls

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps


def cached_dispatcher(function: Callable[..., object], source: bytes | None) -> Any:
    """Return the dispatcher. Its cache needs a writable folder, and a digest of the ``source``."""
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy")
    if source:
        with suppress(RuntimeError, OSError):
            dispatcher._cache = _KernelCache(function, source)  # in place of Numba's cache
    return dispatcher


class _CheckedCode(CompileResultCacheImpl):
    """Compiled code, stored with a checksum of itself and of the whole package's source.

    Numba checks only the kernel's own file, though compiled code includes kernels and constants
    from other files. It would also run a damaged cache file, or stale code that a failed write
    left under a new index.
    """

    source: bytes

    def reduce(self, compiled: object) -> tuple[bytes, bytes]:
        code = dumps(super().reduce(compiled))
        return self._checksum(code), code

    def rebuild(self, context: object, stored: tuple[bytes, bytes]) -> object:
        checksum, code = stored
        if checksum != self._checksum(code):
            return None
        return super().rebuild(context, pickle.loads(code))

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self.source + code).digest()


class _KernelCache(FunctionCache):
    """A cache that recompiles, instead of raising, when it cannot be read or written."""

    _impl_class = _CheckedCode

    def __init__(self, function: Callable[..., object], source: bytes) -> None:
        super().__init__(function)
        self._impl.source = source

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
