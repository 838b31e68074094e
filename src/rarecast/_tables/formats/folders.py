"""Files that are the parts of one table: a folder, or a list."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import unquote

import polars as pl

from rarecast._core.cloud.address import Address, Location, spelled
from rarecast._core.errors import DataError
from rarecast._core.text import text_key
from rarecast._findings.files import FILES_SKIPPED, LABELS_BESIDE_CODES, LAKE_FILES
from rarecast._tables.formats.source import Chunk, Source, SourceView
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.names import ColumnNames, listed

Opener = Callable[[StoredFile], Source]

_FORMATS = {
    ".csv": "CSV",
    ".tsv": "CSV",
    ".jsonl": "JSON Lines",
    ".ndjson": "JSON Lines",
    ".parquet": "Parquet",
    ".pq": "Parquet",
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "Arrow"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook"),
    **dict.fromkeys([".sas7bdat", ".xpt"], "SAS"),
    **dict.fromkeys([".sav", ".zsav", ".por"], "SPSS"),
    ".dta": "Stata",
}
# Files with these suffixes are probably notes, and are parts only if no file has a suffix above.
_VAGUE_FORMATS = {".json": "JSON", ".txt": "text", ".data": "text", "": "text"}
_MAX_TRIED = 50  # how many skipped files are opened to see whether they are parts
# The markers of lake tables. Only such a table's log says which of its files hold live rows.
_LAKES = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "snapshot/snapshot-*": "a Paimon table",
}


def suffix_of(path: PurePath | Address) -> str:
    """Return the suffix that says the format, without one that says the compression."""
    return _unpacked(path).suffix


def _unpacked(path: PurePath | Address) -> PurePath:
    return PurePath(re.sub(r"\.(gz|bz2|xz|zst|zstd|lz4|zip)$", "", path.name.lower()))


def _stem(path: Location) -> Location:
    return path.parent / path.name[: len(_unpacked(path).stem)]


def open_folder(folder: Location, open_file: Opener) -> tuple[list[Source], list[Location]]:
    """Return the parts in natural order, and their paths."""
    files = sorted(_visible_files(folder), key=natural_order)
    suffixes = set(map(suffix_of, files))
    formats = _FORMATS if suffixes & _FORMATS.keys() else _VAGUE_FORMATS
    paths = [file for file in files if suffix_of(file) in formats]
    found = sorted({formats[suffix_of(path)] for path in paths})
    if len(found) != 1:
        raise DataError(
            f"The folder {folder} holds {' and '.join(found) or 'no table'} files. "
            "Give one file, or a folder with the parts of one table."
        )
    for path, other in _twins(paths):
        raise DataError(f"{path} and {other.name} seem to be one part, saved twice. Remove one.")
    sources = as_one_table(
        [open_file(StoredFile(p, str(p))) for p in paths], paths, spelled(folder)
    )
    if others := sorted(set(files) - set(paths), key=spelled):
        stems = set(map(_stem, paths))  # data.zip may be the source of data.csv
        archives = {f for f in others if _stem(f) in stems and suffix_of(f) in ("", ".tar", ".tgz")}
        for other in [file for file in others if file not in archives][:_MAX_TRIED]:
            _refuse_stray_part(other, sources[0], open_file)
        names = listed(file.name for file in others)
        sources[0].findings.append(FILES_SKIPPED(folder=folder, format=found[0], names=names))
    return sources, paths


def _twins(paths: Sequence[Location]) -> Iterator[tuple[Location, Location]]:
    """Yield each file that links to an earlier one, or has its name with another suffix."""
    seen: dict[Location, Location] = {}
    for path in paths:
        for key in {path.resolve(), _stem(path)}:
            if seen.setdefault(key, path) != path:
                yield seen[key], path


def _refuse_stray_part(path: Location, first: Source, open_file: Opener) -> None:
    """Refuse a file that its name would have skipped, if it has the columns of the parts."""
    columns, usual = set[str](), set(first.names.columns)
    with suppress(DataError):
        columns = set(open_file(StoredFile(path, str(path))).names.columns)
    if columns <= usual and 2 * len(columns) > len(usual):
        raise DataError(
            f"{path} has the columns of {first.name}, and another suffix. If it is a part of the "
            "table, give it the same format or list the files. If not, move it."
        )


def as_one_table(sources: Sequence[Source], paths: Sequence[Location], root: Path) -> list[Source]:
    """Give the parts the columns of their folders below ``root``, and check that they agree."""
    # Spark leaves a key out of a JSON part in which it is always null.
    is_json = all(source.details["format"].startswith("JSON") for source in sources)
    keys = {text_key(n): n for source in sources if is_json for n in source.names.columns}
    parts: list[Source] = []
    for source, path in zip(sources, paths, strict=True):
        own = set(map(text_key, source.names.columns))
        added: dict[str, str | None] = {name: None for key, name in keys.items() if key not in own}
        folders = spelled(path).relative_to(root).parent.parts
        for key, equals, value in (folder.partition("=") for folder in folders):
            if equals and unquote(key) not in source.names.positions:
                is_null = value == "__HIVE_DEFAULT_PARTITION__"
                added[unquote(key)] = None if is_null else unquote(value)
        parts.append(_WithConstants(source, added) if added else source)
        _check_same_columns(parts[0], parts[-1])
    shown = {(part.separator, part.decimal) for part in parts if part.decimal}
    for part in parts:  # one that shows no decimal mark has that of the parts with its separator
        if len(marks := [mark for separator, mark in shown if separator == part.separator]) == 1:
            part.decimal = marks[0]
    labelled = {name: part for part in reversed(parts) for name in part.labels}
    all_marks = {part.decimal or ("," if part.separator == ";" else ".") for part in parts}
    for part in parts:
        part.mixed_marks = len(all_marks) > 1
        part.shared_labels = {part.names.find(n): p.labels[n] for n, p in labelled.items()}
    for part in parts:
        if texts := [name for name in labelled if _may_hold_labels(part, name)]:
            coded, names = labelled[texts[0]].name, listed(texts)
            parts[0].findings.append(LABELS_BESIDE_CODES(coded=coded, names=names, other=part.name))
            break
    files = (path for path in paths if path.name != "_delta_log")
    for parent in dict.fromkeys(folder for file in files for folder in file.resolve().parents):
        if lake := _lake(parent):
            is_delta = _is_local_delta(lake, parent)
            parts[0].findings.append(LAKE_FILES(lake=lake, folder=parent, is_delta=is_delta))
    if len(parts) > 1:
        parts[0].details["parts"] = f"{len(parts):,}"
    return parts


def _may_hold_labels(part: Source, name: str) -> bool:
    dtype = part.dtypes.get(own := part.names.find(name), pl.String)
    return own not in part.labels and dtype in (pl.String, pl.Categorical, pl.Enum)


def _lake(folder: Location) -> str | None:
    return next((lake for marker, lake in _LAKES.items() if any(folder.glob(marker))), None)


def _is_local_delta(lake: str, folder: Location) -> bool:
    """Say whether this is the one kind of lake table that can be read."""
    return "Delta" in lake and isinstance(folder, Path)


def _visible_files(folder: Location) -> Iterator[Location]:
    # Listed first, so that an address asks the store for no marker that is absent.
    paths: list[Location] = [*folder.iterdir()]
    if lake := _lake(folder):
        remedy = (
            "Give that folder itself" if _is_local_delta(lake, folder) else "Export it to Parquet"
        )
        raise DataError(f"{folder} is {lake}, whose files may hold deleted rows. {remedy}.")
    for path in paths:
        is_hidden = re.match(r"\.|~\$|_[^=]*$", path.name)  # also locks, and markers like _SUCCESS
        if not is_hidden and (path.is_dir() or path.stat().st_size):
            yield from _visible_files(path) if path.is_dir() else [path]


def natural_order(path: Location) -> tuple[list[str | int], str]:
    """Return a key that sorts part-2 before part-10."""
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
