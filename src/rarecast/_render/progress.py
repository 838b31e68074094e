"""Progress bars, in a notebook's cell or on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from html import escape
from importlib import import_module
from typing import Literal

from rarecast._core.runner import Progress, silent
from rarecast._render.escapes import visible

_SECONDS_BETWEEN_UPDATES = 0.5


def progress_display(progress: bool | Literal["auto"]) -> AbstractContextManager[Progress]:
    """Choose where a call from Python shows its progress. "auto" shows it only in a notebook."""
    if progress and _in_notebook():
        return _notebook_progress()
    return terminal_progress(bool(progress) and progress != "auto")


@contextmanager
def terminal_progress(enabled: bool) -> Iterator[Progress]:
    """Yield a callback that draws a bar for each stage, if standard error is a terminal."""
    # Asked directly, because FORCE_COLOR makes rich take a log file for a terminal.
    if not (enabled and sys.stderr.isatty()):
        yield silent
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True, force_jupyter=False),
        transient=True,
        redirect_stdout=False,  # results may be streaming there
    )
    tasks: dict[str, progress.TaskID] = {}

    def draw(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            for task in bars.tasks:
                if task.finished or task.total is None:
                    bars.update(task.id, visible=False)
            tasks[stage] = bars.add_task(visible(stage), total=None)
        bars.update(tasks[stage], completed=done, total=total or None, visible=True)

    with bars:
        yield draw


def _in_notebook() -> bool:
    """Say whether this is the main thread of a Jupyter kernel. IPython in a terminal has none."""
    ipython = sys.modules.get("IPython")
    has_kernel = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return has_kernel and threading.current_thread() is threading.main_thread()


@contextmanager
def _notebook_progress() -> Iterator[Progress]:
    """Show the stage and a clock in one output, which needs no widgets, and empty it at the end.

    A thread updates the output, so that the clock runs through a long stage too.
    """
    latest, start, finished = ("Starting", 0, 0), time.monotonic(), threading.Event()

    def record(stage: str, done: int, total: int) -> None:
        nonlocal latest
        latest = stage, done, total

    def keep_updating() -> None:
        while not finished.wait(_SECONDS_BETWEEN_UPDATES):
            output.update(_status(*latest, time.monotonic() - start), raw=True)

    display = import_module("IPython.display").display
    output = display(_status(*latest, 0), raw=True, display_id=True)
    updater = threading.Thread(target=keep_updating, daemon=True)
    updater.start()
    try:
        yield record
    finally:
        finished.set()
        updater.join()
        output.update({"text/plain": "", "text/html": ""}, raw=True)


def _status(stage: str, done: int, total: int, seconds: float) -> dict[str, str]:
    """Return one line by its media types. With no total, the browser draws a moving bar."""
    steps, filled = (
        (f", {done} of {total}", f' value="{done}" max="{total}"') if total else ("", "")
    )
    text = f"{visible(stage)}{steps} ({int(seconds) // 60}:{int(seconds) % 60:02})"
    bar = f'<progress{filled} style="vertical-align: middle; margin-right: 0.8em"></progress>'
    html = f'<div class="tex2jax_ignore mathjax_ignore">{bar}{escape(text)}</div>'
    return {"text/plain": text, "text/html": html}
