"""A lazy view of the rows of a table that lie between two times."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rarecast._core.column import Column
from rarecast._tables.formats.source import Chunk, Source, SourceView
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.reader import ColumnReader
from rarecast._tables.table import Table


def rows_between(table: Table, time: Column, start: float, end: float) -> Table:
    """Return the rows from ``start`` up to but not including ``end``. Each pass reads them anew."""
    sources = [TimeWindow(part.source, table.options, time, start, end) for part in table.parts]
    # A few days alone may not show whether the day or the month comes first.
    options = replace(table.options, date_order=table.options.date_order or time.date_order)
    return Table(table.name, sources, (), options)  # no paths: the files hold other rows too


class TimeWindow(SourceView):
    """The rows of another source whose time is in a range. Errors name the source's lines."""

    def __init__(
        self, source: Source, options: ReadOptions, time: Column, start: float, end: float
    ) -> None:
        super().__init__(source)
        self._options, self._time, self._start, self._end = options, time, start, end

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the chunks, without the rows that are outside the range or have no time."""
        time = self.names.find(self._time.name)
        reader = ColumnReader(self._time, self.source, self._options, strict=True)
        parsed = set(numbers) if reader.takes_plain_numbers else set(numbers) - {time}
        is_first = True
        for chunk in self.source.chunks(list(dict.fromkeys([*names, time])), parsed):
            values, _ = reader.read(chunk.columns[time], chunk.locate)
            times = values.to_physical().cast(pl.Float64).to_numpy()
            kept = np.flatnonzero((self._start <= times) & (times < self._end))
            if len(kept) or is_first:
                asked = {name: chunk.columns[name] for name in names}
                yield replace(chunk, columns=asked).take(kept)
            is_first = False
