"""A row of totals above the cases."""

import polars as pl
import pytest

import rarecast
from rarecast import DataError

CASES = pl.DataFrame(
    {"shop": [f"s{n}" for n in range(40)], "units": range(3, 43), "staff": [2, 5, 3, 4] * 10}
)


def under(label, units, staff):
    return pl.concat([pl.DataFrame({"shop": [label], "units": [units], "staff": [staff]}), CASES])


def written(table, path):
    table.write_csv(path) if path.suffix == ".csv" else table.write_excel(path)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_first_totals_are_skipped_and_a_case_is_kept(tmp_path, name):
    def shops(table):
        return rarecast.read_table(written(table, tmp_path / name))["shop"].to_list()

    assert shops(under("Total", 900, 140)) == shops(under("All", 900, 140)) == list(CASES["shop"])
    assert shops(under("Total", 17, 3))[0] == "Total"
    with pytest.raises(DataError, match="first row") as caught:
        shops(under("Total", 5000, 777))
    assert caught.value.code == "totals-row"


def test_first_totals_of_a_frame_are_refused():
    with pytest.raises(DataError, match="row 1: the first row holds totals"):
        rarecast.read_table(under("Total", 900, 140))
