"""The command that trains again for each period, and scores it."""

from typing import Any

import click

from rarecast._cli import options
from rarecast._cli.options import READING, given, take
from rarecast._cli.terminal import watch_warnings
from rarecast._cluster import connect
from rarecast._core.finding import Finding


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
@click.option(
    "-o", "--out", metavar="OUT", help="Write the scored rows: .csv, .tsv, .jsonl or .parquet."
)
@options.column("--keep", "A column to copy to the scored rows. Repeatable.", multiple=True)
@options.together(options.target, options.recipe, options.refit)
@options.together(options.reporting, options.computing, options.reading)
def backtest(
    data: str,
    out: str | None,
    keep: tuple[str, ...],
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
    if keep and out is None:
        raise click.UsageError(
            "--keep copies a column to the scored rows. Name their file with -o."
        )
    if out == "-":
        raise click.UsageError("The report takes standard output. Give -o the name of a file.")

    from rarecast._api.train import backtest
    from rarecast._cli import steps
    from rarecast._core.runner import Threads, thread_count
    from rarecast._tables.writing import output_format, write_table
    from rarecast._workflows.replay import kept_columns

    with watch_warnings(strict) as warnings:
        table = steps.open_data(data, take(keywords, *READING), keywords["related"])
        written = [] if out is None else [out]
        steps.check_outputs(written, reports, table)
        if out is not None:  # refuse these before any model is trained
            output_format(out)
            kept_columns(table, [n for n in keep if table.has(n) or not table.related])
        with connect(scheduler, workers) as client:
            report = backtest(table, client=client, **given(**keywords))
        if out is not None and (replay := report._replay):
            threads, findings = Threads(thread_count(keywords["n_jobs"])), list[Finding]()
            write_table(replay.frames(keep, threads, findings), out)
            warnings.add(findings)
        steps.deliver(
            report, warnings, reports=reports, as_json=as_json, written=written, data=data
        )
