"""History in a service's memory, against the features of whole tables."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarecast import scan_table
from rarecast._core.column import Column
from rarecast._core.label import Classes
from rarecast._history.live import key_rows
from rarecast._history.live.entities import EntityIndex
from tests.history.test_statistics import (
    INPUTS,
    SCHEMA,
    as_table,
    computed,
    delays,
    random_rows,
    spec_of,
    tables,
    windows,
)

NUMBER = Column("n", "number")


def numbered(rows, schema=SCHEMA):
    frame = pl.DataFrame(rows, schema=schema).with_row_index(NUMBER.name, 1)
    return scan_table(frame, allow="history-short")


def indexed(rows, window, delay):
    return EntityIndex(spec_of(window, delay), INPUTS, Classes(0, 1), numbered(rows), NUMBER)


def in_memory(index, row):
    return index.row(row, None if row["y"] is None else bool(row["y"]))


def one_by_one(index, rows):
    return np.array([index.features_of_row(index.row(row)) for row in rows])


def together(index, rows, sent):
    data, history = (
        next(as_table(each).parts[0].batches([*INPUTS, Column("y", "category")]))
        for each in (rows, sent)
    )
    labels = [(None if row["y"] is None else bool(row["y"]), math.nan) for row in rows]
    return index.features(data, labels, history if sent else None)[0].T


@settings(max_examples=15)
@given(tables, windows, delays, st.sampled_from([1.0, 0.1, 1e-13, 1e5, 1e17]))
def test_one_row_gets_the_same_bits_as_in_a_table(rows, window, delay, scale):
    rows = [row | {"amount": row["amount"] and row["amount"] * scale} for row in rows]
    found = one_by_one(indexed(rows, window, delay), rows)
    np.testing.assert_array_equal(found, computed(rows, window, delay))


@settings(max_examples=25)
@given(st.integers(0, 10**6), windows, delays, st.randoms(use_true_random=True))
def test_rows_may_come_late_change_and_go(seed, window, delay, random):
    rows = [row for k in range(4) for row in random_rows(seed + k)]
    with pytest.MonkeyPatch.context() as patch:  # so that short runs of rows fill several blocks
        patch.setattr(key_rows, "_BLOCK", 2)
        patch.setattr(key_rows, "_LONG_BLOCK", 3)
        held = dict(enumerate(rows[: random.randrange(len(rows))], 1))
        index = indexed(list(held.values()), window, delay)
        for _ in range(len(rows)):
            one_by_one(index, random.sample(rows, 2))  # which builds what must then be kept current
            number, other = random.randint(1, len(rows)), random.choice(rows)
            row = random.choice([None, other, other, held.get(number, other) | {"y": other["y"]}])
            index.rows.put(number, row and in_memory(index, row))
            held = {n: r for n, r in (held | {number: row}).items() if r}
        if rows := list(held.values()):
            np.testing.assert_array_equal(one_by_one(index, rows), computed(rows, window, delay))


@settings(max_examples=10)
@given(tables, windows, delays)
def test_many_rows_see_the_index_and_one_another(rows, window, delay):
    found = together(indexed(rows[1::2], window, delay), rows[::2], [])
    np.testing.assert_array_equal(found, computed(rows, window, delay)[::2])


@settings(max_examples=10)
@given(tables, windows, delays)
def test_a_row_that_is_given_twice_counts_once(rows, window, delay):
    rows = [row | {"amount": row["id"] / 4} for row in rows]
    third = len(rows) // 3
    stored, sent, data = rows[: 2 * third], rows[third:][::2] + rows[:1], rows[2 * third :]
    history = stored + [row for row in sent if row not in stored]
    found = together(indexed(stored, window, delay), data, sent)
    np.testing.assert_array_equal(found, computed(data, window, delay, history))


@pytest.mark.parametrize(
    ("stored", "sent", "used"), [(None, 1, 1), (0, 1, 1), (1, 0, 0), (1, None, 1)]
)
def test_a_label_that_a_request_brings_replaces_the_indexs(stored, sent, used):
    first = {"t": 0.0, "card": "a", "amount": 1.0, "shop": "s", "id": 0.0}
    later, index = first | {"t": 2.0, "y": None}, indexed([first | {"y": stored}], 3.0, 1.0)
    found = together(index, [later], [first | {"y": sent}])
    np.testing.assert_array_equal(found, computed([later], 3.0, 1.0, [first | {"y": used}]))


def test_in_the_library_the_historys_label_stays():
    first = {"t": 0.0, "card": "a", "amount": 1.0, "shop": "s", "y": 0, "id": 0.0}
    later = first | {"t": 2.0, "y": None}
    found = computed([first | {"y": 1}, later], 3.0, 1.0, [first])
    np.testing.assert_array_equal(found[1:], computed([later], 3.0, 1.0, [first]))
