"""Finding the numbers that are dates, as 20240401 and 202404 are."""

import re
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.runner import Runner
from rarecast._tables.parsing.dates import calendar_unit, read_date, read_dates
from rarecast._tables.parsing.epochs import are_placeholders, epoch_of
from rarecast._tables.parsing.layouts import are_counts, digits_of
from rarecast._tables.table import Part, Table

_FIRST_DAY, _LAST_DAY = 1900_01_01, 2199_12_31
_FIRST_CELLS, _MOST = 1000, 0.9  # a time column is dates if most of its first cells are
_STAMP_DIGITS = 12  # as in 202408050237
_UNIX_SECONDS = (9.5e8, 2.2e9)  # from 2000 to 2039
# Account numbers can look like Unix times too, so any other column needs a telling name, or values
# that follow the clock.
_NAMED_AS_TIME = re.compile(
    r"(?i:time|date|stamp|epoch|unix|creat|regist|sign.?up|open|join|start|since|seen|log.?in|expir"
    r"|modif|(^|[\W_])(at|on|ts|dt|utc|end)$)|[a-z](At|On|Ts)$"
)
_MIN_RAYLEIGH = 9  # numbers with no daily rhythm pass this with a chance of about exp(-9)
_DAY_SECONDS = 86_400
_MIN_DISTINCT, _CYCLES = 13, {"d": 28, "mo": 12}


def numbers_as_dates(numbers: Floats) -> Floats:
    """Return the dates that numbers spell, as times; NaN where one spells none.

    >>> numbers_as_dates(np.array([19700102, 197001, 19700132])) / 86_400e6
    array([ 1.,  0., nan])
    """
    days = np.where(numbers <= _LAST_DAY // 100, numbers.clip(0, _LAST_DAY) * 100 + 1, numbers)
    may_be = (days >= _FIRST_DAY) & (days <= _LAST_DAY) & (numbers == np.floor(numbers))
    distinct, index = np.unique(days[may_be], return_inverse=True)
    times = np.full(len(numbers), np.nan)
    times[may_be] = np.array([read_date(f"{day:.0f}", "ymd") for day in distinct], float)[index]
    return times


def with_calendar_numbers(
    table: Table,
    columns: Sequence[Column],
    time: str | None,
    kept: Collection[str],
    runner: Runner,
    target: str | None = None,
) -> list[Column]:
    """Make dates of the ``time`` column if it spells dates, and of any column that surely does.

    The columns named in ``kept`` stay numbers. One batch is read; the whole table is read only for
    a column that looks like dates in that batch.
    """
    undecided = [c for c in columns if c.kind in ("number", "category") and c.name not in kept]
    if names := _spelt_as_times(table, undecided, time, runner):
        inferred, _ = table.infer(names, dict.fromkeys(names, "date"), runner)
        by_name = dict(zip(names, inferred, strict=True))
        columns = [by_name.get(column.name, column) for column in columns]
    numbers = [column for column in columns if column.kind == "number" and column.name not in kept]
    if not numbers:
        return list(columns)
    first, dates = next(table.parts[0].batches(numbers, strict=False)).frame, {}
    for column in numbers:
        values = first[column.name].drop_nulls().head(_FIRST_CELLS).to_numpy()
        ticks = _unix_ticks(values)
        if ticks and _follows_the_clock(table, column, ticks, target, runner):
            [dates[column]], _ = table.infer([column.name], {column.name: "date"}, runner)
        if not len(values) or np.isfinite(numbers_as_dates(values)).mean() < _MOST:
            continue
        unit = calendar_unit(values) or "d"
        if column.name == time or _is_unmistakable(table, column, _CYCLES[unit], runner):
            dates[column] = Column(column.name, "date", missing=column.missing, zones=(), unit=unit)
    return [dates.get(column, column) for column in columns]


def _spelt_as_times(
    table: Table, columns: Sequence[Column], time: str | None, runner: Runner
) -> list[str]:
    """Name the columns of Unix times, and ``time`` if it holds dates like codes, as 123024 is."""
    columns = [c for c in columns if c.name == time or _NAMED_AS_TIME.search(c.name)]
    if not columns:
        return []
    as_text = [Column(column.name, "category") for column in columns]
    first = next(table.parts[0].batches(as_text, strict=False)).frame

    def holds_times(column: Column) -> bool:
        cells = first[column.name].alias("").drop_nulls().head(_FIRST_CELLS)
        numbers = cells.cast(pl.Float64, strict=False)
        if _unix_ticks(numbers.to_numpy()):
            return True
        if column.name != time:
            return False
        if digits_of(numbers.drop_nulls().unique().to_list()):
            as_number = Column(column.name, "number", missing=column.missing)
            digits = digits_of(_all_distinct(table, as_number, runner).tolist())
            if digits and not are_counts(digits):
                return True
        if column.kind == "number":  # numbers with no time of day are left to `numbers_as_dates`
            cells = cells.set(cells.str.len_bytes() < _STAMP_DIGITS, None)
        return read_dates(cells, ("ymd",))["ymd"].count() > _MOST * len(cells)

    return [column.name for column in columns if holds_times(column)]


def _unix_ticks(numbers: Floats) -> float | None:
    """Return the ticks in a second, if most numbers count from 1970 to a time in this century."""
    low, high = _UNIX_SECONDS
    for ticks in (1e0, 1e3, 1e6, 1e9):
        given = numbers[~are_placeholders(numbers, ticks * _DAY_SECONDS)]
        times = np.sum((low * ticks <= given) & (given < high * ticks))
        if times > max(_MOST * len(given), (1 - _MOST) * len(numbers)):
            return ticks if epoch_of(given[np.isfinite(given)].tolist()) else None
    return None


def _follows_the_clock(
    table: Table, column: Column, ticks: float, target: str | None, runner: Runner
) -> bool:
    """Say whether numbers, as Unix times, are whole minutes or have a daily rhythm.

    Where the traffic is even, the events alone may have one.
    """
    seconds, (low, high) = _seconds(_all_distinct(table, column, runner), ticks), _UNIX_SECONDS
    if not ((low <= seconds) & (seconds < high)).all() or len(seconds) < _MIN_DISTINCT:
        return False
    if not (seconds % 60).any() or _has_rhythm(seconds):
        return True
    if target is None:
        return False
    rows = pl.concat(runner.map(partial(_labelled, column, target), table.parts))
    by_label = sorted(rows.partition_by(target), key=len)[-2:]
    return any(_has_rhythm(_seconds(each[column.name].to_numpy(), ticks)) for each in by_label)


def _seconds(counts: Floats, ticks: float) -> Floats:
    """Return the distinct times in order, less the placeholders."""
    return np.unique(counts[~are_placeholders(counts, ticks * _DAY_SECONDS)] / ticks)


def _labelled(column: Column, target: str, part: Part) -> pl.DataFrame:
    batches = part.batches([column, Column(target, "category")], strict=False)
    return pl.concat(batch.frame.drop_nulls() for batch in batches)


def _has_rhythm(seconds: Floats) -> bool:
    """Say whether times favour the same hours day after day.

    This is Rayleigh's test with one vote for each day, so a block of ids counts only once.
    """
    if not len(seconds):
        return False
    days, clock = np.divmod(seconds, _DAY_SECONDS)
    starts = np.unique(days, return_index=True)[1]
    sums = np.add.reduceat(np.exp(2j * np.pi * clock / _DAY_SECONDS), starts)
    votes = sums / np.abs(sums).clip(1)
    return bool(abs(votes.sum()) ** 2 > _MIN_RAYLEIGH * len(votes))


def _is_unmistakable(table: Table, column: Column, cycle: int, runner: Runner) -> bool:
    """Say whether all values are dates, and run through a year or a month as codes rarely do."""
    values = _all_distinct(table, column, runner)
    runs_through = len(values) >= _MIN_DISTINCT and (values % 100).max() >= cycle
    return bool(runs_through and np.isfinite(numbers_as_dates(values)).all())


def _all_distinct(table: Table, column: Column, runner: Runner) -> Floats:
    return np.unique(np.concatenate(list(runner.map(partial(_distinct, column), table.parts))))


def _distinct(column: Column, part: Part) -> Floats:
    batches = part.batches([column], strict=False)
    return np.concatenate([b.frame.to_series().drop_nulls().unique().to_numpy() for b in batches])
