"""The command that scores rows."""

from pathlib import Path
from typing import Any

import click

from rarecast._cli import options
from rarecast._cli.options import READING, given, take
from rarecast._cli.terminal import watch_warnings, wrote
from rarecast._cluster import connect
from rarecast._core.errors import UsageError
from rarecast._core.outputs import own_descriptor

_COUNT = click.IntRange(min=0)


@click.command()
@click.argument("model")
@click.argument("data")
@click.option(
    "-o",
    "--out",
    metavar="OUT",
    default="-",
    help="A .csv, .tsv, .jsonl or .parquet file; on a cluster, a folder.  [default: CSV on stdout]",
)
@options.history
@options.column("--keep", "A column to copy to the output. Repeatable.", multiple=True)
@click.option("--top", type=_COUNT, metavar="K", help="Flag exactly the K riskiest rows.")
@click.option("--reasons", type=_COUNT, metavar="K", help="Give each row's K strongest columns.")
@click.option("--adverse", is_flag=True, help="Give only the reasons that raise the row's risk.")
@click.option(
    "--escape-formulas/--no-escape-formulas",
    default=True,
    show_default=True,
    help="Put an apostrophe before text that a spreadsheet would run.",
)
@options.together(options.strict, options.computing, options.reading)
def predict(
    model: str,
    data: str,
    out: str,
    history: str | None,
    related: dict[str, str] | None,
    strict: bool,
    scheduler: str | None,
    workers: int | None,
    progress: bool,
    **keywords: Any,
) -> None:
    """Score new rows, and warn if they have drifted.

    Writes a probability and a prediction for each row of DATA, in order.
    """
    from rarecast._cli import steps
    from rarecast._render.progress import terminal_progress
    from rarecast._scoring.partitioned import remove_drafts
    from rarecast._storage.archive import load_model
    from rarecast._tables.writing import output_format
    from rarecast._workflows.predict import score_file

    is_local = scheduler is None and workers is None
    if out == "-" and not is_local:
        raise click.UsageError("A cluster writes a folder of parts. Name it with -o.")
    with watch_warnings(strict) as warnings:
        frozen = load_model(model).model
        table, earlier = steps.open_with_history(data, history, take(keywords, *READING), related)
        if is_local and out != "-":
            steps.check_outputs([out], [], table, earlier, model)
            output_format(out)
        # Bars would garble rows that are streaming to the same screen.
        bars = terminal_progress(progress and out != "-" and own_descriptor(out) is None)
        try:
            with connect(scheduler, workers) as client, bars as advance:
                findings = score_file(
                    frozen,
                    table,
                    out,
                    history=earlier,
                    client=client,
                    progress=advance,
                    **given(**keywords),
                )
        except BaseException as error:
            # Our workers were stopped midway. A folder that was refused may be another job's.
            if workers and not isinstance(error, UsageError):
                remove_drafts(Path(out).expanduser())
            raise
        warnings.add(findings)
        if out != "-":
            wrote(out)
