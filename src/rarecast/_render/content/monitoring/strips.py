"""A monitoring page's timeline: a strip for each check and column, with a cell for each period."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from rarecast._evaluation.results import ChangeKind
from rarecast._render.content.monitoring.periods import MonitoredPeriods

State = Literal["steady", "changed", "unknown"]

_MAX_SEPARATE = 62  # periods; beyond that, neighbouring cells of one state are joined
_MAX_WITH_TEXT = 20
_MAX_COLUMNS = 15


@dataclass(frozen=True)
class StripCell:
    """One or more periods of a strip."""

    state: State
    periods: int
    title: str
    text: str = ""


def of_checks(periods: MonitoredPeriods) -> dict[str, list[StripCell]]:
    """Return a strip for each question that the report opens with."""
    monitoring = periods.monitoring
    filled = {i for i in periods.indices if periods.periods[i].rows}

    def strip(check: ChangeKind, *also: ChangeKind) -> list[StripCell]:
        return _strip(periods, periods.judged(check), periods.changed(check, *also))

    strips = {
        "The feed": _strip(
            periods,
            {*(filled if monitoring.drift else ()), *periods.changed("rows")},
            periods.changed("feed", "rows"),
        ),
        "The mix of cases": _strip(periods, filled, periods.changed("column", "alerts", "scores")),
        "Telling events from the rest": strip("ranking"),
        "True probabilities": strip("level", "slope", "ranking"),
    }
    if periods.rule and periods.rule.is_floor:
        strips["The promised floor"] = strip("floor")
    return strips


def of_columns(periods: MonitoredPeriods) -> dict[str, list[StripCell]]:
    """Return a strip for each of the first columns, with its PSI where there is room."""
    return {
        drift.column: _strip(
            periods,
            {i for i, psi in enumerate(drift.psi) if psi is not None},
            {i for i, moved in enumerate(drift.moved) if moved},
            ["" if psi is None else f"{psi:.2f}" for psi in drift.psi],
        )
        for drift in periods.monitoring.drift[:_MAX_COLUMNS]
    }


def axis(periods: MonitoredPeriods) -> list[str]:
    """Return the names of the first and the last period."""
    return list(dict.fromkeys([periods.start(0), periods.start(periods.indices[-1])]))


def _strip(
    periods: MonitoredPeriods,
    tested: Collection[int],
    changed: Collection[int],
    texts: list[str] | None = None,
) -> list[StripCell]:
    def state(index: int) -> State:
        return "unknown" if index not in tested else "changed" if index in changed else "steady"

    count, cells = len(periods.indices), []
    for _, group in groupby(periods.indices, state if count > _MAX_SEPARATE else None):
        first, *rest = group
        title = f"{'from ' if rest else ''}{periods.start(first)}: {state(first)}"
        text = texts[first] if texts and count <= _MAX_WITH_TEXT else ""
        cells.append(StripCell(state(first), 1 + len(rest), title, text))
    return cells
