"""Inspect: what was decided about each column of a table, and what the column then holds."""

from collections.abc import Sequence

import polars as pl

from rarecast._core.column import STRING_KINDS
from rarecast._core.errors import DataError
from rarecast._core.runner import Threads
from rarecast._findings.refusals import Allowed, reinstated
from rarecast._render.overview import EXAMPLES, ColumnSummary, Overview
from rarecast._roles.calendar_numbers import with_calendar_numbers
from rarecast._tables.table import Table


def overview(table: Table, allowed: Allowed) -> Overview:
    """Read every row of a table whose refusals are overruled; list any not ``allowed``."""
    result = Overview(table, findings=list(table.findings))
    # A fault of the whole file, or of the options, ends here rather than once for each column.
    stated = table.stated_kinds()
    result.rows = sum(
        b.rows for part in table.parts for b in part.batches([], raw=table.columns[:1])
    )
    _infer(result, table.columns)
    columns = [contents.column for contents in result.contents.values()]
    if result.rows:
        columns = with_calendar_numbers(table, columns, None, stated, Threads())
    result.contents = {column.name: ColumnSummary(column) for column in columns}
    for part in table.parts if columns else ():
        for batch in part.batches(columns):
            result.findings += batch.findings
            for cells in batch.frame:
                _add_cells(result.contents[cells.name], cells)
    result.findings = reinstated(dict.fromkeys(result.findings), allowed)
    return result


def _infer(result: Overview, names: Sequence[str]) -> None:
    """Infer the columns' kinds, bisecting on an error so that it cannot hide the other columns."""
    try:
        columns, findings = result.table.infer(names)
    except DataError as error:
        if len(names) == 1:
            result.problems |= dict.fromkeys(names, str(error))
        else:
            _infer(result, names[: len(names) // 2])
            _infer(result, names[len(names) // 2 :])
        return
    result.contents |= {column.name: ColumnSummary(column) for column in columns}
    result.findings += findings


def _add_cells(summary: ColumnSummary, cells: pl.Series) -> None:
    summary.missing += cells.null_count()
    if summary.column.kind not in STRING_KINDS:
        ends = [end for end in (*summary.values, cells.min(), cells.max()) if end is not None]
        summary.values = [min(ends), max(ends)] if ends else []
    elif len(summary.values) <= EXAMPLES:  # one more shows that there are others
        first = cells.drop_nulls().unique(maintain_order=True).head(EXAMPLES + 1)
        summary.values = list(dict.fromkeys([*summary.values, *first]))
