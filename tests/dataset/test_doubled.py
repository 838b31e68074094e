"""Non-events that were copied, in synthetic tables that are longer than their sample."""

import numpy as np
import polars as pl
import pytest

from tests.dataset.test_repeats import ROW, noise, prepared, refusal_of
from tests.seams import set_limits
from tests.synthetic import in_parts


@pytest.mark.parametrize(("least", "most"), [(2, 2), (2, 4), (5, 12)])
def test_copies_are_counted_in_a_table_far_longer_than_the_sample(
    monkeypatch, tmp_path, least, most
):
    set_limits(monkeypatch, profiled_non_events=3000)
    table, random = noise(20_000), np.random.default_rng(0)
    counts = np.where(table["y"], 1, random.integers(least, most + 1, 20_000))
    table = table[random.permutation(np.repeat(np.arange(20_000), counts))].with_columns(row_id=ROW)
    code, message = refusal_of(in_parts(table, tmp_path / "parts", 3))
    assert (code, "Most of the non-events" in message) == ("duplicate-rows", True)


@pytest.mark.parametrize("chance", [0.5, 0.1])
def test_routine_rows_of_a_long_table_are_not_refused(monkeypatch, chance):
    set_limits(monkeypatch, profiled_non_events=3000)
    table = noise(20_000)
    counts = np.where(table["y"], 1, np.random.default_rng(0).geometric(chance, 20_000))
    assert prepared(table[np.repeat(np.arange(20_000), counts)]).rows == counts.sum()


@pytest.mark.parametrize("non_events", [60_000, 2000])
def test_one_non_event_that_is_there_thousands_of_times_is_refused(monkeypatch, non_events):
    set_limits(monkeypatch, profiled_non_events=non_events)
    table = noise(5000)
    code, message = refusal_of(pl.concat([table, table.filter(~pl.col("y"))[[7] * 3000]]))
    assert (code, "copies of one row" in message) == ("duplicate-rows", True)


@pytest.mark.parametrize("cell", [None, 0.0, 1.0, -999.25, "mean"])
def test_many_cases_may_share_a_row_of_defaults(cell):
    table = noise(3000).with_columns(pl.exclude("y") + 1.7)
    cells = table.drop("y").mean()
    if cell != "mean":
        cells = cells.select(pl.lit(cell, pl.Float64).alias(name) for name in cells.columns)
    assert prepared(pl.concat([table, cells.with_columns(y=False)[[0] * 2000]])).rows == 5000
