"""Running tasks on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pickle import dumps, loads
from typing import Any, TypeVar

from rarecast._core.errors import UsageError
from rarecast._core.findings import option_ignored, warn_of
from rarecast._core.runner import Runner, Threads, thread_count

T = TypeVar("T")
R = TypeVar("R")

_TASKS_AHEAD_A_THREAD = 4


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
