"""Reading each row's label, when it came, and whether a decision hid it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column, LabelColumns
from rarecast._core.errors import DataError
from rarecast._core.label import TRUTH, Classes
from rarecast._core.text import text_key
from rarecast._core.time.duration import DAY, time_in_words
from rarecast._core.time.zones import clock_of
from rarecast._roles.columns import events_of, times_of
from rarecast._tables.table import Batch


def label_arrivals(label_times: Floats, columns: LabelColumns, time: Column) -> Floats:
    """Put the labels' times on the scale of the rows' times. One with no zone is local time."""
    assert columns.time is not None
    zones = columns.time.zones
    if time.zones and not zones:
        label_times = clock_of(time.zones).instant(label_times)
    elif zones and time.zones == ():
        label_times = clock_of(zones).reading(label_times)
    if not columns.lag:
        return label_times
    return np.asarray(
        label_times + columns.lag * (clock_of(time.zones).reading(label_times) % DAY == 0)
    )


@dataclass(frozen=True)
class LabelCells:
    """The cells of one batch that bear on its labels."""

    batch: Batch
    target: Column
    columns: LabelColumns
    time: Column | None = None  # needed for the times of the labels

    @cached_property
    def audited(self) -> Bools:
        """Marks the rows that would have been blocked, and were let through at random."""
        return self._flags(self.columns.audited)

    @cached_property
    def blocked(self) -> Bools:
        """Marks the rows whose outcome is hidden. An audit lifts the block."""
        return self._flags(self.columns.blocked) & ~self.audited

    @cached_property
    def written(self) -> pl.Series:
        """The labels as the table has them, but none for a blocked row."""
        labels = self.batch.frame[self.target.name]
        return labels.set(pl.Series(self.blocked), None) if self.columns.blocked else labels

    @cached_property
    def unreported(self) -> Bools:
        """Marks the rows whose label is empty only because no event has been reported so far."""
        if self.columns.time is None:
            return np.zeros(self.batch.rows, np.bool_)
        are_empty = self.batch.frame[self.columns.time.name].is_null() & self.written.is_null()
        return np.asarray(are_empty.to_numpy() & ~self.blocked)

    @cached_property
    def is_labelled(self) -> Bools:
        """Marks the rows that have a label, or that count as non-events so far."""
        return np.asarray(self.written.is_not_null().to_numpy() | self.unreported)

    def events(self, classes: Classes) -> pl.Series:
        """Say of each row whether it is an event, as far as is known; null if it has no label."""
        events = events_of(self.written, self.batch, classes)
        return events.set(pl.Series(self.unreported), False) if self.columns.time else events

    @cached_property
    def known_from(self) -> Floats:
        """When each label became known; NaN where no time is given."""
        assert self.columns.time is not None
        assert self.time is not None
        return label_arrivals(times_of(self.batch, self.columns.time), self.columns, self.time)

    def arrivals(self, event: Bools) -> Floats:
        """Return when each event was reported, and NaN for the other rows."""
        column, time = self.columns.time, self.time
        assert column is not None
        assert time is not None
        known, times = self.known_from, times_of(self.batch, time)
        if (lacking := event & np.isnan(known)).any():
            raise DataError(
                f"{self._place(lacking, column)}: found no time that can be read, but "
                f'"{self.target.name}" marks an event. Give the time at which it was reported, '
                "written as in training; or, if it has not been, empty the label."
            )
        if (early := (known < times) & ~self.blocked).any():
            row = early.argmax()
            raise DataError(
                f"{self._place(early, column)}: the label's time, "
                f"{time_in_words(times_of(self.batch, column)[row], column)}, is before the row's "
                f'"{time.name}", {time_in_words(times[row], time)}. Correct it, and check that '
                "the two columns have one time zone and that the labels were joined to the right "
                "rows."
            )
        return np.where(event, known, np.nan)

    @cached_property
    def logged(self) -> Floats:
        """The probability that the model then in use gave each row; NaN where there is none."""
        if (column := self.columns.logged) is None:
            return np.full(self.batch.rows, np.nan)
        values: Floats = self.batch.frame[column.name].to_numpy()
        wrong = (values < 0) | (values > 1) | self.batch.unreadable_rows.get(column.name, False)
        if wrong.any():
            found = "no number" if np.isnan(values[wrong][0]) else f"{values[wrong][0]:g}"
            raise DataError(
                f"{self._place(wrong, column)}: found {found}. Give the probability that the model "
                "gave the row, from 0 to 1, and not a score or a percentage."
            )
        return values

    def _flags(self, column: Column | None) -> Bools:
        """Read a column of yes and no, in which an empty cell is no."""
        if column is None:
            return np.zeros(self.batch.rows, np.bool_)
        cells = self.batch.frame[column.name].alias("")
        meaning = {text: TRUTH.get(text_key(text)) for text in cells.unique().drop_nulls()}
        if unknown := [text for text, is_true in meaning.items() if is_true is None]:
            place = self._place((cells == unknown[0]).fill_null(False).to_numpy(), column)
            raise DataError(
                f'{place}: found "{unknown[0]}". Give true or false, 1 or 0, or yes or no.'
            )
        spellings = pl.Series([text for text in meaning if meaning[text]], dtype=pl.String)
        return cells.is_in(spellings.implode()).fill_null(False).to_numpy()

    def _place(self, rows: Bools, column: Column) -> str:
        return f'{self.batch.locate(int(rows.argmax()))}, column "{column.name}"'
