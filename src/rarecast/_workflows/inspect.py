"""Inspect: what was decided about each column of a table, and what the column then holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rarecast._core.column import STRING_KINDS, Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._render import text
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, ReportTable, Row
from rarecast._render.formats import SCHEMA, plain_data
from rarecast._tables.table import Table

_EXAMPLES, _LONGEST_EXAMPLE = 4, 20


@dataclass
class _ColumnSummary:
    """A column's missing cells, and its extremes or, for a category, its first few values."""

    column: Column
    missing: int = 0
    values: list[Any] = field(default_factory=list)

    def add(self, cells: pl.Series) -> None:
        self.missing += cells.null_count()
        if self.column.kind not in STRING_KINDS:
            ends = [end for end in (*self.values, cells.min(), cells.max()) if end is not None]
            self.values = [min(ends), max(ends)] if ends else []
        elif len(self.values) <= _EXAMPLES:
            first = cells.drop_nulls().unique(maintain_order=True).head(_EXAMPLES + 1)
            self.values = list(dict.fromkeys([*self.values, *first]))

    def describe(self) -> str:
        if self.column.kind not in STRING_KINDS:
            return " to ".join(dict.fromkeys(map(_short, self.values)))
        more = ["..."] if len(self.values) > _EXAMPLES else []
        return ", ".join([*map(_short, self.values[:_EXAMPLES]), *more])


@dataclass
class Overview:
    """A table's columns. Those that cannot be read are in ``problems``, each with its cause."""

    table: Table
    rows: int = 0
    contents: dict[str, _ColumnSummary] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def overview(table: Table) -> Overview:
    """Read every row."""
    found = Overview(table, findings=list(table.findings))
    # A fault of the whole file, or of the options, ends here rather than once for each column.
    table.stated_kinds()
    found.rows = sum(
        b.rows for part in table.parts for b in part.batches([], raw=table.columns[:1])
    )
    _infer(found, table.columns)
    columns = [contents.column for contents in found.contents.values()]
    for part in table.parts if columns else ():
        for batch in part.batches(columns):
            for cells in batch.frame:
                found.contents[cells.name].add(cells)
    found.findings = list(dict.fromkeys(found.findings))
    return found


def _infer(found: Overview, names: Sequence[str]) -> None:
    """Infer the columns' kinds, bisecting on an error so that it cannot hide the other columns."""
    try:
        columns, findings = found.table.infer(names)
    except DataError as error:
        if len(names) == 1:
            found.problems |= dict.fromkeys(names, str(error))
        else:
            _infer(found, names[: len(names) // 2])
            _infer(found, names[len(names) // 2 :])
        return
    found.contents |= {column.name: _ColumnSummary(column) for column in columns}
    found.findings += findings


def overview_text(found: Overview, width: int) -> str:
    """Format the overview for a terminal."""
    table = found.table
    size = f"{plural(found.rows, 'row')}, {plural(len(table.columns), 'column')}"
    details = ReportTable(
        f"{table.name}: {size}", (), [(k.capitalize(), v) for k, v in table.details.items()]
    )
    rows: list[Row] = []
    for name in table.columns:
        if contents := found.contents.get(name):
            rows.append(
                [
                    name,
                    _read_as(contents.column),
                    Figure(f"{contents.missing:,}"),
                    contents.describe(),
                ]
            )
        else:
            rows.append([name, "unreadable", Figure(numbers.UNDEFINED), "see the error"])
    columns = ReportTable("", ["Column", "Read as", "Missing", "Values"], rows)
    notes = text.findings_text((f for f in found.findings if f.level == "info"), width)
    return text.join([text.table_text(details, width), text.table_text(columns, width), notes])


def overview_dict(found: Overview) -> dict[str, Any]:
    """Return the overview as JSON values."""

    def entry(name: str) -> dict[str, Any]:
        contents = found.contents.get(name)
        decided = ("kind", "decimal", "thousands", "date_order")
        return {
            "name": name,
            **{key: contents and getattr(contents.column, key) for key in decided},
            "missing": contents and contents.missing,
            "error": found.problems.get(name),
        }

    return plain_data(
        {
            "schema": SCHEMA,
            "kind": "table",
            "rows": found.rows,
            "details": found.table.details,
            "columns": [entry(name) for name in found.table.columns],
            "findings": found.findings,
        }
    )


def _read_as(column: Column) -> str:
    decimal = column.decimal if column.decimal != "." else None
    marks = [
        f'{use} "{mark}"'
        for use, mark in (("decimal", decimal), ("thousands", column.thousands))
        if mark
    ]
    return ", ".join(filter(None, [column.kind, *marks, column.date_order]))


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    shown = str(value) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")
    return shown if len(shown) <= _LONGEST_EXAMPLE else f"{shown[: _LONGEST_EXAMPLE - 3]}..."
