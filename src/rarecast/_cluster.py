"""Running tasks on Dask: connecting to a cluster or starting one, and its ``Runner``."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pickle import dumps, loads
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from rarecast._core.errors import UsageError, needs_extra
from rarecast._core.finding import warn_of
from rarecast._core.runner import Runner, Threads, thread_count
from rarecast._findings.models import option_ignored

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_PENDING_TASKS_PER_THREAD = 4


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
        raise ImportError(needs_extra("A cluster", "Dask", "dask")) from None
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
    """Yield a local cluster, and delete its scratch files when it closes."""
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
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "memory_limit": None,
        "silence_logs": logging.CRITICAL,
    }


@dataclass(frozen=True)
class Cluster:
    """Runs each task on a worker. A task is a pure function, so one that is lost is run again."""

    client: Any

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the results in order. Few tasks are pending at once, which bounds memory."""
        client = self.client
        shared = self._submit(bytes, dumps(function))
        max_pending = _PENDING_TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(self._submit(_run, shared, dumps(item)))
                if len(pending) > max_pending:
                    yield loads(pending.popleft().result())
            while pending:
                yield loads(pending.popleft().result())
        finally:
            client.cancel([*pending, shared])

    def _submit(self, function: Callable[..., bytes], *arguments: object) -> Any:
        with warnings.catch_warnings():
            # Scattering would bypass the scheduler, but scattered data is lost if its worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False)


def runner_for(client: Any, n_jobs: int | None) -> Runner:
    """Return the cluster if there is one, or else threads."""
    if client is None:
        return Threads(thread_count(n_jobs))
    if n_jobs not in (None, 1, -1):  # these values agree with what the workers do anyway
        warn_of([option_ignored("n_jobs", "a cluster's workers have their own threads")], depth=3)
    return cluster_runner(client)


def cluster_runner(client: Any) -> Runner:
    """Return a runner, after checking that every worker has this version of rarecast."""
    if not all(hasattr(client, name) for name in ("submit", "run", "nthreads")):
        raise UsageError(f"client is {client!r}. Give a distributed.Client, or None to work here.")

    # A nested function is pickled by value, so a worker without rarecast can still run it.
    def installed() -> str:
        try:
            return f"rarecast {__import__('rarecast').__version__}"
        except ImportError:
            return "no rarecast"

    worker_versions = client.run(installed)
    if not worker_versions:
        raise ConnectionError(
            "The cluster has no workers. Start some, and wait for them to join the scheduler."
        )
    for address, version in worker_versions.items():
        if version != installed():
            raise ConnectionError(
                f"The worker at {address} has {version}, and this machine has {installed()}. "
                "Install the same version everywhere, and restart the workers."
            )
    return Cluster(client)


def _run(function: bytes, item: bytes) -> bytes:
    # Arguments and results are pickled here, or Dask would search them for its own tasks and keys.
    return dumps(loads(function)(loads(item)))
