"""The charts of expected against observed events: in bands, and over time."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rarecast._render.charts import style
from rarecast._render.charts.style import REFERENCE, LegendEntries
from rarecast._render.content import numbers
from rarecast._render.content.lookup import Lookup

_BAND_COLOURS = (style.VERMILION, "#CC79A7", style.GREEN, style.BLUE)


def counts_by_risk(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw each band's expected over observed events."""
    ax.set_xticks(frame["band"])
    _ratios(ax, frame, results, "Band of rates (1 is the highest)")


def counts_by_exposure(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the same, from the shortest exposures to the longest."""
    ax.set_xticks(
        frame["band"], list(map(numbers.number, frame["highest"])), rotation=45, ha="right"
    )
    _ratios(ax, frame, results, "Exposure, up to")


def _ratios(ax: Axes, frame: pl.DataFrame, results: Lookup, label: str) -> None:
    (dots,) = ax.plot(frame["band"], frame["expected_over_observed"], "o", color=style.BLUE, ms=4)
    known = frame.drop_nulls("lower")
    spans = ax.vlines(known["band"], known["lower"], known["upper"], colors=style.BLUE)
    entries: LegendEntries = [(dots, "estimate"), (spans, f"{results.confidence} interval")]
    entries.append((ax.axhline(1, **REFERENCE), "perfect"))
    low, high = ax.get_ylim()
    ax.set_ylim(max(min(low, 0.8), 0), min(max(high, 1.2), 4))
    style.finish(ax, label, "Expected over observed", entries)
    ax.grid(False, axis="x")


def incidence(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw each band's observed cumulative incidence, and its predicted one as a dashed line."""
    entries: LegendEntries = []
    for (_, band), colour in zip(
        frame.group_by("band", maintain_order=True), _BAND_COLOURS, strict=False
    ):
        (line,) = ax.step(band["time"], band["observed"], where="post", color=colour)
        ax.plot(band["time"], band["predicted"], **REFERENCE)[0].set_color(colour)
        entries.append((line, f"from {numbers.percent(band['threshold'][0])}"))
    entries.append((Line2D([], [], **REFERENCE), "predicted"))
    ax.set_xlim(0, frame["time"][-1])
    ax.set_ylim(bottom=0)
    style.in_percent(ax.yaxis)
    style.finish(ax, "Time followed", "Share that has had the event", entries)
