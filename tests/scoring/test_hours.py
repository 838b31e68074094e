"""Dates with no time of day, given to a model that relies on the hour."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, DataWarning
from tests.seams import scorer_of

AT = pl.col("at")
pytestmark = pytest.mark.usefixtures("few_resamples")


def alarms(step=timedelta(seconds=433), rows=4000, night=3.0):
    random = np.random.default_rng(3)
    at = [datetime(2024, 5, 1) + step * row for row in range(rows)]
    load = random.normal(size=rows)
    log_odds = load - 3 + night * np.array([each.hour < 5 for each in at])
    return pl.DataFrame({"at": at, "load": load, "trip": random.logistic(size=rows) < log_odds})


def trained(table):
    return rarecast.train(table, "trip", time="at", learner="logistic", n_jobs=1)


@pytest.fixture(scope="module")
def model():
    return trained(alarms())


@pytest.mark.parametrize(
    "rows",
    [
        alarms()[:5].with_columns(AT.dt.date()),
        alarms()[:5].with_columns(AT.dt.strftime("%d %b %Y")),
        alarms()[:90].with_columns(AT.dt.truncate("1d")),
        alarms()[:40].with_columns(AT.dt.truncate("1d")).to_dicts(),
        {"at": "2024-06-03", "load": 0.5},
        {"at": date(2024, 6, 3), "load": 0.5},
    ],
)
def test_plain_dates_are_refused(model, rows):
    with pytest.raises(DataError, match="no time of day") as caught:
        model.predict_proba(rows)
    assert caught.value.code == "time-missing"
    assert np.isfinite(model.predict_proba(rows, allow="time-missing")).all()


def test_only_the_plain_date_has_no_score(model, tmp_path):
    model.save(tmp_path / "m.rarecast")
    model = rarecast.load(tmp_path / "m.rarecast")
    records = [{"at": at, "load": 0.5} for at in ("2024-06-03 00:00", "2024-06-03")]
    with pytest.warns(DataWarning, match="no time of day"):
        midnight, plain = model.predict_table(records)["probability"]
    assert plain is None
    assert midnight == model.predict_proba({"at": datetime(2024, 6, 3), "load": 0.5})[0, 1]
    answers = scorer_of(model).score(records, 0, None)
    assert [each.probability for each in answers] == [midnight, None]
    assert [each.code for each in answers[1].warnings] == ["time-missing"]


def test_monitoring_reports_plain_dates(model):
    rows = alarms().with_columns(AT.dt.date() + timedelta(30))
    assert any("no time of day" in each.message for each in model.monitor(rows).findings)


def test_true_midnights_of_hourly_readings_are_scored():
    hourly = alarms(timedelta(minutes=2)).with_columns(AT.dt.truncate("1h"))
    model = trained(hourly)
    expected = model.predict_proba(hourly[:720])
    np.testing.assert_array_equal(model.predict_proba(hourly[:30]), expected[:30])
    as_in_sheet = AT.dt.strftime("%F %T").str.strip_suffix(" 00:00:00")
    np.testing.assert_array_equal(
        model.predict_proba(hourly[:720].with_columns(as_in_sheet)), expected
    )


@pytest.mark.parametrize(
    "table",
    [
        alarms(night=0),
        alarms().with_columns(pl.when(pl.col("load") > 1).then(AT.dt.truncate("1d")).otherwise(AT)),
    ],
)
def test_plain_dates_are_scored_if_the_hour_is_idle_or_was_often_unknown(table):
    assert trained(table).predict_proba({"at": "2024-06-03", "load": 0.5}).shape == (1, 2)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_a_time_of_digits_alone_is_a_date(model, dtype):
    digits = alarms().with_columns(AT.dt.strftime("%Y%m%d%H%M%S").cast(dtype))
    other, expected = trained(digits), model.predict_proba(alarms()[:50])
    np.testing.assert_allclose(other.predict_proba(digits[:50]), expected)
    np.testing.assert_allclose(other.predict_proba(digits.row(7, named=True)), expected[7:8])


def test_a_time_of_months_needs_no_types():
    months = alarms(timedelta(hours=4), night=0).with_columns(AT.dt.strftime("%Y-%m"))
    assert trained(months)._artifact.roles.time.kind == "date"
