"""A fitted text model: a text's log-odds, and the words that weighed most in them."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._features.text.terms import Int32s, Terms, terms_in_chunks

Weights = NDArray[np.float32]

_MAX_TOKENS_NAMED = 4


class TextScorer(Struct, frozen=True, eq=False):
    """Log-odds are the intercept, plus the terms' weights over the root of their number."""

    weights: Weights  # by hash bucket
    intercept: float

    def scores(self, texts: Sequence[str | None]) -> Floats:
        """Return each text's log-odds; NaN where it is missing."""
        weights = self.weights.reshape(-1, 1)
        sums = [scaled_sums(t.buckets, t.starts, weights) for t in terms_in_chunks(texts)]
        return np.concatenate(sums)[:, 0] + self.intercept

    def strongest_words(self, text: str, is_raising: bool) -> str:
        """Name the words that did most to raise a text's score, or to lower it."""
        terms = Terms.of([text])
        of_tokens = terms.tokens[:, 0] >= 0
        weights = self.weights[terms.buckets[of_tokens]] * (1 if is_raising else -1)
        # A pair's weight is shared by its two tokens.
        shares = np.bincount(terms.tokens[of_tokens].ravel(), weights.repeat(2), len(terms.spans))
        ranked = np.argsort(-shares, kind="stable")[:_MAX_TOKENS_NAMED]
        spans: list[list[int]] = []
        for start, end in terms.spans[ranked[shares[ranked] > 0]].tolist():
            # Tokens that touch, as those of a script without spaces do, are shown as one.
            touching = [span for span in spans if start == span[1] or end == span[0]]
            if touching:
                touching[0][:] = min(start, touching[0][0]), max(end, touching[0][1])
            else:
                spans.append([start, end])
        return ", ".join(dict.fromkeys(text[start:end] for start, end in spans))


@kernel
def scaled_sums(terms: Int32s, starts: Ints, weights: Weights) -> Floats:
    """Sum each text's rows of ``weights``, over the root of their number. It is NaN for none."""
    sums = np.zeros((len(starts) - 1, weights.shape[1]))
    for row in range(len(sums)):
        own = terms[starts[row] : starts[row + 1]]
        for term in own:
            for model in range(weights.shape[1]):
                sums[row, model] += weights[term, model]
        for model in range(weights.shape[1]):
            sums[row, model] /= np.sqrt(len(own))
    return sums
