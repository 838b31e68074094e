"""Drawing a curve by name, on a user's Axes or as SVG for the HTML page."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import matplotlib.style
import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rarecast._core.arrays import Floats
from rarecast._core.errors import UsageError, check_choice
from rarecast._evaluation.curves import CURVES, curve
from rarecast._evaluation.results import Explanation
from rarecast._render.charts import (
    at_risk,
    bands,
    decisions,
    monitoring,
    others,
    probabilities,
    timeline,
)
from rarecast._render.charts.shapes import draw_calibration, draw_shape
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.monitoring.periods import MonitoredPeriods

_DRAW: dict[str, Callable[[Axes, pl.DataFrame, Lookup], None]] = {
    "roc": decisions.roc,
    "precision_recall": decisions.precision_recall,
    "thresholds": decisions.thresholds,
    "reliability": probabilities.reliability,
    "histogram": probabilities.histogram,
    "gain": decisions.gain,
    "bands": bands.bands,
    "net_benefit": decisions.net_benefit,
    "importance": others.importance,
    "delays": others.delays,
    "counts_by_risk": at_risk.counts_by_risk,
    "counts_by_exposure": at_risk.counts_by_exposure,
    "incidence": at_risk.incidence,
    "actual": others.actual,
    "residuals": others.residuals,
}
_TEXT_COLOUR = "#39424c"
_PAGE_STYLE = {
    "svg.fonttype": "none",  # the browser renders text: it is searchable, in any script
    "font.size": 10.5,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _TEXT_COLOUR),
}
_LINE_HEIGHT = 0.19  # inches for a line of text
_STYLE_LOCK = threading.Lock()  # Matplotlib's style is global while it is in force
_NOT_FOR_INLINE_USE = re.compile(r'<style.*?</style>|(?<=<g) id="[^"]*"', re.DOTALL)
_PATH = re.compile(r'<path d="[^"]*"')
_EXCESS_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


def plot(results: Lookup, name: str, ax: Axes | None) -> Axes:
    """Draw on the given Axes, or on a new pyplot figure."""
    check_choice("The curve's name", name, (*CURVES, "timeline"))
    if name == "timeline":
        return _plot_timeline(results, ax)
    frame = curve(results.evidence, name)
    if ax is not None:
        _DRAW[name](ax, frame, results)
        return ax
    from matplotlib import pyplot

    figure = pyplot.figure()
    ax = _draw_figure(figure, results, name, frame, width=6.4)
    figure.set_figheight(figure.get_figheight() + sum(map(legend_height, figure.axes)))
    return ax


def legend_height(ax: Axes) -> float:
    """Return the height in inches of the legend above a chart."""
    legend = ax.get_legend()
    return legend.get_window_extent().height / ax.figure.dpi if legend else 0.0


def timeline_panels(results: Lookup) -> dict[str, Callable[[Axes], None]]:
    """Return the function that draws each chart of a report's periods."""
    if results.evidence.monitoring:
        periods = MonitoredPeriods(results.evidence)
        names = monitoring.monitored_panels(periods)
        return {name: partial(monitoring.panel, periods, name) for name in names}
    names = timeline.panels_of(results)
    return {name: partial(timeline.panel, results=results, name=name) for name in names}


def _plot_timeline(results: Lookup, ax: Axes | None) -> Axes:
    """Draw the first panel. A new figure also gets the others, below it."""
    panels = list(timeline_panels(results).values())
    if not panels:
        raise UsageError(
            "There is no timeline: this report has no periods. Those of backtest and monitor have, "
            "and those of a rule with per."
        )
    if ax is not None:
        panels[0](ax)
        return ax
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(6.4, 1.4 + 2.6 * len(panels)), layout="constrained")
    for row, draw in enumerate(panels, 1):
        draw(figure.add_subplot(len(panels), 1, row))
    return figure.axes[0]


@dataclass(frozen=True)
class Drawing:
    """A chart as inline SVG, which can convert data coordinates to positions on it.

    The legends are kept outside the SVG, as a list of swatches and labels for each panel, so that
    the browser can wrap the labels and keep them at a readable size.
    """

    svg: str
    keys: list[list[tuple[str, str]]]
    models: frozenset[str]
    ax: Axes

    def locate(self, x: Floats, y: Floats) -> Floats:
        """Return each point's distance from the left and top, in percent; NaN beyond the sides."""
        lowest, highest = self.ax.get_xlim()
        inside = np.column_stack([x.clip(lowest, highest), y.clip(*self.ax.get_ylim())])
        left, bottom = (self.ax.transData - self.ax.figure.transFigure).transform(inside).T
        left[~np.isclose(x, inside[:, 0], atol=0)] = np.nan
        return np.column_stack([100 * left, 100 * (1 - bottom)]).round(2)


def drawing(results: Lookup, name: str) -> Drawing:
    """Draw a chart for the page, independently of the user's Matplotlib style."""
    with page_figure(name) as figure:
        if name in timeline.PANELS:
            figure.set(layout_engine="constrained", size_inches=(5.0, 3.0))
            ax, models = figure.add_subplot(), frozenset([results.lead])
            timeline.panel(ax, results, name)
        else:
            frame = curve(results.evidence, name)
            ax = _draw_figure(figure, results, name, frame, width=5.0)
            models = frozenset(frame["model"])
        keys = [_extract_legend(axes) for axes in figure.axes]
        return Drawing(_svg(figure), keys, models, ax)


def monitoring_drawing(periods: MonitoredPeriods, name: str) -> Drawing:
    """Draw one panel of a monitoring report for its page."""
    with page_figure(name) as figure:
        figure.set(layout_engine="constrained", size_inches=(5.0, 2.7))
        monitoring.panel(periods, name, ax := figure.add_subplot())
        ax.set_ylabel("")  # the page has a title above it
        keys = [_extract_legend(ax)]
        return Drawing(_svg(figure), keys, frozenset(), ax)


def shape_drawings(explanation: Explanation) -> list[tuple[str, str]]:
    """Title and draw each shape for the page, all on one scale, and then any bent calibration."""
    effects = np.concatenate([[-0.1, 0.1], *(shape.effect for shape in explanation.shapes)])
    margin = 0.06 * float(np.ptp(effects))
    limits = effects.min() - margin, effects.max() + margin
    charts = [
        (s.column.name, partial(draw_shape, shape=s, limits=limits)) for s in explanation.shapes
    ]
    if bent := explanation.calibration_curve:
        charts.append(("Then the calibration", partial(draw_calibration, curve=bent)))
    drawn = []
    for index, (title, draw) in enumerate(charts):
        with page_figure(f"shape {index}") as figure:
            figure.set(layout_engine="constrained", size_inches=(3.7, 2.7))
            draw(figure.add_subplot())
            drawn.append((title, _svg(figure)))
    return drawn


@contextmanager
def page_figure(name: str) -> Iterator[Figure]:
    """Yield a figure in the page's style, whatever the user's."""
    # The salt makes the ids reproducible, and different between charts.
    properties = _PAGE_STYLE | {"svg.hashsalt": name}
    with _STYLE_LOCK, matplotlib.style.context(["default", properties]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure()


def _extract_legend(ax: Axes) -> list[tuple[str, str]]:
    if (legend := ax.get_legend()) is None:
        return []
    legend.remove()
    return [
        (_swatch(handle), label.get_text().replace("\n", ""))
        for handle, label in zip(legend.legend_handles, legend.get_texts(), strict=True)
        if handle
    ]


def _swatch(handle: Artist) -> str:
    figure = Figure((0.32, 0.16))
    figure.legend([handle], [""], loc="center", frameon=False, borderpad=0, handletextpad=0)
    return _svg(figure)


def _svg(figure: Figure) -> str:
    out, no_metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(out, format="svg", dpi=160, metadata=no_metadata, transparent=True)
    svg = _PATH.sub(lambda path: _EXCESS_DIGITS.sub("", path[0]), out.getvalue())
    box = re.search(r'viewBox="[^"]*"', svg)
    body = _NOT_FOR_INLINE_USE.sub("", svg[svg.index(">", svg.index("<svg")) :])
    return f'<svg {box[0] if box else ""} aria-hidden="true"{body}'


def _draw_figure(
    figure: Figure, results: Lookup, name: str, frame: pl.DataFrame, width: float
) -> Axes:
    """Draw a chart, and size its figure. The caller adds any room for the legends."""
    figure.set_layout_engine("constrained")
    several, usual_height = len(results.models) > 1, 0.66 * width
    if name != "reliability":
        ax = figure.add_subplot()
        _DRAW[name](ax, frame, results)
        has_rows = name == "importance" or (name == "histogram" and several)
        figure.set_size_inches(
            width, max(usual_height, height_of_rows(ax) + 0.6 if has_rows else 0)
        )
        return ax
    grid = figure.add_gridspec(2)
    above, below = figure.add_subplot(grid[0]), figure.add_subplot(grid[1])
    probabilities.reliability(above, frame, results)
    histogram = curve(results.evidence, "histogram").join(
        frame, "model", "semi", maintain_order="left"
    )
    probabilities.histogram(below, histogram, results, above.get_xlim())
    above.set_xlabel("")
    heights = [usual_height, height_of_rows(below) if several else 0.3 * width]
    grid.set_height_ratios(heights)
    figure.set_size_inches(width, sum(heights) + 0.9)
    return above


def height_of_rows(ax: Axes) -> float:
    """Return the height in inches of a chart whose y axis is in lines of text."""
    return _LINE_HEIGHT * float(np.ptp(ax.get_ylim()))
