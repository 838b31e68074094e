"""Arrow files, and Arrow columns as Polars series. pyarrow converts the types Polars lacks."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from math import isnan
from typing import Any

import polars as pl
import pyarrow as pa

from rarecast._core.errors import DataError
from rarecast._core.time.zones import FIXED_ZONES
from rarecast._tables.formats.source import Source, whole_file
from rarecast._tables.formats.stored import StoredFile
from rarecast._tables.parsing.numbers import AMBIGUOUS_NUMBER
from rarecast._tables.parsing.zones import written_offset

# Rename pandas' interval type in the file: under its real name, pandas fails to load a column that
# `pd.cut` made.
_OWN_INTERVAL = b"\x0f\0\0\0stored.interval\0"


def open_ipc(file: StoredFile) -> Source:
    """Load an Arrow IPC file or stream, which is what Feather is."""
    with file.reading("Feather or Arrow file") as stream:
        content = stream.read().replace(b"\x0f\0\0\0pandas.interval\0", _OWN_INTERVAL)
        is_file = content.startswith(b"ARROW1")
        pieces = [content] if is_file else list(_streams(content))
        try:
            opened = pa.ipc.open_file if is_file else pa.ipc.open_stream
            tables = [opened(piece).read_all() for piece in pieces]
        except pa.ArrowNotImplementedError:  # Polars' own 128-bit integers
            frame = pl.concat(map(pl.read_ipc if is_file else pl.read_ipc_stream, pieces))
            return whole_file(file.name, [(column.name, column) for column in frame], "Arrow")
        if odd := [n for n, table in enumerate(tables, 1) if table.schema != tables[0].schema]:
            raise DataError(
                f"{file.name} holds several Arrow streams, and stream {odd[0]} has other columns "
                "or types than the first. Save each table in a file of its own."
            )
        table = pa.concat_tables(tables)
        table.validate(full=True)  # Polars would crash on text that is not UTF-8
        types, pairs = pandas_types(table.schema), zip(table.schema, table, strict=True)
        named = [(f.name, from_arrow(values, f, types.get(f.name))) for f, values in pairs]
    source = whole_file(file.name, named, "Arrow")
    index = pandas_index(table.schema)
    source.index = tuple(name for name in source.names.columns if name in index)
    return source


def _streams(content: bytes) -> Iterator[bytes]:
    """Yield each stream of a file. A writer that appends adds one stream each time."""
    reader = pa.BufferReader(content)
    while (start := reader.tell()) < len(content):
        list(pa.ipc.MessageReader.open_stream(reader))
        yield content[start : reader.tell()]


def pandas_index(schema: Any) -> list[Any]:
    """Return the columns that hold the index of the pandas frame that was saved."""
    return list((schema.pandas_metadata or {}).get("index_columns", ()))


def pandas_types(schema: Any) -> dict[str, str]:
    """Return the pandas type of each column that Arrow stores as plain numbers."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    kinds = {column.get("field_name"): str(column["numpy_type"]) for column in columns}
    coded = (column for column in columns if column["pandas_type"] == "categorical")
    categories = {column.get("field_name"): "category" for column in coded}
    return {name: kind for name, kind in kinds.items() if kind.startswith("period[")} | categories


def from_arrow(values: Any, field: Any = None, pandas_type: str | None = None) -> pl.Series:
    """Convert an array. Its ``field`` holds the levels of a Polars Enum."""
    if pandas_type and pandas_type != "category":
        import pandas as pd

        ordinals = values.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
        values = pa.array(pd.arrays.PeriodArray(ordinals, dtype=pandas_type).start_time)
    kind = values.type
    if closed := _closed_side(kind, getattr(field, "metadata", None) or {}):
        marks = {"left": "[)", "right": "(]", "both": "[]"}.get(closed, "()")
        ends = (values.cast(kind.storage_type) if hasattr(kind, "closed") else values).to_pylist()
        texts = [end and f"{marks[0]}{end['left']}, {end['right']}{marks[1]}" for end in ends]
        return pl.Series(texts, dtype=pl.Categorical if pa.types.is_dictionary(kind) else pl.String)
    if isinstance(kind, pa.BaseExtensionType):
        return from_arrow(values.cast(kind.storage_type))
    if pa.types.is_decimal256(kind):
        return _wide_decimals(values)
    if any(name in str(kind) for name in ("decimal256", "interval", "union")):
        return pl.Series(values.to_pylist(), dtype=pl.Object)
    stored = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_integer(stored) and (stored != kind or pandas_type == "category"):
        return pl.Series(values.cast(stored)).cast(pl.String).cast(pl.Categorical)
    if pa.types.is_dictionary(kind) and field is not None:
        return pl.DataFrame(pa.table([values], schema=pa.schema([field.with_name("x")])))["x"]
    try:
        return _within_calendar(pl.Series(values))
    except pl.exceptions.ComputeError:
        if not pa.types.is_timestamp(kind):
            raise
        offset = written_offset(f"00:00{kind.tz}")  # such as +05:30
        if zone := FIXED_ZONES.get(offset):
            return pl.Series(values.cast(pa.timestamp(kind.unit, zone)))
        if isnan(offset):
            raise
        # No zone keeps this offset all year, so write it out.
        local = pl.Series(values.cast(pa.timestamp(kind.unit))) + timedelta(microseconds=offset)
        return local.dt.to_string(f"%F %T%.f{kind.tz}")


def _wide_decimals(values: Any) -> pl.Series:
    """Return the digits as text, which is then read as a CSV's is: long ids keep every digit."""
    texts = pl.Series([v if v is None else f"{v:f}" for v in values.to_pylist()], dtype=pl.String)
    texts = texts.str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "$1")
    return texts.str.replace(AMBIGUOUS_NUMBER, "${0}0")


def _closed_side(kind: Any, metadata: dict[bytes, bytes]) -> str | None:
    """Return the side on which pandas' intervals are closed, or None for any other column."""
    if metadata.get(b"ARROW:extension:name") in (b"pandas.interval", b"stored.interval"):
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["closed"])
    return getattr(kind, "closed", None)


def _within_calendar(values: pl.Series) -> pl.Series:
    """Turn a database's infinite dates into the first or last day that Python and Polars know."""
    if values.dtype not in (pl.Date, pl.Datetime) or getattr(values.dtype, "time_unit", "") == "ns":
        return values
    first, last = pl.Series([datetime.min, datetime.max]).cast(values.dtype).to_physical()
    return values.to_physical().clip(first, last).cast(values.dtype)
