"""Customers whose id is missing, or who are known only by their position, in synthetic tables."""

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.dataset.test_repeats import ROW, fit, noise, prepared, refusal_of, visits
from tests.synthetic import codes, estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]


def with_guests(table):
    return table.with_columns(customer=pl.when(ROW % 3 > 0).then(ROW // 6))


def test_a_row_with_no_group_is_a_group_of_its_own():
    table, later = with_guests(noise()), with_guests(noise(seed=1))
    data = prepared(table, groups="customer")
    assert not data.findings
    assert len(set(data.uniform_sample.targets.group)) == 200 + 400
    assert set(data.uniform_sample.fold_ids[::3]) == set(range(5))
    report = fit(table, groups="customer").evaluate(later)
    assert estimate(report, "roc_auc") == pytest.approx(0.5, abs=0.08)


def test_rows_with_no_group_are_not_remembered_as_groups():
    table = noise().with_columns(customer=pl.when(~pl.col("y")).then(ROW // 6))
    model = fit(table, groups="customer")
    assert model._artifact.record.event_groups is None


@pytest.mark.parametrize("one_in", [1, 5])
def test_many_lost_ids_are_refused_where_a_customer_has_one_label(one_in):
    table = visits().with_columns(pl.when(ROW % one_in > 0).then("patient"))
    code, message = refusal_of(table, groups="patient")
    assert (code, '"patient" is empty in' in message) == ("duplicate-rows", True)
    assert codes(fit(table, groups="patient", allow=code))[code].level == "info"


def test_a_few_lost_ids_change_nothing():
    table = visits().with_columns(pl.when(ROW % 100 > 0).then("patient"))
    assert estimate(fit(table, groups="patient").report, "roc_auc") == pytest.approx(0.5, abs=0.1)


def located(labels):
    """Return six orders from each home, at positions that vary by about ten metres."""
    random = np.random.default_rng(0)
    who = random.integers(0, 1000, 6000)
    lat, lon = random.normal(0, 0.3, (2, 1000))[:, who] + random.normal(0, 1e-4, (2, 6000))
    y = {
        "home": (random.random(1000) < 0.15)[who],
        "order": random.random(6000) < 0.15,
        "district": np.hypot(lat - 0.2, lon) < 0.15,
    }[labels]
    return pl.DataFrame({"who": who, "lat": lat + 48, "lon": lon, "x": random.random(6000), "y": y})


def test_customers_who_are_known_by_their_position_need_groups():
    table = located("home")
    with pytest.raises(rarecast.DataError, match=r'"lat", "lon".*one customer.*position.*groups'):
        prepared(table.drop("who"))
    assert estimate(fit(table, groups="who").report, "roc_auc") == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("labels", ["order", "district"])
def test_positions_that_name_no_label_of_a_customer_are_sound(labels):
    assert not prepared(located(labels).drop("who")).findings
