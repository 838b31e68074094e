"""Charts of one column's effect on the log-odds, and of the calibration that follows."""

import numpy as np
from matplotlib.axes import Axes

from rarecast._core.time.duration import DAY, time_in_words
from rarecast._evaluation.results import CalibrationCurve, Shape
from rarecast._render.charts import style
from rarecast._render.charts.style import BLUE, VERMILION
from rarecast._render.wrapping import wrapped

_MAX_LEVELS, _MAX_TICKS, _NAME_WIDTH = 12, 5, 18


def draw_shape(ax: Axes, shape: Shape, limits: tuple[float, float]) -> None:
    """Draw a shape between common limits, so that the columns can be compared."""
    if shape.column.kind == "category":
        _levels(ax, shape, limits)
    else:
        _curve(ax, shape, limits)


def draw_calibration(ax: Axes, curve: CalibrationCurve) -> None:
    """Draw the log-odds of the probability against the log-odds that the effects add up to."""
    ax.plot(curve.before, curve.after, color=BLUE, linewidth=1.6)
    ax.plot(curve.before, curve.before, **style.REFERENCE)
    style.finish(ax, "Log-odds from the effects", "Log-odds of the probability")


def _levels(ax: Axes, shape: Shape, limits: tuple[float, float]) -> None:
    order = np.argsort(shape.effect[:_MAX_LEVELS])
    names = [wrapped(shape.labels[i] or "(missing)", 10**6) for i in order]
    names = [name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 1]}…" for name in names]
    ax.barh(range(len(order)), shape.effect[order], 0.6, color=BLUE)
    ax.set_yticks(range(len(order)), names, **style.literal_text(names))
    ax.axvline(0, **style.REFERENCE)
    ax.set_xlim(limits)
    others = f", for the {_MAX_LEVELS} commonest" if len(shape.labels) > _MAX_LEVELS else ""
    style.finish(ax, f"Effect on the log-odds{others}", "")
    ax.grid(False, axis="y")


def _curve(ax: Axes, shape: Shape, limits: tuple[float, float]) -> None:
    """Space the values evenly, as skewed ones would crowd. Special values stand apart."""
    is_apart = shape.special | np.isnan(shape.values)
    ordinary, apart = np.flatnonzero(~is_apart), np.flatnonzero(is_apart)
    step = max(len(ordinary), _MAX_TICKS) / (_MAX_TICKS + 1)
    below = int(np.sum(shape.values[apart] < shape.values[ordinary].min(initial=np.inf)))
    places = np.arange(len(apart)) - below
    beside = np.where(places < 0, step * places, len(ordinary) - 1 + step * (1 + places))
    ax.plot(shape.effect[ordinary], "o-", color=BLUE, markersize=2.5, linewidth=1.6)
    ax.plot(beside, shape.effect[apart], "D", color=VERMILION, markersize=5)
    ticks = np.unique(np.linspace(0, len(ordinary) - 1, min(len(ordinary), _MAX_TICKS)).round())
    names = [_name(shape, value) for value in shape.values[[*ordinary[ticks.astype(int)], *apart]]]
    ax.set_xticks([*ticks, *beside], names, rotation=30, ha="right", rotation_mode="anchor")
    ax.axhline(0, **style.REFERENCE)
    ax.set_ylim(limits)
    style.finish(ax, "", "Effect on the log-odds")
    ax.grid(False, axis="x")


def _name(shape: Shape, value: float) -> str:
    if np.isnan(value):
        return "missing"
    if shape.column.kind == "date":
        return time_in_words(value * DAY, shape.column).split()[0]
    if shape.column.kind == "time":
        return f"{int(value):02}:{int(value % 1 * 60):02}"
    if value.is_integer() and abs(value) < 1e9:
        return f"{value:.0f}"
    if value in shape.values[shape.special]:
        return f"{value:.4g}" if abs(value) < 1 else f"{value:.7g}"
    return f"{float(f'{value:.3g}'):g}"
