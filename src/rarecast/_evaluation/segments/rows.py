"""Splitting the rows into segments by the value of ``by``."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Ints
from rarecast._core.column import Column
from rarecast._core.errors import DataError, UsageError
from rarecast._core.forks import require_polars_threads
from rarecast._core.names.identifiers import identifiers
from rarecast._core.names.naming import Naming
from rarecast._core.names.personal import personal_levels
from rarecast._core.privacy import MIN_ROWS, min_groups
from rarecast._core.runner import Runner
from rarecast._core.text import text_key
from rarecast._evaluation.segments.order import reading_order
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.parsing.spelling import trim
from rarecast._tables.table import Batch, Table

MISSING = "(missing)"
MAX_SEGMENTS = 1_000
_MAX_SPELLINGS = 10 * MAX_SEGMENTS  # the most spellings of a batch that are looked at
_SMALL = "(small segments)"
_FEW_GROUPS = 50  # so few groups are more likely shops than people, and each may be a segment


def check_segments(table: Table, by: str | None, target: str, runner: Runner) -> str | None:
    """Return the table's name for ``by``, after a pass of `segment_counter`."""
    if by is not None:
        collect(batches_of(table, runner), segment_counter(table, by, target))
    return by and table.find(by)


def segment_counter(table: Table, by: str, target: str) -> Collector[Batch, set[object]]:
    """Return a collector that refuses an unsuitable ``by`` column, before any training."""
    by = table.find(by)
    if by == table.find(target):
        raise UsageError(
            f'by names the target, "{by}", so each segment would hold one label. Name a column '
            "that divides the cases, such as a region."
        )
    place = f'{table.name}, column "{by}"'
    return Collector(
        partial(_distinct, place, by), partial(_union, place), raw=[by], takes_empty=True
    )


def _distinct(place: str, by: str, batch: Batch) -> set[object]:
    cells = batch.raw[by]
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    return _union(place, [set(map(text_key, cells.unique().head(_MAX_SPELLINGS)))])


def _union(place: str, parts: Sequence[set[object]]) -> set[object]:
    if len(values := set[object]().union(*parts)) > MAX_SEGMENTS:
        raise DataError(
            f"{place}: by found over {MAX_SEGMENTS:,} distinct values, which is the limit. Add a "
            "column that merges them into bands, and name that."
        )
    return values


def with_one_spelling(values: pl.Series, known: Iterable[Column] = ()) -> pl.Series:
    """Write each name in its commonest spelling, and a blank one as missing.

    ``known`` are a model's columns: the names that the model tells apart in this column stay apart.
    So do the names that are in doubt, since the figures of each spelling are right in either case.
    """
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values
    require_polars_threads("Evaluating by segment")
    name, texts = text_key(values.name), values.alias("text").cast(pl.String)
    stored = next(
        (candidate for candidate in known if text_key(candidate.name) == name),
        Column("", "category"),
    )
    counts = texts.drop_nulls().value_counts().sort("count", "text", descending=[True, False])
    spellings = counts["text"]
    names = pl.Series(
        [t if t in stored.exact else trim(t) or None for t in spellings], dtype=pl.String
    )
    naming = Naming.of(stored, names)
    column = structs.replace(naming.column, cased=stored.cased or naming.column.cased)
    if naming.doubtful:
        column = structs.replace(column, cased=True, zeros="distinct")
    commonest: dict[str | None, str | None] = {None: None}
    keys = zip(identifiers(names, column), spellings, strict=True)
    written = pl.Series([commonest.setdefault(key, text) for key, text in keys], dtype=pl.String)
    if written.equals(spellings):
        return values
    return (
        texts.replace_strict(spellings, written, default=None).cast(values.dtype).alias(values.name)
    )


def segment_rows(by: object) -> Iterator[tuple[str, Ints]]:
    """Yield each value as text, with the indices of its rows, sorted and with missing last."""
    require_polars_threads("Evaluating by segment")
    values = by if isinstance(by, pl.Series) else pl.Series(_as_list(by), strict=False)
    if values.dtype.is_float():
        values = values.fill_nan(None)
    count = values.n_unique()
    if count > MAX_SEGMENTS:
        raise DataError(
            f"by: found {count:,} distinct values, and the limit is {MAX_SEGMENTS:,}. "
            "Merge them into fewer segments."
        )
    segments = (
        values.to_frame("value")
        .with_row_index("row")
        .group_by("value")
        .agg("row")
        .sort("value", nulls_last=True)
    )
    ordered = list(zip(segments["value"], segments["row"], strict=True))
    if values.dtype in (pl.String, pl.Categorical):  # an Enum has an order of its own
        ordered.sort(key=lambda pair: (pair[0] is None, reading_order(pair[0] or "")))
    for value, rows in ordered:
        yield _segment_name(value), rows.cast(pl.Int64).to_numpy()


def with_small_ones_pooled(values: pl.Series, group: Ints | None) -> pl.Series:
    """Pool the segments that have few rows or groups, or whose name gives away a person."""
    segments = list(segment_rows(values))
    named = compress(segments, ~personal_levels([name for name, _ in segments]))
    large = [(name, rows) for name, rows in named if len(rows) >= MIN_ROWS]
    groups = 0 if group is None else len(np.unique(group))
    if group is not None and groups > min(len(segments), _FEW_GROUPS):
        least = min_groups(groups)
        large = [(name, rows) for name, rows in large if len(np.unique(group[rows])) >= least]
    if len(large) == len(segments):
        return values
    names = np.full(len(values), _SMALL, object)
    for name, rows in large:
        names[rows] = name
    order = dict.fromkeys([*(name for name, _ in large), _SMALL])
    return pl.Series(names.tolist(), dtype=pl.Enum(list(order)))


def _as_list(by: Any) -> Any:
    # Polars infers a type from a list, but leaves an array of objects opaque.
    return by.tolist() if getattr(by, "dtype", None) == "O" else by


def _segment_name(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return MISSING if value is None else str(value).removesuffix(" 00:00:00")
