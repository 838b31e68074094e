"""Finding a category's code from its text, using only the lower-casing that every engine has.

Neither ONNX nor SQL has Unicode's normalisation and case folding. So each level's spellings in
training and its usual ones are listed, each with the code that the library itself gives it.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import isnan

import numpy as np

from rarecast._core.finding import Finding
from rarecast._core.names.identifiers import ANSWERS, with_other_mark, without_zeros
from rarecast._core.text import ascii_lower, text_key
from rarecast._export.graph import Node, TableLookup, call, where
from rarecast._export.sql.dialects import SPACES
from rarecast._features.inputs import Encoder, Input, Schema
from rarecast._findings.models import HASHES_IN_EXPORT, SPELLINGS_DROPPED, SPELLINGS_UNRECORDED
from rarecast._tables.names import listed
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.spelling import missing_words

# Databases disagree on the lower case of İ and Σ.
_FOLDS_UNPREDICTABLY = re.compile("[İΣ]")


def encoded_category(text: Node, category: Input) -> tuple[Node, Node]:
    """Return a text's code, which is missing if training did not see it, and 1 if it is filled."""
    encoder, column = Encoder(Schema((category,))), category.column

    typed = _typed_spellings(category.clear_levels)

    @cache
    def code_of(spelling: str) -> float:
        code = encoder.code(0, str(read_cell(spelling, column) or ""))
        return encoder.code(0, typed[spelling]) if isnan(code) and spelling in typed else code

    def table(key: Node, spellings: Iterable[str]) -> Node:
        known = {
            spelling: code_of(spelling) for spelling in spellings if not isnan(code_of(spelling))
        }
        return TableLookup(key, tuple(known), np.array(list(known.values()), np.float64))

    caseless = (level for level in category.clear_levels if not column.cased or level.isdigit())
    folded = [spelling for level in caseless for spelling in _usual_spellings(level)]
    folded += typed
    folded += ANSWERS if column.boolean else ()
    # Where lower-casing could miss a level or match the wrong one, try the exact text first.
    # A model may tell "AB" from "Ab".
    exact = [level for level in category.clear_levels if column.cased or level != text_key(level)]
    for spelling in category.spellings or ():
        trimmed = _trimmed(spelling)
        folded += (forms := [form for variant in trimmed for form in _folded(variant)])
        is_safe = all(code_of(form) == code_of(spelling) for form in forms)
        if not is_safe or _FOLDS_UNPREDICTABLY.search(spelling):
            exact += trimmed
    key, words = call("fold", text), sorted(missing_words("category", column.missing))
    code = table(key, folded + words)
    if exact:
        exact_code = table(text, exact)
        code = where(exact_code >= 0, exact_code, code)
    blanks = tuple(
        spelling for spelling in dict.fromkeys(words + folded) if not read_cell(spelling, column)
    )
    return code, TableLookup(key, blanks, np.zeros(len(blanks)), default=1.0)


def category_refusals(schema: Schema) -> Iterator[Finding]:
    """Refuse the categories in which an export may fail to match a text that training saw."""
    if hashed := [
        category.column.name for category in schema.inputs if category.rare and category.salt
    ]:
        yield HASHES_IN_EXPORT(names=listed(hashed))
    dropped, unrecorded = [], []
    for category in schema.inputs:
        if category.spellings_dropped:
            dropped.append(category.column.name)
        elif category.spellings is None and any(map(_has_other_letters, category.clear_levels)):
            unrecorded.append(category.column.name)
    if dropped:
        yield SPELLINGS_DROPPED(names=listed(dropped))
    if unrecorded:
        yield SPELLINGS_UNRECORDED(names=listed(unrecorded))


def _typed_spellings(levels: Sequence[str]) -> dict[str, str]:
    """Map a database's text for a boolean, a midnight or a long float to the value's level."""
    spellings = {"1": "true", "0": "false"} if set(levels) - {""} == {"true", "false"} else {}
    for level in levels:
        if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", level):
            spellings |= {f"{level} 00:00:00{zone}": level for zone in ("", "+00", "+00:00")}
        elif re.fullmatch("-?[1-9][0-9]{15,300}", level) and float(level) == int(level):
            spellings[np.format_float_scientific(float(level), trim="-")] = level
    return spellings


def _has_other_letters(level: str) -> bool:
    """Count a mark as a letter: İ is folded to an i and a combining dot."""
    return any(not c.isascii() and unicodedata.category(c)[0] in "LM" for c in level)


def _trimmed(text: str) -> list[str]:
    """Return the text as ONNX reads it, and as each database's TRIM leaves it."""
    return list(dict.fromkeys([text, text.strip(" "), text.strip(SPACES), text.strip()]))


def _folded(text: str) -> Iterator[str]:
    """Yield what "fold" gives: in ONNX, and in SQL, which also makes a run of spaces one."""
    yield ascii_lower(text)
    squeezed = re.sub("  +", " ", text)
    yield from (squeezed.lower(), ascii_lower(squeezed))


def _usual_spellings(level: str) -> Iterator[str]:
    """Yield the level as it looks after a change to lower case, of every letter or of A to Z."""
    if level.lstrip("+-").isdecimal():
        for number in (level, without_zeros(level)):
            yield from (number, f"{number}.0")  # as a database writes a float
        return
    yield with_other_mark(level)
    for small in (level, level.upper().lower(), level.replace("ss", "ß")):
        for written in (small, small.capitalize(), small.title(), small.upper()):
            yield from (written.lower(), ascii_lower(written))
