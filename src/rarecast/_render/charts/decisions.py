"""Charts of what happens as the threshold moves."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from rarecast._metrics.catalogue import METRICS
from rarecast._render.charts import style
from rarecast._render.charts.style import REFERENCE, Key
from rarecast._render.lookup import Lookup

_RARE = 0.05  # below this event rate, decisions crowd into a corner of linear axes
_PER = 1000


def roc(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw recall against the false-positive rate."""
    key = _curves(ax, frame, results, "fpr", "tpr")
    for model, _, line in style.by_model(frame, results):
        specificity = results.value("specificity", model)
        rate = None if specificity is None else 1 - specificity
        dot = style.mark(ax, rate, results.value("recall", model), line["color"])
    key += (dot if len(results.models) == 1 else []) + _against_chance(ax, results)
    style.finish(ax, "Non-events flagged (false-positive rate)", "Events caught (recall)", key)


def gain(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw recall against the share of rows flagged."""
    key = _curves(ax, frame, results, "flag_rate", "recall")
    key += _dots(ax, frame, results, "flag_rate", "recall") + _against_chance(ax, results)
    style.finish(ax, "Cases flagged, riskiest first", "Events caught (recall)", key)


def precision_recall(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw precision against recall, in steps: a straight line between points is not reachable."""
    rate = results.value("event_rate") or 0
    key = _curves(
        ax, frame.filter(pl.col("recall") > 0), results, "recall", "precision", "steps-pre"
    )
    key += _dots(ax, frame, results, "recall", "precision")
    key.append((ax.axhline(rate, **REFERENCE), "guessing"))
    if rate and (results.value("average_precision") or 1) < 2 * _RARE:
        ax.set(yscale="log", ylim=(rate / 2, 1.1))
    else:
        ax.set_ylim(0, 1.02)
    ax.set_xlim(0, 1.01)
    style.in_percent(ax.xaxis, ax.yaxis)
    style.finish(ax, "Events caught (recall)", "Alerts that are real (precision)", key)


def thresholds(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw precision, recall and F1 against the threshold; for several models, F1 alone."""
    if len(results.models) > 1:
        key = _curves(ax, frame, results, "threshold", "f1", "steps-post")
        for model, _, line in style.by_model(frame, results):
            chosen = results.evidence.thresholds[model]
            style.mark(ax, chosen, results.value("f1", model), line["color"])
    else:
        lines = {
            "precision": (style.BLUE, "-"),
            "recall": (style.VERMILION, "--"),
            "f1": (style.GREEN, ":"),
        }
        key = []
        for metric, (colour, dashes) in lines.items():
            (line_,) = ax.step(
                frame["threshold"], frame[metric], dashes, where="post", color=colour
            )
            style.mark(ax, results.evidence.thresholds[results.lead], results.value(metric), colour)
            key.append((line_, METRICS[metric].title))
        style.in_percent(ax.yaxis)
    cuts = frame["threshold"].to_numpy()
    if 0 <= cuts.min() < cuts.max() <= 1:
        _from_rare_to(ax, results, float(cuts.max()), float(cuts.min()))
    ax.set_ylim(bottom=0)
    style.finish(ax, "Threshold", "F1" if len(results.models) > 1 else "", key)


def net_benefit(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the decision curve, in events for every 1,000 cases."""
    frame = frame.with_columns(pl.col("net_benefit", "flag_everything") * _PER)
    key = _curves(ax, frame, results, "threshold", "net_benefit")
    first = frame.filter(pl.col("model") == frame["model"][0])
    key.append(
        (ax.plot(first["threshold"], first["flag_everything"], **REFERENCE)[0], "flag everything")
    )
    key.append((ax.axhline(0, color=style.GREY, linewidth=1, zorder=1.8), "flag nothing"))
    rate = results.value("event_rate") or 1 / _PER
    useful = frame.filter(pl.col("net_benefit") > 0)["threshold"].to_numpy()
    _from_rare_to(
        ax, results, min(1, 1.5 * max(useful.max(initial=0), 4 * rate)), first["threshold"][1]
    )
    ax.set_ylim(-0.15 * rate * _PER, 1.05 * rate * _PER)
    style.finish(ax, "Threshold", f"Net benefit in {_PER:,} cases", key)


def _curves(
    ax: Axes, frame: pl.DataFrame, results: Lookup, x: str, y: str, drawstyle: str = "default"
) -> Key:
    key: Key = []
    for model, points, line in style.by_model(frame, results):
        lone: dict[str, Any] = {"marker": "s", "markersize": 4} if points.height == 1 else {}
        key.append((ax.plot(points[x], points[y], drawstyle=drawstyle, **line, **lone)[0], model))
    return key


def _dots(ax: Axes, frame: pl.DataFrame, results: Lookup, x: str, y: str) -> Key:
    dots = [
        style.mark(ax, results.value(x, model), results.value(y, model), line["color"])
        for model, _, line in style.by_model(frame, results)
    ]
    return dots[0] if len(results.models) == 1 else []


def _against_chance(ax: Axes, results: Lookup) -> Key:
    rate = results.value("event_rate") or 1
    if rate < _RARE:
        ax.set(xscale="log", xlim=(rate / 20, 1))
    else:
        ax.set_xlim(0, 1)
    ax.set_ylim(0, 1.02)
    style.in_percent(ax.xaxis, ax.yaxis)
    chance = np.append(0, np.geomspace(rate / 20, 1, 60))
    return [(ax.plot(chance, chance, **REFERENCE)[0], "guessing")]


def _from_rare_to(ax: Axes, results: Lookup, highest: float, lowest: float) -> None:
    """Scale an axis of thresholds."""
    rate = results.value("event_rate") or 1
    lowest = max(lowest, rate / 10)
    if rate < _RARE and highest > 10 * lowest:
        ax.set(xscale="log", xlim=(lowest, highest))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.set_xlim(0, highest)
    ax.xaxis.set_major_formatter(FuncFormatter(style.decimal))
