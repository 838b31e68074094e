"""The categories' texts as the table has them. An export lists these, as it cannot normalise."""

from collections.abc import Collection, Iterable, Sequence

import polars as pl
from msgspec import structs

from rarecast._core.names.identifiers import name_key
from rarecast._core.text import ascii_lower
from rarecast._features.inputs import MAX_SPELLING_CHARACTERS, MAX_SPELLINGS, Encoder, Input, Schema
from rarecast._tables.parsing.cells import read_cell

Spellings = frozenset[str] | None  # None where there are too many
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)

# Whatever may differ from its level in more than the case of A to Z: anything but printable ASCII,
# padding, a run of spaces, wrapping quotes, and a whole number's zeros.
_UNUSUAL = r"[^ -~]|^[ '=]| $|  |^[+-]?[0-9]+[.,]00?$"


def unusual_spellings(stored: pl.Series) -> Spellings:
    """Return the distinct cells of a column, before trimming, that an export may need to list."""
    if stored.dtype not in TEXT_TYPES:
        return frozenset()
    texts = stored.alias("").unique().cast(pl.String)
    texts = texts.filter(texts.str.contains(_UNUSUAL))
    return frozenset(texts.to_list()) if len(texts) <= MAX_SPELLINGS else None


def all_spellings(parts: Sequence[Spellings]) -> Spellings:
    """Merge the spellings of several batches."""
    merged: set[str] = set()
    for part in parts:
        merged.update(part or ())
        if part is None or len(merged) > MAX_SPELLINGS:
            return None
    return frozenset(merged)


def with_spellings(category: Input, texts: Collection[str] | None) -> Input:
    """Record the texts that differ from their levels, or that they are too many to keep."""
    if texts is not None:
        kept = tuple(sorted(_differing(category, texts)))
        if len(kept) <= MAX_SPELLINGS and sum(map(len, kept)) <= MAX_SPELLING_CHARACTERS:
            return structs.replace(category, spellings=kept)
    return structs.replace(category, spellings_dropped=True)


def usual_spellings(category: Input, texts: pl.Series) -> tuple[str, ...]:
    """Return the commonest text of each level that a report may name."""
    counts = texts.alias("text").drop_nulls().value_counts()
    commonest_last = counts.sort("count", "text", descending=[False, True])["text"]
    by_level = {name_key(text, category.column): text for text in commonest_last}
    return tuple(by_level.get(level, level) for level in category.common_levels)


def _differing(category: Input, texts: Iterable[str]) -> Iterable[str]:
    encoder = Encoder(Schema((category,)))
    for text in texts:
        code = encoder.code(0, str(read_cell(text, category.column) or ""))
        if code >= 0 and ascii_lower(text) != category.levels[int(code)]:
            yield text
