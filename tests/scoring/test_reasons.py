"""How a reason shows a value."""

from datetime import timedelta

import polars as pl
import pytest

import rarecast
from tests.queues import payments


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_less_than_a_day_since_the_last_row_is_given_in_a_unit_that_suits_it():
    table = payments(days=40, a_day=100).select("at", "card", "x", y=False)
    bursts = table.sample(150, seed=0).with_columns(pl.col("at") + timedelta(seconds=2), y=True)
    table = pl.concat([table, bursts]).sort("at")
    model = rarecast.train(table, "y", time="at", entities="card", learner="logistic", n_jobs=1)
    gaps = {"2 s": 2, "1 min": 60, "1.5 min": 90, "1 h": 3600, "6.5 h": 23_400, "1.25": 108_000}
    start = table["at"].max() + timedelta(seconds=1)
    later = pl.DataFrame(
        {"at": start + timedelta(seconds=seconds), "card": f"new{gap}", "x": 0.0}
        for gap in gaps.values()
        for seconds in (0, gap)
    )
    scored = model.predict_table(later, history=table, reasons=99, allow="history-short")
    shown = [
        row[f"{name}_value"]
        for row in scored[1::2].to_dicts()
        for name in row
        if row[name] == "card: days since the last row"
    ]
    assert shown == list(gaps)
