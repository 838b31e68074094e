"""The one way that this package compiles a kernel."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and cache the result where a folder is writable.

    Kernels are serial because Numba's own thread pools break under fork or concurrent callers.
    """
    try:
        compiled = numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # no writable cache folder
        compiled = numba.njit(function, nogil=True, error_model="numpy")
    return cast(F, compiled)
