"""Finding a category that names things whose rows stop at their event, as a defaulted loan's do.

How many rows such a name has depends on its outcome, and a name with an event is not seen again. So
its count and its event rate give the answer away in training, and mislead on new rows.
"""

import numpy as np
import polars as pl

from rarecast._rows.targets import Targets

_MIN_NAMES = 50  # fewer are the levels of an ordinary category
_MIN_EXPECTED = 10  # repeated or followed events that chance must predict, for a test
_MIN_EXPECTED_OF_ID = 2  # the same minimum, where the column is named as an id
_TOLERATED = 0.1  # the share of that expected count that may occur
_MAX_PERSON_ROWS = 50  # with more, a person's own event rate is worth learning
_SHORTER = 0.9  # the other rows of an event's name, over those of a non-event's


def ends_at_events(
    names: pl.Series, targets: Targets, keep_rate: float, *, is_id: bool, is_person: bool
) -> bool:
    """Say whether a name's events hardly ever recur, or are hardly ever followed by a non-event.

    If the table has no time column, it is enough that the people who have events have fewer rows.
    """
    rows = pl.DataFrame({"name": names, "event": targets.event})
    event, time = pl.col("event"), pl.col("time")
    by_name = (
        rows.with_columns(time=0.0 if targets.time is None else targets.time)
        .drop_nulls("name")
        .group_by("name")
        .agg(events=event.sum(), others=(~event).sum(), last=event.filter(time == time.max()).all())
    )
    events, others = (
        by_name[count].to_numpy().astype(np.float64) for count in ("events", "others")
    )
    if len(by_name) < _MIN_NAMES:
        return False
    size = events + others / keep_rate
    pairs, expected = events @ (events - 1), events @ (size - 1) * events.sum() / size.sum()
    if _are_lacking(pairs, expected, _MIN_EXPECTED_OF_ID if is_id else _MIN_EXPECTED):
        return True
    if targets.time is None:
        beside_event = events @ (size - 1) * others.sum()
        beside_other = others @ (size - 1 / keep_rate) * events.sum()
        has_few_rows = events @ size <= _MAX_PERSON_ROWS * events.sum()
        return bool(is_person and has_few_rows and beside_event < _SHORTER * beside_other)
    followed = (events > 0) & ~by_name["last"].to_numpy()
    expected = (others / (events + others))[events > 0].sum()
    return _are_lacking(followed.sum(), expected, _MIN_EXPECTED)


def _are_lacking(observed: float, expected: float, least_expected: float) -> bool:
    return bool(expected >= least_expected and observed <= _TOLERATED * expected)
