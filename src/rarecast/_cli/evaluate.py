"""The command that evaluates predictions."""

from typing import TYPE_CHECKING, Any

import click

from rarecast._cli import options
from rarecast._cli.options import READING, given, take
from rarecast._cli.terminal import watch_warnings
from rarecast._cluster import connect

if TYPE_CHECKING:
    from rarecast._evaluation.results import Evidence
    from rarecast._tables.table import Table

_OF_DATA = ("history", "related", "sample_weight", "groups")
_FOR_COLUMNS = ("probability", "prediction", "regression", "negative_keep_rate", "pos_label")


@click.command()
@click.argument("data")
@options.column(
    "--target", "The column that holds the outcome.  [default: the model's or the store's]"
)
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="Score DATA with this model. Repeat it to set challengers beside the first.",
)
@options.history
@options.column("--probability", "A column of probabilities or scores. Repeatable.", multiple=True)
@options.column("--prediction", "A column of predicted labels. Repeatable.", multiple=True)
@click.option("--regression", is_flag=True, default=None, help="The predictions are numbers.")
@options.threshold
@click.option(
    "--negative-keep-rate",
    type=float,
    metavar="SHARE",
    help="First correct the probabilities for training on this share of the non-events.",
)
@options.column("--by", "Also give the metrics for each value of this column.")
@options.roles
@click.option(
    "--confidence-level", type=float, metavar="LEVEL", help="Of the intervals.  [default: 0.95]"
)
@click.option("--n-resamples", type=int, metavar="N", help="Of a bootstrap.  [default: 1000]")
@options.together(options.random_state, options.reporting, options.computing, options.reading)
def evaluate(
    data: str,
    models: tuple[str, ...],
    reports: tuple[str, ...],
    as_json: bool,
    strict: bool,
    progress: bool,
    **keywords: Any,
) -> None:
    """Evaluate a model, or any predictions, on labelled rows.

    Give --model, or the columns of DATA that hold the predictions. Several are compared with the
    first. The threshold is each model's own, or else 0.5 for probabilities.
    """
    reading = take(keywords, *READING)
    keywords = given(**keywords)
    models = tuple(dict.fromkeys(models))
    _check_together(models, keywords)
    data_options = reading | {name: keywords[name] for name in _OF_DATA if name in keywords}

    from msgspec import structs

    from rarecast._api.report import Report
    from rarecast._cli import steps
    from rarecast._workflows.evaluate.predictions import evaluate_columns, ignored_by_regression

    with watch_warnings(strict) as warnings:
        table, history = steps.open_with_history(
            data, keywords.pop("history", None), reading, keywords.pop("related", None)
        )
        steps.check_outputs([], reports, table, history, *models)
        if not models:
            if "target" not in keywords and not table.store:
                raise click.UsageError("Name the column that holds the outcome with --target.")
            if keywords.pop("n_jobs", 1) != 1:
                warnings.ignore(["n_jobs"], "without --model, the work is done on one thread")
            if "regression" in keywords:
                warnings.add(ignored_by_regression(keywords.get("n_resamples", 0)))
            evidence = evaluate_columns(table, **keywords)
        else:
            evidence = _of_models(models, table, progress, history=history, **keywords)
            several = len(models) > 1
            evidence = structs.replace(
                evidence, data_options=steps.as_shown(data_options), names_are_files=several
            )
        model = models[0] if len(models) == 1 else None
        steps.deliver(
            Report(evidence), warnings, reports=reports, as_json=as_json, model=model, data=data
        )


def _check_together(models: tuple[str, ...], keywords: dict[str, Any]) -> None:
    if models:
        if stray := [name.replace("_", "-") for name in _FOR_COLUMNS if name in keywords]:
            raise click.UsageError(f"--{stray[0]} does not go with --model.")
    elif not keywords.keys() & {"probability", "prediction"}:
        raise click.UsageError("Say what to evaluate: --model, --probability or --prediction.")
    elif keywords.keys() & {"scheduler", "workers"}:
        raise click.UsageError("--scheduler and --workers go with --model.")
    elif stray := [name for name in ("history", "related") if name in keywords]:
        raise click.UsageError(f"--{stray[0]} goes with --model.")


def _of_models(
    models: tuple[str, ...],
    table: "Table",
    progress: bool,
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    **keywords: Any,
) -> "Evidence":
    from rarecast._cluster import runner_for
    from rarecast._render.progress import terminal_progress
    from rarecast._storage.archive import load_model
    from rarecast._workflows.evaluate.models import evaluate_models

    artifacts = {path if len(models) > 1 else "model": load_model(path) for path in models}
    with connect(scheduler, workers) as client, terminal_progress(progress) as advance:
        runner = runner_for(client, n_jobs)
        return evaluate_models(artifacts, table, runner, advance, **keywords)[0]
