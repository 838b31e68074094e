"""Whether rows that a model is judged on are rows that it was fitted to."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast._core.arrays import Ints
from rarecast._core.hashing import Hashes
from rarecast._evaluation.intervals.formulas import binomial

_MOST_EVENTS = 4096
_BITS_AN_EVENT = 16
_FALSE_ALARMS = 0.001
_NOTABLE_SHARE = 0.05


class RowSketch(Struct, frozen=True, eq=False):
    """A Bloom filter of one hash over some rows, which holds none of their values.

    One other row in 16 matches by chance, so it can show that a table overlaps them, but cannot
    confirm any one row.
    """

    bits: NDArray[np.uint8]
    sampled: float  # the share of all hashes, from the lowest up, that it covers
    repeated: float  # an upper bound on the chance that a new row equals one of them

    @classmethod
    def of(cls, hashes: Hashes, group: Ints | None) -> "RowSketch":
        """Summarise rows. Copies within a group are no sign that new rows will be copies."""
        if group is not None:
            hashes = np.unique(np.column_stack([hashes, group.view(np.uint64)]), axis=0)[:, 0]
        distinct, copies = np.unique(hashes, return_counts=True)
        # The share of rows that have a twin estimates that chance (Good and Turing).
        repeated = binomial(float(copies[copies > 1].sum() / len(hashes)), len(hashes), 0.99)
        sampled = min(1.0, _MOST_EVENTS / len(distinct))
        size = _BITS_AN_EVENT * min(len(distinct), _MOST_EVENTS)
        bits = np.zeros(size, np.bool_)
        bits[_places(distinct, sampled, size)] = True
        return cls(np.packbits(bits), sampled, repeated.upper)

    def share_seen(self, hashes: Hashes) -> float:
        """Estimate the share of these rows that it holds; 0 unless notable and beyond chance."""
        from scipy.special import bdtrc

        bits = np.unpackbits(self.bits)
        matched = bits[_places(np.unique(hashes), self.sampled, len(bits))]
        false_match = float(bits.mean())
        by_chance = self.repeated + (1 - self.repeated) * false_match
        if not matched.any() or matched.mean() < by_chance + _NOTABLE_SHARE * (1 - by_chance):
            return 0.0
        if bdtrc(int(matched.sum()) - 1, len(matched), by_chance) > _FALSE_ALARMS:
            return 0.0
        return float((matched.mean() - false_match) / (1 - false_match))


def _places(hashes: Hashes, sampled: float, size: int) -> Hashes:
    return hashes[hashes * 2.0**-64 <= sampled] % np.uint64(size)
