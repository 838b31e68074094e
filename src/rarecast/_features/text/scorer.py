"""A fitted text model: a text's log-odds, and the words that weighed most in them."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import kernel
from rarecast._features.text.terms import Int32s, Terms, terms_in_chunks

Weights = NDArray[np.float32]

_MAX_WORDS, _JOINING_SHARE = 4, 0.25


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
        sums = np.bincount(terms.tokens[of_tokens].ravel(), weights.repeat(2), len(terms.spans))
        shares, spans, words = np.asarray(sums, float), terms.spans.tolist(), dict[str, str]()
        for token in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)].tolist():
            if shares[token] > 0 and len(words) < _MAX_WORDS:
                word = _take_word(text, spans, shares, token)
                words |= {word.casefold(): word} if word and word.casefold() not in words else {}
        return ", ".join(words.values()) or "(no word)"


def _take_word(text: str, spans: list[list[int]], shares: Floats, token: int) -> str:
    """Return a token, with those that touch it and weigh much too; or "" if it is punctuation.

    In a script without spaces, that joins characters into words. Their shares are used up.
    """

    def kind(k: int) -> str:
        return unicodedata.category(text[spans[k][0]])[0]

    def joins(k: int, left: int) -> bool:
        touches = 0 <= k < len(spans) and spans[left][1] == spans[left + 1][0]
        return touches and (kind(left + 1) == "M" or (kind(k) in "LM" and shares[k] > least))

    if kind(token) == "P":
        return ""
    first = last = token
    least = _JOINING_SHARE * shares[token]
    while joins(first - 1, first - 1):
        first -= 1
    while joins(last + 1, last):
        last += 1
    shares[first : last + 1] = 0
    return text[spans[first][0] : spans[last][1]]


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
