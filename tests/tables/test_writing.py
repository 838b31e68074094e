import csv
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rarecast import DataError, UsageError, read_table
from rarecast._tables.writing import write_table

FRAME = pl.DataFrame(
    {"^id$": ["007", "a,\tb\nc"], "p": [1e-9 / 3, -0.5], "day": [date(2024, 1, 31), None]}
)
NAMES = ["t.csv", "t.TSV", "t.csv.gz", "t.parquet", "t.jsonl"]


@pytest.mark.parametrize("name", NAMES)
def test_frames_come_back_as_one_table(tmp_path, name):
    write_table([FRAME.clear(), FRAME, FRAME], tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), pl.concat([FRAME, FRAME]), check_exact=True)


def test_standard_output(capsys):
    write_table([pl.DataFrame({"a": ["é"]})] * 2, "-")
    assert capsys.readouterr().out == "a\né\né\n"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("error", [DataError("line 9"), KeyboardInterrupt()])
def test_a_failure_half_way_keeps_the_earlier_file(write, name, error):
    def frames():
        yield FRAME
        raise error

    path = write("earlier", name)
    with pytest.raises(type(error)):
        write_table(frames(), path)
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_are_escaped_and_numbers_are_not(tmp_path, dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n=2", "\uff1d1"]
    harmless = ["-1", "+2.5e-3", "-1.234,5", "-", "a=b"]
    frame = pl.DataFrame({"=name": pl.Series(formulas + harmless, dtype=dtype), "n": -1.5})

    def written(**options):
        write_table([frame], tmp_path / "t.csv", **options)
        with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
            return [*zip(*csv.reader(file), strict=True)]

    assert written()[0] == ("'=name", *(f"'{text}" for text in formulas), *harmless)
    assert set(written()[1]) == {"n", "-1.5"}
    assert written(escape_formulas=False)[0] == ("=name", *formulas, *harmless)


def test_parquet_parts_of_another_type_are_converted_or_refused(tmp_path):
    parts = [pl.DataFrame({"id": [value]}) for value in (1, 2.0, 2.5)]
    write_table(parts[:2], tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["id"].to_list() == [1, 2]
    with pytest.raises(DataError, match="Int64 in one part and Float64"):
        write_table(parts, tmp_path / "t.parquet")


def test_integers_of_128_bits_are_text_in_parquet(tmp_path):
    ids = pl.Series("id", [2**127 - 1, None], dtype=pl.Int128)
    write_table([ids.to_frame()], tmp_path / "t.parquet")
    assert pl.read_parquet(tmp_path / "t.parquet")["id"].to_list() == [str(2**127 - 1), None]


def test_unsupported_suffixes_and_types_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"End the name with \.csv"):
        write_table([FRAME], tmp_path / "t.xlsx")
    with pytest.raises(DataError, match='Column "tags" holds List'):
        write_table([pl.DataFrame({"tags": [[1]]})], tmp_path / "t.csv")
