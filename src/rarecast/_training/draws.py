"""Random draws that depend on a row's key alone, so that partitioning cannot change them."""

import zlib

import numpy as np

from rarecast._core.arrays import Floats, Ints


def draw(seed: int, purpose: str, keys: Ints) -> Floats:
    """Return a uniform number in [0, 1) for each key, independent between purposes."""
    stream = np.random.SeedSequence([seed, zlib.crc32(purpose.encode())]).generate_state(1, "u8")
    # SplitMix64, with the key as the position in the stream.
    bits = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + stream
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return np.multiply((bits >> np.uint64(11)).view(np.int64), 2.0**-53, dtype=np.float64)
