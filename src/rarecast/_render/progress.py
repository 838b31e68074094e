"""Progress bars on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rarecast._core.runner import Progress, silent
from rarecast._render.escapes import visible


@contextmanager
def terminal_progress(enabled: bool) -> Iterator[Progress]:
    """Yield a callback that draws a bar for each stage, where a terminal or notebook shows it."""
    if not enabled:
        yield silent
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    # Asked directly, because FORCE_COLOR makes rich take a log file for a terminal.
    if not (console.is_jupyter or sys.stderr.isatty()):
        yield silent
        return
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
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
