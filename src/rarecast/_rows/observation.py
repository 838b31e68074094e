"""One pass that finds how a table's labels came to be known: how late, and for which rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Floats
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._core.time.delays import DelayCurve, Reports, age_of_change
from rarecast._core.time.duration import length_in_words, time_in_words
from rarecast._core.time.span import TimeSketch
from rarecast._findings.labels import (
    DELAYS_CHANGED,
    DELAYS_CHANGED_WITHIN,
    DELAYS_UNFINISHED,
)
from rarecast._findings.refusals import enforce
from rarecast._roles.columns import times_of
from rarecast._roles.labels import LabelCells
from rarecast._rows.blocks import MIN_AUDITED, Blocks, audit_shift, audit_stretches
from rarecast._rows.maturity import Maturity
from rarecast._rows.report_batches import LONG_PAUSE, find_batches
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.table import Batch, Table

_FEW_BLOCKED = 0.02  # for each event
# Reports have stopped at a long pause, by the recent ones, if no more than a few follow it.
_RECENT, _FEW_REPORTS = 30, 5
_MIN_FLOW = 10  # with no more reports than this, no pause is long
_MIN_EVENTS = 100  # for a new table's own delays to replace those that a model remembers
# After a change of speed, this share of the earlier events must have been reported; and of the
# later ones, within this part of their horizon, as few of them are old enough to show long delays.
_NEARLY_ALL, _WELL_WITHIN = 0.95, 2 / 3
_NEARLY_OVER = 0.03  # of a batch's pause: rows that end so near to the batch show that it is whole
_MIN_PAUSES = 3  # between batches, on each side of a change of speed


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
    # The counts, and then the weights: of all the rows, the blocked, the unlogged and the audited.
    totals: Floats
    marked: Floats  # the blocked and the audited rows that have a time: see `audit_stretches`


def observe(
    table: Table,
    roles: Roles,
    classes: Classes,
    maturity: Maturity | None,
    runner: Runner,
    seed: int = 0,
    time: Column | None = None,
) -> Observation:
    """Check the columns about the labels, estimate the delays, and count the blocked rows.

    With label times, ``maturity`` gives the range of the table's times. The audited share may
    change along ``time``.
    """
    if not roles.labels.columns:
        return Observation(maturity)
    columns = [roles.target, *roles.labels.columns, *([maturity.time] if maturity else [])]
    columns += [roles.weight] if roles.weight else []
    time = (maturity.time if maturity and time else time) if roles.labels.audited else None
    columns += [time] if time and not maturity else []
    collector = Collector(partial(_sightings, roles, classes, maturity, time), _merged, columns)
    seen = collect(batches_of(table, runner, strict=False), collector)
    if maturity and roles.labels.time:
        maturity = _with_delays(table, roles, maturity, seen)
    blocks = _blocks(roles, maturity, seen, seed)
    if blocks and blocks.audited and len(seen.marked):
        stretches = audit_stretches(seen.marked[seen.marked[:, 0].argsort(kind="stable")])
        blocks = replace(blocks, time=time, stretches=stretches) if stretches[1:] else blocks
    return Observation(maturity, blocks)


def _blocks(roles: Roles, maturity: Maturity | None, seen: _Sightings, seed: int) -> Blocks | None:
    (rows, blocked, unlogged, audited), (_, *weights) = seen.totals.tolist()
    if not blocked:
        return None
    judged = seen.rows.filter(pl.col("logged").is_not_nan(), pl.col("weight") > 0)
    judged = judged.filter(maturity.counts(judged["time"].to_numpy())) if maturity else judged
    logged, event, times, weight = (
        judged[n].to_numpy() for n in ("logged", "event", "time", "weight")
    )
    reported = maturity.reported(times) if maturity else np.ones(len(times))
    is_audited = audited >= MIN_AUDITED
    return Blocks(
        int(blocked),
        int(unlogged),
        int(audited) if is_audited else 0,
        blocked / rows if blocked > _FEW_BLOCKED * int(seen.rows["event"].sum()) else 0.0,
        (weights[0], weights[1], weights[2] * is_audited) if roles.weight else None,
        audit_shift(logged, event, reported, weight),
        seed,
    )


def _with_delays(table: Table, roles: Roles, maturity: Maturity, seen: _Sightings) -> Maturity:
    """Estimate the delays.

    A table that is short, or has few events, takes those of training, unless its reports differ.
    """
    assert roles.labels.time is not None
    times, arrivals = (seen.rows[name].to_numpy() for name in ("time", "arrival"))
    pause = roles.delays.pause if roles.delays else 0.0
    maturity = _with_today(maturity, times, arrivals, seen.label_times.times, pause > 0)
    if not maturity.batches.times and maturity.today - maturity.extent.first < pause:
        maturity = replace(maturity, reports_until=maturity.extent.first)  # no batch has come yet
    usable, batches = maturity.extent.holds(times) & (arrivals <= maturity.today), maturity.batches
    reports = batches.reports(times[usable], arrivals[usable], maturity.today)
    reports = _since_change(table, roles.labels.time, maturity, reports)
    remembered = roles.delays.with_wait() if roles.delays and not batches.times else roles.delays
    own, is_one_batch = None, len(batches.times) == 1
    if len(reports.ages) and not is_one_batch:
        own = structs.replace(
            DelayCurve.lynden_bell(reports), pause=batches.pause, wait=batches.wait
        )
    if own and remembered:
        is_longer = own.horizon >= min(remembered.horizon, remembered.ages[-1])
        if remembered.fits(reports):
            own = own if is_longer and own.events >= _MIN_EVENTS else None
        elif not (is_longer or own.has_ended):
            changed = DELAYS_CHANGED(table=table.name, column=roles.labels.time.name)
            enforce([changed], table.allow)
            own = None
    if (delays := own or remembered) is None:
        place = f'{table.name}, column "{roles.labels.time.name}"'
        if is_one_batch:
            raise DataError(
                f"{place}: the events were reported in one batch, at "
                f"{time_in_words(maturity.today, maturity.time)}, which cannot show how many are "
                "still to come. Wait for another whole batch, or give only rows whose labels are "
                "final, without that column."
            )
        raise DataError(
            f"{place}: no event has been reported. Give rows that are old enough for some to have "
            "been."
        )
    return maturity.with_delays(delays)


def _since_change(table: Table, column: Column, maturity: Maturity, reports: Reports) -> Reports:
    """Keep the events since the last change in the speed of reports: young rows are like those.

    Refuse the table if those events cannot show the new delays, or the earlier ones are still due.
    """
    if (age := age_of_change(reports, _MIN_PAUSES * maturity.batches.pause)) is None:
        return reports
    young = reports.ages < age
    recent, earlier = (DelayCurve.lynden_bell(reports.take(side)) for side in (young, ~young))
    are_shown = recent.share(np.array(_WELL_WITHIN * recent.horizon)) >= _NEARLY_ALL
    if are_shown and earlier.share(reports.ages[~young]).mean() >= _NEARLY_ALL:
        return _since_change(table, column, maturity, reports.take(young))
    start = time_in_words(maturity.today - age, maturity.time)
    enforce([DELAYS_CHANGED_WITHIN(table=table.name, column=column.name, start=start)], table.allow)
    return reports


def _with_today(
    maturity: Maturity, times: Floats, arrivals: Floats, label_times: Floats, expects_batches: bool
) -> Maturity:
    """Set the time to which ages are counted: the last time, unless the reports stop before it."""
    is_reported = ~np.isnan(arrivals) & maturity.extent.holds(times)
    times, arrivals = times[is_reported], arrivals[is_reported]
    if len(arrivals) <= _MIN_FLOW:
        return replace(maturity, known_until=float(arrivals.max(initial=maturity.known_until)))
    last, limit = _end_of_flow(np.sort(arrivals))
    latest = float(label_times[label_times <= limit].max(initial=last))
    maturity = replace(maturity, known_until=max(maturity.known_until, latest))
    in_flow = arrivals <= last
    batches = find_batches(times[in_flow], arrivals[in_flow], expects_batches)
    if not batches.times:
        return replace(maturity, reports_until=last) if maturity.today > limit else maturity
    # A last batch after the rows may have the end of a month that is still running, and so be
    # partial. The earlier batches give true delays whether it is or not.
    is_ahead = batches.times[-1] - maturity.extent.last > _NEARLY_OVER * batches.pause
    if is_ahead and batches.times[-1] >= last and batches.times[1:]:
        batches = replace(batches, times=batches.times[:-1])
    return replace(maturity, reports_until=batches.times[-1], batches=batches)


def _end_of_flow(reports: Floats) -> tuple[float, float]:
    """Return the last report of the steady flow, and the time by which another would have come.

    A mistyped date, or a placeholder such as 9999-12-31, would make every row seem old.
    """
    recent = min(_RECENT, len(reports) - 1)
    limits = reports[recent:] + LONG_PAUSE * (reports[recent:] - reports[:-recent]) / recent
    few = max(_FEW_REPORTS, len(reports) // 100)
    is_last = np.append(reports[recent + 1 :] > limits[:-1], True)[-few - 1 :]
    last = int(is_last.argmax()) - len(is_last)
    return float(reports[last]), float(limits[last])


def _sightings(
    roles: Roles, classes: Classes, maturity: Maturity | None, time: Column | None, batch: Batch
) -> _Sightings:
    cells = LabelCells(batch, roles.target, roles.labels, maturity.time if maturity else None)
    none = np.full(batch.rows, np.nan)
    event = cells.events(classes).fill_null(False).to_numpy()
    audited, label_time = cells.audited & cells.is_labelled, roles.labels.time
    weight = (
        batch.frame[roles.weight.name].fill_null(1).to_numpy()
        if roles.weight
        else np.ones(batch.rows)
    )
    rows = {
        "weight": weight,
        "event": event,
        "time": times_of(batch, maturity.time) if maturity else none,
        "arrival": cells.arrivals(event) if label_time else none,
        "logged": np.where(audited, cells.logged, np.nan),
    }
    label_times = cells.known_from[~cells.blocked] if label_time else none
    counted: tuple[Any, ...] = (
        np.ones(batch.rows),
        cells.blocked,
        cells.blocked & np.isnan(cells.logged),
        audited,
    )
    if maturity and not label_time:  # younger rows are left out, so no audit need stand for them
        is_young = ~maturity.counts(rows["time"]) & ~np.isnan(rows["time"])
        counted = (counted[0], *(marks & ~is_young for marks in counted[1:]))
    times = times_of(batch, time) if time else none
    marked = np.flatnonzero((counted[1] | counted[3]) & ~np.isnan(times))
    return _Sightings(
        pl.DataFrame(rows).filter(event | audited),
        TimeSketch.of(label_times),
        np.array([np.ones(batch.rows), weight]) @ np.column_stack(counted),
        np.column_stack([values[marked] for values in (times, weight, *counted[1:])]),
    )


def _merged(parts: Sequence[_Sightings]) -> _Sightings:
    rows, label_times, totals, marked = zip(*parts, strict=True)
    return _Sightings(
        pl.concat(rows), reduce(or_, label_times), np.sum(totals, axis=0), np.concatenate(marked)
    )
