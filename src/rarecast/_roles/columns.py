"""Reading the columns that have a role: labels, entities and times."""

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.label import Classes
from rarecast._core.names.identifiers import identifier_keys
from rarecast._core.text import text_key
from rarecast._roles.calendar_numbers import numbers_as_dates
from rarecast._tables.table import Batch


def events_of(labels: pl.Series, batch: Batch, classes: Classes) -> pl.Series:
    """Say of each of a batch's labels whether it is an event; null where there is none."""
    meaning = {text: classes.is_event(text) for text in labels.unique().drop_nulls()}
    if classes.others == "faults" and {"0", "-1"} <= set(map(text_key, meaning)):
        # Then one of them is a code, such as "pending".
        class_keys = {text_key(classes.negative), text_key(classes.positive)}
        meaning |= {t: None for t in meaning if text_key(t) in {"0", "-1"} - class_keys}
    if unknown := [text for text, is_event in meaning.items() if is_event is None]:
        row = int(labels.is_in(unknown).arg_true()[0])
        raise DataError(
            f'{batch.locate(row)}, column "{labels.name}": found "{labels[row]}", but '
            f"{classes.expected}. "
            "Fix the cell, or empty it to leave the row out."
        )
    spellings = [text for text, is_event in meaning.items() if is_event]
    return labels.is_in(pl.Series(spellings, dtype=pl.String).implode())


def entity_keys(names: pl.Series, column: Column) -> pl.Series:
    """Return each name's key. Null stays null."""
    return pl.Series(identifier_keys(names, column)).set(names.is_null(), None)


def times_of(batch: Batch, time: Column) -> Floats:
    """Return the times in the unit of `Duration`; NaN where one is missing or infinite."""
    times = batch.frame[time.name].to_physical().cast(pl.Float64).to_numpy()
    if time.unit and batch.frame[time.name].dtype == pl.Float64:  # a model reads it as a number
        return numbers_as_dates(times)
    return np.where(np.isfinite(times), times, np.nan)
