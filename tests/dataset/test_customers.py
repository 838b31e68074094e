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


def shoppers(blank_share, are_guests):
    """Return the orders of customers who differ in risk. Some orders have no customer."""
    random = np.random.default_rng(0)
    is_blank = random.random(6000) < blank_share
    who = np.where(is_blank & are_guests, 800 + np.arange(6000), random.integers(0, 800, 6000))
    age, town, tenure = random.integers(18, 80, (3, 6800))[:, who]
    y = random.logistic(size=6000) < random.normal(-4, 2, 6800)[who]
    table = pl.DataFrame({"who": who, "age": age, "town": town, "tenure": tenure, "y": y})
    return table.with_columns(pl.when(pl.Series(~is_blank)).then("who"), x=random.random(6000))


@pytest.mark.parametrize("share", [0.1, 0.4, 0.7])
def test_guests_are_not_refused(share):
    model = fit(shoppers(share, are_guests=True), groups="who")
    assert "duplicate-rows" not in codes(model)
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("share", [0.1, 0.7, 0.96])
def test_orders_that_have_lost_their_customer_are_no_guests(share):
    assert '"who" is empty in' in refusal_of(shoppers(share, are_guests=False), groups="who")[1]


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


@pytest.mark.parametrize(("lat", "lon"), [("homeLat", "homeLng"), ("GPS_Y", "GPS_X"), ("v1", "v2")])
def test_a_position_is_found_under_any_name_and_beside_another(lat, lon):
    shop = np.random.default_rng(1).normal(0, 0.3, (2, 6000))
    table = located("home").drop("who").rename({"lat": lat, "lon": lon})
    _, message = refusal_of(table.with_columns(shop_lat=shop[0], shop_lon=shop[1]))
    assert f'In "{lat}", "{lon}", about' in message


@pytest.mark.parametrize("labels", ["order", "district"])
def test_positions_that_name_no_label_of_a_customer_are_sound(labels):
    assert not prepared(located(labels).drop("who")).findings
