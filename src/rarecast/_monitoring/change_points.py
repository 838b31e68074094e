"""Change points in a series of periods, by circular binary segmentation (Olshen and others 2004).

A series has a row of sums for each period, and before those a row for the training data. So the
training data's own sampling error counts, and steady early periods sharpen the test of later ones.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._drift.statistics import log_likelihood_ratio

Contrast = Callable[[Floats, Floats], Floats]
"""Given pairs of rows of sums, returns the log likelihood ratio of a change against none."""

# For each kind of test: the columns, the scores, ROC AUC, the slope, the base rate and the floor.
# It holds over all the periods and columns together (Bonferroni).
FALSE_ALARM_RATE = 0.01
EXACTLY_KNOWN = 1e9  # the sample size of a baseline that has no error

_LENGTHS = np.union1d(np.arange(1, 13), np.rint(12 * 1.3 ** np.arange(20))).astype(np.int64)
_ALIKE = 3.0  # a log likelihood ratio; neighbouring stretches that differ by less are joined
_PULL = 5.0  # a log likelihood ratio; about 1% of true cuts fit this much worse than another place


@dataclass(frozen=True, eq=False)
class Stretch:
    """Successive periods that are alike."""

    periods: tuple[int, ...]  # the indices of those that could be tested
    sums: Floats

    @property
    def first(self) -> int:
        """The index of its first period."""
        return self.periods[0]

    @property
    def last(self) -> int:
        """The index of its last period."""
        return self.periods[-1]


class Landmark(NamedTuple):
    """Where a change in another series suggests that this one may change too."""

    starts: Sequence[int]  # the periods in which that change began, or changed its size
    end: int | None  # the first period after it


@dataclass(frozen=True)
class Segmentation:
    """The sums from training until the first change, and the stretches that follow."""

    baseline: Floats
    steady: int  # the number of periods in the baseline
    stretches: list[Stretch]
    critical: float  # the log likelihood ratio that is beyond chance

    def departures(self, contrast: Contrast) -> list[Stretch]:
        """Return the stretches that differ from the baseline beyond chance."""
        return [
            stretch
            for stretch in self.stretches
            if contrast(stretch.sums[None], self.baseline[None])[0] > self.critical
        ]


def find_stretches(
    training: Floats,
    periods: Floats,
    testable: Bools,
    contrast: Contrast,
    tests: int = 1,
    landmarks: Sequence[Landmark] = (),
) -> Segmentation:
    """Cut a series where it changes. ``tests`` is how many such contrasts share the error rate."""
    index = np.flatnonzero(testable)
    sums = np.vstack([np.zeros_like(training), training, periods[index]]).cumsum(axis=0)
    windows = max(len(_windows(0, len(index) + 1)[0]), 1)
    critical = NormalDist().inv_cdf(FALSE_ALARM_RATE / (2 * tests * windows)) ** 2 / 2

    def cuts_at(*starts: int | None) -> set[int]:
        return {int(np.searchsorted(index, start)) + 1 for start in starts if start is not None}

    marked = [cut for starts, end in landmarks for cut in cuts_at(*starts, end)]
    tried = {0, *_cuts(sums, contrast, critical), *marked, len(index) + 1}
    cuts = _joined(sorted(tried), sums, contrast, marked)
    # What begins with a landmark is cut at its end, so that the rest needs evidence of its own.
    ends = [cuts_at(end) for starts, end in landmarks if not cuts_at(*starts).isdisjoint(cuts)]
    cuts = sorted(set(cuts).union(*ends))
    stretches = [
        Stretch(tuple(index[a - 1 : b - 1].tolist()), sums[b] - sums[a])
        for a, b in pairwise(cuts[1:])
    ]
    return Segmentation(sums[cuts[1]], cuts[1] - 1, stretches, critical)


def _cuts(sums: Floats, contrast: Contrast, critical: float) -> Iterator[int]:
    """Cut out the window that differs most from the rest, and do the same within each piece."""
    pieces = [(0, len(sums) - 1)]
    while pieces:
        first, end = pieces.pop()
        if end - first < 2:
            continue
        starts, ends = _windows(first, end)
        inside = sums[ends] - sums[starts]
        evidence = contrast(inside, (sums[starts] - sums[first]) + (sums[end] - sums[ends]))
        best = int(evidence.argmax())
        if evidence[best] > critical:
            cuts = sorted({int(starts[best]), int(ends[best])} - {end})
            pieces += pairwise([first, *cuts, end])
            yield from cuts


def _windows(first: int, end: int) -> tuple[Ints, Ints]:
    """Return the windows to try: all that reach the end, all short ones, and some long ones."""
    starts = np.arange(first + 1, end)
    ends = np.column_stack([starts[:, None] + _LENGTHS, np.full(len(starts), end)])
    is_tried = ends < end
    is_tried[:, -1] = True
    return np.broadcast_to(starts[:, None], ends.shape)[is_tried], ends[is_tried]


def _joined(cuts: list[int], sums: Floats, contrast: Contrast, marked: list[int]) -> list[int]:
    """Drop the weakest cuts. Otherwise a short or noisy latest period would seem a recovery.

    A cut next to a ``marked`` one gives way to it, unless it fits much better.
    """
    while len(cuts) > 2:
        stretches, is_marked = np.diff(sums[cuts], axis=0), np.isin(cuts, marked)
        evidence = contrast(stretches[1:], stretches[:-1])
        has_rival = (is_marked[:-2] | is_marked[2:]) & ~is_marked[1:-1]
        weak = np.flatnonzero(evidence < np.where(has_rival, _PULL, _ALIKE))
        if not len(weak):
            break
        del cuts[1 + weak[np.argmin((evidence + _PULL * is_marked[1:-1])[weak])]]
    return cuts


def share_contrast(inside: Floats, outside: Floats) -> Floats:
    """Test two shares, each given as a total and a sample size."""
    (new, new_rows), (old, old_rows) = inside.T, outside.T
    return log_likelihood_ratio(old / old_rows, old_rows, new / new_rows, new_rows)


def is_ongoing(stretch: Stretch, testable: Bools) -> bool:
    """Say whether no later period could be tested."""
    return not testable[stretch.last + 1 :].any()


def runs(stretches: Sequence[Stretch], testable: Bools) -> list[Stretch]:
    """Join the stretches that have no testable period between them."""
    joined: list[Stretch] = []
    for stretch in stretches:
        if joined and not testable[joined[-1].last + 1 : stretch.first].any():
            earlier = joined.pop()
            stretch = Stretch(earlier.periods + stretch.periods, earlier.sums + stretch.sums)
        joined.append(stretch)
    return joined
