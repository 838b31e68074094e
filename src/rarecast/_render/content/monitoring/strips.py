"""A monitoring page's timeline: a strip for each check and column, with a cell for each period."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from rarecast._assessment.monitored import FAULTS_OF
from rarecast._evaluation.results import DetectedChange
from rarecast._render.content.monitoring.periods import MonitoredPeriods

State = Literal["steady", "changed", "unknown"]

_OF_LABELS = {
    "ranking": "Telling events from the rest",
    "calibration": "True probabilities",
    "promise": "The promised floor",
}
_MAX_SEPARATE = 62  # periods; beyond that, neighbouring cells of one state are joined
_MAX_WITH_TEXT = 20
_MAX_COLUMNS = 15
_MAX_LABELS = 12


@dataclass(frozen=True)
class StripCell:
    """One or more periods of a strip."""

    state: State
    periods: int
    title: str
    text: str = ""


@dataclass(frozen=True)
class Strip:
    """One check or column through the periods."""

    cells: list[StripCell]
    when: str  # the periods in which it had changed, in words; empty if there are none


def of_checks(periods: MonitoredPeriods) -> dict[str, Strip]:
    """Return a strip for each question that the report opens with."""
    filled = {i for i in periods.indices if periods.periods[i].rows}
    fed = {*(filled if periods.monitoring.drift else ()), *periods.changed("rows")}
    drifts = [change for change in periods.changes("column", "scores") if change.remedy == "watch"]
    strips = {
        "The feed": _strip(periods, fed, periods.changes("feed", "rows")),
        "The mix of cases": _strip(periods, filled, drifts),
        "The number of alerts": _strip(periods, filled, periods.changes("alerts", "no alerts")),
    }
    for name, title in _OF_LABELS.items():
        if name in periods.checks:
            kinds = FAULTS_OF[name]
            strips[title] = _strip(periods, periods.judged(kinds[0]), periods.changes(*kinds))
    return strips


def of_columns(periods: MonitoredPeriods) -> dict[str, Strip]:
    """Return a strip for each of the first columns, with its PSI where there is room."""
    return {
        drift.column: _strip(
            periods,
            {i for i, psi in enumerate(drift.psi) if psi is not None},
            [c for c in periods.changes("feed", "column") if c.column == drift.column],
            ["" if psi is None else f"{psi:.2f}" for psi in drift.psi],
        )
        for drift in periods.monitoring.drift[:_MAX_COLUMNS]
    }


def axis(periods: MonitoredPeriods) -> list[tuple[str, int]]:
    """Return the names of evenly spaced periods, each with the number of periods until the next."""
    count = len(periods.indices)
    step = math.ceil(count / _MAX_LABELS)
    return [(periods.names[index], min(step, count - index)) for index in range(0, count, step)]


def _strip(
    periods: MonitoredPeriods,
    tested: Collection[int],
    changes: Sequence[DetectedChange],
    texts: list[str] | None = None,
) -> Strip:
    changed = {index for change in changes for index in range(change.first, change.last + 1)}

    def state(index: int) -> State:
        return "unknown" if index not in tested else "changed" if index in changed else "steady"

    count, cells = len(periods.indices), []
    for _, group in groupby(periods.indices, state if count > _MAX_SEPARATE else None):
        first, *rest = group
        title = f"{'from ' if rest else ''}{periods.start(first)}: {state(first)}"
        text = texts[first] if texts and count <= _MAX_WITH_TEXT else ""
        cells.append(StripCell(state(first), 1 + len(rest), title, text))
    return Strip(cells, periods.when(*changes) if changes else "")
