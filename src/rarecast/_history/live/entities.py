"""The entities' earlier rows, which give the features of a few records at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import isnan, nan
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.names.identifiers import identifier_key
from rarecast._core.runner import Threads
from rarecast._core.time.span import TimeRange
from rarecast._findings.refusals import Allowed, enforce
from rarecast._history import checks
from rarecast._history.copies import counted_once, joined, may_overlap, time_unit
from rarecast._history.coverage import Coverage
from rarecast._history.live.growing import NO_LABEL, NUMBER, GrowingRows, Row
from rarecast._history.rows import (
    ARRIVAL,
    COUNTS,
    EVENT,
    IDENTITY,
    TIME,
    RowReader,
    as_read,
    key_of,
    time_of,
)
from rarecast._history.scoring import check_columns, labels_in, naming_the_history
from rarecast._history.shortfalls import Shortfall, shortfalls, shortfalls_at
from rarecast._history.spec import HistorySpec
from rarecast._history.statistics import Values
from rarecast._tables.table import Batch, Table

_NO_VALUES = np.empty(0, np.float32)
_CHECKS_IN_A_PAUSE = 16  # a verdict on the history holds for this part of its longest usual pause
_FEW_CHANGES = 1000  # times fewer than the rows that a new verdict would have to read
_RECENT_ROWS = 10_000  # show how often an entity is usually empty


def row_reader(spec: HistorySpec, classes: Classes) -> RowReader:
    """Return the reader of earlier rows."""
    target = spec.target if spec.uses_labels else None
    optional = spec.of_earlier_rows
    return RowReader(
        spec.time, spec.sources, target, classes, spec.codes, spec.labels, (), optional
    )


def checked_history(
    spec: HistorySpec, classes: Classes, history: Table
) -> tuple[Bools, list[Finding]]:
    """Check earlier rows before any row to score is known. Mark those that are no second copy."""
    with naming_the_history():
        check_columns(history, spec, labels_in(history, spec, None))
        held, unreadable = row_reader(spec, classes).read(history, Threads())
    rows = held.whole()
    return counted_once(spec, rows)[COUNTS].to_numpy(), [
        *checks.unreadable_findings(spec, rows[TIME], unreadable),
        *checks.unit_findings(spec, rows),
    ]


class EntityIndex:
    """Earlier rows, by entity and by any ``join_keys``. ``number`` has their rising numbers."""

    def __init__(
        self,
        spec: HistorySpec,
        inputs: Sequence[Column],
        classes: Classes,
        history: Table,
        number: Column,
        join_keys: Sequence[Column] = (),
    ) -> None:
        self.spec, self._inputs, self._reader = spec, inputs, row_reader(spec, classes)
        self._groups = spec.groups
        self.columns = list({key_of(c): c for c in (*join_keys, *spec.sources)}.values())
        self._keys = [key_of(entity) for entity in spec.entities]
        self._step = spec.max_pause / _CHECKS_IN_A_PAUSE or 1.0
        self.rows = GrowingRows(
            self._frames(history, number), {*self._keys, *map(key_of, join_keys)}
        )
        self._first_coverage = Coverage.of(
            spec, self.rows.frame(None, [TIME, EVENT, ARRIVAL, *self._keys])
        )
        self._time_unit = time_unit(self._first_coverage.rows.all, spec.time)
        self._latest = self._first_coverage.rows.last_before(np.inf)
        self._coverage, self._changes_covered = self._first_coverage, 0
        self._verdicts: dict[float, Shortfall | None] = {}  # by step of time

    def _frames(self, history: Table, number: Column) -> Iterator[pl.DataFrame]:
        reader = replace(self._reader, columns=[*self.columns, number])

        def frame(batch: Batch) -> pl.DataFrame:
            rows = reader.frame(batch).rename({key_of(number): NUMBER})
            # An event counts from its report, if that has a time.
            counts_from = pl.max_horizontal(TIME, *[ARRIVAL] * (ARRIVAL in rows))
            return rows.with_columns(counts_from.alias(ARRIVAL))

        return Threads(2).map(frame, chain.from_iterable(map(reader.batches, history.parts)))

    def row(self, cells: Mapping[str, Any], event: bool | None = None, arrival: float = nan) -> Row:
        """Return a record as a row, given the cells that `read_cell` returned, and its label."""
        row = as_read(cells, self.spec.time, self.columns, self.spec.codes)
        row[EVENT] = NO_LABEL if event is None else event
        row[ARRIVAL] = arrival if event and arrival > row[TIME] else row[TIME]
        return row

    def features_of_row(self, row: Row) -> Values:
        """Return one row's features."""
        return np.concatenate([_NO_VALUES, *(g.of_row(self.rows, row) for g in self._groups)])

    def shortfall_for(self, row: Row, *, is_allowed: bool) -> Shortfall | None:
        """Return what the history lacks for one row, if anything.

        Rows keep coming, so a verdict serves only a short step of time. One against the history is
        checked again once that has changed, unless it ``is_allowed`` and so only gives a warning.
        """
        if isnan(time := row[TIME]):
            return None
        step = time // self._step
        if step not in self._verdicts or (
            self._verdicts[step] and not is_allowed and self._has_grown
        ):
            lack = next(shortfalls_at(self.spec, self._coverage, time), None)
            if lack:
                self._update_coverage()
                coverage = self._coverage
                if not coverage.rows:  # the first row of all starts the history itself
                    alone = pl.DataFrame(
                        [{**row, EVENT: None}], schema_overrides={EVENT: pl.Boolean}
                    )
                    coverage = Coverage.of(self.spec, alone)
                lack = next(shortfalls_at(self.spec, coverage, time), None)
            self._verdicts[step] = lack
        return self._verdicts[step]

    @property
    def _has_grown(self) -> bool:
        return self.rows.changes - self._changes_covered > self.rows.changes // _FEW_CHANGES

    def _update_coverage(self) -> None:
        if self.rows.changes > self._changes_covered:
            changed = Coverage.of(self.spec, self.rows.frame(self.rows.changed))
            self._coverage = self._first_coverage | changed
            self._changes_covered = self.rows.changes

    def possible_copies(self, cells: Mapping[str, Any]) -> list[int]:
        """Return the numbers of the rows that may be this record, perhaps with a coarser time."""
        time, unit = time_of(cells[self.spec.time.name], self.spec.time), self._time_unit
        if not time <= self._latest + unit:
            return []
        row = self.row(cells)
        if (name := next((name for name in self._keys if row[name]), None)) is None:
            return []
        start = np.nextafter(time - unit, np.inf) if unit else time
        return self.rows.numbers_near(name, row[name], start, time + unit / 2)

    def numbers_with(self, key: Column, name: str) -> list[int]:
        """Return the numbers of the rows that have a name in one of the join keys."""
        column = next(column for column in self.columns if key_of(column) == key_of(key))
        return self.rows.numbers_near(key_of(key), identifier_key(name, column), -np.inf, np.inf)

    def features(
        self,
        data: Batch,
        labels: Sequence[tuple[bool | None, float]],
        sent: Batch | None,
        allow: Allowed = frozenset(),
    ) -> tuple[Values, list[Shortfall]]:
        """Return many rows' features, and what the history lacks for any of them.

        ``labels`` has each row's own, with its time. A row of the history that was ``sent`` with
        them counts once, even if the index or the data has it too, and its label replaces the
        index's.
        """
        spec = self.spec
        self._update_coverage()
        shared = [c for c in self._inputs if sent and c.name in sent.frame and c.name in data.frame]
        events, arrivals = zip(*labels, strict=True)
        rows = self._frame(data, shared).with_columns(
            pl.Series(EVENT, events, pl.Boolean),
            pl.Series(ARRIVAL, np.array(arrivals), nan_to_null=True),
        )
        earlier = (
            self.rows.of_keys_in(rows.select(self._keys))
            .drop(NUMBER)
            .with_columns(pl.lit(True).alias(COUNTS))
        )
        end = len(self.rows)
        recent = self.rows.frame(np.arange(max(end - _RECENT_ROWS, 0), end), self._keys)
        enforce(checks.lost_entity_findings(spec, rows, recent), allow)
        enforce(checks.unit_findings(spec, earlier, rows, is_excerpt=True), allow)
        coverages, wanted = [self._coverage], rows
        if sent:
            added = self._frame(sent, shared)
            enforce(checks.unit_findings(spec, added, rows), allow)
            of_sent = Coverage.of(spec, added)
            # A caller may send all that its records need, whatever else has been stored.
            coverages = [self._coverage | of_sent, of_sent]
            both = self._joined(added, rows)
            added, wanted = both.head(added.height), both.tail(rows.height)
            earlier, added = map(self._by_sources, (earlier, added.filter(COUNTS)))
            earlier = self._joined(earlier, added, relabel=True)
        past = pl.concat([earlier, wanted], how="diagonal").filter(COUNTS)
        by_entity = (group.of_rows(group.sorted(past), wanted) for group in self._groups)
        values = np.vstack([np.empty((0, rows.height), np.float32), *by_entity])
        parts = [Coverage.of(spec, part) for part in self._apart_from_strays(rows)]
        lacks = [[s for part in parts for s in shortfalls(spec, c, part)] for c in coverages]
        is_sent_enough = sent and not (lacks[-1] or self._first_coverage.rows)
        return values, [] if is_sent_enough else lacks[0]

    def _apart_from_strays(self, rows: pl.DataFrame) -> list[pl.DataFrame]:
        """Split off the stray times at each end, which would make the rows seem a long table."""
        span, time = TimeRange.of(rows[TIME].to_numpy(), self.spec.time), pl.col(TIME)
        if not span.strays:
            return [rows]
        parts = time.is_between(span.first, span.last), time < span.first, time > span.last
        return [rows.filter(part) for part in parts]

    def _frame(self, batch: Batch, identity: Sequence[Column]) -> pl.DataFrame:
        needed = filter(None, (self.spec.target, self.spec.labels.time))
        target = self.spec.target if all(c.name in batch.frame for c in needed) else None
        frame = replace(self._reader, target=target, identity=identity).frame(batch)
        untimed = [] if ARRIVAL in frame else [pl.lit(None, pl.Float64).alias(ARRIVAL)]
        return counted_once(self.spec, frame.with_columns(untimed))

    def _by_sources(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Identify rows by the only cells that the index has: those that the features read."""
        cells = (pl.col(key_of(c)) for c in self.spec.own_sources)
        cells = (c.cast(pl.Float32) if rows.select(c).dtypes[0].is_float() else c for c in cells)
        return rows.with_columns(pl.struct(*cells).hash().alias(IDENTITY))

    def _joined(
        self, earlier: pl.DataFrame, later: pl.DataFrame, *, relabel: bool = False
    ) -> pl.DataFrame:
        last = earlier[TIME].drop_nulls().to_numpy().max(initial=-np.inf)
        first = later[TIME].drop_nulls().to_numpy().min(initial=np.inf)
        if may_overlap(last, first, self.spec.time):
            return joined(earlier, later, self.spec, relabel=relabel)
        return pl.concat([earlier, later], how="diagonal").drop(IDENTITY, strict=False)
