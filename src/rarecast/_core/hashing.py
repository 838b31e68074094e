"""Hashes and random draws that are the same on every machine and with every library version.

A draw depends only on the seed, the purpose and its key, so it does not change with how a table is
split into parts.
"""

import zlib
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import fallback_of, kernel

Hashes = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FNV_OFFSET, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def draw(seed: int, purpose: str, keys: Ints) -> Floats:
    """Return a uniform number in [0, 1) for each key, independent between purposes."""
    stream = np.random.SeedSequence([seed, zlib.crc32(purpose.encode())]).generate_state(1, "u8")
    bits = _mixed(keys.view(np.uint64) * GOLDEN + stream)
    return np.multiply((bits >> np.uint64(11)).view(np.int64), 2.0**-53, dtype=np.float64)


def hash_texts(texts: pl.Series) -> Ints:
    """Return the 64-bit FNV-1a hash of each text's UTF-8. Polars' hash varies between versions."""
    texts = texts.fill_null("")
    content = np.frombuffer(texts.str.join().item().encode(), np.uint8)
    return _fnv1a(content, texts.str.len_bytes().to_numpy().astype(np.int64)).view(np.int64)


def hash_text(text: str) -> int:
    """Apply `hash_texts` to one text."""
    content = np.frombuffer(text.encode(), np.uint8)
    return int(_fnv1a(content, np.array([len(content)])).view(np.int64)[0])


def hash_rows(matrix: Floats) -> Hashes:
    """Return a hash of each row, in float32 so that it is the same from every file format."""
    hashes = np.zeros(len(matrix), np.uint64)
    with np.errstate(over="ignore"):
        for column in matrix.T:
            # Zero and NaN each have several bit patterns.
            values = np.where(np.isnan(column), np.nan, column).astype(np.float32) + np.float32(0)
            hashes = _mixed((hashes ^ values.view(np.uint32)) + GOLDEN)
    return hashes ^ (hashes >> np.uint64(31))


def hash_pairs(first: Ints, second: Ints) -> Ints:
    """Return a hash of each pair of keys. Both are mixed, as similar texts have similar keys."""
    return _mixed(_mixed(first.view(np.uint64) + GOLDEN) ^ second.view(np.uint64)).view(np.int64)


def hash_in_order(keys: Ints, start: int) -> int:
    """Return a sum, modulo 2**64, of each key mixed with its position. Any one change alters it."""
    return int(_mixed_sum(keys.view(np.uint64), start))


@kernel
def _mixed_sum(keys: Hashes, start: int) -> np.uint64:
    total = np.uint64(0)
    for row in range(len(keys)):
        bits = np.uint64(start + row + 1) * GOLDEN
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x94D049BB133111EB) ^ keys[row]
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        total += bits ^ (bits >> np.uint64(31))
    return total


def _mixed(bits: Hashes) -> Hashes:
    """Apply the two mixing rounds of SplitMix64, in place."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return bits


@kernel
def _fnv1a(content: NDArray[np.uint8], lengths: Ints) -> Hashes:
    hashes, start = np.empty(len(lengths), np.uint64), 0
    for text in range(len(lengths)):
        state = FNV_OFFSET
        for byte in content[start : start + lengths[text]]:
            state = (state ^ np.uint64(byte)) * FNV_PRIME
        hashes[text], start = state, start + lengths[text]
    return hashes


@fallback_of(_fnv1a)
def _fnv1a_in_numpy(content: NDArray[np.uint8], lengths: Ints) -> Hashes:
    return hash_runs(content, np.cumsum(lengths) - lengths, lengths)


def hash_runs(units: NDArray[np.unsignedinteger[Any]], starts: Ints, lengths: Ints) -> Hashes:
    """Return the FNV-1a hash of each run of units, advancing all runs one position at a time."""
    hashes, runs = np.full(len(starts), FNV_OFFSET), np.arange(len(starts))
    for position in range(lengths.max(initial=0)):
        runs = runs[lengths[runs] > position]
        hashes[runs] = (hashes[runs] ^ units[starts[runs] + position]) * FNV_PRIME
    return hashes
