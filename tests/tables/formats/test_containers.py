"""Compressed files, archives, folders, lake tables, Parquet's odd types and statistics files."""

import gzip
import io
import os
import sys
import tarfile
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import rarecast
from rarecast import DataError, read_table, scan_table
from rarecast._tables.formats.csv import file as csv_file
from tests.seams import set_limits

FRAME = pl.DataFrame({"amount": [1.5, 2.25, None], "shop": ["a", "b", "Köln"]})


def saved(write_to):
    write_to(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("./export/t")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "zip": lambda content: zipped({"a/t.csv": content, "README.txt": "", "__MACOSX/t.csv": "x"}),
    "tar.gz": tarred,
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet", "excel"])
def test_every_format_in_every_container(write, packer, form):
    content = saved(getattr(FRAME, f"write_{form}"))
    assert_frame_equal(read_table(write(PACKERS[packer](content), "data")), FRAME)


def test_an_archive_must_hold_one_table(write):
    with pytest.raises(DataError, match=r'archive of "a.csv", "b.csv".*Unpack it'):
        read_table(write(zipped({"a.csv": "a\n1\n", "b.csv": "a\n2\n"})))
    for other in ("codebook.txt", "_delta_log/0.json"):
        with pytest.raises(DataError, match="not of one table"):
            read_table(write(zipped({"a.csv": "a\n1\n", other: "x"})))
    with pytest.raises(DataError, match="inside an archive"):
        read_table(write(zipped({"a.zip": zipped({"a.csv": "a\n1\n"})})))


@pytest.mark.parametrize("packer", PACKERS)
def test_a_file_that_unpacks_past_the_limit_is_refused_unparsed(write, monkeypatch, packer):
    set_limits(monkeypatch, unpacked_bytes=2**25, csv_block_bytes=2**20)
    parsed = []
    monkeypatch.setattr(
        csv_file, "index_block", lambda *a, f=csv_file.index_block: parsed.append(1) or f(*a)
    )
    with pytest.raises(DataError, match="unpacks to more than the limit"):
        read_table(write(PACKERS[packer](b"a,b\n" + b"1,2\n" * 2**24)))
    assert len(parsed) < 20


def test_a_long_file_of_an_ordinary_ratio_has_no_limit(write, monkeypatch):
    set_limits(monkeypatch, unpacked_bytes=100)
    text = "n\n" + "".join(f"{n}\n" for n in range(5000))
    assert read_table(write(gzip.compress(text.encode()))).height == 5000


class TestParquet:
    @pytest.fixture
    def through(self, tmp_path):
        def values(array, **options):
            pq.write_table(pa.table({"x": array}), tmp_path / "t", **options)
            return read_table(tmp_path / "t")["x"].to_list()

        return values

    def test_spark_timestamps_far_from_today(self, through):
        ends = [datetime(1, 1, 1), datetime(1600, 2, 29), None, datetime(9999, 12, 31, 23, 59)]
        assert (
            through(pa.array(ends), use_deprecated_int96_timestamps=True, store_schema=False)
            == ends
        )

    @pytest.mark.parametrize("zone", ["+05:45", "-03:30", "+01:00", "Asia/Tokyo"])
    def test_any_zone(self, through, zone, capfd):
        array = pa.array([86_400], pa.timestamp("s", zone))
        assert through(array) == [datetime(1970, 1, 2, tzinfo=UTC)]
        assert read_table(pa.table({"x": array})).item() == datetime(1970, 1, 2, tzinfo=UTC)
        assert not capfd.readouterr().err

    @pytest.mark.parametrize("kind", [pa.timestamp("us"), pa.timestamp("ms", "UTC"), pa.date32()])
    def test_infinite_dates(self, through, kind):
        stored = pa.int32() if kind == pa.date32() else pa.int64()
        most = 2 ** (stored.bit_width - 1) - 1
        found = through(pa.array([-most, 0, most], stored).cast(kind))
        assert [moment.year for moment in found] == [1, 1970, 9999]

    def test_wide_decimals(self, through, tmp_path):
        assert through(pa.array([Decimal("0.1"), None], pa.decimal256(60, 30))) == [0.1, None]
        through(pa.array([[Decimal(1)]], pa.list_(pa.decimal256(60, 0))))
        with pytest.raises(DataError, match=r'column "x".*--ignore'):
            scan_table(tmp_path / "t").infer(["x"])

    def test_bytes_are_text_if_they_can_be(self, through):
        assert through(pa.array(["é".encode(), None])) == ["é", None]
        assert through(pa.array([None] * 2000 + [b"\xff\x00"]))[-1] == b"\xff\x00"
        with pytest.raises(DataError, match=r'column "x": its bytes start as UTF-8'):
            through(pa.array([b"a"] * 2000 + [b"\xff"]))

    @pytest.mark.parametrize("length", ["Y", "Q", "W", "D"])
    def test_pandas_periods(self, tmp_path, length):
        frame = pd.DataFrame({"x": pd.PeriodIndex(["2023-05-17", None], freq=length)})
        frame.to_parquet(tmp_path / "t")
        assert read_table(tmp_path / "t")["x"].to_list() == [frame["x"][0].start_time, None]

    def test_damaged_text_is_refused(self, tmp_path):
        pl.DataFrame({"x": ["abcdef"]}).write_parquet(tmp_path / "t", compression="uncompressed")
        (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes().replace(b"cd", b"\xff\xff"))
        with pytest.raises(DataError, match="damaged"):
            read_table(tmp_path / "t")

    def test_types_of_polars_own(self, tmp_path):
        frame = pl.DataFrame(
            {"level": pl.Series(["b"], dtype=pl.Enum(["b", "a"])), "a.b": [{"c": 1}]}
        )
        for each in (frame, frame.clear(), frame.with_columns(id=pl.lit(2**70, pl.Int128))):
            each.write_parquet(tmp_path / "t")
            assert_frame_equal(read_table(tmp_path / "t"), each)


@pytest.mark.parametrize("form", ["parquet", "named", "levels", "arrow", "csv", "read back"])
def test_no_index_becomes_a_feature(tmp_path, form):
    x = np.random.default_rng(0).normal(size=900)
    frame = pd.DataFrame(
        {"x": x, "y": (x > 0) & (np.arange(900) % 3 == 0)}, index=np.arange(900) % 40 * 2.5
    )
    data = tmp_path / "t"
    if form == "arrow":
        data = pa.Table.from_pandas(frame.rename_axis("age"))
    elif form in ("csv", "read back"):
        (frame.set_index([frame.index, x.round()]) if form == "csv" else frame).to_csv(data)
        data = pd.read_csv(data) if form == "read back" else data
    else:
        frame = frame.rename_axis("age") if form == "named" else frame
        (frame.set_index([frame.index, x.round()]) if form == "levels" else frame).to_parquet(data)
    model = rarecast.train(data, "y", learner="logistic", n_jobs=1)
    assert model.features == ["x"]
    assert "index-column" in [finding.code for finding in model.report.findings]
    if form == "named":
        stated = rarecast.train(data, "y", learner="logistic", types={"age": "number"}, n_jobs=1)
        assert stated.features == ["x", "age"]


class TestFolder:
    def test_partitions_of_text_files_with_escaped_names(self, write, tmp_path, streamed):
        write("x\n1.5\n", "d/unit%20price=2/a.csv")
        write(gzip.compress(b"x\n2.5\n"), "d/unit%20price=3/a.csv.gz")
        assert streamed(tmp_path / "d").to_dicts() == [
            {"x": 1.5, "unit price": 2},
            {"x": 2.5, "unit price": 3},
        ]

    def test_json_parts_may_lack_keys(self, write, tmp_path):
        write('{"a": 1}\n', "0.jsonl")
        write('{"b": "x", "a": 2}\n', "1.jsonl")
        assert read_table(tmp_path).rows() == [(1, None), (2, "x")]

    @pytest.mark.parametrize(
        ("marker", "lake"),
        [
            ("metadata/v2.metadata.json", "Iceberg"),
            (".hoodie/t", "Hudi"),
            ("snapshot/snapshot-1", "Paimon"),
        ],
    )
    def test_other_lake_tables_are_refused_by_name(self, write, tmp_path, marker, lake):
        write("{}", f"t/{marker}")
        write(saved(FRAME.write_parquet), "t/data/0.parquet")
        for folder in (tmp_path, tmp_path / "t"):
            with pytest.raises(DataError, match=f"{lake} table.*deleted rows"):
                read_table(folder)
        with pytest.raises(DataError, match=f"inside an? {lake} table"):
            read_table(tmp_path / "t" / "data")
        assert read_table(tmp_path / "t" / "data", allow="lake-files").height == FRAME.height


def test_a_delta_table_gives_its_live_rows_as_they_were_when_opened(tmp_path):
    from deltalake import DeltaTable

    rows = pl.DataFrame({"id": range(6), "shop": list("aabbcc")})
    rows.write_delta(tmp_path, delta_write_options={"partition_by": ["shop"]})
    DeltaTable(tmp_path).delete("id in (1, 4, 5)")
    table = rarecast.scan_table(tmp_path)
    rows.write_delta(tmp_path, mode="append")
    assert sorted(read_table(table).rows()) == [(0, "a"), (2, "b"), (3, "b")]


@pytest.mark.parametrize("writer", ["write_dta", "write_sav", "write_xport"])
def test_statistics_files(tmp_path, codes, writer):
    import pyreadstat

    frame = pd.DataFrame(
        {
            "age": [31.0, 99.0, None],
            "area": [1.0, 2.0, None],
            "zip": ["007", "120", ""],
            "day": [date(2024, 1, 31), date(1955, 2, 1), None],
        }
    )
    labels = {"age": {99: "refused"}, "area": {1: "North", 2: "South"}}
    options = {} if writer == "write_xport" else {"variable_value_labels": labels}
    getattr(pyreadstat, writer)(frame, tmp_path / "t", **options)
    assert codes(tmp_path / "t").count("labelled-codes") == bool(options)
    assert read_table(tmp_path / "t").rows() == [
        (31, 1, "007", date(2024, 1, 31)),
        (99, 2, "120", date(1955, 2, 1)),
        (None, None, None, None),
    ]
    assert read_table(tmp_path / "t", encoding="latin_1").height == 3
    os.truncate(tmp_path / "t", (tmp_path / "t").stat().st_size * 2 // 3 | 1)
    with pytest.raises(DataError, match="incomplete"):
        read_table(tmp_path / "t")


def test_without_an_extra_the_error_says_what_to_install(write, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r"is a Stata file.*rarecast\[stats\]"):
        read_table(write("<stata_dta><header>", "t.dta"))
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match=r"is a Delta table.*rarecast\[delta\]"):
        read_table(tmp_path)
