"""Tables that are already in memory: Polars, pandas, Arrow, NumPy and plain Python."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from rarecast._core.errors import DataError, UsageError
from rarecast._tables.formats.source import CHUNK_ROWS, MemorySource, Source, decoded, row_locator
from rarecast._tables.formats.totals import is_totals_label, largest_rows, stored_totals
from rarecast._tables.limits import check_width
from rarecast._tables.names import ColumnNames, key_spellings, values_under
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.parsing.values import column_of

_NAME = "the data"


def open_frame(data: Any, decimal: str | None) -> list[Source]:
    """Return the slices of a frame, a 2-D array, a dict of columns, or one or more records."""
    description, named = _named_columns(data)
    if not named:
        raise DataError("The data has no columns. Give a table with at least one.")
    names = ColumnNames(_NAME, [name for name, _ in named])
    columns = [decoded(_column(values, decimal)) for _, values in named]
    if len(lengths := {len(column) for column in columns}) > 1:
        raise DataError(
            f"The data's columns have from {min(lengths):,} to {max(lengths):,} values. "
            "Give each the same number."
        )
    rows, details = range(1, len(columns[0]) + 1), {"format": description}
    cuts = [slice(start, start + CHUNK_ROWS) for start in range(0, len(rows) or 1, CHUNK_ROWS)]
    slices = [MemorySource(_NAME, names, [c[s] for c in columns], rows[s], details) for s in cuts]
    if description == "Arrow table":
        pandas = getattr(getattr(data, "schema", None), "pandas_metadata", None) or {}
        slices[0].index = tuple(n for n in names.columns if n in pandas.get("index_columns", ()))
    extremes = largest_rows(columns)
    if description == "pandas frame" and len(rows) > 1:
        columns = [*_totals_in_index(data.index, {0, len(rows) - 1, *extremes}), *columns]
    slices[0].findings += stored_totals(columns, row_locator(_NAME, "row", rows), extremes)
    return [*slices]


def _totals_in_index(index: Any, rows: set[int]) -> list[pl.Series]:
    """Return the levels of a pandas index in which one of these rows is labelled as a total."""
    levels = map(index.get_level_values, range(index.nlevels))
    return [
        pl.Series(list(map(str, level)))
        for level in levels
        if level.dtype.kind == "O" and any(is_totals_label(str(level[row])) for row in rows)
    ]


def _named_columns(data: Any) -> tuple[str, list[tuple[object, Any]]]:
    pandas = sys.modules.get("pandas")  # a caller with a pandas frame has imported it
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return "Polars frame", [(column.name, column) for column in data]
    if pandas and isinstance(data, pandas.DataFrame):
        return "pandas frame", list(data.items())
    if pandas and isinstance(data, pandas.Series) and data.index.inferred_type == "string":
        data = [data.to_dict()]  # one row of a frame
    if isinstance(data, np.ndarray):
        return "NumPy array", _from_array(data)
    if isinstance(data, Mapping) and all(map(_is_column, data.values())):
        return "records", list(data.items())
    if isinstance(data, Mapping | list | tuple):
        return "records", _from_rows([data] if isinstance(data, Mapping) else data)
    if hasattr(data, "column_names") and hasattr(data, "__arrow_c_stream__"):
        return "Arrow table", list(zip(data.column_names, data.columns, strict=True))
    if hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2:
        return "Arrow table", [(column.name, column) for column in pl.DataFrame(data)]
    raise UsageError(
        f"The data is of type {type(data).__name__}. Give a path or a list of them, a Polars, "
        "pandas or Arrow frame, a 2-D array or a list of dicts."
    )


def _is_column(values: object) -> bool:
    return isinstance(values, list | tuple | range | pl.Series) or getattr(values, "ndim", 0) == 1


def _from_array(array: np.ndarray) -> list[tuple[object, Any]]:
    if array.dtype.names and array.ndim == 1:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim != 2:
        raise DataError(
            f"The array has shape {array.shape}. Give two dimensions, with a row for each case."
        )
    check_width(_NAME, array.shape[1])
    return [("", column) for column in (array.A if isinstance(array, np.matrix) else array).T]


def _from_rows(rows: Sequence[Any]) -> list[tuple[object, Any]]:
    if all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(_NAME, len(keys))
        return [(group[0], values_under(group, rows)) for group in key_spellings(keys, rows)]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            raise DataError(
                f"{_NAME}, row {number}: every row must be a dict, or every row a list of the "
                "same length."
            )
    return [("", values) for values in zip(*rows, strict=True)]


def _column(values: Any, decimal: str | None) -> pl.Series:
    if hasattr(values, "iloc"):
        values = _from_pandas(values, decimal)
    if isinstance(values, pl.Series) and values.dtype != pl.Object:
        return values
    if type(values).__module__.startswith("pyarrow"):
        from rarecast._tables.formats.arrow import from_arrow  # pyarrow is slow to import

        return from_arrow(values)
    if not isinstance(values, np.ndarray):
        is_arrow = hasattr(values, "__arrow_c_stream__") and not isinstance(values, pl.Series)
        return pl.Series(values) if is_arrow else column_of(list(values), decimal)
    if isinstance(values, np.ma.MaskedArray) or values.dtype.kind not in "biufmM":
        return column_of(values.tolist(), decimal)
    if values.dtype.kind in "mM":
        unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
        return pl.Series(values.astype(f"{values.dtype.char}8[{unit}]"))
    odd_float = values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8)
    native = np.dtype(np.float64) if odd_float else values.dtype.newbyteorder("=")
    return pl.Series(np.ascontiguousarray(values, dtype=native))


def _from_pandas(column: Any, decimal: str | None) -> Any:
    """Return a pandas column's values, in a form that `_column` accepts."""
    dtype = column.dtype
    if dtype.name.startswith("period"):
        return column.dt.start_time.to_numpy()
    infer_dtype = sys.modules["pandas"].api.types.infer_dtype
    if dtype == np.object_ and infer_dtype(column) == "string":  # quicker than `column_of`
        has_gaps = infer_dtype(column, skipna=False) != "string"
        texts = column.to_numpy(na_value=None) if has_gaps else column.to_numpy()
        with suppress(ValueError):  # a lone surrogate
            return pl.Series(texts.tolist(), dtype=pl.String)
    if isinstance(dtype, np.dtype):
        return column.to_numpy()
    if dtype.name == "category":
        levels = all_as_text(decoded(_column(dtype.categories.to_series(), decimal)))
        codes = pl.Series(column.cat.codes.to_numpy()).cast(pl.Int64)
        return levels.cast(pl.Categorical).gather(codes.set(codes < 0, None))
    if dtype.name.startswith(("Sparse", "interval")) or getattr(dtype, "storage", "") == "python":
        return column.to_numpy(object, na_value=None)
    import pyarrow as pa

    return pa.array(column)
