import warnings

import polars as pl
import pytest

from rarecast import DataWarning, read_table, scan_table
from rarecast._core.finding import warn_of
from rarecast._tables.names import as_written
from tests.seams import set_limits


@pytest.fixture
def write(tmp_path):
    """Return a function that saves text or bytes as a file."""

    def save(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(write):
    """Return a function that reads text into a dict of lists, ignoring warnings."""

    def columns(content, name="t.csv", **options):
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return read_table(write(content, name), **options).to_dict(as_series=False)

    return columns


@pytest.fixture
def streamed():
    """Return a function that reads as training does, or as scoring does if given columns."""

    def frame(data, columns=None, **options):
        table = scan_table(data, **options)
        strict = columns is None
        columns = columns or table.infer(table.columns)[0]
        batches = [batch for part in table.parts for batch in part.batches(columns, strict=strict)]
        warn_of(finding for batch in batches if not strict for finding in batch.findings)
        return as_written(pl.concat([batch.frame for batch in batches]))

    return frame


@pytest.fixture
def codes():
    """Return a function that gives the codes of all the findings on a table."""

    def found(data, **options):
        table = scan_table(data, **options)
        return [finding.code for finding in table.findings + table.infer(table.columns)[1]]

    return found


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a small file cross many block boundaries."""
    set_limits(monkeypatch, csv_block_bytes=64)
