"""A report's periods as a frame, and their names."""

import polars as pl

from rarecast._core.duration import time_in_words
from rarecast._evaluation.results import Estimate, Period, Timeline

_COLUMNS = {
    **dict.fromkeys(("model", "basis", "metric"), pl.String),
    **dict.fromkeys(("estimate", "lower", "upper"), pl.Float64),
}


def periods_frame(timeline: Timeline | None) -> pl.DataFrame:
    """Return a row for each period, model and metric. A period with no figures has nulls."""
    periods = timeline.periods if timeline else ()
    usual = next((period.estimates for period in periods if period.estimates), ())
    undefined = [Estimate(each.model, each.metric, None) for each in usual]
    pairs = [(period, each) for period in periods for each in period.estimates or undefined]
    rows = [(e.model, p.basis, e.metric, e.estimate, e.lower, e.upper) for p, e in pairs]
    kind = timeline.column.kind if timeline else "date"
    starts = pl.Series(
        "period", [p.start for p, _ in pairs], pl.String if kind == "category" else pl.Float64
    )
    if kind == "date":
        starts = starts.cast(pl.Int64).cast(pl.Datetime("us"))
    return pl.DataFrame([starts, *pl.DataFrame(rows, _COLUMNS, orient="row")])


def period_name(timeline: Timeline, period: Period) -> str:
    """Return a period's start as its column would write it."""
    if period.start is None:
        return "(missing)"
    if isinstance(period.start, str):
        return period.start
    return time_in_words(period.start, timeline.column)
