"""Exports of models that read a local clock, or dates that are numbers."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import rarecast

RANDOM = np.random.default_rng(5)
QUICK = {"learner": "lightgbm", "n_jobs": 1, "time": "at"}
SECONDS = 1_680_307_200 + 1800 * RANDOM.integers(0, 48 * 100, 2500)  # from April 2023
pytestmark = pytest.mark.usefixtures("few_resamples")


def labelled(at, is_risky):
    chance = np.where(is_risky.to_numpy(), 0.4, 0.02)
    return pl.DataFrame({"at": at, "y": RANDOM.random(len(at)) < chance})


def moments(seconds, zone):
    return pl.Series("at", seconds * 1_000_000).cast(pl.Datetime("us", zone))


@pytest.fixture(scope="module")
def on_a_local_clock():
    at = moments(SECONDS, "America/Halifax")
    return rarecast.train(labelled(at, (at.dt.hour() < 3) | (at.dt.weekday() == 2)), "y", **QUICK)


@pytest.fixture(scope="module")
def on_numbers():
    at = moments(SECONDS, None)
    numbers = at.dt.to_string("%Y%m%d").cast(pl.Int64)
    return rarecast.train(labelled(numbers, at.dt.weekday() == 2), "y", **QUICK)


def test_the_local_clock_is_read_in_every_season(engine, on_a_local_clock):
    seconds = 1_698_969_600 + 3600 * np.arange(120) + np.array([[0], [126 * 86_400]])
    engine.check(on_a_local_clock, moments(seconds.ravel(), "UTC").to_frame())


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_dates_that_were_numbers_are_given_as_numbers(engine, on_numbers):
    days = [*range(20240223, 20240230), *range(20231225, 20231232), 20240301, 202410, 21000302]
    no_dates = [None, 20230229, 20241301, 20240100, 7, 202413]
    engine.check(on_numbers, pl.DataFrame({"at": days + no_dates}))


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_a_number_that_is_no_date_has_no_score_though_a_gap_has(engine):
    at = moments(SECONDS, None)
    numbers = at.dt.to_string("%Y%m%d").cast(pl.Int64).scatter(range(0, len(at), 9), None)
    table = labelled(numbers, at.dt.weekday() == 2)
    model = rarecast.train(table, "y", **QUICK | {"time": None, "types": {"at": "date"}})
    rows = pl.DataFrame({"at": [20240229, None, 20230229]})
    assert model.predict_table(rows)["probability"].is_null().to_list() == [False, False, True]
    engine.check(model, rows)


def test_a_clock_that_only_the_offsets_show_is_refused(tmp_path):
    at = moments(SECONDS, "America/Halifax")
    rows = labelled(at.dt.to_string("%Y-%m-%d %H:%M%:z"), at.dt.hour() < 3)
    with pytest.raises(ValueError, match='local time of "at" from each cell'):
        rarecast.train(rows, "y", **QUICK).export(tmp_path / "model.sql")


@cache
def of_counts(per_second):
    """Return the times as Unix times, or else as a spreadsheet's days, and a model of them."""
    counts = SECONDS * per_second if per_second else SECONDS / 86_400 + 25_569
    table = labelled(counts, moments(SECONDS, None).dt.hour() < 3)
    return counts, rarecast.train(table, "y", types={"at": "date"}, **QUICK)


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@pytest.mark.parametrize("per_second", [1000, None])
def test_dates_that_were_counts_are_given_as_counts(engine, per_second):
    counts, model = of_counts(per_second)
    engine.check(
        model,
        pl.DataFrame({"at": [*map(float, counts[:200]), None, 7.0, 5e16, 0.0, -864e5]}),
    )


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
@pytest.mark.parametrize("per_second", [None, 1, 10**3, 10**6, 10**9])
def test_a_number_that_could_be_a_count_or_spell_a_date(engine, per_second):
    counts, model = of_counts(per_second)
    odd = [86400000, 19008000, 20241301, *[50000101] * (per_second == 1)]
    engine.check(model, pl.DataFrame({"at": [*counts[:50], *odd]}, {"at": pl.Float64}))
    spelt = pl.DataFrame({"at": [20240101, 202401, 20240103103000]})
    assert engine.scores(model, spelt)["probability"].cast(pl.Float64).fill_nan(None).count() == 0


@pytest.mark.parametrize(
    ("spelling", "types"), [("%Y%m%d%H%M", {"at": "date"}), ("%Y%m%d%H%M%S", None)]
)
def test_a_time_of_day_in_digits_is_refused(tmp_path, spelling, types):
    at = moments(SECONDS, None)
    table = labelled(at.dt.to_string(spelling).cast(pl.Int64), at.dt.hour() < 3)
    rarecast.train(table, "y", types=types, **QUICK).save(tmp_path / "m")
    with pytest.raises(ValueError, match='20240805023712 in "at"'):
        rarecast.load(tmp_path / "m").export(tmp_path / "model.sql")


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_placeholders_among_unix_times_are_scored_alike(engine):
    counts = np.append(SECONDS[200:], [-1, 253_402_300_799] * 100)
    table = labelled(counts, pl.Series((counts < 0) | (counts % 86_400 < 10_800)))
    model = rarecast.train(table, "y", **QUICK | {"time": None})
    rows = table.tail(210).drop("y")
    assert model.predict_proba(rows)[-2:, 1] == pytest.approx([0.4, 0.02], abs=0.15)
    engine.check(model, rows)
