"""The interface of every policy. By itself it is a threshold on each row's probability."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner, Threads
from rarecast._core.time.duration import Duration
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import Timeline
from rarecast._findings.refusals import Allowed
from rarecast._metrics.scores import Scored
from rarecast._policies.order import Candidates, Contenders
from rarecast._policies.places import Places
from rarecast._policies.row_tally import RowTally
from rarecast._roles.periods import PeriodSpan
from rarecast._rows.bound import ScoredBatch
from rarecast._scan import Collector
from rarecast._tables.table import Table
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.rules import Rule


@dataclass(frozen=True)
class Setting:
    """Where a rule is to be applied."""

    table: Table | None = None  # None for arrays, which have no columns
    read: Sequence[Column] = ()  # the columns that the pass reads in any case
    time: Column | None = None
    names: Sequence[Column] = ()  # the columns whose names training has seen: see `settle_names`
    runner: Runner = field(default_factory=Threads)

    def find(self, column: Column) -> Column:
        """Return a column under the table's name for it. A pass reads each column only once."""
        assert self.table is not None
        table, name = self.table, self.table.find(column.name)
        shared = [c for c in self.read if table.has(c.name) and table.find(c.name) == name]
        return shared[-1] if shared else structs.replace(column, name=name)


class Decided(NamedTuple):
    """What a policy can say of some rows, without seeing the rest of the table."""

    flagged: Bools | None  # None where rows compete
    lacking: Mapping[str, Bools] = {}  # for each column, the rows that lack a value that it needs
    contenders: Contenders | None = None
    costs: Mapping[str, Floats] = {}  # keyed by the rule's name for each cost column


class Tally(Protocol):
    """A policy's decisions on labelled rows, in a form that merges across batches."""

    @classmethod
    def merge(cls, parts: Sequence[Any]) -> Self:
        """Join the tallies of separate rows."""

    @property
    def flagged(self) -> Candidates:
        """The rows that are flagged."""

    @property
    def cases(self) -> tuple[Candidates, Scored]:
        """The cases that are flagged or are events, with a score of 1 where they are flagged."""

    def flags(self, positions: Ints | None = None) -> Flags:
        """Return the decisions. Segments need the ``positions`` of all the rows, in order."""

    def findings(self) -> list[Finding]:
        """Report the rows that could not compete as the rule asks."""

    def timeline(self, tallies: Mapping[str, Any], confidence: float) -> Timeline | None:
        """Return the figures of each period, for models that scored the same rows as this one."""


@dataclass(frozen=True)
class Policy:
    """A rule, matched to one table's columns. It pickles, to run wherever the parts are."""

    rule: Rule
    competes: ClassVar[bool] = False  # whether a row's decision depends on the other rows
    shows_ranks: ClassVar[bool] = False

    @classmethod
    def of(cls, rule: Rule, setting: Setting) -> "Policy":
        """Find the rule's columns, or refuse a table that lacks them."""
        return cls(rule)

    @property
    def columns(self) -> list[Column]:
        """The columns to read."""
        return []

    def decide(
        self, decision: Decision, frame: pl.DataFrame, probability: Floats, unscored: Bools | None
    ) -> Decided:
        """Decide on some rows. The rows that are ``unscored`` will get no decision."""
        return Decided(decision.flag(probability))

    def places(self, contenders: Iterable[Contenders], allow: Allowed) -> Places:
        """Rank all the rows of a table, given in order. Only a policy that `competes` is asked."""
        raise NotImplementedError

    def tally(
        self,
        frame: pl.DataFrame,
        position: Ints,
        scored: Scored,
        others: pl.DataFrame | None = None,
    ) -> Tally | None:
        """Tally the decisions on labelled rows. Return None if scores and costs give them.

        ``others`` are rows that would compete in use, but cannot be judged.
        """
        if not self.rule.is_tallied:
            return None
        decided = self.decide(Decision(str(self.rule), None), frame, scored.score, None)
        assert decided.flagged is not None
        return RowTally.of(position, scored, decided.flagged)

    def collector(self) -> Collector[ScoredBatch, Tally] | None:
        """Return the collector of the `tally` of a whole table."""
        if not self.rule.is_tallied:
            return None
        return Collector(self._tally_batch, _merged, self.columns, takes_empty=True)

    def _tally_batch(self, rows: ScoredBatch) -> Tally:
        others = rows.unscored.batch.frame if rows.unscored else None
        tally = self.tally(rows.batch.frame, rows.targets.position, rows.scored, others)
        assert tally is not None
        return tally

    def for_records(self, frame: pl.DataFrame, names: Sequence[Column]) -> "Policy":
        """Return the policy for a request's records, which are all that is known of their table."""
        return self

    def in_periods(self, every: Duration) -> Rule:
        """Return the rule that has the effect of applying this one to each period by itself."""
        return self.rule

    def suits_periods(self, spans: Sequence[PeriodSpan], time: Column) -> bool:
        """Say whether each period can be decided without the rows of the others."""
        return True

    def check_periods(self, every: Duration, spans: Sequence[PeriodSpan], time: Column) -> None:
        """Refuse periods that do not suit the rule."""


def _merged(parts: Sequence[Tally]) -> Tally:
    return parts[0].merge(parts)


@dataclass(frozen=True)
class RowCosts(Policy):
    """Flags a row if that has the lower expected cost, where a cost comes from a column."""

    sources: Mapping[str, Column]  # keyed by the rule's name for each cost column

    @classmethod
    def of(cls, rule: Rule, setting: Setting) -> Policy:
        """Find the columns of costs. Arrays bring their costs with them."""
        names = rule.cost_columns if setting.table else ()
        return cls(rule, {name: setting.find(Column(name, "number")) for name in names})

    @property
    def columns(self) -> list[Column]:
        """The columns of costs."""
        return list(self.sources.values())

    def decide(
        self, decision: Decision, frame: pl.DataFrame, probability: Floats, unscored: Bools | None
    ) -> Decided:
        """Decide on the rows whose costs are zero or more."""
        costs, usable, lacking = {}, dict[float | str, Floats](), {}
        for name, column in self.sources.items():
            cost = frame[column.name].alias("").cast(pl.Float64, strict=False).to_numpy()
            lacking[column.name] = ~(np.isfinite(cost) & (cost >= 0))
            costs[name], usable[name] = cost, np.where(lacking[column.name], 0.0, cost)
        flagged = decision.flag(probability, *map(usable.get, self.rule.costs or ()))
        return Decided(flagged, lacking, costs=costs)
