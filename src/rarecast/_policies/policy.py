"""The interface of every policy. By itself it decides each row alone, by a threshold or costs."""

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
from rarecast._rows.targets import Targets
from rarecast._scan import Collector
from rarecast._tables.table import Table
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.formulas import MAX_MAGNITUDE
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

    def cost_columns(self, rule: Rule) -> tuple[Column, ...]:
        """Return the columns of a rule's costs. Arrays have none."""
        names = rule.cost_columns if self.table else ()
        return tuple(self.find(Column(name, "number")) for name in names)


class Decided(NamedTuple):
    """What a policy can say of some rows, without seeing the rest of the table."""

    action: Ints | Bools | None  # each row's, as an index or a flag; None where rows compete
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

    def within(self, whole: Any) -> Self:
        """Return the tally of some rows, with their weights read as those of the whole table."""

    def findings(self) -> list[Finding]:
        """Report the rows that could not compete as the rule asks."""

    def timeline(self, tallies: Mapping[str, Any], confidence: float) -> Timeline | None:
        """Return the figures of each period, for models that scored the same rows as this one."""


@dataclass(frozen=True)
class Policy:
    """A rule, matched to one table's columns. It pickles, to run wherever the parts are."""

    rule: Rule
    cost_columns: tuple[Column, ...] = field(default=(), kw_only=True)
    competes: ClassVar[bool] = False  # whether a row's decision depends on the other rows
    shows_ranks: ClassVar[bool] = False

    @classmethod
    def of(cls, rule: Rule, setting: Setting) -> "Policy":
        """Find the rule's columns, or refuse a table that lacks them."""
        return cls(rule, cost_columns=setting.cost_columns(rule))

    @property
    def columns(self) -> list[Column]:
        """The columns to read."""
        return list(dict.fromkeys(self.cost_columns))

    def decide(
        self, decision: Decision, frame: pl.DataFrame, probability: Floats, unscored: Bools | None
    ) -> Decided:
        """Decide on some rows. The rows that are ``unscored`` will get no decision."""
        cells, decided = self.read_costs(frame)
        return decided._replace(action=decision.act(probability, cells))

    def read_costs(self, frame: pl.DataFrame) -> tuple[Floats | None, Decided]:
        """Return the rows' cost cells, with 0 where one is unusable; and which rows those are."""
        if not self.cost_columns:
            return None, Decided(None)
        names = [column.name for column in self.cost_columns]
        cells = np.array(
            [frame[name].alias("").cast(pl.Float64, strict=False).to_numpy() for name in names]
        ).T
        is_usable = np.abs(cells) <= MAX_MAGNITUDE
        lacking = dict(zip(names, ~is_usable.T, strict=True))
        decided = Decided(None, lacking, costs=self.rule.by_column(cells))
        return np.where(is_usable, cells, 0.0), decided

    def places(self, contenders: Iterable[Contenders], allow: Allowed) -> Places:
        """Rank all the rows of a table, given in order. Only a policy that `competes` is asked."""
        raise NotImplementedError

    def tally(
        self,
        frame: pl.DataFrame,
        position: Ints,
        scored: Scored,
        others: pl.DataFrame | None = None,
        targets: Targets | None = None,
    ) -> Tally | None:
        """Tally the decisions on labelled rows. Return None if scores and costs give them.

        ``others`` are rows that would compete in use, but cannot be judged. ``targets`` say what
        the weights allow for.
        """
        if not self.rule.is_tallied:
            return None
        decided = self.decide(Decision(str(self.rule), None), frame, scored.score, None)
        assert decided.action is not None
        return RowTally.of(position, scored, decided.action > 0)

    def collector(self) -> Collector[ScoredBatch, Tally] | None:
        """Return the collector of the `tally` of a whole table."""
        if not self.rule.is_tallied:
            return None
        return Collector(self._tally_batch, _merged, self.columns, takes_empty=True)

    def _tally_batch(self, rows: ScoredBatch) -> Tally:
        others = rows.unscored.batch.frame if rows.unscored else None
        targets = rows.targets
        tally = self.tally(rows.batch.frame, targets.position, rows.scored, others, targets)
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
