"""Ending on SIGTERM or SIGHUP with no temporary file left."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_temporary: dict[Path, int] = {}  # with the process that made each, as a fork inherits the rest


class Terminated(BaseException):
    """A signal has asked the process to end."""


def mark_temporary(path: Path) -> Path:
    """Note a file that must not outlast this process."""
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
        if received:  # a terminal and a shell may each send one, and the first is being handled
            return
        received.append(number)
        _remove_all()  # at once, in case SIGKILL follows before the block has unwound
        raise Terminated

    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in _SIGNALS if is_main and signal.getsignal(each) is signal.SIG_DFL]
    try:
        for each in taken:
            signal.signal(each, stop)
        yield
    finally:
        if received:
            _remove_all()
        for each in taken:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
            raise SystemExit(128 + received[0])  # a container's first process outlives the signal


def _remove_all() -> None:
    for path in list(_temporary):
        with suppress(OSError):
            remove_temporary(path)
