"""The policy of a queue: its columns, and how it ranks rows and is measured."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import STRING_KINDS, Column
from rarecast._core.errors import DataError, UsageError
from rarecast._core.names.identifiers import identifier_keys
from rarecast._core.runner import Runner, Threads
from rarecast._core.text import plural, text_key
from rarecast._core.time.duration import Duration, time_in_words
from rarecast._findings.refusals import Allowed, enforce
from rarecast._findings.rules import QUEUE_HAS_ROOM_FOR_ALL
from rarecast._metrics.scores import Scored
from rarecast._policies.order import (
    CANDIDATE,
    NO_ENTITY,
    NO_PERIOD,
    Contenders,
    candidates,
    leading,
)
from rarecast._policies.places import NO_RIVALS, PARTIAL, Places, ThinEdges
from rarecast._policies.policy import Decided, Policy, Setting, Tally
from rarecast._policies.ranks import queue_ranks
from rarecast._policies.tally import QueueTally
from rarecast._roles.names import settle_names
from rarecast._roles.periods import PeriodSpan
from rarecast._rows.targets import Targets
from rarecast._tables.table import Table, open_table
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.rules import Rule


@dataclass(frozen=True)
class Queue(Policy):
    """Flags a fixed number of each period's rows or entities: those of highest `priority`."""

    period: Column | None = None
    entity: Column | None = None
    competes: ClassVar[bool] = True
    shows_ranks: ClassVar[bool] = True

    @classmethod
    def of(cls, rule: Rule, setting: Setting) -> Policy:
        """Find the columns of the periods and the entities, and settle how their names match."""
        if setting.table is None:
            if rule.per or rule.one_per:
                raise UsageError(
                    f"threshold rule {rule}: arrays have no columns to take per or one_per from. "
                    "Give top alone, or evaluate a table with `rarecast evaluate` or "
                    "Model.evaluate."
                )
            return cls(rule)

        def found(column: Column, use: str) -> Column:
            try:
                return setting.find(column)
            except DataError as error:
                raise DataError(f"threshold rule {rule} needs {use}. {error}") from None

        period = entity = None
        if time := rule.measured_on(setting.time):
            period = found(time, "each row's time")
        elif isinstance(rule.per, str):
            period = found(Column(rule.per, "category"), "a duration such as 1d, or that column")
        if rule.one_per is not None:
            entity = found(Column(rule.one_per, "category"), "each row's entity")
        queue = cls(rule, period, entity, cost_columns=setting.cost_columns(rule))
        return queue._settled(setting.table, setting.names, setting.runner)

    def for_records(self, frame: pl.DataFrame, names: Sequence[Column]) -> Policy:
        """Settle how names match from these records, in the columns that training did not see."""
        if not self._unsettled(names):
            return self
        return self._settled(open_table(frame), names, Threads())

    def _unsettled(self, known: Sequence[Column]) -> list[Column]:
        """Return the columns of names that training did not see, as after a retuning."""
        seen = {text_key(column.name) for column in known}
        return [c for c in self.columns if c.kind == "category" and text_key(c.name) not in seen]

    def _settled(self, table: Table, known: Sequence[Column], runner: Runner) -> "Queue":
        """Match names as the ``known`` columns of training do, or else as the table shows."""
        if new := self._unsettled(known):
            known = [*known, *settle_names(table, new, runner)[0]]
        by_name = {text_key(column.name): column for column in known}

        def settled(column: Column | None) -> Column | None:
            if column is None or not (match := by_name.get(text_key(column.name))):
                return column
            return structs.replace(column, cased=match.cased, zeros=match.zeros)

        return replace(self, period=settled(self.period), entity=settled(self.entity))

    @property
    def size(self) -> int:
        """How many rows, or entities, are flagged in each period."""
        return int(self.rule.value)

    @property
    def time(self) -> Column | None:
        """The time column, where the periods are a duration of it."""
        return self.period if isinstance(self.rule.per, Duration) else None

    @property
    def columns(self) -> list[Column]:
        """The columns to read."""
        return list(dict.fromkeys(filter(None, (self.period, self.entity, *self.cost_columns))))

    def priority(self, probability: Floats, cost_cells: Floats | None) -> Floats:
        """Return what the rows are ranked by: their expected saving, or else their risk."""
        costs = self.rule.costs
        return costs.expected_saving(probability, cost_cells) if costs else probability

    def decide(
        self, decision: Decision, frame: pl.DataFrame, probability: Floats, unscored: Bools | None
    ) -> Decided:
        """Enter the rows for the queue of their period."""
        count = len(probability)
        period, entity = self.keys(frame, count)
        cells, decided = self.read_costs(frame)
        lacking = {self.period.name: period == NO_PERIOD} if self.period else {}
        rows = candidates(np.arange(count), period, entity, self.priority(probability, cells))
        for cannot_compete in (unscored, *decided.lacking.values()):
            if cannot_compete is not None:
                rows["period"][cannot_compete] = NO_PERIOD
        lacking |= decided.lacking
        return decided._replace(lacking=lacking, contenders=Contenders(count, rows))

    def places(self, contenders: Iterable[Contenders], allow: Allowed) -> Places:
        """Rank a table's rows. Refuse so few that all would be flagged, for lack of rivals."""
        batches, edges = (entered.candidates for entered in contenders), ThinEdges(self.size)
        time = None if PARTIAL in allow else self.time
        ranks = queue_ranks(edges.watch(batches) if time else batches)
        if time:
            ranks[edges.positions(time)] = NO_RIVALS
        if 0 < len(ranks) <= self.size:
            enforce([QUEUE_HAS_ROOM_FOR_ALL(rows=plural(len(ranks), "row"), rule=self.rule)], allow)
        return Places(ranks, self.size)

    def tally(
        self,
        frame: pl.DataFrame,
        position: Ints,
        scored: Scored,
        others: pl.DataFrame | None = None,
        targets: Targets | None = None,
    ) -> Tally:
        """Keep each period's leading rows and its events."""
        return QueueTally.of(
            self, frame, position, scored, others if self.period else None, targets
        )

    def in_periods(self, every: Duration) -> Rule:
        """Give each period a queue of its own, if the rule has no shorter periods."""
        return replace(self.rule, per=self.rule.per or every)

    def suits_periods(self, spans: Sequence[PeriodSpan], time: Column) -> bool:
        """Say whether each period starts and ends where a queue does."""
        if not isinstance(per := self.rule.per, Duration) or not per.length:
            return True
        edges = np.array([(span.start, span.end) for span in spans]).ravel()
        return bool((per.period_start(edges, time) == edges).all())

    def check_periods(self, every: Duration, spans: Sequence[PeriodSpan], time: Column) -> None:
        """Refuse a queue that the periods would cut in two, since each half would be filled."""
        if self.rule.per != every and not self.suits_periods(spans, time):
            raise UsageError(
                f"threshold rule {self.rule}: periods of every={every} do not hold whole queues of "
                f"per={self.rule.per}. Give every (--every) a multiple of per."
            )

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


@dataclass(frozen=True)
class Top(Queue):
    """The queue of ``top=K`` in scoring. It gives no ranks, and so need keep only its leaders."""

    shows_ranks: ClassVar[bool] = False

    def decide(
        self, decision: Decision, frame: pl.DataFrame, probability: Floats, unscored: Bools | None
    ) -> Decided:
        """Enter only the leading rows."""
        entered = super().decide(decision, frame, probability, unscored).contenders
        assert entered is not None
        rows = entered.candidates if unscored is None else entered.candidates[~unscored]
        return Decided(None, contenders=Contenders(entered.rows, leading(rows, self.size)))

    def places(self, contenders: Iterable[Contenders], allow: Allowed) -> Places:
        """Give every leader of the table the first place."""
        held, count, start = [np.empty(0, CANDIDATE)], 0, 0
        for rows, leaders in contenders:
            held.append(leaders.copy())
            held[-1]["position"] += start
            count, start = count + len(leaders), start + rows
            if count > 2 * self.size:
                held, count = [leading(np.concatenate(held), self.size)], self.size
        ranks = np.zeros(start, np.int8)
        ranks[leading(np.concatenate(held), self.size)["position"]] = 1
        return Places(ranks, 1)


def _floats(values: pl.Series) -> Floats:
    return values.to_physical().cast(pl.Float64).to_numpy()


def _bits(values: Floats) -> Ints:
    """Return equal keys for equal numbers: zero and NaN each have several bit patterns."""
    return np.where(np.isfinite(values), values + 0.0, np.nan).view(np.int64)


def _value_keys(values: pl.Series, column: Column, missing: int) -> Ints:
    """Return a key for each value. Keys are equal where history would see one entity."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        keys = ~_bits(_floats(values))  # inverted, or the number 0 would have the key of no entity
    else:
        keys = identifier_keys(values.cast(pl.String), column)
    return np.where(values.is_null().to_numpy(), missing, keys)
