"""Adding the history features to a table, so that every later step sees ordinary columns."""

import hashlib
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from rarecast._core.arrays import Ints
from rarecast._core.column import Column
from rarecast._core.runner import Held, Runner, Threads
from rarecast._history.partitions import feature_values
from rarecast._history.rows import HeldRows, by_part
from rarecast._history.spec import FeatureGroup
from rarecast._history.statistics import Values
from rarecast._tables.table import Batch, Part, Table

_SERIAL = Threads()
# A row outside the limits has a stray time, and so no true history.
TimeLimits = tuple[float, float]
ANY_TIME = (-np.inf, np.inf)


class FeatureColumns(NamedTuple):
    """Some features of every row of a table, held part by part."""

    names: Sequence[str]
    by_part: Sequence[Held[Values]]
    sizes: Sequence[int]

    @classmethod
    def of(
        cls, group: FeatureGroup, wanted: HeldRows, past: HeldRows, runner: Runner
    ) -> "FeatureColumns":
        """Compute them. Training and scoring both come here."""
        names = [feature.name for feature in group.features]
        return cls(names, feature_values(group, wanted, past, runner), wanted.sizes)

    def at(self, positions: Ints, runner: Runner) -> Values:
        """Fetch the features of some rows, given their rising positions in the table."""
        return np.hstack(list(runner.map(_take, by_part(self.by_part, self.sizes, positions))))


def _take(task: tuple[Held[Values], Ints]) -> Values:
    return task[0].value[:, task[1]]


@dataclass(frozen=True, eq=False)
class ExtendedPart(Part):
    """A part with more columns, which are in memory here or on a worker."""

    added: Sequence[tuple[Sequence[str], Held[Values]]]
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
        asked, start = {column.name for column in columns}, 0
        added = {
            name: values
            for names, held in self.added
            if not asked.isdisjoint(names)
            for name, values in zip(names, held.value, strict=True)
        }
        stored = [column for column in columns if column.name not in added]
        for batch in super().batches(stored, raw=raw, strict=strict, threads=threads):
            rows = slice(start, start := start + batch.rows)
            frame = {
                name: pl.Series(added[name][rows], dtype=pl.Float64, nan_to_null=True)
                if name in added
                else batch.frame[name]
                for name in (column.name for column in columns)
            }
            yield replace(batch, frame=pl.DataFrame(frame))

    def digest(self) -> str:
        """Identify the added values too."""
        digest = hashlib.sha256(super().digest().encode())
        for _, held in self.added:
            digest.update(held.value.tobytes())
        return digest.hexdigest()


def extended(
    table: Table, features: Sequence[FeatureColumns], limits: TimeLimits = ANY_TIME
) -> Table:
    """Return the table with a column for each feature."""
    result = copy(table)
    result.added = frozenset(name for columns in features for name in columns.names)
    result.parts = tuple(
        ExtendedPart(
            part.source, part.options, [(c.names, c.by_part[index]) for c in features], limits
        )
        for index, part in enumerate(table.parts)
    )
    return result


def time_limits(table: Table) -> TimeLimits:
    """Return the first and the last time at which a table's history features hold."""
    part = table.parts[0]
    return part.time_limits if isinstance(part, ExtendedPart) else ANY_TIME
