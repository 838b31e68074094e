"""Tokens and hashes, on which saved models depend, and the solver against scikit-learn."""

import hashlib
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from rarecast._features.text import fit
from rarecast._features.text.terms import Terms, character_table

MASK, GOLDEN, PRIME = 2**64 - 1, 0x9E3779B97F4A7C15, 0x100000001B3


def tokens(text):
    return [text[start:end] for start, end in Terms.of([text]).spans]


def buckets(text):
    return Terms.of([text]).buckets.tolist()


def documented_buckets(text):
    """Follow docs/reference/model-format.md, for ASCII."""

    def fnv(token):
        state = 0xCBF29CE484222325
        for character in token:
            state = (state ^ ord(character)) * PRIME & MASK
        return state

    def bucket(kind, a, b=0):
        state = ((a ^ kind) * GOLDEN & MASK ^ b) * PRIME & MASK
        return ((state ^ state >> 32) * GOLDEN & MASK) >> 44

    words = re.findall(r"[a-z0-9]+|\S", text.lower())
    hashes = [0, 0, *map(fnv, words)]
    found = {bucket(4, (len(words) ** 2).bit_length())} if text else set()
    for k, word in enumerate(words, 2):
        found |= {
            bucket(0, hashes[k]),
            bucket(2, hashes[k - 1], hashes[k]),
            bucket(3, hashes[k - 2], hashes[k]),
        }
        found |= {bucket(1, fnv(word[:4]))} if len(word) > 4 else set()
    return found


@given(st.lists(st.text("aAbc19 ,!\n", max_size=40), max_size=5))
def test_the_terms_are_the_documented_ones_whatever_the_other_rows(texts):
    terms = Terms.of(texts)
    for text, own in zip(texts, np.split(terms.buckets, terms.starts[1:-1]), strict=False):
        assert sorted(own) == sorted(documented_buckets(text))


def test_the_characters_and_hashes_never_change():
    table = b"".join(each.astype("<u4").tobytes() for each in character_table())
    assert hashlib.sha256(table).hexdigest()[:16] == "16d28b5fc6d438d8"
    assert buckets("Héllo 世界") == [
        118274,
        76448,
        301065,
        164511,
        368254,
        533355,
        1018303,
        616098,
        1047260,
        879956,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Win £500 now!", ["Win", "£", "500", "now", "!"]),
        ("無料です ok", ["無", "料", "で", "す", "ok"]),
        ("привет, мир😀", ["привет", ",", "мир", "😀"]),
        (" \u200b ", []),
    ],
)
def test_tokens(text, expected):
    assert tokens(text) == expected


@pytest.mark.parametrize("spelling", ["CAFÉ  free", "cafe\u0301\u00a0free", "\uff43afe fr\u200dee"])
def test_case_accents_width_and_invisible_characters_do_not_matter(spelling):
    assert buckets(spelling) == buckets("cafe free")


def test_curly_quotes_and_the_forms_of_kana_do_not_matter():
    assert (
        buckets("don\u2019t ｶﾞｲﾄﾞ") == buckets("don't ガイド") == buckets("don't カ\u3099イト\u3099")
    )


@given(st.text(st.characters(), max_size=30))
def test_any_text_has_distinct_terms_within_the_table(text):
    found = buckets(text)
    assert len(set(found)) == len(found) >= bool(text)
    assert all(0 <= each < 2**20 for each in found)


def test_the_solver_reaches_scikit_learns_optimum():
    rng = np.random.default_rng(0)
    has = csr_array((rng.random((300, 40)) < 0.2) | (np.arange(40) == 0))
    event, variance = rng.random(300) < 0.2, rng.uniform(0.5, 4, (40, 8)).astype("f4")
    weight = rng.choice([0, 0.5, 1, 30], (300, 8))
    intercepts, order = np.zeros(8), np.concatenate([rng.permutation(300) for _ in range(400)])
    weights = fit.solve(
        has.indices, has.indptr.astype(int), event, weight, variance, intercepts, order, 1
    )
    x = has.toarray() / np.sqrt(has.sum(axis=1))[:, None]
    for k in (0, 7):
        design = np.c_[x * np.sqrt(variance[:, k]), np.full(300, np.sqrt(fit._INTERCEPT_VARIANCE))]
        peer = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-10)
        expected = peer.fit(design, event, weight[:, k]).decision_function(design)
        np.testing.assert_allclose(x @ weights[:, k] + intercepts[k], expected, atol=2e-3)
