"""History at scoring: checking it, joining it to the rows to score, and saying if it is short."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.duration import length_in_words, time_in_words
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.label import Classes
from rarecast._core.runner import Progress, Runner
from rarecast._core.text import plural
from rarecast._history.extension import extended, feature_values, with_outputs
from rarecast._history.rows import COUNTS, EVENT, TIME, RowReader, joined, key_of
from rarecast._history.spec import HistorySpec
from rarecast._tables.roles import TimeRange, time_range
from rarecast._tables.table import Table


def extend_for_scoring(
    spec: HistorySpec,
    inputs: Sequence[Column],
    classes: Classes,
    table: Table,
    history: Table | None,
    runner: Runner,
    progress: Progress,
    target: str | None = None,
) -> tuple[Table, list[Finding]]:
    """Add the features to a table. A history of None means that the table is all there is.

    ``inputs`` are the columns that the model reads, and ``target`` is another name for its labels.
    """
    require_polars_threads("Computing history")
    progress("Reading the history", 0, 0)
    span = time_range(table, spec.time, runner, "the rows to score" if history else None)
    reader = RowReader(spec.time, spec.sources, _labels_in(table, spec, target), classes)
    if history is None:
        parts, past = reader.read(table, runner), span
        rows = data = with_outputs(pl.concat(parts))
    else:
        labels = _labels_in(history, spec, target)
        _check_columns(history, [spec.time, *spec.sources], spec, labels)
        past = time_range(history, spec.time, runner, "the history")
        span = replace(span | past, first=span.first, last=span.last)
        shared = [
            column for column in inputs if history.has(column.name) and table.has(column.name)
        ]
        reader = replace(reader, identity=shared if past.last >= span.first else ())
        parts = reader.read(table, runner)
        data = with_outputs(pl.concat(parts))
        earlier = pl.concat(replace(reader, target=labels).read(history, runner))
        rows = _with_relevant(earlier, data, spec, span, overlap=bool(reader.identity))
    findings = [*_zone_findings(spec, span), *_missing_findings(spec, data, "the rows to score")]
    if history is not None:
        findings += [*history.findings, *_missing_findings(spec, earlier, "the history")]
    findings += _short_findings(spec, data, data if history is None else earlier, span, past)
    values = feature_values(spec, rows, runner, progress)
    return extended(table, spec, values, [part.height for part in parts]), findings


def _labels_in(table: Table, spec: HistorySpec, target: str | None) -> Column | None:
    names = [name for name in (target, spec.target.name) if name and table.has(name)]
    return structs.replace(spec.target, name=names[0]) if names and spec.uses_labels else None


def _check_columns(
    history: Table, columns: Sequence[Column], spec: HistorySpec, labels: Column | None
) -> None:
    names = [column.name for column in columns] + [(labels or spec.target).name] * spec.uses_labels
    for name in names:
        try:
            history.find(name)
        except DataError as error:
            needed = ", ".join(f'"{each}"' for each in names)
            unknown = ", with the label empty where it is not known yet" * spec.uses_labels
            raise DataError(f"history: {error} It needs {needed}{unknown}.") from None


def _with_relevant(
    earlier: pl.DataFrame, data: pl.DataFrame, spec: HistorySpec, span: TimeRange, overlap: bool
) -> pl.DataFrame:
    """Add the rows of history that can affect a row of the data."""
    keys = map(key_of, spec.entities)
    is_shared = pl.any_horizontal(
        False, *(pl.col(k).is_in(data[k].unique().implode()) for k in keys)
    )
    earlier = earlier.filter(is_shared & (pl.col(TIME) <= span.last))
    earlier = earlier.with_columns(pl.lit(True).alias(COUNTS))
    if overlap:
        return joined(earlier, data, spec.entities)
    return pl.concat([earlier, data], how="diagonal")


def _zone_findings(spec: HistorySpec, span: TimeRange) -> list[Finding]:
    if None in (spec.zoned, span.is_zoned) or spec.zoned == span.is_zoned:
        return []
    then, now = ("a zone", "none") if spec.zoned else ("no zone", "one")
    message = (
        f'"{spec.time.name}" had {then} in training, and has {now} here. A time with a zone is '
        "converted to UTC, so the hour and the weekday are right only if those without are in UTC."
    )
    return [Finding("time-zone-changed", "warning", message)]


def _missing_findings(spec: HistorySpec, rows: pl.DataFrame, table: str) -> list[Finding]:
    names = {TIME: spec.time.name} | {key_of(entity): entity.name for entity in spec.entities}
    counts = {name: rows[key].null_count() for key, name in names.items()}
    listed = ", ".join(f'"{name}" in {plural(n, "row")}' for name, n in counts.items() if n)
    if not listed or not spec.features:
        return []
    message = (
        f"Missing or unreadable in {table}: {listed}. A row with no time, or no entity, has no "
        "history of it, and is not history for later rows."
    )
    # Rows with no entity, such as guests, are ordinary. Rows with no time are not.
    return [Finding("history-unknown", "warning" if counts[spec.time.name] else "info", message)]


def _short_findings(
    spec: HistorySpec, data: pl.DataFrame, earlier: pl.DataFrame, span: TimeRange, past: TimeRange
) -> list[Finding]:
    if not spec.features or span.first > span.last:
        return []
    reach, pause = span.first - past.first, span.first - past.last
    needed, start = length_in_words(spec.min_past, spec.time), time_in_words(span.first, spec.time)
    # A long table that is its own history lacks a past only at its start, as it did in training.
    is_mostly_covered = reach == 0 and (data[TIME] >= span.first + spec.min_past).mean() >= 0.5  # type: ignore[operator]
    if reach < spec.min_past and not is_mostly_covered:
        has = (
            f"reaches back only {length_in_words(reach, spec.time)}" if reach > 0 else "has nothing"
        )
        cause = f"{has} before the first row to score ({start}), and the model needs {needed}"
    elif pause > spec.max_pause:
        cause = f"ends {length_in_words(pause, spec.time)} before the first row to score ({start})"
    elif spec.uses_labels and not earlier[EVENT].count():
        cause = f'has no labels in "{spec.target.name}", and the model uses earlier labels'
    else:
        return []
    message = (
        f"The history {cause}. Entities will look newer or quieter than they are, which makes the "
        "probabilities wrong. Give all the recent rows, with their labels, as history (--history)."
    )
    return [Finding("history-short", "warning", message)]
