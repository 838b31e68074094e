"""Sets of places in a block of bytes, one bit a byte, so that 64 are tested in one step."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Ints

Bytes = NDArray[np.uint8]
Bits = NDArray[np.uint64]

_CACHED_BYTES = 2**18


def where(data: Bytes, tests: Sequence[Callable[[Bytes], Bools]]) -> list[Bits]:
    """Return, for each test, the set of places whose byte passes it."""
    packed = np.zeros((len(tests), (len(data) // 64 + 1) * 8), np.uint8)
    for start in range(0, len(data), _CACHED_BYTES):
        piece = data[start : start + _CACHED_BYTES]
        for row, test in zip(packed, tests, strict=True):
            bits = np.packbits(test(piece), bitorder="little")
            row[start // 8 : start // 8 + len(bits)] = bits
    return list(packed.view("<u8"))


def after(bits: Bits) -> Bits:
    """Return the places that follow those in the set."""
    moved = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def between_pairs(bits: Bits) -> Bits:
    """Return the places from the set's first up to its second, its third up to its fourth..."""
    inside = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(shift)
    open_at_end = np.bitwise_xor.accumulate(inside >> np.uint64(63))
    inside[1:] ^= -open_at_end[:-1]
    return inside


def places(bits: Bits) -> Ints:
    """Return the places in the set, in order."""
    at = np.flatnonzero(bits != 0)
    words, found = bits[at], [at[:0]]
    while len(words):  # take the lowest bit of every word that has one left
        lower = words - np.uint64(1)
        found.append(at * 64 + np.bitwise_count(lower & ~words))
        words &= lower
        left = np.flatnonzero(words != 0)
        at, words = at[left], words[left]
    return np.sort(np.concatenate(found), kind="stable")


def count_before(bits: Bits, at: Ints) -> Ints:
    """Return how many of the set's places lie before each of ``at``."""
    through = np.cumsum(np.bitwise_count(bits), dtype=np.int64)[at >> 6]
    return np.asarray(through - np.bitwise_count(bits[at >> 6] >> (at & 63).astype(np.uint64)))
