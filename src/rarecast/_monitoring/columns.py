"""Drift in the columns: when each moved, whether its feed seems broken, and to what effect."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._drift.bins import BINS, MISSING, Bins
from rarecast._drift.findings import describe_change
from rarecast._drift.reference import DriftReference, against_all
from rarecast._drift.statistics import (
    Histograms,
    Shift,
    angle,
    find_shift,
    large_angle,
    log_likelihood_ratio,
)
from rarecast._evaluation.results import ColumnDrift, DetectedChange
from rarecast._model.model import FrozenModel
from rarecast._monitoring.segmentation import Stretch, runs, segment
from rarecast._monitoring.tally import PeriodTally

_PSI_FLOOR = 1e-4  # the usual stand-in for the share of an empty bin
_ABRUPT, _ALIEN = 1.0, 2.0  # moves from one period to the next, in about standard deviations
_LOST_SHARE = 0.2  # of the cells that were filled or known
_VARIED, _NEARLY_ALL = 0.9, 0.999  # shares of one bin
_RESCALED = math.log(1.5)
_EFFECT_ROWS = 2000
# A period's sums are its rows in each bin, and then these.
_SQUARED, _NUMBERS, _LOGARITHMS = range(BINS, BINS + 3)


@dataclass(frozen=True)
class ColumnResults:
    """The drift of every column."""

    drift: tuple[ColumnDrift, ...]
    changes: list[DetectedChange]
    distance: Floats  # of each period from training: squared, in standard deviations


def check_columns(model: FrozenModel, tallies: Sequence[PeriodTally | None]) -> ColumnResults:
    """Compare each column with training. Those whose changes move the scores most come first."""
    reference = model.reference
    if reference is None or not reference.columns:
        return ColumnResults((), [], np.zeros(len(tallies)))
    series = [_ColumnSeries.of(reference, j, tallies) for j in range(len(reference.column_bins))]
    changes = {each.bins.name: each.changes(model, tallies) for each in series}
    drift = [each.drift(changes[each.bins.name]) for each in series]
    drift.sort(
        key=lambda each: (
            -max((change.effect or 0 for change in changes[each.column]), default=-1),
            -max(psi or 0 for psi in each.psi),
        )
    )
    return ColumnResults(
        tuple(drift),
        [change for each in drift for change in changes[each.column]],
        sum((each.distance() for each in series), np.zeros(len(tallies))),
    )


@dataclass(frozen=True)
class _ColumnSeries:
    """One column's sums in each period, and in the training data."""

    reference: DriftReference
    index: int
    training: Floats
    periods: Floats

    @classmethod
    def of(
        cls, reference: DriftReference, index: int, tallies: Sequence[PeriodTally | None]
    ) -> "_ColumnSeries":
        periods = np.zeros((len(tallies), BINS + 3))
        for row, tally in zip(periods, tallies, strict=True):
            if tally:
                sums = tally.sums
                row[:BINS], row[_NUMBERS:] = sums.bins[index], sums.magnitudes[index]
                row[_SQUARED] = sums.rows**2 / sums.effective_rows
        # After training with weights, the rows may be like the table or like its population.
        first = _shares(periods[periods[:, _SQUARED] > 0][0])
        old = min(reference.columns, key=lambda each: float(angle(each.shares(index), first)))
        training = np.append(old.shares(index) * old.rows, [old.rows, 0, 0])
        return cls(reference, index, training, periods)

    @property
    def bins(self) -> Bins:
        return self.reference.column_bins[self.index]

    @property
    def has_rows(self) -> Bools:
        return self.periods[:, _SQUARED] > 0

    def drift(self, changes: Sequence[DetectedChange]) -> ColumnDrift:
        before, after = (_shares(each).clip(_PSI_FLOOR) for each in (self.training, self.periods))
        psi = ((after - before) * np.log(after / before)).sum(axis=1)
        moved = np.zeros(len(psi), np.bool_)
        for change in changes:
            moved[change.first : change.last + 1] = True
        known = (
            value if has else None for value, has in zip(psi.tolist(), self.has_rows, strict=True)
        )
        return ColumnDrift(self.bins.name, tuple(known), tuple((moved & self.has_rows).tolist()))

    def distance(self) -> Floats:
        """Return each period's squared shift, less what sampling alone would give."""
        if self.bins.is_text:  # its training scores come from other models
            return np.zeros(len(self.periods))
        freedom = np.count_nonzero(self.training[:BINS]) - 1
        chance = freedom * (1 / _rows(self.training) + 1 / _rows(self.periods).clip(1))
        shift = angle(_shares(self.training), _shares(self.periods)) ** 2
        return np.asarray((shift - 2 * chance).clip(0))

    def changes(
        self, model: FrozenModel, tallies: Sequence[PeriodTally | None]
    ) -> list[DetectedChange]:
        """Find the runs of periods in which the column had moved, and tell faults from drift."""
        ranges = np.array([(MISSING, MISSING), *self.bins.ranges])
        contrast = partial(_contrast, ranges, large_angle(self.bins) / 2)
        tests = len(ranges) * len(self.reference.column_bins)
        found = segment(self.training, self.periods, self.has_rows, contrast, tests)
        moved = [each for each in found.departures(contrast) if self._shift(each)]
        broken = self._broken(found.baseline, found.stretches, moved)
        drifted = [each for each in moved if not any(each is other for other in broken)]
        changes = []
        for is_broken, stretches in ((True, broken), (False, drifted)):
            for run in runs(stretches, self.has_rows):
                latest = next(each for each in stretches if each.last == run.last)
                sample = [t.sample for t in tallies[latest.first : latest.last + 1] if t]
                changes.append(
                    DetectedChange(
                        "feed" if is_broken else "column",
                        run.first,
                        run.last,
                        run.is_latest,
                        "mend the feed" if is_broken else "watch",
                        self._detail(found.baseline, latest, is_broken),
                        self.bins.name,
                        self._effect(model, np.vstack([a for own in sample for a in own])),
                    )
                )
        return changes

    def _shift(self, stretch: Stretch) -> Shift | None:
        """Apply the test of scoring, by which a move must be large."""
        counts = np.zeros((len(self.reference.column_bins), BINS))
        counts[self.index] = stretch.sums[:BINS]
        new = Histograms(counts.ravel(), counts.sum(), stretch.sums[_SQUARED])
        return against_all(
            find_shift(old, new, self.index, self.bins) for old in self.reference.columns
        )

    def _broken(
        self, baseline: Floats, stretches: Sequence[Stretch], moved: Sequence[Stretch]
    ) -> list[Stretch]:
        """Return the stretches from a sudden, large move until the column comes back."""
        broken: list[Stretch] = []
        sound = [baseline, baseline]  # the last two stretches before a fault
        for earlier, stretch in zip([None, *stretches], stretches, strict=False):
            has_moved = any(stretch is each for each in moved)
            # A fault that begins within a period shows there only in part.
            is_partial = earlier and earlier.first == earlier.last and not broken
            if has_moved and is_partial and self._is_fault(sound[-2], stretch.sums):
                broken += [each for each in moved if each is earlier or each is stretch]
                sound.pop()
            elif has_moved and self._is_fault(sound[-1], stretch.sums):
                broken.append(stretch)
            else:
                sound.append(stretch.sums)
        return broken

    def _is_fault(self, before: Floats, after: Floats) -> bool:
        """Look for what a new mix of cases hardly gives: lost, stuck, rescaled or alien values."""
        old, new = _shares(before), _shares(after)
        is_lost = new[MISSING] - old[MISSING] > _LOST_SHARE * (1 - old[MISSING])
        is_stuck = new[:MISSING].max() > _NEARLY_ALL and old[:MISSING].max() < _VARIED
        if is_lost or (is_stuck and self.bins.ranges):
            return True
        # Gaps that are filled are no fault, and a new unit leaves a column's zeros as they were.
        compared = np.arange(BINS) != MISSING
        move = _angle_among(compared, old, new)
        if not self.bins.edges or self.bins.is_text:
            return move > _ALIEN
        if old[:MISSING].max() > 0.5:
            compared[old[:MISSING].argmax()] = False
            move = max(move, _angle_among(compared, old, new))
        scale = _log_scale(before, after)
        if scale is None:
            return move > (_ABRUPT + _ALIEN) / 2
        return move > (_ABRUPT if abs(scale) > _RESCALED else _ALIEN)

    def _detail(self, baseline: Floats, stretch: Stretch, is_broken: bool) -> str:
        shift, scale = self._shift(stretch), _log_scale(baseline, stretch.sums) or 0.0
        assert shift is not None
        if not is_broken or shift.first == MISSING or self.bins.is_text or abs(scale) < _RESCALED:
            return describe_change(shift)
        factor = float(f"{math.exp(min(abs(scale), 700)):.2g}")
        side = "larger" if scale > 0 else "smaller"
        return f"its values were about {factor:,g} times {side} than before"

    def _effect(self, model: FrozenModel, rows: Floats) -> float | None:
        """Return the mean absolute change in log-odds from undoing the move.

        The rows that a bin has too many of get a value from a bin that has too few.
        """
        if not len(rows):
            return None
        random = np.random.default_rng(0)
        rows = rows[random.permutation(len(rows))[:_EFFECT_ROWS]]
        current = self.bins.bin_of(rows[:, self.index])
        old, new = _shares(self.training), np.bincount(current, minlength=BINS) / len(rows)
        lacking = (old - new).clip(0)
        redrawn = np.flatnonzero(random.random(len(rows)) * new[current] > old[current])
        if not len(redrawn):
            return 0.0
        restored = rows[redrawn]
        target = random.choice(BINS, len(redrawn), p=lacking / lacking.sum())
        restored[:, self.index] = self.bins.values_in(target, random)
        before, after = (
            model.calibration.log_odds(model.log_odds(each)) for each in (restored, rows[redrawn])
        )
        return float(np.abs(after - before).sum() / len(rows))


def _shares(sums: Floats) -> Floats:
    counts = sums[..., :BINS]
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True).clip(1e-300))


def _angle_among(bins: Bools, old: Floats, new: Floats) -> float:
    if not (old[bins].any() and new[bins].any()):
        return 0.0
    return float(angle(old[bins] / old[bins].sum(), new[bins] / new[bins].sum()))


def _log_scale(before: Floats, after: Floats) -> float | None:
    """Return the log of the ratio of typical sizes. The training data's is not kept."""
    if not (before[_NUMBERS] and after[_NUMBERS]):
        return None
    return float(after[_LOGARITHMS] / after[_NUMBERS] - before[_LOGARITHMS] / before[_NUMBERS])


def _rows(sums: Floats) -> Floats:
    """Return the effective sample size."""
    return np.asarray(sums[..., :BINS].sum(axis=-1) ** 2 / sums[..., _SQUARED].clip(1e-300))


def _contrast(ranges: Ints, least: float, inside: Floats, outside: Floats) -> Floats:
    """Test each range of bins, and take the strongest. A small move counts as none."""
    shares, evidence = (_shares(inside), _shares(outside)), np.zeros(len(inside))
    tested = angle(*shares) > least
    in_range = (ranges[:, :1] <= np.arange(BINS)) & (np.arange(BINS) <= ranges[:, 1:])
    new, old = (each[tested] @ in_range.T for each in shares)
    new_rows, old_rows = (_rows(each[tested])[:, None] for each in (inside, outside))
    evidence[tested] = log_likelihood_ratio(old, old_rows, new, new_rows).max(axis=1, initial=0)
    return evidence
