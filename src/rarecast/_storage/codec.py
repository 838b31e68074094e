"""Between a Trained and its two plain parts: a JSON manifest, and the bytes of its arrays."""

import math
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from rarecast._model.artifact import Artifact


class _Array(msgspec.Struct, forbid_unknown_fields=True):
    """What stands for an array in the manifest."""

    dtype: Literal["bool", "uint8", "int32", "int64", "float32", "float64"]
    shape: Annotated[tuple[Annotated[int, msgspec.Meta(ge=0)], ...], msgspec.Meta(max_length=2)]
    offset: Annotated[int, msgspec.Meta(ge=0)]


def encode(artifact: Artifact) -> tuple[bytes, bytes]:
    """Return the manifest and the arrays, which are little-endian and follow one another."""
    arrays = bytearray()

    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise NotImplementedError(f"a model file cannot hold a {type(value).__name__}")
        entry = {"dtype": value.dtype.name, "shape": value.shape, "offset": len(arrays)}
        arrays.extend(value.astype(value.dtype.newbyteorder("<")).tobytes())
        return entry

    return msgspec.json.encode(artifact, enc_hook=plain), bytes(arrays)


def decode(manifest: bytes, arrays: bytes) -> Artifact:
    """Rebuild what was encoded. Raise ValueError where anything is not of its declared type."""
    unread = len(arrays)

    def array(declared: Any, value: object) -> NDArray[Any]:
        nonlocal unread
        entry = msgspec.convert(value, _Array)
        stored, count = np.dtype(entry.dtype).newbyteorder("<"), math.prod(entry.shape)
        # Entries that shared their bytes could make a small file fill the memory.
        unread -= count * stored.itemsize
        if unread < 0 or entry.offset + count * stored.itemsize > len(arrays):
            raise ValueError("an array lies beyond the end of the data")
        values = np.frombuffer(arrays, stored, count, entry.offset).reshape(entry.shape)
        if entry.dtype == "bool":
            values = values.view(np.uint8) != 0
        (wanted,) = get_args(get_args(declared)[-1]) or get_args(declared)  # by NumPy's version
        return values.astype(wanted, casting="safe")

    return msgspec.json.decode(manifest, type=Artifact, dec_hook=array)
