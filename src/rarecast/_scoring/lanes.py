"""Recoding features as bytes, so that every kind of split becomes one test on one byte.

A *lane* holds a byte for each row of a block, and a row moves at a split exactly when
``lane[row] & mask > cut``. For a number, a pair of lanes holds its rank among up to 255
thresholds: missing is lowest in the first lane and highest in the second. For a category, a lane
holds the answers of eight splits, a bit each.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._scoring.forest import (
    CATEGORY,
    NUMBER_OR_ZERO_MISSING,
    ZERO_WIDTH,
    Bytes,
    Forest,
    offsets,
)
from rarecast._scoring.search import Ranks, count_below

Words = NDArray[np.uint64]

_THRESHOLDS_A_LANE = 255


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
