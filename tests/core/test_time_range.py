"""Which times are stray."""

from functools import reduce
from operator import or_

import numpy as np
import pytest

from rarecast._core.column import Column
from rarecast._core.time.duration import DAY
from rarecast._core.time.span import TimeRange, TimeSketch

DATES = Column("at", "date")
DAYS = np.random.default_rng(0).uniform(19_000, 19_120, 6000)


@pytest.mark.parametrize(
    "strays",
    [[], [0], [19_450], [19_150], [-25_567, 0, 0, 30_000, 2_932_896], [0] * 400],
    ids=["none", "1970", "next year", "next month", "both ends", "a common placeholder"],
)
def test_stray_times_move_neither_end(strays):
    times = np.append(DAYS, strays) * DAY
    found = TimeRange.of(times, DATES)
    assert (found.first, found.last) == (DAYS.min() * DAY, DAYS.max() * DAY)
    assert (found.earliest, found.latest, found.strays) == (times.min(), times.max(), len(strays))
    in_parts = reduce(or_, map(TimeSketch.of, np.array_split(times, 5)))
    assert TimeRange.of(in_parts, DATES) == found


@pytest.mark.parametrize("rows", [40, 700, 20_000])
@pytest.mark.parametrize("tail", ["exponential", "lognormal", "normal"])
def test_a_long_thin_tail_is_not_stray(tail, rows):
    for seed in range(10):
        ages = 200 * getattr(np.random.default_rng(seed), tail)(size=rows)
        assert TimeRange.of((19_000 - ages) * DAY, DATES).strays == 0


@pytest.mark.parametrize(
    "days",
    [
        np.repeat([0, 365, 730, 1095], [2, 900, 900, 3]),
        np.concatenate([DAYS, DAYS[:500] + 700]),
        np.append(DAYS % 1, [-3, -2]),
        np.array([5, 900]),
        np.array([np.nan]),
    ],
    ids=["thin years", "a long break", "late arrivals", "two rows", "no time"],
)
def test_ordinary_gaps_make_no_strays(days):
    assert TimeRange.of(days * DAY, DATES).strays == 0
