"""A history that is read and indexed once, and then gives the features of a few rows at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.hashing import hash_rows
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._core.time.span import TimeRange
from rarecast._findings.refusals import Allowed, enforce
from rarecast._history import checks
from rarecast._history.copies import counted_once, joined, may_overlap, time_unit
from rarecast._history.coverage import Coverage
from rarecast._history.rows import COUNTS, IDENTITY, TIME, RowReader, as_read, key_of
from rarecast._history.scoring import check_columns, labels_in, naming_the_history
from rarecast._history.shortfalls import Shortfall, plainly_covers, shortfalls
from rarecast._history.spec import HistorySpec
from rarecast._history.statistics import Values
from rarecast._roles.times import time_range
from rarecast._tables.table import Batch, Table

_NO_VALUES = np.empty(0, np.float32)
_CELL = "cell "  # starts the name of a column that helps to recognise a row


class _CellReader(RowReader):
    """Keeps the cells that identify a row, since the other table's columns are not yet known."""

    def identifying(self, batch: Batch) -> dict[str, pl.Series]:
        """Return each identifying column, in the precision that is hashed."""
        cells = {_CELL + key_of(column): self.comparable(batch, column) for column in self.identity}
        return {name: pl.Series(values).cast(pl.Float32) for name, values in cells.items()}


class HistoryIndex:
    """Earlier rows, by entity. It never changes, so threads may share it, and it pickles."""

    def __init__(
        self,
        spec: HistorySpec,
        inputs: Sequence[Column],
        classes: Classes,
        history: Table,
        runner: Runner,
    ) -> None:
        self.spec, self._own_sources = spec, spec.own_sources
        labels = labels_in(history, spec, None)
        self._reader = _CellReader(
            spec.time,
            spec.sources,
            labels,
            classes,
            spec.codes,
            spec.labels,
            inputs,
            spec.of_earlier_rows,
        )
        with naming_the_history():
            check_columns(history, spec, labels)
            self._latest = time_range(history, spec.time, runner).latest
            present = [column for column in inputs if history.has(column.name)]
            held, unreadable = replace(self._reader, identity=present).read(history, runner)
        self._rows = held.whole()
        self.findings: list[Finding] = [
            *history.findings,
            *checks.unreadable_findings(spec, self._rows[TIME], unreadable),
            *checks.unit_findings(spec, self._rows),
        ]
        self._rows = counted_once(spec, self._rows).filter(COUNTS).rechunk()
        self._coverage = Coverage.of(spec, self._rows)
        self._time_unit = time_unit(self._coverage.rows.all, spec.time)
        self._entities = [(group, group.sorted(self._rows)) for group in spec.groups]

    def features_of_row(self, cells: Mapping[str, Any]) -> tuple[Values | None, bool]:
        """Return one row's features, and whether the history may be short for it.

        The cells are as `read_cell` returns them. If the index may hold a copy of the row with a
        coarser time, only `features` can give the values, and they are None.
        """
        row = as_read(cells, self.spec.time, self._own_sources, self.spec.codes)
        time = row[TIME]
        if time is not None and self._may_hold_coarser_copy(time):
            return None, False
        may_be_short = time is not None and not plainly_covers(self.spec, self._coverage, time)
        values = (group.of_row(rows, row) for group, rows in self._entities)
        return np.concatenate([_NO_VALUES, *values])[:, None], may_be_short

    def features(
        self, data: Batch, extra_history: Batch | None, allow: Allowed = frozenset()
    ) -> tuple[Values, list[Shortfall]]:
        """Return the features by rows, and what the history lacks for any of the rows.

        A row that is in any two of the index, the data and ``extra_history`` counts once. A label
        in ``extra_history`` replaces the index's.
        """
        rows, coverage = counted_once(self.spec, self._frame(data)), self._coverage
        enforce(checks.lost_entity_findings(self.spec, rows, self._rows), allow)
        earlier = self._of_entities_in(rows)
        enforce(checks.unit_findings(self.spec, earlier, rows, is_excerpt=True), allow)
        if extra_history:
            added = counted_once(self.spec, self._frame(extra_history))
            enforce(checks.unit_findings(self.spec, added, rows), allow)
            earlier = self._joined(earlier, added, relabel=True).filter(COUNTS)
            coverage |= Coverage.of(self.spec, added)
        both = self._joined(earlier, rows)
        past, wanted = both.filter(COUNTS), both.tail(rows.height)
        by_entity = (group.of_rows(group.sorted(past), wanted) for group in self.spec.groups)
        values = np.vstack([np.empty((0, rows.height), np.float32), *by_entity])
        parts = (Coverage.of(self.spec, part) for part in self._apart_from_strays(rows))
        return values, [
            shortfall for part in parts for shortfall in shortfalls(self.spec, coverage, part)
        ]

    def _apart_from_strays(self, rows: pl.DataFrame) -> list[pl.DataFrame]:
        """Split off the stray times at each end, which would make the rows seem a long table."""
        span, time = TimeRange.of(rows[TIME].to_numpy(), self.spec.time), pl.col(TIME)
        if not span.strays:
            return [rows]
        parts = time.is_between(span.first, span.last), time < span.first, time > span.last
        return [rows.filter(part) for part in parts]

    def _may_hold_coarser_copy(self, time: float) -> bool:
        unit = self._time_unit
        return bool(unit and time % unit) and time < self._latest + unit

    def _frame(self, batch: Batch) -> pl.DataFrame:
        present = [column for column in self._reader.identity if column.name in batch.frame]
        needed = filter(None, (self.spec.target, self.spec.labels.time))
        target = self.spec.target if all(c.name in batch.frame for c in needed) else None
        return replace(self._reader, target=target, identity=present).frame(batch)

    def _of_entities_in(self, rows: pl.DataFrame) -> pl.DataFrame:
        by_key = [
            entity.positions(key)
            for _, entity in self._entities
            for key in rows[entity.key].drop_nulls().unique()
        ]
        positions = np.unique(np.concatenate([np.empty(0, np.int64), *by_key]))
        return self._rows[positions]

    def _joined(
        self, earlier: pl.DataFrame, later: pl.DataFrame, *, relabel: bool = False
    ) -> pl.DataFrame:
        """Join two tables. Only the cells that both tables have can identify a row."""
        shared = [name for name in earlier.columns if name.startswith(_CELL) and name in later]
        earlier, later = (
            table.drop(
                name for name in table.columns if name.startswith(_CELL) and name not in shared
            )
            for table in (earlier, later)
        )
        last = earlier[TIME].drop_nulls().to_numpy().max(initial=-np.inf)
        first = later[TIME].drop_nulls().to_numpy().min(initial=np.inf)
        if not may_overlap(last, first, self.spec.time):
            return pl.concat([earlier, later], how="diagonal")
        earlier, later = (
            table.with_columns(pl.Series(IDENTITY, hash_rows(table.select(shared).to_numpy())))
            for table in (earlier, later)
        )
        return joined(earlier, later, self.spec, relabel=relabel)
