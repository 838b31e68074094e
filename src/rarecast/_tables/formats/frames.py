"""Tables that are already in memory: Polars, pandas, Arrow, NumPy and plain Python."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.errors import DataError, UsageError
from rarecast._core.forks import require_polars_threads
from rarecast._tables.formats.source import CHUNK_ROWS, Chunk, Source, row_locator
from rarecast._tables.limits import check_width
from rarecast._tables.names import ColumnNames
from rarecast._tables.options import ReadOptions
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.parsing.values import column_of

_NAME = "the data"

NamedColumns = list[tuple[object, pl.Series]]


class FrameSlice(Source):
    """Consecutive rows of a frame. Messages count its rows from 1."""

    def __init__(
        self, names: ColumnNames, columns: Sequence[pl.Series], start: int, description: str
    ) -> None:
        super().__init__(
            _NAME, names, [column.dtype for column in columns], {"format": description}
        )
        self._columns = [column.alias("").slice(start, CHUNK_ROWS) for column in columns]
        self._start = start

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the slice as one chunk, without copying."""
        columns = {name: self._columns[self.names.positions[name]] for name in names}
        yield Chunk(columns, len(self._columns[0]), row_locator(_NAME, "row", self._start + 1))


def open_frame(data: Any, options: ReadOptions) -> list[Source]:
    """Return the slices of a frame, a 2-D array, a dict of columns, or one or more records."""
    description, named = _columns(data, options.decimal_mark)
    if not named:
        raise DataError("The data has no columns. Give a table with at least one.")
    names = ColumnNames(_NAME, [name for name, _ in named])
    columns = [column for _, column in named]
    if len(lengths := {len(column) for column in columns}) > 1:
        raise DataError(
            f"The data's columns have from {min(lengths):,} to {max(lengths):,} values. "
            "Give each the same number."
        )
    starts = range(0, len(columns[0]) or 1, CHUNK_ROWS)
    return [FrameSlice(names, columns, start, description) for start in starts]


def _columns(data: Any, decimal: str | None) -> tuple[str, NamedColumns]:
    pandas = sys.modules.get("pandas")  # a caller with a pandas frame has imported it
    if isinstance(data, pl.LazyFrame):
        require_polars_threads("Collecting a LazyFrame")
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return "Polars frame", [(column.name, _column(column, decimal)) for column in data]
    if pandas and isinstance(data, pandas.DataFrame):
        return "pandas frame", [(name, _column(column, decimal)) for name, column in data.items()]
    if pandas and isinstance(data, pandas.Series) and data.index.inferred_type == "string":
        data = [data.to_dict()]  # one row of a frame
    if isinstance(data, np.ndarray):
        return "NumPy array", _from_array(data, decimal)
    if isinstance(data, Mapping):
        return "records", _from_mapping(data, decimal)
    if isinstance(data, list | tuple):
        return "records", _from_rows(data, decimal)
    if hasattr(data, "column_names") and hasattr(data, "__arrow_c_stream__"):
        pairs = zip(data.column_names, data.columns, strict=True)
        return "Arrow table", [(name, pl.Series(column)) for name, column in pairs]
    if hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2:
        return "Arrow table", [(column.name, column) for column in pl.DataFrame(data)]
    raise UsageError(
        f"The data is of type {type(data).__name__}. Give a path, a Polars, pandas or Arrow "
        "frame, a 2-D array or a list of dicts."
    )


def _from_array(array: np.ndarray, decimal: str | None) -> NamedColumns:
    if array.dtype.names and array.ndim == 1:
        return [(name, _column(array[name], decimal)) for name in array.dtype.names]
    if array.ndim != 2:
        raise DataError(
            f"The array has shape {array.shape}. Give two dimensions, with a row for each case."
        )
    check_width(_NAME, array.shape[1])
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    return [("", _column(column, decimal)) for column in array.T]


def _from_mapping(data: Mapping[object, Any], decimal: str | None) -> NamedColumns:
    def is_column(values: object) -> bool:
        return isinstance(values, list | tuple | range | pl.Series) or (
            getattr(values, "ndim", 0) == 1
        )

    if all(map(is_column, data.values())):
        return [(name, _column(values, decimal)) for name, values in data.items()]
    return _from_rows([data], decimal)


def _from_rows(rows: Sequence[Any], decimal: str | None) -> NamedColumns:
    if all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(_NAME, len(keys))
        return [(key, column_of([row.get(key) for row in rows], decimal)) for key in keys]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            raise DataError(
                f"{_NAME}, row {number}: every row must be a dict, or every row a list of the "
                "same length."
            )
    return [("", column_of(values, decimal)) for values in zip(*rows, strict=True)]


def _column(values: Any, decimal: str | None) -> pl.Series:
    if isinstance(values, pl.Series):
        return column_of(values.to_list(), decimal) if values.dtype == pl.Object else values
    if hasattr(values, "iloc"):
        return _from_pandas(values, decimal)
    if not isinstance(values, np.ndarray):
        return column_of(list(values), decimal)
    if isinstance(values, np.ma.MaskedArray) or values.dtype.kind not in "biufmM":
        return column_of(
            values.astype(str).tolist() if values.dtype.kind == "S" else values.tolist(), decimal
        )
    if values.dtype.kind in "mM":
        unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
        return pl.Series(values.astype(f"{values.dtype.char}8[{unit}]"))
    odd_float = values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8)
    native = np.dtype(np.float64) if odd_float else values.dtype.newbyteorder("=")
    return pl.Series(np.ascontiguousarray(values, dtype=native))


def _from_pandas(column: Any, decimal: str | None) -> pl.Series:
    """Convert without pyarrow, which may not be installed."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _column(column.to_numpy(), decimal)
    if dtype.name == "category":
        levels = all_as_text(_from_pandas(dtype.categories.to_series(), decimal))
        codes = pl.Series(column.cat.codes.to_numpy()).cast(pl.Int64)
        return levels.cast(pl.Categorical).gather(codes.set(codes < 0, None))
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    if getattr(dtype, "tz", None):
        datetimes = _column(column.dt.tz_convert(None).to_numpy(), decimal)
        datetimes = datetimes.dt.convert_time_zone("UTC")
        with suppress(pl.exceptions.PolarsError):  # a zone with no name stays as UTC
            return datetimes.dt.convert_time_zone(str(dtype.tz))
        return datetimes
    if hasattr(dtype, "numpy_dtype"):  # nullable numbers or booleans
        filled = pl.Series(column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)))
        return filled.clone().set(pl.Series(column.isna().to_numpy()), None)
    if dtype.name.startswith("period"):
        return _column(column.dt.start_time.to_numpy(), decimal)
    return column_of(column.to_numpy(object, na_value=None).tolist(), decimal)
