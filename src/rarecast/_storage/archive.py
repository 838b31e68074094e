"""The model file: a ZIP of a header, a manifest and arrays.

docs/reference/model-format.md describes it.
"""

import hashlib
import io
import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import IO, Annotated, Any, Literal, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast import __version__
from rarecast._core.cloud.address import location
from rarecast._core.errors import ModelFileError, UsageError
from rarecast._core.outputs import atomic_output
from rarecast._model.artifact import Artifact
from rarecast._storage.conversion import from_stored, to_stored
from rarecast._storage.manifest import Trained
from rarecast._storage.validation import validate

S = TypeVar("S", bound=Struct)

FORMAT = 3  # the one that is written; all earlier ones are read
_HEADER, _MANIFEST, _ARRAYS = "rarecast.json", "model.json", "arrays.bin"
MAX_BYTES = {_HEADER: 2**16, _MANIFEST: 2**28, _ARRAYS: 2**30}
_REMEDY = "Copy the file again, or train and save the model again."

# zipfile reports a damaged archive in many ways, and msgspec's errors were not always ValueErrors.
_DAMAGE = (
    msgspec.DecodeError,
    zipfile.BadZipFile,
    zlib.error,
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
    OverflowError,
)


class _Version(msgspec.Struct):
    """The part of the header that every format will have."""

    format: int
    written_by: str


class _FileHeader(_Version):
    sha256: dict[str, str]


class _Array(msgspec.Struct, forbid_unknown_fields=True):
    """An array's entry in the manifest."""

    dtype: Literal["bool", "uint8", "int32", "int64", "float32", "float64"]
    shape: Annotated[tuple[Annotated[int, msgspec.Meta(ge=0)], ...], msgspec.Meta(max_length=2)]
    offset: Annotated[int, msgspec.Meta(ge=0)]


def save_model(artifact: Artifact, path: str | os.PathLike[str]) -> None:
    """Write a model atomically."""
    content = to_bytes(artifact, str(path))
    with atomic_output(path) as file:
        file.write(content)


def to_bytes(artifact: Artifact, place: str) -> bytes:
    """Return the content of a model's file. The same model gives the same bytes."""
    manifest, arrays = encode(to_stored(artifact))
    members = {_MANIFEST: manifest, _ARRAYS: arrays}
    try:  # never replace a file with one that will not load
        for name, content in members.items():
            _check_size(name, len(content))
        _checked_artifact(manifest, arrays)
    except (ValueError, msgspec.DecodeError) as cause:
        raise ModelFileError(f"{place}: the model cannot be saved: {cause}.") from None
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    header = msgspec.json.encode(_FileHeader(FORMAT, __version__, digests))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in {_HEADER: header, **members}.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, not now
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def load_model(path: str | os.PathLike[str]) -> Artifact:
    """Read a model, trusting nothing in the file."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"path is a {type(path).__name__}. Give the path of a model file.")
    try:
        file = location(path, ModelFileError).open("rb")
    except OSError as cause:
        raise ModelFileError(f"{path}: {cause.strerror}. Give the path of a model file.") from None
    with file:
        return read_model(file, str(path))


def read_model(file: IO[bytes], place: str) -> Artifact:
    """Read a model from an open file. ``place`` starts any error message."""
    try:
        # A ZIP is read from its end, which a pipe does not allow.
        whole = file if file.seekable() else io.BytesIO(file.read(sum(MAX_BYTES.values())))
        return _read(whole, place)
    except ModelFileError:
        raise
    except _DAMAGE as cause:
        raise ModelFileError(f"{place}: the model is damaged: {cause}. {_REMEDY}") from None


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Say whether a file starts as a model does, whole or not."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return _starts_as_model(file)


def _starts_as_model(file: IO[bytes]) -> bool:
    start = file.read(30 + len(_HEADER))  # the name of a ZIP's first member is 30 bytes in
    return start.startswith(b"PK\3\4") and start.endswith(_HEADER.encode())


def _read(file: IO[bytes], place: str) -> Artifact:
    if not _starts_as_model(file):
        raise ModelFileError(
            f"{place}: this is not a rarecast model. Give a file that `rarecast train` or "
            "Model.save wrote; rarecast.from_lightgbm converts a LightGBM model."
        )
    with zipfile.ZipFile(file) as archive:
        header = _member(archive, _HEADER)
        version = msgspec.json.decode(header, type=_Version)
        if version.format > FORMAT:
            raise ModelFileError(
                f"{place}: the model has format {version.format}, from rarecast "
                f"{version.written_by}, and rarecast {__version__} reads formats up to {FORMAT}. "
                "Upgrade rarecast."
            )
        if version.format < 1:
            raise ValueError(f"there is no format {version.format}")
        members = {name: _member(archive, name) for name in (_MANIFEST, _ARRAYS)}
    digests = msgspec.json.decode(header, type=_FileHeader).sha256
    for name, content in members.items():
        if hashlib.sha256(content).hexdigest() != digests.get(name):
            raise ValueError(f"{name} does not match its checksum")
    return _checked_artifact(members[_MANIFEST], members[_ARRAYS])


def _checked_artifact(manifest: bytes, arrays: bytes) -> Artifact:
    artifact: Artifact = from_stored(decode(manifest, arrays, Trained))
    validate(artifact)
    return artifact


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise ValueError(f"{name} is missing")
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has an unknown compression")
    _check_size(name, entry.file_size)
    with archive.open(entry) as member:
        return member.read(entry.file_size)  # unpacks no more than the size that was checked


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES[name]:
        raise ValueError(f"{name} is {size:,} bytes, and the limit is {MAX_BYTES[name]:,}")


def encode(stored: Struct) -> tuple[bytes, bytes]:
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

    return msgspec.json.encode(stored, enc_hook=plain), bytes(arrays)


def decode(manifest: bytes, arrays: bytes, kind: type[S]) -> S:
    """Rebuild what was encoded. Raise DecodeError where anything is not of its declared type."""
    unread = len(arrays)

    def array(declared: Any, value: object) -> NDArray[Any]:
        nonlocal unread
        entry = msgspec.convert(value, _Array)
        if len(entry.shape) != 1:
            raise ValueError("an array is not a vector")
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

    return msgspec.json.decode(manifest, type=kind, dec_hook=array)
