"""Detecting whether the rows that a model is evaluated on include its training rows."""

from math import ceil

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.hashing import Hashes, hash_pairs
from rarecast._evaluation.intervals.formulas import binomial

_MAX_EVENTS = 4096
_BITS_PER_EVENT = 16
_FAINT_BITS, _FAINT_SHARE = 3, 1 / 3  # for each event, and of the events
_ALPHA = 0.001
_MIN_SHARE = 0.05
_MAX_REPEATED_WITHIN_GROUPS = 0.5  # so that a table of nothing but copies can still be recognised
_MAX_SAME_COUNT = 0.4  # no Poisson count above 0 is likelier


class RowSketch(Struct, frozen=True, eq=False):
    """A Bloom filter, with one hash function, of some rows. It holds none of their values.

    About one unrelated row in 16 matches by chance, so it can show that a table overlaps the rows,
    but cannot confirm any one row.
    """

    bits: NDArray[np.uint8]
    sampled: float  # the share of all hashes, from the lowest up, that the filter covers
    repeated: float  # an upper bound on the chance that a new row equals a sketched row

    @classmethod
    def of(cls, hashes: Hashes, group: Ints | None, counted_rate: float = 0.0) -> "RowSketch":
        """Build the filter. New rows may repeat these rows as often as they repeat each other.

        ``counted_rate`` is the event rate, if events can recur: a row may then get its count again.
        """
        distinct, repeated = np.unique(hashes), _chance_of_repeat(hashes)
        if group is not None:
            across = _once_for_each_group(hashes, group)
            repeated = max(_chance_of_repeat(across), min(repeated, _MAX_REPEATED_WITHIN_GROUPS))
        repeated = max(repeated, min(2 * counted_rate, _MAX_SAME_COUNT))
        sampled = min(1.0, _MAX_EVENTS / len(distinct))
        size = _BITS_PER_EVENT * min(len(distinct), _MAX_EVENTS)
        return cls._filled(distinct, sampled, size, repeated)

    @classmethod
    def faint(cls, hashes: Hashes, group: Ints | None) -> "RowSketch":
        """Build one of many filters of the same rows, so weak that together they confirm no row.

        A group's equal rows count once.
        """
        if group is not None:
            hashes = _once_for_each_group(hashes, group[: len(hashes)])
        distinct = np.unique(hashes)
        size = 8 * ceil(_FAINT_BITS * _FAINT_SHARE * len(distinct) / 8)
        return cls._filled(distinct, _FAINT_SHARE, size, _chance_of_repeat(hashes))

    @classmethod
    def _filled(cls, distinct: Hashes, sampled: float, size: int, repeated: float) -> "RowSketch":
        bits = np.zeros(size, np.bool_)
        bits[_bit_positions(distinct, sampled, size)] = True
        return cls(np.packbits(bits), sampled, repeated)

    def share_seen(self, hashes: Hashes, alpha: float = _ALPHA) -> float:
        """Estimate the share of these rows in the filter; 0 unless large and significant."""
        from scipy.special import bdtrc

        bits = np.unpackbits(self.bits)
        matched = bits[_bit_positions(np.unique(hashes), self.sampled, len(bits))]
        false_match = float(bits.mean())
        by_chance = self.repeated + (1 - self.repeated) * false_match
        if not matched.any() or matched.mean() < by_chance + _MIN_SHARE * (1 - by_chance):
            return 0.0
        if bdtrc(int(matched.sum()) - 1, len(matched), by_chance) > alpha:
            return 0.0
        return float((matched.mean() - false_match) / (1 - false_match))


def with_counts(hashes: Hashes, count: Floats | None) -> Hashes:
    """Tell apart events' rows that differ only in any counts, as one road's do in two years."""
    if count is None:
        return hashes
    return hash_pairs(hashes.view(np.int64), count.astype(np.int64)).view(np.uint64)


def group_hashes(group: Ints) -> Hashes:
    """Return a hash of each distinct group, for a `RowSketch`."""
    keys = np.unique(group)
    return hash_pairs(keys, keys).view(np.uint64)


def _once_for_each_group(hashes: Hashes, group: Ints) -> Hashes:
    return hashes[np.unique(hash_pairs(hashes.view(np.int64), group), return_index=True)[1]]


def _chance_of_repeat(hashes: Hashes) -> float:
    """Bound the chance that a new row repeats one of these, by the share with a twin.

    This is the Good-Turing estimate.
    """
    copies = np.unique(hashes, return_counts=True)[1]
    return binomial(float(copies[copies > 1].sum() / len(hashes)), len(hashes), 0.99).upper


def _bit_positions(hashes: Hashes, sampled: float, size: int) -> Hashes:
    return hashes[hashes * 2.0**-64 <= sampled] % np.uint64(size)
