"""Flagging exactly K rows: the most probable, and among equals the earliest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rarecast._core.arrays import Bools, Floats, Ints


@dataclass
class TopKCutoff:
    """Flags the rows above ``cut``, and the first ``ties`` rows at it. Rows must come in order."""

    cut: float
    ties: int

    def flag(self, probability: Floats) -> Bools:
        """Flag the next rows, and use up the ties among them."""
        flagged = probability > self.cut
        tied = np.flatnonzero(probability == self.cut)[: self.ties]
        flagged[tied] = True
        self.ties -= len(tied)
        return flagged


def highest(top: int, chunks: Iterable[Floats]) -> Floats:
    """Return the ``top`` highest probabilities, in row order."""
    return _best(top, chunks)[0]


def top_k_cutoffs(top: int, chunks: Iterable[Floats], count: int) -> list[TopKCutoff]:
    """Return a cutoff for each of ``count`` chunks, given at least its ``top`` highest values."""
    best, owner = _best(top, chunks)
    cut = float(best.min(initial=np.inf))
    return [TopKCutoff(cut, int(ties)) for ties in np.bincount(owner[best == cut], minlength=count)]


def _best(top: int, chunks: Iterable[Floats]) -> tuple[Floats, Ints]:
    """Return the highest probabilities and the chunk of each, holding few other rows in memory."""
    values, owners, held = [np.empty(0)], [np.empty(0, np.int64)], 0
    for index, chunk in enumerate(chunks):
        probability = chunk[~np.isnan(chunk)]  # a row with none takes no place
        values.append(probability)
        owners.append(np.full(len(probability), index))
        held += len(probability)
        if held > 2 * top:
            best, owner = _prune(top, values, owners)
            values, owners, held = [best], [owner], top
    return _prune(top, values, owners)


def _prune(top: int, values: list[Floats], owners: list[Ints]) -> tuple[Floats, Ints]:
    value, owner = np.concatenate(values), np.concatenate(owners)
    if len(value) <= top:
        return value, owner
    cut = np.partition(value, -top)[-top] if top else np.inf
    chosen = TopKCutoff(cut, top - int((value > cut).sum())).flag(value)
    return value[chosen], owner[chosen]
