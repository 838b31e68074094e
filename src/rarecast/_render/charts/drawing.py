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
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rarecast._core.arrays import Floats
from rarecast._evaluation.curves import curve
from rarecast._render.charts import decisions, others, probabilities
from rarecast._render.lookup import Lookup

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

    return _fill(pyplot.figure(), results, name, frame, width=6.4)


@dataclass(frozen=True)
class Drawing:
    """A chart as inline SVG, which can say where on it a value lies."""

    svg: str
    ax: Axes

    def locate(self, x: Floats, y: Floats) -> Floats:
        """Return each point's distance from the left and from the top, in percent."""
        inside = np.column_stack([x.clip(*self.ax.get_xlim()), y.clip(*self.ax.get_ylim())])
        left, bottom = (self.ax.transData - self.ax.figure.transFigure).transform(inside).T
        return np.column_stack([100 * left, 100 * (1 - bottom)]).round(2)


def drawing(results: Lookup, name: str) -> Drawing:
    """Draw for the page, alike whatever style the user has set."""
    frame, out = curve(results.evidence, name), io.StringIO()
    style = _PAGE_STYLE | {"svg.hashsalt": name}  # fixed, and distinct, ids
    with _STYLE_LOCK, matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure()
        ax = _fill(figure, results, name, frame, width=5.0)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(out, format="svg", dpi=160, metadata=no_metadata, transparent=True)
    svg = _PATH.sub(lambda path: _UNSEEN_DIGITS.sub("", path[0]), out.getvalue())
    box = re.search(r'viewBox="[^"]*"', svg)
    body = _NOT_FOR_INLINE_USE.sub("", svg[svg.index(">", svg.index("<svg")) :])
    return Drawing(f'<svg {box[0] if box else ""} aria-hidden="true"{body}', ax)


def _fill(figure: Figure, results: Lookup, name: str, frame: pl.DataFrame, width: float) -> Axes:
    figure.set_layout_engine("constrained")
    key_height = 0.2 * (len(results.models) // 3)
    if name != "reliability":
        figure.set_size_inches(width, 0.72 * width + key_height)
        ax = figure.add_subplot()
        _DRAW[name](ax, frame, results)
        return ax
    heights = [0.72 * width, max(0.3 * width, 0.34 * len(results.models))]
    figure.set_size_inches(width, sum(heights) + key_height + 0.8)
    above, below = figure.subplots(2, height_ratios=heights)
    probabilities.reliability(above, frame, results)
    spread = curve(results.evidence, "histogram").join(
        frame, "model", "semi", maintain_order="left"
    )
    probabilities.histogram(below, spread, results, above.get_xlim())
    above.set_xlabel("")
    return above  # type: ignore[no-any-return]
