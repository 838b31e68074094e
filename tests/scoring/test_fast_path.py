"""A short list of records gives the scores, warnings and errors that a table of them gives."""

import warnings
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec import structs
from polars.testing import assert_frame_equal

from rarecast._features.inputs import Schema
from rarecast._scoring import fast_path
from tests.model.models import SCHEMA, model, rows

RECORD = {"amount": 80.5, "age": 33, "city": "Oslo", "day": date(2024, 3, 1), "at": time(9, 30)}
GAPS = [None, np.nan, pd.NA, pd.NaT, "", " NA", "-", [1], b"x"]
CELLS = {
    "amount": [
        *(7, 1.125, np.inf, True, 2**70, Decimal("1.125"), np.float32(1.125), np.uint8(3), -999),
        *("12", "1.5", "1,5", "1.234", "1,234", "1.234,5", " $1,234.50", "t", "true", "x"),
    ],
    "city": [" OSLO ", "'Bergen'", "Paris", "Tromsø", "\ud800", 1, 1.0, 1.125, 1.5, True],
    "day": [
        *("2024-03-01", "2024-03-01T10:00:00Z", "1/2/2024", "13/2/2024", "2/13/2024", "24/02/01"),
        *(date(9999, 12, 31), datetime.max, datetime(2024, 1, 1, 5, tzinfo=UTC), 20240301, "soon"),
        *(pd.Timestamp("2024-01-01 00:00:00.000000999"), np.datetime64("2024-01-05")),
    ],
    "at": ["9:30", "9:30 pm", time(1, 2, 3, 4), time(1, tzinfo=UTC), 5, "25:00"],
}
STYLES = [
    *[("amount", {"decimal": mark}) for mark in (None, ".", ",")],
    ("amount", {"decimal": ".", "thousands": ",", "missing": ("-999",)}),
    ("amount", {"decimal": ",", "thousands": "."}),
    *[("day", {"date_order": order}) for order in (None, "dmy", "mdy", "ymd")],
    ("city", {}),
    ("at", {}),
]


@cache
def styled(name, **style):
    inputs = tuple(
        structs.replace(each, column=structs.replace(each.column, **style))
        if each.column.name == name
        else each
        for each in SCHEMA.inputs
    )
    return model(schema=Schema(inputs))


def outcome(method, data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return method(data).to_numpy().tolist(), [str(each.message) for each in caught]
        except ValueError as error:
            return str(error)


def assert_as_a_table(m, records):
    for method in (m.contributions, lambda data: pl.DataFrame(m.predict_proba(data))):
        found = outcome(method, records)
        with patch.object(fast_path, "_MAX_RECORDS", 0):
            assert found == outcome(method, records), records


@pytest.mark.parametrize(("name", "style"), STYLES)
def test_every_pair_of_odd_cells(name, style):
    m, cells, taken = styled(name, **style), CELLS[name], 0
    lists = [*product([*cells, *GAPS]), *product(cells, cells), *product(cells[:2], GAPS)]
    for values in lists:
        records = [RECORD | {name: value} for value in values]
        if fast_path.encode_records(m._model, records):
            taken += 1
            with patch.object(fast_path, "_MAX_RECORDS", 0):
                expected = outcome(lambda data: pl.DataFrame(m.predict_proba(data)), records)
            found = outcome(lambda data: pl.DataFrame(m.predict_proba(data)), records)
            assert found == expected, values
    assert taken > len(cells)


@pytest.mark.parametrize(
    "records",
    [
        [RECORD | {1: "a", "1": "b"}],
        [RECORD | {"": 1}, RECORD | {"column_6": 2}],
        [RECORD | {"CITY": "x", "other": [1]}],
        [RECORD, {"amount": 1.0}],
        [RECORD, [1, 2]],
        [{name.upper(): value for name, value in RECORD.items()}],
        (RECORD | {"city": "Rome", "amount": None}, RECORD | {"city": "Paris", "at": None}),
        [{}],
    ],
)
def test_odd_keys_and_rows(records):
    assert_as_a_table(model(), records)


def test_text_among_category_codes_is_still_refused():
    column = structs.replace(SCHEMA.inputs[2].column, kind="number")
    coded = structs.replace(SCHEMA.inputs[2], column=column, levels=())
    m = model(schema=Schema((*SCHEMA.inputs[:2], coded, *SCHEMA.inputs[3:])), reference=None)
    for values in ([1, 2.0], ["1", "2"], [True, 2]):
        assert_as_a_table(m, [RECORD | {"city": value} for value in values])
    assert "category-codes-unknown" in str(outcome(m.contributions, RECORD | {"city": "1"}))


@pytest.mark.parametrize("count", [1, 4, 5, 20])
def test_usual_records_build_no_table(count):
    m, frame = model(), rows(count)
    scores, labels, parts = m.predict_proba(frame), m.predict(frame), m.contributions(frame)
    with patch("rarecast._workflows.predict.as_tables", side_effect=AssertionError):
        for records in (frame.to_dicts(), frame.cast(pl.String).to_dicts()):
            np.testing.assert_array_equal(m.predict_proba(records), scores)
            np.testing.assert_array_equal(m.predict(records), labels)
            assert_frame_equal(m.contributions(records), parts, check_exact=True)
            assert_frame_equal(m.contributions(records[0]), parts[:1], check_exact=True)
