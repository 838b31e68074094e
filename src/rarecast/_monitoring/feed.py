"""Telling a broken feed from a new mix of cases, and from a column that follows the calendar."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR
from rarecast._core.time.zones import clock_of
from rarecast._drift.bins import BINS, MISSING, Bins
from rarecast._drift.statistics import angle
from rarecast._evaluation.results import DetectedChange, Period
from rarecast._monitoring.change_points import Segmentation, Stretch

# A column's sums are its rows in each bin, and then these: the sum of their squared weights, the
# count of its non-zero numbers, and the sum of their logarithms.
SQUARED, NUMBERS, LOGARITHMS = range(BINS, BINS + 3)
RESCALED = math.log(1.5)

_ABRUPT, _EXTREME = 1.0, 2.0  # moves from one period to the next, in about standard deviations
_LOST_SHARE = 0.2  # of the cells that were filled or known
_SPARSE_SHARE, _MIN_USUAL_ROWS = 0.25, 30
_LONG_WEEKEND, _MIN_SPARSE_PERIODS = 4 * DAY, 3  # shorter gaps are usual, in dates and in numbers


def shares_of(sums: Floats) -> Floats:
    """Return the share of the rows in each bin."""
    counts = sums[..., :BINS]
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True).clip(1e-300))


def effective_rows(sums: Floats) -> Floats:
    """Return the effective sample size."""
    return np.asarray(sums[..., :BINS].sum(axis=-1) ** 2 / sums[..., SQUARED].clip(1e-300))


def log_scale(before: Floats, after: Floats) -> float | None:
    """Return the log of the ratio of typical sizes; None for training, whose size is not kept."""
    if not (before[NUMBERS] and after[NUMBERS]):
        return None
    return float(after[LOGARITHMS] / after[NUMBERS] - before[LOGARITHMS] / before[NUMBERS])


def is_lost(before: Floats, after: Floats) -> bool:
    """Say whether many of the cells that were filled, or of a known category, no longer are."""
    old, new = shares_of(before)[MISSING], shares_of(after)[MISSING]
    return bool(new - old > _LOST_SHARE * (1 - old))


def broken_stretches(
    bins: Bins, segmentation: Segmentation, moved: Sequence[Stretch]
) -> list[Stretch]:
    """Return the moved stretches that differ from the last sound stretch as a fault would."""
    broken: list[Stretch] = []
    sound = [segmentation.baseline, segmentation.baseline]
    for earlier, stretch in pairwise([None, *segmentation.stretches]):
        assert stretch is not None
        # A fault that begins within a period shows there only in part.
        may_be_partial = earlier and earlier.first == earlier.last and earlier not in broken
        is_continued = may_be_partial and _is_mixture(sound[-1], sound[-2], stretch.sums)
        if stretch in moved and is_continued and _is_fault(bins, sound[-2], stretch.sums):
            broken += [candidate for candidate in moved if candidate in (earlier, stretch)]
            sound.pop()
        elif stretch in moved and _is_fault(bins, sound[-1], stretch.sums):
            broken.append(stretch)
        else:
            sound.append(stretch.sums)
    return broken


def _is_mixture(middle: Floats, before: Floats, after: Floats) -> bool:
    """Say whether a period is like some rows from before it and some from after, unlike a trend."""
    between, old, new = (shares_of(sums) for sums in (middle, before, after))
    mixtures = old + np.linspace(0, 1, 101)[:, None] * (new - old)
    return bool(angle(mixtures, between).min() < min(angle(old, between), angle(new, between)) / 2)


def _is_fault(bins: Bins, before: Floats, after: Floats) -> bool:
    """Look for what a new mix of cases hardly gives: lost, stuck, rescaled or unfamiliar values."""
    old, new = shares_of(before), shares_of(after)
    is_stuck = np.count_nonzero(new[:MISSING]) == 1 < np.count_nonzero(old[:MISSING])
    if is_stuck or is_lost(before, after):
        return True
    # Gaps that are filled are no fault, and a new unit leaves a column's zeros as they were.
    compared = np.arange(BINS) != MISSING
    move = _angle_among(compared, old, new)
    if not bins.edges or bins.is_text:
        return move > _EXTREME
    if old[:MISSING].max() > 0.5:
        compared[old[:MISSING].argmax()] = False
        move = max(move, _angle_among(compared, old, new))
    scale = log_scale(before, after)
    if scale is None:
        return move > (_ABRUPT + _EXTREME) / 2
    return move > (_ABRUPT if abs(scale) > RESCALED else _EXTREME)


def _angle_among(bins: Bools, old: Floats, new: Floats) -> float:
    if not (old[bins].any() and new[bins].any()):
        return 0.0
    return float(angle(old[bins] / old[bins].sum(), new[bins] / new[bins].sum()))


def follows_time(sample: Floats, time: Column) -> Bools:
    """Say of each input whether the date or the hour decides it, as for a month or a weekday.

    ``sample`` has the rows' times as its last column.
    """
    inputs, times = sample[:, :-1], sample[:, -1]
    follows, keys = np.zeros(inputs.shape[1], np.bool_), [times]
    if time.kind == "date":
        times = clock_of(time.zones).reading(times)
        keys, month = [times // DAY, times // HOUR % 24], times.astype("M8[us]").astype("M8[M]")
        year, month = np.divmod(month.astype(np.int64), 12)
        # Compare with the year, month and quarter themselves, which may not vary in a short table.
        for part in (1970 + year, 1 + month, 1 + month // 3):
            follows |= (inputs == part[:, None]).all(axis=0)
    varies = np.fmax.reduce(inputs, initial=-np.inf) > np.fmin.reduce(inputs, initial=np.inf)
    for key in keys:
        distinct, first, index = np.unique(key, return_index=True, return_inverse=True)
        if len(key) > 2 * len(distinct):
            follows |= varies & ~(np.abs(inputs - inputs[first[index]]) > 0).any(axis=0)
    return follows


def check_rows(periods: Sequence[Period], time: Column, length: float) -> Iterator[DetectedChange]:
    """Find the runs of periods that have few of the rows that earlier ones had, or none."""
    least = _LONG_WEEKEND / length if time.kind == "date" and length else _MIN_SPARSE_PERIODS
    usual: list[int] = []
    sparse: list[int] = []
    for index, period in enumerate([*periods, None]):
        if period and period.partial:
            continue
        rows = median(usual) if usual else 0
        if period and rows >= _MIN_USUAL_ROWS and period.rows < _SPARSE_SHARE * rows:
            sparse.append(index)
            continue
        if sparse and len(sparse) >= least:
            mean_rows = sum(periods[i].rows for i in sparse) / len(sparse)
            detail = f"a period had {mean_rows:,.0f} on average, where {rows:,.0f} was usual"
            yield DetectedChange("rows", sparse[0], sparse[-1], not period, "mend the feed", detail)
        sparse = []
        usual += [period.rows] if period else []
