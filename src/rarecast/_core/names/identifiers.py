"""When two names are the same: one rule for categories, entities, groups, segments and periods.

The rule is `text_key`: padding, Unicode form, runs of spaces, the form of a whole number and letter
case do not tell names apart. A `Column` records the exceptions that its table showed.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.column import Column
from rarecast._core.hashing import hash_text, hash_texts
from rarecast._core.text import text_key

ZERO_PADDED = re.compile(r"^0+([0-9]+)$")
# Printable ASCII with single spaces inside, whose key Polars can find.
_NOT_PLAIN = r"[^ -~]|^ | $|  "
_PLAIN_WHOLE_NUMBER = r"^([+-]?[0-9]+)[.,]00?$"
_FRACTION = re.compile(r"([+-]?[0-9]+)([.,])([0-9]+)")
_MAX_DIGITS = 20  # of a code that was once stored as a number
# The levels that each answer may stand for: programs write yes and no in all of these ways.
ANSWERS = {
    word: levels
    for levels, more in ((("yes", "y", "t"), ("true", "1")), (("no", "n", "f"), ("false", "0")))
    for word in (*levels, *more)
}


def name_key(name: str, column: Column) -> str:
    """Return the text that a name shares with its other spellings. It keeps any leading zeros.

    >>> name_key("North  Side", Column("branch", "category"))
    'north side'
    >>> name_key("aB7 ", Column("card", "category", cased=True))
    'aB7'
    """
    return name if name in column.exact else text_key(name, keep_case=column.cased)


def level_keys(name: str, column: Column) -> Iterator[str]:
    """Yield the levels of a category that a name may stand for, the nearest first."""
    yield name
    yield (key := name_key(name, column))
    if column.zeros == "ignored" and key.isascii() and key.isdigit():
        number = without_zeros(key)
        yield from map(number.zfill, range(len(number), _MAX_DIGITS + 1))
    if (other := with_other_mark(key)) != key:
        yield other
    if column.boolean:
        yield from ANSWERS.get(key, ())


def with_other_mark(key: str) -> str:
    """Return 1,5 for 1.5 and the reverse, as spreadsheets differ, and any other key as it is."""
    found = _FRACTION.fullmatch(key)
    return f"{found[1]}{',' if found[2] == '.' else '.'}{found[3]}" if found else key


def are_answers(levels: set[str]) -> bool:
    """Say whether a category's levels are answers, for which booleans may stand."""
    return "yes" in levels or levels in ({"y"}, {"y", "n"}, {"t", "f"})


def without_zeros(key: str) -> str:
    """Return a key of digits as a number would be written, and any other key as it is."""
    padded = ZERO_PADDED.match(key)
    return padded[1] if padded else key


@lru_cache(maxsize=4096)  # a service asks for each of a record's keys several times
def identifier_key(name: str, column: Column) -> int:
    """Return a hash that is equal for the names that are the same in this column."""
    return hash_text(identifier(name, column))


def identifier_keys(names: pl.Series, column: Column) -> Ints:
    """Apply `identifier_key` to each name. A missing one gets the key of the empty text."""
    return hash_texts(identifiers(names, column))


def identifiers(names: pl.Series, column: Column) -> pl.Series:
    """Return the text that each name's key is the hash of. Null stays null."""
    names = names.alias("")
    keys = names.clone() if column.cased else names.str.to_lowercase()
    if keys.str.contains_any([".0", ",0"]).any():
        keys = keys.str.replace(_PLAIN_WHOLE_NUMBER, "${1}")
    if column.zeros == "ignored" and keys.str.starts_with("0").any():
        stripped = keys.str.strip_chars_start("0").str.pad_start(1, "0")
        keys = stripped.zip_with(keys.str.contains("^[0-9]+$"), keys)
    is_unusual = names.str.contains(_NOT_PLAIN)
    if column.exact:
        is_unusual |= names.is_in(list(column.exact))
    if is_unusual.any():
        unusual = names.filter(is_unusual)
        key_by_name = {name: identifier(name, column) for name in unusual.unique()}
        keys = keys.scatter(is_unusual.arg_true(), unusual.replace_strict(key_by_name))
    return keys


def identifier(name: str, column: Column) -> str:
    """Return the text that a name's key is the hash of."""
    key = name_key(name, column)
    return without_zeros(key) if column.zeros == "ignored" else key
