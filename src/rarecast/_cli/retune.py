"""The command that changes a model's threshold or calibration."""

from typing import Any

import click

from rarecast._cli import options
from rarecast._cli.options import READING, given, take
from rarecast._cli.terminal import watch_warnings, width, wrote


@click.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option("-o", "--out", metavar="MODEL", required=True, help="The file for the new model.")
@options.together(options.history, options.threshold, options.calibration)
@click.option("--prevalence", type=float, metavar="RATE", help="The event rate to expect from now.")
@options.column("--target", "The column of DATA that holds the outcome.  [default: the model's]")
@options.together(options.reporting, options.reading)
def retune(
    model: str,
    data: str | None,
    out: str,
    history: str | None,
    related: dict[str, str] | None,
    target: str | None,
    reports: tuple[str, ...],
    as_json: bool,
    strict: bool,
    **keywords: Any,
) -> None:
    """Change the threshold or calibration without retraining.

    With DATA, labelled rows that the model was not trained on, the calibration is fitted to them.
    Without, the held-out scores that the model keeps are used.
    """
    reading = take(keywords, *READING)
    if data is None and not given(**keywords):
        raise click.UsageError("Give DATA, --threshold, --action, --calibration or --prevalence.")

    from rarecast._api.report import Report
    from rarecast._cli import steps
    from rarecast._core.runner import Threads, thread_count
    from rarecast._findings.refusals import allowed_codes
    from rarecast._render.formats import json_text
    from rarecast._render.model import model_dict, model_text
    from rarecast._storage.archive import load_model, save_model
    from rarecast._workflows.retune import retune

    with watch_warnings(strict) as warnings:
        allow = allowed_codes(reading.get("allow"))
        if data is None:
            reading.pop("allow", None)
            warnings.ignore(
                [*reading, *given(history=history, related=related)], "no data is given"
            )
        table, earlier = (
            steps.open_with_history(data, history, reading, related)
            if data is not None
            else (None, None)
        )
        steps.check_outputs([out], reports, table, earlier, model)
        threads = Threads(thread_count(None))
        artifact, findings = retune(
            load_model(model),
            table,
            threads,
            history=earlier,
            target=target,
            allow=allow,
            **keywords,
        )
        warnings.add(findings)
        if reports and artifact.evidence is None:
            raise click.UsageError("This model has no labelled scores to report on. Give DATA.")
        save_model(artifact, out)
        if artifact.evidence is None:
            text = json_text(model_dict(artifact)) if as_json else model_text(artifact, width())
            steps.show(text, out)
            wrote(out)
        else:
            report = Report(artifact.evidence)
            steps.deliver(
                report,
                warnings,
                reports=reports,
                as_json=as_json,
                written=[out],
                model=out,
                data=data,
            )
