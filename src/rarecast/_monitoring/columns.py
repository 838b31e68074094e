"""Drift in the columns: when each moved, whether its feed seems broken, and to what effect."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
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
from rarecast._monitoring.change_points import Stretch, find_stretches, runs
from rarecast._monitoring.feed import (
    NUMBERS,
    RESCALED,
    SQUARED,
    broken_stretches,
    effective_rows,
    follows_time,
    is_lost,
    log_scale,
    shares_of,
)
from rarecast._monitoring.tally import PeriodSummary

_PSI_FLOOR = 1e-4  # the usual stand-in for the share of an empty bin
_EFFECT_ROWS = 2000


@dataclass(frozen=True)
class ColumnResults:
    """The drift of every column."""

    drift: tuple[ColumnDrift, ...]
    changes: list[DetectedChange]
    distance: Floats  # of each period from training: squared, in standard deviations


def check_columns(
    model: FrozenModel, time: Column, summaries: Sequence[PeriodSummary | None]
) -> ColumnResults:
    """Compare each column with training. The columns that move the scores most come first."""
    reference = model.reference
    if reference is None or not reference.columns:
        return ColumnResults((), [], np.zeros(len(summaries)))
    of_time = follows_time(_sample(summaries), time)
    series = [
        _ColumnSeries.of(reference, j, summaries, of_time[j])
        for j in range(len(reference.column_bins))
    ]
    changes = {column.bins.name: column.changes(model, summaries) for column in series}
    drift = [column.drift(changes[column.bins.name]) for column in series]
    drift.sort(
        key=lambda column_drift: (
            -max((change.effect or 0 for change in changes[column_drift.column]), default=-1),
            -max(psi or 0 for psi in column_drift.psi),
        )
    )
    return ColumnResults(
        tuple(drift),
        [change for column_drift in drift for change in changes[column_drift.column]],
        sum((column.distance() for column in series), np.zeros(len(summaries))),
    )


def _sample(summaries: Sequence[PeriodSummary | None]) -> Floats:
    return np.vstack([rows for summary in summaries if summary for rows in summary.sample])


@dataclass(frozen=True)
class _ColumnSeries:
    """One column's sums in each period, and in the training data."""

    reference: DriftReference
    index: int
    training: Floats
    periods: Floats
    follows_time: bool  # if so, it differs by period anyway, and only its gaps are checked

    @classmethod
    def of(
        cls,
        reference: DriftReference,
        index: int,
        summaries: Sequence[PeriodSummary | None],
        follows_time: bool,
    ) -> "_ColumnSeries":
        periods = np.zeros((len(summaries), BINS + 3))
        for row, summary in zip(periods, summaries, strict=True):
            if summary:
                sums = summary.sums
                row[:BINS], row[NUMBERS:] = sums.bins[index], sums.magnitudes[index]
                row[SQUARED] = sums.rows**2 / sums.effective_rows
        # After training with weights, the rows may be like the table or like its population.
        first = shares_of(periods[periods[:, SQUARED] > 0][0])
        old = min(
            reference.columns, key=lambda histograms: float(angle(histograms.shares(index), first))
        )
        training = np.append(old.shares(index) * old.rows, [old.rows, 0, 0])
        return cls(reference, index, training, periods, follows_time)

    @property
    def bins(self) -> Bins:
        return self.reference.column_bins[self.index]

    @property
    def has_rows(self) -> Bools:
        return self.periods[:, SQUARED] > 0

    def drift(self, changes: Sequence[DetectedChange]) -> ColumnDrift:
        before, after = (shares_of(sums).clip(_PSI_FLOOR) for sums in (self.training, self.periods))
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
        # A text's training scores come from other models.
        if self.follows_time or self.bins.is_text:
            return np.zeros(len(self.periods))
        freedom = np.count_nonzero(self.training[:BINS]) - 1
        chance = freedom * (
            1 / effective_rows(self.training) + 1 / effective_rows(self.periods).clip(1)
        )
        shift = angle(shares_of(self.training), shares_of(self.periods)) ** 2
        return np.asarray((shift - 2 * chance).clip(0))

    def changes(
        self, model: FrozenModel, summaries: Sequence[PeriodSummary | None]
    ) -> list[DetectedChange]:
        """Find the runs of periods in which the column had moved, and tell faults from drift."""
        ranges = np.array([(MISSING, MISSING), *([] if self.follows_time else self.bins.ranges)])
        contrast = partial(_contrast, ranges, large_angle(self.bins) / 2)
        tests = len(ranges) * len(self.reference.column_bins)
        segmentation = find_stretches(self.training, self.periods, self.has_rows, contrast, tests)
        moved = [stretch for stretch in segmentation.departures(contrast) if self._shift(stretch)]
        broken = broken_stretches(self.bins, segmentation, moved)
        lost = [stretch for stretch in broken if is_lost(segmentation.baseline, stretch.sums)]
        groups = [
            lost,
            *(
                [s for s in whole if s not in part]
                for whole, part in ((broken, lost), (moved, broken))
            ),
        ]
        # A fault that gives way to another has not ended.
        broken_since = next(
            (r.first for r in runs(broken, self.has_rows) if r.is_latest), len(summaries)
        )
        changes = []
        for stretches, is_broken in zip(groups, (True, True, False), strict=True):
            for run in runs(stretches, self.has_rows):
                latest = next(stretch for stretch in stretches if stretch.last == run.last)
                changes.append(
                    DetectedChange(
                        "feed" if is_broken else "column",
                        run.first,
                        run.last,
                        run.is_latest or run.first >= broken_since,
                        "mend the feed" if is_broken else "watch",
                        self._detail(segmentation.baseline, latest, is_broken),
                        self.bins.name,
                        self._effect(
                            model, _sample(summaries[latest.first : latest.last + 1])[:, :-1]
                        ),
                    )
                )
        return changes

    def _shift(self, stretch: Stretch) -> Shift | None:
        """Apply the drift test that scoring uses, under which a move must also be large."""
        counts = np.zeros((len(self.reference.column_bins), BINS))
        counts[self.index] = stretch.sums[:BINS]
        new = Histograms(counts.ravel(), counts.sum(), stretch.sums[SQUARED])
        return against_all(
            find_shift(old, new, self.index, self.bins) for old in self.reference.columns
        )

    def _detail(self, baseline: Floats, stretch: Stretch, is_broken: bool) -> str:
        shift, scale = self._shift(stretch), log_scale(baseline, stretch.sums) or 0.0
        assert shift is not None
        if not is_broken or shift.first == MISSING or self.bins.is_text or abs(scale) < RESCALED:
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
        old, new = shares_of(self.training), np.bincount(current, minlength=BINS) / len(rows)
        lacking = (old - new).clip(0)
        redrawn = np.flatnonzero(random.random(len(rows)) * new[current] > old[current])
        if not len(redrawn):
            return 0.0
        restored = rows[redrawn]
        target = random.choice(BINS, len(redrawn), p=lacking / lacking.sum())
        restored[:, self.index] = self.bins.values_in(target, random)
        before, after = (
            model.calibration.log_odds(model.log_odds(inputs))
            for inputs in (restored, rows[redrawn])
        )
        return float(np.abs(after - before).sum() / len(rows))


def _contrast(ranges: Ints, least: float, inside: Floats, outside: Floats) -> Floats:
    """Test each range of bins, and take the strongest. A small move counts as none."""
    shares, evidence = (shares_of(inside), shares_of(outside)), np.zeros(len(inside))
    tested = angle(*shares) > least
    in_range = (ranges[:, :1] <= np.arange(BINS)) & (np.arange(BINS) <= ranges[:, 1:])
    new, old = (side[tested] @ in_range.T for side in shares)
    new_rows, old_rows = (effective_rows(side[tested])[:, None] for side in (inside, outside))
    evidence[tested] = log_likelihood_ratio(old, old_rows, new, new_rows).max(axis=1, initial=0)
    return evidence
