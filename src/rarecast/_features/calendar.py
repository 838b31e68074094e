"""Features derived from dates, and the test of whether a date itself is worth using."""

from itertools import combinations

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.time.duration import DAY
from rarecast._core.time.span import TimeRange
from rarecast._core.time.zones import clock_of
from rarecast._features.derivation import Derived, Deriver, Operation
from rarecast._features.inputs import Schema
from rarecast._metrics.association import p_value_of_periods, p_value_of_trend

_MAX_DATES_COMPARED = 4
_PERIODS, _SIGNIFICANCE = 20, 0.01
_MIN_DAYS: dict[Operation, int] = {"hour": 0, "weekday": 7, "day": 62, "day_of_year": 366}
# Where new rows are known to be later, a cycle must have repeated, or it would stand for the date.
_MIN_DAYS_TO_REPEAT: dict[Operation, int] = {
    "hour": 0,
    "weekday": 21,
    "day": 183,
    "day_of_year": 730,
}
# The weekday of monthly or yearly dates is an accident, which would tell the periods apart.
_MIN_DAYS_APART_TO_SKIP: dict[Operation, int] = {"weekday": 28, "day": 28, "day_of_year": 360}


def features_relative_to(time: int, schema: Schema, matrix: Floats) -> list[Derived]:
    """Return each date's distance from the time column, and the cycles that the table repeats."""
    dates = [index for index, column in enumerate(schema.columns) if column.kind == "date"]
    if time not in dates:
        return calendar_features(schema, matrix)
    span = _days_spanned(time, schema, matrix)
    features = [Derived("difference", (time, other)) for other in dates if other != time]
    cycles = [part for part, days in _MIN_DAYS_TO_REPEAT.items() if span >= days]
    features += [cycle for index in dates for cycle in _cycles(cycles, index, schema, matrix)]
    return _varying(features, matrix)


def calendar_features(schema: Schema, matrix: Floats) -> list[Derived]:
    """Return the calendar cycles that each date column spans, and the differences between dates."""
    dates = [index for index, column in enumerate(schema.columns) if column.kind == "date"]
    features = [
        Derived("difference", pair) for pair in combinations(dates[:_MAX_DATES_COMPARED], 2)
    ]
    for index in dates:
        span = _days_spanned(index, schema, matrix)
        cycles = [part for part, days in _MIN_DAYS.items() if span >= days]
        features += _cycles(cycles, index, schema, matrix)
    return _varying(features, matrix)


def _days_spanned(index: int, schema: Schema, matrix: Floats) -> float:
    return TimeRange.of(matrix[:, index] * DAY, schema.columns[index]).length / DAY


def _cycles(parts: list[Operation], index: int, schema: Schema, matrix: Floats) -> list[Derived]:
    """Return the cycles in ``parts`` that a date's values are close enough together to follow."""
    days = matrix[:, index]
    gaps = np.diff(np.unique(np.floor(days[np.isfinite(days)])))
    step, clock = np.median(gaps) if len(gaps) else 0, clock_of(schema.columns[index].zones)
    followed = (part for part in parts if step < _MIN_DAYS_APART_TO_SKIP.get(part, np.inf))
    return [Derived(part, (index,), clock.table) for part in followed]


def _varying(features: list[Derived], matrix: Floats) -> list[Derived]:
    values = Deriver.pack(features).extend(matrix)[:, matrix.shape[1] :]
    return [f for f, column in zip(features, values.T, strict=True) if len(np.unique(column)) > 1]


def uninformative_dates(
    schema: Schema, matrix: Floats, event: Bools, group: Ints | None
) -> list[int]:
    """Return the dates along which the event rate shows neither a trend nor steps.

    New rows are later than all the training rows, so any noise that a model fits to the last
    training days would affect every new row.
    """
    uninformative = []
    for index in (j for j, column in enumerate(schema.columns) if column.kind == "date"):
        days = np.nan_to_num(matrix[:, index], nan=np.finfo(float).max)
        ends = np.quantile(days, np.arange(1, _PERIODS) / _PERIODS, method="lower")
        period = np.unique(ends.searchsorted(days), return_inverse=True)[1]
        steps = p_value_of_periods(period, event, group)
        if min(steps, p_value_of_trend(days, period, event, group)) > _SIGNIFICANCE:
            uninformative.append(index)
    return uninformative if len(uninformative) < len(schema.columns) else []
