"""Atomic output files, and removing temporary files when a signal ends the process."""

import os
import re
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from rarecast._core.cloud.address import Address, Location, location
from rarecast._core.errors import UsageError

StrPath = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MAX_SYMLINKS = 40

_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]
_temporary: dict[Path, int] = {}  # each file's creator, since a child process may inherit this dict


def check_output(path: StrPath | Address, inputs: Iterable[StrPath | Address] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or that names an input."""
    if not isinstance(path, str | os.PathLike | Address) or not _as_given(path):
        raise UsageError(f"The output is {path!r}. Give the path of a file.")
    if path == "-":
        return
    try:
        problem = _why_unwritable(path, [location(source) for source in inputs])
    except UsageError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        problem = f"{getattr(error, 'strerror', None) or error}. Choose another path"
    if problem:
        raise UsageError(f"Cannot write {path}: {problem}.")


def _why_unwritable(path: StrPath | Address, inputs: Iterable[Location]) -> str | None:
    target = location(path)
    try:
        is_folder = target.is_dir() if isinstance(target, Path) else _is_prefix(target)
    except OSError as error:
        if isinstance(target, Path):
            raise
        return error.strerror  # a store's error has its own remedy
    if is_folder or _as_given(path).endswith(("/", os.sep)):
        return "it is a folder. Give the path of a file"
    if any(_is_same_file(target, source) for source in inputs):
        return "it would overwrite an input. Choose another name"
    return _why_not_on_disk(target) if isinstance(target, Path) else None


def _as_given(path: StrPath | Address) -> str:
    return str(path) if isinstance(path, Address) else os.fspath(path)


def _is_prefix(address: Address) -> bool:
    return not address.name or address.holds_objects()


def _is_same_file(target: Location, source: Location) -> bool:
    if isinstance(target, Path) and isinstance(source, Path):
        return target.is_file() and source.exists() and target.samefile(source)
    return target == source


def _why_not_on_disk(target: Path) -> str | None:
    if (descriptor := own_descriptor(target)) is not None:
        os.write(descriptor, b"")  # fails unless it is open for writing
    if _is_stream(target):
        return None
    if target.exists() and not os.access(target, os.W_OK):
        return "the file is read-only. Choose another name"
    folder = target.resolve().parent
    if not folder.is_dir():
        return f"the folder {target.parent} does not exist. Create it, or choose another"
    if not os.access(folder, os.W_OK | os.X_OK):
        return "its folder is read-only. Choose another"
    return None


def _is_stream(path: Path) -> bool:
    """Say whether the path is a pipe, a device or an open file, which a rename would destroy."""
    return bool(_descriptor(path)) or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> re.Match[str] | None:
    """Match a path that leads to /dev/fd/N or /proc/PID/fd/N.

    Links are followed one at a time, since resolving them all would go on to the descriptor's file.
    """
    for _ in range(_MAX_SYMLINKS):
        path = path.parent.resolve() / path.name
        if (match := _DESCRIPTOR.fullmatch(path.as_posix())) or not path.is_symlink():
            return match
        path = path.parent / path.readlink()
    return None


def own_descriptor(path: StrPath) -> int | None:
    """Return the descriptor of this process that a path such as /dev/stdout names, if any."""
    match = _descriptor(Path(path).expanduser())
    is_own = match and match["process"] in (None, Path("/proc/self").resolve().name)
    return int(match["number"]) if match and is_own else None


def _open_stream(path: Path) -> BinaryIO:
    """Open a stream for writing at its current position."""
    if (descriptor := own_descriptor(path)) is None:
        return path.open("ab")
    for printed in filter(None, (sys.stdout, sys.stderr)):
        printed.flush()
    return os.fdopen(descriptor, "wb", closefd=False)


@contextmanager
def atomic_output(path: StrPath | Address) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` only if the ``with`` block succeeds.

    A stream is written to directly, in order: the caller must not seek.
    """
    check_output(path)
    target = location(path)
    if isinstance(target, Address):
        with TemporaryFile(prefix="rarecast-") as whole:
            yield whole
            target.upload(whole)
        return
    if _is_stream(target):
        with _open_stream(target) as stream:
            yield stream
        return
    target = target.resolve()  # a link keeps pointing at the new file
    draft = mark_temporary(target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp"))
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
            error.filename = _as_given(path)
        raise
    finally:
        remove_temporary(draft)


class Terminated(BaseException):
    """A signal has asked the process to end."""


def mark_temporary(path: Path) -> Path:
    """Register a file to be removed if a signal ends this process."""
    _temporary[path] = os.getpid()
    return path


def remove_temporary(path: Path) -> None:
    """Remove a marked file, if it is there and this process made it."""
    if _temporary.get(path) == os.getpid():
        path.unlink(missing_ok=True)
    _temporary.pop(path, None)


@contextmanager
def clean_termination() -> Iterator[None]:
    """On a signal, remove the temporary files, unwind the block, and then end by that signal.

    A signal that is ignored, as under nohup, or that has a handler is left as it is.
    """
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if received:  # a terminal and a shell may each send a signal; the first is being handled
            return
        received.append(number)
        _remove_all()  # at once, in case SIGKILL follows before the block has unwound
        raise Terminated

    is_main = threading.current_thread() is threading.main_thread()
    handled = [
        signum for signum in _SIGNALS if is_main and signal.getsignal(signum) is signal.SIG_DFL
    ]
    try:
        for signum in handled:
            signal.signal(signum, stop)
        yield
    finally:
        if received:
            _remove_all()
        for signum in handled:
            signal.signal(signum, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
            raise SystemExit(128 + received[0])  # a container's PID 1 ignores the signal


def _remove_all() -> None:
    for path in list(_temporary):
        with suppress(OSError):
            remove_temporary(path)
