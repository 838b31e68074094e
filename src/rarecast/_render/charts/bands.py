"""The chart of the risk bands."""

import polars as pl
from matplotlib.axes import Axes

from rarecast._render.charts import style
from rarecast._render.charts.style import LegendEntries
from rarecast._render.content.lookup import Lookup


def bands(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw each band's event rate: for one model, with its interval and the predicted rate."""
    entries: LegendEntries = []
    if len(results.models) > 1:
        for model, points, line in style.by_model(frame, results):
            (drawn,) = ax.plot(points["band"], points["observed"], marker=".", **line)
            entries.append((drawn, model))
    else:
        bars = ax.bar(frame["band"], frame["observed"], 0.7, color=style.BLUE, alpha=0.45)
        entries.append((bars[0], "observed"))
        if (known := frame.drop_nulls("lower")).height:
            spans = ax.vlines(known["band"], known["lower"], known["upper"], colors=style.BLUE)
            entries.append((spans, f"{results.confidence} interval"))
        if frame["predicted"].count():
            (dots,) = ax.plot(frame["band"], frame["predicted"], "D", color=style.VERMILION, ms=4)
            entries.append((dots, "predicted"))
    ax.set_xticks(frame["band"].unique().sort())
    ax.set_ylim(bottom=0)
    style.in_percent(ax.yaxis)
    style.finish(ax, "Band (1 is the riskiest)", "Event rate", entries)
    ax.grid(False, axis="x")
