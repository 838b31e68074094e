"""Files that are the parts of one table: a folder, or a list."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import unquote

import polars as pl

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.refusals import refusal
from rarecast._core.text import text_key
from rarecast._tables.formats.source import Chunk, Source, SourceView
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.names import ColumnNames, listed

_FORMATS = {
    ".csv": "CSV",
    ".tsv": "CSV",
    ".jsonl": "JSON Lines",
    ".ndjson": "JSON Lines",
    ".parquet": "Parquet",
    ".pq": "Parquet",
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "Arrow"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook"),
}
_STATISTICAL = {
    ".sas7bdat": "SAS",
    ".xpt": "SAS",
    ".dta": "Stata",
}
_STATISTICAL |= dict.fromkeys([".sav", ".zsav", ".por"], "SPSS")
# These are parts only if no file has one of the suffixes above. Otherwise they are probably notes.
_VAGUE_FORMATS = {".json": "JSON", ".txt": "text", ".data": "text", "": "text"}
# What marks a lake table. Only its log says which files are live: the others hold deleted rows.
_LAKES = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "snapshot/snapshot-*": "a Paimon table",
}


def suffix_of(path: PurePath) -> str:
    """Return the suffix that says the format, without one that says the compression."""
    return PurePath(re.sub(r"\.(gz|bz2|xz|zst|zstd|lz4|zip)$", "", path.name.lower())).suffix


def open_folder(
    folder: Path, open_file: Callable[[StoredFile], Source]
) -> tuple[list[Source], list[Path]]:
    """Return the parts in natural order, and their paths."""
    files = sorted(_visible_files(folder), key=_natural_order)
    suffixes = set(map(suffix_of, files))
    formats = next((f for f in (_FORMATS, _STATISTICAL) if suffixes & f.keys()), _VAGUE_FORMATS)
    paths = [file for file in files if suffix_of(file) in formats]
    found = sorted({formats[suffix_of(path)] for path in paths})
    if len(found) != 1:
        raise DataError(
            f"The folder {folder} holds {' and '.join(found) or 'no table'} files. "
            "Give one file, or a folder with the parts of one table."
        )
    sources = [open_file(StoredFile(path, str(path))) for path in paths]
    for position, (path, source) in enumerate(zip(paths, sources, strict=True)):
        added: dict[str, str | None] = {}
        for key, equals, value in (p.partition("=") for p in path.relative_to(folder).parent.parts):
            if equals and unquote(key) not in source.names.positions:
                is_null = value == "__HIVE_DEFAULT_PARTITION__"
                added[unquote(key)] = None if is_null else unquote(value)
        sources[position] = _WithConstants(source, added) if added else source
    sources = as_one_table(sources)
    if others := [file.name for file in sorted(set(files) - set(paths))]:
        message = f"{folder}: not read, as they are not {found[0]} files: {listed(others)}."
        sources[0].findings.append(Finding("files-skipped", "info", message))
    for parent in folder.resolve().parents:
        if lake := _lake(parent):
            remedy = f"Give {parent} itself" if "Delta" in lake else "Export the table to Parquet"
            message = f"{folder} is inside {lake}, so its files may hold deleted rows. {remedy}."
            sources[0].findings.append(refusal("lake-files", message))
    return sources, paths


def as_one_table(sources: Sequence[Source]) -> list[Source]:
    """Check that the parts have the same columns. Spark leaves a null key out of a JSON part."""
    is_json = all(source.details["format"].startswith("JSON") for source in sources)
    keys = {text_key(n): n for source in sources if is_json for n in source.names.columns}
    parts: list[Source] = []
    for source in sources:
        own = set(map(text_key, source.names.columns))
        added = dict.fromkeys(name for key, name in keys.items() if key not in own)
        parts.append(_WithConstants(source, added) if added else source)
        _check_same_columns(parts[0], parts[-1])
    if len(parts) > 1:
        parts[0].details["parts"] = f"{len(parts):,}"
    return parts


def _lake(folder: Path) -> str | None:
    return next((lake for marker, lake in _LAKES.items() if any(folder.glob(marker))), None)


def _visible_files(folder: Path) -> Iterator[Path]:
    if lake := _lake(folder):
        remedy = "Give that folder itself" if "Delta" in lake else "Export it to Parquet"
        raise DataError(f"{folder} is {lake}, whose files may hold deleted rows. {remedy}.")
    for path in folder.iterdir():
        is_hidden = re.match(r"\.|~\$|_[^=]*$", path.name)  # or a lock, or a marker like _SUCCESS
        if not is_hidden and (path.is_dir() or path.stat().st_size):
            yield from _visible_files(path) if path.is_dir() else [path]


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", path.as_posix())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def _check_same_columns(first: Source, other: Source) -> None:
    for has, lacks in ((first, other), (other, first)):
        keys = {text_key(name) for name in lacks.names.columns}
        if absent := [name for name in has.names.columns if text_key(name) not in keys]:
            raise DataError(
                f"{lacks.name} lacks {listed(absent)}, which {has.name} has. "
                "The parts of a table must all have the same columns."
            )


class _WithConstants(SourceView):
    """A part with more columns, each of one value, such as that of a folder ``year=2024``."""

    def __init__(self, source: Source, added: dict[str, str | None]) -> None:
        super().__init__(source)
        self.names = ColumnNames(self.name, [*source.names.columns, *added])
        self._added = dict(zip(self.names.columns[-len(added) :], added.values(), strict=True))
        self.dtypes = self.dtypes and self.dtypes | dict.fromkeys(self._added, pl.String())

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        stored = [name for name in names if name not in self._added]
        for chunk in self.source.chunks(stored, set(numbers) & set(stored)):
            added = {
                name: pl.repeat(self._added[name], chunk.rows, dtype=pl.String, eager=True)
                for name in set(names) - set(stored)
            }
            yield replace(chunk, columns=chunk.columns | added)
