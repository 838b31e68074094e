"""Where the fields of a block of delimited text lie, provided that it is perfectly regular.

Polars is fast but pads short rows, lets long ones pass and merges rows at a stray quote. It is
given only the blocks that this check has passed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Ints

_LF, _CR, _SPACE, _QUOTE, _ZERO, _NINE, _E = b'\n\r "09E'
_LONG_FIELD = 16


@dataclass(frozen=True)
class Grid:
    """``ends[row, column]`` is the place of the separator or line feed after each field."""

    data: NDArray[np.uint8]
    ends: Ints
    lines: int

    @property
    def size(self) -> int:
        """The bytes that the whole rows take."""
        return int(self.ends[-1, -1]) + 1

    def starts(self, column: int) -> Ints:
        """Return the place of each field's first byte."""
        before = self.ends[:, column - 1] if column else np.append(-1, self.ends[:-1, -1])
        return before + 1

    def empty(self, column: int) -> Bools:
        """Return which fields have no bytes at all."""
        starts = self.starts(column)
        return np.asarray((starts == self.ends[:, column]) | (self.data[starts] == _CR))

    def may_hold_codes(self, column: int, has_capital_e: bool) -> bool:
        """Say whether numbers in this column may be spelt like 007 or 12E3, or be too long."""
        starts, ends = self.starts(column), self.ends[:, column]
        first = self.data[starts]
        second = self.data[starts[first == _ZERO] + 1]
        if ((second >= _ZERO) & (second <= _NINE)).any() or (ends - starts).max() >= _LONG_FIELD:
            return True
        if (((first <= _SPACE) | (first == _QUOTE)) & ~self.empty(column)).any():
            return True
        if not has_capital_e:
            return False
        places = np.flatnonzero(self.data == _E)
        return bool((np.searchsorted(places, starts) != np.searchsorted(places, ends)).any())

    def line_offsets(self) -> Ints:
        """Return the number of lines above each row."""
        return np.searchsorted(np.flatnonzero(self.data == _LF), self.starts(0)).astype(np.int64)


def find_grid(block: bytes, separator: str, columns: int) -> Grid | None:
    """Return the grid of the block's whole rows, or None if anything in it is irregular."""
    data = np.frombuffer(block, np.uint8, block.rfind(b"\n") + 1)
    is_line_end = data == _LF
    is_end = data == ord(separator)
    is_end |= is_line_end
    has_quotes = b'"' in block
    if has_quotes:
        is_end &= ~np.bitwise_xor.accumulate(data == _QUOTE)
    ends = np.flatnonzero(is_end)
    row_ends = np.flatnonzero(is_end & is_line_end if has_quotes else is_line_end)
    if not len(row_ends):
        return None
    size = int(row_ends[-1]) + 1
    data, ends = data[:size], ends[: np.searchsorted(ends, size)]
    width, extra = divmod(len(ends), len(row_ends))
    if extra or width < columns or not np.array_equal(ends[width - 1 :: width], row_ends):
        return None
    if has_quotes and not _quotes_wrap_fields(data, ord(separator)):
        return None
    if b"\r" in block and (data[np.flatnonzero(data == _CR) + 1] != _LF).any():
        return None
    lines = int(np.count_nonzero(is_line_end[:size])) if has_quotes else len(row_ends)
    grid = Grid(data, ends.reshape(-1, width), lines)
    if not all(grid.empty(column).all() for column in range(columns, width)):
        return None
    return None if _has_blank_rows(grid, block, separator) else grid


def _quotes_wrap_fields(data: NDArray[np.uint8], separator: int) -> bool:
    quotes = np.flatnonzero(data == _QUOTE)
    borders = np.zeros(256, bool)
    borders[[separator, _LF, _CR, _QUOTE]] = True
    # Before the first byte, the index wraps round to the last, which is a line feed.
    return bool(borders[data[quotes[0::2] - 1]].all() and borders[data[quotes[1::2] + 1]].all())


def _has_blank_rows(grid: Grid, block: bytes, separator: str) -> bool:
    filler = b' \t\r\n\x1a\0"' + separator.encode()
    is_filler = np.zeros(256, bool)
    is_filler[list(filler)] = True
    places, ends = grid.starts(0), grid.ends[:, -1]
    while len(places):  # step along the rows that have shown nothing but filler so far
        blank_so_far = is_filler[grid.data[places]]
        places, ends = places[blank_so_far], ends[blank_so_far]
        if (places == ends).any():
            return True
        if len(places) < 100:
            return any(not block[a:b].strip(filler) for a, b in zip(places, ends, strict=True))
        places = places + 1
    return False
