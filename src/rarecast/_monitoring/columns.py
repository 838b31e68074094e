"""Drift in the columns: when each moved, whether its feed seems broken, and to what effect."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.odds import sigmoid
from rarecast._core.text import percentage, text_key
from rarecast._drift.bins import BINS, MISSING, Bins
from rarecast._drift.costs import cost_fault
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
from rarecast._features.inputs import is_unseen
from rarecast._metrics.tolerances import latest_start
from rarecast._model.model import FrozenModel
from rarecast._monitoring.causes import Cause
from rarecast._monitoring.change_points import Stretch, find_stretches, is_ongoing, runs
from rarecast._monitoring.feed import (
    NUMBERS,
    RESCALED,
    SQUARED,
    broken_stretches,
    effective_rows,
    follows_time,
    is_lost,
    is_stuck,
    log_scale,
    shares_of,
)
from rarecast._monitoring.tally import PeriodSummary

_PSI_FLOOR = 1e-4  # the usual stand-in for the share of an empty bin
_EFFECT_ROWS = 2000
_MIN_SOUND_ROWS = 40
# The shares of the expected events that a stuck flag must move to be reported, and that any change
# must move to explain another.
_WORTH_A_WARNING, _NOTICEABLE = 0.01, 0.05
_FAR_BEYOND = 0.7  # standard deviations past the least move that is reported; "yes" rules this out


class _Effect(NamedTuple):
    """What undoing a column's move does to the scores."""

    log_odds: float  # the mean absolute change
    events: float  # the sum of the absolute changes in probability, over the expected events


@dataclass(frozen=True)
class ColumnResults:
    """The drift of every column."""

    drift: tuple[ColumnDrift, ...]
    changes: list[DetectedChange]
    causes: list[Cause]  # the changes that move the scores enough to explain others
    are_steady: bool  # whether the latest rows rule out a large move in any column
    distance: Floats  # of each period from training: squared, in standard deviations


def check_columns(
    model: FrozenModel, time: Column, summaries: Sequence[PeriodSummary | None]
) -> ColumnResults:
    """Compare each column with training. The columns that move the scores most come first."""
    reference = model.reference
    if reference is None or not reference.columns:
        return ColumnResults((), [], [], False, np.zeros(len(summaries)))
    of_time = follows_time(_sample(summaries), time, [bins.name for bins in reference.column_bins])
    series = [
        _ColumnSeries.of(model, j, summaries, of_time[j]) for j in range(len(reference.column_bins))
    ]
    found = {column.bins.name: column.changes() for column in series}
    changes = {name: [cause.change for cause in causes] for name, causes in found.items()}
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
        [cause for column in drift for cause in found[column.column] if cause.steps],
        all(column.is_steady() for column in series),
        sum((column.distance() for column in series), np.zeros(len(summaries))),
    )


def check_costs(model: FrozenModel, summaries: Sequence[PeriodSummary | None]) -> list[Cause]:
    """Find the runs of periods in which a cost column that is not an input was broken."""
    inputs, causes = {text_key(column.name) for column in model.schema.columns}, []
    for name in (n for n in model.decision.parsed.cost_columns if text_key(n) not in inputs):
        costs = {
            index: np.concatenate([piece[name] for piece in summary.costs])
            for index, summary in enumerate(summaries)
            if summary
        }
        limits = model.cost_limits(name)
        # A period that is too short to show a fault does not end one.
        faults = [
            (index, fault)
            for index, values in costs.items()
            if (fault := cost_fault(limits, values)) or len(values) >= _MIN_SOUND_ROWS
        ]
        for is_broken, group in groupby(faults, lambda period: period[1] is not None):
            if is_broken:
                run = list(group)
                first, (last, detail) = run[0][0], run[-1]
                assert detail is not None
                ongoing = last == faults[-1][0]
                change = DetectedChange("feed", first, last, ongoing, "mend the feed", detail, name)
                causes.append(Cause(change, (first,)))
    return causes


def _sample(summaries: Sequence[PeriodSummary | None]) -> Floats:
    return np.vstack([rows for summary in summaries if summary for rows in summary.sample])


@dataclass(frozen=True)
class _ColumnSeries:
    """One column's sums in each period, and in the training data."""

    model: FrozenModel
    summaries: Sequence[PeriodSummary | None]
    reference: DriftReference
    index: int
    training: Floats
    periods: Floats
    follows_time: bool  # if so, it differs by period anyway, and only its gaps are checked

    @classmethod
    def of(
        cls,
        model: FrozenModel,
        index: int,
        summaries: Sequence[PeriodSummary | None],
        follows_time: bool,
    ) -> "_ColumnSeries":
        reference, periods = model.reference, np.zeros((len(summaries), BINS + 3))
        assert reference is not None
        for row, summary in zip(periods, summaries, strict=True):
            if summary:
                sums = summary.sums
                row[:BINS], row[NUMBERS:] = sums.bins[index], sums.magnitudes[index]
                row *= sums.rows / sums.everything.weight  # whatever the weights' scale
                row[SQUARED] = sums.rows**2 / sums.effective_rows
        # After training with weights, the rows may be like the table or like its population.
        first = shares_of(periods[periods[:, SQUARED] > 0][0])
        old = min(
            reference.columns, key=lambda histograms: float(angle(histograms.shares(index), first))
        )
        training = np.append(old.shares(index) * old.rows, [old.rows, 0, 0])
        return cls(model, summaries, reference, index, training, periods, follows_time)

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

    def is_steady(self) -> bool:
        """Say whether the latest periods have enough rows to rule out a large move, and do."""
        latest = self.periods[latest_start(effective_rows(self.periods).tolist()) :].sum(axis=0)
        margin = 2 * math.sqrt(1 / effective_rows(latest) + 1 / effective_rows(self.training))
        move = float(angle(shares_of(self.training), shares_of(latest)))
        return self.follows_time or move + margin < large_angle(self.bins) + _FAR_BEYOND

    def changes(self) -> list[Cause]:
        """Find the runs of periods in which the column had moved, and tell faults from drift.

        A change that hardly moves the scores is given no steps, as it can explain no other.
        """
        ranges = np.array([(MISSING, MISSING), *([] if self.follows_time else self.bins.ranges)])
        contrast = partial(_contrast, ranges, large_angle(self.bins) / 2)
        tests = len(ranges) * len(self.reference.column_bins)
        segmentation = find_stretches(self.training, self.periods, self.has_rows, contrast, tests)
        baseline = segmentation.baseline
        moved = [s for s in segmentation.departures(contrast) if self._matters(baseline, s)]
        suspect = [stretch for stretch in moved if not self._is_new_season(stretch)]
        broken = broken_stretches(self.bins, segmentation, suspect)
        lost = [stretch for stretch in broken if is_lost(baseline, stretch.sums)]
        garbled = [stretch for stretch in broken if stretch not in lost]
        drifted = [stretch for stretch in moved if stretch not in broken]
        # A fault that gives way to another has not ended.
        is_sound = self.has_rows
        is_sound[[index for stretch in broken for index in stretch.periods]] = False
        found = []
        for stretches, is_broken in ((lost, True), (garbled, True), (drifted, False)):
            for run in runs(stretches, self.has_rows):
                steps = [stretch for stretch in stretches if stretch.first in run.periods]
                effect = self._effect(steps[-1])
                change = DetectedChange(
                    "feed" if is_broken else "column",
                    run.first,
                    run.last,
                    is_ongoing(run, is_sound if is_broken else self.has_rows),
                    "mend the feed" if is_broken else "watch",
                    self._detail(baseline, steps[-1], is_broken),
                    self.bins.name,
                    effect.log_odds if effect else None,
                )
                is_felt = effect is None or effect.events > _NOTICEABLE
                found.append(Cause(change, tuple(s.first for s in steps if is_felt)))
        return found

    def _matters(self, baseline: Floats, stretch: Stretch) -> bool:
        """Say whether a move is large. A rare flag that sticks is judged by its effect."""
        if self._shift(stretch):
            return True
        effect = self._effect(stretch) if is_stuck(baseline, stretch.sums) else None
        return effect is not None and effect.events > _WORTH_A_WARNING

    def _is_new_season(self, stretch: Stretch) -> bool:
        """Say whether a calendar's category has levels that training, in other months, lacked."""
        if not self.follows_time or self.bins.of_code is None:
            return False
        return bool(is_unseen(self._sampled(stretch)[:, self.index]).any())

    def _sampled(self, stretch: Stretch) -> Floats:
        return _sample(self.summaries[stretch.first : stretch.last + 1])[:, :-1]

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
        if shift is None:  # a rare flag has stuck
            others = shares_of(baseline)[stretch.sums[:BINS] == 0].sum()
            return f"it was stuck at one value, where {percentage(others)} of the rows had another"
        if not is_broken or shift.first == MISSING or self.bins.is_text or abs(scale) < RESCALED:
            return describe_change(shift)
        factor = float(f"{math.exp(min(abs(scale), 700)):.2g}")
        side = "larger" if scale > 0 else "smaller"
        return f"its values were about {factor:,g} times {side} than before"

    def _effect(self, stretch: Stretch) -> _Effect | None:
        """Score a sample of a stretch's rows, and again with the move undone.

        The rows that a bin has too many of get a value from a bin that has too few.
        """
        rows = self._sampled(stretch)
        if not len(rows):
            return None
        random = np.random.default_rng(0)
        rows = rows[random.permutation(len(rows))[:_EFFECT_ROWS]]
        current = self.bins.bin_of(rows[:, self.index])
        old, new = shares_of(self.training), np.bincount(current, minlength=BINS) / len(rows)
        lacking = (old - new).clip(0)
        redrawn = np.flatnonzero(random.random(len(rows)) * new[current] > old[current])
        if not len(redrawn):
            return _Effect(0.0, 0.0)
        restored = rows.copy()
        target = random.choice(BINS, len(redrawn), p=lacking / lacking.sum())
        restored[redrawn, self.index] = self.bins.values_in(target, random)
        before, after = (
            self.model.calibration.log_odds(self.model.log_odds(inputs))
            for inputs in (restored, rows)
        )
        events = np.abs(sigmoid(after) - sigmoid(before)).sum() / sigmoid(before).sum()
        return _Effect(float(np.abs(after - before).mean()), float(events))


def _contrast(ranges: Ints, least: float, inside: Floats, outside: Floats) -> Floats:
    """Test each range of bins, and take the strongest. A small move counts only if it sticks."""
    shares, evidence = (shares_of(inside), shares_of(outside)), np.zeros(len(inside))
    tested = (angle(*shares) > least) | is_stuck(outside, inside) | is_stuck(inside, outside)
    in_range = (ranges[:, :1] <= np.arange(BINS)) & (np.arange(BINS) <= ranges[:, 1:])
    new, old = (side[tested] @ in_range.T for side in shares)
    new_rows, old_rows = (effective_rows(side[tested])[:, None] for side in (inside, outside))
    evidence[tested] = log_likelihood_ratio(old, old_rows, new, new_rows).max(axis=1, initial=0)
    return evidence
