"""The page's threshold slider: its stops, and the commands that apply a chosen threshold."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rarecast._evaluation.curves import curve
from rarecast._evaluation.results import Evidence
from rarecast._metrics.probability import only_zero_and_one
from rarecast._render.charts.decisions import threshold_axis
from rarecast._render.charts.drawing import Drawing
from rarecast._render.content import numbers
from rarecast._render.content.lookup import Lookup

_STEPS = 120
_SHOWN = ("tp", "fp", "fn", "tn", "precision", "recall", "flag_rate")
_COLUMNS = ("threshold", *_SHOWN, "specificity")
# Where each chart shows a stop: as a point, or as a vertical line where there is no y.
MARKED = {
    "precision_recall": ("recall", "precision"),
    "gain": ("flag_rate", "recall"),
    "roc": ("fpr", "recall"),
    "thresholds": ("threshold", None),
    "net_benefit": ("threshold", None),
}


def slider_stops(results: Lookup, drawings: Mapping[str, Drawing]) -> list[dict[str, Any]]:
    """Return each model's stops from the lowest threshold up, marking the report's threshold."""
    sweeps = curve(results.evidence, "thresholds").partition_by("model", as_dict=True)
    marked = MARKED | {"thresholds": (threshold_axis(results), None)}
    models = []
    for (model,), sweep in sweeps.items():
        stops = _with_own_threshold(_spaced(sweep), results, model)
        marks = {
            name: _marks(stops, drawing, *marked[name])
            for name, drawing in drawings.items()
            if name in marked and model in drawing.models
        }
        total = sum(results.counts(model))
        cost = results.rule_costs.get(model)
        models.append(
            {
                "name": model,
                "home": stops["own"].arg_max(),
                "homeCost": None if cost is None else 1000 * cost / total,
                "text": [_text(stop) for stop in stops.iter_rows(named=True)],
                "errors": (stops.select("fp", "fn").to_numpy() * 1000 / total).tolist(),
                "marks": marks,
            }
        )
    return models


def _spaced(sweep: pl.DataFrame) -> pl.DataFrame:
    """Step evenly through the logarithm of the alerts, and through the events caught.

    Even steps of the threshold or of the rows would pass all the rare events in one move.
    """
    alerts, caught = (sweep["tp"] + sweep["fp"]).to_numpy(), sweep["tp"].to_numpy()
    chosen = np.append(
        alerts.searchsorted(np.geomspace(alerts[0], alerts[-1], _STEPS)),
        caught.searchsorted(np.linspace(0, caught[-1], _STEPS)),
    )
    return sweep.select(_COLUMNS)[np.unique(chosen.clip(max=sweep.height - 1))]


def _with_own_threshold(stops: pl.DataFrame, results: Lookup, model: str) -> pl.DataFrame:
    values = [
        results.threshold(model),
        *(results.value(c, model) for c in _COLUMNS[1:]),
    ]
    home = pl.DataFrame([values], stops.schema, orient="row").with_columns(own=True)
    is_elsewhere = ~pl.col("flag_rate").is_close(home["flag_rate"][0], rel_tol=1e-12)
    stops = pl.concat([stops.filter(is_elsewhere).with_columns(own=False), home])
    return stops.sort("flag_rate", descending=True).with_columns(fpr=1 - pl.col("specificity"))


def _text(stop: dict[str, Any]) -> dict[str, str]:
    threshold = stop["threshold"]
    return {
        **{metric: numbers.metric_value(metric, stop[metric]) for metric in _SHOWN},
        "alerts": numbers.count(stop["tp"] + stop["fp"]),
        "threshold": numbers.cut(threshold),
        "exact": "" if threshold is None else repr(threshold),
    }


def _marks(stops: pl.DataFrame, drawing: Drawing, x: str, y: str | None) -> list[Any]:
    """Return left, top and height in percent of the chart, or None for a stop that is off it."""
    across = stops[x].to_numpy()
    ends = [stops[y].to_numpy()] * 2 if y else np.full((2, len(across)), [[np.inf], [-np.inf]])
    top, bottom = (drawing.locate(across, end) for end in ends)
    boxes = np.column_stack([top, (bottom - top)[:, 1].round(2)])
    return [None if np.isnan(box).any() else box.tolist() for box in boxes]


@dataclass(frozen=True)
class Step:
    """An instruction, then code. The page puts the threshold between the parts of the code."""

    words: str
    code: tuple[str, ...] = ()


_ONLY_FOR_COMPARISON = Step(
    "This strategy is only for comparison, and its thresholds suit no saved model. "
    'Choose "default" for the model that train gives.'
)


def instructions(results: Lookup, model: str) -> list[Step]:
    """Return the instructions for applying the slider's threshold to a model."""
    evidence = results.evidence
    if results.compares_strategies:
        if model != results.lead:
            return [_ONLY_FOR_COMPARISON]
        steps = _train_steps(evidence)
    elif evidence.subject != "predictions":
        steps = _retune_steps(evidence)
    elif only_zero_and_one(evidence.curves.scored[model].score):
        return [Step("These predictions are labels, so they have no threshold to change.")]
    else:
        steps = _for_predictions(evidence)
    return [*steps, Step("A threshold picked on these rows will do a little worse on new ones.")]


def _retune_steps(evidence: Evidence) -> list[Step]:
    # Retune is given no data, as it would then refit the calibration and so move every score.
    retune = f"rarecast retune {_path(evidence.model_file, 'MODEL')} --threshold "
    steps = [Step("To use this threshold:", (retune, " -o NEW"))]
    if evidence.basis == "test" and evidence.provenance.text:
        words = (
            "This model is from a release that kept no test scores, so the new one's report will "
            "count the held-out training rows instead."
        )
        steps.append(Step(words))
    if evidence.subject == "model":
        words = "To see these counts again, with the same reading options and weights:"
        steps.append(Step(words, (f"rarecast evaluate {_labelled(evidence)} --model NEW",)))
    return steps


def _train_steps(evidence: Evidence) -> list[Step]:
    words = "To use this threshold, add the other options that you gave compare"
    command = (f"rarecast train {_labelled(evidence)} --threshold ", " -o NEW")
    if evidence.provenance.test_table is not None:  # compare then fitted on every row of DATA
        return [Step(f"{words}, except --test, to:", (command[0], " --test-size 0 -o NEW"))]
    return [
        Step(f"{words} to:", command),
        Step("That model learns from the test rows too, so its scores will differ a little."),
    ]


def _for_predictions(evidence: Evidence) -> list[Step]:
    score = "corrected probability" if evidence.provenance.negative_keep_rate else "score"
    return [
        Step(f"To use this threshold, flag each case whose {score} is at least:", ("", "")),
        Step(
            "To see these counts again, repeat the evaluation with:",
            ("--threshold " if evidence.provenance.data else "threshold=", ""),
        ),
    ]


def _labelled(evidence: Evidence) -> str:
    target = shlex.quote(evidence.provenance.target or "COLUMN")
    return f"{_path(evidence.data_file, 'DATA')} --target {target}"


def _path(path: str | None, placeholder: str) -> str:
    if path is None or path == "-":
        return placeholder
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
