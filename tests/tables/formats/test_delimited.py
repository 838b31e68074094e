"""Reading delimited text: dialects, encodings, headers, quoting and broken rows."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import sys
import threading

import pytest

from rarecast import DataError, UsageError, read_table, scan_table
from rarecast._core.column import Column

CLEAN = "id,city,amount\n1,Köln,2.5\n2,New York,-3\n3,Nice,\n"
VALUES = {"id": [1, 2, 3], "city": ["Köln", "New York", "Nice"], "amount": [2.5, -3.0, None]}
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CRLF": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("2.5\n", "2.5\r").replace("3\n", "3\r\n"),
    "no last line end": CLEAN.rstrip(),
    "DOS end mark": CLEAN + "\x1a",
    "title": "Loans of March\n\n" + CLEAN,
    "padded title": "Loans,,\nExported:,2024-01-31,\n,,\n" + CLEAN,
    "comments": "# exported on Monday, by hand\n# version 2\n" + CLEAN,
    "two-row header": "Who,,Money\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "rows of separators": CLEAN.replace("2.5\n", "2.5\n,,\n") + ",,\n,,\n",
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "padding": CLEAN.replace(",", " , "),
    "padding before quotes": CLEAN.replace(",", ", ").replace("Köln", '"Köln" '),
    "double quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "single quotes": "'" + CLEAN.replace(",", "','").replace("\n", "'\n'")[:-1],
    "fields padded with NUL": CLEAN.replace("Nice", "Nice\0\0\0\0"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of Windows-1252": gzip.compress(CLEAN.encode("cp1252")),
    "gzip in two members": gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(read, write, streamed, form):
    assert read(FORMS[form]) == VALUES
    assert streamed(write(FORMS[form])).to_dict(as_series=False) == VALUES


def test_options_override_the_layout(read):
    assert read("a b\n1 é\n".encode("cp850"), separator="space", encoding="cp850") == {
        "a": [1],
        "b": ["é"],
    }
    assert read("a,b\n1,2\n", header=False) == {"column_1": ["a", "1"], "column_2": ["b", "2"]}
    assert read("7,9\n1,2\n", header=True) == {"7": [1], "9": [2]}
    assert read("x,y\n\na,b\n1,2\n", header=3) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    "options",
    [
        {"header": 0},
        {"separator": ";;"},
        {"encoding": "base64"},
        {"decimal": ",", "thousands": ","},
        {"date_order": "us"},
        {"types": {"id": "integer"}},
        {"types": ["id"]},
        {"sheet": 0},
    ],
)
def test_bad_options_are_usage_errors(read, options):
    with pytest.raises(UsageError):
        read(CLEAN, **options)


def test_options_for_a_table_that_is_already_open_are_not_ignored(write):
    with pytest.raises(UsageError, match="already open"):
        read_table(scan_table(write(CLEAN)), decimal=",")


def test_a_file_with_no_header_loses_no_row(write):
    frame = read_table(write("1.5,a,0\n2.5,b,1\n"))
    assert frame.columns == ["column_1", "column_2", "column_3"]
    assert frame.rows() == [(1.5, "a", 0), (2.5, "b", 1)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,1,2\n.5,.1,7\n.2,.3,8\n", ["0", "1", "2"]),
        ("0,1,y\n.5,.1,7\n.2,.3,8\n", ["0", "1", "y"]),
        ("name,2023,2024\na,1,2\nb,3,4\n", ["name", "2023", "2024"]),
        (",a\n0,5\n1,6\n", ["column_1", "a"]),
        (",a,b\n0,x,y\n1,x,y\n", ["column_1", "a", "b"]),
        ("a,b\nx,y\nz,w\n", ["a", "b"]),
        ('^a.*$,*,"x\ny"\n1,2,3\n4,5,6\n', ["^a.*$", "*", "x y"]),
    ],
)
def test_odd_headers(read, text, names):
    found = read(text)
    assert list(found) == names
    assert len(found[names[0]]) == 2


def test_a_header_alone_is_an_empty_table(read):
    assert read("a,b\n") == {"a": [], "b": []}


def test_one_column(read):
    assert read("x\n1,5\n2\n3,25\n") == {"x": [1.5, 2.0, 3.25]}
    assert read('x\n1\n""\n\n2\n') == {"x": [1, None, 2]}


def test_duplicate_headers_are_numbered_and_never_picked_by_chance(write):
    path = write("a,b,a\n1,2,3\n")
    assert read_table(path).row(0, named=True) == {"a_1": 1, "b": 2, "a_2": 3}
    with pytest.raises(DataError, match='more than one column named "a"'):
        scan_table(path).find("a")


def test_names_are_found_whatever_their_case_and_padding(write):
    table = scan_table(write(" Loan ID ,amount\n1,2\n"))
    assert table.find("loan  id") == "Loan ID"
    with pytest.raises(DataError, match=r'no column "amuont". Did you mean "amount"'):
        table.find("amuont")


def test_brackets_in_a_path_are_not_a_pattern(write, read):
    write("a\n1\n", "d1.csv")
    assert read("a\n2\n", "d[1].csv") == {"a": [2]}


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ('"two\nlines, and a comma"', "two\nlines, and a comma"),
        ('"two\r\nlines"', "two\r\nlines"),
        ('"say ""x"""', 'say "x"'),
        (r'"say \"x\", twice"', 'say "x", twice'),
        (r'"5\" disk"', '5" disk'),
        (r'"C:\dir\"', "C:\\dir\\"),
        ('5" disk', '5" disk'),
        ('"Big" Joe', '"Big" Joe'),
        ("O'Brien", "O'Brien"),
        ("'a, b'", "a, b"),
        ("x^2", "x^2"),
        ("#1", "#1"),
    ],
)
def test_quotes(read, cell, value):
    assert read(f"text,n\n{cell},1\n{cell},2\n") == {"text": [value] * 2, "n": [1, 2]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("4,x\n", "line 5: expected 3 fields, found 2"),
        ("4,x,1,9\n", "line 5: expected 3 fields, found 4"),
        ("4,x,1,9\n5,x\n", "line 5: expected 3 fields, found 4"),
        ('4,"x,1\n5,y,2\n', "line 5: a quote opens"),
        ('4,"x,1\n5,y,2\n6,z",3\n', "line 5: a quote opens here and closes on line 7"),
        ('4,"x,1\n5,"y,2\n', "line 5: a quote opens"),
    ],
)
def test_broken_rows_are_refused_even_when_one_column_is_read(write, rows, message):
    part = scan_table(write(CLEAN + rows + "7,z,1\n")).parts[0]
    with pytest.raises(DataError, match=message):
        list(part.batches([Column("id", "number")], strict=False))


def test_lines_are_counted_across_blocks_breaks_and_blanks(write, small_blocks):
    text, lines = "Title\n\nn,note\n", []
    for n in range(60):
        lines.append(text.count("\n") + 1)
        text += f'{n},"a\nb"\n' if n % 3 else f"{n},é\n" + "\n" * (n % 2)
    batches = list(scan_table(write(text)).parts[0].batches([Column("n", "number")]))
    found = [
        (b.frame["n"][i], int(b.locate(i).split()[-1])) for b in batches for i in range(b.rows)
    ]
    assert len(batches) > 5
    assert found == list(enumerate(lines))


def test_skipped_rows_are_reported(write, codes):
    assert codes(write("Loans\n" + CLEAN)) == ["rows-skipped"]
    assert codes(write("a,b\n1,2\n,\n3,4\n,\n\n")) == []
    stated = {"a": "category", "b": "category"}
    assert codes(write("a,b\nx,2\ny,4\nTotal,6\n"), types=stated) == ["rows-skipped"]


def test_raw_columns_are_untouched(write):
    part = scan_table(write("id,x\n 007,1.50\nNA,2\n")).parts[0]
    (batch,) = pickle.loads(pickle.dumps(part)).batches([Column("X", "number")], raw=["id", "x"])
    assert batch.frame.to_dict(as_series=False) == {"X": [1.5, 2.0]}
    assert batch.raw.rows() == [(" 007", "1.50"), ("NA", "2")]


def test_standard_input_can_be_read_twice(monkeypatch, streamed):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert streamed("-").to_dict(as_series=False) == VALUES


def test_open_files_and_pipes(tmp_path):
    assert read_table(io.StringIO(CLEAN)).to_dict(as_series=False) == VALUES
    if hasattr(os, "mkfifo"):
        os.mkfifo(pipe := tmp_path / "pipe")
        threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
        assert read_table(pipe).to_dict(as_series=False) == VALUES


def test_a_file_that_changes_between_passes_is_refused(write):
    table = scan_table(write(CLEAN))
    write(CLEAN + "4,Rome,1\n")
    with pytest.raises(DataError, match="has changed"):
        read_table(table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or incomplete"),
        (b"%PDF-1.7", "is a PDF"),
        (b"\xd0\xcf\x11\xe0\xa1", "damaged or incomplete workbook"),
        (bytes(range(256)) * 9, "not valid utf-8"),
    ],
    ids=range(6),
)
def test_files_that_are_not_tables_are_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_wrong_path_suggests_the_right_one(write):
    with pytest.raises(DataError, match=r'Did you mean "loans.csv"'):
        read_table(write(CLEAN, "loans.csv").with_name("loan.csv"))


def test_limits(read):
    row_bytes = 16 * 2**20
    with pytest.raises(DataError, match="the limit is 20,000"):
        read("x," * 20_000 + "x\n")
    with pytest.raises(DataError, match="line 1: the row is longer than the limit"):
        read(gzip.compress(b"x" * 2 * row_bytes, 1))
    with pytest.raises(DataError, match="line 5: the row is longer than the limit"):
        read(CLEAN.encode() + b'4,"' + b"xxxxxxx\n" * (row_bytes // 4))
    assert len(read(f"a,b\n1,{'x' * 10**6}\n")["b"][0]) == 10**6


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_numbered_row_names_need_no_quotes_unless_an_id_is_named(read, separator):
    rows = "".join(f"r{k};{k / 2};{k % 2}\n" for k in range(1, 9)).replace(";", separator)
    assert read(f"dose{separator}ill\n{rows}")["ill"] == [1, 0] * 4
    with pytest.raises(DataError, match="one more field"):
        read(f"id{separator}dose\n{rows}")
