"""Reading each row's target, and its weight, group, time and costs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._metrics.scores import Scored
from rarecast._roles.columns import entity_keys, events_of, times_of
from rarecast._rows.maturity import Maturity
from rarecast._rows.row_key import RowKey
from rarecast._tables.table import Batch, Table
from rarecast._thresholds.formulas import MAX_MAGNITUDE
from rarecast._thresholds.rules import Rule


@dataclass(frozen=True)
class Targets:
    """For each usable row: its position in the table, its label, weight, group, time and costs."""

    position: Ints
    event: Bools
    weight: Floats | None = None
    group: Ints | None = None
    time: Floats | None = None
    cost_cells: Floats | None = None
    entity: Ints | None = None

    def __len__(self) -> int:
        return len(self.position)

    @property
    def unit(self) -> Ints:
        """The key of each row's sampling unit, which a split keeps whole: its group, or the row."""
        return self.position if self.group is None else self.group

    @property
    def cluster(self) -> Ints | None:
        """The key of the rows that are not independent of each other: their entity or group."""
        return self.group if self.entity is None else self.entity

    def take(self, selection: Bools | Ints) -> Self:
        """Return the selected rows."""
        present = {name: array for name, array in vars(self).items() if array is not None}
        return replace(self, **{name: array[selection] for name, array in present.items()})

    def scored(self, score: Floats) -> Scored:
        """Pair the rows with their scores."""
        return Scored(
            score,
            self.event,
            self.weight,
            group=self.cluster,
            cost_cells=self.cost_cells,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the rows, in order."""
        names = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})


@dataclass(frozen=True)
class TargetReader:
    """Reads `Targets` from batches, skipping rows with no label, an immature one or no weight."""

    roles: Roles
    classes: Classes
    costs: tuple[Column, ...] = ()  # the columns that the rule's costs depend on
    maturity: Maturity | None = None
    key: RowKey | None = None  # gives the groups, where training found them

    @property
    def columns(self) -> list[Column]:
        """The columns to read."""
        roles = self.roles
        wanted = (roles.target, roles.weight, roles.group, roles.time, roles.entity, *self.costs)
        wanted += self.key.columns if self.key else ()
        return [column for column in wanted if isinstance(column, Column) and column.name]

    @property
    def mature_until(self) -> float:
        """The latest time of a row whose label is older than the label delay."""
        return self.maturity.until if self.maturity else np.inf

    def labelled(self, batch: Batch, start: int) -> Targets:
        """Return the targets of the rows that count. ``start`` is the batch's first position."""
        roles, labels = self.roles, batch.frame[self.roles.target.name]
        usable = labels.is_not_null().to_numpy()
        time = _times(batch, roles.time, usable) if roles.time else None
        if time is not None and self.maturity:
            usable = usable & self.maturity.counts(time)
        event = events_of(batch, roles.target, self.classes).fill_null(False).to_numpy()
        return self.targets(batch, start, usable, event, time)

    def targets(
        self, batch: Batch, start: int, usable: Bools, event: Bools, time: Floats | None
    ) -> Targets:
        """Add the usable rows' weights, groups and costs. Rows of zero weight are left out."""
        roles, position = self.roles, np.arange(start, start + batch.rows)
        weight = _read_non_negative(batch, roles.weight, usable, "weight") if roles.weight else None
        if weight is not None:
            usable = usable & (weight > 0)
        cost_cells = _read_cost_cells(batch, self.costs, usable) if self.costs else None
        group = entity = None
        if roles.group:
            group = cluster_keys(batch.frame, roles.group, position)
        else:
            group = self.key.groups(batch.frame, position, time) if self.key else None
            entity = cluster_keys(batch.frame, roles.entity, position) if roles.entity else None
        targets = Targets(position, event, weight, group, time, cost_cells, entity)
        return targets if usable.all() else targets.take(usable)


def cost_columns(
    table: Table, rule: Rule, runner: Runner, known: Sequence[Column] = ()
) -> tuple[Column, ...]:
    """Return the columns of a rule's costs. ``known`` columns are not read again."""
    names = {cost: table.find(cost) for cost in rule.cost_columns}
    if not names:
        return ()
    read = {table.find(column.name): column for column in known if table.has(column.name)}
    columns = {name: column for name, column in read.items() if name in names.values()}
    if other := next((column for column in columns.values() if column.kind != "number"), None):
        raise UsageError(
            f'threshold rule {rule}: a cost needs numbers, and "{other.name}" is read as a '
            f"{other.kind}. Name another column, or a copy of it that holds numbers."
        )
    if kinds := {name: "number" for name in names.values() if name not in columns}:
        columns |= {column.name: column for column in table.infer(list(kinds), kinds, runner)[0]}
    return tuple(columns[name] for name in names.values())


def _read_cost_cells(batch: Batch, columns: Sequence[Column], needed: Bools) -> Floats:
    cells = np.column_stack([batch.frame[column.name].to_numpy() for column in columns])
    for column, values in zip(columns, cells.T, strict=True):
        _raise_at_first(batch, column, needed & ~np.isfinite(values), "Each row needs a cost.")
        is_huge = np.abs(values) > MAX_MAGNITUDE
        _raise_at_first(batch, column, needed & is_huge, "Rescale the column to nearer 1.")
    return cells


def _read_non_negative(batch: Batch, source: Column, needed: Bools, meaning: str) -> Floats:
    values: Floats = batch.frame[source.name].to_numpy()
    valid = np.isfinite(values) & (values >= 0)
    _raise_at_first(batch, source, needed & ~valid, f"Each row needs a {meaning} of zero or more.")
    # The values will be squared.
    too_extreme = (values > 1e100) | ((values > 0) & (values < 1e-100))
    _raise_at_first(batch, source, needed & too_extreme, "Rescale the column to nearer 1.")
    return values


def cluster_keys(frame: pl.DataFrame, entity: Column, position: Ints) -> Ints:
    """Return each row's group or entity as a key. A row with none has its position as its key."""
    return entity_keys(frame[entity.name], entity).fill_null(pl.Series(position)).to_numpy()


def _times(batch: Batch, column: Column, needed: Bools) -> Floats:
    times = times_of(batch, column)
    _raise_at_first(
        batch, column, needed & np.isnan(times), "Each row needs a time: fill it or drop it."
    )
    return times


def _raise_at_first(batch: Batch, column: Column, bad: Bools, remedy: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        value = batch.frame[column.name][row]
        found = "no value" if value is None else f"{value:g}"
        raise DataError(f'{batch.locate(row)}, column "{column.name}": found {found}. {remedy}')
