"""The command that follows a model period by period."""

from typing import Any

import click

from rarecast._cli import options
from rarecast._cli.options import READING, given, take
from rarecast._cli.terminal import watch_warnings
from rarecast._cluster import connect


@click.command()
@click.argument("model")
@click.argument("data")
@click.option(
    "--every",
    metavar="DURATION",
    help="The length of a period, such as 1w or 1mo.  [default: up to 40 periods]",
)
@options.column("--time", "The column that says when each row happened.  [default: the model's]")
@options.column("--target", "The column that holds the outcome, if any.  [default: the model's]")
@options.together(options.history, options.reporting, options.computing, options.reading)
def monitor(
    model: str,
    data: str,
    history: str | None,
    related: dict[str, str] | None,
    reports: tuple[str, ...],
    as_json: bool,
    strict: bool,
    progress: bool,
    n_jobs: int | None,
    scheduler: str | None,
    workers: int | None,
    **keywords: Any,
) -> None:
    """Find what has changed since training, when, and what to do.

    Scores DATA with MODEL, period by period. Where labels are not known yet, it gives the figures
    to expect. With --strict, a scheduled job fails on any warning.
    """
    from rarecast._api.report import Report
    from rarecast._cli import steps
    from rarecast._cluster import runner_for
    from rarecast._render.progress import terminal_progress
    from rarecast._storage.archive import load_model
    from rarecast._workflows.monitor import monitor

    with watch_warnings(strict) as warnings:
        artifact = load_model(model)
        table, earlier = steps.open_with_history(data, history, take(keywords, *READING), related)
        steps.check_outputs([], reports, table, earlier, model)
        with connect(scheduler, workers) as client, terminal_progress(progress) as advance:
            runner = runner_for(client, n_jobs)
            evidence = monitor(
                artifact, table, runner, advance, history=earlier, **given(**keywords)
            )
        steps.deliver(
            Report(evidence), warnings, reports=reports, as_json=as_json, model=model, data=data
        )
