"""Lazy views of a table: its rows between two times, and its labels as they were at a time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column, Roles
from rarecast._roles.labels import label_arrivals
from rarecast._tables.formats.source import Chunk, Source, SourceView
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.reader import ColumnReader
from rarecast._tables.table import Table


def rows_between(table: Table, time: Column, start: float, end: float) -> Table:
    """Return the rows from ``start`` up to but not including ``end``. Each pass reads them anew."""
    sources = [TimeWindow(part.source, table.options, time, start, end) for part in table.parts]
    # A few days alone may not show whether the day or the month comes first.
    options = replace(table.options, date_order=table.options.date_order or time.date_order)
    window = Table(table.name, sources, (), options)  # no paths: the files hold other rows too
    return window.with_related(table.related)


class TimeWindow(SourceView):
    """The rows of another source whose time is in a range. Errors name the source's lines."""

    def __init__(
        self, source: Source, options: ReadOptions, time: Column, start: float, end: float
    ) -> None:
        super().__init__(source)
        self._options, self._time, self._start, self._end = options, time, start, end

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the chunks, without the rows that are outside the range or have no time."""
        is_first = True
        for chunk, times in _with_times(self.source, self._options, self._time, names, numbers):
            kept = np.flatnonzero((self._start <= times) & (times < self._end))
            if len(kept) or is_first:
                yield chunk.take(kept)
            is_first = False


def known_before(table: Table, roles: Roles, moment: float) -> Table:
    """Return the table with the labels that came at a moment, or later, still empty."""
    if roles.labels.time is None:
        return table
    sources = [LabelsBefore(part.source, table.options, roles, moment) for part in table.parts]
    return Table(table.name, sources, (), table.options).with_related(table.related)


class LabelsBefore(SourceView):
    """Another source, without the labels and their times that had not come before a moment."""

    def __init__(self, source: Source, options: ReadOptions, roles: Roles, moment: float) -> None:
        super().__init__(source)
        self._options, self._roles, self._moment = options, roles, moment

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the chunks, with those cells empty."""
        roles = self._roles
        assert roles.labels.time is not None
        assert roles.time is not None
        hidden = self.names.find(roles.target.name), self.names.find(roles.labels.time.name)
        if set(hidden).isdisjoint(names):
            yield from self.source.chunks(names, numbers)
            return
        for chunk, times in _with_times(
            self.source, self._options, roles.labels.time, names, numbers
        ):
            is_later = pl.Series(label_arrivals(times, roles.labels, roles.time) >= self._moment)
            emptied = {
                name: pl.select(pl.when(~is_later).then(cells)).to_series()
                for name, cells in chunk.columns.items()
                if name in hidden
            }
            yield replace(chunk, columns=chunk.columns | emptied)


def _with_times(
    source: Source,
    options: ReadOptions,
    time: Column,
    names: Sequence[str],
    numbers: Collection[str],
) -> Iterator[tuple[Chunk, Floats]]:
    """Yield the chunks of the named columns, each with the values of a column of times."""
    name, reader = source.names.find(time.name), ColumnReader(time, source, options, strict=True)
    parsed = set(numbers) if reader.takes_plain_numbers else set(numbers) - {name}
    for chunk in source.chunks(list(dict.fromkeys([*names, name])), parsed):
        values, _ = reader.read(chunk.columns[name], chunk.locate)
        asked = replace(chunk, columns={wanted: chunk.columns[wanted] for wanted in names})
        yield asked, values.to_physical().cast(pl.Float64).to_numpy()
