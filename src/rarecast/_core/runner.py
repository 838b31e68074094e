"""Running tasks on threads or a cluster, and reporting their progress."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Generic, Protocol, TypeVar, cast

from rarecast._core.errors import UsageError
from rarecast._core.outputs import Terminated

T = TypeVar("T")
R = TypeVar("R")


Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all (0 where unknown)."""


class Held(Generic[T]):
    """A task's result that stays where it was computed. It may be any part of a later task."""

    def __init__(self, value: T) -> None:
        self._value = value

    @property
    def value(self) -> T:
        """The result. Outside a task, this fetches it from a cluster."""
        return self._value

    def __getitem__(self, index: int) -> "Held[Any]":
        """Hold one item of a result that is a sequence."""
        return Held(cast(Any, self._value)[index])


class Runner(Protocol):
    """Runs independent tasks. On a cluster the function, items and results are pickled."""

    @property
    def max_buckets(self) -> int:
        """The most pieces that each part is worth cutting into, to regroup a table's rows."""

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the results in the order of the items."""

    def hold(self, function: Callable[[T], R], items: Iterable[T]) -> list[Held[R]]:
        """Run the tasks, and leave their results where they are."""


def run_one(runner: Runner, function: Callable[..., R], *arguments: object) -> Held[R]:
    """Run one task, such as one that needs the held parts of a table together."""
    return runner.hold(_call, [partial(function, *arguments)])[0]


def _call(task: Callable[[], R]) -> R:
    return task()


@dataclass(frozen=True)
class Threads:
    """Runs tasks on threads, which is parallel because the heavy code releases the GIL."""

    count: int = 1
    max_buckets: ClassVar[int] = 256

    def hold(self, function: Callable[[T], R], items: Iterable[T]) -> list[Held[R]]:
        """Run the tasks, and keep their results in this process."""
        return list(map(Held, self.map(function, items)))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield the results in order. Few tasks are pending at once, which bounds memory."""
        if self.count == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(self.count)
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            # After a termination signal, do not wait for running tasks: a fit can take minutes.
            pool.shutdown(wait=not isinstance(sys.exception(), Terminated), cancel_futures=True)


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: None or -1 is every core that this process may use, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise UsageError(f"n_jobs is {n_jobs!r}. Give a number of threads, or None for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def silent(stage: str, done: int, total: int) -> None:
    """Ignore a progress report."""


def tracked(progress: Progress, stage: str, results: Iterable[T], total: int) -> Iterator[T]:
    """Yield the results, and report progress after each."""
    progress(stage, 0, total)
    for done, result in enumerate(results, 1):
        progress(stage, done, total)
        yield result
