"""The few charts that sum a report up: on one figure, or as pictures for a notebook."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes

from rarecast._evaluation.curves import available_curves
from rarecast._metrics.catalogue import METRICS
from rarecast._render.charts import drawing
from rarecast._render.content.lookup import Lookup

_MAX_CHARTS = 4
_WIDTH, _HEIGHT, _HEIGHT_OF_LABELS = 5.0, 3.5, 0.9  # of one chart, in inches
_DOTS_PER_INCH, _POINTS_PER_INCH = 160, 72
# The curves to choose from, the most useful first.
_TITLES = {
    "precision_recall": "Precision and recall",
    "reliability": "Are the probabilities true?",
    "gain": "Events caught by checking the riskiest cases",
    "importance": "The columns it relies on",
    "delays": "How fast events are reported",
    "actual": "Actual against predicted",
    "residuals": "Residuals",
}
_PANEL_SUBJECTS = {
    "timeline": "The alerts",
    "timeline_ranking": "The ranking",
    "timeline_level": "The probabilities",
}


@dataclass(frozen=True)
class Chart:
    """A chart's title, and the function that draws it."""

    title: str
    draw: Callable[[Axes], object]
    has_rows: bool = False  # whether its height depends on how many names it lists


def main_charts(results: Lookup) -> list[Chart]:
    """Return the charts of the periods, if there are any, and then the most useful curves."""
    panels = drawing.timeline_panels(results).items()
    charts = [Chart(_title_of_panel(name), draw) for name, draw in panels]
    if not results.evidence.monitoring:
        available = available_curves(results.evidence)
        titles = {name: title for name, title in _TITLES.items() if name in available}
        for name, title in (titles or {"histogram": "Where the scores fall"}).items():
            charts.append(Chart(title, partial(drawing.plot, results, name), name == "importance"))
    return charts[:_MAX_CHARTS]


def plot_main_charts(results: Lookup, ax: Axes | None) -> Axes:
    """Draw the main charts two abreast on a new pyplot figure, or the first on the given Axes."""
    charts = main_charts(results)
    if ax is not None:
        charts[0].draw(ax)
        return ax
    from matplotlib import pyplot

    figure = pyplot.figure()
    figure.set_layout_engine("constrained", h_pad=0.12)
    columns, rows = min(2, len(charts)), (len(charts) + 1) // 2
    grid = figure.add_gridspec(rows, columns)
    heights = [_draw(chart, figure.add_subplot(grid[i])) for i, chart in enumerate(charts)]
    row_heights = [
        max(heights[start : start + columns]) for start in range(0, len(charts), columns)
    ]
    grid.set_height_ratios(row_heights)
    figure.set_size_inches(_WIDTH * columns, sum(row_heights))
    return figure.axes[0]


def pictures(results: Lookup) -> list[tuple[str, str]]:
    """Return each main chart's title, and the chart as a PNG in base 64.

    A notebook that is not trusted drops inline SVG, but shows a picture. The white background
    keeps a picture readable in a dark theme.
    """
    drawn = []
    for chart in main_charts(results):
        with drawing.page_figure(chart.title) as figure:
            figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.08)
            figure.set_size_inches(_WIDTH, _draw(chart, figure.add_subplot()))
            figure.savefig(png := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
        drawn.append((chart.title, base64.b64encode(png.getvalue()).decode()))
    return drawn


def _title_of_panel(name: str) -> str:
    """Title a chart of periods. Those of monitoring are named after their metric."""
    subject = METRICS[name].title if name in METRICS else name.capitalize()
    return f"{_PANEL_SUBJECTS.get(name, subject)}, by period"


def _draw(chart: Chart, ax: Axes) -> float:
    """Draw a chart under its title, and return the height in inches that it needs."""
    chart.draw(ax)
    legend_height = drawing.legend_height(ax)
    above_legend = _POINTS_PER_INCH * legend_height + 8
    ax.set_title(chart.title, fontsize="medium", fontweight="bold", pad=above_legend)
    rows_height = drawing.height_of_rows(ax) + _HEIGHT_OF_LABELS if chart.has_rows else 0
    return max(_HEIGHT, rows_height) + legend_height
