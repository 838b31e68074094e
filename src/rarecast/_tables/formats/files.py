"""Opening a path or a stream, and detecting each file's format from its first bytes."""

import os
import re
import sys
import tarfile
import zipfile
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

from rarecast._core.cloud.address import Address, Location, location, spelled
from rarecast._core.errors import DataError, did_you_mean
from rarecast._store.database import is_database_url, is_store_file, without_password
from rarecast._tables.formats.csv.file import CsvFile
from rarecast._tables.formats.decoding import TextDecoder
from rarecast._tables.formats.excel.workbook import open_sheet
from rarecast._tables.formats.folders import as_one_table, open_folder, suffix_of
from rarecast._tables.formats.jsonl import JsonLinesFile
from rarecast._tables.formats.source import Source
from rarecast._tables.formats.statistical import open_statistical
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.formats.totals import TotalsRefused
from rarecast._tables.limits import check_unpacked
from rarecast._tables.names import listed
from rarecast._tables.options import ReadOptions
from rarecast._tables.store.snapshot import StoreSlice, open_store

Opened = tuple[str, list[Source], list[Location]]

# The first bytes of files that cannot be read, and what to call them in the error.
_UNSUPPORTED = {
    rb"\x09[\0\x02\x04][\x04\x06]\0": "a workbook of Excel 4 or earlier",
    rb"PARE[^\n]*\0": "an encrypted Parquet file",
    rb"7z\xbc\xaf|Rar!\x1a|\x1f\x9d|\xff\x06\0\0sNaPpY": "in a 7z, RAR, .Z or Snappy archive",
    rb"FEA1\0|ORC[\0-\x1f]|Obj\x01": "a Feather 1, ORC or Avro file",
    rb"%PDF-": "a PDF",
    rb"SQLite format": "a SQLite database",
    rb"\x89PNG": "a picture",
    rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|\?xml|(html|table|meta|head|style|div)[\s>])": (
        "a web page or XML"
    ),
}
_NOT_DATA = re.compile(
    r"(?i)(^|/)(__MACOSX/.*|\.[^/]+|_SUCCESS|thumbs\.db|desktop\.ini"
    r"|readme([^/_]*|[^/]*\.txt)|licen[cs]e(-[^/.]*)?(\.txt|\.rst)?)$"
    r"|\.(md|pdf|html?|docx?)$"
)
# The archive member that identifies each format of workbook.
_WORKBOOKS = {"workbook.xml": "xlsx", "workbook.bin": "xlsb", "meta-inf/manifest.xml": "ods"}


def open_files(data: Any, options: ReadOptions) -> Opened:
    """Return the name, the sources and the paths of a file, a folder, a stream or a list."""
    if isinstance(data, list | tuple):
        return _open_list(data, options)
    if not isinstance(data, str | os.PathLike):
        name = str(getattr(data, "name", "the stream"))
        return name, [_open(StoredFile.copy_of(data, name), options)], []
    if data == "-":
        name, stream = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        return name, [_open(StoredFile.copy_of(stream, name), options)], []
    name = os.fsdecode(data)
    if is_database_url(name):
        return without_password(name), open_store(name), []
    try:
        path = location(name, DataError)
        if not name or not path.exists():
            raise DataError(_not_found(name, path))
        if isinstance(path, Path) and (path / "_delta_log").is_dir():
            from rarecast._tables.formats.parquet import open_delta  # pyarrow is slow to import

            return name, [TotalsRefused(open_delta(path))], [path / "_delta_log"]
        if path.is_dir():
            return name, *open_folder(path, partial(_open, options=options))
        if path.is_file():
            file = StoredFile(path, name)
            if isinstance(path, Path) and is_store_file(file.start):
                return name, open_store(str(path)), [path]
            return name, [_open(file, options)], [path]
        with path.open("rb") as pipe:
            return name, [_open(StoredFile.copy_of(pipe, name), options)], []
    except OSError as error:
        raise DataError(f"Cannot read {name[:200]}: {error.strerror}.") from None


def _open_list(given: Sequence[Any], options: ReadOptions) -> Opened:
    names, by_item, paths_by_item = zip(*(open_files(p, options) for p in given), strict=True)
    for name, of_item in zip(names, by_item, strict=True):
        if isinstance(of_item[0], StoreSlice):
            if names[1:]:
                raise DataError(
                    f"{name} is a store, which cannot be part of a list. Give it alone."
                )
            return name, of_item, paths_by_item[0]
    sources, paths = [*chain(*by_item)], [path.absolute() for path in chain(*paths_by_item)]
    if len(sources) != len(paths):
        raise DataError("A list can hold files and folders, but not a pipe. Save that as a file.")
    [(path, count)] = Counter(path.resolve() for path in paths).most_common(1)
    if count > 1:
        raise DataError(f"The list of files has {path} {count} times. Give each file once.")
    root = Path(os.path.commonpath([spelled(path).parent for path in paths]))
    while "=" in root.name:  # so that a partition's column is there, whichever files are listed
        root = root.parent
    name = names[0] + (f" and {len(names) - 1:,} more" if names[1:] else "")
    return name, as_one_table(sources, paths, root), paths


def _not_found(name: str, path: Location) -> str:
    if "*" in name:
        return f"There is no file {name}. To read several files, give their folder or a list."
    if isinstance(path, Address):
        return f"There is no object {name}, and none below it. Check the address."
    siblings = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    return f'There is no file "{name}".{did_you_mean(path.name, siblings) or " Check the path."}'


def _open(file: StoredFile, options: ReadOptions, may_unpack: bool = True) -> Source:
    """Detect the format from the content, since a name can mislead and a stream has none."""
    suffix = suffix_of(PurePath(file.name))
    if file.start.startswith(b"PAR1") and (suffix != ".csv" or not file.start[:16].isascii()):
        from rarecast._tables.formats.parquet import open_parquet  # pyarrow is slow to import

        return TotalsRefused(open_parquet(file.uncompressed()))
    if re.match(rb"ARROW1\0|\xff{4}..\0\0", file.start, re.DOTALL):
        from rarecast._tables.formats.arrow import open_ipc

        return TotalsRefused(open_ipc(file.uncompressed()))
    if file.start.startswith(b"\xd0\xcf\x11\xe0"):
        return open_sheet(file.on_disk(), "xls", options)
    if file.start.startswith(b"PK\3\4") or file.start[257:263] in (b"ustar\0", b"ustar "):
        if isinstance(member := _archived_table(file := file.uncompressed()), str):
            return open_sheet(file.on_disk(), member, options)
        if not may_unpack:
            raise DataError(f"{file.name} holds an archive inside an archive. Unpack it.")
        return _open(member, options, may_unpack=False)
    if source := open_statistical(file, options):
        return TotalsRefused(source)
    for start, what in _UNSUPPORTED.items():
        if re.match(start, file.start):
            raise DataError(
                f"{file.name} is {what}. Save the table as CSV, Parquet, xlsx or JSON Lines."
            )
    decoder = TextDecoder(file, options.encoding)
    text = next(decoder.blocks(4096)).lstrip()
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(rb'(\[\s*)?\{\s*"', text):
        return TotalsRefused(JsonLinesFile(file, decoder, options, is_array=text.startswith(b"[")))
    return CsvFile(file, decoder, options)


def _archived_table(file: StoredFile) -> StoredFile | str:
    """Unpack the one table in a ZIP or tar archive. If it is a workbook, return its format."""
    with file.reading("workbook or archive") as stream:
        unpack: Any
        if file.start.startswith(b"PK\3\4"):
            zipped = zipfile.ZipFile(stream)
            sizes = {m.filename: m.file_size for m in zipped.infolist() if not m.is_dir()}
            unpack = zipped.open
            if any(member.flag_bits & 1 for member in zipped.infolist()):
                raise DataError(f"{file.name} is an archive with a password. Unpack it.")
        else:
            tar = tarfile.TarFile(fileobj=stream)
            sizes, unpack = {m.name: m.size for m in tar if m.isfile()}, tar.extractfile
        for member, kind in _WORKBOOKS.items():
            if any(f"/{name.lower()}".endswith(f"/{member}") for name in sizes):
                check_unpacked(file.name, sum(sizes.values()))
                return kind
        if len(tables := [name for name in sizes if not _NOT_DATA.search(name)]) != 1:
            raise DataError(
                f"{file.name} is an archive of {listed(tables) or 'no files'}, not of one table. "
                "Unpack it, and give one file or the folder."
            )
        check_unpacked(file.name, sizes[tables[0]], file.size)
        return StoredFile.copy_of(unpack(tables[0]), file.name)
