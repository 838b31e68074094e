"""Row numbers that start again in each of several stacked extracts."""

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._rows.targets import Targets

# A counter within each entity, such as a visit's number, has more runs, or shorter ones.
_MAX_RUNS, _MIN_LENGTH, _MIN_LENGTH_PER_RUN = 60, 100, 10
_CYCLES = (168, 365, 366, 1440)  # the hours of a week, the days of a year, the minutes of a day
_MIN_DEVIATIONS = 4.5


def restarts_in_extracts(
    values: pl.Series, targets: Targets, uniform: Bools, keep_rate: float
) -> bool:
    """Say whether most rows are in a few long runs that count up from 0 or 1, in any order.

    ``uniform`` marks a sample that was drawn at ``keep_rate``, whatever the label.
    """
    if values.dtype != pl.Float64:
        return False
    cells = values.to_numpy()
    rows = uniform & np.isfinite(cells)
    numbers = cells[rows]
    if 2 * len(numbers) <= uniform.sum() or not np.array_equal(numbers, np.floor(numbers)):
        return False
    length = 2 * float(np.median(numbers)) + 1  # of a typical run
    if length < _MIN_LENGTH or not 0 <= numbers.min() <= length / _MIN_LENGTH:
        return False
    if len(numbers) / keep_rate / length > min(_MAX_RUNS, length / _MIN_LENGTH_PER_RUN):
        return False
    is_time = targets.time is not None and np.array_equal(numbers, targets.time[rows])
    if is_time or np.ptp(numbers) + 1 in _CYCLES:
        return False
    in_step = np.diff(numbers) == np.diff(targets.position[rows])
    return 2 * int(in_step.sum()) > len(numbers) or _are_evenly_spread(numbers)


def _are_evenly_spread(numbers: Floats) -> bool:
    """Say whether pairs of rows differ by one more often than they tie, beyond chance.

    Measured numbers tie at least as often. A row number never ties within its own extract.
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    neighbours = int((counts[:-1] * counts[1:])[np.diff(distinct) == 1].sum())
    ties = int((counts * (counts - 1)).sum())
    return bool(neighbours - ties > _MIN_DEVIATIONS * np.sqrt(3 * neighbours))
