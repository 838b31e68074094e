"""JSON Lines: one object a line. A file that is one array of objects is read too."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from rarecast._core.errors import DataError
from rarecast._core.forks import require_polars_threads
from rarecast._tables.formats.source import Chunk, Source
from rarecast._tables.formats.stored import StoredFile, TextDecoder
from rarecast._tables.limits import MAX_ROW_BYTES, MAX_UNPACKED_BYTES, check_width, row_too_long
from rarecast._tables.names import ColumnNames
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.parsing.values import column_of

_BLOCK_BYTES = 4 * 2**20

Records = dict[int, dict[str, Any]]
"""Objects by the number of their line, or by their position in an array."""


class JsonLinesFile(Source):
    """A JSON Lines file. Its columns are the keys that any line has, so opening reads it all."""

    file_options = ("encoding",)

    def __init__(self, file: StoredFile, options: ReadOptions, is_array: bool) -> None:
        self._file, self._options, self._is_array = file, options, is_array
        self._unit = "record" if is_array else "line"
        decoder = TextDecoder(file, options.encoding)
        keys: dict[str, Any] = {}
        for records in self._records(decoder):
            for record in records.values():
                keys |= record
            check_width(file.name, len(keys))
        if not keys:
            raise DataError(f"{file.name} is empty. Check the export that made it.")
        self._keys = list(keys)
        names = ColumnNames(file.name, (key.encode(errors="replace").decode() for key in keys))
        details = {
            "format": "JSON" if is_array else "JSON Lines",
            "encoding": decoder.encoding or "utf-8",
        }
        super().__init__(file.name, names, None, details, decoder.findings)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block. An absent key is a missing value."""
        for records in self._records(TextDecoder(self._file, self._options.encoding)):
            if records:
                yield self._chunk(records, names, numbers)

    def _chunk(self, records: Records, names: Sequence[str], numbers: Collection[str]) -> Chunk:
        columns = {}
        for name in names:
            key = self._keys[self.names.positions[name]]
            values = [record.get(key) for record in records.values()]
            column = column_of(values, self._options.decimal_mark)
            if column.dtype == pl.Object:
                texts = [json.dumps(v) if isinstance(v, list | dict) else v for v in values]
                column = column_of(texts, self._options.decimal_mark)
            if name not in numbers and column.dtype == pl.Float64 and self._options.decimal_mark:
                require_polars_threads(f"Reading {self.name} with a decimal mark")
                column = all_as_text(column).str.replace(
                    ".", self._options.decimal_mark, literal=True
                )
            columns[name] = column if name in numbers else all_as_text(column)
        positions = list(records)
        return Chunk(
            columns, len(positions), lambda row: f"{self.name}, {self._unit} {positions[row]}"
        )

    def _records(self, decoder: TextDecoder) -> Iterator[Records]:
        pending, line = b"", 1
        if self._is_array:
            items = self._decode(self._whole(decoder), 1)
            yield {position: self._object(item, position) for position, item in enumerate(items, 1)}
            return
        for block in decoder.blocks(_BLOCK_BYTES):
            lines = (pending + block).splitlines(keepends=True)
            pending = lines.pop() if lines else b""
            if len(pending) > MAX_ROW_BYTES:
                raise row_too_long(f"{self._file.name}, line {line + len(lines)}")
            yield self._objects(lines, line)
            line += len(lines)
        yield self._objects([pending], line)

    def _whole(self, decoder: TextDecoder) -> bytes:
        text = bytearray()
        for block in decoder.blocks(_BLOCK_BYTES):
            text += block
            if len(text) > MAX_UNPACKED_BYTES // 8:
                raise DataError(
                    f"{self._file.name} is one JSON array of more than "
                    f"{MAX_UNPACKED_BYTES // 8 // 2**20} MiB. Save it with one object a line."
                )
        return bytes(text)

    def _objects(self, lines: list[bytes], first: int) -> Records:
        return {
            line: self._object(self._decode(text.rstrip(), line), line)
            for line, text in enumerate(lines, first)
            if text.strip()
        }

    def _decode(self, text: bytes, line: int) -> Any:
        try:
            try:
                return msgspec.json.decode(text)
            except msgspec.DecodeError:
                return json.loads(text.decode())  # accepts the NaN that Python writes
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{self._file.name}, line {line + getattr(error, 'lineno', 1) - 1}: this is not "
                f"valid JSON ({getattr(error, 'msg', 'too long or too deeply nested')}). "
                "Each line must hold one whole object."
            ) from None

    def _object(self, item: object, position: int) -> dict[str, Any]:
        if not isinstance(item, dict):
            raise DataError(
                f"{self._file.name}, {self._unit} {position}: expected an object such as "
                '{"amount": 12.5}, with a key for each column.'
            )
        return item
