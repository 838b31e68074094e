"""The page's threshold slider: the figures at each of its stops, and where the charts mark them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from rarecast._evaluation.curves import curve
from rarecast._evaluation.results import Evidence
from rarecast._render.charts.decisions import threshold_axis
from rarecast._render.charts.drawing import Drawing
from rarecast._render.content import numbers
from rarecast._render.content.lookup import Lookup
from rarecast._render.offers import rule_for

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
                "text": [_text(stop, results.evidence) for stop in stops.iter_rows(named=True)],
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


def _text(stop: dict[str, Any], evidence: Evidence) -> dict[str, str]:
    threshold = stop["threshold"]
    return {
        **{metric: numbers.metric_value(metric, stop[metric]) for metric in _SHOWN},
        "alerts": numbers.count(stop["tp"] + stop["fp"]),
        "threshold": numbers.cut(threshold),
        "exact": "" if threshold is None else rule_for(evidence, threshold, stop["flag_rate"]),
    }


def _marks(stops: pl.DataFrame, drawing: Drawing, x: str, y: str | None) -> list[Any]:
    """Return left, top and height in percent of the chart, or None for a stop that is off it."""
    across = stops[x].to_numpy()
    ends = [stops[y].to_numpy()] * 2 if y else np.full((2, len(across)), [[np.inf], [-np.inf]])
    top, bottom = (drawing.locate(across, end) for end in ends)
    boxes = np.column_stack([top, (bottom - top)[:, 1].round(2)])
    return [None if np.isnan(box).any() else box.tolist() for box in boxes]
