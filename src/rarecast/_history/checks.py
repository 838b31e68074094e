"""The findings on a history that would make the probabilities wrong."""

from collections.abc import Iterable, Mapping

import polars as pl

from rarecast._core.finding import Finding
from rarecast._core.refusals import refusal
from rarecast._history.shortfalls import Shortfall
from rarecast._history.spec import HistorySpec
from rarecast._roles.columns import TimeRange

SHORT = "history-short"
_FEW_CELLS = 0.01


def zone_findings(spec: HistorySpec, span: TimeRange) -> list[Finding]:
    """Warn where the times have gained or lost a zone since training."""
    if None in (spec.zoned, span.is_zoned) or spec.zoned == span.is_zoned:
        return []
    then, now = ("a zone", "none") if spec.zoned else ("no zone", "one")
    message = (
        f'"{spec.time.name}" had {then} in training, and has {now} here. A time with a zone is '
        "converted to UTC, so the hour and the weekday are right only if those without are in UTC."
    )
    return [Finding("time-zone-changed", "warning", message)]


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
    listed = ", ".join(f'"{name}" in {count:,}' for name, count in counts.items() if count)
    cause = f"Of the history's {len(times):,} rows, some have no value that can be read: {listed}."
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
