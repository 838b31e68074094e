"""Outputs that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rarecast._core.errors import UsageError

StrPath = str | os.PathLike[str]


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or that names an input."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UsageError(f"The output is {path!r}. Give the path of a file.")
    if path == "-":
        return
    try:
        fault = _fault(path, inputs)
    except (OSError, RuntimeError, ValueError) as error:
        fault = f"{getattr(error, 'strerror', None) or error}. Choose another path"
    if fault:
        raise UsageError(f"Cannot write {path}: {fault}.")


def _fault(path: StrPath, inputs: Iterable[StrPath]) -> str | None:
    target = Path(path).expanduser()
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        return "it is a folder. Give the path of a file"
    if _is_stream(target):
        return None
    if target.exists():
        sources = (Path(source).expanduser() for source in inputs)
        if any(source.exists() and target.samefile(source) for source in sources):
            return "it would overwrite an input. Choose another name"
        if not os.access(target, os.W_OK):
            return "the file is read-only. Choose another name"
    folder = target.resolve().parent
    if not folder.is_dir():
        return f"the folder {Path(path).parent} does not exist. Create it, or choose another"
    if not os.access(folder, os.W_OK | os.X_OK):
        return "its folder is read-only. Choose another"
    return None


def _is_stream(path: Path) -> bool:
    """Say whether the path is a pipe or a device, which a rename would destroy."""
    return path.exists() and not path.is_file()


@contextmanager
def atomic_output(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of ``path`` only when the block ends well."""
    check_output(path)
    target = Path(path).expanduser()
    if _is_stream(target):
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()  # a link keeps pointing at the new file
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                with suppress(OSError):  # some network drives have no modes
                    shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
