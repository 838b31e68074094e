"""A timed related table in memory, which gives the features of a few records at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.runner import Threads
from rarecast._findings.history import RELATED_SHORT
from rarecast._history.live.growing import NUMBER, GrowingRows, Row
from rarecast._history.related.checks import content_findings, uncovered
from rarecast._history.related.periods import day_starts
from rarecast._history.related.scoring import read_related, reader_of
from rarecast._history.rows import EVENT, TIME, as_read, key_of
from rarecast._history.spec import HistorySpec, RelatedSpec
from rarecast._history.statistics import Values
from rarecast._tables.table import Table


def related_findings(spec: HistorySpec, related: RelatedSpec, table: Table) -> list[Finding]:
    """Check one of a table's related tables by itself, before any row to score is known."""
    reader = replace(reader_of(spec, related), keys=pl.Series(dtype=pl.Int64))
    return content_findings(
        related, read_related(table, related, reader, Threads())[1], is_whole=True
    )


class RelatedIndex:
    """One of ``table``'s related tables. ``number`` is the column of its rows' rising numbers."""

    def __init__(
        self, spec: HistorySpec, related: RelatedSpec, table: Table, number: Column
    ) -> None:
        self.related, self._group, self._time = related, spec.group(related.features), spec.time
        self.columns = [related.key, related.time, *related.columns]
        reader = reader_of(spec, related)
        self._reader = reader.of_related(related, related.columns)
        held, self._outline = read_related(table, related, reader, Threads(), number)
        frames = (frame.value.drop(EVENT).rename({key_of(number): NUMBER}) for frame in held.frames)
        self.rows = GrowingRows(frames, [key_of(related.on)])
        self._uncovered, self._changes_covered = uncovered(related, self._outline, spec.time), 0

    def row(self, cells: Mapping[str, Any]) -> Row:
        """Return one of the table's rows, given the cells that `read_cell` returned."""
        related = self.related
        row = as_read(cells, related.time, self._reader.cells.columns, related.codes)
        row[key_of(related.on)] = row.pop(key_of(related.key))
        row[TIME] = self._reader.counting_from(np.array([row[TIME]])).item()
        return row

    def possible_copies(self, row: Row) -> list[int]:
        """Return the numbers of the rows that were loaded and that may be this one."""
        name, time = key_of(self.related.on), row[TIME]
        is_new = not time <= self._outline.times.max(initial=-np.inf)
        return [] if is_new else self.rows.numbers_near(name, row[name], time, time)

    def features_of_row(self, row: Row) -> Values:
        """Return the features of a row to score."""
        if self.related.is_daily:
            row = {**row, TIME: day_starts(np.array([row[TIME]]), self._time).item()}
        return self._group.of_row(self.rows, row)

    def lack_at(self, time: float) -> Finding | None:
        """Return the refusal of a row at this time, if the table lacks its past."""
        if self._cause_at(time) and self.rows.changes > self._changes_covered:
            times = self.rows.frame(self.rows.changed, [TIME])
            ticks = pl.concat([self._outline.ticks, self._reader.ticks(times)])
            self._uncovered = uncovered(
                self.related, replace(self._outline, ticks=ticks), self._time
            )
            self._changes_covered = self.rows.changes
        cause = self._cause_at(time)
        return RELATED_SHORT(table=self.related.name, cause=cause) if cause else None

    def _cause_at(self, time: float) -> str | None:
        return next((r.cause for r in self._uncovered if r.after < time < r.before), None)
