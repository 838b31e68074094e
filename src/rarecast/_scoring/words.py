"""The words that did most to raise or to lower a text's score."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._features.text.scorer import TextScorer
from rarecast._features.text.terms import MAX_CHARACTERS, Terms

_MAX_WORDS, _JOINING_SHARE = 4, 0.25
_CHUNK_ROWS = 2048


def strongest_words(
    scorer: TextScorer, texts: Sequence[str | None], is_raising: Bools
) -> list[str | None]:
    """Name a few words of each text, strongest first. A missing text stays missing."""
    named: list[str | None] = []
    for start in range(0, len(texts), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        words_by_text = _words(scorer, texts[rows], is_raising[rows])
        named += (
            text and (", ".join(words.values()) or "(no word)")
            for text, words in zip(texts[rows], words_by_text, strict=True)
        )
    return named


def _words(
    scorer: TextScorer, texts: Sequence[str | None], is_raising: Bools
) -> list[dict[str, str]]:
    """Return each text's words by their folded form. Each round takes a token from every text."""
    tokens = _Tokens(scorer, texts, is_raising)
    words: list[dict[str, str]] = [{} for _ in texts]
    ranked = np.flatnonzero((tokens.share > 0) & (tokens.kind != b"P"))
    # Complex numbers sort by their real part and then the other, quicker than `lexsort` does.
    ranked = ranked[np.argsort(tokens.row[ranked] - 1j * tokens.share[ranked], kind="stable")]
    bounds = np.searchsorted(tokens.row[ranked], np.arange(len(texts) + 1))
    rows, position, counts = np.arange(len(texts)), bounds[:-1], np.zeros(len(texts), np.int64)
    while (goes_on := (position < bounds[rows + 1]) & (counts[rows] < _MAX_WORDS)).any():
        rows, position = rows[goes_on], position[goes_on]
        unused = ranked[position][tokens.share[ranked[position]] > 0]
        owners = tokens.row[unused].tolist()
        for row, word in zip(owners, tokens.take_words(unused), strict=True):
            words[row].setdefault(word.casefold(), word)
        counts[owners] = [len(words[row]) for row in owners]
        position += 1
    return words


class _Tokens:
    """The tokens of some texts, end to end, each with its share of its text's score."""

    def __init__(self, scorer: TextScorer, texts: Sequence[str | None], is_raising: Bools) -> None:
        terms, cut = Terms.of(texts), [(text or "")[:MAX_CHARACTERS] for text in texts]
        self.row = np.repeat(np.arange(len(cut)), terms.token_counts)
        # A token pair's weight is shared by its two tokens. The weight of the text's length goes to
        # no token.
        weights = scorer.weights[terms.buckets].repeat(2)
        sums = np.bincount(terms.tokens.ravel() + 1, weights, len(self.row) + 1)[1:]
        self.share: Floats = np.where(is_raising[self.row], sums, -sums)
        # A space between the texts keeps their tokens from touching.
        self._text, lengths = " ".join(cut), np.array([*map(len, cut)]) + 1
        self._start, self._end = terms.spans.T + (np.cumsum(lengths) - lengths)[self.row]
        codes = np.frombuffer(self._text.encode("utf-32-le"), np.uint32)
        self.kind = _major_categories(codes[self._start])
        self._touches_previous = np.zeros(len(self.row) + 1, np.bool_)
        self._touches_previous[1:-1] = self._end[:-1] == self._start[1:]

    def take_words(self, tokens: Ints) -> list[str]:
        """Return each token with those that touch it and weigh much too, and use up their shares.

        In a script without spaces, that joins characters into words.
        """
        least = _JOINING_SHARE * self.share[tokens]
        first, last = self._word_ends(tokens, least, -1), self._word_ends(tokens, least, 1)
        for offset in range((last - first).max(initial=0) + 1):
            self.share[np.minimum(first + offset, last)] = 0
        spans = zip(self._start[first].tolist(), self._end[last].tolist(), strict=True)
        return [self._text[start:end] for start, end in spans]

    def _word_ends(self, tokens: Ints, least: Floats, step: int) -> Ints:
        ends, growing = tokens.copy(), np.arange(len(tokens))
        while len(growing := growing[self._touches_previous[ends[growing] + (step > 0)]]):
            beside = ends[growing] + step
            kind, is_heavy = self.kind[beside], self.share[beside] > least[growing]
            is_mark = self.kind[beside + (step < 0)] == b"M"  # the later of the two
            growing = growing[is_mark | (((kind == b"L") | (kind == b"M")) & is_heavy)]
            ends[growing] += step
        return ends


def _major_categories(codes: NDArray[np.uint32]) -> NDArray[np.bytes_]:
    """Return the first letter of each character's Unicode category."""
    present = np.flatnonzero(np.bincount(codes))
    table = np.zeros(codes.max(initial=0) + 1, "S1")
    table[present] = [unicodedata.category(chr(code))[0] for code in present.tolist()]
    return table[codes]
