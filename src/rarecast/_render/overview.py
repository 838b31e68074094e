"""The overview of a table that ``rarecast inspect`` shows, as text or JSON values."""

from dataclasses import dataclass, field
from typing import Any

from rarecast._core.column import STRING_KINDS, Column
from rarecast._core.finding import Finding
from rarecast._core.text import plural
from rarecast._render import text
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, ReportTable, Row
from rarecast._render.formats import SCHEMA, plain_data
from rarecast._tables.table import Table

EXAMPLES = 4  # of a category's values
_LONGEST_EXAMPLE = 20


@dataclass
class ColumnSummary:
    """A column's missing cells, and its extremes or, for a category, its first few values."""

    column: Column
    missing: int = 0
    values: list[Any] = field(default_factory=list)


@dataclass
class Overview:
    """A table's columns. Those that cannot be read are in ``problems``, each with its cause."""

    table: Table
    rows: int = 0
    contents: dict[str, ColumnSummary] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def overview_text(overview: Overview, width: int) -> str:
    """Format the overview for a terminal."""
    table = overview.table
    size = f"{plural(overview.rows, 'row')}, {plural(len(table.columns), 'column')}"
    details = ReportTable(
        f"{table.name}: {size}", (), [(k.capitalize(), v) for k, v in table.details.items()]
    )
    rows: list[Row] = []
    for name in table.columns:
        if contents := overview.contents.get(name):
            rows.append(
                [
                    name,
                    _read_as(contents.column),
                    Figure(f"{contents.missing:,}"),
                    _values_text(contents),
                ]
            )
        else:
            rows.append([name, "unreadable", Figure(numbers.UNDEFINED), "see the error"])
    columns = ReportTable("", ["Column", "Read as", "Missing", "Values"], rows)
    notes = text.findings_text((f for f in overview.findings if f.level == "info"), width)
    return text.join([text.table_text(details, width), text.table_text(columns, width), notes])


def overview_dict(overview: Overview) -> dict[str, Any]:
    """Return the overview as JSON values."""

    def entry(name: str) -> dict[str, Any]:
        contents = overview.contents.get(name)
        decided = ("kind", "decimal", "thousands", "date_order")
        return {
            "name": name,
            **{key: contents and getattr(contents.column, key) for key in decided},
            "missing": contents and contents.missing,
            "error": overview.problems.get(name),
        }

    return plain_data(
        {
            "schema": SCHEMA,
            "kind": "table",
            "rows": overview.rows,
            "details": overview.table.details,
            "columns": [entry(name) for name in overview.table.columns],
            "findings": overview.findings,
        }
    )


def _values_text(contents: ColumnSummary) -> str:
    if contents.column.kind not in STRING_KINDS:
        return " to ".join(dict.fromkeys(map(_short, contents.values)))
    more = ["..."] if len(contents.values) > EXAMPLES else []
    return ", ".join([*map(_short, contents.values[:EXAMPLES]), *more])


def _read_as(column: Column) -> str:
    decimal = column.decimal if column.decimal != "." else None
    marks = [
        f'{use} "{mark}"'
        for use, mark in (("decimal", decimal), ("thousands", column.thousands))
        if mark
    ]
    kind = f"{column.kind} in {' or '.join(column.units)}" if column.units else column.kind
    return ", ".join(filter(None, [kind, *marks, None if column.units else column.date_order]))


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    shown = str(value) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")
    return shown if len(shown) <= _LONGEST_EXAMPLE else f"{shown[: _LONGEST_EXAMPLE - 3]}..."
