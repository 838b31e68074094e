"""The formats that need an extra: Delta tables, and the files of SAS, Stata and SPSS."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from rarecast._core.errors import DataError
from rarecast._core.forks import require_polars_threads
from rarecast._tables.formats.frames import whole_file
from rarecast._tables.formats.source import Source
from rarecast._tables.formats.stored import StoredFile, reporting_damage
from rarecast._tables.parsing.spelling import all_as_text, as_text

# Each format's first bytes, its name, and its reader in pyreadstat.
_STATISTICAL = {
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS transport", "read_xport"),
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\0": ("Stata", "read_dta"),
    rb"\$FL[23]@": ("SPSS", "read_sav"),
}


def open_statistical(file: StoredFile, encoding: str | None) -> Source | None:
    """Load a SAS, Stata or SPSS file. Return None if it is none of those."""
    for start, (kind, reader) in _STATISTICAL.items():
        if re.match(start, file.start):
            read = getattr(
                _imported("pyreadstat", "stats", f"{file.name} is a {kind} file"), reader
            )
            require_polars_threads(f"Reading {file.name}")
            with (file := file.uncompressed()).reading(f"{kind} file") as stream:
                frame, about = read(stream, encoding=encoding, output_format="polars")
            labels = about.variable_value_labels
            columns = [_labelled(column, labels.get(column.name, {})) for column in frame]
            source = whole_file(file.name, pl.DataFrame(columns), kind)
            source.file_options = ("encoding",)
            return source
    return None


def _labelled(column: pl.Series, labels: dict[object, str]) -> pl.Series:
    """Replace codes by their labels, if each has one. Others are quantities with special values."""
    texts = {as_text(code): label for code, label in labels.items()}
    if not texts or not (codes := all_as_text(column)).is_in(list(texts)).all():
        return column
    return codes.replace_strict(texts).cast(pl.Categorical).alias(column.name)


def delta_snapshot(folder: Path) -> StoredFile:
    """Return the live rows as a Parquet file, so that every pass reads the same version."""
    _imported("deltalake", "delta", f"{folder} is a Delta table")
    require_polars_threads(f"Reading {folder}")
    with reporting_damage(str(folder), "Delta table"):
        rows = pl.scan_delta(str(folder.absolute()))
        return StoredFile.written_by(rows.sink_parquet, str(folder))


def _imported(package: str, extra: str, what: str) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise DataError(
            f"{what}, and reading it needs {package}, which is not installed. Install the extra "
            f'rarecast[{extra}]: pip install ".[{extra}]" in its source folder.'
        ) from None
