"""The command that trains again for each period, and scores it."""

from typing import Any

import click

from rarecast._cli import options
from rarecast._cli.options import READING, given, take
from rarecast._cli.terminal import watch_warnings
from rarecast._cluster import connect


@click.command()
@click.argument("data")
@click.option(
    "--every", metavar="DURATION", required=True, help="The length of a period, such as 1w or 1mo."
)
@click.option(
    "--periods",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many of the latest periods to test.  [default: 6]",
)
@options.together(options.recipe, options.refit)
@options.together(options.reporting, options.computing, options.reading)
def backtest(
    data: str,
    reports: tuple[str, ...],
    as_json: bool,
    strict: bool,
    scheduler: str | None,
    workers: int | None,
    **keywords: Any,
) -> None:
    """Find out whether the results hold up over time.

    For each of the latest periods of DATA, trains a model on what was known before it, and scores
    the period. It needs --time.
    """
    if keywords["time"] is None:
        raise click.UsageError("Name the column that says when each row happened with --time.")

    from rarecast._api.train import backtest
    from rarecast._cli import steps

    with watch_warnings(strict) as warnings:
        table = steps.open_data(data, take(keywords, *READING))
        steps.check_outputs([], reports, table)
        with connect(scheduler, workers) as client:
            report = backtest(table, client=client, **given(**keywords))
        steps.deliver(report, warnings, reports=reports, as_json=as_json, data=data)
