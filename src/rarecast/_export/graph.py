"""The expression graph that a model is translated to once, and that each format is written from.

A number is a 64-bit float, or missing. Arithmetic on a missing number gives a missing number, and
a comparison with one does not hold: so NaN in ONNX and NULL in SQL both fit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import nan
from typing import Literal

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._model.trees.arrays import Forest

PREFIX = "_rc_"  # starts the names that an export gives to intermediate values

Operator = Literal[
    "add",  # of two or more operands, from left to right
    "subtract",
    "multiply",
    "divide",  # by zero, it gives a result that is missing or not finite
    "negate",
    "abs",
    "floor",
    "exp",
    "log",  # of a positive, finite or missing number
    "c_log",  # like "log", but rounded as the C library rounds it
    "less",
    "less_or_equal",
    "equal",
    "among",  # whether the first operand equals any of the others, which are constants
    "and",
    "where",
    "fold",  # a text in lower case
]


class Node:
    """A value for each row. Nodes are equal only if they are the same object."""

    @property
    def operands(self) -> tuple["Node", ...]:
        """The nodes that it is computed from."""
        return ()

    def __add__(self, other: "Operand") -> "Node":
        return call("add", self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return call("subtract", self, other)

    def __rsub__(self, other: float) -> "Node":
        return call("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return call("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Node":
        return call("divide", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return call("divide", other, self)

    def __floordiv__(self, other: float) -> "Node":
        return call("floor", self / other)

    def __neg__(self) -> "Node":
        return call("negate", self)

    def __abs__(self) -> "Node":
        return call("abs", self)

    def __lt__(self, other: "Operand") -> "Node":
        return call("less", self, other)

    def __le__(self, other: "Operand") -> "Node":
        return call("less_or_equal", self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return call("less", other, self)

    def __ge__(self, other: "Operand") -> "Node":
        return call("less_or_equal", other, self)

    def __and__(self, other: "Node") -> "Node":
        return call("and", self, other)


Operand = Node | float


@dataclass(frozen=True, eq=False)
class Read(Node):
    """A column: a number, days since 1970, hours since midnight, or a text that is "" if absent."""

    column: Column


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """A finite number, or NaN for missing."""

    value: float


@dataclass(frozen=True, eq=False)
class Call(Node):
    """An operator, applied row by row."""

    operator: Operator
    arguments: tuple[Node, ...]

    @property
    def operands(self) -> tuple[Node, ...]:
        """The arguments."""
        return self.arguments


@dataclass(frozen=True, eq=False)
class TableLookup(Node):
    """The value that a table has for a key, and the default for any other key or a missing one."""

    key: Node
    keys: tuple[str | int, ...]  # all of one type
    values: Floats  # finite or missing
    default: float = nan

    @property
    def operands(self) -> tuple[Node, ...]:
        """The key."""
        return (self.key,)


@dataclass(frozen=True, eq=False)
class Interpolation(Node):
    """The piecewise-linear function through some points, constant beyond its ends."""

    x: Node
    knots: Floats
    values: Floats
    missing: float  # the result where x is missing

    @property
    def operands(self) -> tuple[Node, ...]:
        """The argument."""
        return (self.x,)

    @property
    def slopes(self) -> Floats:
        """The slope from each knot to the next."""
        with np.errstate(over="ignore"):
            return np.diff(self.values) / np.diff(self.knots)


@dataclass(frozen=True, eq=False)
class TreeSum(Node):
    """The sum of a forest's leaves. Its splits are of plain numbers, or of whole-number codes."""

    forest: Forest
    features: tuple[Node, ...]  # what the forest's feature indices refer to

    @property
    def operands(self) -> tuple[Node, ...]:
        """The features."""
        return self.features


@dataclass(frozen=True, eq=False)
class Checked(Node):
    """A result that is valid only for the rows that meet a condition."""

    result: Node
    condition: Node
    message: str  # what is wrong with a row that fails it

    @property
    def operands(self) -> tuple[Node, ...]:
        """The result and the condition."""
        return self.result, self.condition


@dataclass(frozen=True)
class Graph:
    """A whole model."""

    inputs: tuple[Read, ...]
    probability: Node
    flagged: Node
    action: Node | None = None  # an index into `action_names`; missing where a row has no action
    action_names: tuple[str, ...] = ()
    rate: Node | None = None  # for a model with an exposure

    @property
    def outputs(self) -> dict[str, Node]:
        """The results, by name."""
        outputs = {"probability": self.probability, "flagged": self.flagged}
        optional = {"rate": self.rate, "action": self.action}
        return outputs | {name: node for name, node in optional.items() if node}

    def nodes(self) -> list[Node]:
        """Return the nodes that the outputs need, each after its operands."""
        return in_order(*self.outputs.values())


def in_order(*outputs: Node) -> list[Node]:
    """Return some nodes and all that they need, each after its operands."""
    ordered: dict[Node, None] = {}

    def visit(nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node not in ordered:
                visit(node.operands)
                ordered[node] = None

    visit(outputs)
    return list(ordered)


def call(operator: Operator, *operands: Operand) -> Node:
    """Apply an operator to nodes and numbers."""
    nodes = (
        operand if isinstance(operand, Node) else Constant(float(operand)) for operand in operands
    )
    return Call(operator, tuple(nodes))


def where(condition: Node, then: Operand, otherwise: Operand = nan) -> Node:
    """Choose between two numbers. A format may compute both, so neither may fail."""
    return call("where", condition, then, otherwise)


def total(summands: Sequence[Node]) -> Node:
    """Add up one or more numbers."""
    return call("add", *summands) if summands[1:] else summands[0]
