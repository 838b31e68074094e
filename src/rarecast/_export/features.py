"""A model's features as nodes: its inputs' encodings, and the formula of each derived one."""

from collections.abc import Sequence
from math import inf, nan
from typing import assert_never

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.time.zones import Clock
from rarecast._export.arithmetic import LARGEST, finite, floor
from rarecast._export.categories import encoded_category
from rarecast._export.dates import CALENDAR, days_of_count, days_of_number, local_days
from rarecast._export.graph import Constant, Node, Read, TableLookup, call, total, where
from rarecast._export.logarithms import largest_ratios
from rarecast._features.derivation import CROSS_RADIX, EXTREME, Derived
from rarecast._features.inputs import Input
from rarecast._features.ranges import Range, Ranges
from rarecast._model.trees.arrays import CATEGORY, NUMBER_OR_ZERO_MISSING, ZERO_WIDTH
from rarecast._tables.parsing.cells import missing_cells, missing_numbers

_LEAST_RESIDUAL = 1e-30  # the smallest residual that a tree can tell from 0
_SAME_MOMENT = 1e-8  # in days or hours; engines round a time's conversion differently
_INFINITE = 1e300  # as in `Ranges`, which takes a larger number for an extreme


class FeatureNodes:
    """The columns of a model's matrix. A feature that several bags share is one node."""

    def __init__(
        self, inputs: Sequence[Input], derived: Sequence[Derived], checks_ranges: bool = True
    ) -> None:
        self.reads = tuple(Read(_as_given(model_input.column)) for model_input in inputs)
        encoded = [
            _encoded(read, model_input)
            for read, model_input in zip(self.reads, inputs, strict=True)
        ]
        self.given = [value for value, _ in encoded]
        self._nodes = list(self.given)
        # For each input: 1 if its cell is a code for missing or an impossible value, and otherwise
        # 0.
        self.no_readings: dict[Node, Node] = {}
        for j, limits in enumerate(model_input.range for model_input in inputs):
            if limits and checks_ranges:
                x = self._nodes[j] = _without_stray_zero(self.given[j], limits)
                self.no_readings[x] = _is_no_reading(x, limits)
        # For each input: 1 if its cell is filled, 0 if it is empty, and missing if unreadable.
        self.filled = [filled for _, filled in encoded]
        self._codes = {self._nodes[j] for j, i in enumerate(inputs) if i.column.kind == "category"}
        self._bounded: dict[Node, Node] = {}
        self._ratios: dict[Node, Node] = {}  # the ratio inside each log-ratio
        self._local: dict[tuple[Node, bytes], Node] = {}  # local days, by date and clock
        self._for_splits: dict[tuple[Node, int], Node] = {}
        known: dict[object, Node] = {}
        for feature in derived:
            operands = [self._nodes[index] for index in feature.operands]
            key = feature.operation, *operands, feature.table.tobytes()
            if key not in known:
                known[key] = self._derive(feature, operands)
            self._nodes.append(known[key])
            if feature.operation == "cross":
                self._codes.add(known[key])

    def __getitem__(self, index: int) -> Node:
        return self._nodes[index]

    def by_code(self, code: Node, values: Floats, default: float) -> Node:
        """Return a table's entry for each code, and the default for a code that it lacks."""
        values = np.append(values, default)
        values[~np.isfinite(values)] = nan
        key = code if code in self._codes else floor(code)
        return TableLookup(key, tuple(range(len(values) - 1)), values[:-1], float(values[-1]))

    def for_splits(self, index: int, split_type: int, thresholds: Floats) -> tuple[Node, Floats]:
        """Return what splits of one feature and type should test, and at which thresholds."""
        x = view = self._nodes[index]
        if split_type == NUMBER_OR_ZERO_MISSING:
            view = where(abs(x) > ZERO_WIDTH, x)
        elif split_type == CATEGORY and x not in self._codes:
            view = where(x > -1, floor(abs(x)))  # truncated toward zero; no listed code is negative
        elif x in self._ratios:
            view, thresholds = self._ratios[x], largest_ratios(thresholds)
        return self._for_splits.setdefault((x, split_type), view), thresholds

    def _derive(self, feature: Derived, operands: list[Node]) -> Node:
        a, b, table = operands[0], operands[-1], feature.table
        match feature.operation:
            case "lookup":
                return self.by_code(a, table[:-1], table[-1])
            case "cross":
                return _cross(operands, table)
            case "log_ratio":
                ratio = finite(a / b)
                positive = where(ratio > 0, ratio)
                self._ratios[logarithm := call("c_log", positive)] = positive
                return logarithm
            case "deviation":
                value = self._deviation(a, b, table)
            case "difference":
                value = a - b
            case "ratio":
                value = a / b
            case "sum":
                value = total([self._bound(x) * w for x, w in zip(operands, table, strict=True)])
            case "product":
                value = _product([self._bound(x) for x in operands], table)
            case "weekday" | "day_of_year" | "hour" | "day" as part:
                local = local_days(a, Clock.from_table(table))
                value = CALENDAR[part](self._local.setdefault((a, table.tobytes()), local))
            case _:
                assert_never(feature.operation)
        return finite(value)

    def _deviation(self, code: Node, x: Node, medians: Floats) -> Node:
        def by_level(table: Floats) -> Node:
            return self.by_code(code, table[:-1], table[-1])

        residual = x - by_level(medians)
        if x not in self._ratios:
            return residual
        # The ratio decides the sign, and the logarithm only the size.
        ratio, size = self._ratios[x], abs(residual)
        below, at_most = (
            by_level(largest_ratios(m)) for m in (np.nextafter(medians, -inf), medians)
        )
        size = where(size < _LEAST_RESIDUAL, _LEAST_RESIDUAL, size)
        return size * where(ratio <= below, -1, where(ratio <= at_most, 0, 1))

    def _bound(self, x: Node) -> Node:
        bounded = where(x > LARGEST, EXTREME, where(x < -LARGEST, -EXTREME, x))
        return self._bounded.setdefault(x, bounded)


def _as_given(column: Column) -> Column:
    """Return the column as an export takes it: a date trained as a number stays a number."""
    is_number = column.unit or column.epoch
    return Column(column.name, "number", missing=column.missing) if is_number else column


def _encoded(read: Read, model_input: Input) -> tuple[Node, Node]:
    """Return an input's value, and whether its cell is filled."""
    if model_input.column.kind == "category":
        return encoded_category(read, model_input)
    value: Node = read
    for sentinel in (
        missing_numbers(model_input.column.missing) if read.column.kind == "number" else ()
    ):
        if np.isfinite(sentinel):
            value = where(call("equal", read, sentinel), nan, value)
        elif np.isinf(sentinel):
            value = where(read * np.sign(sentinel) > LARGEST, nan, value)
    for moment in missing_cells(read.column):
        value = where(abs(read - moment) < _SAME_MOMENT, nan, value)
    is_given = call("equal", value, value)
    if not (model_input.column.unit or model_input.column.epoch):
        return value, where(is_given, 1, 0)
    days = (
        days_of_count(value, model_input.column.epoch)
        if model_input.column.epoch
        else days_of_number(value)
    )
    return days, where(is_given, where(call("equal", days, days), 1), 0)


def _without_stray_zero(x: Node, limits: Range) -> Node:
    """Make a zero missing in a column that never comes near zero, as the library does."""
    is_stray = Ranges([limits]).no_readings(np.zeros((1, 1)))
    return where(call("equal", x, 0), nan, x) if is_stray else x


def _is_no_reading(x: Node, limits: Range) -> Node:
    """Return 1 for the cells that `Ranges.no_readings` marks, and 0 for the others."""
    mark: Node = Constant(0.0)
    if codes := limits.new_codes:
        mark = where(call("among", x, *codes), 1, mark)
    low, high = limits.possible
    if low is not None:
        mark = where((x < low) & (x > -_INFINITE), 1, mark)
    if high is not None:
        mark = where((x > high) & (x < _INFINITE), 1, mark)
    return mark


def _cross(codes: list[Node], keys: Floats) -> Node:
    key, *others = (where(code < CROSS_RADIX, code, CROSS_RADIX - 1) for code in codes)
    for digit in others:
        key = key * CROSS_RADIX + digit
    return TableLookup(key, tuple(map(int, keys)), np.arange(len(keys), dtype=np.float64))


def _product(factors: list[Node], powers: Floats) -> Node:
    product: Node = Constant(-1.0)  # from 1, ONNX Runtime would compute 1 / a * b as b / a
    for factor, power in zip(factors, powers, strict=True):
        product = product * factor if power > 0 else product / factor
    return -product
