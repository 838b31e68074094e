"""Forked processes. If Polars' threads had started, the child has none and waits for them forever.

Polars neither restarts them nor tells whether they are there, so the child tries them once.
"""

import os
import sys
import threading
from functools import cache
from time import monotonic

# A trial takes milliseconds. A busy machine must not be refused, so that waits longer.
_SECONDS_TO_AVOID, _SECONDS_TO_REFUSE = 0.5, 5.0
_forked_with_polars = False


def _after_fork() -> None:
    global _forked_with_polars
    _forked_with_polars = "polars" in sys.modules
    _trial.cache_clear()


@cache
def _trial() -> tuple[threading.Event, float]:
    import polars as pl

    answered = threading.Event()

    def ask() -> None:
        try:
            pl.read_csv(b"a,b\n1,2\n")[[0]]
        finally:
            answered.set()

    threading.Thread(target=ask, daemon=True).start()
    return answered, monotonic()


def _is_silent(seconds: float) -> bool:
    if not _forked_with_polars:
        return False
    answered, start = _trial()
    return not answered.wait(max(0, start + seconds - monotonic()))


def lacks_polars_threads() -> bool:
    """Say whether to work in plain Python, where there is that choice."""
    return _is_silent(_SECONDS_TO_AVOID)


def require_polars_threads(work: str, *, unless_single: bool = False) -> None:
    """Refuse work that would never end. Polars does some work itself if it had only one thread."""
    if not lacks_polars_threads():
        return
    if unless_single and sys.modules["polars"].thread_pool_size() == 1:
        return
    if _is_silent(_SECONDS_TO_REFUSE):
        raise RuntimeError(
            f"{work} needs Polars' threads, and this process has none: it was forked after they "
            'had started. Start processes with multiprocessing.get_context("spawn"), or fork '
            "before anything uses Polars; rarecast.load does not."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
