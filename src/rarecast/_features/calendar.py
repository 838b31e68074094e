"""The features that a date stands for."""

from itertools import combinations

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._features.derived import Derived, Deriver, Operation
from rarecast._features.schema import Schema

_MOST_DATES_COMPARED = 4
_DAYS_A_CYCLE: dict[Operation, int] = {"hour": 0, "weekday": 7, "day": 31, "day_of_year": 366}


def calendar_features(schema: Schema, matrix: Floats) -> list[Derived]:
    """Return the cycles that each date column spans, and the intervals between the columns."""
    dates = [index for index, column in enumerate(schema.columns) if column.kind == "date"]
    features = [
        Derived("difference", pair) for pair in combinations(dates[:_MOST_DATES_COMPARED], 2)
    ]
    for index in dates:
        days = matrix[~np.isnan(matrix[:, index]), index]
        span = np.ptp(days) if len(days) else 0
        features += [Derived(part, (index,)) for part, n in _DAYS_A_CYCLE.items() if span >= n]
    values = Deriver.pack(features).extend(matrix)[:, matrix.shape[1] :]
    return [f for f, column in zip(features, values.T, strict=True) if len(np.unique(column)) > 1]
