"""Filling a queue from a sample of the non-events, where a row stands for several.

In a small queue, most of the rows that outrank an event are not in the sample, and one period
cannot show how many they are. Their number is taken from all the periods, and scaled by how busy
the event's own period is at that rank: a gamma mixture of Poisson counts.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.hashing import draw
from rarecast._policies.order import Candidates

_LEAST_SPREAD = 1e-6
SMALL_QUEUE = 8  # places, in sampled rows; a larger queue is within about 1% from its own rows


@dataclass(frozen=True)
class Leaders:
    """Each period's leading rows in the queue's order, with an entry for each in every array."""

    rows: Candidates
    rank: Ints
    taken: Floats  # the places that a row takes
    absent: Floats  # the non-events that it stands for, besides itself
    period_rows: Floats  # the rows that its period stands for
    period_absent: Floats  # those of them that are not in the sample

    @property
    def firsts(self) -> Ints:
        """The index of each period's first row."""
        return np.flatnonzero(self.rank == 1)

    def ahead(self, values: Floats) -> Floats:
        """Sum some values over the rows that outrank each row in its period."""
        before = np.cumsum(values) - values
        return np.asarray(before - before[np.arange(len(values)) - self.rank + 1])


@dataclass(frozen=True)
class Rivals:
    """How many rows have a higher priority than a given one, in a usual period."""

    priorities: Floats  # negated, and so rising
    present: Floats  # before each, and after the last: the rows in the sample, for each row
    absent: Floats  # and those not in it, for each such row
    spread: float  # the variance of a period's rivals over the usual number

    @classmethod
    def of(cls, leaders: Leaders, size: int, depth: int) -> "Rivals":
        """Pool the periods (Nelson-Aalen). A period counts down to its leader of rank ``depth``."""
        order = np.argsort(-leaders.rows["priority"], kind="stable")
        firsts, is_last = leaders.firsts, (leaders.rank == depth)[order]

        def pooled(counts: Floats, exposure: Floats) -> Floats:
            ended = exposure[order] * is_last
            left = exposure[firsts].sum() - np.cumsum(ended) + ended
            return np.append(0, np.cumsum(counts[order] / left.clip(1)))

        present = pooled(np.ones(len(order)), leaders.period_rows)
        absent = pooled(leaders.absent, leaders.period_absent)
        # The periods are compared above the priority at which a usual queue is full.
        is_above = np.zeros(len(order))
        above = int(np.cumsum(leaders.taken[order]).searchsorted(size * len(firsts)))
        is_above[order[:above]] = 1
        counts = np.add.reduceat(is_above, firsts)
        usual = leaders.period_rows[firsts] * above / leaders.period_rows[firsts].sum()
        spread = np.sum((counts - usual) ** 2 - counts) / max(usual @ usual, _LEAST_SPREAD)
        return cls(-leaders.rows["priority"][order], present, absent, max(spread, _LEAST_SPREAD))

    def chances(self, leaders: Leaders, places: Floats) -> Floats:
        """Return each row's chance that fewer rows outrank it than there are places."""
        from scipy.special import betainc

        # Of the rows that tie with it, a row is outranked by the share that its own period shows.
        first, end = (
            self.priorities.searchsorted(-leaders.rows["priority"], side)
            for side in ("left", "right")
        )
        usual = leaders.period_rows * self.present[[first, end]]
        tied = ((leaders.rank - 1 - usual[0]) / np.diff(usual, axis=0)[0].clip(1e-9)).clip(0, 1)
        absent = self.absent[first] + tied * (self.absent[end] - self.absent[first])
        shape = 1 / self.spread + leaders.rank
        rate = 1 / self.spread + usual[0] + tied * (usual[1] - usual[0])
        room = places - leaders.ahead(leaders.taken - leaders.absent)
        chance = betainc(shape, room.clip(1e-9), rate / (rate + leaders.period_absent * absent))
        return np.asarray(chance * (room > 0))


def flagged_rows(leaders: Leaders, places: Floats, rivals: Rivals | None, is_part: bool) -> Bools:
    """Mark the rows that fill the places. Without ``rivals``, each period's own rows decide.

    A part of a table cannot carry fractions of a row to the next part, so it rounds at random.
    """
    firsts, taken = leaders.firsts, leaders.taken
    room = np.minimum(places, leaders.period_rows)[firsts]
    if rivals is None or not len(firsts):
        return _filled(taken, room, firsts)
    offsets = draw(0, "queue", leaders.rows["position"][0] + np.arange(2)) - 0.5
    is_whole = leaders.absent < 0.5
    whole, sampled = taken * is_whole, taken * ~is_whole
    due = np.add.reduceat(whole * rivals.chances(leaders, places), firsts)
    is_flagged = is_whole & _filled(whole, due, firsts, is_part * offsets[0])
    room = room - np.add.reduceat(whole * is_flagged, firsts)
    offset = is_part * offsets[1] * sampled.sum() / max((~is_whole).sum(), 1)
    return is_flagged | (~is_whole & _filled(sampled, room, firsts, offset))


def _filled(taken: Floats, places: Floats, firsts: Ints, carried: float = 0.0) -> Bools:
    """Mark the rows that fill each period's places, given the index of each period's first row.

    A heavy row seldom fits exactly, so what it takes too much or leaves is carried to the next.
    """
    is_flagged = np.zeros(len(taken), np.bool_)
    for (first, end), own in zip(pairwise([*firsts, len(taken)]), places, strict=True):
        sizes, room = taken[first:end], own + carried
        is_flagged[first:end] = fits = np.cumsum(sizes) - sizes / 2 <= room
        carried = room - sizes[fits].sum()
    return is_flagged
