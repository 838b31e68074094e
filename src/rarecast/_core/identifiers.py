"""Keys for the names of entities. They ignore letter case and the form of a whole number."""

import re

import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.hashing import hash_text, hash_texts

_WHOLE_NUMBER = re.compile(r"^([+-]?\d+)[.,]00?$")


def identifier_keys(names: pl.Series) -> Ints:
    """Hash each name. A missing one gets the key of the empty text."""
    names = names.alias("").str.to_lowercase()
    if names.str.ends_with("0").any() and names.str.contains_any([".0", ",0"]).any():
        names = names.str.replace(_WHOLE_NUMBER.pattern, "${1}")
    return hash_texts(names)


def identifier_key(name: str) -> int:
    """Apply `identifier_keys` to one name."""
    whole = _WHOLE_NUMBER.fullmatch(name)
    return hash_text(whole[1] if whole else name.lower())
