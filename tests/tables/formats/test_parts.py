"""Folders and lists of files that make one table."""

import gzip
import zipfile
from datetime import time, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from deltalake import write_deltalake
from polars.testing import assert_frame_equal

from rarecast import DataError, read_table, scan_table
from tests.tables.samples import FRAME, NAMES, failure
from tests.tables.workbooks import write_xlsx


class TestLists:
    def test_files_of_any_format_are_read_in_the_order_given(self, tmp_path):
        FRAME[:3].write_parquet(tmp_path / "z.parquet")
        FRAME[3:].select(reversed(NAMES)).write_csv(tmp_path / "a.csv")
        assert_frame_equal(read_table([tmp_path / "z.parquet", str(tmp_path / "a.csv")]), FRAME)

    def test_a_set_is_in_natural_order_and_a_generator_in_its_own(self, write, tmp_path):
        paths = [write(f"n\n{n}\n", f"{n}.csv") for n in (10, 2, 1)]
        assert read_table(set(paths))["n"].to_list() == [1, 2, 10]
        for given in (map(str, paths), (path for path in paths), dict.fromkeys(paths).keys()):
            assert read_table(given)["n"].to_list() == [10, 2, 1]
        with pytest.raises(ValueError, match="Give a path"):
            read_table(tmp_path.glob("*.parquet"))

    def test_a_repeated_file_and_other_columns_are_refused(self, write):
        one, other = write("a,b\n1,2\n", "one.csv"), write("a\n1\n", "other.csv")
        with pytest.raises(DataError, match=r"one\.csv 2 times"):
            read_table([one, one.parent / "." / one.name])
        with pytest.raises(DataError, match=r'other\.csv lacks "b"'):
            read_table((one, other))

    def test_folders_name_columns_and_a_lakes_files_are_refused(self, write, tmp_path):
        years = [write("n\n1\n", f"year={year}/0.csv").parent for year in (2023, 2024)]
        assert read_table(years).rows() == [(1, 2023), (1, 2024)]
        assert read_table(years[1:]).rows() == [(1, 2024)]
        write_deltalake(tmp_path / "lake", pa.table({"n": [1]}))
        with pytest.raises(DataError, match="inside a Delta table"):
            read_table(list(tmp_path.glob("lake/*.parquet")))


def test_a_folder_does_not_skip_a_part_for_its_suffix(write, tmp_path):
    write("a,b\n1,2\n", "jan.csv"), write("About these files\nThey are synthetic\n", "about.txt")
    assert read_table(tmp_path).height == 1
    with zipfile.ZipFile(tmp_path / "feb.zip", "w") as archive:
        archive.writestr("feb.csv", "a,b\n3,4\n")
    assert "feb.zip has the columns" in failure(tmp_path)
    write("a,b\n1,2\n", "more/sales.1.csv"), write("a,b\n3,4\n", "more/sales.2.dat")
    write("a,b\n1,2\n", "years/y=1/data.csv"), write("a,b\n3,4\n", "years/y=2/data.txt")
    assert "data.txt has the columns" in failure(tmp_path / "years")
    assert "sales.2.dat has the columns" in failure(tmp_path / "more")


def test_a_part_that_is_saved_twice_is_refused(write, tmp_path):
    write("a\n1\n", "packed/1.csv"), write(gzip.compress(b"a\n1\n"), "packed/1.csv.gz")
    (tmp_path / "linked" / "latest.csv").symlink_to(write("a\n1\n", "linked/1.csv"))
    assert all("saved twice" in failure(tmp_path / name) for name in ("packed", "linked"))


def test_one_parts_decimal_mark_does_not_settle_anothers_cells(write):
    parts = [write("w,p\n1250.5,1\n", "1.csv"), write("w;p\n1.250;2\n950;3\n", "2.csv")]
    with pytest.raises(DataError, match=r'"1\.250" is ambiguous'):
        read_table(parts)


@pytest.mark.parametrize("name", ["b.xlsx", "b.parquet", "b.dta"])
def test_labelled_codes_are_not_joined_to_labels(tmp_path, name):
    frame = pd.DataFrame({"city": ["Bonn", "Ulm"], "n": [1, 2]})
    frame.astype({"city": "category"}).to_stata(tmp_path / "a.dta", write_index=False)
    save = {
        "b.xlsx": lambda rows: rows.to_excel(tmp_path / name, index=False),
        "b.parquet": lambda rows: rows.to_parquet(tmp_path / name),
        "b.dta": lambda rows: rows.to_stata(tmp_path / name, write_index=False),
    }[name]
    parts = [tmp_path / "a.dta", tmp_path / name]
    save(frame)
    for listed in (parts, parts[::-1]):
        with pytest.raises(DataError, match='value labels in "city"'):
            read_table(listed)
    save(frame.assign(city=[0, 1]))
    assert read_table(parts)["city"].to_list() == [0, 1, 0, 1]


def test_each_part_is_read_with_its_own_decimal_mark(write, streamed, tmp_path):
    write("w,p\n1.5,1\n2.125,2\n", "1.csv"), write("w;p\n0,5;3\n1,375;4\n1.250;5\n", "2.csv")
    expected = [1.5, 2.125, 0.5, 1.375, 1250]
    assert read_table(tmp_path)["w"].to_list() == streamed(tmp_path)["w"].to_list() == expected
    pl.DataFrame({"w": [1.5, 2.125], "p": [1, 2]}).write_parquet(typed := tmp_path / "_1.parquet")
    assert read_table([typed, tmp_path / "2.csv"])["w"].to_list() == expected
    write("w;p\n1,375;6\n", "3.csv")
    assert read_table(tmp_path)["w"].to_list() == [*expected, 1.375]
    write("w\tp\n1,375\t6\n", "3.csv")
    with pytest.raises(DataError, match=r'3\.csv.*"1,375" is ambiguous'):
        read_table(tmp_path)
    write("w;p\n1,5;6\n2.5;7\n", "3.csv")
    with pytest.raises(DataError, match="Write the column one way"):
        read_table(tmp_path)


@pytest.fixture
def parts(tmp_path):
    """Return a function that saves a column "w" in parts. A part with no separator is Parquet."""

    def save(*columns):
        paths = [tmp_path / str(n) for n in range(len(columns))]
        for path, (separator, cells) in zip(paths, columns, strict=True):
            frame = pl.DataFrame({"k": "a", "w": cells})
            frame.write_csv(path, separator=separator) if separator else frame.write_parquet(path)
        return paths

    return save


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (("\t", ["1.234", "2.345"]), ("\t", ["1.234.567"]), [1234, 2345, 1_234_567]),
        (("\t", ["1.234", "2.345"]), ("\t", ["0.5"]), [1.234, 2.345, 0.5]),
        ((",", ["1,234", "950"]), (";", ["1,5"]), [1234, 950, 1.5]),
        ((",", ["1,234", "950"]), (None, [1.5]), [1234, 950, 1.5]),
        ((",", ["1.5 kg", "2.125 kg"]), (";", ["1,5 kg", "1.250 kg"]), [1.5, 2.125, 1.5, 1250]),
        ((",", ["01:00:00"]), (None, [timedelta(hours=30)]), [3600, 108_000]),
        ((",", ["26:00:00"]), (None, [timedelta(hours=30)] * 2), [93_600, 108_000, 108_000]),
        ((None, [time(1)]), (None, [timedelta(hours=30)]), [3600, 108_000]),
    ],
)
def test_numbers_in_parts_that_are_written_differently(parts, streamed, one, other, expected):
    paths = parts(one, other)
    assert read_table(paths)["w"].to_list() == streamed(paths)["w"].to_list() == expected
    assert sorted(streamed(paths[::-1])["w"]) == sorted(expected)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("\t", ["1.234"]), ("\t", ["950"] * 120 + ["1.234,5"])),
        (("\t", ["1.234"]), (";", ["1.234,5"])),
        ((",", ["1,234", "950"]), (",", ["950"] * 120 + ["0,5"])),
    ],
)
def test_a_usual_mark_that_another_part_puts_in_doubt_is_refused(parts, streamed, one, other):
    for read in (read_table, streamed):
        with pytest.raises(DataError, match=r'0, line 2, column "w": "1.234" is ambiguous'):
            read(parts(one, other))


def test_parts_in_two_date_orders_are_refused_with_a_cell_of_each(parts):
    message = failure(parts((",", ["01/31/2024"]), (",", ["30/01/2024"])))
    assert '"30/01/2024" has the day first, but "01/31/2024"' in message


@pytest.mark.parametrize("first", [(",", ["1.1", "1.2"]), (None, [1.1, 1.2])])
def test_a_category_is_one_under_either_decimal_mark(parts, streamed, first):
    paths = parts(first, (";", ["1,1", "1,2"]))
    for read in (read_table, streamed):
        assert read(paths, types={"w": "category"})["w"].to_list() == ["1.1", "1.2"] * 2
        assert read(paths[1], types={"w": "category"})["w"].to_list() == ["1,1", "1,2"]


@pytest.mark.parametrize("kind", ["xlsx", "dta"])
def test_durations_keep_their_unit_beside_a_part_that_stays_under_a_day(tmp_path, streamed, kind):
    paths = [tmp_path / f"{name}.{kind}" for name in "ab"]
    for path, hours in zip(paths, ([3, 6], [30, 12]), strict=True):
        if kind == "xlsx":
            write_xlsx(path, [["w"], *([h / 24] for h in hours)], shown="h:mm")
        else:
            frame = pd.DataFrame({"w": [h * 3.6e6 for h in hours]})
            pyreadstat.write_dta(frame, path, variable_format={"w": "%tcHH:MM:SS"})
    assert streamed(paths)["w"].to_list() == [10_800, 21_600, 108_000, 43_200]
    assert scan_table(paths).infer(["w"])[0][0].units == ("second",)


def test_plain_numbers_beside_durations_are_refused(parts, streamed):
    paths = parts((None, [1.25]), (None, [timedelta(hours=30)]))
    for read in (read_table, streamed):
        with pytest.raises(DataError, match='mix the units "none", "second"'):
            read(paths)
