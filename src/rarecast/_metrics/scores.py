"""Scores with their labels and weights: the input of calibration, thresholds and evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Bools, Floats, Ints


class Scored(Struct, frozen=True, eq=False):
    """Labelled scores. An entry is one row, or several pooled rows with the same score and label.

    Pooled entries can be merged across the parts of a table, and keep the sums that every estimate
    and variance needs. Where ``weight`` or ``count`` is None, it is 1 for each row or entry. A
    group or cost field is None where the rows have no groups or costs.
    """

    score: Floats
    event: Bools
    weight: Floats | None = None  # summed over the entry's rows
    weight_squared: Floats | None = None  # summed likewise; if None, the square of a row's weight
    count: Ints | None = None
    group: Ints | None = None
    cost_cells: Floats | None = None  # a column for each column that the rule's costs depend on

    @property
    def counts(self) -> Ints:
        """The rows in each entry."""
        return np.ones(len(self.score), np.int64) if self.count is None else self.count

    @property
    def weights(self) -> Floats:
        """The total weight of each entry."""
        if self.weight is not None:
            return self.weight
        return np.ones(len(self.score)) if self.count is None else self.count.astype(np.float64)

    @property
    def squared_weights(self) -> Floats:
        """The sum of the squared weights of each entry's rows."""
        if self.weight_squared is not None:
            return self.weight_squared
        return self.weights if self.weight is None else self.weight**2

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.score) if self.count is None else int(self.count.sum())

    @property
    def events(self) -> int:
        """The number of rows that are events."""
        return int(self.event.sum() if self.count is None else self.count[self.event].sum())

    @property
    def event_rate(self) -> float:
        """The weighted share of the events."""
        return float(np.average(self.event, weights=self.weights))

    def with_score(self, score: Floats) -> Self:
        """Return the same entries with other scores."""
        return structs.replace(self, score=score)

    def take(self, selection: Bools | Ints) -> Self:
        """Return some of the entries."""
        fields: list[Any] = [None if f is None else f[selection] for f in structs.astuple(self)]
        return type(self)(*fields)

    def rank_order(self) -> Ints:
        """Return the order that puts non-events before events, each by rising score."""
        by_class = np.flatnonzero(~self.event), np.flatnonzero(self.event)
        return np.concatenate([rows[np.argsort(self.score[rows])] for rows in by_class])

    def ranked(self) -> Self:
        """Return the entries in `rank_order`."""
        if any(field is not None for field in structs.astuple(self)[2:]):
            return self.take(self.rank_order())
        # With no other fields to reorder, sorting the values is several times as fast as argsort.
        events = np.sort(self.score[self.event])
        split = len(self.score) - len(events)
        score = np.where(self.event, np.inf, self.score)
        score.sort()
        score[split:] = events
        event = np.zeros(len(score), np.bool_)
        event[split:] = True
        return type(self)(score, event)

    def reweighted(self, factor: Floats) -> "Scored":
        """Multiply the weight of each entry's rows by a factor."""
        is_implied = self.count is None and self.weight_squared is None
        squared = None if is_implied else self.squared_weights * factor**2
        return structs.replace(self, weight=self.weights * factor, weight_squared=squared)

    def pooled(self, *, by_group: bool = False) -> "Scored":
        """Merge entries of equal label and score, in `rank_order`.

        Costs are dropped. So are groups, unless only the entries of one group are to be merged.
        """
        ranked = structs.replace(self, cost_cells=None)
        if by_group and self.group is not None:
            ranked = ranked.take(np.lexsort((self.group, self.score, self.event)))
        else:
            ranked = structs.replace(ranked, group=None).ranked()
        score, event, group = ranked.score, ranked.event, ranked.group
        first = np.ones(len(score), np.bool_)
        first[1:] = (score[1:] != score[:-1]) | (event[1:] != event[:-1])
        if group is not None:
            first[1:] |= group[1:] != group[:-1]
        starts = np.flatnonzero(first)
        weighted = self.weight is not None
        return Scored(
            score[starts],
            event[starts],
            np.add.reduceat(ranked.weights, starts) if weighted else None,
            np.add.reduceat(ranked.squared_weights, starts) if weighted else None,
            np.add.reduceat(ranked.counts, starts),
            None if group is None else group[starts],
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join collections that have the same fields."""
        fields = zip(*map(structs.astuple, parts), strict=True)
        return cls(*(None if field[0] is None else np.concatenate(field) for field in fields))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Sweep:
    """The weight of the events and non-events that score at or above each threshold."""

    threshold: Floats  # the distinct scores, highest first
    tp: Floats
    fp: Floats


def sweep(scored: Scored) -> Sweep:
    """Accumulate the weights from the highest score down."""
    order = np.argsort(scored.score)[::-1]
    score, event, weight = scored.score[order], scored.event[order], scored.weights[order]
    last = np.append(score[1:] != score[:-1], True)
    return Sweep(score[last], np.cumsum(weight * event)[last], np.cumsum(weight * ~event)[last])
