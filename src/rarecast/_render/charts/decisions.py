"""Charts of the metrics as the threshold varies."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from rarecast._metrics.catalogue import METRICS
from rarecast._render.charts import style
from rarecast._render.charts.style import BLUE, GREEN, GREY, REFERENCE, VERMILION, LegendEntries
from rarecast._render.content.lookup import Lookup

# Below this event rate, linear axes squeeze the useful thresholds into a corner.
_RARE_EVENT_RATE = 0.05
_LOW_AVERAGE_PRECISION = 0.1  # likewise below this average precision
_PER_CASES = 1000
_METRIC_LINES = {"precision": (BLUE, "-"), "recall": (VERMILION, "--"), "f1": (GREEN, ":")}


def roc(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw recall against the false-positive rate."""
    entries = _recall_curves(ax, frame.rename({"tpr": "recall"}), results, "fpr")
    style.finish(ax, "Non-events flagged (false-positive rate)", "Events caught (recall)", entries)


def gain(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw recall against the share of rows flagged."""
    entries = _recall_curves(ax, frame, results, "flag_rate")
    style.finish(ax, "Cases flagged, riskiest first", "Events caught (recall)", entries)


def precision_recall(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw precision against recall, in steps: a straight line between points is not reachable."""
    frame = frame.filter(pl.col("recall") > 0)
    entries = _curves(ax, frame, results, "recall", "precision", drawstyle="steps-pre")
    entries += _mark_thresholds(ax, results, "recall", "precision")
    entries.append((ax.axhline(results.value("event_rate") or 0, **REFERENCE), "guessing"))
    ax.set_xlim(0, 1.01)
    style.in_percent(ax.xaxis)
    _scale_for_precision(ax, results)
    style.finish(ax, "Events caught (recall)", "Alerts that are real (precision)", entries)


def threshold_axis(results: Lookup) -> str:
    """Return the thresholds chart's x column: the flag rate if the models' scales may differ."""
    are_probabilities = (results.value("mean_probability", m) is not None for m in results.models)
    return "threshold" if len(results.models) == 1 or all(are_probabilities) else "flag_rate"


def thresholds(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw precision, recall and F1 against the threshold; for several models, F1 alone."""
    x = threshold_axis(results)
    if several := len(results.models) > 1:
        entries = _curves(ax, frame, results, x, "f1", drawstyle="steps-post")
        _mark_thresholds(ax, results, x, "f1")
        ax.set_ylim(bottom=0)
    else:
        entries = []
        for metric, (colour, dashes) in _METRIC_LINES.items():
            (line,) = ax.step(frame["threshold"], frame[metric], dashes, where="post", color=colour)
            style.mark(
                ax,
                results.threshold(),
                results.value(metric),
                colour,
            )
            entries.append((line, METRICS[metric].title))
        _scale_for_precision(ax, results)
    cuts = frame[x].to_numpy()
    if 0 <= cuts.min() < cuts.max() <= 1:
        _scale_for_thresholds(ax, results, cuts.min(), cuts.max())
    if x == "flag_rate":
        style.in_percent(ax.xaxis)
    x_label = "Threshold" if x == "threshold" else "Cases flagged, riskiest first"
    style.finish(ax, x_label, "F1" if several else "", entries)


def net_benefit(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the decision curve, in events for every 1,000 cases."""
    frame = frame.with_columns(pl.col("net_benefit", "flag_everything") * _PER_CASES)
    entries = _curves(ax, frame, results, "threshold", "net_benefit")
    first = frame.filter(model=frame["model"][0])
    (everything,) = ax.plot(first["threshold"], first["flag_everything"], **REFERENCE)
    nothing = ax.axhline(0, color=GREY, linewidth=1, zorder=REFERENCE["zorder"])
    entries += [(everything, "flag everything"), (nothing, "flag nothing")]
    rate = results.value("event_rate") or 1 / _PER_CASES
    useful = frame.filter(pl.col("net_benefit") > 0)["threshold"].to_numpy()
    highest = min(1, 1.5 * useful.max(initial=4 * rate))
    _scale_for_thresholds(ax, results, first["threshold"][1], highest)
    ax.set_ylim(-0.15 * rate * _PER_CASES, 1.05 * rate * _PER_CASES)
    style.finish(ax, "Threshold", f"Net benefit in {_PER_CASES:,} cases", entries)


def _curves(
    ax: Axes, frame: pl.DataFrame, results: Lookup, x: str, y: str, **properties: Any
) -> LegendEntries:
    entries: LegendEntries = []
    for model, points, line in style.by_model(frame, results):
        marker = "s" if points.height == 1 else ""
        entries.append(
            (ax.plot(points[x], points[y], marker=marker, ms=4, **line, **properties)[0], model)
        )
    return entries


def _mark_thresholds(ax: Axes, results: Lookup, x: str, y: str) -> LegendEntries:
    if not results.has_threshold_to_move:
        return []
    dots = [
        style.mark(ax, _at_threshold(results, x, model), results.value(y, model), line["color"])
        for model, line in style.lines(results).items()
    ]
    return dots[0] if len(dots) == 1 else []


def _at_threshold(results: Lookup, quantity: str, model: str) -> float | None:
    if quantity == "threshold":
        return results.threshold(model)
    if quantity == "fpr":
        specificity = results.value("specificity", model)
        return None if specificity is None else 1 - specificity
    return results.value(quantity, model)


def _recall_curves(ax: Axes, frame: pl.DataFrame, results: Lookup, x: str) -> LegendEntries:
    """Draw recall against a share of the rows, from where the first few events are caught."""
    rate = results.value("event_rate") or 1
    start = frame.filter(pl.col("recall") >= 0.03)[x].to_numpy().min()
    chosen = [_at_threshold(results, x, model) or 1 for model in results.models]
    lowest = max(rate / 20, min(start, 0.02, *chosen) / 2)
    steps = np.append(0, np.geomspace(lowest, 1, 60))
    entries: LegendEntries = []
    for model, points, line in style.by_model(frame, results):
        # Tied scores give a straight segment, which needs extra points on a logarithmic axis.
        between = pl.DataFrame({x: steps, "recall": np.interp(steps, points[x], points["recall"])})
        path = pl.concat([points.select(x, "recall"), between]).sort(x, "recall")
        entries.append((ax.plot(path[x], path["recall"], **line)[0], model))
    entries += _mark_thresholds(ax, results, x, "recall")
    ax.set(
        xscale="log" if rate < _RARE_EVENT_RATE else "linear",
        xlim=(lowest if rate < _RARE_EVENT_RATE else 0, 1),
    )
    ax.set_ylim(0, 1.02)
    style.in_percent(ax.xaxis, ax.yaxis)
    return [*entries, (ax.plot(steps, steps, **REFERENCE)[0], "guessing")]


def _scale_for_precision(ax: Axes, results: Lookup) -> None:
    rate = results.value("event_rate")
    if rate and (results.value("average_precision") or 1) < _LOW_AVERAGE_PRECISION:
        # Linear below the lowest power of ten, so that a precision of 0 can be shown.
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(rate)), linscale=0.5)
        ax.set_ylim(0, 1.1)
    else:
        ax.set_ylim(0, 1.02)
    style.in_percent(ax.yaxis)


def _scale_for_thresholds(ax: Axes, results: Lookup, lowest: float, highest: float) -> None:
    rate = results.value("event_rate") or 1
    lowest = max(lowest, rate / 10)
    if rate < _RARE_EVENT_RATE and highest > 10 * lowest:
        ax.set(xscale="log", xlim=(lowest, highest))
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if highest < 300 * lowest else (1,)))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.set_xlim(0, highest)
    ax.xaxis.set_major_formatter(FuncFormatter(style.decimal))
