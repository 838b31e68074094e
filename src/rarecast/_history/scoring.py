"""History at scoring: reading it, and joining it to the rows to score."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate

import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.label import Classes
from rarecast._core.runner import Progress, Runner, run_one
from rarecast._core.time.span import TimeRange
from rarecast._findings.refusals import enforce
from rarecast._history import checks
from rarecast._history.copies import counted_once, joined, may_overlap
from rarecast._history.extension import ANY_TIME, FeatureColumns, TimeLimits, extended
from rarecast._history.related.scoring import related_features
from rarecast._history.rows import COUNTS, IDENTITY, TIME, HeldRows, RowReader, key_of
from rarecast._history.spec import HistorySpec
from rarecast._roles.times import time_range
from rarecast._tables.table import Table

# The rows that count as history, and the rows to score by part. Then what the client needs: the
# number of the former, the times at which the data can be scored, and the findings.
_Settled = tuple[pl.DataFrame, list[pl.DataFrame], tuple[int, TimeLimits, list[Finding]]]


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
    features, (first, last), findings = [], ANY_TIME, []
    if spec.features:
        wanted, past, (first, last), found = _own_rows(
            spec, inputs, classes, table, history, runner, target
        )
        findings += enforce(found, table.allow)
        progress("Computing history", 0, 0)
        features += [FeatureColumns.of(group, wanted, past, runner) for group in spec.groups]
        del wanted, past  # the related tables need their memory
    span = time_range(table, spec.time, runner) if spec.kept_tables else TimeRange()
    for related in spec.kept_tables:
        progress(f"Reading {related.name}", 0, 0)
        columns, limits, found = related_features(spec, related, table, span, runner)
        findings += enforce(found, table.allow)
        features.append(columns)
        first, last = max(first, limits[0]), min(last, limits[1])
    return extended(table, features, (first, last)), findings


def _own_rows(
    spec: HistorySpec,
    inputs: Sequence[Column],
    classes: Classes,
    table: Table,
    history: Table | None,
    runner: Runner,
    target: str | None,
) -> tuple[HeldRows, HeldRows, TimeLimits, list[Finding]]:
    """Return the rows to score and the rows that are their history, with limits and findings."""
    labels = labels_in(table, spec, target)
    reader = RowReader(
        spec.time,
        spec.sources,
        labels,
        classes,
        spec.codes,
        spec.labels,
        optional=spec.of_earlier_rows,
    )
    earlier, unreadable = None, Counter[str]()
    if history is not None:
        labels = labels_in(history, spec, target)
        with naming_the_history():
            check_columns(history, spec, labels)
            past = time_range(history, spec.time, runner)
        if may_overlap(past.latest, time_range(table, spec.time, runner).earliest, spec.time):
            shared = [c for c in inputs if history.has(c.name) and table.has(c.name)]
            reader = replace(reader, identity=shared)
        with naming_the_history():
            earlier, unreadable = replace(reader, target=labels).read(history, runner)
    data, _ = reader.read(table, runner)
    settled = run_one(runner, _settled, spec, data, earlier, unreadable)
    rows, limits, findings = settled[2].value
    by_part = settled[1]
    wanted = HeldRows([by_part[part] for part in range(len(data.sizes))], data.sizes)
    findings = [*(history.findings if history else ()), *findings]
    return wanted, HeldRows([settled[0]], [rows]), limits, findings


def _settled(
    spec: HistorySpec, held: HeldRows, history: HeldRows | None, unreadable: Counter[str]
) -> _Settled:
    """Judge the history, and make each row count once. Both need the rows of every entity."""
    data = held.whole()
    if history is None:
        limits, findings = checks.judge_history(spec, data, None)
        both = counted_once(spec, data)
    else:
        earlier = counted_once(spec, history.whole())
        limits, refusals = checks.judge_history(spec, data, earlier.filter(COUNTS))
        findings = [*checks.unreadable_findings(spec, earlier[TIME], unreadable), *refusals]
        shared = (pl.col(k).is_in(data[k].unique().implode()) for k in map(key_of, spec.entities))
        can_matter = pl.any_horizontal(shared) & (pl.col(TIME) <= pl.lit(data[TIME].max()))
        tables = earlier.filter(can_matter), counted_once(spec, data)
        both = joined(*tables, spec) if IDENTITY in data else pl.concat(tables, how="diagonal")
    starts = accumulate(held.sizes, initial=both.height - data.height)
    by_part = [both.slice(start, size) for start, size in zip(starts, held.sizes, strict=False)]
    past = both.filter(COUNTS)
    return past, by_part, (past.height, limits, findings)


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
