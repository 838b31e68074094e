"""Charts of the figures of each period, with their intervals."""

import numpy as np
from matplotlib.axes import Axes

from rarecast._core.arrays import Floats
from rarecast._core.time.duration import Duration
from rarecast._evaluation.periods.frame import period_name
from rarecast._evaluation.results import Check, Period, Timeline
from rarecast._metrics.catalogue import METRICS
from rarecast._render.charts import style
from rarecast._render.charts.style import BLUE, VERMILION, LegendEntries
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.numbers import period_noun
from rarecast._render.wrapping import wrapped

# Each panel's two metrics, and the checks whose faults it marks.
PANELS: dict[str, tuple[tuple[str, str], tuple[Check, ...]]] = {
    "timeline": (("precision", "recall"), ("floor", "queue")),
    "timeline_ranking": (("roc_auc", "average_precision"), ("ranking",)),
    "timeline_level": (("mean_probability", "event_rate"), ("level",)),
}
_MAX_WITH_BARS = 24  # periods; more get a band and no markers
_AXIS_CHARACTERS = 48
_NAME_WIDTH = 14


def panels_of(results: Lookup) -> list[str]:
    """Return the panels that a report has the figures for."""
    if not _placed(results.evidence.timeline):
        return []
    return list(PANELS) if results.is_backtest else ["timeline"]


def panel(ax: Axes, results: Lookup, name: str) -> None:
    """Draw two of the leading model's metrics, period by period."""
    timeline = results.evidence.timeline
    assert timeline is not None
    periods = _placed(timeline)
    (metrics, checks), x = PANELS[name], _positions(timeline, periods)
    entries: LegendEntries = []
    for metric, colour, marker, side in zip(metrics, (BLUE, VERMILION), "os", (-1, 1), strict=True):
        estimates = [results.in_period(period, metric) for period in periods]
        y, lower, upper = np.array(
            [(e.estimate, e.lower, e.upper) for e in estimates], np.float64
        ).T
        is_few = len(periods) <= _MAX_WITH_BARS
        at = x + 0.06 * side * is_few  # so that the two intervals do not hide each other
        dashes = "" if timeline.every is None else "-" if side < 0 else "--"
        if is_few or not dashes:
            ax.vlines(at, lower, upper, color=colour, linewidth=1.2, alpha=0.55)
        else:
            ax.fill_between(at, lower, upper, color=colour, alpha=0.13, linewidth=0)
        size = 4.5 if is_few else 2
        (line,) = ax.plot(at, y, marker + dashes, color=colour, markersize=size, clip_on=False)
        entries.append((line, METRICS[metric].title))
    failed = [at for at, period in zip(x, periods, strict=True) if set(period.faults) & set(checks)]
    shades = [ax.axvspan(at - 0.5, at + 0.5, color=style.SHADE, zorder=0, lw=0) for at in failed]
    entries += [(shade, "does not hold") for shade in shades[:1]]
    ax.set_xlim(x[0] - 0.5, x[-1] + 0.5)
    ax.set_ylim(0, None if name == "timeline_level" else 1.02)
    if name != "timeline_ranking":
        style.in_percent(ax.yaxis)
    name_periods(ax, [period_name(timeline, period) for period in periods], x)
    noun = period_noun(timeline.every)
    style.finish(ax, "" if timeline.every is None else f"Start of the {noun}", "", entries)
    ax.grid(False, axis="x")


def _placed(timeline: Timeline | None) -> list[Period]:
    return [period for period in timeline.periods if period.start is not None] if timeline else []


def _positions(timeline: Timeline, periods: list[Period]) -> Floats:
    """Return each period's index, leaving room for the periods that had no rows."""
    length = Duration.of("every", timeline.every or 0).length
    if not length:
        return np.arange(len(periods), dtype=np.float64)
    starts = np.array([period.start for period in periods], np.float64)
    return np.asarray(np.rint((starts - starts[0]) / length))


def name_periods(ax: Axes, names: list[str], x: Floats) -> None:
    """Label as many periods as there is room for."""
    names = [wrapped(name, _NAME_WIDTH) for name in names]
    longest = max(len(line) for name in names for line in name.split("\n"))
    gap = (x[-1] - x[0] + 1) * (longest + 2) / _AXIS_CHARACTERS
    chosen = [0]
    for index in range(1, len(x)):
        if x[index] - x[chosen[-1]] >= gap:
            chosen.append(index)
    labels = [names[index] for index in chosen]
    ax.set_xticks(x[chosen], labels, **style.literal_text(labels))
