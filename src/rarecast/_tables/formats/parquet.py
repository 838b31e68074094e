"""Parquet files, streamed by pyarrow, and Delta tables, which are copied to one."""

import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from rarecast._core.errors import DataError
from rarecast._tables.formats.arrow import from_arrow, pandas_index, pandas_types
from rarecast._tables.formats.source import CHUNK_ROWS, Chunk, Source, row_locator, whole_file
from rarecast._tables.formats.stored import StoredFile, imported, reporting_failure
from rarecast._tables.names import ColumnNames, quoted

_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_MAX_PIECES = 128  # limited because each piece reads the whole file's metadata
_DELTA_SCAN = {
    "datafusion.execution.target_partitions": "1",  # keeps the rows' order the same each run
    "datafusion.execution.batch_size": str(CHUNK_ROWS),
}


def open_parquet(file: StoredFile) -> Source:
    """Open a Parquet file."""
    with file.reading("Parquet file") as stream:
        try:
            with _arrow_file(file, stream) as native:
                pq.read_schema(native)
        except pa.ArrowNotImplementedError:  # Polars' own 128-bit integers
            return whole_file(file.name, [(c.name, c) for c in pl.read_parquet(stream)], "Parquet")
    return ParquetFile(file)


def _arrow_file(file: StoredFile, stream: IO[bytes]) -> Any:
    """Return the file for pyarrow, which reads a local one without Python's help."""
    path = file.path
    return pa.OSFile(bytes(path)) if isinstance(path, Path) else pa.PythonFile(stream, "r")


def open_delta(folder: Path) -> Source:
    """Copy a Delta table's live rows, so that every pass reads the same version."""
    deltalake = imported("deltalake", "delta", f"{folder} is a Delta table")

    def write(file: IO[bytes]) -> None:
        try:
            scan = deltalake.DeltaTable(folder.absolute().as_uri()).scan(session_config=_DELTA_SCAN)
        except deltalake.exceptions.DeltaError as error:
            raise DataError(
                f"{folder} is a Delta table that deltalake cannot read ({str(error)[:200]}). "
                "Upgrade deltalake, or export the table to Parquet."
            ) from None
        batches = pa.RecordBatchReader.from_stream(scan)
        # Polars replaces the view types, which older releases of pyarrow cannot write.
        empty = pl.DataFrame(batches.schema.empty_table()).to_arrow()
        with pq.ParquetWriter(file, empty.schema) as writer:
            for batch in batches:
                writer.write_table(pl.DataFrame(batch).to_arrow())

    with reporting_failure(str(folder), "Delta table"):
        source = open_parquet(StoredFile.written_by(write, str(folder)))
    source.details["format"] = "Delta"
    return source


class ParquetFile(Source):
    """A Parquet file. Bytes that are UTF-8 in its first rows are text, as Impala writes it."""

    def __init__(self, file: StoredFile) -> None:
        self._file = file
        with self._reader() as reader:
            schema, metadata = reader.schema_arrow, reader.metadata
            self._rows = range(metadata.num_rows)
            groups = range(metadata.num_row_groups)
            self._group_rows = {group: metadata.row_group(group).num_rows for group in groups}
            self._stored_names = schema.names
            self._pandas_types, index = pandas_types(schema), pandas_index(schema)
            self._intervals = {c.path for c in reader.schema if c.converted_type == "INTERVAL"}
            raw = [field.name for field in schema if field.type in _BYTES]
            first = next(reader.iter_batches(1000, columns=raw)) if raw and self._rows else None
            self._texts = {n for n in raw if first and first[n].drop_null() and _is_utf8(first[n])}
            dtypes = [self._series(pa.nulls(0, field.type), field).dtype for field in schema]
        names = ColumnNames(file.name, schema.names)
        super().__init__(file.name, names, dtypes, {"format": "Parquet"})
        pairs = zip(names.columns, schema.names, strict=True)
        self.index = tuple(name for name, stored in pairs if stored in index)

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        # INT96, the timestamp of Spark and Hive, would overflow as nanoseconds after 2262.
        options = {"coerce_int96_timestamp_unit": "us", "pre_buffer": False, "buffer_size": 2**20}
        with self._file.reading("Parquet file") as file, _arrow_file(self._file, file) as stream:
            yield pq.ParquetFile(stream, page_checksum_verification=True, **options)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield chunks of at most ``CHUNK_ROWS`` rows."""
        stored = {name: self._stored_names[self.names.positions[name]] for name in names}
        if not self._rows:
            yield Chunk({name: pl.Series(dtype=self.dtypes[name]) for name in names}, 0, str)
            return
        start, groups = self._rows.start, list(self._group_rows)
        with self._reader() as reader:
            for batch in reader.iter_batches(CHUNK_ROWS, groups, list(stored.values())):
                batch.validate(full=True)  # Polars would crash on text that is not UTF-8
                columns = {n: self._series(batch[s], batch.field(s)) for n, s in stored.items()}
                rows = range(start + 1, (start := start + batch.num_rows) + 1)
                yield Chunk(columns, len(rows), row_locator(self.name, "row", rows))
            if start != self._rows.stop:
                raise ValueError("its row counts disagree")

    def pieces(self) -> Sequence[Source]:
        """Return runs of whole row groups. All but the last hold a chunk's rows or more."""
        enough = max(CHUNK_ROWS, len(self._rows) // _MAX_PIECES)
        pieces: list[Source] = []
        start = stop = self._rows.start
        groups = {}
        for group, rows in self._group_rows.items():
            groups[group], stop = rows, stop + rows
            if stop - start >= enough and stop < self._rows.stop:
                pieces.append(self._piece(groups, range(start, stop)))
                groups, start = {}, stop
        return [*pieces, self._piece(groups, range(start, self._rows.stop))]

    def _piece(self, group_rows: dict[int, int], rows: range) -> Source:
        piece = copy(self)
        piece._group_rows, piece._rows = group_rows, rows
        return piece

    def _series(self, values: Any, field: Any) -> pl.Series:
        if field.name in self._intervals:
            spans = [cell and struct.unpack("<3I", cell) for cell in values.to_pylist()]
            if any(span and span[0] for span in spans):
                raise DataError(
                    f"{self._file.name}, column {quoted(field.name)}: its intervals count months, "
                    "which have no fixed length. Save it as seconds, or leave it out."
                )
            milliseconds = [span and span[1] * 86_400_000 + span[2] for span in spans]
            return pl.Series(milliseconds, dtype=pl.Int64).cast(pl.Duration("ms"))
        if field.name in self._texts:
            if not _is_utf8(values):
                raise DataError(
                    f"{self._file.name}, column {quoted(field.name)}: its bytes start as UTF-8 "
                    "text and go on as something else. Save it as text, or leave it out."
                )
            values = values.cast(pa.large_string())
        return from_arrow(values, field, self._pandas_types.get(field.name)).alias("")


def _is_utf8(values: Any) -> bool:
    try:
        values.cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True
