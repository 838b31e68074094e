"""Telling a broken feed from a new mix of cases, and from a column that follows the calendar."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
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
_NEW_UNIT = math.log(20)  # no season changes a column's typical size so much from period to period
_SOME_ROWS, _COMMON_BIN, _UNMOVED = 0.12, 0.2, 0.15  # two shares, and a move of the other rows
_MANY_STEPS = 5  # more than one fault gives, even if it begins and ends within periods
_RARE_BIN = 0.02  # of the training rows; a number's two bins at each end hold fewer
_CALENDAR_NAME = re.compile(
    r"([\W_]*(is|in|of|name|public|bank|school|year|quarter|season|month|week|weekend|day"
    r"|holiday|winter|spring|summer|autumn|christmas|december))+",
    re.IGNORECASE,
)
_LOST_SHARE = 0.2  # of the cells that were filled or known
_SPARSE_SHARE, _MIN_USUAL_ROWS = 0.25, 30
_SAMPLED_SHARE = 0.5  # of the usual weight; a sample's total is noisy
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


def is_stuck(before: Floats, after: Floats) -> Bools:
    """Say whether the filled cells have come to share one bin, or none are left."""
    old, new = (np.count_nonzero(sums[..., :MISSING], axis=-1) for sums in (before, after))
    return np.asarray((new <= 1) & (new < old))


def broken_stretches(
    bins: Bins, segmentation: Segmentation, moved: Sequence[Stretch]
) -> list[Stretch]:
    """Return the moved stretches that differ from the last sound stretch as a fault would."""
    is_fault = partial(_is_fault_in_season if _keeps_moving(segmentation) else _is_fault, bins)
    broken: list[Stretch] = []
    sound = [segmentation.baseline, segmentation.baseline]
    for earlier, stretch in pairwise([None, *segmentation.stretches]):
        assert stretch is not None
        # A fault that begins within a period shows there only in part.
        may_be_partial = earlier and earlier.first == earlier.last and earlier not in broken
        is_continued = may_be_partial and _is_mixture(sound[-1], sound[-2], stretch.sums)
        if stretch in moved and is_continued and is_fault(sound[-2], stretch.sums):
            broken += [candidate for candidate in moved if candidate in (earlier, stretch)]
            sound.pop()
        elif stretch in moved and is_fault(sound[-1], stretch.sums):
            broken.append(stretch)
        else:
            sound.append(stretch.sums)
    return broken


def _keeps_moving(segmentation: Segmentation) -> bool:
    """Say whether a column changes again and again, as with the seasons. A fault is one step."""
    stretches = segmentation.stretches
    periods = segmentation.steady + sum(len(stretch.periods) for stretch in stretches)
    return len(stretches) >= max(2, min(_MANY_STEPS, 0.75 * periods))


def _is_mixture(middle: Floats, before: Floats, after: Floats) -> bool:
    """Say whether a period is like some rows from before it and some from after, unlike a trend."""
    between, old, new = (shares_of(sums) for sums in (middle, before, after))
    mixtures = old + np.linspace(0, 1, 101)[:, None] * (new - old)
    return bool(angle(mixtures, between).min() < min(angle(old, between), angle(new, between)) / 2)


def _is_fault(bins: Bins, before: Floats, after: Floats) -> bool:
    """Look for what a new mix of cases hardly gives: lost, stuck, rescaled or unfamiliar values."""
    old, new = shares_of(before), shares_of(after)
    if is_stuck(before, after) or is_lost(before, after):
        return True
    # Gaps that are filled are no fault, and a new unit leaves a column's zeros as they were.
    compared = np.arange(BINS) != MISSING
    move = _angle_among(compared, old, new)
    if not bins.edges or bins.is_text:
        return move > _EXTREME
    if _is_fault_in_part(old, new):
        return True
    if old[:MISSING].max() > 0.5:
        compared[old[:MISSING].argmax()] = False
        move = max(move, _angle_among(compared, old, new))
    scale = log_scale(before, after)
    if scale is None:
        # Training may span seasons, so any one season is unlike it, but has values that it knew.
        is_strange = new[old < _RARE_BIN].sum() > 0.5 * new[compared].sum()
        is_squeezed = np.count_nonzero(new[compared]) <= 2
        return move > (_ABRUPT + _EXTREME) / 2 and bool(is_strange or is_squeezed)
    return move > (_ABRUPT if abs(scale) > RESCALED else _EXTREME)


def _is_fault_in_part(old: Floats, new: Floats) -> bool:
    """Say whether some rows, as of one region, went to extremes or to one value, and no others."""
    suspect = (old < _RARE_BIN) & (new > old)
    suspect[np.where(old < _COMMON_BIN, new - old, 0)[:MISSING].argmax()] = True
    suspect[MISSING] = False
    rest = ~suspect & (np.arange(BINS) != MISSING)
    return bool((new - old)[suspect].sum() > _SOME_ROWS and _angle_among(rest, old, new) < _UNMOVED)


def _is_fault_in_season(bins: Bins, before: Floats, after: Floats) -> bool:
    """Look for what no season gives. A season can take all the values beyond the training range."""
    is_beyond = bool(bins.edges) and after[[0, len(bins.edges)]].any()
    if is_lost(before, after) or (is_stuck(before, after) and not is_beyond):
        return True
    return abs(log_scale(before, after) or 0) > _NEW_UNIT and _is_fault(bins, before, after)


def _angle_among(bins: Bools, old: Floats, new: Floats) -> float:
    if not (old[bins].any() and new[bins].any()):
        return 0.0
    return float(angle(old[bins] / old[bins].sum(), new[bins] / new[bins].sum()))


def follows_time(sample: Floats, time: Column, names: Sequence[str]) -> Bools:
    """Say of each named input whether the date or the hour decides it, as for a month or a weekday.

    ``sample`` has those inputs as its first columns, and the rows' times as its last.
    """
    inputs, times = sample[:, : len(names)], sample[:, -1]
    follows, keys = np.zeros(inputs.shape[1], np.bool_), [times]
    if time.kind == "date":
        times = clock_of(time.zones).reading(times)
        keys, month = [times // DAY, times // HOUR % 24], times.astype("M8[us]").astype("M8[M]")
        year, month = np.divmod(month.astype(np.int64), 12)
        # Compare with the year, month and quarter themselves, which may not vary in a short table.
        for part in (1970 + year, 1 + month, 1 + month // 3):
            follows |= (inputs == part[:, None]).all(axis=0)
    varies = np.fmax.reduce(inputs, initial=-np.inf) > np.fmin.reduce(inputs, initial=np.inf)
    # Within one season a calendar column is constant, and only its name tells it from a stuck one.
    follows |= ~varies & np.array([bool(_CALENDAR_NAME.fullmatch(name)) for name in names])
    for key in keys:
        distinct, first, index = np.unique(key, return_index=True, return_inverse=True)
        if len(key) > 2 * len(distinct):
            follows |= varies & ~(np.abs(inputs - inputs[first[index]]) > 0).any(axis=0)
    return follows


def check_rows(
    periods: Sequence[Period], weights: Sequence[float], time: Column, length: float
) -> Iterator[DetectedChange]:
    """Find the runs of periods that have few of the rows that earlier ones had, or none.

    No rows are missing from a period that has its usual total weight: they were sampled.
    """
    least = _LONG_WEEKEND / length if time.kind == "date" and length else _MIN_SPARSE_PERIODS
    usual: list[int] = []
    sparse: list[int] = []
    for index, period in enumerate([*periods, None]):
        if period and period.partial:
            continue
        rows = median(periods[i].rows for i in usual) if usual else 0
        is_few = period and rows >= _MIN_USUAL_ROWS and period.rows < _SPARSE_SHARE * rows
        if is_few and weights[index] < _SAMPLED_SHARE * median(weights[i] for i in usual):
            sparse.append(index)
            continue
        if sparse and len(sparse) >= least:
            mean_rows = sum(periods[i].rows for i in sparse) / len(sparse)
            detail = f"a period had {mean_rows:,.0f} on average, where {rows:,.0f} was usual"
            yield DetectedChange("rows", sparse[0], sparse[-1], not period, "mend the feed", detail)
        sparse = []
        usual += [index] if period else []
