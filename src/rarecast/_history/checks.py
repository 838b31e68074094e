"""The findings on a history that would make the probabilities wrong."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.duration import Duration, length_in_words, time_in_words
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._history.rows import EVENT, TIME, key_of
from rarecast._history.spec import HistorySpec
from rarecast._roles.columns import TimeRange

_MIN_ENTITIES, _MIN_LABELS = 20, 5  # from which none matching, or all being events, is no accident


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


def missing_findings(spec: HistorySpec, rows: pl.DataFrame, table: str) -> list[Finding]:
    """Count the rows that have no time or no entity."""
    names = {TIME: spec.time.name} | {key_of(entity): entity.name for entity in spec.entities}
    counts = {name: rows[key].null_count() for key, name in names.items()}
    if not spec.features or not (listed := _listed(counts)):
        return []
    message = (
        f"Missing or unreadable in {table}: {listed}. A row with no time, or no entity, has no "
        "history of it, and is not history for later rows."
    )
    # Rows with no entity, such as guests, are ordinary. Rows with no time are not.
    return [Finding("history-unknown", "warning" if counts[spec.time.name] else "info", message)]


def unreadable_findings(spec: HistorySpec, unreadable: Mapping[str, int]) -> list[Finding]:
    """Count the history's cells that a feature needed, and that could not be read."""
    if not (listed := _listed({each.name: unreadable.get(each.name, 0) for each in spec.sources})):
        return []
    message = (
        f"Cells of the history that could not be read as in training count as missing: {listed}. "
        "Fix the cells, or say how they are written with decimal or thousands."
    )
    return [Finding("unreadable-value", "warning", message)]


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f'"{name}" in {plural(n, "row")}' for name, n in counts.items() if n)


@dataclass(frozen=True)
class Coverage:
    """What a history holds, in a form that is quick to check against any rows to score."""

    times: tuple[Floats, ...]  # sorted, for each of its tables
    rows: int
    labels: int
    events: int
    last_labelled: float

    @classmethod
    def of(cls, history: pl.DataFrame) -> "Coverage":
        """Summarise one table."""
        times, labels = history[TIME], history[EVENT]
        labelled = times.filter(labels.is_not_null()).drop_nulls().to_numpy()
        return cls(
            (np.sort(times.drop_nulls().to_numpy()),),
            history.height,
            labels.count(),
            int(labels.sum()),
            float(labelled.max(initial=-np.inf)),
        )

    def __or__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            self.times + other.times,
            self.rows + other.rows,
            self.labels + other.labels,
            self.events + other.events,
            max(self.last_labelled, other.last_labelled),
        )

    @property
    def first(self) -> float:
        """The earliest time."""
        return min((float(each[0]) for each in self.times if len(each)), default=np.inf)

    def last_before(self, time: float) -> float:
        """Return the latest time that is strictly earlier."""
        earlier = (each[: bisect_left(each, time)] for each in self.times)
        return max((float(each[-1]) for each in earlier if len(each)), default=-np.inf)


def short_findings(spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame) -> list[Finding]:
    """Warn where the history lacks rows, entities or labels that the features need."""
    times = data[TIME].drop_nulls().to_numpy()
    if not spec.features or not len(times):
        return []
    coverage = Coverage.of(history)
    cause = (
        lacks_rows(spec, times, coverage)
        or lacks_entities(spec, data, history)
        or lacks_labels(spec, float(times.min()), coverage)
    )
    if not cause:
        return _lapse_findings(spec, times, coverage, data)
    message = (
        f"The history {cause}. That makes the probabilities wrong. Give all the recent rows as "
        "history (--history), written as in training, with every label that is known."
    )
    return [Finding("history-short", "warning", message)]


def _lapse_findings(
    spec: HistorySpec, times: Floats, history: Coverage, data: pl.DataFrame
) -> list[Finding]:
    """Warn where half the rows to score, or more, come long after the labels stop."""
    if not spec.uses_labels:
        return []
    last = max(history.last_labelled, Coverage.of(data).last_labelled)
    due = Duration(spec.label_delay or 0.0).before(times)
    late = int(np.sum(due - last > spec.max_pause))
    if not np.isfinite(last) or 2 * late < len(times):
        return []
    message = (
        f'The labels in "{spec.target.name}" stop at {time_in_words(last, spec.time)}, and '
        f"{late:,} of the {len(times):,} rows to score would use later ones. That makes their "
        "probabilities wrong. Give every label that is known, in these rows or in history "
        "(--history)."
    )
    return [Finding("history-short", "warning", message)]


def lacks_rows(spec: HistorySpec, times: Floats, history: Coverage) -> str | None:
    """Say how the history starts too late or ends too early for rows at these times."""
    first = float(times.min())
    reach, pause = first - history.first, first - history.last_before(first)
    if reach >= spec.min_past and pause <= spec.max_pause:
        return None
    if reach == 0 and np.mean(times >= first + spec.min_past) >= 0.5:
        return None  # a long table lacks a past only at its start, as it did in training
    start = f"the first row to score ({time_in_words(first, spec.time)})"
    if reach < spec.min_past:
        has = (
            f"reaches back only {length_in_words(reach, spec.time)}" if reach > 0 else "has nothing"
        )
        longest = max(feature.window for feature in spec.features)
        return (
            f"{has} before {start}, and the model looks back {length_in_words(longest, spec.time)}"
        )
    return f"has no row in the {length_in_words(pause, spec.time)} before {start}"


def lacks_entities(spec: HistorySpec, data: pl.DataFrame, history: pl.DataFrame) -> str | None:
    """Name an entity column in which the history has none of the values to be scored."""
    for entity in spec.entities:
        wanted = data[key_of(entity)].drop_nulls().unique()
        if (
            len(wanted) >= _MIN_ENTITIES
            and not history[key_of(entity)].is_in(wanted.implode()).any()
        ):
            return (
                f'has none of the {len(wanted):,} values of "{entity.name}" that are to be scored'
            )
    return None


def lacks_labels(spec: HistorySpec, first: float, history: Coverage) -> str | None:
    """Say which labels the history lacks, of those that a row at this time would use."""
    if not spec.uses_labels:
        return None
    column, last = f'"{spec.target.name}"', history.last_labelled
    if not history.labels:
        return f"has no labels in {column}, and the model uses earlier labels"
    if _MIN_LABELS <= history.labels == history.events < history.rows:
        return f"has only events in {column}: an empty label is unknown, and is not a non-event"
    due = Duration(spec.label_delay or 0.0).before(np.array([first]))[0]
    if np.isfinite(last) and due - last > spec.max_pause:
        until, due_until = (time_in_words(each, spec.time) for each in (last, due))
        return f"has no labels in {column} after {until}, though those up to {due_until} are due"
    return None
