"""The command that shows how a table is read, or what a model holds."""

from pathlib import Path
from typing import Any

import click

from rarecast._cli import options
from rarecast._cli.options import given
from rarecast._cli.terminal import print_message, watch_warnings, width


@click.command()
@click.argument("file")
@options.together(options.as_json, options.strict, options.reading)
def inspect(file: str, as_json: bool, strict: bool, **reading: Any) -> None:
    """Show how a table is read, or what a model holds.

    For a table, an option overrides each decision that is shown.
    """
    from rarecast._cli import steps
    from rarecast._findings.catalogue import REFUSAL_CODES
    from rarecast._findings.refusals import allowed_codes, enforce
    from rarecast._render.formats import json_text
    from rarecast._render.model import model_dict, model_text
    from rarecast._render.overview import overview_dict, overview_text
    from rarecast._storage.archive import is_model_file, load_model
    from rarecast._workflows.inspect import overview

    with watch_warnings(strict) as warnings:
        if file.endswith(".rarecast") or is_model_file(Path(file).expanduser()):
            model = load_model(file)
            warnings.ignore(given(**reading), f"{file} is a model, not a table")
            text = (
                json_text(model_dict(model)) if as_json else model_text(model, width(), whole=True)
            )
            click.echo(text)
            warnings.add(model.evidence.findings if model.evidence else ())
            return
        table = steps.open_data(file, given(**reading) | {"allow": REFUSAL_CODES})
        seen = overview(table, allowed_codes(reading["allow"]))
        click.echo(json_text(overview_dict(seen)) if as_json else overview_text(seen, width()))
        warnings.add(seen.findings)
        for problem in seen.problems.values():
            print_message("error", problem)
        enforce(seen.findings, frozenset())
        if seen.problems:
            raise click.exceptions.Exit(1)
