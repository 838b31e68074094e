"""A category's code, found from its text with no more than a change to lower case.

Neither ONNX nor SQL has Unicode's normalisation and case folding. So the usual spellings of each
level are listed, each with the code that the library itself gives it.
"""

from collections.abc import Iterator
from math import isnan
from string import ascii_lowercase, ascii_uppercase

import numpy as np

from rarecast._core.text import text_key
from rarecast._export.graph import Node, TableLookup, call, where
from rarecast._features.inputs import Encoder, Input, Schema
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.spelling import missing_words

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


def category_code(text: Node, category: Input) -> Node:
    """Return the code of a text, which is missing if training did not see it."""
    encoder, column = Encoder(Schema((category,))), category.column

    def table(key: Node, spellings: list[str]) -> Node:
        codes = {s: encoder.code(0, str(read_cell(s, column) or "")) for s in spellings}
        known = {spelling: code for spelling, code in codes.items() if not isnan(code)}
        return TableLookup(key, tuple(known), np.array(list(known.values()), np.float64))

    spellings = [spelling for level in category.levels for spelling in _spellings(level)]
    code = table(call("fold", text), spellings + sorted(missing_words("category", column.missing)))
    # An imported model may tell "AB" from "Ab", and then the text as it is comes first.
    if distinct := [level for level in category.levels if level != text_key(level)]:
        exact = table(text, distinct)
        return where(exact >= 0, exact, code)
    return code


def _spellings(level: str) -> Iterator[str]:
    """Yield the level as it looks after a change to lower case, of every letter or of A to Z."""
    if level.lstrip("+-").isdecimal():
        yield from (level, f"{level}.0")  # as a database writes a float
        return
    for small in (level, level.upper().lower(), level.replace("ss", "ß")):
        for written in (small, small.capitalize(), small.title(), small.upper()):
            yield from (written.lower(), written.translate(_ASCII_LOWER))
