from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarecast._core.column import Column
from rarecast._features.derivation import Derived, Deriver, describe_features
from rarecast._features.encodings import Encoding, EncodingRows
from rarecast._features.inputs import Input, Schema


def derived(feature, *rows):
    return Deriver.pack([feature]).extend(np.array(rows, float))[:, -1]


@given(st.datetimes(datetime(1800, 1, 1), datetime(2300, 1, 1)))
def test_date_parts_agree_with_the_calendar(moment):
    moment = moment.replace(second=0, microsecond=0)
    days = (moment - datetime(1970, 1, 1)).total_seconds() / 86_400
    part = {
        name: derived(Derived(name, (0,)), [days])[0]
        for name in ("weekday", "day", "hour", "day_of_year")
    }
    assert (part["weekday"], part["day"]) == (moment.weekday(), moment.day)
    assert part["hour"] == pytest.approx(moment.hour + moment.minute / 60)
    assert abs((part["day_of_year"] - moment.timetuple().tm_yday + 183) % 365.2425 - 183) < 3


def test_what_cannot_be_computed_is_missing():
    assert np.isnan(derived(Derived("log_ratio", (0, 1)), [1, 0], [-1, 2], [np.nan, 1])).all()
    lookup = Derived("lookup", (0,), np.array([5.0, 6.0, -1.0]))
    assert derived(lookup, [1], [np.nan], [99], [-1]).tolist() == [6, -1, -1, -1]


def rows(seed):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([rng.integers(0, 6, 200), rng.normal(size=200)])
    return EncodingRows(
        matrix, rng.random(200) < 0.3, np.ones(200), rng.integers(0, 4, 200), np.arange(200) // 3
    )


@given(st.integers(0, 999))
def test_a_departure_is_from_the_median_of_the_non_events_in_other_slices(seed):
    table = rows(seed)
    code, value = table.matrix.T
    feature, own = Encoding("group_residual", 0, 6, 1).fit(table)
    peers = (code == code[0]) & ~table.event
    assert own[0] == pytest.approx(
        value[0] - np.median(value[peers & (table.folds != table.folds[0])])
    )
    assert derived(feature, table.matrix[0])[0] == pytest.approx(value[0] - np.median(value[peers]))


def test_a_rows_own_label_does_not_reach_its_risk():
    rng = np.random.default_rng(0)
    event, code = rng.random(20_000) < 0.2, rng.integers(0, 8000, (20_000, 1)).astype(float)
    feature, own = Encoding("target", 0, 8000).fit(
        EncodingRows(code, event, np.ones(20_000), rng.integers(0, 10, 20_000), np.arange(20_000))
    )
    assert abs(np.corrcoef(own, event)[0, 1]) < 0.03
    assert np.corrcoef(derived(feature, *code), event)[0, 1] > 0.4


def test_a_feature_knows_its_name_its_inputs_and_its_direction():
    kinds = {"paid": "number", "billed": "number", "shop": "category", "day": "date"}
    schema = Schema(tuple(Input(Column(name, kind)) for name, kind in kinds.items()))
    derived = [
        Derived("log_ratio", (0, 1)),
        Derived("deviation", (2, 4)),
        Derived("difference", (1, 4)),
        Derived("difference", (0, 4)),
        Derived("weekday", (3,)),
    ]
    _, residual, agreeing, opposed, weekday = describe_features(schema, derived)[4:]
    assert residual.name == "log(paid / billed) against the usual for its shop"
    assert residual.sources == {0: 0.25, 1: 0.25, 2: 0.5}
    assert residual.direction == {0: 1, 1: -1, 2: 0}
    assert (agreeing.direction, opposed.direction) == ({0: -1, 1: 1}, {0: 0, 1: 1})
    assert (weekday.sources, weekday.direction) == ({3: 1}, {3: 0})


def test_a_count_that_leaves_one_out_is_that_of_the_other_units():
    rng = np.random.default_rng(0)
    code, weight, unit = rng.integers(0, 9, 60), rng.uniform(1, 3, 60), np.arange(60) // 4
    rows = EncodingRows(code[:, None] * 1.0, rng.random(60) < 0.3, weight, unit % 2, unit)
    others = [weight[(code == c) & (unit != u)].sum() for c, u in zip(code, unit, strict=True)]
    np.testing.assert_allclose(np.expm1(Encoding("count", 0, 9).leave_one_out(rows)), others)
