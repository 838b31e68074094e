"""Reaching a Dask cluster, or starting one on this machine."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from rarecast._core.errors import UsageError

_CONNECT_SECONDS = 10


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    """Yield a client for an existing scheduler or for new local workers; with neither, None."""
    if scheduler is None and workers is None:
        yield None
        return
    if scheduler is not None and workers is not None:
        raise UsageError("--scheduler joins a cluster and --workers starts one. Give one of them.")
    try:
        import distributed
    except ImportError:
        raise ImportError(
            'A cluster needs Dask, which is not installed. Install rarecast with its "dask" '
            'extra: pip install ".[dask]" in its source folder.'
        ) from None
    dask: Any = distributed
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(_local_cluster(dask, workers))
        try:
            client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"No Dask scheduler answers at {scheduler} ({error}). Check that it is running, "
                "and that the address has the form tcp://HOST:8786."
            ) from None
        yield stack.enter_context(client)


@contextmanager
def _local_cluster(distributed: Any, workers: int | None) -> Iterator[Any]:
    """Yield a cluster whose scratch files go when it does."""
    from dask import config

    with (
        TemporaryDirectory(prefix="rarecast-", ignore_cleanup_errors=True) as scratch,
        config.set(temporary_directory=scratch),
        distributed.LocalCluster(**local_settings(workers)) as cluster,
    ):
        yield cluster


def local_settings(workers: int | None) -> dict[str, Any]:
    """Return the settings of a cluster that only this machine can reach."""
    return {
        "n_workers": workers,
        "threads_per_worker": 1,
        # Dask's default dashboard would listen on every interface.
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "memory_limit": None,
        "silence_logs": logging.CRITICAL,
    }
