"""One pass that finds how a table's labels came to be known: how late, and for which rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.runner import Runner
from rarecast._core.time.delays import DelayCurve, age_of_change
from rarecast._core.time.duration import length_in_words, time_in_words
from rarecast._core.time.span import TimeSketch
from rarecast._findings.labels import (
    DELAYS_CHANGED,
    DELAYS_CHANGED_WITHIN,
    DELAYS_UNFINISHED,
    REPORTS_AHEAD,
)
from rarecast._findings.refusals import enforce
from rarecast._roles.columns import times_of
from rarecast._roles.labels import LabelCells
from rarecast._rows.blocks import MIN_AUDITED, Blocks, audit_shift, audit_stretches
from rarecast._rows.maturity import NO_BATCHES, Maturity, ReportBatches
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.table import Batch, Table

_FEW_BLOCKED = 0.02  # for each event
# Reports have stopped at a pause of this many times the mean gap among the recent ones, if no more
# than a few follow it.
_LONG_PAUSE, _RECENT, _FEW_REPORTS = 8, 30, 5
_MIN_FLOW = 10  # with no more reports than this, no pause is long
_MIN_EVENTS = 100  # for a new table's own delays to replace those that a model remembers
# After a change of speed, this share of the earlier events must have been reported; and of the
# later ones, within this part of their horizon, as few of them are old enough to show long delays.
_NEARLY_ALL, _WELL_WITHIN = 0.95, 2 / 3
_NEARLY_OVER = 0.03  # of a batch's pause: rows that end so near to the batch show that it is whole
_BATCH_WAITS = 6  # three pauses, over which the waits for a batch even out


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
    maturity = _with_today(maturity, times, arrivals, seen.label_times.times)
    maturity = _before_open_stamp(table, roles.labels.time, maturity, times, arrivals)
    usable = maturity.extent.holds(times) & (arrivals <= maturity.today)
    times, arrivals = _since_change(
        table, roles.labels.time, maturity, times[usable], arrivals[usable]
    )
    remembered = roles.delays
    own = DelayCurve.lynden_bell(arrivals - times, maturity.today - times) if len(times) else None
    if own and remembered:
        is_longer = own.horizon >= min(remembered.horizon, remembered.ages[-1])
        if remembered.fits(arrivals - times, maturity.today - times, maturity.batches.wait):
            own = own if is_longer and own.events >= _MIN_EVENTS else None
        elif not (is_longer or own.has_ended):
            changed = DELAYS_CHANGED(table=table.name, column=roles.labels.time.name)
            enforce([changed], table.allow)
            own = None
    if (delays := own or remembered) is None:
        raise DataError(
            f'{table.name}, column "{roles.labels.time.name}": no event has been reported. Give '
            "rows that are old enough for some to have been."
        )
    return maturity.with_delays(delays)


def _since_change(
    table: Table, column: Column, maturity: Maturity, times: Floats, arrivals: Floats
) -> tuple[Floats, Floats]:
    """Keep the events since the last change in the speed of reports: young rows are like those.

    Refuse the table if those events cannot show the new delays, or the earlier ones are still due.
    """
    delays, ages = arrivals - times, maturity.today - times
    if (age := age_of_change(delays, ages, _BATCH_WAITS * maturity.batches.wait)) is None:
        return times, arrivals
    young = ages < age
    recent, earlier = (DelayCurve.lynden_bell(delays[s], ages[s]) for s in (young, ~young))
    are_shown = recent.share(np.array(_WELL_WITHIN * recent.horizon)) >= _NEARLY_ALL
    if are_shown and earlier.share(ages[~young]).mean() >= _NEARLY_ALL:
        return _since_change(table, column, maturity, times[young], arrivals[young])
    start = time_in_words(maturity.today - age, maturity.time)
    enforce([DELAYS_CHANGED_WITHIN(table=table.name, column=column.name, start=start)], table.allow)
    return times, arrivals


def _with_today(
    maturity: Maturity, times: Floats, arrivals: Floats, label_times: Floats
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
    batches = _report_batches(times[in_flow], arrivals[in_flow])
    if batches.times or maturity.today > limit:
        return replace(maturity, reports_until=last + batches.wait, batches=batches)
    return maturity


def _before_open_stamp(
    table: Table, column: Column, maturity: Maturity, times: Floats, arrivals: Floats
) -> Maturity:
    """Leave out the last batch of reports, if its time lies after the rows.

    That may be the end of a month that has not ended, and so have only some of its reports. The
    earlier batches give true delays whether it is or not.
    """
    is_reported = ~np.isnan(arrivals) & maturity.extent.holds(times)
    times, arrivals = times[is_reported], arrivals[is_reported]
    stamps, counts = np.unique(arrivals, return_counts=True)
    if len(shared := np.flatnonzero(counts > _FEW_REPORTS)) < 2:
        return maturity
    previous, stamp = stamps[shared[-2:]].tolist()
    earlier, pause, wait = arrivals < stamp, stamp - previous, maturity.batches.wait
    longest = float((arrivals - times)[earlier].max())
    is_placeholder = pause > 2 * max(longest, 2 * wait)
    is_last = stamp >= maturity.today - 2 * wait
    if is_placeholder or not is_last or stamp - maturity.extent.last <= _NEARLY_OVER * pause:
        return maturity
    if maturity.batches.times:
        return replace(maturity, reports_until=previous + wait, open_stamp=stamp)
    # Among reports that flow steadily, no one today suits both kinds.
    has_stopped = stamp - arrivals[earlier].max() > _LONG_PAUSE * _usual_pause(
        arrivals[earlier], longest
    )
    if has_stopped and counts[shared[-1]] < 2 * counts[shared[:-1]].max():
        words = time_in_words(stamp, maturity.time)
        enforce([REPORTS_AHEAD(table=table.name, column=column.name, stamp=words)], table.allow)
    return maturity


def _report_batches(times: Floats, arrivals: Floats) -> ReportBatches:
    """Find whether the reports pause for far longer than chance, or the rows' times, explain."""
    longest = float((arrivals - times).max())
    pause = _usual_pause(arrivals, longest) - _usual_pause(times, longest)
    if pause <= _LONG_PAUSE * np.ptp(arrivals) / len(arrivals):
        return NO_BATCHES
    return ReportBatches(tuple(np.unique(arrivals).tolist()), pause / 2)


def _end_of_flow(reports: Floats) -> tuple[float, float]:
    """Return the last report of the steady flow, and the time by which another would have come.

    A mistyped date, or a placeholder such as 9999-12-31, would make every row seem old.
    """
    recent = min(_RECENT, len(reports) - 1)
    limits = reports[recent:] + _LONG_PAUSE * (reports[recent:] - reports[:-recent]) / recent
    few = max(_FEW_REPORTS, len(reports) // 100)
    is_last = np.append(reports[recent + 1 :] > limits[:-1], True)[-few - 1 :]
    last = int(is_last.argmax()) - len(is_last)
    return float(reports[last]), float(limits[last])


def _usual_pause(times: Floats, longest: float) -> float:
    """Return the median length of the pause between these times in which a random moment falls."""
    pauses = np.sort(np.diff(np.sort(times))).clip(max=longest)
    elapsed = np.cumsum(pauses)
    return float(pauses[elapsed.searchsorted(elapsed[-1] / 2)])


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
