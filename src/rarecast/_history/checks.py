"""The findings on a history that would make the probabilities wrong."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.finding import Finding
from rarecast._core.refusals import refusal
from rarecast._core.time_range import TimeRange
from rarecast._history.coverage import Coverage
from rarecast._history.extension import ANY_TIME, TimeLimits
from rarecast._history.rows import TIME, key_of
from rarecast._history.shortfalls import Shortfall, plainly_covers, shortfalls
from rarecast._history.spec import HistorySpec
from rarecast._tables.names import listed

SHORT = "history-short"
_FEW_CELLS = 0.01
_MANY_ROWS = 20


def judge_history(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame | None
) -> tuple[TimeLimits, list[Finding]]:
    """Return the times at which the data can be scored, and any refusals of its history.

    A few stray times, such as 1970 or 2052, are no fault of the history. Unless it covers them,
    they are outside the limits.
    """
    if not spec.features:
        return ANY_TIME, []
    span = TimeRange.of(data[TIME].to_numpy(), spec.time)
    usual = data.filter(pl.col(TIME).is_between(span.first, span.last)) if span.strays else data
    own = Coverage.of(spec, usual)
    past = own if history is None else Coverage.of(spec, history)

    def limit(stray: float, last_usual: float, none: float) -> float:
        return none if stray == last_usual or plainly_covers(spec, past, stray) else last_usual

    limits = limit(span.earliest, span.first, -np.inf), limit(span.latest, span.last, np.inf)
    found, lost = shortfalls(spec, past, own), []
    if history is not None:
        found = chain(found, _emptied_columns(spec, usual, history, own.rows.all))
        lost = lost_entity_findings(spec, data, history)
    return limits, [*lost, *short_findings(found)]


def _emptied_columns(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame, times: Floats
) -> Iterator[Shortfall]:
    """Find the columns that the recent history mostly lacks, and the rows to score have."""
    if len(times) < _MANY_ROWS:
        return
    is_recent = history[TIME].is_between(times[0] - spec.min_past, times[0], closed="left")
    emptied = [
        column.name
        for column in spec.sources
        if (history[key_of(column)].is_null() & is_recent).sum()
        >= max(_MANY_ROWS, is_recent.sum() / 2, spec.min_rows / 2)
        and data[key_of(column)].null_count() < _FEW_CELLS * data.height
    ]
    if emptied:
        cause = f"is empty in {listed(emptied)} in most recent rows, unlike the rows to score"
        yield Shortfall(cause, times)


def lost_entity_findings(
    spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame
) -> list[Finding]:
    """Refuse rows that mostly lack an entity which their history nearly always has."""
    lost = [
        entity.name
        for entity in spec.entities
        if data[key_of(entity)].null_count() >= max(_MANY_ROWS, data.height / 2)
        and history[key_of(entity)].null_count() < _FEW_CELLS * history.height
    ]
    message = (
        f"Most of the rows to score are empty in {listed(lost)}, unlike their history. They would "
        "be scored as having no past. Mend the source of those values."
    )
    return [refusal("newly-missing", message)] if lost else []


def unreadable_findings(
    spec: HistorySpec, times: pl.Series, unreadable: Mapping[str, int]
) -> list[Finding]:
    """Count the history's rows that have no time, or a cell that a feature needs and cannot read.

    A few are skipped, as missing cells are in training. More would make the probabilities wrong.
    """
    counts = {spec.time.name: times.null_count()}
    counts |= {column.name: unreadable.get(column.name, 0) for column in spec.sources}
    if not spec.features or not any(counts.values()):
        return []
    cells = ", ".join(f'"{name}" in {count:,}' for name, count in counts.items() if count)
    cause = f"Of the history's {len(times):,} rows, some have no value that can be read: {cells}."
    remedy = "Fix the cells, or say how they are written with decimal, thousands or date_order."
    if max(counts.values()) > _FEW_CELLS * len(times):
        return [refusal(SHORT, f"{cause} That makes the probabilities wrong. {remedy}")]
    return [Finding("unreadable-value", "warning", f"{cause} The features skip those. {remedy}")]


def short_findings(found: Iterable[Shortfall]) -> list[Finding]:
    """Refuse a history for the first of its shortfalls. Any others often follow from that one."""
    if (shortfall := next(iter(found), None)) is None:
        return []
    message = (
        f"The history {shortfall.cause}. That makes the probabilities wrong. Give all the recent "
        "rows as history (--history), written as in training, with every label that is known."
    )
    return [refusal(SHORT, message)]
