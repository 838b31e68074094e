"""What commands do before and after their work. Importing this loads the numeric libraries."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rarecast._api.report import Report
from rarecast._cli import terminal
from rarecast._core.errors import UsageError
from rarecast._core.outputs import check_output
from rarecast._render.data import json_text
from rarecast._render.formats import report_writer
from rarecast._render.summary import summary_text
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table, open_table


def open_data(data: str, reading: dict[str, Any]) -> Table:
    """Open a table without reading its rows."""
    return open_table(data, ReadOptions(**reading))


def check_outputs(
    outputs: Sequence[str], reports: Sequence[str], *inputs: Table | str | None
) -> None:
    """Refuse, before the work starts, any output that could not be written or would lose a file."""
    read: list[Path | str] = ["/dev/stdin"]  # which may be redirected from a file
    for source in filter(None, inputs):
        read += source.paths if isinstance(source, Table) else [source]
    written: set[Path] = set()
    for output in (*outputs, *reports):
        if output == "-":
            raise UsageError("A model or a report goes to a file. To pipe the results, use --json.")
        check_output(output, read)
        if (path := Path(output).expanduser().resolve()) in written:
            raise UsageError(f"{output} is given for two outputs. Give each its own name.")
        written.add(path)
    for report in reports:
        report_writer(Path(report))


def deliver(
    report: Report,
    warnings: terminal.Warnings,
    *,
    reports: Sequence[str],
    as_json: bool,
    written: Sequence[str] = (),
) -> None:
    """Save the reports and then print the results, so that a closed pipe cannot cost a file."""
    for path in reports:
        report.save(path)
    if as_json:
        click.echo(json_text(report.to_dict()))
    else:
        click.echo(summary_text(report._evidence, terminal.width(), warnings=False))
    warnings.add(report.findings)
    terminal.wrote(*written, *reports)
