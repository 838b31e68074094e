"""Detecting a forked process in which Polars would hang.

A child forked after Polars started its thread pool has none of the threads, and waits for them
forever. Polars neither restarts them nor reports this, so the child runs one small query as a
probe.
"""

import os
import sys
import threading
from functools import cache

_PROBE_SECONDS = 5.0  # it normally takes milliseconds, but the machine may be busy
_forked_with_polars = False


def _after_fork() -> None:
    global _forked_with_polars
    _forked_with_polars = "polars" in sys.modules
    _has_polars_threads.cache_clear()


@cache
def _has_polars_threads() -> bool:
    import polars as pl

    probe = threading.Thread(target=lambda: pl.read_csv(b"a,b\n1,2\n")[[0]], daemon=True)
    probe.start()
    probe.join(_PROBE_SECONDS)
    return not probe.is_alive()


def require_polars_threads(work: str) -> None:
    """Raise RuntimeError if Polars would hang. ``work`` names the operation in the message."""
    if _forked_with_polars and not _has_polars_threads():
        raise RuntimeError(
            f"{work} needs Polars' threads, and this process has none: it was forked after they "
            'had started. Start processes with multiprocessing.get_context("spawn"), or fork '
            "before anything uses Polars; rarecast.load does not."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
