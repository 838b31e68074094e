"""Timed related tables at scoring: read for a table's rows, or indexed once for records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.finding import Finding
from rarecast._core.runner import Runner, Threads
from rarecast._core.time.duration import DAY
from rarecast._core.time.span import TimeRange
from rarecast._findings.history import RELATED_SHORT
from rarecast._history.extension import FeatureColumns, TimeLimits
from rarecast._history.related.checks import (
    RelatedRows,
    content_findings,
    scoring_findings,
    uncovered,
)
from rarecast._history.related.outline import KeyedReader, Outline
from rarecast._history.related.periods import day_starts
from rarecast._history.related.relations import naming_the_table, related_table
from rarecast._history.rows import TIME, HeldRows, key_of
from rarecast._history.spec import HistorySpec, RelatedSpec
from rarecast._history.statistics import Values
from rarecast._tables.table import Table

_TICKS_IN_A_PAUSE = 16
_FEW_RECORDS = 4  # for more, whole columns are quicker
_FEW_ROWS = 200_000  # to score: only their own keys' rows are then kept


def _reader(spec: HistorySpec, related: RelatedSpec) -> KeyedReader:
    assert related.usual is not None
    reader = KeyedReader.of_rows(related.on, spec.time, related.usual.max_pause / _TICKS_IN_A_PAUSE)
    return replace(reader, is_daily=related.is_daily)


def _read(
    table: Table, related: RelatedSpec, reader: KeyedReader, runner: Runner
) -> tuple[HeldRows, Outline]:
    names = [column.name for column in (related.key, related.time, *related.columns)]
    source = related_table(table, related.name, names).divided()
    with naming_the_table(related.name):
        source.find_all(names)
        return reader.of_related(related, related.columns).read(source, runner)


def related_features(
    spec: HistorySpec, related: RelatedSpec, table: Table, span: TimeRange, runner: Runner
) -> tuple[FeatureColumns, TimeLimits, list[Finding]]:
    """Return the features of a table's rows, the times at which they hold, and the findings."""
    assert related.usual is not None
    reader = _reader(spec, related)
    if related.is_daily:
        ends = day_starts(np.array([span.first, span.last, span.earliest, span.latest]), spec.time)
        span = TimeRange(*ends.tolist())
    ours, our_outline = reader.read(table, runner)
    keys = ours.whole()[key_of(related.on)].unique() if sum(ours.sizes) <= _FEW_ROWS else None
    sampled = span.first - related.usual.stretch, np.nextafter(span.last, -np.inf)
    reader = replace(reader, sampled=sampled, until=span.latest, keys=keys)
    theirs, outline = _read(table, related, reader, runner)
    rows = RelatedRows(related, spec.time, span, ours, our_outline, theirs, outline, runner)
    ranges, findings = scoring_findings(rows)

    def limit(stray: float, last_usual: float, none: float) -> float:
        is_lacking = stray != last_usual and any(r.after < stray < r.before for r in ranges)
        return last_usual if is_lacking else none

    limits = limit(span.earliest, span.first, -np.inf), limit(span.latest, span.last, np.inf)
    limits = limits[0], limits[1] + related.is_daily * (DAY - 1)
    return FeatureColumns.of(spec.group(related.features), ours, theirs, runner), limits, findings


class RelatedIndex:
    """A timed related table in memory. Threads may share it, and it pickles."""

    def __init__(
        self, spec: HistorySpec, related: RelatedSpec, table: Table, runner: Threads
    ) -> None:
        self.name, self._group = related.name, spec.group(related.features)
        rows, outline = _read(table, related, _reader(spec, related), runner)
        self._rows = self._group.sorted(rows.whole())
        self._is_daily = related.is_daily
        self._uncovered = uncovered(related, outline, spec.time)
        self.findings = content_findings(related, outline, is_whole=True)

    def features(self, rows: Sequence[Mapping[str, Any]]) -> Values:
        """Return an array of features by rows, for rows that `as_read` made."""
        if self._is_daily:
            days = day_starts(np.array([row[TIME] for row in rows], np.float64), self._group.time)
            pairs = zip(rows, days.tolist(), strict=True)
            rows = [row if row[TIME] is None else {**row, TIME: day} for row, day in pairs]
        if len(rows) <= _FEW_RECORDS:
            return np.column_stack([self._group.of_row(self._rows, row) for row in rows])
        schema = {TIME: pl.Float64, self._rows.key: pl.Int64}
        return self._group.of_rows(self._rows, pl.DataFrame(rows, schema=schema))

    def lack_at(self, time: float | None) -> Finding | None:
        """Return the refusal of a row at this time, if the table lacks its past."""
        causes = (
            r.cause for r in self._uncovered if time is not None and r.after < time < r.before
        )
        return next((RELATED_SHORT(table=self.name, cause=cause) for cause in causes), None)
