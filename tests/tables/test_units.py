"""Numbers that are written with a unit, a currency or a percent sign."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, read_table, scan_table
from rarecast._core.column import Column
from rarecast._tables.parsing.cells import read_cell

COUNTS = list(range(1, 31))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5 km", "12 km", None, "-"], [1.5, 12, None, None]),
        (["-3.5°C", "21°C"], [-3.5, 21]),
        (["1,204.5 m²", "88 M²"], [1204.5, 88]),
        ([f"{n} day{'s' * (n > 1)}" for n in COUNTS], COUNTS),
        (["$5.50", "USD 3", "4"], [5.5, 3, 4]),
        (["5%", "0"], [0.05, 0]),
    ],
)
def test_one_unit_throughout_is_a_number(cells, values):
    assert read_table({"x": cells})["x"].to_list() == values


@pytest.mark.parametrize(
    "cells",
    [
        [f"{row}{seat}" for row in COUNTS for seat in "ABC"],
        ["1.6 TDI", "2.0 TSI"],
        ["36 months", "60 months"],
        [f"{n}xx" for n in range(100, 400)],
        [f"{n}{end}" for n, end in zip(COUNTS, ["st", "nd", "rd", *["th"] * 27], strict=True)],
    ],
)
def test_codes_and_labels_stay_categories(cells):
    assert read_table({"x": cells})["x"].to_list() == cells


@pytest.mark.parametrize("units", [(" km", " mi"), (" km", ""), ("%", ""), (" €", " £")])
def test_mixed_units_are_refused_in_every_column_at_once(units):
    cells = [f"{n}.5{units[n % 2]}" for n in range(60)]
    with pytest.raises(DataError, match=r'(?s)column "x".*mix the units.*column "z"') as refused:
        read_table({"x": cells, "z": cells})
    assert refused.value.code == "mixed-units"
    assert read_table({"x": cells}, allow="mixed-units")["x"][1] == 1.5


@pytest.mark.parametrize(
    ("unit", "same", "other"), [("m", "2 M", "2 cm"), ("m", "2", "2%"), ("€", "EUR 2", "$2")]
)
def test_another_unit_is_unreadable_at_scoring(unit, same, other):
    column = Column("x", "number", units=(unit,))
    (batch,) = scan_table({"x": [same, other]}).parts[0].batches([column], strict=False)
    assert (batch.frame["x"].to_list(), batch.unreadable) == ([2, None], {"x": 1})
    assert read_cell(same, column) == 2
    with pytest.raises(ValueError, match="cannot read"):
        read_cell(other, column)


def test_a_saved_model_reads_its_unit_in_tables_and_records(tmp_path):
    random = np.random.default_rng(0)
    distance = random.uniform(1, 90, 800).round(1)
    plain = pl.DataFrame({"trip": distance, "late": random.logistic(size=800) + distance / 15 > 6})
    written = plain.with_columns(pl.format("{} km", "trip").alias("trip"))
    rarecast.train(written, "late", learner="logistic", n_jobs=1).save(tmp_path / "model")
    model = rarecast.load(tmp_path / "model")
    expected = model.predict_proba(plain)
    assert np.ptp(expected[:, 1]) > 0.2
    np.testing.assert_array_equal(model.predict_proba(written), expected)
    np.testing.assert_allclose(model.predict_proba(written.row(0, named=True)), expected[:1])


def test_money_with_a_multiplier_is_no_category():
    with pytest.raises(DataError) as refused:
        read_table({"x": [f"${n}.5K" if n % 3 else f"${n}0" for n in range(1, 90)]})
    assert refused.value.code == "mixed-units"
    assert read_table({"x": ["$50K", "$100K"]})["x"].to_list() == ["$50K", "$100K"]
