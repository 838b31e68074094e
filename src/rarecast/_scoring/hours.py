"""Finding the dates that lack the time of day which a model relies on."""

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._features.inputs import time_of_day
from rarecast._model.model import FrozenModel
from rarecast._scoring.checks import MIN_LOST_ROWS, relies_on_hour
from rarecast._tables.parsing.dates import is_plain_date
from rarecast._tables.parsing.spelling import all_as_text, trim

_CROWDED = 10  # times as many rows as any midnight had in training
_MAX_BARE_MIDNIGHTS = 0.25  # of the rows


def may_lack_hour(model: FrozenModel, inputs: Floats) -> bool:
    """Say quickly whether `rows_without_hour` may mark any of these rows."""
    columns = model.schema.columns if model.timed_inputs else ()
    return any((time_of_day(inputs[:, j], columns[j]) == 0).any() for j in model.timed_inputs)


def rows_without_hour(model: FrozenModel, index: int, days: Floats, stored: pl.Series) -> Bools:
    """Mark the rows in which one of the `timed_inputs` is at midnight only for want of a time."""
    feature = model.schema.inputs[index]
    usual = feature.midnight_rows or 0
    at_midnight: Bools = time_of_day(days, feature.column) == 0
    if not (count := int(at_midnight.sum())):
        return at_midnight
    dated = int(np.isfinite(days).sum())
    if count == dated >= max(MIN_LOST_ROWS, _CROWDED * usual):
        return at_midnight & relies_on_hour(model, index)
    is_plain = at_midnight & (stored.dtype != pl.Datetime)
    if is_plain.any():
        texts = all_as_text(stored.gather(np.flatnonzero(at_midnight)))
        is_plain[at_midnight] = [is_plain_date(trim(text)) for text in texts]
    # Spreadsheets and R write a true midnight as its date alone, among the other times.
    days_seen = len(np.unique(days[np.isfinite(days)].round()))
    are_true = is_plain.sum() <= min(2 * usual * days_seen, _MAX_BARE_MIDNIGHTS * dated)
    return is_plain & (not are_true and relies_on_hour(model, index))
