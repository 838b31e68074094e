"""From a curve's name to its drawing, on a user's Axes or as SVG for the page."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib.style
import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rarecast._core.arrays import Floats
from rarecast._evaluation.curves import curve
from rarecast._render.charts import decisions, others, probabilities
from rarecast._render.content.lookup import Lookup

_DRAW: dict[str, Callable[[Axes, pl.DataFrame, Lookup], None]] = {
    "roc": decisions.roc,
    "precision_recall": decisions.precision_recall,
    "thresholds": decisions.thresholds,
    "reliability": probabilities.reliability,
    "histogram": probabilities.histogram,
    "gain": decisions.gain,
    "net_benefit": decisions.net_benefit,
    "importance": others.importance,
    "actual": others.actual,
    "residuals": others.residuals,
}
_INK = "#39424c"
_PAGE_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, so it can be searched and any script shows
    "font.size": 10.5,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}
_LINE = 0.19  # inches for a line of text
_STYLE_LOCK = threading.Lock()  # Matplotlib's style is global while it is in force
_NOT_FOR_INLINE_USE = re.compile(r'<style.*?</style>|(?<=<g) id="[^"]*"', re.DOTALL)
_PATH = re.compile(r'<path d="[^"]*"')
_UNSEEN_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


def plot(results: Lookup, name: str, ax: Axes | None) -> Axes:
    """Draw on the given Axes, or on a new pyplot figure."""
    frame = curve(results.evidence, name)
    if ax is not None:
        _DRAW[name](ax, frame, results)
        return ax
    from matplotlib import pyplot

    figure = pyplot.figure()
    ax = _fill(figure, results, name, frame, width=6.4)
    legends = filter(None, (each.get_legend() for each in figure.axes))
    key_height = sum(legend.get_window_extent().height for legend in legends) / figure.dpi
    figure.set_figheight(figure.get_figheight() + key_height)
    return ax


@dataclass(frozen=True)
class Drawing:
    """A chart as inline SVG, which can say where on it a value lies.

    Its keys are apart from it, a list of swatches and labels for each panel, so that the browser
    can wrap the labels and keep them at a readable size.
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
    """Draw for the page, alike whatever style the user has set."""
    frame = curve(results.evidence, name)
    look = _PAGE_STYLE | {"svg.hashsalt": name}  # fixed, and distinct, ids
    with _STYLE_LOCK, matplotlib.style.context(["default", look]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure()
        ax = _fill(figure, results, name, frame, width=5.0)
        keys = [_take_key(each) for each in figure.axes]
        return Drawing(_svg(figure), keys, frozenset(frame["model"]), ax)


def _take_key(ax: Axes) -> list[tuple[str, str]]:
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
    svg = _PATH.sub(lambda path: _UNSEEN_DIGITS.sub("", path[0]), out.getvalue())
    box = re.search(r'viewBox="[^"]*"', svg)
    body = _NOT_FOR_INLINE_USE.sub("", svg[svg.index(">", svg.index("<svg")) :])
    return f'<svg {box[0] if box else ""} aria-hidden="true"{body}'


def _fill(figure: Figure, results: Lookup, name: str, frame: pl.DataFrame, width: float) -> Axes:
    """Draw a chart, and size its figure. Room for the keys is left to the caller."""
    figure.set_layout_engine("constrained")
    several, usual = len(results.models) > 1, 0.66 * width
    if name != "reliability":
        ax = figure.add_subplot()
        _DRAW[name](ax, frame, results)
        has_rows = name == "importance" or (name == "histogram" and several)
        figure.set_size_inches(width, max(usual, _height_of_rows(ax) + 0.6 if has_rows else 0))
        return ax
    grid = figure.add_gridspec(2)
    above, below = figure.add_subplot(grid[0]), figure.add_subplot(grid[1])
    probabilities.reliability(above, frame, results)
    spread = curve(results.evidence, "histogram").join(
        frame, "model", "semi", maintain_order="left"
    )
    probabilities.histogram(below, spread, results, above.get_xlim())
    above.set_xlabel("")
    heights = [usual, _height_of_rows(below) if several else 0.3 * width]
    grid.set_height_ratios(heights)
    figure.set_size_inches(width, sum(heights) + 0.9)
    return above


def _height_of_rows(ax: Axes) -> float:
    """Return the inches that a chart needs whose y axis counts lines of text."""
    return _LINE * float(np.ptp(ax.get_ylim()))
