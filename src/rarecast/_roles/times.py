"""A table's time column: how to read it, and the range of its times."""

from collections.abc import Mapping
from functools import partial, reduce
from operator import or_

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner
from rarecast._core.text import plural
from rarecast._core.time.duration import time_in_words
from rarecast._core.time.span import TimeRange, TimeSketch
from rarecast._findings.columns import STRAY_TIMES
from rarecast._roles.calendar_numbers import with_calendar_numbers
from rarecast._roles.columns import times_of
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.table import Batch, Table


def infer_time(table: Table, name: str, types: Mapping[str, str] | None, runner: Runner) -> Column:
    """Decide how to read a column, and refuse one that cannot put rows in order."""
    columns, _ = table.infer([name], types, runner)
    [time] = with_calendar_numbers(table, columns, name, table.stated_kinds(types), runner)
    check_time_kind(table, time)
    return time


def check_time_kind(table: Table, time: Column) -> None:
    """Refuse a time column that holds neither dates nor numbers."""
    if time.kind not in ("date", "number"):
        raise DataError(
            f'{table.name}, column "{time.name}": time needs dates or numbers, and this holds '
            f"{'times of day' if time.kind == 'time' else 'text'}. If these are dates, say so "
            f'with types (--types "{time.name}=date"); or else write them as 2024-03-31.'
        )


def time_range(table: Table, time: Column, runner: Runner) -> TimeRange:
    """Return the range of the times, reading only the time column."""
    return TimeRange.of(collect(batches_of(table, runner), time_sketch(time)), time)


def time_sketch(time: Column) -> Collector[Batch, TimeSketch]:
    """Return the collector of the sketch that `TimeRange.of` needs."""
    return Collector(partial(_sketch, time), partial(reduce, or_), [time], takes_empty=True)


def _sketch(time: Column, batch: Batch) -> TimeSketch:
    return TimeSketch.of(times_of(batch, time))


def stray_findings(extent: TimeRange, column: Column) -> list[Finding]:
    """Note that the rows with stray times are left out."""
    if not extent.strays:
        return []
    example = extent.latest if extent.latest > extent.last else extent.earliest
    stray, first, last = (time_in_words(t, column) for t in (example, extent.first, extent.last))
    rows = plural(extent.strays, "row")
    return [STRAY_TIMES(column=column.name, first=first, last=last, rows=rows, stray=stray)]
