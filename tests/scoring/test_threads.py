"""Threads that share a long frame's columns read what one thread reads."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from rarecast import DataError
from rarecast._tables.formats.frames import _column
from rarecast._tables.parsing.values import column_of
from tests.model.models import model, rows

FRAME = pl.concat([rows(1000)] * 40)


def with_cells(name, *cells):
    return FRAME[name].cast(pl.String).scatter(range(500, 500 + len(cells)), cells)


def test_the_scores_and_warnings_are_the_same():
    frame = FRAME.with_columns(
        with_cells("amount", "x", "1,5", "NA"), with_cells("city", " OSLO", "Paris", "n/a")
    )
    results = []
    for n_jobs in (1, 3):
        with warnings.catch_warnings(record=True, action="always") as caught:
            scores = model().predict_table(frame, n_jobs=n_jobs)
        results.append((scores.rows(), [str(each.message) for each in caught]))
    assert results[0] == results[1]
    assert len(results[0][1]) == 3


def test_the_first_faulty_column_is_the_one_named():
    frame = FRAME.with_columns(with_cells("day", "1/2/2024"), age=pl.lit("1,234"))
    with pytest.raises(DataError, match='row 1, column "age"'):
        model().predict_proba(frame, n_jobs=3)


@pytest.mark.parametrize("other", ["b", None, np.nan, pd.NA, pd.NaT, "\ud800", 1.5, np.str_("c")])
def test_pandas_objects_are_read_as_a_list_of_them_is(other):
    values = ["a", other]
    assert _column(pd.Series(values, dtype=object), None).equals(column_of(values, None))
