"""A fitted text model, which gives a text's log-odds."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Int32s, Ints
from rarecast._core.jit import fallback_of, kernel
from rarecast._features.text.terms import terms_in_chunks

Weights = NDArray[np.float32]


class TextScorer(Struct, frozen=True, eq=False):
    """Log-odds are the intercept, plus the terms' weights over the root of their number.

    The number of terms counts as at least ``min_terms``. Otherwise each word of a text far shorter
    than the training texts would weigh several times as much as it ever did in training.
    """

    weights: Weights  # by hash bucket
    intercept: float
    min_terms: int = 1

    def scores(self, texts: Sequence[str | None]) -> Floats:
        """Return each text's log-odds; NaN where it is missing."""
        weights = self.weights.reshape(-1, 1)
        sums = [
            scaled_sums(terms.buckets, terms.starts, weights, self.min_terms)
            for terms in terms_in_chunks(texts)
        ]
        return np.concatenate(sums)[:, 0] + self.intercept


@kernel
def scaled_sums(terms: Int32s, starts: Ints, weights: Weights, min_terms: int) -> Floats:
    """Sum each text's rows of ``weights``, over the root of their number; NaN for no terms."""
    sums = np.zeros((len(starts) - 1, weights.shape[1]))
    for row in range(len(sums)):
        row_terms = terms[starts[row] : starts[row + 1]]
        for term in row_terms:
            for model in range(weights.shape[1]):
                sums[row, model] += weights[term, model]
        root = np.sqrt(max(len(row_terms), min_terms)) if len(row_terms) else np.nan
        for model in range(weights.shape[1]):
            sums[row, model] /= root
    return sums


@fallback_of(scaled_sums)
def _scaled_sums_in_numpy(terms: Int32s, starts: Ints, weights: Weights, min_terms: int) -> Floats:
    counts = np.diff(starts)
    rows = np.repeat(np.arange(len(counts)), counts)
    sums = [np.bincount(rows, term_weights, len(counts)) for term_weights in weights[terms].T]
    return np.transpose(sums / np.where(counts, np.sqrt(counts.clip(min_terms)), np.nan))
