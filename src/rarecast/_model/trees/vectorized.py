"""Scoring trees on a block of rows at once, without branches: the quick way for many rows.

Features are first binned to bytes, so that every kind of split becomes one test on one byte. A
*byte column* holds a byte for each row of the block, and a row moves at a split exactly when
``column[row] & mask > cut``. For a number, a pair of byte columns holds its rank among up to 255
thresholds: missing is lowest in the first and highest in the second. For a category, one holds the
outcomes of eight splits, a bit each.

Each row then has one byte for its leaf so far, and the splits are applied in creation order, each
as the same update of every row. That is more work than a traversal, but the compiler does it for
32 or 64 rows an instruction.
"""

from typing import Any, NamedTuple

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
    offsets,
)

Words = NDArray[np.uint64]

_THRESHOLDS_A_LANE = 255

Leaves = NDArray[np.unsignedinteger[Any]]

_BLOCK = 2048  # rows whose lanes stay in the processor's cache
_VECTOR = 64
_MOST_LEAVES = 4096  # a replay's time grows with the leaves, a walk's with their logarithm
_MOST_ANSWER_BYTES = 2**27


class Recoding(NamedTuple):
    """How to fill the lanes. A *source* is one feature under one way of reading it."""

    sources: Ints  # a row for each: feature, reading
    starts: Ints  # a row for each and one more: where its lanes, edges and answers start
    edges: Floats  # the distinct thresholds or listed codes of each source, in order
    answers: Words  # for each 64 category splits: a word for each code, and one for any other


class Tests(NamedTuple):
    """The test of each split."""

    lane: NDArray[np.uint32]
    mask: Bytes
    cut: Bytes


def answer_bytes(forest: Forest) -> int:
    """Return about how much memory the answers of the category splits would take."""
    codes = min(len(forest.codes), int(forest.codes.max(initial=0)) + 1)
    return int(np.count_nonzero(forest.listed)) * codes // 8


def plan_lanes(forest: Forest) -> tuple[Recoding, Tests]:
    """Give each split its lane and its test."""
    count = len(forest.parent)
    tests = Tests(np.zeros(count, np.uint32), np.full(count, 255, "u1"), np.zeros(count, "u1"))
    key = forest.feature.astype(np.int64) * 3 + forest.reading
    keys, sizes = np.unique(key, return_counts=True)
    order, bounds = np.argsort(key, kind="stable"), offsets(sizes)
    first_code = offsets(forest.listed)
    starts, edges, answers = [(0, 0, 0)], [np.empty(0)], [np.empty(0, np.uint64)]
    for source in range(len(keys)):
        splits = order[bounds[source] : bounds[source + 1]]
        lane, edge, answer = starts[-1]
        if keys[source] % 3 == CATEGORY:
            distinct, words = _answers(forest, splits, first_code)
            byte, bit = np.divmod(np.arange(len(splits)), 8)
            tests.lane[splits], tests.mask[splits] = lane + byte, 1 << bit
            answers.append(words.ravel())
            starts.append((lane + int(byte[-1]) + 1, edge + len(distinct), answer + words.size))
        else:
            distinct, rank = np.unique(forest.threshold[splits], return_inverse=True)
            pair, tests.cut[splits] = np.divmod(rank, _THRESHOLDS_A_LANE)
            tests.lane[splits] = lane + 2 * pair + ~forest.missing_stays[splits]
            starts.append((lane + 2 * int(pair.max()) + 2, edge + len(distinct), answer))
        edges.append(distinct)
    sources = np.column_stack(np.divmod(keys, 3))
    recoding = Recoding(sources, np.array(starts), np.concatenate(edges), np.concatenate(answers))
    return recoding, tests


def _answers(forest: Forest, splits: Ints, first_code: Ints) -> tuple[Floats, Words]:
    """Return the codes that these splits list, and for each a set bit wherever it moves."""
    listed = forest.listed[splits]
    owner = np.repeat(np.arange(len(splits)), listed)
    places = np.arange(len(owner)) + (first_code[splits] - offsets(listed)[:-1])[owner]
    distinct, rank = np.unique(forest.codes[places], return_inverse=True)
    stays = np.zeros(((len(splits) + 63) // 64, len(distinct) + 1), np.uint64)
    np.bitwise_or.at(stays, (owner // 64, rank), np.uint64(1) << (owner % 64).astype(np.uint64))
    return distinct.astype(np.float64), ~stays


@kernel
def fill_lanes(recoding: Recoding, columns: Floats, start: int, stop: int, lanes: Bytes) -> None:
    """Recode the rows from ``start`` to ``stop``."""
    ranks, read = np.empty(stop - start, np.uint32), np.empty(stop - start)
    for source in range(len(recoding.sources)):
        feature, reading = recoding.sources[source]
        first, last = recoding.starts[source], recoding.starts[source + 1]
        own, edges = lanes[first[0] : last[0]], recoding.edges[first[1] : last[1]]
        values = columns[feature, start:stop]
        if reading == CATEGORY:
            np.trunc(values, read)
            count_below(edges, read, ranks)
            _fill_category(read, ranks, edges, recoding.answers[first[2] : last[2]], own)
            continue
        if reading == NUMBER_OR_ZERO_MISSING:
            for row in range(len(values)):
                read[row] = np.nan if abs(values[row]) <= ZERO_WIDTH else values[row]
            values = read
        count_below(edges, values, ranks)
        _fill_number(values, ranks, own)


@kernel
def _fill_number(values: Floats, ranks: Ranks, lanes: Bytes) -> None:
    for pair in range(len(lanes) // 2):
        below = np.int32(pair * _THRESHOLDS_A_LANE)
        for row in range(len(values)):
            byte = np.uint8(min(max(int(np.int32(ranks[row] - below)), 0), 255))
            lanes[2 * pair, row] = byte
            lanes[2 * pair + 1, row] = np.uint8(255) if np.isnan(values[row]) else byte


@kernel
def _fill_category(
    values: Floats, ranks: Ranks, codes: Floats, answers: Words, lanes: Bytes
) -> None:
    for row in range(len(values)):
        if ranks[row] < len(codes) and codes[ranks[row]] != values[row]:
            ranks[row] = len(codes)
    words = np.empty(len(values), np.uint64)
    for lane in range(len(lanes)):
        if lane % 8 == 0:
            by_code = answers[lane // 8 * (len(codes) + 1) :]
            for row in range(len(values)):
                words[row] = by_code[ranks[row]]
        shift = np.uint64(lane % 8 * 8)
        for row in range(len(values)):
            lanes[lane, row] = words[row] >> shift


def suits_replay(forest: Forest) -> bool:
    """Say whether replaying is quicker than walking, and modest in memory."""
    small_trees = forest.splits.max(initial=0) < _MOST_LEAVES
    return bool(small_trees) and answer_bytes(forest) <= _MOST_ANSWER_BYTES


class Replayer:
    """A forest with each split reduced to a test on one byte."""

    def __init__(self, forest: Forest) -> None:
        leaf_type = np.min_scalar_type(forest.splits.max(initial=0))
        # Trees go in fours. Those that fill the last four have one leaf, worth 0.
        spare = -forest.n_trees % 4
        self._plan = (
            *plan_lanes(forest),
            offsets(np.pad(forest.splits, (0, spare))),
            forest.parent.astype(leaf_type),
            np.pad(forest.value, (0, spare)),
        )

    def add(self, columns: Floats, total: Floats) -> None:
        """Add each row's leaf values to its total, in tree order."""
        _replay(*self._plan, columns, total)


@kernel
def _replay(
    recoding: Recoding,
    tests: Tests,
    starts: Ints,
    parent: Leaves,
    value: Floats,
    columns: Floats,
    total: Floats,
) -> None:
    # Whole vectors only: the bytes beyond the last row reach some leaf, which nothing reads.
    width = min(_BLOCK, -(-len(total) // _VECTOR) * _VECTOR)
    lanes = np.zeros((recoding.starts[-1, 0], width), np.uint8)
    leaves = np.empty((4, width), parent.dtype)
    for start in range(0, len(total), _BLOCK):
        stop = min(start + _BLOCK, len(total))
        fill_lanes(recoding, columns, start, stop, lanes)
        block = total[start:stop]
        for tree in range(0, len(starts) - 1, 4):
            for i in range(4):
                _grow(tests, parent, starts[tree + i], starts[tree + i + 1], lanes, leaves[i])
            a = value[starts[tree] + tree :]
            b = value[starts[tree + 1] + tree + 1 :]
            c = value[starts[tree + 2] + tree + 2 :]
            d = value[starts[tree + 3] + tree + 3 :]
            for row in range(len(block)):
                so_far = block[row] + a[leaves[0, row]] + b[leaves[1, row]]
                block[row] = so_far + c[leaves[2, row]] + d[leaves[3, row]]


@kernel
def _grow(tests: Tests, parent: Leaves, first: int, end: int, lanes: Bytes, leaves: Leaves) -> None:
    """Find each row's leaf in one tree, four splits to a pass over the rows."""
    leaves[:] = 0
    for split in range(first, end, 4):
        # A split that is repeated moves nobody, so the last one can fill the last pass.
        a = _step(tests, parent, first, split)
        b = _step(tests, parent, first, min(split + 1, end - 1))
        c = _step(tests, parent, first, min(split + 2, end - 1))
        d = _step(tests, parent, first, min(split + 3, end - 1))
        for row in range(len(leaves)):
            leaf = _apply(a, lanes[a[0], row], leaves[row])
            leaf = _apply(b, lanes[b[0], row], leaf)
            leaf = _apply(c, lanes[c[0], row], leaf)
            leaves[row] = _apply(d, lanes[d[0], row], leaf)


@kernel
def _step(tests: Tests, parent: Leaves, first: int, split: int) -> tuple[int, int, int, int, int]:
    new = parent.dtype.type(split - first + 1)
    return tests.lane[split], tests.mask[split], tests.cut[split], parent[split], new  # type: ignore[return-value]


@kernel
def _apply(step: tuple[int, int, int, int, int], byte: int, leaf: int) -> int:
    _, mask, cut, old, new = step
    return new if (leaf == old) & (np.uint8(byte & mask) > cut) else leaf
