"""Random tables in random dialects read back equal, and damaged ones fail cleanly."""

import csv
import gzip
import io
import random
import warnings
import zipfile
from datetime import date, datetime, timedelta

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rarecast import DataError, read_table, scan_table
from rarecast._core.column import Column
from rarecast._tables.formats.csv.regular import index_block, parse_block
from rarecast._tables.formats.records import RecordSplitter
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.dates import DAY, HOUR
from tests.seams import set_limits
from tests.tables.formats.test_containers import zipped

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

WORDS = ["red", "Köln", "a, b", "c; d", 'say "x"', "two\nlines", "O'Brien", "e|f", "g\th", "x^2"]
DAY_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d"]


def random_column(rng, rows, decimal):
    """Return values and their text. One cell of each column settles its style."""
    kind = rng.choice(["float", "integer", "word", "code", "date"])
    if kind == "float":
        values = [0.25] + [round(rng.uniform(-1e4, 1e4), 3) for _ in range(rows - 1)]
        form = rng.choice(["{}", "{:,}", "{:,} €", "{:.8e}"])
        marks = str.maketrans(".,", ".," if decimal == "." else "," + rng.choice(". "))
        texts = [form.format(value).translate(marks) for value in values]
    elif kind == "date":
        first = date(2024, 1, 31)
        values = [first] + [first - timedelta(rng.randrange(20_000)) for _ in range(rows - 1)]
        form = rng.choice(DAY_FORMATS)
        texts = [value.strftime(form) for value in values]
    else:
        draw = {
            "integer": lambda: rng.randint(-99, 10**6),
            "word": lambda: rng.choice(WORDS),
            "code": lambda: f"{rng.randrange(1000):04}",
        }[kind]
        values = [draw() for _ in range(rows)]
        texts = [str(value) for value in values]
    cells = list(zip(values, texts, strict=True))
    missing = (None, rng.choice(["", "NA", "N/A", "null", "?"]))
    cells[1:] = [missing if rng.random() < 0.15 else cell for cell in cells[1:]]
    rng.shuffle(cells)
    return cells


def random_file(seed):
    rng = random.Random(seed)
    rows, decimal = rng.randint(1, 25), rng.choice(".,")
    columns = {"id": [(n, str(n)) for n in range(1, rows + 1)]}
    columns |= {f"v {i}": random_column(rng, rows, decimal) for i in range(rng.randint(1, 4))}
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
    )
    pad, extra = rng.choice(["", "", " "]), rng.choice([[], [], [""]])
    writer.writerows(rng.choice([[], [], [["Monthly export"], []]]))
    writer.writerow([*columns, *extra])
    for row in zip(*columns.values(), strict=True):
        if any("\n" in cell for _, cell in row) and writer.dialect.lineterminator == "\r":
            return random_file(seed + 10**6)  # this writer would leave the line feed unquoted
        writer.writerow([*(pad + cell + pad for _, cell in row), *extra])
        writer.writerows([[]] * (rng.random() < 0.03))
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]))
    values = {name: [value for value, _ in cells] for name, cells in columns.items()}
    return gzip.compress(content) if rng.random() < 0.2 else content, values


@pytest.mark.parametrize(("seeds", "block"), [(range(120), 2**20), (range(200, 225), 101)])
def test_random_tables_in_random_dialects_read_back_equal(read, monkeypatch, seeds, block):
    set_limits(monkeypatch, csv_block_bytes=block)
    for seed in seeds:
        content, values = random_file(seed)
        assert read(content) == values, seed


def test_polars_is_given_only_blocks_that_it_splits_as_python_does():
    rng, accepted = random.Random(0), 0
    cells = ["a", "", "1", '"a"', '"a,b"', '"a\nb"', '""', '"a""b"', " ", "é" * 20] * 6
    cells += ['"', 'a"b', '"a"b', ",", "\n", "\r", ' "a"', "\\"]
    for _ in range(1500):
        end = rng.choice(["\n", "\r\n"])
        text = "".join(",".join(rng.choices(cells, k=3)) + end for _ in range(5))
        if block_index := index_block(text.encode(), ",", 3):
            accepted += 1
            columns = parse_block(block_index, ",", range(3), set())
            ours = [[cell or "" for cell in row] for row in zip(*columns.values(), strict=True)]
            whole = text.encode()[: block_index.size].decode()
            assert ours == [row[:3] for row in csv.reader(io.StringIO(whole, newline=""))], text
            assert ours == [
                r.fields[:3] for r in RecordSplitter(whole, ",", '"').records(final=True)
            ]
    assert 100 < accepted < 1400


PIECES = [*"0123456789.,-+ %$(')eE/:T", "12", "000", "2024", "31", "jan", "pm", "Z", "NA", "inf"]
TEXTS = st.one_of(
    st.lists(st.sampled_from(PIECES), max_size=7).map("".join),
    st.from_regex(r"[-$(]?[0-9]{1,3}([., ][0-9]{1,3}){0,2}[%)-]?", fullmatch=True),
    st.builds(
        datetime.strftime,
        st.datetimes(datetime(1000, 1, 1)),
        st.sampled_from([*DAY_FORMATS, "%FT%T.%fZ", "%F %T-03:30", "%m/%d/%y %I:%M %p", "%H:%M"]),
    ),
    st.text(max_size=4),
)
COLUMNS = [
    Column("x", "number", "."),
    Column("x", "number", ",", missing=("12",)),
    Column("x", "date", date_order="dmy"),
    Column("x", "date", date_order="ymd"),
    Column("x", "time"),
    Column("x", "category"),
]


@settings(max_examples=200, phases=[Phase.generate])
@given(TEXTS | st.floats() | st.integers() | st.booleans() | st.dates() | st.times() | st.none())
def test_one_cell_reads_as_a_column_of_it_does(value):
    part = scan_table({"x": [value]}).parts[0]
    for column in COLUMNS:
        try:
            alone = read_cell(value, column)
        except ValueError:
            alone = "unreadable"
        try:
            (batch,) = part.batches([column], strict=False)
        except DataError:
            assert alone == "unreadable"
            continue
        found = batch.frame["x"].to_physical()[0]
        if found is not None and column.kind in ("date", "time"):
            found = pytest.approx(
                found / (DAY if column.kind == "date" else HOUR * 1000), rel=1e-15
            )
        assert alone == ("unreadable" if batch.unreadable else found), column


SAMPLE = pl.DataFrame(
    {
        "id": range(12),
        "x": [n / 8 for n in range(12)],
        "note": (WORDS * 2)[:12],
        "day": [date(2024, 1, 20 + n) for n in range(12)],
    }
)


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        new = rng.choice(
            [
                b"",
                rng.randbytes(1),
                rng.choice([b'"', b"'", b",", b"\n", b"\r", b"\0", b"\\", b"{", b"9" * 30]),
                content[rng.randrange(at + 1) :][:40],
            ]
        )
        content[at : at + rng.choice([0, 1, 1, len(new), 10, 10**6])] = new
    return bytes(content)


def mutated_workbook(content, rng):
    """Damage a sheet inside the archive, where the checksums would otherwise catch everything."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(result, "w") as copy:
        for name in book.namelist():
            member = book.read(name)
            copy.writestr(name, mutated(member, rng) if "sheet1.xml" in name else member)
    return result.getvalue()


def as_bytes(write_to):
    write_to(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "mutate", "count"),
    [
        (as_bytes(SAMPLE.write_csv), mutated, 400),
        (SAMPLE.write_csv(separator=";", decimal_comma=True).encode("utf-16"), mutated, 100),
        (gzip.compress(as_bytes(SAMPLE.write_csv), mtime=0), mutated, 400),
        (as_bytes(SAMPLE.write_ndjson), mutated, 400),
        (as_bytes(SAMPLE.write_parquet), mutated, 600),
        (as_bytes(SAMPLE.write_excel), mutated, 150),
        (as_bytes(SAMPLE.write_excel), mutated_workbook, 150),
        (pa.compress(as_bytes(SAMPLE.write_csv), "zstd", asbytes=True), mutated, 150),
        (zipped({"t.csv": as_bytes(SAMPLE.write_csv)}), mutated, 150),
    ],
    ids=["csv", "utf-16", "gzip", "jsonl", "parquet", "xlsx", "sheet", "zstd", "zip"],
)
def test_mutated_files_give_a_table_or_our_error(write, capfd, content, mutate, count):
    refused = 0
    for seed in range(count):
        path = write(mutate(content, random.Random(seed)))
        try:
            with warnings.catch_warnings(action="ignore"):
                assert read_table(path).width > 0
        except DataError as error:
            refused += 1
            assert path.name in str(error), seed  # noqa: PT017
    assert refused > count / 10
    assert "panic" not in capfd.readouterr().err
