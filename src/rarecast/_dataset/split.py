"""The split of the rows into a test set and validation folds."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.errors import DataError
from rarecast._core.hashing import draw
from rarecast._core.time.delays import DelayCurve
from rarecast._core.time.duration import Duration
from rarecast._rows.bound import BoundTable, Rows
from rarecast._rows.report_batches import NO_BATCHES, ReportBatches
from rarecast._rows.targets import Targets
from rarecast._scan import Collector, collect

TEST, UNUSED = -1, -2
NO_DELAY = Duration(0.0)
_TEST_SIZE, _MIN_TEST_EVENTS = 0.2, 100
_MIN_FOLLOWED = 0.2  # the share of the test rows that must reach any horizon
_MIN_TIMES = 3  # one to learn from, one to validate on, and one to test on
_MAX_UNITS_TO_ASSIGN = 2000
_MIN_LATER_SHARE = 1 / 6  # of the events must be later, to cut where most share the first time
_FIRST_REPORTS = 0.05  # the share of the reports that must have come before validation starts

# Added to the fold id of a row that is too early to be validated. Must be even: the pilot splits on
# `fold_ids % 2`.
_EARLY = 100


@dataclass(frozen=True)
class Split:
    """Gives each row a fold id: ``TEST``, or a fold from 0 up. It needs no other row to do so.

    A unit is a group, or a row if there are no groups. Units with events, and the others if they
    are few, are assigned in advance to balance the folds. The rest get a fold from a hash of their
    key.
    """

    seed: int
    shares: Floats  # the fraction of the units for the test set, then for each fold
    assigned: Ints  # sorted keys of the units that were assigned in advance
    assigned_folds: Ints
    time_cuts: Floats  # where each later fold starts; empty unless validation runs forward
    test_from: float = np.inf
    delay: Duration = NO_DELAY  # a model learns only labels that were known when its period began
    delays: DelayCurve | None = None  # with label times; `delay` is then the shortest that counts
    batches: ReportBatches = NO_BATCHES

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
        """The folds that get a model. Under time, the first has no earlier rows to train on."""
        return range(1 if self.forward else 0, self.folds)

    def train_mask(self, rows: Targets, fold_ids: Ints, fold: int | None) -> Bools:
        """Mark the rows that a fold's model learns from; with None, all the training rows."""
        if fold is None:
            return fold_ids >= 0
        if not self.forward:
            return np.asarray((fold_ids >= 0) & (fold_ids != fold))
        return (fold_ids >= 0) & self._is_known(rows, self.start_of(fold))

    def start_of(self, fold: int) -> float:
        """Return when a fold's period starts, where validation runs forward."""
        return float(self.time_cuts[fold - 1])

    def as_known(self, rows: Targets, fold: int | None) -> Targets:
        """Give the rows before a fold's period the labels that they had when it began."""
        if fold is None or not (self.forward and self.delays):
            return rows
        return rows.as_of(self.start_of(fold), self.delays, self.batches)

    def _is_known(self, rows: Targets, start: float) -> Bools:
        """Mark the rows whose labels are known when a period starts."""
        assert rows.time is not None
        until = self.delay.before(np.array([start]))[0] if start < np.inf else start
        return np.asarray((rows.time < start) & (rows.time <= until))

    def index_of(self, fold: int | None) -> int:
        """Return a fold's place among the validated ones. The final model, None, comes last."""
        return len(self.validated) if fold is None else self.validated.index(fold)

    def scored_by(self, fold_ids: Ints) -> Ints:
        """Return the fold whose model scores each training row: out of fold, where possible."""
        return fold_ids.clip(min=self.validated[0])

    def unit_folds(self, units: Ints) -> Ints:
        """Return each unit's fold id: the assigned one, or else one from its hash."""
        chance, fold_ids = draw(self.seed, "split", units), np.full(len(units), TEST)
        for edge in np.cumsum(self.shares)[:-1]:
            fold_ids += edge <= chance
        if len(self.assigned):
            at = np.searchsorted(self.assigned, units).clip(max=len(self.assigned) - 1)
            is_assigned = self.assigned[at] == units
            fold_ids[is_assigned] = self.assigned_folds[at[is_assigned]]
        return fold_ids

    def fold_ids(self, rows: Targets) -> Ints:
        """Return each row's fold id."""
        if self.forward:
            assert rows.time is not None
            fold_ids = np.searchsorted(self.time_cuts, rows.time, side="right")
        else:
            fold_ids = self.unit_folds(rows.unit)
        if rows.time is not None:
            fold_ids[~self._is_known(rows, self.test_from)] = UNUSED
            fold_ids[rows.time >= self.test_from] = TEST
        return fold_ids


def automatic_test_size(rows: Targets, delay: Duration, horizon: float | None = None) -> float:
    """Return the share of the rows to test on, given a sample that holds every event.

    Out-of-fold figures rest on five times the events of a test set, and need no second fit. A test
    set adds evidence only where it is the latest period, and has enough events to show a change.
    """
    # The gap of one label delay before the test rows must not take much of the table.
    if rows.time is None or _TEST_SIZE * np.ptp(rows.time) <= delay.length:
        return 0.0
    if len(np.unique(rows.time[rows.event])) < _MIN_TIMES:
        return 0.0
    if rows.duration is not None:  # the latest rows may not have been followed to the horizon
        latest = rows.time >= np.quantile(rows.time[~rows.event], 1 - _TEST_SIZE)
        if (rows.duration[latest & ~rows.event] == horizon).mean() < _MIN_FOLLOWED:
            return 0.0
    return _TEST_SIZE if _TEST_SIZE * rows.event.sum() >= _MIN_TEST_EVENTS else 0.0


def plan_split(
    rows: Targets,
    keep_rate: float,
    folds: int,
    test_size: float,
    seed: int,
    delay: Duration = NO_DELAY,
    history_from: float = -np.inf,
    batches: ReportBatches = NO_BATCHES,
) -> Split:
    """Plan from a sample that holds every event, and non-events at the keep rate.

    Rows up to ``history_from`` have no history, so every fold's model gets some later ones too.
    """
    test_from, time_cuts = np.inf, np.empty(0)
    if rows.time is not None:
        if test_size:
            reported = 1.0 if rows.reported is None else rows.reported
            represented = np.where(rows.event, 1, reported / keep_rate)
            test_from = _test_start(rows.time, represented, test_size)
        known_until = batches.known_before(test_from) if test_size else np.inf
        event_times = rows.time[rows.event & (rows.time < test_from)]
        event_times = event_times[delay.after(event_times) <= known_until]
        cuts = partial(_forward_cuts, folds=folds, delay=delay, after=_first_batch(rows, batches))
        time_cuts = cuts(event_times[event_times > history_from])
        time_cuts = time_cuts if len(time_cuts) else cuts(event_times)
        rows, test_size = rows.take(rows.time < test_from), 0.0
    shares = np.array([test_size, *[(1 - test_size) / folds] * folds])
    units, sizes = np.unique(rows.unit[rows.event], return_counts=True)
    fold_ids = _assign(units, sizes, shares, seed)
    others = np.setdiff1d(rows.unit, units)
    if len(others) <= _MAX_UNITS_TO_ASSIGN:  # too few for a random assignment to be balanced
        units = np.append(units, others)
        fold_ids = np.append(fold_ids, _assign(others, np.ones_like(others), shares, seed))
    order = np.argsort(units)
    return Split(
        seed, shares, units[order], fold_ids[order], time_cuts, test_from, delay, None, batches
    )


def _assign(units: Ints, sizes: Ints, shares: Floats, seed: int) -> Ints:
    """Assign each unit, largest first, to the fold that is furthest below its share."""
    fold_ids = np.empty(len(units), np.int64)
    heap = [
        (0.5 / share, fold_id, share)
        for fold_id, share in enumerate(shares.tolist(), TEST)
        if share
    ]
    heapq.heapify(heap)
    for unit in np.lexsort((draw(seed, "split", units), -sizes)).tolist():
        load, fold_id, share = heap[0]
        fold_ids[unit] = fold_id
        heapq.heapreplace(heap, (load + int(sizes[unit]) / share, fold_id, share))
    return fold_ids


def _test_start(times: Floats, rows_represented: Floats, test_size: float) -> float:
    """Return the start time that gives the test set nearest its size, never splitting a tie."""
    distinct, index = np.unique(times, return_inverse=True)
    if len(distinct) < 2:
        raise DataError(
            "The time column leaves no later rows to test on: every row with a known label has "
            "the same time. Leave out time, or set test_size=0."
        )
    earlier = np.cumsum(np.bincount(index, rows_represented))[:-1] / rows_represented.sum()
    return float(distinct[1 + np.abs(1 - earlier - test_size).argmin()])


def _first_batch(rows: Targets, batches: ReportBatches) -> float:
    """Return when a batch of reports first leaves a fair number of events to learn from."""
    if rows.arrival is None or not (batches.times and rows.event.any()):
        return -np.inf
    return batches.counted_from(float(np.quantile(rows.arrival[rows.event], _FIRST_REPORTS)))


def _forward_cuts(event_times: Floats, folds: int, delay: Duration, after: float) -> Floats:
    """Return where the validated periods start. The first waits for labels to learn from."""
    cuts = period_starts(event_times, folds + 1)
    if not len(cuts) or (not delay.length and cuts[0] > after):
        return cuts
    learnt = event_times[event_times < cuts[0]].max(keepdims=True)
    later = event_times[(delay.before(event_times) >= learnt) & (event_times > after)]
    return np.append(later.min(), period_starts(later, folds)) if len(later) else later


def period_starts(event_times: Floats, periods: int) -> Floats:
    """Cut time into periods with equal numbers of events, as far as ties allow."""
    if not len(event_times):
        return event_times
    cuts = np.unique(np.quantile(event_times, np.arange(1, periods) / periods, method="higher"))
    cuts, later = cuts[cuts > event_times.min()], event_times[event_times > event_times.min()]
    if periods > 1 and not len(cuts) and len(later) >= _MIN_LATER_SHARE * len(event_times):
        return np.asarray(later.min(keepdims=True))
    return np.asarray(cuts)


@dataclass(frozen=True, kw_only=True)
class GroupTimeSplit(Split):
    """Folds of groups. A fold's later rows are scored by a model of other folds' earlier rows."""

    new_groups: Ints  # the groups that have no row before the test period

    @property
    def folds(self) -> int:
        """The number of folds."""
        return len(self.shares) - 1

    @property
    def validated(self) -> range:
        """Every fold."""
        return range(self.folds)

    def train_mask(self, rows: Targets, fold_ids: Ints, fold: int | None) -> Bools:
        """Mark the rows that a fold's model learns from; with None, all the training rows."""
        if fold is None or not self.forward:
            return super().train_mask(rows, fold_ids, fold)
        of_other_groups = (fold_ids >= _EARLY) & (fold_ids != _EARLY + fold)
        return np.asarray(of_other_groups & self._is_known(rows, self.start_of(fold)))

    def start_of(self, fold: int) -> float:
        """Return when the period starts that all the folds share."""
        return float(self.time_cuts[0])

    def scored_by(self, fold_ids: Ints) -> Ints:
        """Return the fold of each row's group."""
        return fold_ids % _EARLY

    def fold_ids(self, rows: Targets) -> Ints:
        """Return each row's fold id, or ``UNUSED`` if its time and its group are on two sides."""
        assert rows.time is not None
        side, late = self.unit_folds(rows.unit), rows.time >= self.test_from
        side[np.isin(rows.unit, self.new_groups)] = TEST
        early = (side != TEST) & (rows.time < self.time_cuts.max(initial=-np.inf))
        is_used = np.where(side == TEST, late, self._is_known(rows, self.test_from))
        return np.where(is_used, side + _EARLY * early, UNUSED)


def plan_group_time_split(
    table: BoundTable, rows: Targets, by_time: Split, test_size: float
) -> GroupTimeSplit:
    """Test on the groups that are new in the test period, and on older ones if few are new."""
    assert rows.time is not None
    late, new_groups = rows.time >= by_time.test_from, np.empty(0, np.int64)
    if late.any():
        summarise = partial(_groups_of_batch, by_time.test_from)
        before, after = collect(table.rows, Collector(summarise, _merge), "Dating the groups")
        new_groups = np.setdiff1d(after, before)
    enough_new = 2 * np.isin(rows.unit[late], new_groups).sum() >= late.sum()
    training = by_time.fold_ids(rows) >= 0
    first_batch = _first_batch(rows, by_time.batches)
    cuts = _forward_cuts(rows.time[rows.event & training], 1, by_time.delay, first_batch)
    validating = rows.take(training & (rows.time >= cuts.max(initial=-np.inf)))
    folds, share = len(by_time.shares) - 1, 0.0 if enough_new else test_size
    by_group = plan_split(replace(validating, time=None), 1.0, folds, share, by_time.seed)
    timed = replace(by_group, time_cuts=cuts, test_from=by_time.test_from, delay=by_time.delay)
    return GroupTimeSplit(**vars(timed), new_groups=new_groups)


def _groups_of_batch(cut: float, batch: Rows) -> tuple[Ints, Ints]:
    rows = batch.targets
    assert rows.time is not None
    return np.unique(rows.unit[rows.time < cut]), np.unique(rows.unit[rows.time >= cut])


def _merge(parts: Sequence[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    before, after = (np.unique(np.concatenate(side)) for side in zip(*parts, strict=True))
    return before, after
