"""Row numbers of stacked extracts, and the counters that are features."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._dataset.counters import restarts_in_extracts
from rarecast._rows.targets import Targets
from tests.synthetic import claims, codes

pytestmark = pytest.mark.usefixtures("few_resamples", "one_thread")


def runs(*lengths, first=0):
    return np.concatenate([np.arange(first, first + length) for length in lengths])


def is_found(numbers, shuffled, keep_rate=1.0, is_time=False):
    random = np.random.default_rng(0)
    numbers = (random.permutation(numbers) if shuffled else numbers).astype(float)
    rows = np.flatnonzero(random.random(len(numbers)) < keep_rate)
    targets = Targets(rows, np.zeros(len(rows), bool), time=numbers[rows] if is_time else None)
    return restarts_in_extracts(pl.Series(numbers[rows]), targets, ~targets.event, keep_rate)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("numbers", "keep_rate"),
    [
        (runs(150, 400), 1),
        (runs(*range(500, 1700, 100), first=1), 1),
        (np.append(runs(200, 900, 900), [np.nan] * 300), 1),
        (runs(5000, 200_000, 300_000, 100_000), 0.1),
    ],
)
def test_a_few_long_runs_are_row_numbers(numbers, keep_rate, shuffled):
    assert is_found(numbers, shuffled, keep_rate)
    assert not is_found(numbers[~np.isnan(numbers)], shuffled, keep_rate, is_time=True)


@pytest.mark.parametrize("shuffled", [False, True])
def test_visits_cycles_and_measures_are_not(shuffled):
    random = np.random.default_rng(1)
    for numbers in (
        runs(*random.geometric(0.2, 2000), first=1),
        runs(*random.integers(130, 360, 100), first=1),
        runs(365, 366, 365, 200, first=1),
        random.integers(0, 1000, 4000),
        random.exponential(500, 4000).round(),
        runs(900, 900, first=2000),
    ):
        assert not is_found(numbers, shuffled)


def test_the_row_numbers_of_cases_and_controls_are_not_learnt():
    table = claims(3000)[0]
    row = pl.int_range(pl.len())
    extract = pl.when(pl.col("y").cast(pl.Boolean)).then(4).otherwise(row % 4)
    table = table.with_columns(extract=extract, visit=row % 7 + 1)
    table = table.with_columns(index=row.over("extract")).drop("extract")
    model = rarecast.train(table, "y", learner="logistic")
    assert model.features == ["a", "b", "noise", "region", "visit"]
    assert '"index"' in codes(model)["identifier-column"].message
    assert (
        "index"
        in rarecast.train(table, "y", learner="logistic", types={"index": "number"}).features
    )
