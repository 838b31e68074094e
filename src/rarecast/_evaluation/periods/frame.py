"""A report's periods as a frame and as plain rows, and their names."""

from typing import Any

import polars as pl

from rarecast._core.column import Column
from rarecast._core.time.duration import time_in_words
from rarecast._evaluation.results import Estimate, Evidence, Period, Timeline
from rarecast._findings.monitoring import CHANGES

_COLUMNS = {
    **dict.fromkeys(("model", "basis", "metric"), pl.String),
    **dict.fromkeys(("estimate", "lower", "upper"), pl.Float64),
}


def periods_frame(timeline: Timeline | None) -> pl.DataFrame:
    """Return a row for each period, model and metric. A period with no figures has nulls."""
    periods = timeline.periods if timeline else ()
    usual = next((period.estimates for period in periods if period.estimates), ())
    undefined = [Estimate(estimate.model, estimate.metric, None) for estimate in usual]
    pairs = [(period, estimate) for period in periods for estimate in period.estimates or undefined]
    rows = [(e.model, p.basis, e.metric, e.estimate, e.lower, e.upper) for p, e in pairs]
    starts = _start_series(timeline, [period.start for period, _ in pairs])
    return pl.DataFrame([starts, *pl.DataFrame(rows, _COLUMNS, orient="row")])


def drift_rows(evidence: Evidence) -> list[dict[str, Any]]:
    """Return a monitoring report's drift, with a row for each period and column."""
    drift = evidence.monitoring.drift if evidence.monitoring else ()
    return [
        {"period": start, "column": column.column, "psi": column.psi[i], "moved": column.moved[i]}
        for i, start in enumerate(_distinct_starts(evidence.timeline) if drift else ())
        for column in drift
    ]


def change_rows(evidence: Evidence) -> list[dict[str, Any]]:
    """Return the changes that a monitoring report found, the most urgent first."""
    changes = evidence.monitoring.changes if evidence.monitoring else ()
    starts = _distinct_starts(evidence.timeline) if changes else []
    return [
        {
            "code": CHANGES[change.kind].code,
            "period": starts[change.first],
            "last_period": starts[change.last],
            "ongoing": change.ongoing,
            "column": change.column,
            "effect": change.effect,
            "remedy": change.remedy,
        }
        for change in changes
    ]


def _distinct_starts(timeline: Timeline | None) -> list[Any]:
    starts = dict.fromkeys(period.start for period in timeline.periods) if timeline else {}
    return _start_series(timeline, list(starts)).to_list()


def _start_series(timeline: Timeline | None, starts: list[float | str | None]) -> pl.Series:
    return period_starts(timeline.column if timeline else Column("", "date"), starts)


def period_starts(column: Column, starts: list[float | str | None]) -> pl.Series:
    """Return the starts of some periods as the column ``period``, in the type of their times."""
    series = pl.Series("period", starts, pl.String if column.kind == "category" else pl.Float64)
    zone = next(iter(column.zones or ()), None)
    return series.cast(pl.Int64).cast(pl.Datetime("us", zone)) if column.kind == "date" else series


def period_name(timeline: Timeline, period: Period) -> str:
    """Return a period's start as its column would write it."""
    if period.start is None:
        return "(missing)"
    if isinstance(period.start, str):
        return period.start
    return time_in_words(period.start, timeline.column)
