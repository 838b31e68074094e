"""The columns that a queue rule reads, and each row's period and entity from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import STRING_KINDS, Column
from rarecast._core.errors import DataError, UsageError
from rarecast._core.names.identifiers import identifier_keys
from rarecast._core.time.duration import Duration, time_in_words
from rarecast._thresholds.queue import NO_ENTITY
from rarecast._thresholds.rules import Rule

NO_PERIOD = int(np.array(np.nan).view(np.int64))  # the key of the rows that lack a period


def queue_time(rule: Rule, time: Column | None) -> Column | None:
    """Return the time column if the rule needs it, and refuse one that does not suit the rule."""
    if not isinstance(rule.per, Duration):
        return None
    if time is None:
        raise UsageError(
            f"threshold rule {rule}: per={rule.per} is a duration, and there is no time column to "
            "measure it on. Use a model that was trained with time (--time), or give per the name "
            "of a column that holds each row's period."
        )
    rule.per.check_period(f"threshold rule {rule}: per", time)
    return time


@dataclass(frozen=True)
class QueueColumns:
    """A queue rule, matched to one table's columns."""

    rule: Rule
    period: Column | None = None
    entity: Column | None = None

    @classmethod
    def of(
        cls, rule: Rule, time: Column | None, find: Callable[[str], str], read: Iterable[Column]
    ) -> "QueueColumns":
        """Find the columns. A pass reads each once, so one that is ``read`` already is shared."""
        shared = {}
        for column in read:
            try:
                shared[find(column.name)] = column
            except DataError:  # a feature that is computed, not read
                continue

        def found(column: Column, use: str) -> Column:
            try:
                name = find(column.name)
            except DataError as error:
                raise DataError(f"threshold rule {rule} needs {use}. {error}") from None
            return shared.get(name) or structs.replace(column, name=name)

        period = entity = None
        if time := queue_time(rule, time):
            period = found(time, "each row's time")
        elif isinstance(rule.per, str):
            period = found(Column(rule.per, "category"), "a duration such as 1d, or that column")
        if rule.one_per is not None:
            entity = found(Column(rule.one_per, "category"), "each row's entity")
        return cls(rule, period, entity)

    @property
    def size(self) -> int:
        """How many are flagged in each period."""
        return int(self.rule.value)

    @property
    def time(self) -> Column | None:
        """The time column, where the periods are a duration of it."""
        return self.period if isinstance(self.rule.per, Duration) else None

    @property
    def columns(self) -> list[Column]:
        """The columns to read."""
        return list(dict.fromkeys(filter(None, (self.period, self.entity))))

    def keys(self, frame: pl.DataFrame, rows: int) -> tuple[Ints, Ints]:
        """Return each row's period and entity."""
        period = self.period_keys(frame) if self.period else np.zeros(rows, np.int64)
        if self.entity is None:
            return period, np.full(rows, NO_ENTITY)
        return period, _value_keys(frame[self.entity.name], self.entity, NO_ENTITY)

    def period_keys(self, frame: pl.DataFrame) -> Ints:
        """Return each row's period. The key of a time is the bits of its float."""
        assert self.period is not None
        values = frame[self.period.name]
        if isinstance(self.rule.per, Duration):
            return _bits(self.rule.per.period_start(_floats(values), self.period))
        return _value_keys(values, self.period, NO_PERIOD)

    def period_names(self, frame: pl.DataFrame, rows: Ints) -> list[str]:
        """Return some rows' values in the column that names the periods."""
        assert self.period is not None
        values = frame[self.period.name].gather(rows)
        if self.period.kind in STRING_KINDS:
            return values.cast(pl.String).to_list()
        return [time_in_words(value, self.period) for value in _floats(values).tolist()]

    def times(self, frame: pl.DataFrame) -> Floats | None:
        """Return each row's time, where the periods are a duration."""
        return _floats(frame[self.time.name]) if self.time else None


def _floats(values: pl.Series) -> Floats:
    return values.to_physical().cast(pl.Float64).to_numpy()


def _bits(values: Floats) -> Ints:
    """Return equal keys for equal numbers: zero and NaN each have several bit patterns."""
    return np.where(np.isfinite(values), values + 0.0, np.nan).view(np.int64)


def _value_keys(values: pl.Series, column: Column, missing: int) -> Ints:
    """Return a key for each value, which is equal where history would take them for one entity."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        keys = ~_bits(_floats(values))  # inverted, or the number 0 would have the key of no entity
    else:
        keys = identifier_keys(values.cast(pl.String), column)
    return np.where(values.is_null().to_numpy(), missing, keys)
