"""The reliability diagram and histogram, on a log-odds scale that separates small values."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator

from rarecast._core.arrays import Floats
from rarecast._core.odds import logit, sigmoid
from rarecast._core.text import plural
from rarecast._render.charts import style
from rarecast._render.charts.style import BLUE, GREY, OVERLAY, REFERENCE, VERMILION, LegendEntries
from rarecast._render.content import numbers
from rarecast._render.content.lookup import Lookup
from rarecast._render.wrapping import wrapped

_EXTREMES = (1e-7, 0.999)
_LABEL_SPACING = 1 / 20  # of the axis
_BAR_HEIGHT, _ROW_GAP = 1.3, 0.4  # in lines of text

Span = tuple[float, float]


def reliability(ax: Axes, frame: pl.DataFrame, results: Lookup) -> None:
    """Draw the observed event rate against the predicted probability."""
    bins = frame.filter(kind="bin")
    rates = np.concatenate([bins["predicted"], bins.filter(pl.col("observed") > 0)["observed"]])
    span = _padded_span(rates[rates < 1])
    _log_odds_scale(ax, "x", span)
    _log_odds_scale(ax, "y", span)
    entries: LegendEntries = []
    if len(results.models) == 1:
        entries += _with_uncertainty(ax, frame, span, results.confidence)
    else:
        for model, points, line in style.by_model(frame.filter(kind="isotonic"), results):
            x, y = _step_centres(points).clip(*span)
            entries.append((ax.plot(x, y, marker="s" if len(x) == 1 else "", **line)[0], model))
    entries.append((ax.plot(span, span, **REFERENCE)[0], "perfect"))
    style.finish(ax, "Predicted probability", "Observed event rate", entries)


def histogram(ax: Axes, frame: pl.DataFrame, results: Lookup, span: Span | None = None) -> None:
    """Draw where the scores fall: for one model by class, and for several a row each."""
    edges = np.concatenate([frame["lower"], frame["upper"]])
    if are_probabilities := bool(edges.min() >= 0 and edges.max() <= 1):
        span = span or _padded_span(edges[(edges > 0) & (edges < 1)])
        _log_odds_scale(ax, "x", span)
    else:
        span = (edges.min(), edges.max())
    x_label = "Predicted probability" if are_probabilities else "Score"
    if len(results.models) == 1:
        entries, y_label = _by_class(ax, frame, results, span), "Share of the class"
    elif are_probabilities:
        entries, y_label = _row_for_each_model(ax, frame, results, span), ""
    else:
        # Scores need not share a scale, and on one axis the narrower would collapse.
        low, high = pl.col("lower").min().over("model"), pl.col("upper").max().over("model")
        frame = frame.with_columns(((pl.col("lower", "upper") - low) / (high - low)).fill_nan(0.5))
        _row_for_each_model(ax, frame, results, (0, 1), means=False)
        ax.set(xlim=(0, 1), xticks=[0, 1], xticklabels=["lowest", "highest"])
        entries, x_label, y_label = [], "Score, within each model's own range", ""
    if are_probabilities and (rate := results.value("event_rate")):
        line = ax.axvline(rate, **OVERLAY)
        entries.append((line, f"event rate {numbers.percent(rate)}"))
    style.finish(ax, x_label, y_label, entries)
    if len(results.models) > 1:
        ax.tick_params(axis="y", pad=-4)
        ax.grid(False, axis="y")


def _step_centres(points: pl.DataFrame) -> Floats:
    """Reduce an isotonic curve to one point for each step, so that several curves stay legible."""
    steps = points.group_by("observed", maintain_order=True).agg(pl.col("predicted").median())
    on_the_scale = steps.filter(pl.col("observed").is_between(0, 1, closed="none"))
    return (
        (on_the_scale if on_the_scale.height > 1 else steps)
        .select("predicted", "observed")
        .to_numpy()
        .T
    )


def _with_uncertainty(ax: Axes, frame: pl.DataFrame, span: Span, confidence: str) -> LegendEntries:
    names = ("predicted", "observed", "lower", "upper")
    x, y, lower, upper = frame.filter(kind="isotonic").select(names).to_numpy().T.clip(*span)
    band = ax.fill_between(x, lower, upper, color=BLUE, alpha=0.13, linewidth=0)
    (fit,) = ax.plot(x, y, color=BLUE, linewidth=1.6)
    bins = frame.filter(kind="bin")
    x, y, lower, upper = bins.select(names).to_numpy().T.clip(*span)
    ax.vlines(x, lower, upper, color=VERMILION, linewidth=1, alpha=0.7)
    (dots,) = ax.plot(x, y, "o", color=VERMILION, markersize=4, clip_on=False, zorder=4)
    last, spacing = np.inf, np.ptp(logit(span)) * _LABEL_SPACING
    for index in reversed(range(len(x))):
        if last - logit(x[index]) >= spacing:
            last = float(logit(x[index]))
            ax.annotate(
                f"{bins['events'][index]:,}",
                (x[index], upper[index]),
                (0, 2),
                textcoords="offset points",
                horizontalalignment="center",
                fontsize="small",
                color=GREY,
            )
    return [
        (fit, "fitted curve"),
        (band, f"{confidence} band if perfect"),
        (dots, "bins, with their events"),
    ]


def _by_class(ax: Axes, frame: pl.DataFrame, results: Lookup, span: Span) -> LegendEntries:
    events, non_events = frame["events"].to_numpy(), (frame["rows"] - frame["events"]).to_numpy()
    entries: LegendEntries = []
    for name, rows, colour in (("non-event", non_events, "#b3d5e8"), ("event", events, VERMILION)):
        if rows.any():
            shares, edges = _bars_in_span(frame, rows / rows.sum(), span)
            bars = ax.stairs(shares, edges, fill=rows is non_events, color=colour, linewidth=1.5)
            entries.append((bars, plural(int(rows.sum()), name)))
    if (mean := results.value("mean_probability")) is not None:
        entries.append(
            (ax.axvline(mean, color=BLUE, linewidth=1.6), f"mean {numbers.percent(mean)}")
        )
    style.in_percent(ax.yaxis)
    return entries


def _row_for_each_model(
    ax: Axes, frame: pl.DataFrame, results: Lookup, span: Span, *, means: bool = True
) -> LegendEntries:
    """Draw a histogram for each model, with its name above it. A unit of y is a line of text."""
    names, tops, base = [], [], 0.0
    for model, points, line in style.by_model(frame, results):
        names.append(wrapped(model, style.CHARACTERS_PER_LINE))
        tops.append(base - _ROW_GAP)
        base = tops[-1] - style.line_count(names[-1]) - _BAR_HEIGHT
        shares, edges = _bars_in_span(points, points["share"].to_numpy(), span)
        heights = base + 0.9 * _BAR_HEIGHT * shares / shares.max()
        ax.stairs(heights, edges, baseline=base, fill=True, color=line["color"], alpha=0.4)
        if means and (mean := results.value("mean_probability", model)) is not None:
            top = base + 0.9 * _BAR_HEIGHT
            ax.vlines(mean, base, top, color=line["color"], linewidth=2.2, zorder=2.5)
    ax.set_yticks(tops, names, ha="left", va="top", **style.literal_text(names))
    ax.set_ylim(base, 0)
    return [(Line2D([], [], color=GREY, linewidth=2.2), "mean probability")]


def _bars_in_span(frame: pl.DataFrame, shares: Floats, span: Span) -> tuple[Floats, Floats]:
    """Return bars and their edges, with the bars beyond the axis added to the outermost ones."""
    inner = frame["upper"].to_numpy()[:-1]
    inner = inner[(span[0] < inner) & (inner < span[1])]
    bar = inner.searchsorted(frame["lower"].to_numpy(), "right")
    ends = np.clip([frame["lower"][0], frame["upper"][-1]], *span)
    heights = np.bincount(bar, shares, len(inner) + 1).astype(np.float64)
    return heights, np.concatenate([ends[:1], inner, ends[1:]])


def _padded_span(probabilities: Floats) -> Span:
    log_odds = logit(np.clip(probabilities if len(probabilities) else [0.5], *_EXTREMES))
    return float(sigmoid(log_odds.min() - 0.7)), float(sigmoid(log_odds.max() + 0.9))


def _log_odds_scale(ax: Axes, name: str, span: Span) -> None:
    ax.set(**{f"{name}scale": "logit", f"{name}lim": span})
    axis = ax.xaxis if name == "x" else ax.yaxis
    width = np.ptp(logit(span))
    steps = (1, 2, 5) if width < 4 else (1, 3) if width < 7 else (1,)
    decades = range(1, 8, 1 if width < 16 else 2)
    small = [step / 10**decade for decade in decades for step in steps if step / 10**decade < 0.3]
    ticks = np.unique([*small, 0.5, 0.9, *([0.99] if width < 16 else [])])
    # Zero is drawn at the lower end, where a tick would give it another value.
    axis.set_major_locator(FixedLocator(ticks[logit(ticks) > logit(span[0]) + width / 25].tolist()))
    style.in_percent(axis)
