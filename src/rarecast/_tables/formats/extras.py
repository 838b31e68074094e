"""The formats that need an extra: Delta tables, and the files of SAS, Stata and SPSS."""

import codecs
import re
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from rarecast._core.errors import DataError, needs_extra
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._tables.formats.frames import whole_file
from rarecast._tables.formats.source import Source
from rarecast._tables.formats.stored import StoredFile, reporting_damage
from rarecast._tables.names import listed

# Each format's first bytes, its name, and its reader in pyreadstat.
_STATISTICAL = {
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS transport", "read_xport"),
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\0": ("Stata", "read_dta"),
    rb"\$FL[23]@": ("SPSS", "read_sav"),
}


def open_statistical(file: StoredFile, encoding: str | None) -> Source | None:
    """Load a SAS, Stata or SPSS file. Return None if it is none of those."""
    found = (each for start, each in _STATISTICAL.items() if re.match(start, file.start))
    kind, reader = next(found, ("", ""))
    if not kind:
        return None
    read = getattr(_imported("pyreadstat", "stats", f"{file.name} is a {kind} file"), reader)
    require_polars_threads(f"Reading {file.name}")
    encoding = encoding and codecs.lookup(encoding).name.removesuffix("-sig")  # as iconv names it
    with (file := file.uncompressed()).reading(f"{kind} file"):
        if reader == "read_xport" and file.size % 80:
            raise EOFError("it ends within a record")
        frame, about = read(file.path, encoding=encoding, output_format="polars")
    source = whole_file(file.name, frame, kind)
    source.file_options = ("encoding",)
    if labelled := about.variable_value_labels:
        message = (
            f"{file.name}: {listed(labelled)} have value labels, and are read as their codes. "
            "State those whose codes have no order as categories, in types (--types)."
        )
        source.findings.append(Finding("labelled-codes", "info", message))
    return source


def delta_snapshot(folder: Path) -> StoredFile:
    """Return the live rows as a Parquet file, so that every pass reads the same version."""
    _imported("deltalake", "delta", f"{folder} is a Delta table")
    require_polars_threads(f"Reading {folder}")
    with reporting_damage(str(folder), "Delta table"):
        rows = pl.scan_delta(folder.absolute().as_uri())
        return StoredFile.written_by(rows.sink_parquet, str(folder))


def _imported(package: str, extra: str, what: str) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise DataError(needs_extra(f"{what}, and reading it", package, extra)) from None
