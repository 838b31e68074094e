"""Measuring a queue on labelled rows, from a tally that merges across batches and parts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.names.personal import personal_levels
from rarecast._core.text import plural
from rarecast._core.time.duration import Duration
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import Period, Timeline
from rarecast._findings.rules import QUEUE_ENTITY_MISSING, QUEUE_PERIOD_MISSING
from rarecast._metrics.scores import Scored
from rarecast._policies.order import (
    NO_ENTITY,
    NO_PERIOD,
    WEIGHTED,
    Candidates,
    candidates,
    entity_or_row,
    queued,
    ranked,
    riskiest_by_entity,
    run_starts,
)
from rarecast._policies.sampled import SMALL_QUEUE, Leaders, Rivals, flagged_rows
from rarecast._rows.targets import Targets

if TYPE_CHECKING:
    from rarecast._policies.queue import Queue

MAX_PERIODS = 400  # the most that a report lists
_NEARLY_WHOLE = 0.85  # a share of a usual period's rows, and of the time that they span
# The rows count as a sample if a non-event's mean weight is at least this many times an event's.
_SAMPLED = 1.2
_SAMPLED_DEPTH = 4
_PERIOD_METRICS = ("tp", "fp", "fn", "precision", "recall")


@dataclass(frozen=True)
class QueueTally:
    """What a queue's figures need: each period's leading rows and its events, but no other row.

    A period of which only a share is judged gets that share of the places. With a full queue, it
    would have a lower precision and a higher recall than a whole period.
    """

    queue: "Queue"
    leaders: Candidates  # the rows that a full queue would flag; with weights, some more
    events: Candidates  # with one_per, each entity's riskiest event in each period
    periods: Ints  # sorted
    totals: Floats  # for each period: its rows, its events, and the weight of its non-events
    spans: Floats  # for each period: its first and last time, or zeros where there is no time
    # The names of the periods that a column names; None if they are too many.
    names: dict[int, str] | None
    no_entity: int
    has_weights: bool
    has_groups: bool
    # Sorted: the periods of the rows that were kept out of the queue, such as training rows.
    other_periods: Ints
    other_rows: Floats  # one column: the number of kept-out rows in each of `other_periods`
    whole: "QueueTally | None" = None  # of the table, if these are only some of its rows
    may_be_sampled: bool = True  # not if the weights only allow for censoring

    @classmethod
    def of(
        cls,
        queue: "Queue",
        frame: pl.DataFrame,
        position: Ints,
        scored: Scored,
        others: pl.DataFrame | None = None,
        targets: Targets | None = None,
    ) -> "QueueTally":
        """Tally one batch, given its rows' places in the table and their probabilities.

        ``others`` are rows that would compete in use, but cannot be judged.
        """
        other = np.empty(0, np.int64) if others is None else queue.period_keys(others)
        period, entity = queue.keys(frame, len(position))
        priority = queue.priority(scored.score, scored.cost_cells)
        rows = candidates(position, period, entity, priority, WEIGHTED)
        rows["probability"] = scored.score
        if costs := queue.rule.costs:
            columns = costs.by_column(scored.cost_cells)
            rows["cost_fp"], rows["cost_fn"] = (cost.of(columns) for cost in costs.errors)
        rows["weight"] = weight = scored.weights
        rows["reported"] = 1.0 if targets is None or targets.reported is None else targets.reported
        may_be_sampled = True
        if targets is not None and targets.censoring is not None:
            rows["reported"] = 1 / np.where(targets.censoring > 0, targets.censoring, 1)
            may_be_sampled = targets.weight is not None
        rows["group"] = entity_or_row(rows) if scored.group is None else scored.group
        counted = np.column_stack([np.ones(len(rows)), scored.event, weight * ~scored.event])
        periods, first = np.unique(period, return_index=True)
        names, times = None, queue.times(frame)
        times = np.zeros(len(rows)) if times is None else np.nan_to_num(times)
        if isinstance(queue.rule.per, str) and len(periods) <= MAX_PERIODS:
            known = periods != NO_PERIOD
            texts = queue.period_names(frame, first[known])
            names = dict(zip(periods[known].tolist(), texts, strict=True))
        return cls(
            queue,
            queued(rows, _depth(queue, scored.weight is not None)),
            riskiest_by_entity(rows[scored.event]),
            *_summed(period, counted),
            _spans(periods, period, times, times),
            names,
            int((entity == NO_ENTITY).sum()),
            scored.weight is not None,
            scored.group is not None or queue.entity is not None,
            *_summed(other, np.ones((len(other), 1))),
            may_be_sampled=may_be_sampled,
        )

    @classmethod
    def merge(cls, parts: Sequence["QueueTally"]) -> "QueueTally":
        """Join the tallies of separate rows, in any order."""
        period = np.concatenate([part.periods for part in parts])
        periods, totals = _summed(period, np.concatenate([part.totals for part in parts]))
        other_periods, other_rows = _summed(
            np.concatenate([part.other_periods for part in parts]),
            np.concatenate([part.other_rows for part in parts]),
        )
        names, depth = None, _depth(parts[0].queue, parts[0].has_weights)
        if len(periods) <= MAX_PERIODS:
            names = {k: name for part in parts[::-1] for k, name in (part.names or {}).items()}
        return replace(
            parts[0],
            leaders=queued(np.concatenate([part.leaders for part in parts]), depth),
            events=riskiest_by_entity(np.concatenate([part.events for part in parts])),
            periods=periods,
            totals=totals,
            spans=_spans(periods, period, *np.concatenate([part.spans for part in parts]).T),
            names=names,
            no_entity=sum(part.no_entity for part in parts),
            other_periods=other_periods,
            other_rows=other_rows,
        )

    @property
    def rows(self) -> int:
        """The number of rows that competed."""
        return int(self.totals[:, 0].sum())

    @cached_property
    def shares(self) -> Floats:
        """The share of each period's rows that are judged. Rows with no period have no queue."""
        rows, is_known = self.totals[:, 0], self.periods != NO_PERIOD
        whole = rows.copy()
        whole[np.isin(self.periods, self.other_periods)] += self.other_rows[
            np.isin(self.other_periods, self.periods), 0
        ]
        # The table itself, or a label delay, may cut the first and the last period short.
        in_order = np.flatnonzero(is_known)[np.argsort(self.spans[is_known, 0])]
        if len(inner := in_order[1:-1]):
            length, usual = np.diff(self.spans)[:, 0], np.median(whole[inner])
            for edge in in_order[[0, -1]]:
                is_short = length[edge] < _NEARLY_WHOLE * np.median(length[inner])
                if is_short and whole[edge] < _NEARLY_WHOLE * usual:
                    whole[edge] = usual
        return np.asarray(is_known * rows / whole)

    @cached_property
    def flagged(self) -> Candidates:
        """The rows that get a place. Fractions of a place are carried to the next period."""
        places = np.diff(np.floor(np.cumsum(self.shares * self.queue.size) + 0.5), prepend=0)
        whole = self.whole or self
        if (unit := whole.unsampled_weight) is None:
            rows, rank = ranked(self.leaders)
            return rows.compress(rank <= places[self.periods.searchsorted(rows["period"])])
        leaders = self._as_sample(unit)
        places = places[self.periods.searchsorted(leaders.rows["period"])]
        return leaders.rows.compress(flagged_rows(leaders, places, whole.rivals, whole is not self))

    def _as_sample(self, unit: float) -> Leaders:
        """Return the leaders, of which each takes a place for each row that it stands for."""
        rows, rank = ranked(self.leaders)
        is_event = np.isin(rows["position"], self.events["position"])
        taken = np.where(is_event, 1 / rows["reported"], rows["weight"] / unit)
        count, events, weight = self.totals[self.periods.searchsorted(rows["period"])].T
        absent = (weight / unit - (count - events)).clip(0)
        return Leaders(rows, rank, taken, (taken - 1).clip(0) * ~is_event, count + absent, absent)

    @cached_property
    def rivals(self) -> Rivals | None:
        """What the periods show together, if the queue is too small for a sample of each."""
        if (unit := self.unsampled_weight) is None:
            return None
        count, events, weight = self.totals.sum(axis=0)
        leaders = self._as_sample(unit)
        heaviest = leaders.absent.max(initial=weight / unit / (count - events) - 1)
        is_small = self.shares.max() * self.queue.size < SMALL_QUEUE * heaviest
        if not is_small or len(self.periods) == 1:
            return None
        return Rivals.of(leaders, self.queue.size, _depth(self.queue, has_weights=True))

    @cached_property
    def unsampled_weight(self) -> float | None:
        """The weight of a row that stands for itself alone; None unless non-events were sampled.

        If the events share one weight, any heavier non-event was sampled, however few such are.
        """
        rows, events, weight = self.totals.sum(axis=0)
        if not (self.has_weights and self.may_be_sampled and 0 < events < rows):
            return None
        of_events, of_others = (
            self.events["weight"] * self.events["reported"],
            weight / (rows - events),
        )
        unit = float(of_events.mean())
        if events > 1 and np.allclose(of_events, unit, atol=0):
            is_event = np.isin(self.leaders["position"], self.events["position"])
            of_others = self.leaders["weight"][~is_event].max(initial=of_others)
        return unit if of_others >= _SAMPLED * unit else None

    def within(self, whole: "QueueTally") -> "QueueTally":
        """Return this tally, with its weights read as those of the whole table."""
        return replace(self, whole=whole)

    def flags(self, positions: Ints | None = None) -> Flags:
        """Return the decisions. Segments and money need all the rows' ``positions``, in order."""
        rows, cases = self.cases
        omitted = None
        if self.queue.entity is None:
            passed = self.totals[:, 2].sum() - cases.weights[~cases.event].sum()
            omitted = float(passed) if self.rows > len(rows) else 0.0
        if positions is None:
            return Flags(cases, omitted)
        action = np.zeros(len(positions), np.int64)
        action[positions.searchsorted(self.flagged["position"])] = 1
        return Flags(cases, omitted, positions.searchsorted(rows["position"]), action=action)

    def findings(self) -> list[Finding]:
        """Report the rows that lack a period or an entity."""
        period, entity, findings = self.queue.period, self.queue.entity, []
        if period and (rows := int(self.totals[self.periods == NO_PERIOD, 0].sum())):
            findings.append(QUEUE_PERIOD_MISSING(period=period.name, rows=plural(rows, "row")))
        if entity and self.no_entity:
            findings.append(
                QUEUE_ENTITY_MISSING(entity=entity.name, rows=plural(self.no_entity, "row"))
            )
        return findings

    def timeline(self, tallies: Mapping[str, "QueueTally"], confidence: float) -> Timeline | None:
        """Return the precision and recall of each period, for models that scored the same rows."""
        column, per = self.queue.period, self.queue.rule.per
        if column is None:
            return None
        periods = []
        for key, start in _listed_periods(self):
            index = self.periods.searchsorted(key)
            rows, events, _ = self.totals[index]
            estimates = tuple(
                estimate
                for model, tally in tallies.items()
                for estimate in tally.in_period(key).estimates(_PERIOD_METRICS, confidence, model)
            )
            is_partial = bool(0 < self.shares[index] < 1)
            periods.append(Period(start, int(rows), int(events), estimates, partial=is_partial))
        if isinstance(per, Duration):
            return Timeline(column, str(per), tuple(periods), len(self.periods))
        return Timeline(Column(column.name, "category"), None, tuple(periods), len(self.periods))

    def in_period(self, key: int) -> Flags:
        """Return the decisions of one period."""
        rows, cases = self.cases
        first, end = (rows["period"].searchsorted(key, side) for side in ("left", "right"))
        return Flags(cases.take(np.arange(first, end)), None)

    @cached_property
    def cases(self) -> tuple[Candidates, Scored]:
        """The cases that are flagged or are events, by period. An event stands for its entity."""
        rows = np.concatenate([self.events, self.flagged])
        is_event, entity = np.arange(len(rows)) < len(self.events), entity_or_row(rows)
        order = np.lexsort((entity, rows["period"]))  # stable, so the event comes first
        first = np.flatnonzero(run_starts(rows["period"][order], entity[order]))
        is_both = np.diff(first, append=len(rows)) == 2
        rows, is_event = rows[order[first]], is_event[order[first]]
        return rows, Scored(
            (is_both | ~is_event).astype(np.float64),
            is_event,
            rows["weight"] if self.has_weights else None,
            group=rows["group"] if self.has_groups else None,
        )


def _depth(queue: "Queue", has_weights: bool) -> int:
    """Return how many leaders to keep. A sample's events may fill the places, but not keep them."""
    return queue.size * (_SAMPLED_DEPTH if has_weights else 1)


def _summed(period: Ints, values: Floats) -> tuple[Ints, Floats]:
    periods, index = np.unique(period, return_inverse=True)
    return periods, np.column_stack([np.bincount(index, c, len(periods)) for c in values.T])


def _spans(periods: Ints, period: Ints, first: Floats, last: Floats) -> Floats:
    """Return the earliest and the latest time in each of the sorted ``periods``."""
    spans, index = np.full((2, len(periods)), [[np.inf], [-np.inf]]), periods.searchsorted(period)
    np.minimum.at(spans[0], index, first)
    np.maximum.at(spans[1], index, last)
    return spans.T


def _listed_periods(tally: QueueTally) -> list[tuple[int, float | str | None]]:
    """Return keys and starts in order: the latest times, or a column's values if they are few."""
    known = tally.periods[tally.periods != NO_PERIOD]
    missing = [(NO_PERIOD, None)] if len(known) < len(tally.periods) else []
    if isinstance(tally.queue.rule.per, Duration):
        starts = np.sort(known.view(np.float64))[-MAX_PERIODS:]
        return [*zip(starts.view(np.int64).tolist(), starts.tolist(), strict=True), *missing]
    if tally.names is None or personal_levels([*tally.names.values()]).any():
        return []
    named = sorted(tally.names.items(), key=lambda item: item[1])
    with suppress(ValueError):
        named = sorted(named, key=lambda item: float(item[1]))
    return [*named, *missing]
