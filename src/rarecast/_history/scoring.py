"""History at scoring: reading it, and joining it to the rows to score."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.runner import Progress, Runner
from rarecast._findings.refusals import enforce
from rarecast._history import checks
from rarecast._history.copies import counted_once, joined, may_overlap
from rarecast._history.extension import TimeLimits, extended, feature_values, with_outputs
from rarecast._history.rows import COUNTS, TIME, RowReader, key_of
from rarecast._history.spec import HistorySpec
from rarecast._roles.times import time_range
from rarecast._tables.table import Table

# The rows, the size of each part of the data, the times at which the data can be scored, and the
# findings.
_Rows = tuple[pl.DataFrame, list[int], TimeLimits, list[Finding]]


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
    progress("Reading the history", 0, 0)
    labels = labels_in(table, spec, target)
    reader = RowReader(spec.time, spec.sources, labels, classes, spec.codes, spec.labels)
    if history is None:
        rows, part_rows, limits, findings = _alone(spec, reader, table, runner)
    else:
        shared = [
            column for column in inputs if history.has(column.name) and table.has(column.name)
        ]
        reader, labels = replace(reader, identity=shared), labels_in(history, spec, target)
        rows, part_rows, limits, findings = _with_history(
            spec, reader, labels, table, history, runner
        )
    findings = enforce(findings, table.allow)
    values = feature_values(spec, rows, runner, progress)
    return extended(table, spec, values, part_rows, limits), findings


def _alone(spec: HistorySpec, reader: RowReader, table: Table, runner: Runner) -> _Rows:
    data, part_rows, _ = reader.read(table, runner)
    limits, refusals = checks.judge_history(spec, data, None)
    return counted_once(spec, with_outputs(data)), part_rows, limits, refusals


def _with_history(
    spec: HistorySpec,
    reader: RowReader,
    labels: Column | None,
    table: Table,
    history: Table,
    runner: Runner,
) -> _Rows:
    with naming_the_history():
        check_columns(history, spec, labels)
        past = time_range(history, spec.time, runner)
    span = time_range(table, spec.time, runner)
    findings = list(history.findings)
    may_share_rows = may_overlap(past.latest, span.earliest, spec.time)
    reader = reader if may_share_rows else replace(reader, identity=())
    data, part_rows, _ = reader.read(table, runner)
    with naming_the_history():
        earlier, _, unreadable = replace(reader, target=labels).read(history, runner)
    earlier = counted_once(spec, earlier)
    limits, refusals = checks.judge_history(spec, data, earlier.filter(COUNTS))
    findings += [*checks.unreadable_findings(spec, earlier[TIME], unreadable), *refusals]
    shared_entities = (
        pl.col(k).is_in(data[k].unique().implode()) for k in map(key_of, spec.entities)
    )
    can_matter = pl.any_horizontal(False, *shared_entities) & (pl.col(TIME) <= span.latest)
    earlier, data = earlier.filter(can_matter), counted_once(spec, with_outputs(data))
    if may_share_rows:
        return joined(earlier, data, spec), part_rows, limits, findings
    return pl.concat([earlier, data], how="diagonal"), part_rows, limits, findings


@contextmanager
def naming_the_history() -> Iterator[None]:
    """Say which table an error is about, as a frame has no name of its own."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In the history: {error}", code=error.code) from None


def labels_in(table: Table, spec: HistorySpec, target: str | None) -> Column | None:
    """Return the table's column of labels, if it has one and a feature uses it."""
    names = [name for name in (target, spec.target.name) if name and table.has(name)]
    is_dated = spec.labels.time is None or table.has(spec.labels.time.name)
    if not (names and spec.uses_labels and is_dated):
        return None
    return structs.replace(spec.target, name=names[0])


def check_columns(history: Table, spec: HistorySpec, labels: Column | None) -> None:
    """Refuse a history that lacks a column that the features need."""
    columns = [spec.time, *spec.sources]
    if spec.uses_labels:
        columns += filter(None, [labels or spec.target, spec.labels.time])
    try:
        history.find_all([column.name for column in columns])
    except DataError as error:
        needed = ", ".join(f'"{column.name}"' for column in columns)
        unknown = ", with the label empty where it is not known yet" if spec.uses_labels else ""
        raise DataError(f"{error} It needs {needed}{unknown}.") from None
