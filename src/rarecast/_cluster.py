"""Running tasks on Dask: reaching or starting a cluster, and a runner for it."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pickle import dumps, loads
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from rarecast._core.errors import UsageError
from rarecast._core.finding import option_ignored, warn_of
from rarecast._core.runner import Runner, Threads, thread_count

_CONNECT_SECONDS = 10

T = TypeVar("T")
R = TypeVar("R")

_TASKS_AHEAD_A_THREAD = 4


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


@dataclass(frozen=True)
class Cluster:
    """Runs each task on a worker. A task is a pure function, so one that is lost is run again."""

    client: Any

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the results in order, taking few items ahead so that memory stays bounded."""
        client = self.client
        shared = self._submit(bytes, dumps(function))
        ahead = _TASKS_AHEAD_A_THREAD * max(1, sum(client.nthreads().values()))
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(self._submit(_run, shared, dumps(item)))
                if len(pending) > ahead:
                    yield loads(pending.popleft().result())
            while pending:
                yield loads(pending.popleft().result())
        finally:
            client.cancel([*pending, shared])

    def _submit(self, function: Callable[..., bytes], *arguments: object) -> Any:
        with warnings.catch_warnings():
            # Scattering would spare the scheduler the bytes, but is lost for good with a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False)


def runner_for(client: Any, n_jobs: int | None) -> Runner:
    """Return the cluster if there is one, or else threads."""
    if client is None:
        return Threads(thread_count(n_jobs))
    if n_jobs not in (None, 1, -1):  # one thread for a task, and every thread of the workers
        warn_of([option_ignored("n_jobs", "a cluster's workers have their own threads")], depth=3)
    return cluster_runner(client)


def cluster_runner(client: Any) -> Runner:
    """Check that every worker runs this release, whose results must merge with ours."""
    if not all(hasattr(client, name) for name in ("submit", "run", "nthreads")):
        raise UsageError(f"client is {client!r}. Give a distributed.Client, or None to work here.")

    def installed() -> str:  # local, so that it is sent whole and needs no rarecast to arrive
        try:
            return f"rarecast {__import__('rarecast').__version__}"
        except ImportError:
            return "no rarecast"

    theirs = client.run(installed)
    if not theirs:
        raise ConnectionError(
            "The cluster has no workers. Start some, and wait for them to join the scheduler."
        )
    for address, found in theirs.items():
        if found != installed():
            raise ConnectionError(
                f"The worker at {address} has {found}, and this machine has {installed()}. "
                "Install the same version everywhere, and restart the workers."
            )
    return Cluster(client)


def _run(function: bytes, item: bytes) -> bytes:
    # Bytes both ways, or Dask would search the arguments for tasks and keys of its own.
    return dumps(loads(function)(loads(item)))
