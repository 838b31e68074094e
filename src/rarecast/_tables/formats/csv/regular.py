"""The fast path: blocks whose rows are all regular are indexed with NumPy and parsed by Polars."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Ints
from rarecast._tables.parsing.numbers import is_exact

Bytes = NDArray[np.uint8]
Bits = NDArray[np.uint64]

_CACHED_BYTES = 2**18

_LF, _CR, _QUOTE, _ZERO, _E = b'\n\r"0E'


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


@dataclass(frozen=True)
class Grid:
    """The whole rows of a block. A field ends at a separator or a line feed outside quotes."""

    data: Bytes
    width: int
    row_ends: Ints
    field_ends: Bits
    line_ends: Bits
    returns: Bits

    @property
    def size(self) -> int:
        """The bytes that the rows take."""
        return int(self.row_ends[-1]) + 1

    @cached_property
    def row_starts(self) -> Ints:
        """The place of each row's first byte."""
        return np.append(0, self.row_ends[:-1] + 1)

    @cached_property
    def lines(self) -> int:
        """The lines that the rows take."""
        return int(count_before(self.line_ends, self.row_ends[-1:])[0]) + 1

    def lines_above(self) -> Ints:
        """Return the number of lines above each row."""
        return count_before(self.line_ends, self.row_starts)

    @cached_property
    def empty_fields(self) -> Ints:
        """For each column, the fields with no bytes at all."""
        return self._by_column(self._field_starts & (self.field_ends | self.returns))

    @cached_property
    def possible_codes(self) -> Ints:
        """For each column, the signs of a field such as 007 or 12E3, perhaps padded or quoted."""
        zeros, digits, capitals, wrappers = where(
            self.data,
            [
                lambda byte: byte == _ZERO,
                lambda byte: byte - _ZERO < 10,
                lambda byte: byte == _E,
                lambda byte: byte <= _QUOTE,
            ],
        )
        starts = self._field_starts & ~(self.field_ends | self.returns)
        return self._by_column(
            (after(starts & zeros) & digits) | (after(digits) & capitals) | (starts & wrappers)
        )

    @cached_property
    def _field_starts(self) -> Bits:
        starts = after(self.field_ends)
        starts[0] |= np.uint64(1)
        return starts

    def _by_column(self, marks: Bits) -> Ints:
        found = places(marks)
        fields = count_before(self.field_ends, found[found < self.size])
        return np.bincount(fields % self.width, minlength=self.width)


def find_grid(block: bytes, separator: str, columns: int) -> Grid | None:
    """Return the grid of the block's whole rows, or None if anything in it is irregular."""
    data = np.frombuffer(block, np.uint8, block.rfind(b"\n") + 1)

    mark = ord(separator)
    line_ends, separators = where(data, [lambda byte: byte == _LF, lambda byte: byte == mark])
    field_ends, returns = line_ends | separators, np.zeros_like(line_ends)
    if _CR in block:
        (returns,) = where(data, [lambda byte: byte == _CR])
        if (after(returns) & ~line_ends).any():
            return None
    if _QUOTE in block:
        (quotes,) = where(data, [lambda byte: byte == _QUOTE])
        inside = between_pairs(quotes)
        field_ends &= ~inside
        may_open = after(field_ends | quotes)
        may_open[0] |= np.uint64(1)
        badly_closed = after(quotes & ~inside) & ~(field_ends | quotes | returns)
        if (badly_closed | (quotes & inside & ~may_open)).any():
            return None
    row_ends = places(line_ends & field_ends)
    widths = np.diff(count_before(field_ends, row_ends), prepend=-1)
    if not len(widths) or widths[0] < columns or (widths != widths[0]).any():
        return None
    grid = Grid(data, int(widths[0]), row_ends, field_ends, line_ends, returns)
    if grid.width > columns and (grid.empty_fields[columns:] != len(row_ends)).any():
        return None
    return None if _has_blank_rows(grid, block, separator) else grid


def _has_blank_rows(grid: Grid, block: bytes, separator: str) -> bool:
    filler = b' \t\r\n\x1a\0"' + separator.encode()
    is_filler = np.zeros(256, bool)
    is_filler[list(filler)] = True
    at, ends = grid.row_starts, grid.row_ends
    while len(at) > 100:  # step along the rows that have shown nothing but filler so far
        blank_so_far = is_filler[grid.data[at]]
        at, ends = at[blank_so_far], ends[blank_so_far]
        if (at == ends).any():
            return True
        at = at + 1
    return any(not block[start:end].strip(filler) for start, end in zip(at, ends, strict=True))


def parse_block(
    block: bytes, grid: Grid, separator: str, places: Collection[int], numbers: set[int]
) -> dict[int, pl.Series]:
    """Return the columns at these places: those in ``numbers`` as floats, the rest as text.

    A column that loses something as floats is read as text after all.
    """
    keys = [f"c{place}" for place in range(grid.width)]
    # Our own first line also stops Polars from taking a row such as "x^2" for compressed data.
    text = b"".join([separator.join(keys).encode(), b"\n", memoryview(block)[: grid.size]])

    def read(places: Collection[int], numbers: Collection[int]) -> dict[int, pl.Series]:
        if not places:
            return {}
        schema = {key: pl.Float64 if i in numbers else pl.String for i, key in enumerate(keys)}
        frame = pl.read_csv(
            text, separator=separator, schema=schema, columns=sorted(places), ignore_errors=True
        )
        return {place: frame[keys[place]] for place in places}

    columns = read(places, numbers)
    lossy = [place for place in numbers if not _is_faithful(columns[place], grid, place)]
    return columns | read(lossy, ())


def _is_faithful(values: pl.Series, grid: Grid, place: int) -> bool:
    if values.null_count() and values.null_count() != grid.empty_fields[place]:
        return False
    if any(value and value % 1 > 0 for value in values.head(20).to_list()):
        return True  # codes have no fractions
    return is_exact(values) and not grid.possible_codes[place]
