"""Which rows test, and which fold each of the others validates in."""

import heapq
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.errors import DataError
from rarecast._core.hashing import draw
from rarecast._training.outcomes import Outcomes

TEST, UNUSED = -1, -2
_FEW_UNITS = 2000


@dataclass(frozen=True)
class Split:
    """Gives each row a slot: ``TEST``, or a fold from 0 up. It needs no other row to do so."""

    seed: int
    shares: Floats  # of the units that were not dealt: the test's, then each fold's
    dealt: Ints  # sorted keys of the units that were placed one by one
    dealt_slots: Ints
    time_cuts: Floats  # where each later fold starts; empty unless validation runs forward
    test_from: float = np.inf

    @property
    def folds(self) -> int:
        """The number of folds."""
        return len(self.time_cuts) + 1 if self.forward else len(self.shares) - 1

    @property
    def forward(self) -> bool:
        """Whether a fold's model learns from earlier folds only."""
        return len(self.time_cuts) > 0

    @property
    def has_test(self) -> bool:
        """Whether any row is kept for testing."""
        return bool(self.shares[0] or self.test_from < np.inf)

    @property
    def validated(self) -> range:
        """The folds that get a model of their own. Nothing comes before the first period."""
        return range(1 if self.forward else 0, self.folds)

    def teaches(self, slots: Ints, fold: int | None) -> Bools:
        """Mark the rows that a fold's model learns from; with None, all the training rows."""
        if fold is None:
            return slots >= 0
        return (slots >= 0) & ((slots < fold) if self.forward else (slots != fold))

    def scored_by(self, slots: Ints) -> Ints:
        """Return a validated fold for each training row: one that has not seen it, if any."""
        return slots.clip(min=self.validated[0])

    def sides(self, units: Ints) -> Ints:
        """Return the slot that each unit was dealt, or else draws."""
        edges = np.cumsum(self.shares)[:-1]
        slots = np.searchsorted(edges, draw(self.seed, "split", units), side="right") - 1
        if len(self.dealt):
            at = np.searchsorted(self.dealt, units).clip(max=len(self.dealt) - 1)
            found = self.dealt[at] == units
            slots[found] = self.dealt_slots[at[found]]
        return slots

    def slots(self, rows: Outcomes) -> Ints:
        """Place rows."""
        if self.forward:
            assert rows.time is not None
            slots = np.searchsorted(self.time_cuts, rows.time, side="right")
        else:
            slots = self.sides(rows.unit)
        if rows.time is not None:
            slots[rows.time >= self.test_from] = TEST
        return slots


def plan_split(rows: Outcomes, keep_rate: float, folds: int, test_size: float, seed: int) -> Split:
    """Plan from a sample that holds every event, and non-events at the keep rate."""
    test_from, time_cuts = np.inf, np.empty(0)
    if rows.time is not None:
        if test_size:
            test_from = _test_start(rows.time, np.where(rows.event, 1, 1 / keep_rate), test_size)
        event_times = rows.time[rows.event & (rows.time < test_from)]
        time_cuts = period_starts(event_times, folds + 1)
        rows, test_size = rows.take(rows.time < test_from), 0.0
    shares = np.array([test_size, *[(1 - test_size) / folds] * folds])
    units, sizes = np.unique(rows.unit[rows.event], return_counts=True)
    slots = _deal(units, sizes, shares, seed)
    others = np.setdiff1d(rows.unit, units)
    if len(others) <= _FEW_UNITS:  # too few to leave to chance
        units = np.append(units, others)
        slots = np.append(slots, _deal(others, np.ones_like(others), shares, seed))
    order = np.argsort(units)
    return Split(seed, shares, units[order], slots[order], time_cuts, test_from)


def _deal(units: Ints, sizes: Ints, shares: Floats, seed: int) -> Ints:
    """Hand each unit, largest first, to the slot that is furthest behind its share."""
    slots = np.empty(len(units), np.int64)
    queue = [
        (0.5 / share, slot, share) for slot, share in enumerate(shares.tolist(), TEST) if share
    ]
    heapq.heapify(queue)
    for unit in np.lexsort((draw(seed, "split", units), -sizes)).tolist():
        load, slot, share = queue[0]
        slots[unit] = slot
        heapq.heapreplace(queue, (load + int(sizes[unit]) / share, slot, share))
    return slots


def _test_start(times: Floats, rows_each: Floats, test_size: float) -> float:
    """Return the time from which the share of rows is nearest the test's, never splitting a tie."""
    distinct, index = np.unique(times, return_inverse=True)
    if len(distinct) < 2:
        raise DataError(
            "The time column leaves no later rows to test on: every row has the same time. "
            "Leave out time, or set test_size=0."
        )
    earlier = np.cumsum(np.bincount(index, rows_each))[:-1] / rows_each.sum()
    return float(distinct[1 + np.abs(1 - earlier - test_size).argmin()])


def period_starts(event_times: Floats, periods: int) -> Floats:
    """Cut time into periods with equal numbers of events, as far as ties allow."""
    if not len(event_times):
        return event_times
    cuts = np.unique(np.quantile(event_times, np.arange(1, periods) / periods, method="higher"))
    return np.asarray(cuts[cuts > event_times.min()])
