"""Binning features to bytes, so that every kind of split becomes one test on one byte.

A *byte column* holds a byte for each row of the block, and a row moves at a split exactly when
``column[row] & mask > cut``. For a number, a pair of byte columns holds its rank among up to 255
thresholds: missing is lowest in the first and highest in the second. For a category, one byte
column holds the outcomes of eight splits, a bit each.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._model.search import Ranks, count_below
from rarecast._model.trees.arrays import (
    CATEGORY,
    NUMBER_OR_ZERO_MISSING,
    ZERO_WIDTH,
    Bytes,
    Forest,
    run_positions,
    run_starts,
)

Words = NDArray[np.uint64]

_THRESHOLDS_PER_COLUMN = 255


class BinningPlan(NamedTuple):
    """How to compute the byte columns. A *group* is the splits of one feature and split type."""

    groups: Ints  # a row for each group: feature, split type
    starts: Ints  # a row for each group, plus one: its first byte column, edge and outcome
    edges: Floats  # the distinct thresholds or listed codes of each group, in order
    outcomes: Words  # per 64 category splits: a word for each code, and one for other codes


class SplitTests(NamedTuple):
    """For each split, the test ``binned[byte_column, row] & mask > cut``."""

    byte_column: NDArray[np.uint32]
    mask: Bytes
    cut: Bytes


def outcome_bytes(forest: Forest) -> int:
    """Estimate the size of ``BinningPlan.outcomes``."""
    codes = min(len(forest.codes), int(forest.codes.max(initial=0)) + 1)
    return int(np.count_nonzero(forest.code_counts)) * codes // 8


def plan_binning(forest: Forest) -> tuple[BinningPlan, SplitTests]:
    """Assign each split a byte column and a test on it."""
    count = len(forest.parent_leaf)
    tests = SplitTests(np.zeros(count, np.uint32), np.full(count, 255, "u1"), np.zeros(count, "u1"))
    key = forest.feature.astype(np.int64) * 3 + forest.split_type
    keys, sizes = np.unique(key, return_counts=True)
    order, bounds = np.argsort(key, kind="stable"), run_starts(sizes)
    first_code = run_starts(forest.code_counts)
    starts, edges, outcomes = [(0, 0, 0)], [np.empty(0)], [np.empty(0, np.uint64)]
    for group in range(len(keys)):
        splits = order[bounds[group] : bounds[group + 1]]
        byte_column, edge, outcome = starts[-1]
        if keys[group] % 3 == CATEGORY:
            distinct, words = _category_outcomes(forest, splits, first_code)
            byte, bit = np.divmod(np.arange(len(splits)), 8)
            tests.byte_column[splits], tests.mask[splits] = byte_column + byte, 1 << bit
            outcomes.append(words.ravel())
            starts.append(
                (byte_column + int(byte[-1]) + 1, edge + len(distinct), outcome + words.size)
            )
        else:
            distinct, rank = np.unique(forest.threshold[splits], return_inverse=True)
            pair, tests.cut[splits] = np.divmod(rank, _THRESHOLDS_PER_COLUMN)
            tests.byte_column[splits] = byte_column + 2 * pair + ~forest.missing_stays[splits]
            starts.append((byte_column + 2 * int(pair.max()) + 2, edge + len(distinct), outcome))
        edges.append(distinct)
    groups = np.column_stack(np.divmod(keys, 3))
    binning = BinningPlan(groups, np.array(starts), np.concatenate(edges), np.concatenate(outcomes))
    return binning, tests


def _category_outcomes(forest: Forest, splits: Ints, first_code: Ints) -> tuple[Floats, Words]:
    """Return the codes that these splits list, and for each a bitset of the splits that move it."""
    listed = forest.code_counts[splits]
    owner = np.repeat(np.arange(len(splits)), listed)
    positions = first_code[splits][owner] + run_positions(listed)
    distinct, rank = np.unique(forest.codes[positions], return_inverse=True)
    stays = np.zeros(((len(splits) + 63) // 64, len(distinct) + 1), np.uint64)
    np.bitwise_or.at(stays, (owner // 64, rank), np.uint64(1) << (owner % 64).astype(np.uint64))
    return distinct.astype(np.float64), ~stays


@kernel
def bin_rows(binning: BinningPlan, columns: Floats, start: int, stop: int, binned: Bytes) -> None:
    """Fill the byte columns for the rows from ``start`` to ``stop``."""
    ranks, cleaned = np.empty(stop - start, np.uint32), np.empty(stop - start)
    for group in range(len(binning.groups)):
        feature, split_type = binning.groups[group]
        first, last = binning.starts[group], binning.starts[group + 1]
        group_bytes, edges = binned[first[0] : last[0]], binning.edges[first[1] : last[1]]
        values = columns[feature, start:stop]
        if split_type == CATEGORY:
            np.trunc(values, cleaned)
            count_below(edges, cleaned, ranks)
            _bin_categories(
                cleaned, ranks, edges, binning.outcomes[first[2] : last[2]], group_bytes
            )
            continue
        if split_type == NUMBER_OR_ZERO_MISSING:
            for row in range(len(values)):
                cleaned[row] = np.nan if abs(values[row]) <= ZERO_WIDTH else values[row]
            values = cleaned
        count_below(edges, values, ranks)
        _bin_numbers(values, ranks, group_bytes)


@kernel
def _bin_numbers(values: Floats, ranks: Ranks, binned: Bytes) -> None:
    for pair in range(len(binned) // 2):
        below = np.int32(pair * _THRESHOLDS_PER_COLUMN)
        for row in range(len(values)):
            byte = np.uint8(min(max(int(np.int32(ranks[row] - below)), 0), 255))
            binned[2 * pair, row] = byte
            binned[2 * pair + 1, row] = np.uint8(255) if np.isnan(values[row]) else byte


@kernel
def _bin_categories(
    values: Floats, ranks: Ranks, codes: Floats, outcomes: Words, binned: Bytes
) -> None:
    for row in range(len(values)):
        if ranks[row] < len(codes) and codes[ranks[row]] != values[row]:
            ranks[row] = len(codes)
    words = np.empty(len(values), np.uint64)
    for byte_column in range(len(binned)):
        if byte_column % 8 == 0:
            by_code = outcomes[byte_column // 8 * (len(codes) + 1) :]
            for row in range(len(values)):
                words[row] = by_code[ranks[row]]
        shift = np.uint64(byte_column % 8 * 8)
        for row in range(len(values)):
            binned[byte_column, row] = words[row] >> shift


def bin_rows_in_numpy(binning: BinningPlan, columns: Floats) -> Bytes:
    """Return the byte columns that `bin_rows` gives."""
    binned = np.empty((binning.starts[-1, 0], columns.shape[1]), np.uint8)
    for group, (feature, split_type) in enumerate(binning.groups):
        byte_columns, edge, outcome = map(slice, *binning.starts[group : group + 2])
        x, edges, group_bytes = columns[feature], binning.edges[edge], binned[byte_columns]
        if split_type == CATEGORY:
            ranks = np.where(np.isin(x := np.trunc(x), edges), edges.searchsorted(x), len(edges))
            words = binning.outcomes[outcome].reshape(-1, len(edges) + 1)[:, ranks]
            for byte in range(len(group_bytes)):
                group_bytes[byte] = words[byte // 8] >> (byte % 8 * 8)
            continue
        missing = np.isnan(x) | ((split_type == NUMBER_OR_ZERO_MISSING) & (abs(x) <= ZERO_WIDTH))
        below = np.arange(len(group_bytes) // 2)[:, None] * _THRESHOLDS_PER_COLUMN
        ranks = (edges.searchsorted(x) - below).clip(0, 255)
        group_bytes[::2], group_bytes[1::2] = (np.where(missing, end, ranks) for end in (0, 255))
    return binned
