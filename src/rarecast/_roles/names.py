"""Settling how the names in a table's columns of entities, groups and periods are matched."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.names.naming import Naming
from rarecast._core.runner import Runner
from rarecast._findings.columns import NAMES_AMBIGUOUS, NAMES_ROUNDED
from rarecast._findings.refusals import enforce
from rarecast._scan import Collector, batches_of, collect
from rarecast._tables.names import listed, quoted
from rarecast._tables.table import Batch, Table

_MAX_NAMES = 500_000  # the most names of one column that are held in memory
_ROUNDED = r"^[1-9][.,][0-9]{1,8}E\+(1[1-9]|2[0-9])$"  # a long number as a spreadsheet shows it


Names = dict[str, pl.Series]  # the distinct names of each column


def settle_names(
    table: Table, columns: Sequence[Column], runner: Runner, groups: Sequence[Column] = ()
) -> tuple[list[Column], list[Finding]]:
    """Read the columns' names, and return the result of `settled_names`."""
    collector = distinct_names(table, [*columns, *groups])
    names = collect(batches_of(table, runner), collector) if collector else None
    return settled_names(table, columns, groups, names)


def distinct_names(table: Table, columns: Sequence[Column]) -> Collector[Batch, Names] | None:
    """Return the collector of some columns' names; None if they are all stored as numbers."""
    texts = [column for column in columns if not _holds_numbers(table, column)]
    return Collector(partial(_of_batch, texts), _merged, texts, takes_empty=True) if texts else None


def settled_names(
    table: Table, columns: Sequence[Column], groups: Sequence[Column], names: Names | None
) -> tuple[list[Column], list[Finding]]:
    """Return the columns with what their names show, and the refusals that were overruled.

    Doubtful names in ``groups`` are not refused: two groups that are taken for one merely stay on
    the same side of a split.
    """
    none = pl.Series(dtype=pl.String)
    namings = [Naming.of(c, (names or {}).get(c.name, none)) for c in (*columns, *groups)]
    refusals = [_ambiguous(table, naming) for naming in namings[: len(columns)] if naming.doubtful]
    for column in columns:
        cells = (names or {}).get(column.name, none)
        if len(rounded := cells.filter(cells.str.contains(_ROUNDED))):
            place = {"table": table.name, "column": quoted(column.name)}
            refusals.append(NAMES_ROUNDED(**place, name=quoted(rounded.sort()[0])))
    return [naming.column for naming in namings], enforce(refusals, table.allow)


def _holds_numbers(table: Table, column: Column) -> bool:
    sources = (part.source for part in table.parts)
    dtypes = (source.dtypes.get(source.names.find(column.name)) for source in sources)
    return all(dtype is not None and dtype.is_numeric() for dtype in dtypes)


def _of_batch(columns: Sequence[Column], batch: Batch) -> Names:
    return {column.name: _union([batch.frame[column.name].alias("")]) for column in columns}


def _merged(parts: Sequence[Names]) -> Names:
    return {name: _union([part[name] for part in parts]) for name in parts[0]}


def _union(parts: Sequence[pl.Series]) -> pl.Series:
    """Return the distinct names. If there are too many, keep the first, with twins adjacent."""
    names = pl.concat(parts).unique()
    if len(names) <= _MAX_NAMES:
        return names
    order = pl.first().str.to_lowercase().str.strip_chars_start("0"), pl.first()
    return names.to_frame().bottom_k(_MAX_NAMES, by=order).to_series().alias("")


def _ambiguous(table: Table, naming: Naming) -> Finding:
    twins = naming.doubtful
    difference = "leading zeros" if twins[0].isdigit() else "letter case"
    return NAMES_AMBIGUOUS(
        table=table.name,
        column=quoted(naming.column.name),
        names=listed(twins[:3]),
        difference=difference,
    )
