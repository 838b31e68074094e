"""The fast path: blocks whose rows are all regular are indexed with NumPy and parsed by Polars.

Polars pads short rows, and joins rows at stray quotes, in silence. So it gets only blocks whose
rows have one width, whose quoting is standard, and in which no row is blank. The index that checks
this is made of bitsets, with one bit for each byte: arrays of positions take twice as long.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Ints
from rarecast._tables.parsing.numbers import is_exact

Bytes = NDArray[np.uint8]
Bitset = NDArray[np.uint64]

_CACHE_SIZED_BYTES = 2**18

_LF, _CR, _QUOTE, _ZERO, _E = b'\n\r"0E'


def match_bytes(data: Bytes, tests: Sequence[Callable[[Bytes], Bools]]) -> list[Bitset]:
    """Return, for each test, the bitset of the bytes that pass it."""
    packed = np.zeros((len(tests), (len(data) // 64 + 1) * 8), np.uint8)
    for start in range(0, len(data), _CACHE_SIZED_BYTES):
        piece = data[start : start + _CACHE_SIZED_BYTES]
        for row, test in zip(packed, tests, strict=True):
            bits = np.packbits(test(piece), bitorder="little")
            row[start // 8 : start // 8 + len(bits)] = bits
    return list(packed.view("<u8"))


def shift_forward(bits: Bitset) -> Bitset:
    """Return the bitset with every position increased by one."""
    moved = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def between_pairs(bits: Bitset) -> Bitset:
    """Return the prefix XOR: the bits from the first set bit up to the second, and so on."""
    inside = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(shift)
    open_at_end = np.bitwise_xor.accumulate(inside >> np.uint64(63))
    inside[1:] ^= -open_at_end[:-1]
    return inside


def set_positions(bits: Bitset) -> Ints:
    """Return the positions of the set bits, in order."""
    at = np.flatnonzero(bits != 0)
    words, found = bits[at], [at[:0]]
    while len(words):  # take the lowest bit of every word that has one left
        lower = words - np.uint64(1)
        found.append(at * 64 + np.bitwise_count(lower & ~words))
        words &= lower
        left = np.flatnonzero(words != 0)
        at, words = at[left], words[left]
    return np.sort(np.concatenate(found), kind="stable")


def count_before(bits: Bitset, at: Ints) -> Ints:
    """Return the number of set bits before each position in ``at``."""
    through = np.cumsum(np.bitwise_count(bits), dtype=np.int64)[at >> 6]
    return np.asarray(through - np.bitwise_count(bits[at >> 6] >> (at & 63).astype(np.uint64)))


@dataclass(frozen=True)
class BlockIndex:
    """Where a block's complete rows and fields end: at separators and line feeds outside quotes."""

    block: bytes
    data: Bytes
    width: int
    row_ends: Ints
    field_ends: Bitset
    line_ends: Bitset
    returns: Bitset

    @property
    def size(self) -> int:
        """The number of bytes that the rows span."""
        return int(self.row_ends[-1]) + 1

    @cached_property
    def row_starts(self) -> Ints:
        """The position of each row's first byte."""
        return np.append(0, self.row_ends[:-1] + 1)

    @cached_property
    def lines(self) -> int:
        """The number of lines that the rows span."""
        return int(count_before(self.line_ends, self.row_ends[-1:])[0]) + 1

    def lines_above(self) -> Ints:
        """Return the number of lines above each row."""
        return count_before(self.line_ends, self.row_starts)

    @cached_property
    def empty_fields(self) -> Ints:
        """For each column, the number of fields of zero length."""
        return self._by_column(self._field_starts & (self.field_ends | self.returns))

    @cached_property
    def possible_codes(self) -> Ints:
        """For each column, nonzero if a field may be a code such as 007 or 12E3, even quoted."""
        zeros, digits, wrappers = match_bytes(
            self.data, [lambda b: b == _ZERO, lambda b: b - _ZERO < 10, lambda b: b <= _QUOTE]
        )
        starts = self._field_starts & ~(self.field_ends | self.returns)
        marks = (shift_forward(starts & zeros) & digits) | (starts & wrappers)
        if _E in self.block:
            marks |= shift_forward(digits) & match_bytes(self.data, [lambda b: b == _E])[0]
        return self._by_column(marks)

    @cached_property
    def _field_starts(self) -> Bitset:
        starts = shift_forward(self.field_ends)
        starts[0] |= np.uint64(1)
        return starts

    def _by_column(self, marks: Bitset) -> Ints:
        if not marks.any():
            return np.zeros(self.width, np.int64)
        found = set_positions(marks)
        fields = count_before(self.field_ends, found[found < self.size])
        return np.bincount(fields % self.width, minlength=self.width)


def index_block(block: bytes, separator: str, columns: int) -> BlockIndex | None:
    """Return the index of the block's complete rows, or None if the block is irregular."""
    data = np.frombuffer(block, np.uint8, block.rfind(b"\n") + 1)
    mark = ord(separator)
    line_ends, separators = match_bytes(data, [lambda byte: byte == _LF, lambda byte: byte == mark])
    field_ends, returns = line_ends | separators, np.zeros_like(line_ends)
    if _CR in block:
        (returns,) = match_bytes(data, [lambda byte: byte == _CR])
        if (shift_forward(returns) & ~line_ends).any():
            return None
    if _QUOTE in block:
        (quotes,) = match_bytes(data, [lambda byte: byte == _QUOTE])
        inside = between_pairs(quotes)
        field_ends &= ~inside
        may_open = shift_forward(field_ends | quotes)
        may_open[0] |= np.uint64(1)
        badly_closed = shift_forward(quotes & ~inside) & ~(field_ends | quotes | returns)
        if (badly_closed | (quotes & inside & ~may_open)).any():
            return None
    row_ends = set_positions(line_ends & field_ends)
    widths = np.diff(count_before(field_ends, row_ends), prepend=-1)
    if not len(widths) or widths[0] < columns or (widths != widths[0]).any():
        return None
    index = BlockIndex(block, data, int(widths[0]), row_ends, field_ends, line_ends, returns)
    if index.width > columns and (index.empty_fields[columns:] != len(row_ends)).any():
        return None
    return None if _has_blank_rows(index, separator) else index


def _has_blank_rows(index: BlockIndex, separator: str) -> bool:
    filler = b' \t\r\n\x1a\0"' + separator.encode()
    is_filler = np.zeros(256, bool)
    is_filler[list(filler)] = True
    at, ends = index.row_starts, index.row_ends
    while len(at) > 100:  # advance the rows that are blank so far
        blank_so_far = is_filler[index.data[at]]
        at, ends = at[blank_so_far], ends[blank_so_far]
        if (at == ends).any():
            return True
        at = at + 1
    return any(
        not index.block[start:end].strip(filler) for start, end in zip(at, ends, strict=True)
    )


def parse_block(
    index: BlockIndex, separator: str, positions: Collection[int], numbers: set[int]
) -> dict[int, pl.Series]:
    """Return the columns at these positions: those in ``numbers`` as floats, the rest as text.

    A column that loses something as floats is read again as text.
    """
    keys = [f"c{position}" for position in range(index.width)]
    # The added header also stops Polars from mistaking a first row like "x^2" for zlib data.
    text = b"".join([separator.join(keys).encode(), b"\n", memoryview(index.block)[: index.size]])

    def read(positions: Collection[int], numbers: Collection[int]) -> dict[int, pl.Series]:
        if not positions:
            return {}
        schema = {key: pl.Float64 if i in numbers else pl.String for i, key in enumerate(keys)}
        frame = pl.read_csv(
            text, separator=separator, schema=schema, columns=sorted(positions), ignore_errors=True
        )
        return {position: frame[keys[position]] for position in positions}

    columns = read(positions, numbers)
    return columns | read([p for p in numbers if not _is_lossless(columns[p], index, p)], ())


def _is_lossless(values: pl.Series, index: BlockIndex, position: int) -> bool:
    if values.null_count() and values.null_count() != index.empty_fields[position]:
        return False
    if any(value and value % 1 > 0 for value in values.head(20).to_list()):
        return True  # codes have no fractions
    return is_exact(values) and not index.possible_codes[position]
