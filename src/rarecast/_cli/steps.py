"""What commands do before and after their work. Importing this loads the numeric libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from rarecast._api.report import Report
from rarecast._cli import terminal
from rarecast._core.cloud.address import Location
from rarecast._core.errors import UsageError
from rarecast._core.finding import warn_of
from rarecast._core.outputs import check_output, own_descriptor
from rarecast._history.related.relations import naming_the_table, with_stored_related
from rarecast._render.formats import json_text, report_writer
from rarecast._render.text import summary_text
from rarecast._store.database import without_password
from rarecast._tables.ignored import ignored_options
from rarecast._tables.options import ReadOptions
from rarecast._tables.table import Table, open_table

Related = Mapping[str, Any] | None  # what --related gives: paths, or the entries of a training


def open_data(data: str, reading: dict[str, Any], related: Related = None) -> Table:
    """Open a table without reading its rows, and warn of the options that do not suit it."""
    table = open_table(data, ReadOptions(**reading))
    warn_of(ignored_options(table))
    return _with_related(table, related, reading)


def open_with_history(
    data: str, history: str | None, reading: dict[str, Any], related: Related
) -> tuple[Table, Table | None]:
    """Open a table and its history, which may be the same."""
    if history is not None and history != data:
        return open_two(data, history, reading, related)
    table = open_data(data, reading, related)
    return table, None if history is None else table


def open_two(
    data: str, other: str, reading: dict[str, Any], related: Related
) -> tuple[Table, Table]:
    """Open two tables. An option may suit just one, and ``types`` applies only to the first."""
    options = ReadOptions(**reading)
    tables = open_table(data, options), open_table(other, replace(options, types=None))
    warn_of(ignored_options(*tables))
    return _with_related(with_stored_related(*tables), related, reading), tables[1]


def _with_related(table: Table, related: Related, reading: dict[str, Any]) -> Table:
    tables = {**table.related, **open_related(related, reading)}
    for name in (name for name in related or () if name not in tables):
        raise click.UsageError(f"No table is called {name!r}. Give it with --related {name}=DATA.")
    return table.with_related(tables)


def open_related(related: Related, reading: dict[str, Any]) -> dict[str, Table]:
    """Open the tables of --related. They share the options for text, but not those of layout."""
    options = replace(ReadOptions(**reading), types=None, sheet=None, header=None)
    tables = {}
    for name, entry in (related or {}).items():
        if data := entry if isinstance(entry, str) else entry.get("data"):
            with naming_the_table(name):
                tables[name] = open_table(data, options)
    return tables


def check_outputs(
    outputs: Sequence[str], reports: Sequence[str], *inputs: Table | str | None
) -> None:
    """Refuse, before the work starts, any output that could not be written or would lose a file."""
    read: list[Location | str] = ["/dev/stdin"]  # which may be redirected from a file
    for source in filter(None, inputs):
        read += source.all_paths if isinstance(source, Table) else [source]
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
    model: str | None = None,
    data: str | None = None,
) -> None:
    """Save the reports before printing the results, so that a closed pipe cannot lose a file."""
    report = named(report, model, data)
    for path in reports:
        report.save(path)
    if as_json:
        show(json_text(report.to_dict()), *written, *reports)
    else:
        show(summary_text(report._evidence, terminal.width(), warnings=False), *written, *reports)
    warnings.add(report.findings)
    terminal.wrote(*written, *reports)


def show(results: str, *written: str) -> None:
    """Print the results: on standard error, if a file that was written took standard output."""
    click.echo(results, err=1 in map(own_descriptor, written))


def named(report: Report, model: str | None, data: str | None) -> Report:
    """Return a copy of a report with its file names set, for the commands that it suggests."""
    return Report(structs.replace(report._evidence, model_file=_file(model), data_file=_file(data)))


def _file(path: str | None) -> str | None:
    """Return a path as it was typed, unless it names a stream that a later command cannot read."""
    if path is None or path == "-" or own_descriptor(path) is not None:
        return None
    return without_password(path)


def as_shown(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that name tables, without any password."""
    shown = dict(options)
    if "history" in shown:
        shown["history"] = without_password(shown["history"])
    if "related" in shown:
        shown["related"] = {name: without_password(data) for name, data in shown["related"].items()}
    return shown
