"""Workbooks beside xlsx, Arrow files, Delta's features, lists of paths, and causes of failure."""

import gzip
import json
import re
import struct
import zipfile
from datetime import UTC, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt
from deltalake import write_deltalake
from odf import opendocument
from odf.table import CalculationSettings, NullDate, TableCell
from polars.testing import assert_frame_equal

from rarecast import DataError, read_table
from tests.tables.workbooks import write_ods, write_xls, write_xlsb

ROWS = [
    [k, f"ward {k % 3}", k / 4 if k % 5 else None, datetime(2024, 1, k, 6)] for k in range(1, 9)
]
NAMES = ["bed", "ward", "dose", "seen"]
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")
WRITERS = {"xls": write_xls, "xlsb": write_xlsb, "ods": write_ods}


def failure(path):
    with pytest.raises(DataError) as caught:
        read_table(path)
    return str(caught.value).replace(str(path), "")


@pytest.mark.parametrize("kind", WRITERS)
class TestWorkbooks:
    def test_a_sheet_with_a_title_and_totals_gives_its_table(self, kind, tmp_path):
        totals = ["Total", None, sum(row[2] or 0 for row in ROWS)]
        WRITERS[kind](tmp_path / f"t.{kind}", [["Doses"], [], NAMES, *ROWS, totals])
        nameless = (tmp_path / f"t.{kind}").rename(tmp_path / "export")
        assert_frame_equal(read_table(nameless), FRAME)

    def test_a_folder_of_them_is_one_table(self, kind, tmp_path):
        for part, rows in enumerate((ROWS[:4], ROWS[4:])):
            WRITERS[kind](tmp_path / f"{part}.{kind}", [NAMES, *rows])
        assert_frame_equal(read_table(tmp_path), FRAME)

    def test_a_cut_file_is_damaged(self, kind, tmp_path, write):
        WRITERS[kind](tmp_path / f"t.{kind}", [NAMES, *ROWS])
        assert "damaged" in failure(write((tmp_path / f"t.{kind}").read_bytes()[:700], "cut"))


class TestCausesBesideDamage:
    def test_a_workbook_with_a_password(self, tmp_path, write):
        write_xls(tmp_path / "t.xls", [NAMES])
        plain = (tmp_path / "t.xls").read_bytes()
        # The record after the first becomes FILEPASS; a locked xlsx is a stream of this name.
        old = plain.replace(b"\xe1\0\2\0\xb0\4", b"\x2f\0\2\0\1\0", 1)
        new = plain + "EncryptedPackage".encode("utf-16-le")
        for content in (old, new):
            assert "password" in (said := failure(write(content, "t.xlsx")))
            assert "damaged" not in said

    @pytest.mark.parametrize(("offset", "value", "cause"), [(8, 1, "password"), (10, 9, "feature")])
    def test_a_zip_that_is_locked_or_has_another_compression(self, tmp_path, offset, value, cause):
        with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
            archive.writestr("t.csv", "a\n1\n")
        content = bytearray(path.read_bytes())
        content[content.index(b"PK\1\2") + offset] = value
        path.write_bytes(content)
        assert cause in (said := failure(path))
        assert "damaged" not in said

    def test_a_stray_cell_far_from_the_table(self, tmp_path):
        write_xlsb(tmp_path / "t.xlsb", [NAMES, *ROWS], stray=(900_000, 9000))
        assert "too many cells" in failure(tmp_path / "t.xlsb")

    def test_formulas_in_an_xls_file_that_were_never_calculated(self, tmp_path):
        write_xls(
            tmp_path / "t.xls", [["n", "twice"], *([k, xlwt.Formula("2*A2")] for k in (1, 2))]
        )
        assert 'row 2, column "twice": the formulas' in failure(tmp_path / "t.xls")

    def test_a_delta_feature_that_the_library_lacks(self, tmp_path):
        delta_table(tmp_path, pa.table({"n": [1]}), "long", features=["fromTheFuture"])
        assert "fromTheFuture" in (said := failure(tmp_path))
        assert "damaged" not in said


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


def delta_table(root, table, kind, features=(), mapped_as=None, **writing):
    (root / "_delta_log").mkdir(parents=True)
    pq.write_table(table, root / "0.parquet", **writing)
    [name] = table.column_names
    mapping = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": name}
    field = {"name": mapped_as or name, "type": kind, "nullable": True}
    field["metadata"] = mapping if mapped_as else {}
    features = [*features, *["columnMapping"] * bool(mapped_as)]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    metadata = {
        "id": "t",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": [field]}),
        "partitionColumns": [],
        "configuration": {"delta.columnMapping.mode": "name"} if mapped_as else {},
    }
    size = (root / "0.parquet").stat().st_size
    added = {"path": "0.parquet", "partitionValues": {}, "size": size, "modificationTime": 0}
    added |= {"dataChange": True, "stats": json.dumps({"numRecords": table.num_rows})}
    if "deletionVectors" in features:  # a bitmap of rows 3, 4, 7, 11, 18 and 29
        inline = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
        added["deletionVector"] = {"storageType": "i", "pathOrInlineDv": inline}
        added["deletionVector"] |= {"sizeInBytes": 44, "cardinality": 6}
    actions = [
        {"protocol": protocol | {"readerFeatures": features, "writerFeatures": features}},
        {"metaData": metadata},
        {"add": added},
    ]
    (root / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


class TestDelta:
    @pytest.mark.parametrize("folder", ["Q1 claims", "100%25 é#1"])
    def test_deleted_rows_stay_deleted_in_any_folder(self, tmp_path, folder):
        table = pa.table({"col-1": range(30)})
        delta_table(tmp_path / folder, table, "long", ["deletionVectors"], mapped_as="row no")
        live = sorted(set(range(30)) - {3, 4, 7, 11, 18, 29})
        assert read_table(tmp_path / folder)["row no"].to_list() == live

    def test_sparks_timestamps_keep_any_year(self, tmp_path):
        moments = [datetime(year, 6, 1, tzinfo=UTC) for year in (1601, 2024, 4712)]
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        delta_table(tmp_path, pa.table({"until": moments}), "timestamp", **options)
        assert read_table(tmp_path)["until"].to_list() == moments

    def test_the_rows_come_in_one_order_every_time(self, tmp_path):
        for start in range(0, 120_000, 20_000):
            rows = {"n": np.arange(start, start + 20_000), "part": ["a", "b"] * 10_000}
            write_deltalake(tmp_path, pa.table(rows), mode="append", partition_by="part")
        first = read_table(tmp_path)
        assert first["n"].sort().to_list() == list(range(120_000))
        assert all(read_table(tmp_path).equals(first) for _ in range(3))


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


def test_long_durations_in_an_ods_file(tmp_path):
    write_ods(tmp_path / "t.ods", [["n", "stay"], [1, "x"], [2, "x"]])
    book = opendocument.load(tmp_path / "t.ods")
    for cell, span in zip(book.getElementsByType(TableCell)[3::2], ("01H30", "49H00"), strict=True):
        cell.removeAttribute("stringvalue")
        cell.setAttribute("valuetype", "time")
        cell.setAttribute("timevalue", f"PT{span}M00S")
    book.save(tmp_path / "t.ods")
    assert read_table(tmp_path / "t.ods")["stay"].to_list() == [
        timedelta(hours=h) for h in (1.5, 49)
    ]


def test_other_cells_among_a_sheets_durations(tmp_path):
    book = openpyxl.Workbook()
    for row, cell in enumerate(["stay", timedelta(hours=30), 0.5, "n/a", -999, time(2)]):
        book.active.append([row or "n", cell])
    book.save(tmp_path / "t.xlsx")
    found = read_table(tmp_path / "t.xlsx", missing=-999)["stay"].dt.total_hours()
    assert found.to_list() == [30, 12, None, None, 2]
    for row in (3, 4, 5, 6):
        book.active.cell(row, 2, row).number_format = "General"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["stay"].to_list() == [1.25, 3, 4, 5, 6]


@pytest.mark.parametrize("save", ["to_feather", "to_parquet"])
def test_a_category_of_whole_numbers_stays_a_category(tmp_path, save):
    getattr(pd.DataFrame({"ward": pd.Categorical([7, None, 2])}), save)(tmp_path / "t")
    found = read_table(tmp_path / "t")["ward"]
    assert (found.dtype, found.to_list()) == (pl.Categorical, ["7", None, "2"])


def test_a_web_page_that_is_named_as_a_workbook_is_called_one(write):
    assert "web page" in failure(write(FRAME.to_pandas().to_html(), "t.xls"))


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
def test_times_that_pass_a_day_in_a_clocks_format_are_durations(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for row, cell in enumerate(["stay", 0.25, 1, 2.5], 1):
        book.active.cell(row, 1, cell).number_format = "h:mm"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["stay"].dt.total_hours().to_list() == [6, 24, 60]


def test_pandas_periods_in_feather_are_their_first_days(tmp_path):
    pd.DataFrame({"month": pd.period_range("2024-03", periods=1, freq="M")}).to_feather(
        tmp_path / "t"
    )
    assert read_table(tmp_path / "t")["month"].to_list() == [datetime(2024, 3, 1)]


@pytest.mark.parametrize("name", ["licences.csv", "license_plates.txt", "data/Licensees.tsv"])
def test_a_table_in_a_zip_may_be_about_licences(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr(name, "holder\n7\n")
        archive.writestr("LICENSE.txt", "Use it freely.")
    assert read_table(tmp_path / "t.zip")["holder"].to_list() == [7]


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_skippable_frames_may_come_first(write, codec):
    skipped = struct.pack("<II", 0x184D2A5E, 21) + bytes(21) + struct.pack("<II", 0x184D2A50, 0)
    packed = pa.compress(b"x,y\n5,6\n", codec, asbytes=True)
    assert read_table(write(skipped + packed, "t")).rows() == [(5, 6)]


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


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_numbered_row_names_need_no_quotes_unless_an_id_is_named(read, separator):
    rows = "".join(f"r{k};{k / 2};{k % 2}\n" for k in range(1, 9)).replace(";", separator)
    assert read(f"dose{separator}ill\n{rows}")["ill"] == [1, 0] * 4
    with pytest.raises(DataError, match="one more field"):
        read(f"id{separator}dose\n{rows}")


def ods_of(path, *rows):
    """Write a sheet whose rows are given as XML."""
    write_ods(path, [["x"]])
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    table = '<table:table table:name="Data" xmlns:calcext="urn:calcext">'
    table += "".join(f"<table:table-row{row}</table:table-row>" for row in rows)
    members["content.xml"] = re.sub(
        "<table:table .*(?=</table:table>)", table, members["content.xml"].decode(), flags=re.S
    )
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def ods_cell(shown, attributes="", value=None):
    value = shown if value is None else value
    kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    start = f"<table:table-cell office:value-type={kind} {attributes}>"
    return f"{start}<text:p>{shown}</text:p></table:table-cell>"


@pytest.mark.parametrize(
    ("shown", "attributes"),
    [
        ("#DIV/0!", 'calcext:value-type="error"'),
        ("#WERT!", 'calcext:value-type="error"'),
        ("Err:502", 'table:formula="of:=SQRT(-1)"'),
        ("#N/A", 'table:formula="of:=NA()"'),
    ],
)
def test_an_ods_error_that_is_stored_as_0_is_missing(tmp_path, shown, attributes):
    gap = '><table:table-cell table:number-columns-repeated="2"/>'
    errors = ods_cell(shown, f'{attributes} table:number-columns-repeated="2"', 0)
    path = ods_of(
        tmp_path / "t.ods",
        gap + "".join(map(ods_cell, "nab")),
        f' table:number-rows-repeated="2"{gap}{ods_cell(7)}{errors}',
        gap + ods_cell(8) + ods_cell(0, 'table:formula="of:=1-1"') + ods_cell(5),
    )
    assert read_table(path).rows() == [(7, None, None), (7, None, None), (8, 0, 5)]


def test_ods_cells_that_are_merged_down(tmp_path):
    down, covered = 'table:number-rows-spanned="2"', "><table:covered-table-cell/>"
    path = ods_of(
        tmp_path / "t.ods",
        ">" + ods_cell("Doses", down),
        covered,
        ">" + ods_cell("ward") + ods_cell("dose"),
        ">" + ods_cell("east", down) + ods_cell(1),
        covered + ods_cell(2),
    )
    assert read_table(path).rows() == [("east", 1), ("east", 2)]


@pytest.mark.parametrize("kind", [*WRITERS, "xlsx"])
@pytest.mark.parametrize(("from_1904", "first"), [(False, 45_292), (True, 43_830)])
def test_serial_numbers_count_from_their_workbooks_day(tmp_path, kind, from_1904, first):
    path, rows = tmp_path / f"t.{kind}", [["at", "n"], [first, first], [first + 1.5, 2]]
    if kind == "xlsx":
        with xlsxwriter.Workbook(path, {"date_1904": from_1904}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    elif kind == "ods":
        write_ods(path, rows)
        book, settings = opendocument.load(path), CalculationSettings()
        settings.addElement(NullDate(datevalue="1904-01-01" if from_1904 else "1899-12-30"))
        book.spreadsheet.insertBefore(settings, book.spreadsheet.firstChild)
        book.save(path)
    else:
        WRITERS[kind](path, rows, from_1904=from_1904)
    expected = [(datetime(2024, 1, 1), first), (datetime(2024, 1, 2, 12), 2)]
    assert read_table(path, types={"at": "date"}).rows() == expected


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


def test_a_span_in_an_ods_file_ends_at_the_next_value(tmp_path):
    rows = [(city, f"ward {k // 2}", k) for city in ("Bonn", "Kiel", "Ulm") for k in range(5)]
    frame = pd.DataFrame(rows, columns=["city", "ward", "bed"])
    frame.set_index(["city", "ward"]).to_excel(tmp_path / "t.ods")
    assert read_table(tmp_path / "t.ods").rows() == rows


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
