"""Charts of a monitored model: each period's expected figure, and beside it the observed one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from rarecast._assessment.monitored import PeriodBasis
from rarecast._core.arrays import Floats
from rarecast._evaluation.results import ChangeKind
from rarecast._render.charts import style
from rarecast._render.charts.style import BLUE, VERMILION, LegendEntries
from rarecast._render.charts.timeline import name_periods
from rarecast._render.content.monitoring.periods import BASES, SERIOUS, MonitoredPeriods

# Each panel's metric, its title, and the changes whose periods it shades.
_PANELS: dict[str, tuple[str, tuple[ChangeKind, ...]]] = {
    "event_rate": ("Event rate", ("feed", "level")),
    "alerts": ("Alerts", ("feed", "no alerts", "alerts")),
    "precision": ("Precision", SERIOUS),
    "recall": ("Recall", SERIOUS),
    "roc_auc": ("ROC AUC", ("ranking",)),
    "cost": ("Cost", SERIOUS),
}
_MAX_WITH_MARKERS = 62


def monitored_panels(periods: MonitoredPeriods) -> list[str]:
    """Return the metrics that there are figures to draw for."""
    return [name for name in _PANELS if any(periods.has(basis, name) for basis in BASES)]


def panel(periods: MonitoredPeriods, metric: str, ax: Axes) -> None:
    """Draw one metric, period by period."""
    x, (title, kinds) = np.arange(len(periods.indices), dtype=np.float64), _PANELS[metric]
    size, entries = 4.5 if len(x) <= _MAX_WITH_MARKERS else 1.5, LegendEntries()
    if metric == "alerts":
        ax.bar(x, _figures(periods, "expected", metric)[0], 0.7, color=BLUE)
    else:
        entries = _expected_and_observed(ax, periods, metric, x, size)
    for change in periods.changes(*kinds):
        shade = ax.axvspan(change.first - 0.5, change.last + 0.5, color=style.SHADE, zorder=0, lw=0)
    entries += [(shade, "changed")] if periods.changes(*kinds) else []
    ax.set_xlim(-0.5, len(x) - 0.5)
    if metric == "roc_auc":
        ax.set_ylim(min(0.5, ax.get_ylim()[0]), 1)
    elif metric == "cost":  # refunds can make it negative
        ax.set_ylim(min(0, ax.dataLim.ymin * 1.05), None)
    else:
        ax.set_ylim(0, min(ax.get_ylim()[1], 1.02) if metric in ("precision", "recall") else None)
    if metric in ("alerts", "cost"):
        ax.yaxis.set_major_formatter(FuncFormatter(style.decimal))
    elif metric != "roc_auc":
        style.in_percent(ax.yaxis)
    name_periods(ax, periods.names, x)
    style.finish(ax, f"Start of the {periods.noun}", title, entries)
    ax.grid(False, axis="x")


def _expected_and_observed(
    ax: Axes, periods: MonitoredPeriods, metric: str, x: Floats, size: float
) -> LegendEntries:
    """Draw the expected range as a band. With no expected range, draw the observed intervals."""
    entries: LegendEntries = []
    if is_expected := periods.has("expected", metric):
        y, lower, upper = _figures(periods, "expected", metric)
        band = ax.bar(x, upper - lower, 1, lower, color=BLUE, alpha=0.18, linewidth=0)
        ax.hlines(y, x - 0.5, x + 0.5, color=BLUE, linewidth=1.4)
        ax.use_sticky_edges = False
        entries.append((band[0], "expected range"))
    if periods.has("observed", metric):
        y, lower, upper = _figures(periods, "observed", metric)
        # The cost of the labelled rows alone cannot be compared with the expected cost of all the
        # rows.
        if metric == "cost":
            y[[periods.labelled_share(index) < 1 for index in periods.indices]] = np.nan
        if not is_expected:
            ax.vlines(x, lower, upper, color=VERMILION, linewidth=1.2, alpha=0.55)
        (dots,) = ax.plot(x, y, "o", color=VERMILION, markersize=size, clip_on=False)
        entries.append((dots, "observed"))
    trained = next((e.estimate for e in periods.monitoring.training if e.metric == metric), None)
    if trained is not None:
        entries.append((ax.axhline(trained, **style.REFERENCE), "when tested"))
    return entries


def _figures(periods: MonitoredPeriods, basis: PeriodBasis, metric: str) -> Floats:
    estimates = (periods.estimate(index, basis, metric) for index in periods.indices)
    return np.array(
        [(estimate.estimate, estimate.lower, estimate.upper) for estimate in estimates], np.float64
    ).T
