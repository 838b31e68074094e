"""A back-test's scored rows: every row of each period, under that period's model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.errors import UsageError
from rarecast._core.finding import Finding
from rarecast._core.runner import Threads
from rarecast._drift.faults import fault_findings
from rarecast._evaluation.periods.frame import period_starts
from rarecast._model.model import FrozenModel
from rarecast._policies.places import PARTIAL
from rarecast._roles.columns import times_of
from rarecast._roles.periods import PeriodSpan
from rarecast._scoring.inputs import with_history
from rarecast._scoring.job import table_job
from rarecast._scoring.stream import ScoringPass
from rarecast._tables.table import Table

_ADDED = ("row", "period")


@dataclass(frozen=True)
class PeriodModel:
    """The model that was trained for a period, with the rows that it scores and their history."""

    span: PeriodSpan
    model: FrozenModel
    rows: Table
    history: Table | None
    target: str


@dataclass(frozen=True)
class Replay:
    """Scores the tested periods again on request, so that a back-test need not hold their rows."""

    table: Table
    time: Column
    periods: Sequence[PeriodModel]

    def frames(
        self, keep: str | Sequence[str], threads: Threads, findings: list[Finding]
    ) -> Iterator[pl.DataFrame]:
        """Yield the output in pieces, period by period. Rows with no score add to ``findings``."""
        kept = kept_columns(self.table, keep)
        for period, positions in zip(self.periods, self._positions(), strict=True):
            # The rows of a short period are all that its queue would have had.
            rows = period.rows.allowing(frozenset({PARTIAL}))
            rows = with_history(period.model, rows, period.history, threads, target=period.target)
            job = table_job(period.model, rows, kept, reasons=0, top=None)
            scoring, done = ScoringPass(job, rows.parts, threads), 0
            start = period_starts(self.time, [period.span.start])
            for frame in scoring.stream():
                row = pl.Series("row", positions[done : done + frame.height])
                yield pl.DataFrame([row, start.new_from_index(0, frame.height), *frame])
                done += frame.height
            issues = scoring.issues
            findings += fault_findings(issues.faults, issues.rows, rows.allow, has_nulls=True)

    def _positions(self) -> list[Ints]:
        """Return the places in the whole table of each period's rows."""
        found, start = [list[Ints]() for _ in self.periods], 0
        for times in self._times():
            for of_period, span in zip(found, (p.span for p in self.periods), strict=True):
                of_period.append(
                    start + np.flatnonzero((span.first <= times) & (times <= span.last))
                )
            start += len(times)
        return list(map(np.concatenate, found))

    def _times(self) -> Iterator[Floats]:
        batches = (batch for part in self.table.parts for batch in part.batches([self.time]))
        return map(partial(times_of, time=self.time), batches)


def kept_columns(table: Table, keep: str | Sequence[str]) -> list[str]:
    """Find the columns to copy to the scored rows, and refuse a name that those use."""
    kept = [table.find(name) for name in ([keep] if isinstance(keep, str) else keep)]
    for name in set(_ADDED).intersection(kept):
        raise UsageError(f'keep names "{name}", a name that the output uses. Rename that column.')
    return kept
