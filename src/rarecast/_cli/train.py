"""The commands that fit models."""

import shlex
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rarecast._cli import options
from rarecast._cli.options import READING, given, take
from rarecast._cli.terminal import watch_warnings
from rarecast._cluster import connect
from rarecast._core.cloud.address import location
from rarecast._core.errors import DataError
from rarecast._core.outputs import own_descriptor

if TYPE_CHECKING:
    from rarecast._api.model import Model


@click.command()
@click.argument("data")
@click.option("-o", "--out", metavar="MODEL", required=True, help="The file to save the model in.")
@options.column("--target", "The column that holds the outcome. Needed unless --like is given.")
@click.option(
    "--like", metavar="MODEL", help="Take this model's target and options, but for those given."
)
@options.together(options.recipe, options.refit)
@options.together(options.reporting, options.computing, options.reading)
def train(
    data: str,
    out: str,
    like: str | None,
    reports: tuple[str, ...],
    as_json: bool,
    strict: bool,
    scheduler: str | None,
    workers: int | None,
    **keywords: Any,
) -> None:
    """Fit a model, choose its threshold and test it.

    DATA is a table (CSV, TSV, Parquet, Excel, JSON Lines...), a folder of parts, a service's store,
    or - for standard input. The default threshold rule is f1.
    """
    if like is None and keywords["target"] is None:
        raise click.UsageError("Missing option '--target', or a model to take it from with --like.")

    from rarecast._api.model import load
    from rarecast._api.train import train
    from rarecast._cli import steps

    with watch_warnings(strict) as warnings:
        keywords["like"] = None if like is None else load(like)
        table = steps.open_data(data, take(keywords, *READING), keywords["related"])
        steps.check_outputs([out], reports, table)
        steps.check_outputs([], reports, like)
        try:
            with connect(scheduler, workers) as client:
                model = train(table, client=client, **given(**keywords))
        except DataError as error:
            if error.model is None:
                raise
            raise DataError(f"{error}\n{_set_aside(error.model, out)}") from None
        model.save(out)
        steps.deliver(
            model.report,
            warnings,
            reports=reports,
            as_json=as_json,
            written=[out],
            model=out,
            data=data,
        )


def _set_aside(model: "Model", out: str) -> str:
    """Save a model whose rule was refused, and say how to go on.

    It gets a new name, since ``out`` may be the model in use.
    """
    wanted = location(out) if own_descriptor(out) is None else Path("model.rarecast")
    names = (wanted.with_stem(f"{wanted.stem}-refused-{number}") for number in count(1))
    path = next(name for name in names if not name.exists())
    model.save(str(path))
    command = shlex.join(["rarecast", "retune", str(path), "--threshold", "RULE", "-o", out])
    return f"The fitted model is in {path}. To give it another rule: {command}"


@click.command()
@click.argument("data")
@click.option("--test", metavar="DATA", help="Test on this table, not on a share of DATA.")
@options.together(
    options.target, options.recipe, options.reporting, options.computing, options.reading
)
def compare(
    data: str,
    test: str | None,
    reports: tuple[str, ...],
    as_json: bool,
    strict: bool,
    scheduler: str | None,
    workers: int | None,
    **keywords: Any,
) -> None:
    """Find out whether under-sampling helps on a table.

    Fits several strategies on DATA, from all rows to under-sampled, bagged, corrected and
    calibrated, and tests them on the same rows.
    """
    from rarecast._api.train import compare
    from rarecast._cli import steps

    if data == test == "-":
        raise click.UsageError("DATA and --test cannot both be standard input.")
    with watch_warnings(strict) as warnings:
        reading = take(keywords, *READING)
        if test is None:
            table, held_out = steps.open_data(data, reading, keywords["related"]), None
        else:
            table, held_out = steps.open_two(data, test, reading, keywords["related"])
            # Warn here, because `compare` cannot tell an explicit 0.2 from its default.
            if keywords.pop("test_size"):
                warnings.ignore(["test_size"], "the rows of test (--test) are the test rows")
        steps.check_outputs([], reports, table, held_out)
        with connect(scheduler, workers) as client:
            report = compare(table, test=held_out, client=client, **given(**keywords))
        steps.deliver(report, warnings, reports=reports, as_json=as_json, data=data)
