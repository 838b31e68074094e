"""Cutting texts into tokens, and hashing the terms that a text model weighs.

Saved models depend on every detail here, so none may change: docs/reference/model-format.md
describes them, and a test pins them. Characters are classed by Unicode 3.2, which Python keeps
frozen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any
from unicodedata import ucd_3_2_0 as unicode

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Int32s, Ints
from rarecast._core.hashing import FNV_OFFSET, FNV_PRIME, GOLDEN, Hashes, hash_runs
from rarecast._core.jit import fallback_of, kernel

BITS = 20
BUCKETS = 2**BITS
MAX_CHARACTERS = 10_000  # of a cell; the rest is not read
_PREFIX = 4
_CHUNK_ROWS = 2048

_SINGLE, _LETTER, _SPACE, _IGNORED = range(4)  # a single character is a token by itself
# Thai to Myanmar, Khmer, and the ideographs, kana and Hangul: their words are long or unspaced.
_UNSPACED = ((0x0E00, 0x10A0), (0x1780, 0x1800), (0x2E80, 0xFB00))
_ACCENTS = {*range(0x300, 0x370), 0x3099, 0x309A}  # the last two are the voicing marks of kana
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")

_WORD, _STEM, _PAIR, _SKIP, _LENGTH = (np.uint64(kind) for kind in range(5))


@dataclass(frozen=True)
class Terms:
    """The distinct terms of each of some texts, as hash buckets."""

    buckets: Int32s
    starts: Ints  # the index of each text's first term, and then the number of terms
    tokens: Int32s  # for each term, its first and last token; -1 for the text's length
    spans: Int32s  # for each token, its first character and its end, within its text
    token_counts: Ints  # of each text

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> "Terms":
        """Hash the terms. A missing text has none."""
        cut = [(text or "")[:MAX_CHARACTERS] for text in texts]
        codes = np.frombuffer("".join(cut).encode("utf-32-le", "replace"), np.uint32)
        return cls(*_terms(codes, np.array([*map(len, cut)], np.int64), *character_table()))


def terms_in_chunks(texts: Sequence[str | None]) -> Iterator[Terms]:
    """Yield the terms of a few texts at a time, to bound the memory; at least one chunk."""
    for start in range(0, max(len(texts), 1), _CHUNK_ROWS):
        yield Terms.of(texts[start : start + _CHUNK_ROWS])


@cache
def character_table() -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Return the class and the folded form of each of the first 65,536 characters."""
    classes, folded = np.full(2**16, _SINGLE, np.uint8), np.arange(2**16, dtype=np.uint32)
    for code in chain(range(0x2E80), range(0x3000, 0x3100), range(0xFB00, 2**16)):
        folded[code] = plain = _folded(chr(code))
        category = unicode.category(chr(plain))
        if plain in _ACCENTS or category == "Cf" or 0xFE00 <= plain < 0xFE10:
            classes[code] = _IGNORED
        elif category[0] == "Z" or category == "Cc":
            classes[code] = _SPACE
        elif category[0] in "LMN" and not any(low <= plain < high for low, high in _UNSPACED):
            classes[code] = _LETTER
    return classes, folded


def _folded(character: str) -> int:
    """Drop letter case, accents, width and the curl of a quote, where that leaves one character."""
    if unicode.category(character) == "Cn":
        return ord(character)
    decomposed = unicode.normalize("NFKD", character.translate(_QUOTES))
    parts = [c for c in decomposed if ord(c) not in _ACCENTS] or [*decomposed]
    plain = parts[0] if len(parts) == 1 else character
    lower = plain.casefold()
    return ord(lower if len(lower) == 1 and unicode.category(lower) != "Cn" else plain)


@kernel
def _terms(
    codes: NDArray[np.uint32], lengths: Ints, classes: NDArray[np.uint8], folded: NDArray[np.uint32]
) -> tuple[Int32s, Ints, Int32s, Int32s, Ints]:
    most = 3 * len(codes) + len(lengths)  # a token has a fourth term only if it is long
    buckets, tokens = np.empty(most, np.int32), np.empty((most, 2), np.int32)
    spans, starts = np.empty((len(codes), 2), np.int32), np.zeros(len(lengths) + 1, np.int64)
    is_seen, counts = np.zeros(BUCKETS // 64, np.uint64), np.empty_like(lengths)
    terms = count = end = 0

    def add(terms: int, kind: np.uint64, a: np.uint64, b: np.uint64, first: int, last: int) -> int:
        state = ((a ^ kind) * GOLDEN ^ b) * FNV_PRIME
        bucket = ((state ^ (state >> np.uint64(32))) * GOLDEN) >> np.uint64(64 - BITS)
        word, bit = bucket >> np.uint64(6), np.uint64(1) << (bucket & np.uint64(63))
        if is_seen[word] & bit:
            return terms
        is_seen[word] |= bit
        buckets[terms], tokens[terms, 0], tokens[terms, 1] = bucket, first, last
        return terms + 1

    for row in range(len(lengths)):
        text, end = codes[end : end + lengths[row]], end + lengths[row]
        first, at, none = count, 0, np.uint64(0)
        previous = before_previous = none
        while at < len(text):
            start, at, letters, word, stem = _next_token(text, at, classes, folded)
            if not letters:
                break
            spans[count, 0], spans[count, 1] = start, at
            terms = add(terms, _WORD, word, none, count, count)
            terms = add(terms, _PAIR, previous, word, max(count - 1, first), count)
            terms = add(terms, _SKIP, before_previous, word, max(count - 2, first), count)
            if letters > _PREFIX:
                terms = add(terms, _STEM, stem, none, count, count)
            count, previous, before_previous = count + 1, word, previous
        if len(text):
            square, digits = (count - first) ** 2, 0
            while square >> digits:
                digits += 1
            terms = add(terms, _LENGTH, np.uint64(digits), none, -1, -1)
        for bucket in buckets[starts[row] : terms]:
            is_seen[bucket >> 6] = 0
        starts[row + 1], counts[row] = terms, count - first
    return buckets[:terms], starts, tokens[:terms], spans[:count], counts


@kernel
def _next_token(
    text: NDArray[np.uint32], at: int, classes: NDArray[np.uint8], folded: NDArray[np.uint32]
) -> tuple[int, int, int, np.uint64, np.uint64]:
    """Return a token's start, end, length, hash, and the hash of its first few characters."""
    start, letters, word, stem = at, 0, FNV_OFFSET, FNV_OFFSET
    while at < len(text):
        code = text[at]
        kind = classes[code] if code < len(classes) else _SINGLE
        if letters and kind != _LETTER and kind != _IGNORED:
            break
        at += 1
        if kind in (_SPACE, _IGNORED):
            start = start if letters else at
            continue
        word = (word ^ np.uint64(folded[code] if code < len(folded) else code)) * FNV_PRIME
        letters += 1
        stem = word if letters <= _PREFIX else stem
        if kind == _SINGLE:
            break
    return start, at, letters, word, stem


@fallback_of(_terms)
def _terms_in_numpy(
    codes: NDArray[np.uint32], lengths: Ints, classes: NDArray[np.uint8], folded: NDArray[np.uint32]
) -> tuple[Int32s, Ints, Int32s, Int32s, Ints]:
    row, letters, word, stem, spans = _tokens_in_numpy(codes, lengths, classes, folded)
    counts, token = np.bincount(row, minlength=len(lengths)), np.arange(len(row))
    first, none = (np.cumsum(counts) - counts)[row], np.zeros_like(word)
    one, two = (np.where(token - back >= first, np.roll(word, back), 0) for back in (1, 2))
    texts = np.flatnonzero(lengths)
    digits = np.frexp(counts[texts] ** 2)[1].astype(np.uint64)
    is_term = np.column_stack([np.ones((len(row), 3), np.bool_), letters > _PREFIX])

    def terms(of_tokens: Sequence[Any], of_length: Any) -> Any:
        """List each token's word, pair, skip and stem, and after them each text's length."""
        table = np.broadcast_to(np.transpose(of_tokens), is_term.shape)
        return np.append(table[is_term], np.broadcast_to(of_length, len(texts)))

    state = terms([word, one, two, stem], digits) ^ terms([_WORD, _PAIR, _SKIP, _STEM], _LENGTH)
    state = (state * GOLDEN ^ terms([none, word, word, none], np.uint64(0))) * FNV_PRIME
    buckets = (((state ^ (state >> 32)) * GOLDEN) >> (64 - BITS)).astype(np.int32)
    owner = terms([row] * 4, texts)
    kept = np.unique(owner * BUCKETS + buckets, return_index=True)[1]
    kept = kept[np.lexsort((kept, owner[kept]))]
    earlier = [np.maximum(token - back, first) for back in (0, 1, 2, 0)]
    tokens = np.column_stack([terms(earlier, -1), terms([token] * 4, -1)]).astype(np.int32)
    starts = np.searchsorted(owner[kept], np.arange(len(lengths) + 1))
    return buckets[kept], starts, tokens[kept], spans, counts


def _tokens_in_numpy(
    codes: NDArray[np.uint32], lengths: Ints, classes: NDArray[np.uint8], folded: NDArray[np.uint32]
) -> tuple[Ints, Ints, Hashes, Hashes, Int32s]:
    """Return each token's text, length, hash, the hash of its first few characters, and span."""
    is_listed, ends = codes < len(classes), np.cumsum(lengths)
    kinds = np.where(is_listed, classes.take(codes, mode="clip"), _SINGLE)
    at = np.flatnonzero(kinds != _IGNORED)
    kind, owner = kinds[at], np.searchsorted(ends, at, "right")
    goes_on = (kind == _LETTER) & (np.roll(kind, 1) == _LETTER) & (np.diff(owner, prepend=-1) == 0)
    breaks = np.append(np.flatnonzero(~goes_on), len(at))
    is_token = kind[breaks[:-1]] != _SPACE
    first, after = breaks[:-1][is_token], breaks[1:][is_token]
    row, letters = owner[first], after - first
    # A word takes in the ignored characters that follow it.
    end = np.minimum(np.append(at, len(codes))[after], ends[row])
    end = np.where(kind[first] == _SINGLE, at[first] + 1, end)
    spans = np.column_stack([at[first], end]) - (ends - lengths)[row, None]
    units = np.where(is_listed, folded.take(codes, mode="clip"), codes)[at]
    word, stem = (hash_runs(units, first, length) for length in (letters, letters.clip(0, _PREFIX)))
    return row, letters, word, stem, spans.astype(np.int32)
