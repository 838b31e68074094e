"""Timed related tables at scoring: their features for a table's rows."""

from dataclasses import replace

import numpy as np

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner
from rarecast._core.time.duration import DAY
from rarecast._core.time.span import TimeRange
from rarecast._history.extension import FeatureColumns, TimeLimits
from rarecast._history.related.checks import (
    RelatedRows,
    scoring_findings,
)
from rarecast._history.related.outline import KeyedReader, Outline
from rarecast._history.related.periods import day_starts
from rarecast._history.related.relations import naming_the_table, related_table
from rarecast._history.rows import HeldRows, key_of
from rarecast._history.spec import HistorySpec, RelatedSpec
from rarecast._tables.table import Table

_TICKS_IN_A_PAUSE = 16
_FEW_ROWS = 200_000  # to score: only their own keys' rows are then kept


def reader_of(spec: HistorySpec, related: RelatedSpec) -> KeyedReader:
    """Return the reader of the rows that look back on a table."""
    assert related.usual is not None
    reader = KeyedReader.of_rows(related.on, spec.time, related.usual.max_pause / _TICKS_IN_A_PAUSE)
    return replace(reader, is_daily=related.is_daily)


def read_related(
    table: Table, related: RelatedSpec, reader: KeyedReader, runner: Runner, *more: Column
) -> tuple[HeldRows, Outline]:
    """Read what the features need of one of a table's related tables, and any more columns."""
    names = [column.name for column in (related.key, related.time, *related.columns)]
    source = related_table(table, related.name, names).divided()
    with naming_the_table(related.name):
        source.find_all(names)
        return reader.of_related(related, [*related.columns, *more]).read(source, runner)


def related_features(
    spec: HistorySpec, related: RelatedSpec, table: Table, span: TimeRange, runner: Runner
) -> tuple[FeatureColumns, TimeLimits, list[Finding]]:
    """Return the features of a table's rows, the times at which they hold, and the findings."""
    assert related.usual is not None
    reader = reader_of(spec, related)
    if related.is_daily:
        ends = day_starts(np.array([span.first, span.last, span.earliest, span.latest]), spec.time)
        span = TimeRange(*ends.tolist())
    ours, our_outline = reader.read(table, runner)
    keys = ours.whole()[key_of(related.on)].unique() if sum(ours.sizes) <= _FEW_ROWS else None
    sampled = span.first - related.usual.stretch, np.nextafter(span.last, -np.inf)
    reader = replace(reader, sampled=sampled, until=span.latest, keys=keys)
    theirs, outline = read_related(table, related, reader, runner)
    rows = RelatedRows(related, spec.time, span, ours, our_outline, theirs, outline, runner)
    ranges, findings = scoring_findings(rows)

    def limit(stray: float, last_usual: float, none: float) -> float:
        is_lacking = stray != last_usual and any(r.after < stray < r.before for r in ranges)
        return last_usual if is_lacking else none

    limits = limit(span.earliest, span.first, -np.inf), limit(span.latest, span.last, np.inf)
    limits = limits[0], limits[1] + related.is_daily * (DAY - 1)
    return FeatureColumns.of(spec.group(related.features), ours, theirs, runner), limits, findings
