"""The rule for when two names are the same gives one answer for a cell and for a column."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from rarecast._core.column import Column
from rarecast._core.names.identifiers import identifier_key, identifier_keys

PIECES = [*"007aB +-.,\t\n\x1f\xa0ßİΣ\u0667\uff10\ufb01", ".0", ",00", "e\u0301", "  "]
NAMES = st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | st.text(max_size=4)


@settings(max_examples=200, deadline=None)
@given(
    st.lists(NAMES | st.none(), max_size=30),
    st.booleans(),
    st.sampled_from(["kept", "ignored"]),
    st.integers(0, 2),
)
def test_a_name_has_the_key_that_it_has_in_a_column(names, cased, zeros, exact):
    spellings = tuple(filter(None, names[:exact]))
    column = Column("id", "category", cased=cased, zeros=zeros, exact=spellings)
    cells = pl.Series("id", names, pl.String)
    keys = identifier_keys(cells, column)
    assert keys.tolist() == [identifier_key(name or "", column) for name in names]
    assert cells.to_list() == names


def test_spacing_form_and_case_do_not_tell_names_apart():
    names = pl.Series(["17", "17.0", "\uff11\uff17", "a  b", "A\xa0B", " a b", "017"])
    keys = identifier_keys(names, Column("id", "category")).tolist()
    assert [keys.index(key) for key in keys] == [0, 0, 0, 3, 3, 3, 6]
