"""The indexed history against the features of whole tables."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarecast._core.column import Column
from rarecast._core.label import Classes
from rarecast._core.runner import Threads
from rarecast._history.index import HistoryIndex
from tests.history.test_statistics import (
    INPUTS,
    as_table,
    computed,
    delays,
    spec_of,
    tables,
    windows,
)


def as_batch(rows):
    return next(as_table(rows).parts[0].batches([*INPUTS, Column("y", "category")]))


def indexed(rows, window, delay):
    return HistoryIndex(spec_of(window, delay), INPUTS, Classes(0, 1), as_table(rows), Threads())


@settings(max_examples=15)
@given(tables, windows, delays, st.sampled_from([1.0, 0.1, 1e-13, 1e17]))
def test_one_row_gets_the_same_bits_as_in_a_table(rows, window, delay, scale):
    rows = [row | {"amount": row["amount"] and row["amount"] * scale} for row in rows]
    index = indexed(rows, window, delay)
    found = np.hstack([index.features_of_row(row)[0] for row in rows])
    np.testing.assert_array_equal(found.T, computed(rows, window, delay))


@settings(max_examples=10)
@given(tables, windows, delays)
def test_a_row_that_is_given_twice_counts_once(rows, window, delay):
    stored, sent, data = rows[::2], rows[len(rows) // 3 :], rows[::3]
    found, _ = indexed(stored, window, delay).features(as_batch(data), as_batch(sent))
    history = stored + [row for row in sent if row not in stored]
    np.testing.assert_array_equal(found.T, computed(data, window, delay, history))


@pytest.mark.parametrize(
    ("stored", "sent", "used"), [(None, 1, 1), (0, 1, 1), (1, 0, 0), (1, None, 1)]
)
def test_a_label_that_a_request_brings_replaces_the_indexs(stored, sent, used):
    first = {"t": 0.0, "card": "a", "amount": 1.0, "shop": "s", "id": 0.0}
    later, index = first | {"t": 2.0, "y": None}, indexed([first | {"y": stored}], 3.0, 1.0)
    found, _ = index.features(as_batch([later]), as_batch([first | {"y": sent}]))
    np.testing.assert_array_equal(found.T, computed([later], 3.0, 1.0, [first | {"y": used}]))


def test_in_the_library_the_historys_label_stays():
    first = {"t": 0.0, "card": "a", "amount": 1.0, "shop": "s", "y": 0, "id": 0.0}
    later = first | {"t": 2.0, "y": None}
    found = computed([first | {"y": 1}, later], 3.0, 1.0, [first])
    np.testing.assert_array_equal(found[1:], computed([later], 3.0, 1.0, [first]))
