"""The charts of the columns' importance and of the labels' delays, and the regression charts."""

from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rarecast._render.charts import style
from rarecast._render.charts.style import OVERLAY, LegendEntries
from rarecast._render.content.lookup import Lookup
from rarecast._render.wrapping import wrapped

_MAX_COLUMNS = 15
_NAME_WIDTH = 22
_MARKERS = "os^Dv<>P"
_LAYERS = 60


def importance(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the columns that move the score most. A unit of the y axis is a line of text."""
    top = frame.head(_MAX_COLUMNS).reverse()
    names = [wrapped(name, _NAME_WIDTH) for name in top["feature"]]
    heights = np.array([style.line_count(name) + 0.3 for name in names])
    centres = heights.cumsum() - heights / 2
    ax.barh(centres, top["importance"], height=0.8, color=style.BLUE)
    ax.set_yticks(centres, names, **style.literal_text(names))
    ax.set_ylim(0, heights.sum())
    rest = f" (top {top.height} of {frame.height:,})" if frame.height > top.height else ""
    style.finish(ax, f"Mean effect on the log-odds{rest}", "")
    ax.grid(False, axis="y")


def delays(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the share of the events that have been reported by each age."""
    ages, time = np.append(0, frame["age"]), results.evidence.labelling.time
    ax.step(ages, np.append(0, frame["reported"]), where="post", color=style.BLUE)
    ax.set(xlim=(0, 1.04 * ages[-1] or 1), ylim=(0, 1.02))
    style.in_percent(ax.yaxis)
    unit = "Days" if time and time.kind == "date" else "Time"
    style.finish(ax, f"{unit} since the case", "Events reported")


def actual(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the actual values against the predicted ones."""
    entries = _scatter(ax, frame, results, "actual")
    start = frame["predicted"][0]
    entries.append((ax.axline((start, start), slope=1, **OVERLAY), "perfect"))
    style.finish(ax, "Predicted", "Actual", entries)


def residuals(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the errors against the predicted values."""
    entries = _scatter(ax, frame, results, "residual")
    entries.append((ax.axhline(0, **OVERLAY), "perfect"))
    style.finish(ax, "Predicted", "Actual minus predicted", entries)


def _scatter(ax: Axes, frame: pl.DataFrame, results: Lookup, y: str) -> LegendEntries:
    """Draw the models' points in many thin layers, in turn, so that no model hides the others."""
    models = [
        (model, points, {"color": line["color"], "marker": marker, "linestyle": ""})
        for (model, points, line), marker in zip(style.by_model(frame, results), cycle(_MARKERS))
    ]
    layers, opacity = _LAYERS if len(models) > 1 else 1, min(0.8, max(0.2, 300 / frame.height))
    for layer in range(layers):
        first = layer % len(models)
        for _, points, properties in [*models[first:], *models[:first]]:
            x_values, y_values = points.gather_every(layers, layer).select("predicted", y)
            # Rasterised, thousands of points add only a few kilobytes to the page.
            ax.plot(
                x_values,
                y_values,
                markersize=3.5,
                markeredgewidth=0,
                alpha=opacity,
                rasterized=True,
                **properties,
            )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(FuncFormatter(style.decimal))
    return [(Line2D([], [], markersize=4, **properties), model) for model, _, properties in models]
