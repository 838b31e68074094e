"""The command that serves a model over HTTP."""

import os
from functools import partial
from typing import Any

import click

from rarecast._cli import options
from rarecast._cli.terminal import watch_warnings
from rarecast._core.errors import needs_extra
from rarecast._findings.refusals import allowed_codes


@click.command()
@click.argument("model")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port; 0 takes any free one.",
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    default=1,
    show_default=True,
    help="Processes that answer requests.",
)
@click.option(
    "--store",
    metavar="FILE|URL",
    help="Keep records, answers and labels in this SQLite file or postgresql:// database.  "
    "[default: a file beside MODEL, if one is needed]",
)
@options.column("--id", "The key of a record.  [default: the service makes one]")
@options.history
@click.option("--shadow", metavar="MODEL", help="A challenger, whose scores are only stored.")
@click.option(
    "--blocks",
    metavar="ACTION",
    multiple=True,
    help="An action that hides the outcome; under a two-way rule, flagged. Repeatable.",
)
@click.option(
    "--audit",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Let this share of the records to block through, at random.",
)
@click.option("--no-auth", is_flag=True, help="Allow a host other than loopback without a token.")
@options.reading_without_types
def serve(
    model: str,
    host: str,
    port: int,
    workers: int,
    store: str | None,
    id: str | None,
    history: str | None,
    related: dict[str, str] | None,
    shadow: str | None,
    blocks: tuple[str, ...],
    audit: float | None,
    no_auth: bool,
    **reading: Any,
) -> None:
    """Score records over HTTP.

    POST /predict takes {"records": [{...}]}, and GET /openapi.json describes the model's columns.
    With a store, the service remembers its records and takes their labels at POST /labels.
    If RARECAST_TOKEN is set, every route but /health needs it as a bearer token. The options for
    reading a table apply to --history and --related, and --allow to the requests too.
    """
    from rarecast._server.access import TOKEN_VARIABLE, required_token

    token = required_token(os.environ.get(TOKEN_VARIABLE), host, no_auth)
    try:
        import rarecast._server.app  # noqa: F401 (so that it fails here, and not in each worker)
        from rarecast._server.workers import run_workers
    except ModuleNotFoundError as error:
        raise ImportError(needs_extra("The service", error.name, "serve")) from None
    from rarecast._cli.steps import open_data, open_related
    from rarecast._workflows.serve import Settings, start

    with watch_warnings(strict=False) as warnings:
        if token and no_auth:
            warnings.ignore(["no_auth"], f"{TOKEN_VARIABLE} is set, so requests need it")
        reading = options.given(**reading)
        allow = allowed_codes(reading.get("allow"))
        if history is None and related is None:
            unused = [keyword for keyword in reading if keyword != "allow"]
            warnings.ignore(unused, "it applies to --history, which is not given")
        table = None if history is None else open_data(history, reading)
        opener = partial(open_related, related, reading)
        settings = Settings(model, store, id, shadow, blocks, audit, allow, opener)
        settings, deployment, findings = start(settings, table)
        warnings.add(findings)
    del table
    run_workers(settings, deployment, token, host, port, workers)
