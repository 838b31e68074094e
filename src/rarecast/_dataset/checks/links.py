"""Linking rows that are copies but for some cells or some words, as record linkage does.

Two rows are linked if they agree in so many rare values that no pair of the table should by chance.
A text has several values: the MinHashes of its word triples (Broder 1997), each of which two texts
share with the probability that they share a triple.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import Column
from rarecast._core.hashing import hash_pairs, hash_texts
from rarecast._rows.row_key import cell_keys

_MAX_COLUMNS, _MAX_WORDS, _MINHASHES = 30, 100, 8
_NEIGHBOURS = 2  # the following rows with the same value that each row is compared with
_MARGIN = 100  # by this factor a link is less likely than one pair among all the pairs


def linked_rows(frame: pl.DataFrame, columns: Sequence[Column]) -> Ints:
    """Return, for each row, the first of the rows that links join it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, values, rarities = frame.height, [], []
    for cells, is_filled in _values(frame, columns):
        _, index, counts = np.unique(cells, return_inverse=True, return_counts=True)
        values.append(index)
        rarities.append(np.log(rows / counts)[index] * is_filled)
    telling = np.argsort([-rarity.mean() for rarity in rarities], kind="stable")[:_MAX_COLUMNS]
    links = [np.empty((2, 0), np.int64)]
    for shared in telling:
        order = np.argsort(values[shared], kind="stable")
        pairs = np.hstack([(order[:-lag], order[lag:]) for lag in range(1, _NEIGHBOURS + 1)])
        first, second = pairs = pairs[:, np.equal(*values[shared][pairs])]
        evidence = sum(
            (values[j][first] == values[j][second]) * rarities[j][first] for j in telling
        )
        links.append(pairs[:, evidence > np.log(_MARGIN * rows**2)])
    ends = np.hstack(links)
    graph = coo_array((np.ones(ends.shape[1], np.bool_), tuple(ends)), (rows, rows))
    component = connected_components(graph, directed=False)[1]
    return np.asarray(np.unique(component, return_index=True)[1][component])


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
