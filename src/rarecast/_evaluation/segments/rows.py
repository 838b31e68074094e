"""Splitting the rows into segments by the value of ``by``."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.errors import DataError
from rarecast._core.forks import require_polars_threads

MISSING = "(missing)"
MAX_SEGMENTS = 1_000


def segment_rows(by: object) -> Iterator[tuple[str, Ints]]:
    """Yield each value as text, with the indices of its rows, sorted and with missing last."""
    require_polars_threads("Evaluating by segment")
    values = by if isinstance(by, pl.Series) else pl.Series(_as_list(by), strict=False)
    if values.dtype.is_float():
        values = values.fill_nan(None)
    found = values.n_unique()
    if found > MAX_SEGMENTS:
        raise DataError(
            f"by: found {found:,} distinct values, and the limit is {MAX_SEGMENTS:,}. "
            "Merge them into fewer segments."
        )
    segments = (
        values.to_frame("value")
        .with_row_index("row")
        .group_by("value")
        .agg("row")
        .sort("value", nulls_last=True)
    )
    for value, rows in zip(segments["value"], segments["row"], strict=True):
        yield _segment_name(value), rows.cast(pl.Int64).to_numpy()


def _as_list(by: Any) -> Any:
    # Polars infers a type from a list, but leaves an array of objects opaque.
    return by.tolist() if getattr(by, "dtype", None) == "O" else by


def _segment_name(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return MISSING if value is None else str(value).removesuffix(" 00:00:00")
