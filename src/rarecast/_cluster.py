"""Running tasks on Dask: connecting to a cluster or starting one, and its ``Runner``."""

import logging
import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BytesIO
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from rarecast._core.errors import UsageError, needs_extra
from rarecast._core.finding import warn_of
from rarecast._core.runner import Held, Runner, Threads, thread_count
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

    @property
    def max_buckets(self) -> int:
        """Each piece is a task of its own, so there are only enough to balance the workers."""
        return self._max_pending

    @property
    def _max_pending(self) -> int:
        return _PENDING_TASKS_PER_THREAD * max(1, sum(self.client.nthreads().values()))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the results in order. Few tasks are pending at once, which bounds memory."""
        shared, max_pending = self._submit(_Pickled, *_pickled(function)), self._max_pending
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(self._submit(_run, shared, *_pickled(item)))
                if len(pending) > max_pending:
                    yield pending.popleft().result().value
            while pending:
                yield pending.popleft().result().value
        finally:
            self.client.cancel([*pending, shared])

    def hold(self, function: Callable[[T], R], items: Iterable[T]) -> list[Held[R]]:
        """Start the tasks. A worker keeps each result for as long as anything here refers to it."""
        shared = self._submit(_Pickled, *_pickled(function))
        return [_OnWorker(self._submit(_run, shared, *_pickled(item))) for item in items]

    def _submit(self, function: Callable[..., object], *arguments: object) -> Any:
        with warnings.catch_warnings():
            # Scattering would bypass the scheduler, but scattered data is lost if its worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False)


class _OnWorker(Held[T]):
    """The client's handle on a result that a worker holds."""

    def __init__(self, future: Any) -> None:
        self.future = future

    @property
    def value(self) -> T:
        result: Held[T] = self.future.result()
        return result.value

    def __getitem__(self, index: int) -> Held[Any]:
        return _OnWorker(self.future.client.submit(_item, self.future, index))


class _Result(Held[T]):
    """A result on a worker. Its size lets Dask take a task to the data, and not the reverse."""

    def __sizeof__(self) -> int:
        return _size_of(self.value)


def _size_of(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size_of, value))
    if hasattr(value, "estimated_size"):
        return int(value.estimated_size())
    return int(getattr(value, "nbytes", 0)) or sys.getsizeof(value)


def _pickled(value: object) -> tuple[bytes, list[Any]]:
    """Pickle a value, and list the futures of the held results in it, which Dask then supplies.

    Values are pickled here, or Dask would search them for its own tasks and keys.
    """
    stream, futures = BytesIO(), list[Any]()

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            if not isinstance(part, _OnWorker):
                return None
            futures.append(part.future)
            return len(futures) - 1

    Pickler(stream).dump(value)
    return stream.getvalue(), futures


@dataclass(frozen=True)
class _Pickled:
    """What `_pickled` returned, on a worker, with the results in place of the futures."""

    content: bytes
    results: Sequence[Held[Any]]

    def load(self) -> Any:
        results = self.results

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> Held[Any]:
                return results[index]

        return Unpickler(BytesIO(self.content)).load()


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


def _run(function: _Pickled, item: bytes, results: Sequence[Held[Any]]) -> Held[Any]:
    return _Result(function.load()(_Pickled(item, results).load()))


def _item(result: Held[Any], index: int) -> Held[Any]:
    return _Result(result.value[index])
