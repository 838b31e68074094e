"""Progress events, which the stages send and the terminal draws."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all (0 where unknown)."""


def silent(stage: str, done: int, total: int) -> None:
    """Ignore a progress event."""


def tracked(progress: Progress, stage: str, results: Iterable[T], total: int) -> Iterator[T]:
    """Pass results through, sending an event for each."""
    progress(stage, 0, total)
    for done, result in enumerate(results, 1):
        progress(stage, done, total)
        yield result
