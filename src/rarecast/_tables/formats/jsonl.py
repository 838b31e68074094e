"""JSON Lines: one object a line. A file that is one array of objects is read too.

Polars' reader is not used: it rounds long integers, and refuses a key whose type changes.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import msgspec
import polars as pl

from rarecast._core.errors import DataError
from rarecast._tables.formats.decoding import TextDecoder
from rarecast._tables.formats.source import Chunk, Source, row_locator
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.limits import MAX_JSON_ARRAY_BYTES, MAX_ROW_BYTES, check_width, row_too_long
from rarecast._tables.names import ColumnNames, key_spellings, values_under
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.parsing.values import column_of

_BLOCK_BYTES = 4 * 2**20


class JsonLinesFile(Source):
    """A JSON Lines file. Its columns are the keys that any line has, so opening reads it all."""

    file_options = ("encoding",)

    def __init__(
        self, file: StoredFile, decoder: TextDecoder, options: ReadOptions, is_array: bool
    ) -> None:
        self._file, self._options, self._unit = file, options, "record" if is_array else "line"
        self._decoder = decoder
        keys: dict[str, Any] = {}
        count = 0
        for records in self._records():
            count += len(records)
            for record in records.values():
                keys |= record
            check_width(file.name, len(keys))
        self._keys = key_spellings(
            keys, (record for block in self._records() for record in block.values())
        )
        if not keys:
            raise DataError(f"{file.name} is empty. Check the export that made it.")
        if count == 1 and _holds_a_table(keys):
            raise DataError(
                f"{file.name} is one JSON object with a table inside it. Save one object for each "
                'row, as pandas does with to_json(orient="records").'
            )
        names = ColumnNames(
            file.name, (k.encode(errors="replace").decode() for k, *_ in self._keys)
        )
        kind = "JSON" if is_array else "JSON Lines"
        details = {"format": kind, "encoding": decoder.encoding or "utf-8"}
        super().__init__(file.name, names, None, details, decoder.findings)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield a chunk for each block. An absent key is a missing value."""
        for records in filter(None, self._records()):
            columns = {name: self._column(records, name, name in numbers) for name in names}
            yield Chunk(columns, len(records), row_locator(self.name, self._unit, list(records)))

    def _column(self, records: dict[int, Any], name: str, as_numbers: bool) -> pl.Series:
        keys, mark = self._keys[self.names.positions[name]], self._options.decimal_mark
        values = values_under(keys, records.values())
        if (column := column_of(values, mark)).dtype == pl.Object:
            texts = [json.dumps(v) if isinstance(v, list | dict) else v for v in values]
            column = column_of(texts, mark)
        if not as_numbers and column.dtype == pl.Float64 and mark:
            return all_as_text(column).str.replace(".", mark, literal=True)
        # As text, the number 1.875 could be taken for 1875.
        return column if as_numbers or column.dtype == pl.Float64 else all_as_text(column)

    def _records(self) -> Iterator[dict[int, Any]]:
        """Yield objects by the number of their line, or by their position in an array."""
        pending, first = bytearray(), 1
        blocks = chain(filter(None, self._decoder.blocks(_BLOCK_BYTES)), [b""])
        for block, following in pairwise(blocks):
            pending += block
            if self._unit == "line":
                lines = pending.splitlines(keepends=True)
                pending = lines.pop() if following else bytearray()
                if len(pending) > MAX_ROW_BYTES:
                    raise row_too_long(f"{self._file.name}, line {first + len(lines)}")
                filled = enumerate((text.removeprefix(BOM_UTF8).rstrip() for text in lines), first)
                yield {n: self._object(self._decode(text, n), n) for n, text in filled if text}
                first += len(lines)
            elif len(pending) > MAX_JSON_ARRAY_BYTES:
                raise DataError(
                    f"{self._file.name} is one JSON array of more than "
                    f"{MAX_JSON_ARRAY_BYTES // 2**20} MiB. Save it with one object a line."
                )
        if self._unit == "record":
            yield {n: self._object(item, n) for n, item in enumerate(self._decode(pending, 1), 1)}

    def _decode(self, text: bytearray, line: int) -> Any:
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, ValueError, RecursionError):
            pass
        try:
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


def _holds_a_table(record: dict[str, Any]) -> bool:
    """Say whether an object has a table's columns or rows as values, or its rows under "data"."""
    is_nested = all(isinstance(value, list | dict) for value in record.values())
    return is_nested or isinstance(record.get("data"), list)
