"""The order of a queue: in each period the highest priority first; among equals, the earliest.

A row's priority is its probability, or with costs its expected saving.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Floats, Ints

Candidates = NDArray[Any]
"""Rows that compete for a queue: a structured array with at least the fields of ``CANDIDATE``."""

CANDIDATE = np.dtype([("position", "i8"), ("period", "i8"), ("entity", "i8"), ("priority", "f8")])
# A labelled row. Its costs of a false alarm and of a miss are 0 where the rule has none. With late
# labels, an event's weight is its sample weight over the share of such events that are reported.
WEIGHTED = np.dtype(
    [
        *CANDIDATE.descr,
        *((name, "f8") for name in ("probability", "weight", "reported", "cost_fp", "cost_fn")),
        ("group", "i8"),
    ]
)
NO_ENTITY = 0  # the key of a row that competes alone
NO_PERIOD = int(np.array(np.nan).view(np.int64))  # the key of the rows that lack a period


class Contenders(NamedTuple):
    """The rows of a batch that may get a place. Positions count from the batch's first row."""

    rows: int
    candidates: Candidates


def candidates(
    position: Ints, period: Ints, entity: Ints, priority: Floats, dtype: Any = CANDIDATE
) -> Candidates:
    """Put the columns together. Any further fields of ``dtype`` are left as zeros."""
    rows = np.zeros(len(position), dtype)
    rows["position"], rows["period"] = position, period
    rows["entity"], rows["priority"] = entity, priority
    return rows


def entity_or_row(rows: Candidates) -> Ints:
    """Return each row's entity. A row with none is an entity of its own."""
    return np.where(rows["entity"] == NO_ENTITY, rows["position"], rows["entity"])


def riskiest_by_entity(rows: Candidates) -> Candidates:
    """Keep each entity's riskiest row in each period, in any order."""
    if (rows["entity"] == NO_ENTITY).all():
        return rows
    case = _dense(_dense(rows["period"]) * len(rows) + _dense(entity_or_row(rows)))
    highest, earliest = np.full(len(rows), -np.inf), np.full(len(rows), np.iinfo(np.int64).max)
    np.maximum.at(highest, case, rows["priority"])
    tied = np.flatnonzero(rows["priority"] == highest[case])
    position = rows["position"][tied]
    np.minimum.at(earliest, case[tied], position)
    return np.asarray(rows.take(tied[position == earliest[case[tied]]]))


def ranked(rows: Candidates) -> tuple[Candidates, Ints]:
    """Return the rows in the queues' order, and each one's rank within its period, from 1."""
    key = _dense(rows["period"]) * len(rows) + _dense(-rows["priority"])
    rows = rows.take(np.argsort(_dense(key) * len(rows) + _dense(rows["position"])))
    index = np.arange(len(rows))
    return rows, index - np.maximum.accumulate(index * run_starts(rows["period"])) + 1


def queued(rows: Candidates, size: int) -> Candidates:
    """Keep the rows that are flagged. A table's flagged rows are among its pieces' flagged rows."""
    rows, rank = ranked(riskiest_by_entity(rows))
    return rows[rank <= size]


def leading(rows: Candidates, size: int) -> Candidates:
    """Do what `queued` does, more quickly, for rows in order that have no periods or entities."""
    if len(rows) <= size:
        return rows
    priority = rows["priority"]
    cut = np.partition(priority, -size)[-size] if size else np.inf
    chosen = priority > cut
    chosen[np.flatnonzero(priority == cut)[: size - chosen.sum()]] = True
    return rows.compress(chosen)


def _dense(values: Ints | Floats) -> Ints:
    """Return dense ranks, which combine into one key that sorts much faster than `lexsort` does."""
    return np.unique(values, return_inverse=True)[1]


def run_starts(*keys: Ints) -> Bools:
    """Mark the first row of each run of equal keys."""
    first = np.ones(len(keys[0]), np.bool_)
    first[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return first
