"""A quick slice of benchmarks/monitoring.py."""

import polars as pl
import pytest

from benchmarks import monitoring


@pytest.mark.usefixtures("few_resamples", "one_thread")
@pytest.mark.parametrize("table", monitoring.TABLES)
def test_a_steady_year_passes_and_each_change_is_placed(table):
    columns, bursts = monitoring.TABLES[table]
    model = monitoring.trained(7, columns, bursts, "auto" if columns == 2 else "logistic")
    assert monitoring.warns_when_steady(model, 7, columns, bursts) == []
    if columns == 2:
        assert all(monitoring.is_placed(model, 7, 2, False, each) for each in monitoring.CHANGES)
        years = (monitoring.shifted_year(seed, 2, False) for seed in (7, 8))
        figures = pl.concat(monitoring.expected_beside_observed(model, year) for year in years)
        assert figures["covered"].mean() > 0.88
        errors = (pl.col("truth") - pl.col("estimate")) / (pl.col("upper") - pl.col("lower")) * 3.92
        assert figures.select(errors.std()).item() > 0.6  # or the intervals are far too wide
