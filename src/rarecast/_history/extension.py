"""Adding the history features to a table, so that every later step sees ordinary columns."""

import hashlib
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.column import Column
from rarecast._core.runner import Progress, Runner, Threads, tracked
from rarecast._history.rows import COUNTS, OUTPUT, TIME, key_of
from rarecast._history.spec import HistorySpec
from rarecast._history.statistics import Values, compute_features
from rarecast._tables.table import Batch, Part, Table

_TASK_ROWS = 250_000
_SERIAL = Threads()
# A row outside the limits has a stray time, and so no true history.
TimeLimits = tuple[float, float]
ANY_TIME = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class ExtendedPart(Part):
    """A part with more columns, which are in memory."""

    added: dict[str, Values]
    time_limits: TimeLimits

    def batches(
        self,
        columns: Sequence[Column],
        *,
        raw: Sequence[str] = (),
        strict: bool = True,
        threads: Threads = _SERIAL,
    ) -> Iterator[Batch]:
        """Stream the rows, with the columns in the order asked for."""
        stored, start = [column for column in columns if column.name not in self.added], 0
        for batch in super().batches(stored, raw=raw, strict=strict, threads=threads):
            rows = slice(start, start := start + batch.rows)
            frame = {
                name: pl.Series(self.added[name][rows], dtype=pl.Float64, nan_to_null=True)
                if name in self.added
                else batch.frame[name]
                for name in (column.name for column in columns)
            }
            yield replace(batch, frame=pl.DataFrame(frame))

    def digest(self) -> str:
        """Identify the added values."""
        digest = hashlib.sha256()
        for values in self.added.values():
            digest.update(values.tobytes())
        return digest.hexdigest()


def extended(
    table: Table,
    spec: HistorySpec,
    values: Values,
    part_rows: Sequence[int],
    limits: TimeLimits = ANY_TIME,
) -> Table:
    """Return the table with a column for each feature, given their values and the parts' sizes."""
    names, result = [feature.name for feature in spec.features], copy(table)
    result.added = frozenset(names)
    result.parts = tuple(
        ExtendedPart(
            part.source,
            part.options,
            dict(zip(names, values[:, end - rows : end], strict=True)),
            limits,
        )
        for part, rows, end in zip(table.parts, part_rows, accumulate(part_rows), strict=True)
    )
    return result


def time_limits(table: Table) -> TimeLimits:
    """Return the first and the last time at which a table's history features hold."""
    part = table.parts[0]
    return part.time_limits if isinstance(part, ExtendedPart) else ANY_TIME


def with_outputs(rows: pl.DataFrame, wanted: Ints | None = None) -> pl.DataFrame:
    """Mark rows as history, and number the rows whose features are wanted: by default, all."""
    output = pl.int_range(rows.height, dtype=pl.UInt32, eager=True)
    if wanted is not None:
        output = output.clear(rows.height).scatter(wanted, output.head(len(wanted)))
    return rows.with_columns(output.alias(OUTPUT), pl.lit(True).alias(COUNTS))


def feature_values(
    spec: HistorySpec, rows: pl.DataFrame, runner: Runner, progress: Progress
) -> Values:
    """Return an array of features by wanted rows. It is NaN where the entity or time is missing.

    Training and scoring both come here. A task holds every row of some entities.
    """
    values = np.full((len(spec.features), rows[OUTPUT].count()), np.nan, np.float32)
    tasks = -(-rows.height // _TASK_ROWS)
    for entity in spec.entities:
        features = {
            j: feature for j, feature in enumerate(spec.features) if feature.entity == entity
        }
        compute = partial(compute_features, spec, list(features.values()))
        results = runner.map(compute, partitions(rows, entity, tasks))
        for outputs, computed in tracked(progress, "Computing history", results, tasks):
            values[np.ix_(np.array([*features]), outputs)] = computed
    return values


def partitions(rows: pl.DataFrame, entity: Column, count: int) -> Iterator[pl.DataFrame]:
    """Divide the rows that have an entity and a time, keeping each entity's rows together."""
    # The high bits of a key are the better mixed.
    task = pl.when(pl.col(TIME).is_not_null()).then(pl.col(key_of(entity)) // 2**20 % max(count, 1))
    tasks = rows.select(task.cast(pl.UInt16)).to_series()
    return (rows.filter(tasks == number) for number in range(count))
