"""Settling how the names in a table's entity, group and queue columns are matched."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.forks import lacks_polars_threads
from rarecast._core.names.naming import Naming
from rarecast._core.refusals import enforce, refusal
from rarecast._core.runner import Runner, Threads
from rarecast._core.text import text_key
from rarecast._tables.names import listed, quoted
from rarecast._tables.table import Part, Table
from rarecast._thresholds.queue_columns import QueueColumns

_MAX_NAMES = 500_000  # of one column, that are held in memory
_SERIAL = Threads()


def settle_names(
    table: Table, columns: Sequence[Column], runner: Runner, groups: Sequence[Column] = ()
) -> tuple[list[Column], list[Finding]]:
    """Return the columns with what their names show, and the refusals that were overruled.

    Doubt is no fault in ``groups``: two that are taken for one only stay on one side of a split.
    """
    columns = [*columns, *groups]
    texts = [column for column in columns if not _holds_numbers(table, column)]
    names = {column.name: pl.Series(dtype=pl.String) for column in columns}
    for of_part in runner.map(partial(_distinct_names, texts), table.parts) if texts else ():
        names |= {name: _union(names[name], more) for name, more in of_part.items()}
    namings = [Naming.of(column, names[column.name]) for column in columns]
    needed = namings[: len(columns) - len(groups)]
    refusals = [_ambiguous(table, naming) for naming in needed if naming.doubtful]
    return [naming.column for naming in namings], enforce(refusals, table.allow)


def settled_queue(
    queue: QueueColumns, table: Table, known: Sequence[Column], runner: Runner = _SERIAL
) -> QueueColumns:
    """Match a queue's names as the ``known`` columns of training do, or else as the table shows."""
    if (new := unsettled(queue, known)) and not lacks_polars_threads():
        known = [*known, *settle_names(table, new, runner)[0]]
    by_name = {text_key(column.name): column for column in known}

    def settled(column: Column | None) -> Column | None:
        if column is None or not (found := by_name.get(text_key(column.name))):
            return column
        return structs.replace(column, cased=found.cased, zeros=found.zeros)

    return replace(queue, period=settled(queue.period), entity=settled(queue.entity))


def unsettled(queue: QueueColumns, known: Sequence[Column]) -> list[Column]:
    """Return the queue's columns of names that training did not see, as after a retuning."""
    seen = {text_key(column.name) for column in known}
    return [c for c in queue.columns if c.kind == "category" and text_key(c.name) not in seen]


def _holds_numbers(table: Table, column: Column) -> bool:
    sources = (part.source for part in table.parts)
    dtypes = (source.dtypes.get(source.names.find(column.name)) for source in sources)
    return all(dtype is not None and dtype.is_numeric() for dtype in dtypes)


def _distinct_names(columns: Sequence[Column], part: Part) -> dict[str, pl.Series]:
    names = {column.name: pl.Series(dtype=pl.String) for column in columns}
    for batch in part.batches(columns, strict=False):
        names = {name: _union(held, batch.frame[name]) for name, held in names.items()}
    return names


def _union(held: pl.Series, more: pl.Series) -> pl.Series:
    """Return the distinct names. Of too many, keep the first in an order that pairs twins."""
    names = pl.concat([held, more.alias("")]).unique()
    if len(names) <= _MAX_NAMES:
        return names
    order = pl.first().str.to_lowercase().str.strip_chars_start("0"), pl.first()
    return names.to_frame().bottom_k(_MAX_NAMES, by=order).to_series().alias("")


def _ambiguous(table: Table, naming: Naming) -> Finding:
    twins = naming.doubtful
    difference = "leading zeros" if twins[0].isdigit() else "letter case"
    return refusal(
        "names-ambiguous",
        f"{table.name}, column {quoted(naming.column.name)}: {listed(twins[:3])} differ only in "
        f"{difference}, and the column does not show whether they are one name. Taking them as "
        "one would be wrong if they are not. If they are, write them alike; if not, make them "
        "differ in more, such as by a suffix.",
    )
