"""The query: a common table expression for each step, and one SELECT of the rows and results."""

from __future__ import annotations  # exp.Expr is only in sqlglot 30 and later

from math import isnan

import sqlglot
from sqlglot import exp

from rarecast._core.errors import check_choice
from rarecast._export.graph import PREFIX, Graph, Node, Read, TableLookup, in_order
from rarecast._export.sql.dialects import DEFAULT_DIALECT, DIALECTS, SqlDialect
from rarecast._export.sql.expressions import ExpressionWriter
from rarecast._export.sql.limits import check_length, check_names, check_size
from rarecast._export.sql.steps import QueryStep, plan_steps

_SOURCE, _PREVIOUS, _RECORD, _ORDER = (
    PREFIX + name for name in ("source", "previous", "record", "order")
)


def query_text(graph: Graph, dialect: str | None, table: str) -> str:
    """Return one statement, without a semicolon, so that it can be put in a view or a subquery."""
    dialect = DEFAULT_DIALECT if dialect is None else dialect
    check_choice("dialect", dialect, DIALECTS)
    check_names(graph, table, DIALECTS[dialect])
    steps = plan_steps(graph)
    check_size(graph, steps)
    query = _QueryWriter(DIALECTS[dialect], table).query(graph, steps)
    strict = sqlglot.ErrorLevel.RAISE
    # Older releases of sqlglot would indent the inside of a name that has a line break.
    pretty = not any("\n" in name for name in (table, *(r.column.name for r in graph.inputs)))
    limit = DIALECTS[dialect].max_bytes
    text = query.sql(dialect, copy=bool(limit), pretty=pretty, unsupported_level=strict) + "\n"
    if limit and len(text.encode()) > limit:
        text = query.sql(dialect, copy=False, unsupported_level=strict) + "\n"  # with no indents
        check_length(len(text.encode()), limit, dialect)
    return text


class _QueryWriter:
    def __init__(self, dialect: SqlDialect, table: str) -> None:
        self._dialect, self._table = dialect, table
        self._writer = ExpressionWriter(dialect, self._refer)
        self._columns: dict[Node, str] = {}  # the nodes that earlier steps computed
        self._added: list[str] = []  # every column that is not the table's own
        self._tables: list[exp.CTE] = []
        self._steps: list[exp.CTE] = []

    def query(self, graph: Graph, steps: list[QueryStep]) -> exp.Select:
        """Return the whole query."""
        is_numbered = self._dialect.keeps_order and any(step.joined for step in steps)
        self._read([node for node in graph.nodes() if isinstance(node, Read)], is_numbered)
        for step in steps:
            self._compute(step)
        results = [self._refer(node) for node in graph.outputs.values()]
        if self._dialect.layout == "correlated":
            return self._for_each_row(graph, results)
        own: exp.Expr = exp.Star(except_=[exp.column(name) for name in self._added])
        if self._dialect.layout == "record":
            own = exp.Dot(this=exp.Paren(this=exp.column(_RECORD)), expression=exp.Star())
        query = _select([own, *self._outputs(graph, results)], self._previous())
        query.set("with_", exp.With(expressions=[*self._tables, *self._steps]))
        return query.order_by(_ORDER, copy=False) if is_numbered else query

    def _outputs(self, graph: Graph, results: list[exp.Expr]) -> list[exp.Expr]:
        """Name the results, and turn the index of an action into its name."""
        outputs = dict(zip(graph.outputs, results, strict=True))
        if graph.action:
            outputs["action"] = self._writer.named(outputs["action"], graph.action_names)
        return [_named(value, name) for name, value in outputs.items()]

    def _read(self, reads: list[Read], is_numbered: bool) -> None:
        """Add the first step, which alone names the table's columns."""
        carried: list[exp.Expr] = {
            "exclude": [_star(_SOURCE)],
            "record": [_named(exp.column(_SOURCE), _RECORD)],
            "correlated": [_named(exp.Null(), _RECORD)],  # a SELECT needs a column
        }[self._dialect.layout]
        if is_numbered:  # joins would otherwise reorder the rows
            self._added.append(_ORDER)
            carried.append(_named(exp.Window(this=exp.RowNumber()), _ORDER))
        values: dict[Node, exp.Expr] = {
            read: self._writer.read(read.column, _cell(read)) for read in reads
        }
        source = None if self._dialect.layout == "correlated" else self._source()
        self._add_step(_select([*carried, *self._name(values)], source))

    def _compute(self, step: QueryStep) -> None:
        values = {node: self._expression(node) for node in step.computed}
        joins = [self._join(lookups, values) for lookups in step.joined.values()]
        select = _select([_star(_PREVIOUS), *self._name(values)], self._previous())
        select.set("joins", joins)
        self._add_step(select)

    def _expression(self, node: Node) -> exp.Expr:
        if not isinstance(node, Read):
            return self._writer.write(node)
        cell = self._refer(node)
        return self._writer.without_nan(cell) if node.column.kind == "number" else cell

    def _join(self, lookups: list[TableLookup], values: dict[Node, exp.Expr]) -> exp.Join:
        """Add a table of constants, with a column for each lookup, and note how each is read."""
        name, writer = f"{PREFIX}lookup_{len(self._tables) + 1}", self._writer
        columns = [f"{PREFIX}key", *(f"{PREFIX}value_{n + 1}" for n in range(len(lookups)))]
        rows = [
            exp.Tuple(expressions=[writer.key(key), *map(writer.number, row)])
            for key, *row in zip(
                lookups[0].keys, *(lookup.values for lookup in lookups), strict=True
            )
        ]
        self._tables.append(self._constants(name, columns, rows))
        for lookup, column in zip(lookups, columns[1:], strict=True):
            values[lookup] = exp.column(column, name)
            if not isnan(lookup.default):  # not COALESCE, as a known key's value may be missing
                is_unknown = exp.column(columns[0], name).is_(exp.Null())
                default = exp.If(this=is_unknown, true=writer.number(lookup.default))
                values[lookup] = exp.Case(ifs=[default], default=values[lookup])
        matches = exp.EQ(this=exp.column(columns[0], name), expression=self._refer(lookups[0].key))
        return exp.Join(this=exp.table_(name), side="LEFT", on=matches)

    def _constants(self, name: str, columns: list[str], rows: list[exp.Tuple]) -> exp.CTE:
        if self._dialect.layout == "correlated":
            # SQLite cannot name the columns of VALUES in FROM, and indexes only a stored table.
            named = [
                _named(exp.column(f"column{n}"), column) for n, column in enumerate(columns, 1)
            ]
            stored = _cte(name, _select(named, exp.Values(expressions=rows)))
            stored.set("materialized", True)
            return stored
        alias = exp.TableAlias(
            this=exp.to_identifier(name), columns=[exp.to_identifier(column) for column in columns]
        )
        return _cte(name, _select([exp.Star()], exp.Values(expressions=rows, alias=alias)))

    def _unreadable(self, graph: Graph) -> list[exp.Expr]:
        """Test each number, date and time that the probability needs: SQLite's may be any text."""
        return [
            self._writer.is_unreadable(node.column, _cell(node), self._refer(node))
            for node in in_order(graph.probability)
            if isinstance(node, Read) and node.column.kind != "category"
        ]

    def _for_each_row(self, graph: Graph, values: list[exp.Expr]) -> exp.Select:
        """Use json_each as SQLite's lateral join. QUOTE keeps every digit of a number."""
        are_numbers = [name in ("probability", "rate") for name in graph.outputs]
        exact = [
            exp.Anonymous(this="QUOTE", expressions=[value]) if is_number else value
            for value, is_number in zip(values, are_numbers, strict=True)
        ]
        row: exp.Expr = exp.Anonymous(this="JSON_ARRAY", expressions=exact)
        if faults := self._unreadable(graph):
            row = exp.Case(ifs=[exp.If(this=f, true=exp.Null()) for f in faults], default=row)
        scores = _select([exp.Anonymous(this="JSON_ARRAY", expressions=[row])], self._previous())
        scores.set("with_", exp.With(expressions=self._steps))
        json_each = exp.Anonymous(this="JSON_EACH", expressions=[exp.Subquery(this=scores)])
        name = f"{PREFIX}scores"
        results = [
            f"CAST(NULLIF({name}.value ->> {i}, 'NULL') AS REAL)"
            if is_number
            else f"{name}.value ->> {i}"
            for i, is_number in enumerate(are_numbers)
        ]
        parsed: list[exp.Expr] = [sqlglot.parse_one(result, dialect="sqlite") for result in results]
        query = _select([_star(_SOURCE), *self._outputs(graph, parsed)], self._source())
        query.set("joins", [exp.Join(this=_aliased(exp.Table(this=json_each), name), kind="CROSS")])
        if self._tables:
            query.set("with_", exp.With(expressions=self._tables))
        return query

    def _refer(self, node: Node) -> exp.Expr:
        if node in self._columns:
            return exp.Column(this=exp.Identifier(this=self._columns[node], quoted=False))
        return self._writer.write(node)

    def _name(self, values: dict[Node, exp.Expr]) -> list[exp.Expr]:
        for node in values:
            self._added.append(f"{PREFIX}{len(self._added) + 1}")
            self._columns[node] = self._added[-1]
        return [_named(value, self._columns[node]) for node, value in values.items()]

    def _add_step(self, select: exp.Select) -> None:
        fence = sqlglot.parse_one(f"SELECT 1 {self._dialect.fence}", dialect=self._dialect.name)
        for clause in ("limit", "offset"):
            select.set(clause, fence.args.get(clause))
        self._steps.append(_cte(f"{PREFIX}step_{len(self._steps) + 1}", select))

    def _previous(self) -> exp.Table:
        return _aliased(exp.table_(self._steps[-1].alias), _PREVIOUS)

    def _source(self) -> exp.Table:
        names = map(_quoted, reversed(self._table.rsplit(".", 2)))
        parts = dict(zip(("this", "db", "catalog"), names, strict=False))
        return _aliased(exp.Table(**parts), _SOURCE)


def _select(columns: list[exp.Expr], source: exp.Expr | None) -> exp.Select:
    return exp.Select(expressions=columns, from_=source and exp.From(this=source))


def _cte(name: str, select: exp.Select) -> exp.CTE:
    return exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(name)))


def _named(value: exp.Expr, name: str) -> exp.Expr:
    return exp.Alias(this=value, alias=exp.to_identifier(name))


def _aliased(table: exp.Table, name: str) -> exp.Table:
    table.set("alias", exp.TableAlias(this=exp.to_identifier(name)))
    return table


def _cell(read: Read) -> exp.Expr:
    return exp.column(_quoted(read.column.name), _SOURCE)


def _star(table: str) -> exp.Expr:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(table))


def _quoted(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)
