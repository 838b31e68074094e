"""Progress events, which the stages send and the terminal draws."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all (0 where unknown)."""


def silent(stage: str, done: int, total: int) -> None:
    """Ignore a progress event."""
