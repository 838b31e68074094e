"""Every format gives the same values."""

import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from rarecast import DataError, UsageError, read_table, scan_table
from rarecast._core.column import Column
from rarecast._core.runner import Threads
from rarecast._tables.formats.source import CHUNK_ROWS
from tests.seams import set_limits

FRAME = pl.DataFrame(
    {
        "amount": [1.234, None, -3.33333333333e-10],
        "^count$": [1, 20, None],
        "zip": ["007", "10115", None],
        "city": ["Köln", None, "Nice"],
        "flag": [True, False, None],
        "day": [date(2024, 1, 31), None, date(1998, 2, 1)],
        "seen": [datetime(2024, 1, 31, 10, 30, 15), datetime(2024, 2, 1), None],
        "at": [time(7, 45), None, time(23, 0, 1)],
    }
)
TYPES = {pl.Int64: pl.Float64, pl.Boolean: pl.Float64, pl.Date: pl.Datetime("us")}
EXPECTED = pl.DataFrame([column.cast(TYPES.get(column.dtype, column.dtype)) for column in FRAME])


def save_workbook(path, sheets, top=0, left=0):
    formats = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows, top):
                for c, cell in enumerate(row, left):
                    style = book.add_format({"num_format": formats.get(type(cell), "General")})
                    sheet.write(r, c, cell, style)
    return path


def saved(write_to):
    return lambda path: (write_to(path), path)[1]


FORMATS = {
    "csv": saved(FRAME.write_csv),
    "parquet": saved(FRAME.write_parquet),
    "jsonl": saved(FRAME.write_ndjson),
    "json": saved(FRAME.write_json),
    "xlsx": lambda path: save_workbook(path, {"s": [FRAME.columns, *FRAME.rows()]}),
    "polars": lambda _: FRAME,
    "lazy": lambda _: FRAME.lazy(),
    "polars text": lambda _: pl.DataFrame([column.cast(pl.String) for column in FRAME]),
    "arrow": lambda _: FRAME.to_arrow(),
    "arrow batch": lambda _: FRAME.to_arrow().to_batches()[0],
    "pandas": lambda _: FRAME.to_pandas(),
    "pandas on arrow": lambda _: FRAME.to_pandas(use_pyarrow_extension_array=True),
    "pandas objects": lambda _: pd.DataFrame(FRAME.to_dicts(), dtype=object),
    "records": lambda _: FRAME.to_dicts(),
    "columns": lambda _: FRAME.to_dict(as_series=False),
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_batch(tmp_path, streamed, form):
    data = FORMATS[form](tmp_path / "no_suffix")
    for frame in (streamed(data), streamed(read_table(data))):
        assert (frame.schema, frame.rows()) == (EXPECTED.schema, EXPECTED.rows())


@pytest.mark.parametrize("name", ["bank_marketing", "mammography", "ozone_1h", "stroke"])
@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_files_as_published_read_as_their_cleaned_copies(shared, name):
    (original,) = (shared / "tables").glob(f"{name}.original.*")
    clean = read_table(shared / "tables" / f"{name}.csv.gz")
    assert read_table(original).rows() == clean.rows()
    assert read_table(original).dtypes == clean.dtypes


@pytest.mark.filterwarnings("error")
def test_real_tables_read_as_pandas_reads_them(shared):
    for entry in json.loads((shared / "tables" / "index.json").read_text()):
        path = shared / "tables" / entry["file"]
        ours, theirs = read_table(path), pd.read_csv(path, engine="pyarrow")
        assert ours.shape == (entry["rows"], theirs.shape[1])
        for name in theirs.select_dtypes(["number", "bool"]):
            np.testing.assert_array_equal(ours[name].to_numpy(), theirs[name], err_msg=name)


def test_pandas_types():
    frame = pd.DataFrame(
        {
            0: ["a", None],
            ("x", 1): pd.Categorical([10, None]),
            "n": pd.array([1, None], dtype="Int64"),
            "b": pd.array([True, None], dtype="boolean"),
            "o": [1.234, "2"],
            "t": pd.array(["12.5", "NA"], dtype="string[python]"),
            "d": pd.to_datetime(["2024-01-31 05:30+05:30", None]),
            "s": pd.arrays.SparseArray([0.0, 2.5]),
            "p": pd.PeriodIndex(["2024Q2", None], freq="Q"),
        },
        index=[5, 3],
    )
    midnight = datetime(2024, 1, 31, tzinfo=UTC)
    assert read_table(frame).rows() == [
        ("a", "10", 1, True, 1.234, 12.5, midnight, 0.0, datetime(2024, 4, 1)),
        (None, None, None, None, 2.0, None, None, 2.5, None),
    ]


def test_arrays(streamed):
    array = np.array([[1.5, np.nan], [3, 4]])
    for data in (
        array,
        array.astype(">f8"),
        array.astype("f2"),
        array.astype(object),
        array.tolist(),
    ):
        assert streamed(data).rows() == [(1.5, None), (3, 4)]
    assert streamed(np.ma.masked_equal([[1, 2], [3, 2]], 3)).rows() == [(1, 2), (None, 2)]
    assert streamed(np.array([(1, b"a")], dtype="i4,S1")).to_dicts() == [{"f0": 1, "f1": "a"}]
    with pytest.raises(DataError, match="two dimensions"):
        read_table(array[0])
    with pytest.raises(UsageError, match="of type int"):
        read_table(5)


def test_typed_values_as_each_kind(streamed):
    def one(values, kind):
        return streamed(pl.DataFrame({"x": values}), [Column("x", kind)])["x"].to_list()

    assert one([10.0, 0.1, float("nan")], "category") == ["10", "0.1", None]
    assert one(pl.Series([0.1], dtype=pl.Float32), "category") == ["0.1"]
    assert one([2**53 + 1, 2**53], "category") == [str(2**53 + 1), str(2**53)]
    assert one([True], "category") == ["true"]
    assert one([Decimal("0.30")], "number") == [0.3]
    assert one([timedelta(minutes=1), None], "number") == [60, None]
    assert one([20240131], "date") == [datetime(2024, 1, 31)]
    assert one([None], "date") == one([None], "number") == [None]
    paris = pl.Series([datetime(2024, 1, 1, tzinfo=UTC)]).dt.convert_time_zone("Europe/Paris")
    assert one(paris, "date") == [datetime(2024, 1, 1)]
    record = {"x": datetime(2024, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))}
    assert streamed(record).item() == datetime(2024, 1, 1)


def test_a_float_among_text_is_never_read_as_thousands(streamed):
    assert streamed({"x": [1.234, "2,5"]}, decimal=",")["x"].to_list() == [1.234, 2.5]


def test_lists_are_refused_only_when_they_are_needed():
    table = scan_table(pl.DataFrame({"tags": [[1]], "x": [1.0]}))
    assert table.infer(["x"])[0] == (Column("x", "number"),)
    with pytest.raises(DataError, match=r'column "tags".*--ignore'):
        table.infer(["tags"])


def test_a_frame_is_sliced_without_copying_and_locates_rows():
    values = np.arange(CHUNK_ROWS + 5, dtype=float)
    table = scan_table(pd.DataFrame({"x": values}, copy=False))
    (batch,) = table.parts[1].batches(table.infer(["x"])[0])
    assert np.shares_memory(batch.frame["x"].to_numpy(), values)
    assert batch.locate(0) == f"the data, row {CHUNK_ROWS + 1}"


def test_a_large_parquet_file_streams_in_order(tmp_path):
    rows = 9 * CHUNK_ROWS + 7
    pl.select(n=pl.int_range(rows)).write_parquet(path := tmp_path / "d[1].parquet")
    batches = list(scan_table(path).parts[0].batches([Column("n", "number")]))
    assert max(batch.rows for batch in batches) == CHUNK_ROWS
    assert np.array_equal(pl.concat([batch.frame for batch in batches])["n"], np.arange(rows))
    assert sum(batch.rows for batch in scan_table(path).parts[0].batches([])) == rows


class TestJson:
    def test_late_keys_absent_keys_nan_and_nesting(self, read):
        text = '{"a": 1}\n\n{"a": NaN, "b": [1]}\r\n{"a": "2.5", "id": 12345678901234567890123}'
        assert read(text) == {
            "a": [1, None, 2.5],
            "b": [None, "[1]", None],
            "id": [None, None, "12345678901234567890123"],
        }

    def test_json_numbers_ignore_the_decimal_option(self, read):
        assert read('{"a": 1.234, "b": "1.234"}', decimal=",") == {"a": [1.234], "b": [1234]}

    @pytest.mark.parametrize("line", ['{"a": 2},', "[2]", '{"a": ' + "[" * 100_000], ids=range(3))
    def test_a_bad_line_is_named(self, read, line):
        with pytest.raises(DataError, match="line 2: "):
            read('{"a": 1}\n' + line)


class TestWorkbook:
    def test_text_after_many_numbers_is_not_lost(self, tmp_path):
        rows = [["x"], *([n + 1 / 3] for n in range(1200)), ["n.d."]]
        path = save_workbook(tmp_path / "t.xlsx", {"s": rows})
        with pytest.raises(DataError, match=r'row 1202, column "x": found "n.d."'):
            read_table(path)
        assert read_table(path, missing="n.d.")["x"][0] == pytest.approx(1 / 3, rel=1e-15)

    def test_titles_blank_rows_and_an_offset(self, tmp_path, codes):
        rows = [["Loans"], [], ["a", "b"], [1, "x"], [], [2, "y"], ["Total", None]]
        path = save_workbook(tmp_path / "t.xlsx", {"s": rows[:-1]}, top=2, left=1)
        assert read_table(path).to_dict(as_series=False) == {"a": [1, 2], "b": ["x", "y"]}
        path = save_workbook(path, {"s": rows})
        assert codes(path) == ["rows-skipped"] * 2

    def test_a_sheet_is_chosen_only_if_it_is_the_obvious_one(self, tmp_path):
        sheets = {"Notes": [["Read me"], ["soon"]], "Data": [["a", "b"], [1, 2]]}
        assert read_table(save_workbook(tmp_path / "t.xlsx", sheets)).row(0) == (1, 2)
        path = save_workbook(tmp_path / "u.xlsx", sheets | {"More": [["a", "b"], [3, 4]]})
        with pytest.raises(DataError, match=r'"Data", "More". Choose one with sheet'):
            read_table(path)
        assert read_table(path, sheet="more").row(0) == read_table(path, sheet=3).row(0) == (3, 4)
        with pytest.raises(DataError, match='no sheet "Less"'):
            read_table(path, sheet="Less")

    def test_limits(self, tmp_path, monkeypatch):
        with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write("A1", "a")
            sheet.write("XFD1048576", 1)
        with pytest.raises(DataError, match="too many cells"):
            read_table(path)
        set_limits(monkeypatch, unpacked_bytes=1000)
        with pytest.raises(DataError, match="unpacks to more than the limit"):
            read_table(path)


class TestFolder:
    def test_parts_come_in_natural_order_and_share_one_date_order(self, write, tmp_path, codes):
        write("n,day\n10,13/2/2024\n", "part-10.csv")
        write("Day\tN\n1/2/2024\t2\n", "part-2.csv")
        for other in ("_SUCCESS", ".hidden.csv", "README.txt"):
            write("x", other)
        assert read_table(tmp_path).rows() == [(date(2024, 2, 1), 2), (date(2024, 2, 13), 10)]
        assert codes(tmp_path) == ["files-skipped"]
        table = scan_table(tmp_path)
        assert table.infer(["day"], runner=Threads(2))[0][0].date_order == "dmy"

    def test_partition_folders_are_columns(self, tmp_path):
        frame = pl.DataFrame({"x": [1.5, 2.5], "year": [2023, 2024], "at": ["a b", None]})
        for year, at, x in (("2023", "a%20b", 1.5), ("2024", "__HIVE_DEFAULT_PARTITION__", 2.5)):
            path = tmp_path / f"year={year}" / f"at={at}" / "0.parquet"
            path.parent.mkdir(parents=True)
            pl.DataFrame({"x": [x]}).write_parquet(path)
        assert_frame_equal(read_table(tmp_path), frame)

    def test_parts_may_differ_in_type(self, tmp_path, streamed):
        for part, values in enumerate(([None], [1], [2.5], ["3.5"])):
            pl.DataFrame({"x": values}).write_parquet(tmp_path / f"{part}.parquet")
        assert streamed(tmp_path)["x"].to_list() == [None, 1, 2.5, 3.5]
        assert read_table(tmp_path)["x"].to_list() == [None, 1, 2.5, 3.5]

    def test_empty_and_inconsistent_folders_are_refused(self, write, tmp_path):
        with pytest.raises(DataError, match="no table files"):
            read_table(tmp_path)
        write("a,b\n1,2\n", "1.csv")
        write("a\n1\n", "2.csv")
        with pytest.raises(DataError, match=r'2.csv lacks "b"'):
            read_table(tmp_path)
        write('{"a": 1}', "3.jsonl")
        with pytest.raises(DataError, match="CSV and JSON Lines"):
            read_table(tmp_path)
