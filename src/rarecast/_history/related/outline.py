"""Reading a related table's rows by key and time, with an outline that is small enough to fetch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import compress

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column, LabelColumns
from rarecast._core.hashing import hash_pairs
from rarecast._core.names.personal import personal_levels
from rarecast._core.privacy import MIN_ROWS
from rarecast._core.runner import Held, Runner
from rarecast._core.time.duration import DAY
from rarecast._core.time.span import TimeRange, TimeSketch
from rarecast._core.time.zones import clock_of
from rarecast._features.special_values import missing_codes
from rarecast._history.related.periods import at_period_ends, day_starts
from rarecast._history.rows import TIME, HeldRows, RowReader, key_of
from rarecast._history.spec import RelatedSpec
from rarecast._roles.columns import times_of
from rarecast._roles.labels import label_arrivals
from rarecast._tables.table import Batch, Part, Table

KEY = "key"  # in an outline's sample
_SAMPLED_ROWS, _SAMPLED_KEYS = 20_000, 2000
_MIN_LEVEL_SHARE = 0.002
_MIN_LEVEL_KEYS = 2 * MIN_ROWS  # a level is written in the model file, so it must not be personal


def written(column: Column) -> str:
    """Return the name, in an outline's sample, of a category's cells as they are written."""
    return f"written {column.name}"


@dataclass(frozen=True)
class Outline:
    """A summary of a table's rows. It is the same however they are divided into parts."""

    ticks: pl.DataFrame  # for each short stretch of time: its `first` and `last` time, and `rows`
    sample: pl.DataFrame  # the rows whose key and time have the least `hash`
    keys: pl.DataFrame  # the distinct keys that have the least `hash`
    rows: int
    keyless: int  # the rows with no key
    midnights: int  # the rows that have a date with no time of day
    unreadable: Counter[str]  # by column. A missing time counts.

    def __or__(self, other: "Outline") -> "Outline":
        ticks = pl.concat([self.ticks, other.ticks]).group_by("tick")
        return Outline(
            ticks.agg(pl.min("first"), pl.max("last"), pl.sum("rows")),
            _least(pl.concat([self.sample, other.sample]), _SAMPLED_ROWS),
            _least(pl.concat([self.keys, other.keys]).unique("hash"), _SAMPLED_KEYS),
            self.rows + other.rows,
            self.keyless + other.keyless,
            self.midnights + other.midnights,
            self.unreadable + other.unreadable,
        )

    @cached_property
    def times(self) -> Floats:
        """The first and the last time of each tick, in order. Every longer gap is among them."""
        return np.unique(self.ticks.select("first", "last").to_numpy())

    @cached_property
    def _sketch(self) -> TimeSketch:
        """Each tick's first time, with the rows up to and including that tick."""
        ticks = self.ticks.sort("first")
        return TimeSketch(
            ticks["first"].to_numpy(), ticks["rows"].cast(pl.Int64).cum_sum().to_numpy()
        )

    def rows_before(self, times: Floats) -> Ints:
        """Count the rows before each time, to within a tick."""
        return np.asarray(np.append(0, self._sketch.ranks)[self._sketch.times.searchsorted(times)])

    def first_usual(self, time: Column) -> float:
        """Return the first time that is no stray, such as 1970."""
        return TimeRange.of(self._sketch, time).first

    @property
    def key_count(self) -> int:
        """The number of distinct keys; an estimate from their least hashes, if they are many."""
        if self.keys.height < _SAMPLED_KEYS:
            return self.keys.height
        return round(_SAMPLED_KEYS * 2.0**64 / int(self.keys["hash"][-1]))


def _least(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    return rows.filter(_among_least(rows["hash"].to_numpy(), count)).sort(
        "hash", maintain_order=True
    )


def _among_least(hashes: np.ndarray, count: int) -> np.ndarray:
    limit = np.partition(hashes, count - 1)[count - 1] if len(hashes) > count else 2**64 - 1
    return np.asarray(hashes <= limit)


@dataclass(frozen=True)
class KeyedReader:
    """Reads the rows to score, or a related table, into frames of the same key and clock."""

    on: Column  # the key of the rows to score
    clock: Column  # their time
    cells: RowReader  # its first column is the table's own key
    tick: float
    periods: tuple[str, ...] = ()  # as in `RelatedSpec`
    sampled: tuple[float, float] = (-np.inf, np.inf)  # the times that the sample is drawn from
    until: float = np.inf  # later rows are only outlined
    keys: pl.Series | None = field(default=None, compare=False)  # so are the rows of other keys
    is_daily: bool = False  # as in `RelatedSpec`

    @classmethod
    def of_rows(cls, on: Column, time: Column, tick: float) -> "KeyedReader":
        """Return the reader of the rows that look back."""
        return cls(on, time, RowReader(time, [on]), tick)

    def of_related(self, spec: RelatedSpec, columns: Sequence[Column]) -> "KeyedReader":
        """Return the reader of the table that they look back on."""
        cells = RowReader(spec.time, [spec.key, *columns], codes=spec.codes)
        return replace(self, cells=cells, periods=spec.periods)

    def read(self, table: Table, runner: Runner) -> tuple[HeldRows, Outline]:
        """Return the rows, which stay where they were read, and their outline."""
        read = runner.hold(self._read_part, table.parts)
        frames, sizes, outlines = ([of_part[index] for of_part in read] for index in range(3))
        outline = reduce(Outline.__or__, (held.value for held in outlines))
        return HeldRows(frames, [size.value for size in sizes]), outline

    def _read_part(self, part: Part) -> tuple[pl.DataFrame, int, Outline]:
        frames, outline = [], None
        for batch in self.cells.batches(part):
            frame = self.frame(batch)
            of_batch = self._outline(frame, batch)
            outline = of_batch if outline is None else outline | of_batch
            if self.until < np.inf:
                frame = frame.filter(pl.col(TIME) < self.until)
            if self.keys is not None:
                frame = frame.filter(pl.col(key_of(self.on)).is_in(self.keys.implode()))
            frames.append(frame)
        assert outline is not None
        rows = pl.concat(frames, rechunk=True)
        return rows, rows.height, outline

    def frame(self, batch: Batch) -> pl.DataFrame:
        """Convert one batch."""
        frame = self.cells.frame(batch).rename({key_of(self.cells.columns[0]): key_of(self.on)})
        moved = self.counting_from(frame[TIME].to_numpy())
        return frame.with_columns(pl.Series(TIME, moved, nan_to_null=True))

    def counting_from(self, times: Floats) -> Floats:
        """Return the times from which rows count, on the clock of the rows that look back."""
        times = label_arrivals(times, LabelColumns(self.cells.time), self.clock)
        moved = at_period_ends(times, self.periods, self.clock)
        return day_starts(moved, self.clock) if self.is_daily else moved

    def ticks(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the `Outline.ticks` of some rows."""
        time = pl.col(TIME)
        ticks = frame.drop_nulls(TIME).group_by(tick=(time / self.tick).floor())
        return ticks.agg(first=time.min(), last=time.max(), rows=pl.len())

    def _outline(self, frame: pl.DataFrame, batch: Batch) -> Outline:
        time, key = pl.col(TIME), key_of(self.on)
        rows = frame.select(
            (time.is_between(*self.sampled) & pl.col(key).is_not_null()).fill_null(False).arg_true()
        ).to_series()
        keys, times = (frame[name].gather(rows).to_numpy() for name in (key, TIME))
        hashes = hash_pairs(keys, times.view(np.int64)).view(np.uint64)
        drawn = _among_least(hashes, _SAMPLED_ROWS)
        rows, categories = (
            rows.filter(drawn),
            (c for c in self.cells.columns if c.kind == "category"),
        )
        sample = frame[rows].with_columns(
            *(
                batch.frame[column.name].gather(rows).alias(written(column))
                for column in categories
            ),
            hash=hashes[drawn],
        )
        distinct = frame[key].drop_nulls().unique().to_numpy()
        by_hash = pl.DataFrame(
            {KEY: distinct, "hash": hash_pairs(distinct, distinct).view(np.uint64)}
        )
        return Outline(
            self.ticks(frame),
            _least(sample.rename({key: KEY}), _SAMPLED_ROWS),
            _least(by_hash, _SAMPLED_KEYS),
            frame.height,
            frame[key].null_count(),
            _midnights(batch, self.cells.time),
            Counter(batch.unreadable | {self.cells.time.name: frame[TIME].null_count()}),
        )


def _midnights(batch: Batch, time: Column) -> int:
    local = clock_of(time.zones).reading(times_of(batch, time))
    return int((local % DAY == 0).sum()) if time.kind == "date" else 0


def common_levels(sample: pl.DataFrame, column: Column, count: int) -> list[str]:
    """Return the commonest values of a category in a sample, each in its commonest spelling.

    An address or an account is left out, however many keys share it.
    """
    name = pl.col(written(column))
    levels = (
        sample.drop_nulls(key_of(column))
        .group_by(key_of(column))
        .agg(level=name.mode().min(), rows=pl.len(), keys=pl.col(KEY).n_unique())
        .filter(
            pl.col("rows") >= _MIN_LEVEL_SHARE * sample.height, pl.col("keys") >= _MIN_LEVEL_KEYS
        )
    )
    names = levels.sort("rows", "level", descending=True)["level"].to_list()
    return list(compress(names, ~personal_levels(names)))[:count] if names else []


def first_times(rows: HeldRows, on: Column, keys: pl.Series, runner: Runner) -> pl.DataFrame:
    """Return the `first` time of each of some keys that has a row."""
    by_part = runner.map(partial(_first_times, key_of(on), keys.unique()), rows.frames)
    return pl.concat(by_part).group_by(KEY).agg(pl.min("first"))


def _first_times(key: str, keys: pl.Series, rows: Held[pl.DataFrame]) -> pl.DataFrame:
    found = rows.value.select(pl.col(key).alias(KEY), TIME).filter(
        pl.col(KEY).is_in(keys.implode())
    )
    return found.group_by(KEY).agg(first=pl.min(TIME))


def share_found(keys: pl.Series, rows: HeldRows, on: Column, runner: Runner) -> float:
    """Return the share of some distinct keys that have a row."""
    return first_times(rows, on, keys, runner).height / max(len(keys), 1)


def their_key(table: Table, name: str, on: Column) -> Column:
    """Return a related table's key, whose names are matched by the rule of ours."""
    key = table.category(name)
    return structs.replace(key, cased=on.cased, zeros=on.zeros, exact=on.exact)


def codes_in(sample: pl.DataFrame, columns: Sequence[Column]) -> dict[str, tuple[float, ...]]:
    """Return the codes for a missing value, such as -999, that a sample's numbers have."""
    cells = (
        (column.name, sample[key_of(column)].to_numpy())
        for column in columns
        if column.kind == "number"
    )
    codes = {name: missing_codes(np.sort(values[np.isfinite(values)])) for name, values in cells}
    return {name: values for name, values in codes.items() if values}
