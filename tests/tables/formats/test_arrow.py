"""Arrow files and streams, and the types that pandas stores in them."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rarecast import DataError, read_table
from tests.tables.samples import FRAME


@pytest.mark.parametrize("writer", ["write_ipc", "write_ipc_stream"])
@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_arrow_files_and_streams_keep_their_types(tmp_path, writer, compression):
    frame = FRAME.with_columns(pl.col("seen").dt.replace_time_zone("Asia/Tokyo"))
    getattr(frame, writer)(tmp_path / "t.arrow", compression=compression)
    assert_frame_equal(read_table(tmp_path / "t.arrow"), frame)
    assert_frame_equal(read_table(tmp_path), frame)


def appended_streams(path, *frames):
    for frame in frames:
        with path.open("ab") as file:
            frame.write_ipc_stream(file)
    return path


def test_appended_arrow_streams_are_one_table(tmp_path):
    days = [
        pl.DataFrame({"shop": pl.Series(shops, dtype=pl.Categorical), "amount": amounts})
        for shops, amounts in [(["a", "b"], [1.5, 2.5]), (["c"], [3.5]), (["b"], [4.5])]
    ]
    table = read_table(appended_streams(tmp_path / "t.arrow", *days))
    assert table.rows() == [("a", 1.5), ("b", 2.5), ("c", 3.5), ("b", 4.5)]


def test_appended_arrow_streams_with_other_columns_are_refused(tmp_path):
    path = appended_streams(tmp_path / "t.arrow", FRAME, pl.DataFrame({"other": [1]}))
    with pytest.raises(DataError, match="stream 2 has other columns"):
        read_table(path)


@pytest.mark.parametrize("save", ["to_feather", "to_parquet"])
def test_a_category_of_whole_numbers_stays_a_category(tmp_path, save):
    getattr(pd.DataFrame({"ward": pd.Categorical([7, None, 2])}), save)(tmp_path / "t")
    found = read_table(tmp_path / "t")["ward"]
    assert (found.dtype, found.to_list()) == (pl.Categorical, ["7", None, "2"])


def test_pandas_periods_in_feather_are_their_first_days(tmp_path):
    pd.DataFrame({"month": pd.period_range("2024-03", periods=1, freq="M")}).to_feather(
        tmp_path / "t"
    )
    assert read_table(tmp_path / "t")["month"].to_list() == [datetime(2024, 3, 1)]


def test_bytes_are_text_where_they_are_utf8():
    cells = ["Köln".encode(), np.nan, b"Bonn"]
    for column in (pd.Series(cells), pd.Series(cells, dtype="category")):
        assert read_table(pd.DataFrame({"town": column}))["town"].to_list() == [
            "Köln",
            None,
            "Bonn",
        ]
    assert read_table({"town": np.array(cells[::2])})["town"].to_list() == ["Köln", "Bonn"]
    assert read_table({"key": [b"\xff\0", b"a"]})["key"].to_list() == [b"\xff\0", b"a"]


@pytest.mark.parametrize("side", ["left", "right"])
def test_pandas_intervals_are_read_from_a_file_as_from_the_frame(tmp_path, side):
    frame = pd.DataFrame({"age": [5.0, 40.0, np.nan]})
    frame["band"] = pd.cut(frame["age"], [0, 18, 65], right=side == "right")
    frame["span"] = pd.arrays.IntervalArray.from_tuples([(0.5, 2), (2, 3), None], closed=side)
    frame.to_feather(tmp_path / "t.feather")
    frame[["span"]].to_parquet(tmp_path / "t.parquet")
    for name in ("t.feather", "t.parquet"):
        found = read_table(tmp_path / name).drop("age", strict=False)
        assert_frame_equal(found, read_table(frame).select(found.columns))


def test_128_bit_integers_in_arrow(tmp_path):
    frame = pl.DataFrame({"key": pl.Series([1, 2**100], dtype=pl.Int128)})
    frame.write_ipc(tmp_path / "t.arrow")
    assert_frame_equal(read_table(tmp_path / "t.arrow"), frame)
    streams = appended_streams(tmp_path / "t.arrows", frame, frame)
    assert_frame_equal(read_table(streams), pl.concat([frame, frame]))
