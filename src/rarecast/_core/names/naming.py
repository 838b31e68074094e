"""What a column's names show about letter case and leading zeros, with no labels to go by.

"North" and "NORTH" are one name, which somebody retyped. "aB7" and "Ab7" are two codes: no style
of writing puts capitals there, so a program chose them.
"""

import re
from dataclasses import dataclass
from itertools import permutations

import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.names.identifiers import ZERO_PADDED, identifiers

# A capital that follows a small letter, where neither is part of a word, as in McCoy or userID.
_SCRAMBLED = re.compile(r"^(?:[^ @]*[^a-z @])?[a-z]{1,2}[0-9]*[A-Z][a-z]?(?:[^a-z @][^ @]*)?$")
_SMALL_SUFFIX = re.compile(r"[A-Z][0-9]+[a-z]{1,2}(?:$|[^a-z])")  # B12a, which people write too
_MIN_CODES, _MIN_SHARE_OF_CODES = 5, 0.1
_MAX_TWINS = 1000  # the most sets of twins that are examined

Twins = list[str]  # spellings that would be one name


@dataclass(frozen=True)
class Naming:
    """How to match a column's names. The column takes any ``doubtful`` spellings as one name."""

    column: Column
    doubtful: Twins

    @classmethod
    def of(cls, column: Column, names: pl.Series) -> "Naming":
        """Decide from the column's names."""
        names = identifiers(names.drop_nulls(), Column("", "category", cased=True)).unique()
        cased, by_case = _case_matters(names)
        distinct, by_zeros = zeros_matter(names)
        column = structs.replace(column, cased=cased, zeros="distinct" if distinct else "ignored")
        return cls(column, by_case or by_zeros)


def zeros_matter(names: pl.Series) -> tuple[bool, Twins]:
    """Say whether leading zeros tell distinct names apart; if not, give any doubtful twins."""
    digits = names.filter(names.str.contains("^[0-9]+$"))
    is_padded = digits.str.contains(ZERO_PADDED.pattern)
    if not is_padded.any() or not (twins := _twins(digits, digits.str.strip_chars_start("0"))):
        return False, []
    widths = digits.filter(is_padded).str.len_bytes().unique()
    short = digits.filter(~is_padded & (digits.str.len_bytes() < widths[0]))
    # The padded codes have one width, and most shorter codes repeat them, so some rows may have
    # lost their zeros.
    if len(widths) == 1 and 2 * len(twins) >= min(len(short), _MAX_TWINS):
        return False, twins[0]
    return True, []


def _case_matters(names: pl.Series) -> tuple[bool, Twins]:
    """Say whether letter case tells the names apart, or else give twins that leave it in doubt."""
    is_scrambled = names.str.contains(_SCRAMBLED.pattern)
    if not is_scrambled.any() and not names.str.contains(_SMALL_SUFFIX.pattern).any():
        return False, []
    folded = names.str.to_lowercase()
    codes, twins = folded.filter(is_scrambled).unique(), _twins(names, folded)
    has_codes = len(codes) >= max(_MIN_CODES, _MIN_SHARE_OF_CODES * folded.n_unique())
    telling = [
        spellings for spellings in twins if any(map(_are_two_codes, permutations(spellings[:8], 2)))
    ]
    if telling and has_codes:
        return (
            (True, []) if len(telling) >= _MIN_SHARE_OF_CODES * len(twins) else (False, telling[0])
        )
    if has_codes and codes.str.replace_all("[0-9]", "").n_unique() >= _MIN_CODES:
        # The letters are drawn at random, so later rows may well have twins.
        return (False, twins[0]) if twins else (True, [])
    return False, next((spellings for spellings in telling if re.search("[0-9]", spellings[0])), [])


def _are_two_codes(pair: tuple[str, ...]) -> bool:
    """Say whether the first name is a code, and the second is not just that code in one case."""
    code, other = pair
    if not _SCRAMBLED.search(code) and not _SMALL_SUFFIX.search(code):
        return False
    differs = [ours != theirs for ours, theirs in zip(code, other, strict=False) if ours.isalpha()]
    # Ids that are counted off in base 62 differ in one late letter.
    return other not in (code.lower(), code.upper()) or (sum(differs) == 1 and not differs[0])


def _twins(names: pl.Series, keys: pl.Series) -> list[Twins]:
    """Return the names that share a key, for the first `_MAX_TWINS` shared keys."""
    shared = pl.DataFrame({"name": names, "key": keys}).filter(keys.is_duplicated())
    by_key = shared.sort("key", "name").group_by("key", maintain_order=True).agg("name")
    return by_key["name"].head(_MAX_TWINS).to_list()
