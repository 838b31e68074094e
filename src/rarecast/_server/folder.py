"""The service's temporary folder, which holds the scorer's snapshot and the metrics' files."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # read when a worker imports prometheus_client


@contextmanager
def locked_folder() -> Iterator[Path]:
    """Make a folder that only this user can open, and remove it afterwards.

    It is locked meanwhile, as systemd-tmpfiles deletes old files unless their folder has a flock.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="rarecast-"))
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with suppress(OSError):  # some file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield Path(folder)
