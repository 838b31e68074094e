"""The model file: a ZIP of a header, a manifest and arrays. docs/model-format.md describes it."""

import hashlib
import io
import os
import zipfile
import zlib
from pathlib import Path
from typing import IO

import msgspec

from rarecast import __version__
from rarecast._core.errors import ModelFileError, UsageError
from rarecast._core.outputs import atomic_output
from rarecast._model.artifact import Artifact
from rarecast._model.ensemble import Ensemble
from rarecast._storage.codec import decode, encode
from rarecast._storage.upgrade import upgraded
from rarecast._storage.validation import validate

FORMAT = 1
_HEADER, _MANIFEST, _ARRAYS = "rarecast.json", "model.json", "arrays.bin"
MOST_BYTES = {_HEADER: 2**16, _MANIFEST: 2**28, _ARRAYS: 2**30}
_REMEDY = "Copy the file again, or train and save the model again."

# zipfile reports a damaged archive in many ways, and msgspec's errors are ValueErrors.
_DAMAGE = (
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


def save_model(artifact: Artifact, path: str | os.PathLike[str]) -> None:
    """Write a model atomically. The same model gives the same bytes."""
    learner = artifact.model.ensemble
    if not isinstance(learner, Ensemble):
        raise UsageError(
            "This model holds another library's learner, which a model file cannot store without "
            'running its code on loading. Use learner="auto", or pickle the classifier.'
        )
    members = dict(zip((_MANIFEST, _ARRAYS), encode(artifact), strict=True))
    try:  # never replace a file with one that will not load
        for name, content in members.items():
            _check_size(name, len(content))
        validate(decode(*members.values()))
    except ValueError as cause:
        raise ModelFileError(f"{path}: the model cannot be saved: {cause}.") from None
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    header = msgspec.json.encode(_FileHeader(FORMAT, __version__, digests))
    packed = io.BytesIO()  # zipfile seeks back, which a stream that is appended to ignores
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in {_HEADER: header, **members}.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, not now
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    with atomic_output(path) as file:
        file.write(packed.getbuffer())


def load_model(path: str | os.PathLike[str]) -> Artifact:
    """Read a model, trusting nothing in the file."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"path is a {type(path).__name__}. Give the path of a model file.")
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as cause:
        raise ModelFileError(f"{path}: {cause.strerror}. Give the path of a model file.") from None
    with file:
        try:
            # A ZIP is read from its end, which a pipe does not allow.
            whole = file if file.seekable() else io.BytesIO(file.read(sum(MOST_BYTES.values())))
            return _read(whole, str(path))
        except ModelFileError:
            raise
        except _DAMAGE as cause:
            raise ModelFileError(f"{path}: the model is damaged: {cause}. {_REMEDY}") from None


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
    artifact = decode(*members.values())
    validate(artifact)
    return upgraded(artifact)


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
    if size > MOST_BYTES[name]:
        raise ValueError(f"{name} is {size:,} bytes, and the limit is {MOST_BYTES[name]:,}")
