"""One pass that finds how a table's labels came to be known: how late, and for which rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import polars as pl

from rarecast._core.column import Roles
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._core.time.delays import DelayCurve
from rarecast._core.time.duration import length_in_words
from rarecast._core.time.span import TimeRange, TimeSketch
from rarecast._findings.labels import DELAYS_UNFINISHED
from rarecast._roles.columns import times_of
from rarecast._roles.labels import LabelCells
from rarecast._rows.blocks import Blocks, audit_shift
from rarecast._rows.maturity import Maturity
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.table import Batch, Table

_FEW_BLOCKED = 0.02  # for each event
_MIN_EVENTS = 100  # for a new table's own delays to replace those that a model remembers


@dataclass(frozen=True)
class Observation:
    """Which of a table's labels count, and what allows for the others."""

    maturity: Maturity | None = None
    blocks: Blocks | None = None

    @property
    def delays(self) -> DelayCurve | None:
        """How fast the labels arrive, where they have times."""
        return self.maturity.delays if self.maturity else None

    @property
    def findings(self) -> list[Finding]:
        """Say so if the table is too short to show the end of the delays."""
        if not (self.maturity and self.delays) or self.delays.has_ended:
            return []
        return [DELAYS_UNFINISHED(age=length_in_words(self.delays.horizon, self.maturity.time))]


class _Sightings(NamedTuple):
    """What some batches show."""

    rows: pl.DataFrame  # the events and the audited rows
    label_times: TimeSketch
    counts: np.ndarray  # of all the rows, the blocked, those of them unlogged, and the audited


def observe(
    table: Table,
    roles: Roles,
    classes: Classes,
    maturity: Maturity | None,
    runner: Runner,
    seed: int = 0,
) -> Observation:
    """Check the columns about the labels, estimate the delays, and count the blocked rows.

    With label times, ``maturity`` gives the range of the table's times.
    """
    if not roles.labels.columns:
        return Observation(maturity)
    columns = [roles.target, *roles.labels.columns, *([maturity.time] if maturity else [])]
    collector = Collector(partial(_sightings, roles, classes, maturity), _merged, columns)
    seen = collect(batches_of(table, runner, strict=False), collector)
    if maturity and roles.labels.time:
        maturity = _with_delays(table, roles, maturity, seen)
    rows, blocked, unlogged, audited = seen.counts.tolist()
    if not blocked:
        return Observation(maturity)
    judged = seen.rows.filter(pl.col("logged").is_not_nan())
    judged = judged.filter(maturity.counts(judged["time"].to_numpy())) if maturity else judged
    reported = maturity.reported(judged["time"].to_numpy()) if maturity else np.ones(judged.height)
    share = blocked / rows if blocked > _FEW_BLOCKED * int(seen.rows["event"].sum()) else 0.0
    shift = audit_shift(judged["logged"].to_numpy(), judged["event"].to_numpy(), reported)
    return Observation(maturity, Blocks(blocked, unlogged, audited, share, shift, seed))


def _with_delays(table: Table, roles: Roles, maturity: Maturity, seen: _Sightings) -> Maturity:
    """Estimate the delays. A table that is short, or has few events, takes those of training."""
    assert roles.labels.time is not None
    latest = TimeRange.of(seen.label_times, roles.labels.time).last
    maturity = replace(maturity, known_until=max(maturity.known_until, latest))
    times, arrivals = (seen.rows[name].to_numpy() for name in ("time", "arrival"))
    usable = maturity.extent.holds(times) & (arrivals <= maturity.today)
    times, arrivals, remembered = times[usable], arrivals[usable], roles.delays
    own = DelayCurve.lynden_bell(arrivals - times, maturity.today - times) if len(times) else None
    if own and remembered:
        is_longer = own.horizon >= min(remembered.horizon, remembered.ages[-1])
        own = own if is_longer and own.events >= _MIN_EVENTS else None
    if (delays := own or remembered) is None:
        raise DataError(
            f'{table.name}, column "{roles.labels.time.name}": no event has been reported. Give '
            "rows that are old enough for some to have been."
        )
    return maturity.with_delays(delays)


def _sightings(
    roles: Roles, classes: Classes, maturity: Maturity | None, batch: Batch
) -> _Sightings:
    cells = LabelCells(batch, roles.target, roles.labels, maturity.time if maturity else None)
    none = np.full(batch.rows, np.nan)
    event = cells.events(classes).fill_null(False).to_numpy()
    audited, label_time = cells.audited & cells.is_labelled, roles.labels.time
    rows = {
        "event": event,
        "time": times_of(batch, maturity.time) if maturity else none,
        "arrival": cells.arrivals(event) if label_time else none,
        "logged": np.where(audited, cells.logged, np.nan),
    }
    label_times = cells.known_from[~cells.blocked] if label_time else none
    counted = cells.blocked, cells.blocked & np.isnan(cells.logged), audited
    return _Sightings(
        pl.DataFrame(rows).filter(event | audited),
        TimeSketch.of(label_times),
        np.array([batch.rows, *map(np.count_nonzero, counted)]),
    )


def _merged(parts: Sequence[_Sightings]) -> _Sightings:
    rows, label_times, counts = zip(*parts, strict=True)
    return _Sightings(pl.concat(rows), reduce(or_, label_times), np.sum(counts, axis=0))
