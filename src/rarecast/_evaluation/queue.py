"""Measuring a queue on labelled rows, from a tally that merges across batches and parts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.duration import Duration
from rarecast._core.finding import Finding
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import Period, Timeline
from rarecast._metrics.scores import Scored
from rarecast._thresholds.queue import (
    CANDIDATE,
    NO_ENTITY,
    Candidates,
    candidates,
    entity_or_row,
    queued,
    riskiest_by_entity,
    run_starts,
)
from rarecast._thresholds.queue_columns import NO_PERIOD, QueueColumns

MAX_PERIODS = 400  # that a report lists
_NEARLY_WHOLE = 0.85
_PERIOD_METRICS = ("tp", "fp", "fn", "precision", "recall")
_LABELLED = np.dtype([*CANDIDATE.descr, ("weight", "f8"), ("group", "i8")])


@dataclass(frozen=True)
class QueueTally:
    """What a queue's figures need: each period's flagged rows and its events, but no other row."""

    queue: QueueColumns
    flagged: Candidates
    events: Candidates  # with one_per, each entity's riskiest event in each period
    periods: Ints  # sorted
    totals: Floats  # for each period: its rows, its events, and the weight of its non-events
    names: dict[int, str] | None  # of the periods that a column names; None if they are too many
    no_entity: int
    has_weights: bool
    has_groups: bool
    other_periods: Ints  # sorted; of the rows that were kept out of the queue, as training rows are
    other_rows: Floats  # one column: the number of those in each

    @classmethod
    def of(
        cls,
        queue: QueueColumns,
        frame: pl.DataFrame,
        position: Ints,
        scored: Scored,
        others: pl.DataFrame | None = None,
    ) -> "QueueTally":
        """Tally one batch, given its rows' places in the table and their probabilities.

        ``others`` are rows that would compete in use, but cannot be judged.
        """
        other = np.empty(0, np.int64) if others is None else queue.period_keys(others)
        period, entity = queue.keys(frame, len(position))
        rows = candidates(position, period, entity, scored.score, _LABELLED)
        rows["weight"] = weight = scored.weights
        rows["group"] = entity_or_row(rows) if scored.group is None else scored.group
        counted = np.column_stack([np.ones(len(rows)), scored.event, weight * ~scored.event])
        periods, first = np.unique(period, return_index=True)
        names = None
        if isinstance(queue.rule.per, str) and len(periods) <= MAX_PERIODS:
            known = periods != NO_PERIOD
            texts = queue.period_names(frame, first[known])
            names = dict(zip(periods[known].tolist(), texts, strict=True))
        return cls(
            queue,
            queued(rows, queue.size),
            riskiest_by_entity(rows[scored.event]),
            *_summed(period, counted),
            names,
            int((entity == NO_ENTITY).sum()),
            scored.weight is not None,
            scored.group is not None or queue.entity is not None,
            *_summed(other, np.ones((len(other), 1))),
        )

    @classmethod
    def merge(cls, parts: Sequence["QueueTally"]) -> "QueueTally":
        """Join the tallies of separate rows, in any order."""
        periods, totals = _summed(
            np.concatenate([part.periods for part in parts]),
            np.concatenate([part.totals for part in parts]),
        )
        other_periods, other_rows = _summed(
            np.concatenate([part.other_periods for part in parts]),
            np.concatenate([part.other_rows for part in parts]),
        )
        names = None
        if len(periods) <= MAX_PERIODS:
            names = {k: name for part in parts[::-1] for k, name in (part.names or {}).items()}
        return replace(
            parts[0],
            flagged=queued(np.concatenate([part.flagged for part in parts]), parts[0].queue.size),
            events=riskiest_by_entity(np.concatenate([part.events for part in parts])),
            periods=periods,
            totals=totals,
            names=names,
            no_entity=sum(part.no_entity for part in parts),
            other_periods=other_periods,
            other_rows=other_rows,
        )

    @property
    def rows(self) -> int:
        """The number of rows that competed."""
        return int(self.totals[:, 0].sum())

    def flags(self, positions: Ints | None = None) -> Flags:
        """Return the decisions. Segments need the ``positions`` of all the rows, in order."""
        rows, cases = self.cases
        omitted = None
        if self.queue.entity is None:
            passed = self.totals[:, 2].sum() - cases.weights[~cases.event].sum()
            omitted = float(passed) if self.rows > len(rows) else 0.0
        entry = None if positions is None else positions.searchsorted(rows["position"])
        return Flags(cases, omitted, entry)

    def findings(self) -> list[Finding]:
        """Report the rows that lack a period or an entity, and periods that are far from whole."""
        no_period = int(self.totals[self.periods == NO_PERIOD, 0].sum())
        findings = self.queue.findings(no_period, self.no_entity)
        absent = self.other_rows[np.isin(self.other_periods, self.periods)].sum()
        if (share := self.rows / (self.rows + absent)) < _NEARLY_WHOLE:
            message = (
                f"The queue was measured on only {share:.0%} of the rows of its periods, as the "
                "rest were for training. With fewer rows to choose from, its precision looks lower "
                "and its recall higher than they will be. Measure it on whole periods, with "
                "backtest or by evaluating the model on later rows."
            )
            findings.append(Finding("queue-periods-partial", "warning", message))
        return findings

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


def _summed(period: Ints, values: Floats) -> tuple[Ints, Floats]:
    periods, index = np.unique(period, return_inverse=True)
    return periods, np.column_stack([np.bincount(index, c, len(periods)) for c in values.T])


def queue_timeline(tallies: Mapping[str, QueueTally], level: float) -> Timeline | None:
    """Return the precision and recall of each period, for models that scored the same rows."""
    first = next(iter(tallies.values()))
    column, per = first.queue.period, first.queue.rule.per
    if column is None:
        return None
    periods = []
    for key, start in _listed_periods(first):
        rows, events, _ = first.totals[first.periods.searchsorted(key)]
        estimates = tuple(
            estimate
            for model, tally in tallies.items()
            for estimate in tally.in_period(key).estimates(_PERIOD_METRICS, level, model)
        )
        is_partial = key in first.other_periods
        periods.append(Period(start, int(rows), int(events), estimates, partial=is_partial))
    if isinstance(per, Duration):
        return Timeline(column, str(per), tuple(periods), len(first.periods))
    return Timeline(Column(column.name, "category"), None, tuple(periods), len(first.periods))


def _listed_periods(tally: QueueTally) -> list[tuple[int, float | str | None]]:
    """Return keys and starts in order: the latest times, or a column's values if they are few."""
    known = tally.periods[tally.periods != NO_PERIOD]
    missing = [(NO_PERIOD, None)] if len(known) < len(tally.periods) else []
    if isinstance(tally.queue.rule.per, Duration):
        starts = np.sort(known.view(np.float64))[-MAX_PERIODS:]
        return [*zip(starts.view(np.int64).tolist(), starts.tolist(), strict=True), *missing]
    if tally.names is None:
        return []
    named = sorted(tally.names.items(), key=lambda item: item[1])
    with suppress(ValueError):
        named = sorted(named, key=lambda item: float(item[1]))
    return [*named, *missing]
