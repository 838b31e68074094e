"""The strongest words of many texts at once, against the rule applied to one text at a time."""

import unicodedata

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rarecast._features.text.terms import Terms
from rarecast._scoring.words import strongest_words
from tests.model.test_fallbacks import SCORER, TEXTS


def words_of(text, is_raising):
    terms = Terms.of([text])
    shares, spans, words = np.zeros(len(terms.spans)), terms.spans.tolist(), {}
    for bucket, tokens in zip(terms.buckets, terms.tokens, strict=True):
        for token in tokens[tokens >= 0]:
            shares[token] += SCORER.weights[bucket] * (1 if is_raising else -1)
    kinds = [unicodedata.category(text[start])[0] for start, _ in spans]

    def joins(k, left):
        touches = 0 <= k < len(spans) and spans[left][1] == spans[left + 1][0]
        return touches and (kinds[left + 1] == "M" or (kinds[k] in "LM" and shares[k] > least))

    for token in np.argsort(-shares, kind="stable"):
        if shares[token] > 0 and len(words) < 4 and kinds[token] != "P":
            first, last, least = token, token, shares[token] / 4
            while joins(first - 1, first - 1):
                first -= 1
            while joins(last + 1, last):
                last += 1
            shares[first : last + 1] = 0
            word = text[spans[first][0] : spans[last][1]]
            words.setdefault(word.casefold(), word)
    return ", ".join(words.values()) or "(no word)"


@settings(max_examples=300)
@given(TEXTS, st.booleans())
def test_a_text_has_its_own_words_whatever_its_neighbours(texts, first_is_raising):
    is_raising = np.arange(len(texts)) % 2 != first_is_raising
    expected = [text and words_of(text, up) for text, up in zip(texts, is_raising, strict=True)]
    assert strongest_words(SCORER, texts, is_raising) == expected


def test_many_texts_and_long_ones():
    texts = ["a A b. 漢字 c d e", None, "x " * 6000 + "beyond the limit", "last"]
    expected = [text and words_of(text, True) for text in texts]
    padded = ["a"] * 2046 + texts
    assert strongest_words(SCORER, padded, np.ones(len(padded), bool))[-4:] == expected
