"""Each kind of node as an SQL expression. A user's text only ever enters as a quoted token."""

from __future__ import annotations  # exp.Expr is only in sqlglot 30 and later

import re
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from math import inf, isnan

import sqlglot
from sqlglot import exp

from rarecast._core.column import Column
from rarecast._core.time.duration import DAY, HOUR
from rarecast._export.arithmetic import LARGEST
from rarecast._export.graph import (
    Call,
    Checked,
    Constant,
    Interpolation,
    Node,
    Operator,
    TableLookup,
    TreeSum,
)
from rarecast._export.sql.dialects import SqlDialect
from rarecast._export.trees import Children, listed_codes
from rarecast._model.trees.arrays import CATEGORY
from rarecast._tables.parsing.spelling import missing_words

# a + b + c is nested. Parsers limit that depth, and DuckDB's planning time grows with its square.
_LONGEST_SUM = 8
_BINARY: dict[Operator, type[exp.Binary]] = {
    "subtract": exp.Sub,
    "multiply": exp.Mul,
    "less": exp.LT,
    "less_or_equal": exp.LTE,
    "equal": exp.EQ,
    "and": exp.And,
}
_PRECEDENCE: dict[type, int] = {
    exp.Or: -1,
    exp.And: 0,
    **dict.fromkeys([exp.LT, exp.LTE, exp.EQ], 1),
    **dict.fromkeys([exp.Add, exp.Sub], 2),
    **dict.fromkeys([exp.Mul, exp.Div], 3),
}
_UNARY: dict[Operator, type[exp.Expr]] = {
    "abs": exp.Abs,
    "exp": exp.Exp,
    "log": exp.Ln,
    "c_log": exp.Ln,
}


class ExpressionWriter:
    """Writes nodes in one dialect. ``refer`` gives a new expression for an operand."""

    def __init__(self, dialect: SqlDialect, refer: Callable[[Node], exp.Expr]) -> None:
        self._dialect, self._refer = dialect, refer

    def read(self, column: Column, cell: exp.Expr) -> exp.Expr:
        """Return a cell as the graph's `Read` describes it, though a number may still be NaN."""
        dialect = self._dialect
        if column.kind == "category":
            text = exp.Trim(this=self._formula(dialect.text, cell) if dialect.text else _text(cell))
            if dialect.padding:
                text.set("expression", exp.Literal.string(dialect.padding))
            return exp.Coalesce(this=text, expressions=[exp.Literal.string("")])
        if column.kind == "number":
            return self._formula(dialect.number, cell)
        date = dialect.unzoned_date if column.zones == () and dialect.unzoned_date else dialect.date
        formula, unit = (date, DAY) if column.kind == "date" else (dialect.time, HOUR)
        return _binary(exp.Div, _double(self._formula(formula, cell)), self.number(unit))

    def is_unreadable(self, column: Column, cell: exp.Expr, value: exp.Expr) -> exp.Expr:
        """Test whether a cell was read as null although its text is not a spelling of missing."""
        text = exp.Lower(this=self.read(Column(column.name, "category"), cell))
        words = [self.key(word) for word in sorted(missing_words(column.kind, column.missing))]
        is_filled = exp.Not(this=exp.In(this=text, expressions=words))
        return exp.And(this=_is_null(value), expression=is_filled)

    def without_nan(self, x: exp.Expr) -> exp.Expr:
        """Make NaN null. Whether it sorts above all numbers or with none, it fails both tests."""
        tests = (
            exp.LTE(this=signed, expression=_integer(0)) for signed in (x.copy(), _neg(x.copy()))
        )
        return _case([(exp.Or(this=next(tests), expression=next(tests)), x)])

    def write(self, node: Node) -> exp.Expr:
        """Return the expression of any node but a `Read`."""
        match node:
            case Constant(value):
                return self.number(value)
            case Call(operator, arguments):
                return self._call(operator, [self._refer(argument) for argument in arguments])
            case TableLookup():
                return self._lookup(node)
            case Interpolation():
                return self._interpolation(node)
            case TreeSum():
                return self._trees(node)
            case Checked(result, condition):
                return _case([(self._refer(condition), self._refer(result))])
        raise TypeError(node)

    def number(self, value: float) -> exp.Expr:
        """Return a literal that the database reads as exactly this double, or as null for NaN."""
        if isnan(value):
            return _double(exp.Null())
        value, style = float(value), self._dialect.literals
        digits = repr(abs(value))
        if style == "cast":
            return _double(exp.Literal.string(repr(value)))
        if style == "long" and not (value.is_integer() and abs(value) < 2**53):
            digits = f"{abs(value):.18e}"
        literal = exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
        return _neg(literal) if value < 0 else literal

    def key(self, key: str | int) -> exp.Expr:
        """Return a key of a lookup table."""
        if not isinstance(key, str):
            return _integer(key)
        # Reading the query as a text file would turn a carriage return into a line feed.
        pattern = r"(\r)|(?<=\$)(?=\{)" if self._dialect.substitutes else r"(\r)"
        parts: list[exp.Expr] = [
            exp.Chr(expressions=[_integer(13)]) if part == "\r" else exp.Literal.string(part)
            for part in re.split(pattern, key)
            if part is not None
        ]
        return reduce(lambda text, part: exp.DPipe(this=text, expression=part), parts)

    def named(self, index: exp.Expr, names: Sequence[str]) -> exp.Expr:
        """Return the name that an index stands for; null where the index is."""
        return _case([(_integer(n), self.key(name)) for n, name in enumerate(names)], None, index)

    def _formula(self, formula: str, argument: exp.Expr) -> exp.Expr:
        return _parsed(formula, self._dialect.name).transform(
            lambda part: argument.copy() if part == exp.column("x") else part
        )

    def _call(self, operator: Operator, operands: list[exp.Expr]) -> exp.Expr:
        first, last = operands[0], operands[-1]
        match operator:
            case "add":
                return _sum(operands)
            case "divide":
                return _binary(exp.Div, first, exp.Nullif(this=last, expression=_integer(0)))
            case "where":
                return _case([(first, operands[1])], last)
            case "among":
                return exp.Paren(this=exp.In(this=first, expressions=operands[1:]))
            case "fold":
                return self._formula(self._dialect.fold, first)
            case "floor":  # some databases return an integer, and would then divide as integers
                return _double(exp.Floor(this=first))
            case "negate":
                return _neg(first)
            case _ if operator in _UNARY:
                return _UNARY[operator](this=first)
        return _binary(_BINARY[operator], first, last)

    def _lookup(self, node: TableLookup) -> exp.Expr:
        default = self.number(node.default)
        branches = [
            (self.key(key), self.number(value))
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        return _case(branches, default, self._refer(node.key)) if branches else default

    def _interpolation(self, node: Interpolation) -> exp.Expr:
        x, number = self._refer(node.x), self.number
        lines = [number(node.values[0])]
        for knot, value, slope in zip(node.knots, node.values, node.slopes, strict=False):
            rise = _binary(exp.Mul, number(slope), _binary(exp.Sub, x.copy(), number(knot)))
            lines.append(_sum([number(value), rise]) if slope else number(value))
        below = [exp.LT(this=x.copy(), expression=number(knot)) for knot in node.knots]
        missing = _is_null(x), number(node.missing)
        return _case([missing, *zip(below, lines, strict=True)], number(node.values[-1]))

    def _trees(self, node: TreeSum) -> exp.Expr:
        forest, children = node.forest, Children.of(node.forest)
        codes = listed_codes(forest)

        def test(split: int, stays: bool) -> exp.Expr:
            x = self._refer(node.features[forest.feature[split]])
            if forest.split_type[split] == CATEGORY:
                holds, missing_stays = self._membership(x, codes[split], stays), False
            else:
                holds = self._comparison(x, forest.threshold[split], stays)
                missing_stays = bool(forest.missing_stays[split])
            takes_missing = missing_stays == stays
            return exp.Or(this=holds, expression=_is_null(x.copy())) if takes_missing else holds

        def subtree(link: int) -> exp.Expr:
            # Only the smaller side is nested, so the depth is at most log2 of the leaves.
            branches = []
            while link >= 0:
                sides = children.stay[link], children.move[link]
                smaller, larger = sorted(sides, key=children.size)
                branches.append((test(link, stays=smaller == sides[0]), subtree(smaller)))
                link = larger
            leaf = self.number(forest.leaf_value[~link])
            return _case(branches, leaf) if branches else leaf

        return _sum([subtree(root) for root in children.roots])

    def _membership(self, x: exp.Expr, codes: list[int], is_listed: bool) -> exp.Expr:
        members = [_integer(code) for code in codes or [-1]]
        listed: exp.Expr = exp.In(this=x, expressions=members)
        if len(members) <= self._dialect.longest_or:
            tests = (_binary(exp.EQ, x.copy(), member) for member in members)
            listed = exp.Paren(this=reduce(partial(_binary, exp.Or), tests))
        return listed if is_listed else exp.Not(this=listed)

    def _comparison(self, x: exp.Expr, threshold: float, at_most: bool) -> exp.Expr:
        if threshold == inf:  # for which there is no portable literal
            return exp.Not(this=_is_null(x)) if at_most else exp.false()
        if threshold == -inf:
            return (exp.LT if at_most else exp.GTE)(this=x, expression=self.number(-LARGEST))
        return (exp.LTE if at_most else exp.GT)(this=x, expression=self.number(threshold))


@cache
def _parsed(formula: str, dialect: str) -> exp.Expr:
    return sqlglot.parse_one(formula, dialect=dialect)


def _case(
    branches: Sequence[tuple[exp.Expr, exp.Expr]],
    default: exp.Expr | None = None,
    subject: exp.Expr | None = None,
) -> exp.Expr:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=subject, ifs=ifs, default=default)


def _sum(summands: Sequence[exp.Expr]) -> exp.Expr:
    if len(summands) > _LONGEST_SUM:
        starts = range(0, len(summands), _LONGEST_SUM)
        return _sum([_sum(summands[start : start + _LONGEST_SUM]) for start in starts])
    return reduce(partial(_binary, exp.Add), summands)


def _binary(kind: type[exp.Binary], left: exp.Expr, right: exp.Expr) -> exp.Expr:
    """Join two operands, with the parentheses that keep the order of floating-point operations."""
    own, of_left, of_right = (_PRECEDENCE.get(k, inf) for k in (kind, type(left), type(right)))
    joined = kind(
        this=exp.Paren(this=left) if of_left < own else left,
        expression=exp.Paren(this=right) if of_right <= own else right,
    )
    if kind is exp.Div:
        joined.set("typed", True)  # both are doubles already, so sqlglot need add no cast
    return joined


def _neg(x: exp.Expr) -> exp.Expr:
    return exp.Neg(this=exp.Paren(this=x) if isinstance(x, exp.Binary) else x)


def _is_null(x: exp.Expr) -> exp.Expr:
    return exp.Is(this=x, expression=exp.Null())


def _double(x: exp.Expr) -> exp.Expr:
    return exp.Cast(this=x, to=exp.DataType(this=exp.DataType.Type.DOUBLE))


def _text(x: exp.Expr) -> exp.Expr:
    return exp.Cast(this=x, to=exp.DataType.build("TEXT"))


def _integer(value: int) -> exp.Expr:
    return exp.Literal(this=str(value), is_string=False)
