"""Cutting a table into periods of one length, by its time column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import numpy as np
import polars as pl

from rarecast._core.column import Column
from rarecast._core.duration import Duration
from rarecast._core.errors import DataError
from rarecast._core.runner import Runner
from rarecast._tables.roles import times_of
from rarecast._tables.table import Part, Table

_NEARLY_WHOLE = 0.9


@dataclass(frozen=True)
class PeriodSpan:
    """A period that has rows: from ``start`` up to but not including ``end``."""

    start: float
    end: float
    last: float  # the time of its latest row
    rows: int
    labelled: int
    partial: bool = False  # whether the table ends before the period does


def table_periods(
    table: Table, time: Column, every: Duration, target: Column, runner: Runner
) -> list[PeriodSpan]:
    """Return the periods in order. A labelled row that has no time is an error."""
    found = _merged(list(runner.map(partial(_of_part, time, every, target), table.parts)))
    starts = found["start"].to_numpy()
    # With a length of 0, a period is one distinct time.
    ends = every.period_start(starts + 1.5 * every.length)
    ends = np.maximum(ends, np.nextafter(starts, np.inf))
    counts = found.select("last", "rows", "labelled").iter_rows()
    spans = [
        PeriodSpan(start, end, *rest)
        for start, end, rest in zip(starts.tolist(), ends.tolist(), counts, strict=True)
    ]
    if len(spans) > 1:
        # Measured against the others, as whole years or working days never reach a period's end.
        *earlier, reach = ((each.last - each.start) / (each.end - each.start) for each in spans)
        spans[-1] = replace(spans[-1], partial=reach < _NEARLY_WHOLE * median(earlier))
    return spans


def _of_part(time: Column, every: Duration, target: Column, part: Part) -> pl.DataFrame:
    summaries = []
    for batch in part.batches([time, target]):
        times = times_of(batch, time)
        known, labelled = np.isfinite(times), batch.frame[target.name].is_not_null().to_numpy()
        if (lacking := labelled & ~known).any():
            raise DataError(
                f'{batch.locate(int(lacking.argmax()))}, column "{time.name}": found no value. '
                "Each row needs a time: fill it or drop it."
            )
        rows = {
            "start": every.period_start(times[known]),
            "last": times[known],
            "rows": np.ones(known.sum(), np.int64),
            "labelled": labelled[known].astype(np.int64),
        }
        summaries.append(_merged([pl.DataFrame(rows)]))
    return _merged(summaries)


def _merged(summaries: Sequence[pl.DataFrame]) -> pl.DataFrame:
    totals = pl.col("last").max(), pl.col("rows", "labelled").sum()
    return pl.concat(summaries).group_by("start").agg(*totals).sort("start")
