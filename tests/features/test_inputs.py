"""Typed columns as floats."""

from datetime import datetime, time

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from rarecast._core.column import Column
from rarecast._features.inputs import Encoder, Input, Schema


def encoder(*levels):
    return Encoder(Schema((Input(Column("c", "category"), levels),)))


def codes(encoder, texts):
    return encoder.matrix(pl.DataFrame({"c": texts}, {"c": pl.String}))[:, 0]


def test_dates_are_days_and_times_are_hours():
    kinds = {"^n.*$": "number", "d": "date", "t": "time"}
    values = [[1.5, None], [datetime(1969, 12, 30, 12), None], [time(13, 45), None]]
    schema = Schema(tuple(Input(Column(*item)) for item in kinds.items()))
    matrix = Encoder(schema).matrix(pl.DataFrame(dict(zip(kinds, values, strict=True))))
    np.testing.assert_array_equal(matrix, [[1.5, -1.5, 13.75], [np.nan] * 3])


@given(st.lists(st.lists(st.sampled_from([None, "oslo", "OSLO", "10.0", "US", "us", "Us", "x"]))))
def test_codes_do_not_depend_on_earlier_batches(batches):
    expected = {None: 0, "10.0": 1, "oslo": 2, "OSLO": 2, "US": 3, "us": 4, "Us": 4, "x": np.nan}
    shared = encoder("", "10", "oslo", "US", "us")
    for texts in batches:
        np.testing.assert_array_equal(codes(shared, texts), [expected[text] for text in texts])
        np.testing.assert_array_equal([shared.code(0, t) for t in texts], codes(shared, texts))


def test_a_flood_of_unseen_categories():
    shared = encoder("a", "b")
    for count in (253, 254, 255, 70_000):
        texts = [*map(str, range(count)), None, "B"]
        np.testing.assert_array_equal(codes(shared, texts), [np.nan] * (count + 1) + [1])


def test_a_short_batch_is_coded_alike_after_a_long_one_of_many_levels():
    levels = tuple(f"level {k}" for k in range(3000))
    encoder = Encoder(Schema((Input(Column("c", "category"), levels),)))
    short = pl.DataFrame({"c": ["level 7", None, " Level 2999", "unseen"]})
    before = encoder.matrix(short)
    for _ in range(2):
        assert encoder.matrix(pl.DataFrame({"c": levels}))[:, 0].tolist() == [*range(3000)]
        np.testing.assert_array_equal(encoder.matrix(short), before)
    np.testing.assert_array_equal(before[:, 0], [7, np.nan, 2999, np.nan])
