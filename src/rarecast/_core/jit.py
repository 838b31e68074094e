"""The ``kernel`` decorator, which compiles a function with Numba when it is first called.

Importing Numba and loading cached code take longer than scoring a short table, and compiling takes
seconds. So a kernel may have a fallback in NumPy, with the same results to the bit.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, update_wrapper
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])

_may_fall_back, _falls_back = True, False


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and cache the result where that is possible.

    Kernels are serial because Numba's own thread pools break under fork or concurrent callers.
    """
    return cast(F, _Kernel(function))


def fallback_of(compiled: F) -> Callable[[F], F]:
    """Mark a function as the one that runs in place of a kernel within `fallbacks`."""

    def register(function: F) -> F:
        cast(_Kernel, compiled).fallback = function
        return function

    return register


@contextmanager
def fallbacks(is_short: Callable[[], bool]) -> Iterator[None]:
    """Run the fallbacks, on every thread, if this is the process's first job and it is short.

    Compiling pays off in a process that runs a second job.
    """
    global _may_fall_back, _falls_back
    is_first, _may_fall_back = _may_fall_back, False
    _falls_back = is_first and is_short()
    try:
        yield
    finally:
        _falls_back = False


def uses_fallbacks() -> bool:
    """Say whether the kernels that have a fallback are running it."""
    return _falls_back


class _Kernel:
    """Stands for Numba's dispatcher, so that importing a kernel does not import Numba."""

    def __init__(self, function: Callable[..., object]) -> None:
        update_wrapper(self, function)
        self.function = function
        self.fallback: Callable[..., object] | None = None
        # Read on import: by the first call, an upgrade may have replaced the files.
        self._source = _source_digest(function.__module__.partition(".")[0])

    def __call__(self, *arguments: object, **keywords: object) -> object:
        function = self.fallback if _falls_back and self.fallback else self.dispatcher
        return function(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @cached_property
    def dispatcher(self) -> Any:
        global _may_fall_back
        from rarecast._core.jit_cache import cached_dispatcher

        _may_fall_back = False
        # Threads that race must share one dispatcher, or each would compile the kernel.
        return vars(self).setdefault("dispatcher", cached_dispatcher(self.function, self._source))

    @property
    def _numba_type_(self) -> object:
        """The type that Numba gives this kernel when another kernel calls it."""
        return self.dispatcher._numba_type_


@cache
def _source_digest(package: str) -> bytes | None:
    try:
        return hashlib.sha256(b"\0".join(_sources(files(package)))).digest()
    except OSError:
        return None


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")) and entry.is_file():
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)
