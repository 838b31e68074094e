"""Opening a path, a folder of parts or a stream, and detecting each file's format.

Register a new ``Source`` subclass (see ``source.py``) in these places:

- ``_open``: recognise the file by its first bytes, and return the source.
- ``_FORMATS``: its suffixes, which select the parts of a folder.
- ``_UNSUPPORTED``: remove its first bytes, if they are listed there.
- The messages that list the formats: in ``_open``, and in ``stored.TextDecoder.blocks``.
"""

import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from rarecast._core.errors import DataError, did_you_mean
from rarecast._core.finding import Finding
from rarecast._core.text import text_key
from rarecast._tables.formats.csv.file import CsvFile
from rarecast._tables.formats.excel import Worksheet
from rarecast._tables.formats.jsonl import JsonLinesFile
from rarecast._tables.formats.parquet import ParquetFile
from rarecast._tables.formats.source import Chunk, Source
from rarecast._tables.formats.stored import StoredFile, TextDecoder
from rarecast._tables.names import ColumnNames, listed
from rarecast._tables.options import ReadOptions

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "CSV"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "JSON Lines"),
    ".xlsx": "xlsx",
}
# In a folder, these are parts only if no file has a suffix from `_FORMATS`. Otherwise they are
# probably notes.
_FALLBACK_FORMATS = {".json": "JSON", ".txt": "text", ".data": "text", "": "text"}
# The first bytes of files that cannot be read, and what to call them in the error.
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"ARROW1": "an Arrow file",
    b"%PDF-": "a PDF",
    b"SQLite format": "a SQLite database",
    b"\x89PNG": "a picture",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
}


def open_files(data: Any, options: ReadOptions) -> tuple[str, list[Source], list[Path]]:
    """Return the name, the sources and the paths of a file, a folder or a stream."""
    if not isinstance(data, str | os.PathLike):
        name = str(getattr(data, "name", "the stream"))
        return name, [_open(StoredFile.copy_of(data, name), options)], []
    if data == "-":
        name, stream = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        return name, [_open(StoredFile.copy_of(stream, name), options)], []
    name = os.fsdecode(data)
    try:
        path = Path(name).expanduser()
        if not name or not path.exists():
            raise DataError(_not_found(name, path))
        if path.is_dir():
            return name, *_open_folder(path, options)
        if path.is_file():
            return name, [_open(StoredFile(path, name), options)], [path]
        with path.open("rb") as pipe:
            return name, [_open(StoredFile.copy_of(pipe, name), options)], []
    except OSError as error:
        raise DataError(f"Cannot read {name[:200]}: {error.strerror}.") from None


def _not_found(name: str, path: Path) -> str:
    if "://" in name:
        return f"{name} is an address. Download the file, and give its path."
    if "*" in name:
        return f"There is no file {name}. To read several files as one table, give their folder."
    siblings = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    return f'There is no file "{name}".{did_you_mean(path.name, siblings) or " Check the path."}'


def _open(file: StoredFile, options: ReadOptions) -> Source:
    """Detect the format from the content, since a name can mislead and a stream has none."""
    suffix = _suffix(Path(file.name))
    if file.magic.startswith(b"PAR1") and (suffix != ".csv" or not file.magic.isascii()):
        return ParquetFile(file)
    if file.magic.startswith(b"PK\3\4"):
        return Worksheet(file, options)
    for magic, what in _UNSUPPORTED.items():
        if file.magic.startswith(magic):
            raise DataError(
                f"{file.name} is {what}. Save the table as CSV, Parquet, xlsx or JSON Lines."
            )
    start = next(TextDecoder(file, options.encoding).blocks(4096)).lstrip()
    is_json = suffix in (".json", ".jsonl", ".ndjson")
    if is_json or re.match(rb'(\[\s*)?\{\s*"', start):
        return JsonLinesFile(file, options, is_array=start.startswith(b"["))
    return CsvFile(file, options)


def _suffix(path: Path) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())).suffix


def _open_folder(folder: Path, options: ReadOptions) -> tuple[list[Source], list[Path]]:
    files = sorted(_visible_files(folder), key=_natural_order)
    formats = _FORMATS if any(_suffix(f) in _FORMATS for f in files) else _FALLBACK_FORMATS
    paths = [file for file in files if _suffix(file) in formats]
    found = sorted({formats[_suffix(path)] for path in paths})
    if len(found) != 1:
        raise DataError(
            f"The folder {folder} holds {' and '.join(found) or 'no table'} files. "
            "Give one file, or a folder with the parts of one table."
        )
    sources = [_open(StoredFile(path, str(path)), options) for path in paths]
    for position, path in enumerate(paths):
        pairs = (part.split("=", 1) for part in path.relative_to(folder).parts[:-1] if "=" in part)
        stored_names = sources[position].names.positions
        if constants := {key: unquote(value) for key, value in pairs if key not in stored_names}:
            sources[position] = _Partition(sources[position], constants)
        _check_same_columns(sources[0], sources[position])
    if others := [file.name for file in files if _suffix(file) not in formats]:
        message = f"{folder}: not read, as they are not {found[0]} files: {listed(others)}."
        sources[0].findings.append(Finding("files-skipped", "info", message))
    if len(paths) > 1:
        sources[0].details["parts"] = f"{len(paths):,}"
    return sources, paths


def _visible_files(folder: Path) -> Iterator[Path]:
    """Yield the files that are not empty, hidden, a lock or a marker such as _SUCCESS."""
    for path in folder.iterdir():
        if path.name.startswith((".", "~$")) or (path.name[0] == "_" and "=" not in path.name):
            continue
        if path.is_dir():
            yield from _visible_files(path)
        elif path.stat().st_size:
            yield path


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", path.as_posix())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def _check_same_columns(first: Source, other: Source) -> None:
    for has, lacks in ((first, other), (other, first)):
        keys = {text_key(name) for name in lacks.names.columns}
        if absent := [name for name in has.names.columns if text_key(name) not in keys]:
            raise DataError(
                f"{lacks.name} lacks {listed(absent)}, which {has.name} has. "
                "The parts in a folder must all have the same columns."
            )


class _Partition(Source):
    """A file in Hive-style folders such as ``year=2024``, each of which adds a constant column."""

    def __init__(self, file: Source, constants: dict[str, str]) -> None:
        names = ColumnNames(file.name, [*file.names.columns, *constants])
        dtypes = [*file.dtypes.values(), *[pl.String()] * len(constants)] if file.dtypes else None
        super().__init__(file.name, names, dtypes, file.details, file.findings)
        self.separator, self.decimal = file.separator, file.decimal
        self.file_options, self.checks_rows = file.file_options, file.checks_rows
        self._file = file
        self._constants = {
            name: None if value == "__HIVE_DEFAULT_PARTITION__" else value
            for name, value in zip(
                names.columns[-len(constants) :], constants.values(), strict=True
            )
        }

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        for chunk in self._file.chunks([n for n in names if n not in self._constants], numbers):
            added = {
                name: pl.repeat(value, chunk.rows, dtype=pl.String, eager=True)
                for name, value in self._constants.items()
                if name in names
            }
            yield replace(chunk, columns=chunk.columns | added)
