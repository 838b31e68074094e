"""A graph as an ONNX model, in double precision and with standard operators only."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from rarecast import __version__
from rarecast._export.graph import (
    PREFIX,
    Call,
    Checked,
    Constant,
    Graph,
    Interpolation,
    Node,
    Operator,
    Read,
    TableLookup,
    TreeSum,
    call,
    in_order,
)
from rarecast._export.logarithms import refined_log
from rarecast._export.trees import Children, listed_codes
from rarecast._model.trees.arrays import CATEGORY

# The versions of ONNX 1.16, whose TreeEnsemble is the first with doubles and sets throughout.
_IR_VERSION, _OPSET, _ML_OPSET = 10, 21, 5
_ML = "ai.onnx.ml"
_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_SHAPE = ("N", 1)

_OPERATORS: dict[Operator, str] = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negate": "Neg",
    "abs": "Abs",
    "floor": "Floor",
    "exp": "Exp",
    "log": "Log",
    "less": "Less",
    "less_or_equal": "LessOrEqual",
    "equal": "Equal",
    "and": "And",
    "where": "Where",
}
_OUTPUTS = {
    "probability": TensorProto.DOUBLE,
    "flagged": TensorProto.BOOL,
    "rate": TensorProto.DOUBLE,
    "action": TensorProto.STRING,
}
_INPUTS = {
    "number": (TensorProto.DOUBLE, "A number, or a duration in seconds; NaN is missing."),
    "date": (TensorProto.DOUBLE, "Days since 1970 in UTC; NaN is missing."),
    "time": (TensorProto.DOUBLE, "Hours since midnight; NaN is missing."),
    "category": (TensorProto.STRING, 'Trimmed text; "" is missing.'),
}


def onnx_bytes(graph: Graph) -> bytes:
    """Return the content of the file."""
    writer = _OnnxWriter()
    writer.write(*graph.outputs.values())
    results = {name: writer.names[node] for name, node in graph.outputs.items()}
    if graph.action:
        results["action"] = writer.named(results["action"], graph.action_names)
    # A model that reads none of its inputs must still give a result for each row.
    shape = writer.add("Shape", graph.inputs[0].column.name)
    for name, result in results.items():
        writer.nodes.append(helper.make_node("Expand", [result, shape], [name]))
    inputs = [
        helper.make_tensor_value_info(read.column.name, dtype, _SHAPE, description)
        for read in graph.inputs
        for dtype, description in [_INPUTS[read.column.kind]]
    ]
    outputs = [helper.make_tensor_value_info(name, _OUTPUTS[name], _SHAPE) for name in results]
    # ONNX Runtime warns of each constant that no node reads, such as a member of a list.
    used = {name for node in writer.nodes for name in node.input}
    initializers = [tensor for tensor in writer.initializers if tensor.name in used]
    model = helper.make_model(
        helper.make_graph(writer.nodes, "rarecast", inputs, outputs, initializers),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid(_ML, _ML_OPSET)],
        producer_name="rarecast",
        producer_version=__version__,
    )
    return bytes(model.SerializeToString())


class _OnnxWriter:
    """ONNX nodes, in order. A value has the shape [N, 1], or [1, 1] if it is constant."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.names: dict[Node, str] = {}
        self._constants: dict[object, str] = {}

    def write(self, *outputs: Node) -> None:
        """Add some nodes, and all that they need."""
        for node in in_order(*outputs):
            if node not in self.names:
                self._write_one(node)

    def _write_one(self, node: Node) -> None:
        operands = [self.names[operand] for operand in node.operands]
        match node:
            case Read(column):
                name = column.name
            case Constant(value):
                name = self._constant([[value]])
            case Call("add"):
                name = reduce(lambda a, b: self.add("Add", a, b), operands)
            case Call("fold"):
                name = self._lower_case(*operands)
            case Call("c_log", (x,)):  # ONNX Runtime's Log is often one bit off
                self.write(refined := refined_log(x, call("log", x)))
                name = self.names[refined]
            case Call("among", (_, *listed)):
                row = self._constant(
                    [member.value for member in listed if isinstance(member, Constant)]
                )
                name = self.add(
                    "Less", self._constant(0, np.int64), self._count("Equal", operands[0], row)
                )
            case Call(operator):
                name = self.add(_OPERATORS[operator], *operands)
            case TableLookup():
                name = self._lookup(node, *operands)
            case Interpolation():
                name = self._interpolation(node, *operands)
            case TreeSum():
                name = self._trees(node, operands)
            case Checked(message=message):
                name = self._checked(message, *operands)
        self.names[node] = name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add one ONNX node, and return the name of its output."""
        output = f"{PREFIX}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def named(self, index: str, names: tuple[str, ...]) -> str:
        """Turn indices into names, and a missing index into an empty text."""
        known = self.add("Where", self.add("IsNaN", index), self._constant(len(names)), index)
        position = self.add("Cast", known, to=TensorProto.INT64)
        return self.add("Gather", self._constant([*names, ""], np.str_), position)

    def _constant(self, value: ArrayLike, dtype: DTypeLike = np.float64) -> str:
        array = np.asarray(value, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = name = f"{PREFIX}constant_{len(self._constants)}"
            self.initializers.append(numpy_helper.from_array(array, name))
        return self._constants[key]

    def _lower_case(self, text: str) -> str:
        """Lower A to Z: "C" is the one locale that every machine has."""
        zero, one, last = (self._constant([index], np.int64) for index in (0, 1, -1))
        blank = self._constant([""], np.str_)  # as StringNormalizer refuses an empty batch
        padded = self.add("Concat", self.add("Squeeze", text, one), blank, axis=0)
        lowered = self.add("StringNormalizer", padded, case_change_action="LOWER", locale="C")
        return self.add("Unsqueeze", self.add("Slice", lowered, zero, last), one)

    def _lookup(self, node: TableLookup, key: str) -> str:
        count = len(node.keys)
        if count and node.keys == tuple(range(count)):
            zero, end = self._constant(0), self._constant(count)
            is_known = self.add(
                "And", self.add("LessOrEqual", zero, key), self.add("Less", key, end)
            )
            index = self.add("Cast", self.add("Where", is_known, key, end), to=TensorProto.INT64)
            return self.add("Gather", self._constant([*node.values, node.default]), index)
        if not count:
            default = numpy_helper.from_array(np.array([node.default]))
            return self.add("ConstantOfShape", self.add("Shape", key), value=default)
        keys: dict[str, Any] = {"keys_strings": node.keys}  # some releases refuse a tensor of keys
        if not isinstance(node.keys[0], str):
            keys = {"keys_tensor": numpy_helper.from_array(np.array(node.keys, np.float64))}
        return self.add(
            "LabelEncoder",
            key,
            domain=_ML,
            **keys,
            values_tensor=numpy_helper.from_array(node.values),
            default_tensor=numpy_helper.from_array(np.array([node.default])),
        )

    def _count(self, comparison: str, *operands: str) -> str:
        """Compare each row with a list of constants, and count those for which that holds."""
        holds = self.add("Cast", self.add(comparison, *operands), to=TensorProto.INT64)
        return self.add("ReduceSum", holds, self._constant([1], np.int64))

    def _interpolation(self, node: Interpolation, x: str) -> str:
        is_missing = self.add("IsNaN", x)
        first, last = (self._constant(knot) for knot in node.knots[[0, -1]])
        x = self.add("Clip", self.add("Where", is_missing, first, x), first, last)
        segment = self._count("LessOrEqual", self._constant(node.knots[1:]), x)
        knot, value, slope = (
            self.add("Gather", self._constant(table), segment)
            for table in (node.knots, node.values, [*node.slopes, 0])
        )
        line = self.add("Add", value, self.add("Mul", slope, self.add("Sub", x, knot)))
        return self.add("Where", is_missing, self._constant(node.missing), line)

    def _trees(self, node: TreeSum, features: list[str]) -> str:
        matrix = self.add("Concat", *features, axis=1)
        name = self.add("TreeEnsemble", matrix, domain=_ML, **_tree_attributes(node))
        # A tree of one leaf is added apart: older releases of ONNX Runtime leave it out.
        lone = [~root for root in Children.of(node.forest).roots if root < 0]
        return self.add("Add", name, self._constant(node.forest.leaf_value[lone].sum()))

    def _checked(self, message: str, result: str, condition: str) -> str:
        """Fail on a bad row through an index out of range, whose error names its ONNX node."""
        index = self.add("Cast", self.add("Not", condition), to=TensorProto.INT64)
        passed = self.add("Gather", self._constant([True], np.bool_), index, name=message)
        return self.add("And", result, passed)


def _tree_attributes(node: TreeSum) -> dict[str, Any]:
    forest, children = node.forest, Children.of(node.forest)
    stay, move = np.array(children.stay), np.array(children.move)
    # Older releases of ONNX Runtime take a root for a leaf if its two children have one number.
    # So the leaves are numbered after the splits.
    splits = len(forest.feature)
    leaves = np.pad(forest.leaf_value, (splits, 0))
    # No row stays at a split that lists no codes: a code is never below -1.
    is_set, is_category = forest.code_counts > 0, forest.split_type == CATEGORY
    mode = np.where(is_set, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8)
    threshold = np.where(is_category, -1.0, forest.threshold)
    missing_stays = (forest.missing_stays & ~is_category).astype(np.int64)
    members = [code for codes in listed_codes(forest) if codes for code in (*codes, np.nan)]
    return {
        "n_targets": 1,
        "tree_roots": [root for root in children.roots if root >= 0],
        "nodes_featureids": forest.feature.tolist(),
        "nodes_modes": numpy_helper.from_array(mode),
        "nodes_splits": numpy_helper.from_array(threshold),
        "nodes_missing_value_tracks_true": missing_stays.tolist(),
        "nodes_trueleafs": (stay < 0).astype(np.int64).tolist(),
        "nodes_truenodeids": np.where(stay < 0, splits + ~stay, stay).tolist(),
        "nodes_falseleafs": (move < 0).astype(np.int64).tolist(),
        "nodes_falsenodeids": np.where(move < 0, splits + ~move, move).tolist(),
        "membership_values": numpy_helper.from_array(np.array(members)) if members else None,
        "leaf_targetids": [0] * len(leaves),
        "leaf_weights": numpy_helper.from_array(leaves),
    }
