"""The charts' shared style. It is set on each Axes, so a user's own style is left alone."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from typing import Any

import polars as pl
from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, NullLocator
from rich.cells import cell_len

from rarecast._render.content.lookup import Lookup
from rarecast._render.wrapping import wrapped

# Okabe and Ito's colours stay distinct under the common kinds of colour blindness. Their orange
# is close to the vermilion, so it comes late.
BLUE, VERMILION, GREEN = "#0072B2", "#D55E00", "#009E73"
GREY, PALE, SHADE = "#66707a", "#e4e7ea", "#fbe7d3"
_COLOURS = (BLUE, VERMILION, GREEN, "#CC79A7", "#56B4E9", "#222222", "#E69F00", "#5D3A9B")
_DASHES = ("-", (0, (4, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.5, 1.2, 1.5)), "-", "-", (0, (4, 1.5)))
MAX_MODELS = len(_COLOURS)
REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": (0, (4, 3)), "zorder": 1.8}
OVERLAY: dict[str, Any] = {**REFERENCE, "color": "#222222", "zorder": 3}
CHARACTERS_PER_LINE = 44  # the characters that fit across a chart

Line = dict[str, Any]
LegendEntries = list[tuple[Artist, str]]


def lines(results: Lookup) -> dict[str, Line]:
    """Return each model's line style, which is the same in every chart."""
    styles = zip(results.models, cycle(_COLOURS), cycle(_DASHES))
    return {
        m: {"color": colour, "linestyle": dashes, "linewidth": 1.6} for m, colour, dashes in styles
    }


def by_model(frame: pl.DataFrame, results: Lookup) -> Iterator[tuple[str, pl.DataFrame, Line]]:
    """Yield the points and the line style of each model that has the curve."""
    parts = frame.partition_by("model", as_dict=True)
    for model, line in lines(results).items():
        if (model,) in parts:
            yield model, parts[(model,)], line


def finish(ax: Axes, x_label: str, y_label: str, entries: LegendEntries | None = None) -> None:
    """Label and style a chart. The legend goes above it, where it hides no curve."""
    ax.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(length=0, pad=5)
    ax.grid(color=PALE, linewidth=0.7)
    if entries:
        labels = [wrapped(label, CHARACTERS_PER_LINE) for _, label in entries]
        longest = max(map(cell_len, labels))
        legend = ax.legend(
            [artist for artist, _ in entries],
            labels,
            loc="lower left",
            bbox_to_anchor=(0, 1.01),
            ncols=3 if longest <= 15 else 2 if longest <= 26 else 1,
            frameon=False,
            fontsize="small",
            borderaxespad=0,
            borderpad=0.2,
            columnspacing=1.4,
        )
        for text in legend.get_texts():
            text.set(**literal_text(labels))


def mark(ax: Axes, x: float | None, y: float | None, colour: str) -> LegendEntries:
    """Put a dot where the report's own threshold falls."""
    if x is None or y is None:
        return []
    (dot,) = ax.plot(x, y, "o", color=colour, markeredgecolor="white", markersize=7, zorder=4)
    return [(dot, "the threshold")]


def in_percent(*axes: Axis) -> None:
    """Label fractions as percentages, on any scale."""
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{decimal(value * 100)}%"))
        axis.set_minor_locator(NullLocator())


def decimal(value: float, _: object = None) -> str:
    """Write a tick's value in full, unless that would be long."""
    if value and not 1e-6 <= abs(value) < 1e9:
        return f"{value:.3g}" if abs(value) > 1e-15 else "0"
    return f"{value:,.8f}".rstrip("0").rstrip(".")


def line_count(text: str) -> int:
    """Count the lines of a wrapped name."""
    return text.count("\n") + 1


def literal_text(names: Sequence[str]) -> dict[str, Any]:
    """Return text properties that show users' names literally: no TeX, and fonts that fit them."""
    families = list(rcParams["font.family"])
    default = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    for character in dict.fromkeys("".join(names)):
        if not default.get_char_index(ord(character)) and character != "\n":
            families += [f for f, known in _installed_fonts() if ord(character) in known][:1]
    return {"parse_math": False, "usetex": False, "fontfamily": list(dict.fromkeys(families))}


@cache
def _installed_fonts() -> list[tuple[str, frozenset[int]]]:
    upright = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
    }
    fonts = []
    for name in sorted(upright, key=lambda name: ("Sans" not in name, name)):
        try:
            fonts.append((name, frozenset(font_manager.get_font(upright[name]).get_charmap())))
        except (OSError, RuntimeError):  # listed in Matplotlib's cache, but since removed
            continue
    return fonts
