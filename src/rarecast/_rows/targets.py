"""Reading each row's target, and its weight, group, time and costs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.hashing import draw
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._core.time.delays import DelayCurve
from rarecast._metrics.scores import Scored
from rarecast._roles.at_risk import counts_in, is_among, times_at_risk
from rarecast._roles.columns import entity_keys, times_of
from rarecast._roles.labels import LabelCells
from rarecast._rows.blocks import Blocks
from rarecast._rows.maturity import Maturity
from rarecast._rows.report_batches import ReportBatches
from rarecast._rows.row_key import RowKey
from rarecast._rows.unreported import YoungRisks, unreported_weight, variance_factor
from rarecast._tables.parsing.spelling import all_as_text
from rarecast._tables.table import Batch, Table
from rarecast._thresholds.formulas import MAX_MAGNITUDE
from rarecast._thresholds.rules import Rule

_LEAST_REPORTED = 1e-6  # so that no weight is 0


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
    # With label times: when each event was reported, the share of a row's events that would have
    # been by now, and, once the rows have scores, the risk of each.
    arrival: Floats | None = None
    reported: Floats | None = None
    risk: Floats | None = None
    is_empty: Bools | None = None  # with label times: a non-event so far, whose label is empty
    # In a fit: a blocked row's chance of an event, and NaN for the rest.
    drawn_from: Floats | None = None
    # With an exposure: that, and the row's number of events.
    exposure: Floats | None = None
    count: Floats | None = None
    # With a duration: that, up to the horizon; whether a competing cause then ended the row; and,
    # once the rows have scores, the factor of its weight that allows for the censored rows.
    duration: Floats | None = None
    competes: Bools | None = None
    censoring: Floats | None = None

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

    @property
    def weights(self) -> Floats | None:
        """The weights, allowing for the events that are still to come, or for censoring."""
        if self.censoring is not None:
            return self.censoring * (1 if self.weight is None else self.weight)
        if self.reported is None:
            return self.weight
        so_far = unreported_weight(self.reported, 0.0 if self.risk is None else self.risk)
        return np.where(self.event, 1, so_far) * (1 if self.weight is None else self.weight)

    def young_risks(self, log_odds: Floats, represented: Floats | float = 1.0) -> YoungRisks:
        """Sum what these rows show of the risks. Each may represent several rows."""
        assert self.reported is not None
        weight = represented * (np.ones(len(self)) if self.weight is None else self.weight)
        return YoungRisks.of(log_odds, self.event, self.reported, weight)

    def as_of(self, start: float, delays: DelayCurve, batches: ReportBatches) -> Self:
        """Give the rows before a time the labels that they had then."""
        assert self.time is not None
        assert self.arrival is not None
        assert self.reported is not None
        earlier, today = self.time < start, batches.known_before(start)
        by_then = delays.share(np.nextafter(today - self.time, -np.inf))
        event = self.event & ~(earlier & (self.arrival >= today))
        reported = np.where(earlier, by_then.clip(_LEAST_REPORTED), self.reported)
        return replace(self, event=event, reported=reported)

    def reweighted(self, factor: Floats) -> Self:
        """Multiply each row's weight by a factor."""
        return replace(self, weight=factor if self.weight is None else self.weight * factor)

    def take(self, selection: Bools | Ints) -> Self:
        """Return the selected rows."""
        present = {name: array for name, array in vars(self).items() if array is not None}
        return replace(self, **{name: array[selection] for name, array in present.items()})

    def scored(self, score: Floats) -> Scored:
        """Pair the rows with their scores."""
        weights, squared = self.weights, None
        if weights is not None and self.reported is not None and self.risk is not None:
            squared = weights**2 * variance_factor(self.event, self.reported, self.risk)
        return Scored(
            score,
            self.event,
            weights,
            squared,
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
    blocks: Blocks | None = None
    # For a fit, a blocked row has a drawn label, and a young row counts for less. For figures, only
    # true labels count, and their weights stand for the labels that are hidden or still to come.
    is_judging: bool = False
    tested_from: float = np.inf  # earlier rows have the labels that they had at this time
    needs_costs: bool = True  # if not, a cost that is missing counts as 0

    @property
    def columns(self) -> list[Column]:
        """The columns to read."""
        roles = self.roles
        wanted = (roles.target, roles.weight, roles.group, roles.time, roles.entity, *self.costs)
        wanted += (self.maturity.time,) if self.maturity and not roles.time else ()
        audit_time = self.blocks.time if self.blocks else None
        wanted += (audit_time,) if audit_time not in wanted else ()
        wanted += (*roles.labels.columns, *(self.key.columns if self.key else ()))
        wanted += (roles.time_at_risk,)
        return [column for column in wanted if isinstance(column, Column) and column.name]

    @property
    def mature_until(self) -> float:
        """The latest time of a row whose label is older than the label delay."""
        return self.maturity.until if self.maturity else np.inf

    @property
    def delays(self) -> DelayCurve | None:
        """How fast the labels arrive, where they have times."""
        return self.maturity.delays if self.maturity else None

    @property
    def adjusts_labels(self) -> bool:
        """Whether a fit and the figures see different labels or weights."""
        return bool(self.delays or self.blocks)

    def judging(self) -> "TargetReader":
        """Return the reader for figures."""
        maturity = self.maturity and self.maturity.judging()
        return replace(self, maturity=maturity, is_judging=True, tested_from=np.inf)

    def cells(self, batch: Batch) -> LabelCells:
        """Return the cells of a batch that bear on its labels."""
        time = self.maturity.time if self.maturity else None
        return LabelCells(batch, self.roles.target, self.roles.labels, time)

    def labelled(self, batch: Batch, start: int) -> Targets:
        """Return the targets of the rows that count. ``start`` is the batch's first position."""
        roles, cells = self.roles, self.cells(batch)
        usable, event = cells.is_labelled, cells.events(self.classes).fill_null(False).to_numpy()
        if self.blocks and not self.is_judging:
            chance, positions = self.blocks.chances(cells), start + np.arange(batch.rows)
            usable = usable | ~np.isnan(chance)
            event = event | (draw(self.blocks.seed, "blocked", positions) < chance)
        time = _times(batch, roles.time, usable) if roles.time else None
        if self.maturity:
            time = times_of(batch, self.maturity.time) if time is None else time
            usable = usable & self.maturity.counts(time)
        return self.adjusted(self.targets(batch, start, usable, event, time), cells, start)

    def adjusted(self, targets: Targets, cells: LabelCells, start: int) -> Targets:
        """Allow for the times at risk, or for the labels that are hidden or still to come."""
        rows, is_fit = targets.position - start, not self.is_judging
        if self.roles.time_at_risk:
            return self._with_times_at_risk(targets, cells, rows)
        audit = self.blocks.weights(cells, has_drawn_labels=is_fit) if self.blocks else None
        targets = targets if audit is None else targets.reweighted(audit[rows])
        if self.blocks and is_fit:
            targets = replace(targets, drawn_from=self.blocks.chances(cells)[rows])
        if not (self.maturity and (delays := self.delays)):
            return targets
        assert targets.time is not None
        # A drawn event gets a drawn delay too, so that young blocked rows count as others do.
        drawn = targets.time + delays.age_at(draw(0, "delay", targets.position))
        arrival = np.where(cells.blocked[rows], drawn, cells.known_from[rows])
        event = targets.event & ~(cells.blocked[rows] & (arrival > self.maturity.today))
        event &= ~(arrival > self.maturity.counted_until)
        reported = self.maturity.reported(targets.time).clip(delays.shares[0])
        targets = replace(
            targets,
            event=event,
            arrival=arrival,
            reported=reported,
            is_empty=cells.unreported[rows],
        )
        if self.is_judging:
            return targets.reweighted(1 / reported)
        if self.tested_from < np.inf:
            return targets.as_of(self.tested_from, delays, self.maturity.batches)
        return targets

    def _with_times_at_risk(self, targets: Targets, cells: LabelCells, rows: Ints) -> Targets:
        follow_up, column = self.roles.follow_up, self.roles.time_at_risk
        assert column is not None
        needed, event = np.zeros((2, cells.batch.rows), np.bool_)
        needed[rows], event[rows] = True, targets.event
        noun = "duration" if follow_up else "exposure"
        times = times_at_risk(cells.batch, column, noun, needed, event)[rows]
        if follow_up is None:
            count = counts_in(cells.written, self.classes)[rows]
            return replace(targets, exposure=times, count=count)
        # Single precision would leave a row that stops at the horizon just short of it.
        times = np.where(np.isclose(times, follow_up.horizon, 1e-6, 0), follow_up.horizon, times)
        in_time = times <= follow_up.horizon
        return replace(
            targets,
            event=targets.event & in_time,
            duration=times.clip(max=follow_up.horizon),
            competes=is_among(cells.written, follow_up.competing)[rows] & in_time,
        )

    def targets(
        self, batch: Batch, start: int, usable: Bools, event: Bools, time: Floats | None
    ) -> Targets:
        """Add the usable rows' weights, groups and costs. Rows of zero weight are left out."""
        roles, position = self.roles, np.arange(start, start + batch.rows)
        weight = _read_non_negative(batch, roles.weight, usable, "weight") if roles.weight else None
        if weight is not None:
            usable = usable & (weight > 0)
        cost_cells = (
            _read_cost_cells(batch, self.costs, usable & self.needs_costs) if self.costs else None
        )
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
    return np.where(np.abs(cells) <= MAX_MAGNITUDE, cells, 0)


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
    names = all_as_text(frame[entity.name].alias(""))  # a challenger may read it as a number
    return entity_keys(names, entity).fill_null(pl.Series(position)).to_numpy()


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
