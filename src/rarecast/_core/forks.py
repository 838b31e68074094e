"""Detecting a forked process in which Polars would hang.

A child forked after Polars started its thread pool has none of the threads, and waits for them
forever. Polars neither restarts them nor reports this, so the child runs one small query as a
probe.
"""

import os
import sys
import threading
from functools import cache
from time import monotonic

# The probe normally takes milliseconds. Falling back to plain Python is harmless, but an error on a
# machine that is merely busy is not, so the error waits longer.
_SECONDS_TO_FALL_BACK, _SECONDS_TO_REFUSE = 0.5, 5.0
_forked_with_polars = False


def _after_fork() -> None:
    global _forked_with_polars
    _forked_with_polars = "polars" in sys.modules
    _start_probe.cache_clear()


@cache
def _start_probe() -> tuple[threading.Event, float]:
    import polars as pl

    finished = threading.Event()

    def probe() -> None:
        try:
            pl.read_csv(b"a,b\n1,2\n")[[0]]
        finally:
            finished.set()

    threading.Thread(target=probe, daemon=True).start()
    return finished, monotonic()


def _probe_timed_out(seconds: float) -> bool:
    if not _forked_with_polars:
        return False
    finished, start = _start_probe()
    return not finished.wait(max(0, start + seconds - monotonic()))


def lacks_polars_threads() -> bool:
    """Say whether Polars' threads seem to be gone, so that plain Python should be used."""
    return _probe_timed_out(_SECONDS_TO_FALL_BACK)


def require_polars_threads(work: str, *, unless_single: bool = False) -> None:
    """Raise RuntimeError if Polars would hang. ``work`` names the operation in the message.

    ``unless_single`` is for work that Polars does on the calling thread if its pool has one thread.
    """
    if not lacks_polars_threads():
        return
    if unless_single and sys.modules["polars"].thread_pool_size() == 1:
        return
    if _probe_timed_out(_SECONDS_TO_REFUSE):
        raise RuntimeError(
            f"{work} needs Polars' threads, and this process has none: it was forked after they "
            'had started. Start processes with multiprocessing.get_context("spawn"), or fork '
            "before anything uses Polars; rarecast.load does not."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
