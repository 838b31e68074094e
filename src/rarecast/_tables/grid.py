"""Where the fields of a block of delimited text lie, provided that it is perfectly regular.

Polars is fast but pads short rows, lets long ones pass and merges rows at a stray quote. It is
given only the blocks that this check has passed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarecast._core.arrays import Ints
from rarecast._tables.bits import Bits, Bytes, after, between_pairs, count_before, places, where

_LF, _CR, _QUOTE, _ZERO, _E = b'\n\r"0E'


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
