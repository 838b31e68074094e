"""The models and names that SQL cannot hold, each refused with its cause and remedy."""

from collections import Counter
from collections.abc import Sequence

from rarecast._core.errors import UsageError
from rarecast._export.graph import PREFIX, Call, Graph, Interpolation, TableLookup, TreeSum
from rarecast._export.sql.dialects import SqlDialect
from rarecast._export.sql.steps import QueryStep, is_joined
from rarecast._tables.names import listed, quoted

# A database takes far longer to plan a long query than to run it. These follow the time that
# DuckDB takes, which benchmarks/export.py measures.
MAX_BRANCHES = 10_000
CODES_PER_BRANCH, CELLS_PER_BRANCH = 2, 25

MAX_LEAVES = 256  # SQLite's parser overflows on a CASE that is nested much deeper than 8
MAX_VALUES = 1_500  # PostgreSQL allows 1,664 columns in a SELECT
MAX_JOINS = 60  # SQLite allows 64 tables in one

_FEWER_BRANCHES = (
    'learner="additive" or "logistic", or with learner="lightgbm", n_bags=1 and '
    'learner_params={"num_leaves": 8, "num_iterations": 300}'
)
_FEWER_LEVELS = 'learner="logistic", n_bags=1, and the categories with the most levels in ignore'
_FEWER_COLUMNS = 'learner="logistic", n_bags=1, and more columns in ignore'


def check_size(graph: Graph, steps: Sequence[QueryStep]) -> None:
    """Refuse a query that a database would reject, or would take too long to plan."""
    branches, cells = query_size(graph, steps)
    forests = [node.forest for node in graph.nodes() if isinstance(node, TreeSum)]
    leaves = max((int(forest.split_counts.max()) + 1 for forest in forests), default=0)
    values = sum(len(step.computed) + sum(map(len, step.joined.values())) for step in steps)
    of_cells = cells // CELLS_PER_BRANCH
    for count, limit, what, remedy in (
        (
            branches + of_cells,
            MAX_BRANCHES,
            "branches, with its lookup tables",
            _FEWER_BRANCHES if branches > of_cells else _FEWER_LEVELS,
        ),
        (leaves, MAX_LEAVES, "leaves in one tree", _FEWER_BRANCHES),
        (values, MAX_VALUES, "intermediate columns", _FEWER_COLUMNS),
        (max(len(step.joined) for step in steps), MAX_JOINS, "joins in one step", _FEWER_LEVELS),
    ):
        if count > limit:
            raise UsageError(
                f"This model is too large for SQL: it has {count:,} {what}, and the limit is "
                f"{limit:,}. Export it to ONNX, or train a smaller one with {remedy}."
            )


def check_length(length: int, limit: int, dialect: str) -> None:
    """Refuse a query whose text is longer than its database takes."""
    if length > limit:
        raise UsageError(
            f"This model is too large for {dialect}: its query has {length:,} bytes, and the limit "
            f"is {limit:,}. Export it to ONNX, or train a smaller one with {_FEWER_BRANCHES}."
        )


def query_size(graph: Graph, steps: Sequence[QueryStep]) -> tuple[int, int]:
    """Count the branches of CASE, with their lists of codes, and the cells of joined tables."""
    tables = (table for step in steps for table in step.joined.values())
    branches, cells = 0, sum(len(table[0].keys) * (1 + len(table)) for table in tables)
    for node in graph.nodes():
        match node:
            case TreeSum(forest):
                branches += len(forest.feature) + len(forest.codes) // CODES_PER_BRANCH
            case Interpolation(knots=knots):
                branches += len(knots) + 1
            case TableLookup(keys=keys) if not is_joined(node):
                branches += len(keys)
            case Call("where"):
                branches += 1
    return branches, cells


def check_names(graph: Graph, table: object, dialect: SqlDialect) -> None:
    """Refuse names that a database would confuse, and text that it would cut short."""
    if not isinstance(table, str) or not all(table.split(".")) or table.lower().startswith(PREFIX):
        raise UsageError(
            f"table is {table!r}. Give a name such as claims or analytics.claims, which does not "
            f"start with {PREFIX}."
        )
    names = [read.column.name for read in graph.inputs]
    if dialect.substitutes and (variables := [name for name in (table, *names) if "${" in name]):
        raise UsageError(
            f"Cannot export this model to {dialect.name}, which takes ${{...}} for a variable even "
            f"within a name: {listed(variables)}. Rename it, and train again."
        )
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
