"""Linking rows that are copies but for some cells or some words, as record linkage does.

Two rows are linked if they agree in so many rare values that no pair of the table should by chance.
If they differ only where one is blank, it is enough that few rows should have such a match.
A text has several values: the MinHashes of its word triples (Broder 1997), each of which two texts
share with the probability that they share a triple.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column
from rarecast._core.hashing import Hashes, hash_pairs, hash_rows, hash_texts
from rarecast._rows.row_key import cell_keys, joint_keys

_MAX_COLUMNS, _MAX_WORDS, _MINHASHES = 30, 100, 8
_BLOCK = 4  # about how many rows share a block's values by chance
_NEIGHBOURS = 2  # the following rows of its block that each row is compared with
_MAX_HASHED = 20_000  # rows
_MARGIN = 100  # by this factor a link is less likely than one pair among all the pairs


def linked_rows(frame: pl.DataFrame, columns: Sequence[Column]) -> Ints:
    """Return, for each row, the first of the rows that links join it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, values, rarities, filled = frame.height, [], [], []
    for cells, is_filled in _values(frame, columns):
        _, index, counts = np.unique(cells, return_inverse=True, return_counts=True)
        values.append(index)
        rarities.append(np.log(rows / counts)[index] * is_filled)
        filled.append(is_filled)
    information = np.array([rarity.mean() for rarity in rarities])
    telling = np.argsort(-information, kind="stable")[:_MAX_COLUMNS]
    links = [np.empty((2, 0), np.int64)]
    for start in range(len(telling)):
        # Compare the rows that share a block of columns, just long enough to tell most rows apart.
        rotated = np.roll(telling, -start)
        length = 1 + information[rotated].cumsum().searchsorted(np.log(rows / _BLOCK))
        first, second = pairs = _neighbours(joint_keys(values[j] for j in rotated[:length]))
        evidence, conflicts = np.zeros(len(first)), np.zeros(len(first), np.bool_)
        for j in telling:
            agrees = values[j][first] == values[j][second]
            evidence += agrees * rarities[j][first]
            conflicts |= ~agrees & filled[j][first] & filled[j][second]
        # Rows can agree in part in many ways, but in all their filled cells only in one.
        links.append(pairs[:, evidence > np.log(_MARGIN * np.where(conflicts, rows**2, rows))])
    ends = np.hstack(links)
    graph = coo_array((np.ones(ends.shape[1], np.bool_), tuple(ends)), (rows, rows))
    component = connected_components(graph, directed=False)[1]
    return np.asarray(np.unique(component, return_index=True)[1][component])


def _neighbours(keys: Ints) -> Ints:
    """Return pairs of rows with equal keys, as two rows of positions."""
    order = np.argsort(keys, kind="stable")
    pairs = np.hstack([(order[:-lag], order[lag:]) for lag in range(1, _NEIGHBOURS + 1)])
    return pairs[:, np.equal(*keys[pairs])]


def partial_hashes(cells: Floats, texts: Iterable[pl.Series]) -> list[Hashes]:
    """Hash parts of the first rows, to recognise a row that was edited.

    A part is half the cells, to two digits, or two of a text's MinHashes. The halves are those of a
    Hadamard matrix, so one of them avoids any three columns.
    """
    cells = cells[:_MAX_HASHED]
    with np.errstate(all="ignore"):
        scale = 10 ** (np.floor(np.log10(np.abs(cells))) - 1)
        rounded = np.where(cells == np.rint(cells), cells, np.rint(cells / scale) * scale)
    parities = np.bitwise_count(np.arange(1, 8)[:, None] & np.arange(cells.shape[1])) % 2 == 0
    halves = [half for half in np.unique([*parities, *~parities], axis=0) if half.any()]
    pairs = ([least for least, _ in islice(_minhashes(t.head(_MAX_HASHED)), 2)] for t in texts)
    return [
        *(hash_rows(rounded[:, half]) for half in halves),
        *(hash_pairs(*pair).view(np.uint64) for pair in pairs),
    ]


def _values(frame: pl.DataFrame, columns: Sequence[Column]) -> Iterator[tuple[Ints, Bools]]:
    """Yield the keys of each column's cells, and which of the cells hold anything."""
    for column in columns:
        cells = frame[column.name].alias("")
        if column.kind == "text":
            yield from _minhashes(cells)
        else:
            yield cell_keys(frame, column), cells.is_not_null().to_numpy()


def _minhashes(texts: pl.Series) -> Iterator[tuple[Ints, Bools]]:
    words = texts.fill_null("").str.to_lowercase().str.extract_all(r"\w+").list.head(_MAX_WORDS)
    lengths = words.list.len().to_numpy().astype(np.int64)
    row = np.repeat(np.arange(len(texts)), lengths)
    hashes = hash_texts(words.explode().drop_nulls())
    is_triple = row[:-2] == row[2:]
    triples = hash_pairs(hash_pairs(hashes[:-2], hashes[1:-1]), hashes[2:])[is_triple]
    for seed in range(_MINHASHES):
        least = np.full(len(texts), np.iinfo(np.int64).max)
        np.minimum.at(least, row[:-2][is_triple], hash_pairs(triples, np.array([seed])))
        yield least, lengths > 2
