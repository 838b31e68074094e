"""A file that changes while it is read is refused, whatever its format."""

import gzip
import lzma
import os

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError, scan_table
from rarecast._tables import table
from rarecast._tables.formats import jsonl, parquet
from rarecast._tables.formats.excel import workbook as excel
from tests.model.models import model, rows
from tests.seams import set_limits

ROWS = pl.DataFrame({"x": np.random.default_rng(0).normal(size=6000)})
WRITERS = {
    "t.csv": ROWS.write_csv,
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(ROWS.write_csv().encode())),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(ROWS.write_csv().encode())),
    "t.jsonl": ROWS.write_ndjson,
    "t.parquet": ROWS.write_parquet,
}


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def append(path):
    with path.open("ab") as file:
        file.write(b"1\n")


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(-9, os.SEEK_END)
        file.write(b"7")
    os.utime(path, (0, 0))  # the clock may not have ticked since the file was made


@pytest.fixture(autouse=True)
def _many_chunks(monkeypatch):
    set_limits(monkeypatch, csv_block_bytes=4096)
    monkeypatch.setattr(jsonl, "_BLOCK_BYTES", 4096)
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 100)


@pytest.mark.parametrize("change", [truncate, append, overwrite])
@pytest.mark.parametrize("name", WRITERS)
def test_a_change_during_a_pass_is_refused(tmp_path, name, change):
    WRITERS[name](tmp_path / name)
    batches = scan_table(tmp_path).parts[0].batches([], raw=["x"])
    next(batches)
    change(tmp_path / name)
    with pytest.raises(DataError, match=f"{name} has changed"):
        list(batches)


def test_a_change_while_a_workbook_is_loaded_is_refused(tmp_path, monkeypatch):
    ROWS.head(5).write_excel(tmp_path / "t.xlsx")
    monkeypatch.setattr(excel, "formula_cells", lambda *_: truncate(tmp_path / "t.xlsx"))
    with pytest.raises(DataError, match="has changed"):
        scan_table(tmp_path / "t.xlsx")


@pytest.mark.skipif(os.name != "posix", reason="renames over an open file")
def test_a_new_file_under_the_same_name_does_not_disturb_a_pass(write, tmp_path):
    batches = scan_table(write(ROWS.write_csv())).parts[0].batches([], raw=["x"])
    first = next(batches)
    write("x\n1\n", "next.csv").replace(tmp_path / "t.csv")
    assert first.rows + sum(batch.rows for batch in batches) == ROWS.height


def test_a_change_during_scoring_leaves_no_output(tmp_path, monkeypatch):
    def batches(*arguments, real=table.Part.batches, **options):
        for batch in real(*arguments, **options):
            yield batch
            append(tmp_path / "t.csv")

    rows(2000).write_csv(tmp_path / "t.csv")
    monkeypatch.setattr(table.Part, "batches", batches)
    with pytest.raises(rarecast.DataError, match="has changed"):
        model().predict_file(tmp_path / "t.csv", tmp_path / "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
