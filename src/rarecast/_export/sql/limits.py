"""The models and names that SQL cannot hold, each refused with its cause and remedy."""

from collections import Counter
from collections.abc import Sequence

from rarecast._core.errors import UsageError
from rarecast._export.graph import PREFIX, Graph, Interpolation, Node, TableLookup, TreeSum
from rarecast._export.sql.steps import QueryStep, is_joined
from rarecast._tables.names import listed, quoted

# A database takes far longer to plan a long query than to run it. These two are set by the time
# that DuckDB takes, which benchmarks/export.py measures.
MAX_BRANCHES = 600000
MAX_CELLS = 30000000
MAX_VALUES = 1_500  # PostgreSQL allows 1,664 columns in a SELECT
MAX_JOINS = 60  # SQLite allows 64 tables in one

_FEWER_BRANCHES = (
    'learner="logistic", or learner="lightgbm" with n_bags=1 and learner_params={"num_leaves": 8, '
    '"num_iterations": 200}'
)
_FEWER_LEVELS = "n_bags=1, or with the categories that have the most levels in ignore"
_FEWER_COLUMNS = 'learner="logistic" and n_bags=1, or with more columns in ignore'


def check_size(graph: Graph, steps: Sequence[QueryStep]) -> None:
    """Refuse a query that a database would reject, or would take minutes to plan."""
    tables = [table for step in steps for table in step.joined.values()]
    cells = sum(len(table[0].keys) * (1 + len(table)) for table in tables)
    values = sum(len(step.computed) for step in steps) + sum(map(len, tables))
    for count, limit, what, remedy in (
        (sum(map(_branches, graph.nodes())), MAX_BRANCHES, "CASE branches", _FEWER_BRANCHES),
        (cells, MAX_CELLS, "cells of lookup tables", _FEWER_LEVELS),
        (values, MAX_VALUES, "intermediate columns", _FEWER_COLUMNS),
        (max(len(step.joined) for step in steps), MAX_JOINS, "joins in one step", _FEWER_LEVELS),
    ):
        if count > limit:
            raise UsageError(
                f"This model is too large for SQL: its query would have {count:,} {what}, and the "
                f"limit is {limit:,}. Export it to ONNX, or train a smaller one with {remedy}."
            )


def _branches(node: Node) -> int:
    match node:
        case TreeSum(forest):
            return len(forest.feature)
        case Interpolation(knots=knots):
            return len(knots) + 1
        case TableLookup(keys=keys) if not is_joined(node):
            return len(keys)
    return 0


def check_names(graph: Graph, table: object) -> None:
    """Refuse names that a database would confuse, and text that it would cut short."""
    if not isinstance(table, str) or not all(table.split(".")) or table.lower().startswith(PREFIX):
        raise UsageError(
            f"table is {table!r}. Give a name such as claims or analytics.claims, which does not "
            f"start with {PREFIX}."
        )
    names = [read.column.name for read in graph.inputs]
    counts = Counter(name.lower() for name in names)
    if alike := [name for name in names if counts[name.lower()] > 1]:
        raise UsageError(
            f"Cannot export this model to SQL: the names {listed(alike)} differ only in letter "
            "case, which many databases ignore. Rename one, and train again."
        )
    keys = (key for node in graph.nodes() if isinstance(node, TableLookup) for key in node.keys)
    for text in (table, *names, *keys):
        if isinstance(text, str) and "\0" in text:
            raise UsageError(
                f"Cannot export this model to SQL: {quoted(text)} has a NUL character, which ends "
                "a query. Remove it from the name or the data, or export to ONNX."
            )
