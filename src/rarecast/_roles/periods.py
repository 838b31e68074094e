"""Cutting a table into periods of one length, by its time column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError
from rarecast._core.runner import Runner
from rarecast._core.time.duration import Duration
from rarecast._core.time.span import TimeRange
from rarecast._roles.columns import times_of
from rarecast._roles.labels import LabelCells
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.table import Batch, Table

_NEARLY_WHOLE = 0.9


@dataclass(frozen=True)
class PeriodSpan:
    """A period that has rows: from ``start`` up to but not including ``end``."""

    start: float
    end: float
    first: float  # the time of its earliest row
    last: float  # the time of its latest row
    rows: int
    labelled: int
    blocked: int
    audited: int
    last_label: float  # the time of its latest row whose label counts
    partial: bool = False  # whether the table starts or ends within the period

    @property
    def unlabelled(self) -> int:
        """The rows that have no label that counts, and were not blocked."""
        return self.rows - self.labelled - self.blocked


def table_periods(
    table: Table,
    time: Column,
    extent: TimeRange,
    every: Duration,
    roles: Roles | None,
    runner: Runner,
    *,
    mature_until: float = np.inf,
    strict: bool = True,
) -> list[PeriodSpan]:
    """Return the periods in order. Rows outside ``extent`` are in none.

    If ``strict``, a labelled row that has no time is an error.
    """
    count = partial(_of_batch, time, extent, every, roles, mature_until, strict)
    labels = [roles.target, *roles.labels.columns] if roles else []
    collector = Collector(count, _merged, [time, *labels], takes_empty=True)
    totals = collect(batches_of(table, runner, strict=strict), collector)
    starts = totals["start"].to_numpy()
    counts = totals.select(
        "first", "last", "rows", "labelled", "blocked", "audited", "last_label"
    ).iter_rows()
    ends = period_ends(every, starts, time).tolist()
    spans = [
        PeriodSpan(start, end, *rest)
        for start, end, rest in zip(starts.tolist(), ends, counts, strict=True)
    ]
    # An end period is measured against the other periods, since times such as whole years or
    # working days never reach a period's ends.
    reach = [(span.last - span.first) / (span.end - span.start) for span in spans]
    for edge in {0, len(spans) - 1} if len(spans) > 1 else ():
        usual = median([*reach[:edge], *reach[edge + 1 :]])
        spans[edge] = replace(spans[edge], partial=reach[edge] < _NEARLY_WHOLE * usual)
    return spans


def period_ends(every: Duration, starts: Floats, time: Column) -> Floats:
    """Return the start of the next period. With a length of 0, a period is one distinct time."""
    # A month, or a day on which the clocks change, may be longer than the length.
    near, far = (every.period_start(starts + n * every.length, time) for n in (1, 1.5))
    return np.maximum(np.where(near > starts, near, far), np.nextafter(starts, np.inf))


def _of_batch(
    time: Column,
    extent: TimeRange,
    every: Duration,
    roles: Roles | None,
    mature_until: float,
    strict: bool,
    batch: Batch,
) -> pl.DataFrame:
    times = times_of(batch, time)
    known, labelled = extent.holds(times), np.zeros(batch.rows, np.bool_)
    blocked = audited = labelled
    if roles:
        cells = LabelCells(batch, roles.target, roles.labels)
        labelled, blocked, audited = cells.is_labelled, cells.blocked, cells.audited
    if strict and (lacking := labelled & np.isnan(times)).any():
        raise DataError(
            f'{batch.locate(int(lacking.argmax()))}, column "{time.name}": found no value. '
            "Each row needs a time: fill it or drop it."
        )
    counts = labelled & (times <= mature_until)
    rows = {
        "start": every.period_start(times[known], time),
        "first": times[known],
        "last": times[known],
        "rows": np.ones(known.sum(), np.int64),
        "labelled": counts[known].astype(np.int64),
        "blocked": blocked[known].astype(np.int64),
        "audited": (audited & labelled)[known].astype(np.int64),
        "last_label": np.where(counts, times, -np.inf)[known],
    }
    return _merged([pl.DataFrame(rows)])


def _merged(summaries: Sequence[pl.DataFrame]) -> pl.DataFrame:
    counts = pl.col("rows", "labelled", "blocked", "audited").sum()
    totals = pl.col("first").min(), pl.col("last", "last_label").max(), counts
    return pl.concat(summaries).group_by("start").agg(*totals).sort("start")
