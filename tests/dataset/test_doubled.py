"""Non-events that were copied, and routine rows that were not, in synthetic tables."""

import numpy as np
import polars as pl
import pytest

import rarecast
from tests.dataset.test_repeats import ROW, fit, noise, prepared, refusal_of
from tests.seams import set_limits
from tests.synthetic import claims, estimate, in_parts

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]


def unevenly_repeated(table, chance=0.45):
    """Keep each event once, and each non-event ``1 / chance`` times on average."""
    counts = np.where(table["y"], 1, np.random.default_rng(0).geometric(chance, table.height))
    return table[np.repeat(np.arange(table.height), counts)]


def payments(rows):
    random = np.random.default_rng(1)
    return pl.DataFrame(
        {
            "payee": random.integers(300, size=rows).astype(str),
            "path": [f"/pay/{number}" for number in range(rows)],
            "amount": random.lognormal(4, 1, rows).round(2),
            "y": random.random(rows) < 0.1,
        }
    )


@pytest.mark.parametrize(("least", "most"), [(2, 2), (2, 4), (5, 12)])
def test_copies_are_counted_in_a_table_far_longer_than_the_sample(
    monkeypatch, tmp_path, least, most
):
    set_limits(monkeypatch, profiled_non_events=3000)
    table, random = noise(20_000), np.random.default_rng(0)
    counts = np.where(table["y"], 1, random.integers(least, most + 1, 20_000))
    table = table[random.permutation(np.repeat(np.arange(20_000), counts))].with_columns(row_id=ROW)
    code, message = refusal_of(in_parts(table, tmp_path / "parts", 3))
    assert (code, "are copies of another" in message) == ("duplicate-rows", True)


@pytest.mark.parametrize("non_events", [60_000, 3000])
@pytest.mark.parametrize("chance", [0.5, 0.1])
def test_routine_payments_may_repeat_any_number_of_times(monkeypatch, chance, non_events):
    set_limits(monkeypatch, profiled_non_events=non_events)
    table = unevenly_repeated(payments(5000), chance)
    assert prepared(table).rows == table.height


@pytest.mark.parametrize("non_events", [60_000, 3000])
@pytest.mark.parametrize("sign", ["measures", "id"])
def test_uneven_copies_are_known_by_measured_numbers_or_a_copied_id(monkeypatch, sign, non_events):
    set_limits(monkeypatch, profiled_non_events=non_events)
    table = noise(6000) if sign == "measures" else payments(6000).with_columns(payment_id=ROW)
    with pytest.raises(rarecast.DataError, match=r"5[3-7]% of the non-events are copies.*join"):
        prepared(unevenly_repeated(table))


def test_retune_refuses_uneven_copies():
    model = rarecast.train(claims(3000, 1)[0], "y", learner="logistic")
    with pytest.raises(rarecast.DataError, match="are copies of another"):
        model.retune(unevenly_repeated(claims(3000)[0]))


@pytest.mark.parametrize("ids", [ROW, pl.format("R{}", ROW)])
def test_an_id_that_only_non_events_repeat_is_no_input(ids):
    table = unevenly_repeated(noise(3000).with_columns(ref=ids))
    model = fit(table.with_columns(p=noise(table.height, 1)["p"]))
    assert "ref" not in model.features
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.08)


def test_a_few_usual_values_among_odd_ones_are_no_id():
    usual_or_odd = pl.when("y").then(ROW).otherwise(ROW % 5)
    table = noise(3000).with_columns(agent=pl.format("a{}", usual_or_odd))
    assert "agent" in fit(table, allow="leakage").features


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
