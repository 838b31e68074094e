"""Features computed from a row's other features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import unwrap
from typing import Any, Literal, get_args

import numpy as np
from msgspec import Struct, field

from rarecast._core.arrays import Floats, Ints
from rarecast._core.jit import fallback_of, kernel
from rarecast._core.time.duration import DAY
from rarecast._core.time.zones import Clock
from rarecast._features.inputs import Schema

Operation = Literal[
    "lookup",
    "deviation",
    "difference",
    "ratio",
    "log_ratio",
    "weekday",
    "day_of_year",
    "hour",
    "day",
    "cross",
    "sum",
    "product",
]
_LOOKUP, _DEVIATION, _DIFFERENCE, _RATIO, _LOG_RATIO, _WEEKDAY, _DAY_OF_YEAR, _HOUR = range(8)
_CROSS, _SUM, _PRODUCT = range(9, 12)
DAYS_PER_YEAR = 365.2425
EXTREME = 1e100  # stands for an infinite operand of a sum or product

CROSS_RADIX = 2**17  # so that a key of three codes is exact as a float
CYCLES: tuple[Operation, ...] = ("weekday", "day_of_year", "hour", "day")  # of the calendar
# These take two or three operands.
VARIADIC: tuple[Operation, ...] = ("cross", "sum", "product")

# Each other operation's name in words, and its direction in each operand.
OPERATIONS: dict[Operation, tuple[str, tuple[int, ...]]] = {
    "lookup": ("encoding of {}", (0,)),
    "deviation": ("{1} against the usual for its {0}", (0, 1)),
    "difference": ("{} - {}", (1, -1)),
    "ratio": ("{} / {}", (0, 0)),  # it depends on the operands' signs
    "log_ratio": ("log({} / {})", (1, -1)),  # chosen only for operands that are positive
    "weekday": ("weekday of {}", (0,)),
    "day_of_year": ("day of the year of {}", (0,)),
    "hour": ("hour of {}", (0,)),
    "day": ("day of the month of {}", (0,)),
}


@dataclass(frozen=True)
class Feature:
    """What one column of the matrix means. Its dicts are keyed by the indices of its inputs."""

    name: str  # in plain words
    sources: dict[int, float]  # each input's share of the feature's effect; they add up to 1
    direction: dict[int, int]  # 1 if it never falls as that input grows, -1 never rises, 0 neither

    @classmethod
    def of(cls, formula: str, operands: Sequence["Feature"], signs: Sequence[int]) -> "Feature":
        """Describe a function of other features, given its direction in each of them."""
        sources, direction = {}, {}
        for source in sorted({source for operand in operands for source in operand.sources}):
            sources[source] = sum(operand.sources.get(source, 0) for operand in operands) / len(
                operands
            )
            directions = {
                sign * operand.direction[source]
                for operand, sign in zip(operands, signs, strict=True)
                if source in operand.direction
            }
            direction[source] = directions.pop() if len(directions) == 1 else 0
        return cls(formula.format(*(operand.name for operand in operands)), sources, direction)


class Derived(Struct, frozen=True, eq=False):
    """One more column of the matrix, computed from columns to its left.

    ``lookup`` is ``table[a]`` and ``deviation`` is ``b - table[a]``, for a category code ``a``;
    the table's last entry serves unknown codes. ``difference`` is ``a - b``, ``ratio`` is ``a / b``
    and ``log_ratio`` its logarithm. ``sum`` weights its operands by the table, and ``product``
    multiplies or divides by each, as its entry is 1 or -1. ``cross`` is a category code: the index
    in the table of its operands' `cross_keys`. The rest read ``a`` as days since 1970, on the
    `Clock` that the table holds. A result that is not finite is missing.
    """

    operation: Operation
    operands: tuple[int, ...]
    table: Floats = field(default_factory=lambda: np.empty(0))

    def describe(self, earlier: Sequence[Feature]) -> Feature:
        """Return what this feature means, given the features to its left."""
        formula, signs = self._formula()
        return Feature.of(formula, [earlier[index] for index in self.operands], signs)

    def _formula(self) -> tuple[str, tuple[int, ...]]:
        count = len(self.operands)
        if self.operation == "cross":
            return "combination of " + "{}, " * (count - 2) + "{} and {}", (0,) * count
        if self.operation == "product":
            factors = "".join(" * {}" if power > 0 else " / {}" for power in self.table)
            return f"1{factors}".removeprefix("1 * "), (0,) * count
        if self.operation == "sum":
            terms = "".join(f" {'-' if w < 0 else '+'} {abs(w):g} * {{}}" for w in self.table)
            signs = tuple(int(sign) for sign in np.sign(self.table))
            return terms.replace(" 1 * ", " ").removeprefix(" + ").strip(), signs
        return OPERATIONS[self.operation]


def cross_keys(matrix: Floats, categories: Sequence[int]) -> Floats:
    """Return each row's codes as the digits of one number. An unknown code is the highest digit."""
    keys = np.zeros(len(matrix))
    for category in categories:
        keys = keys * CROSS_RADIX + np.fmin(matrix[:, category], CROSS_RADIX - 1)
    return keys


def describe_features(schema: Schema, derived: Sequence[Derived]) -> list[Feature]:
    """Return the inputs, and then the derived features. A category has no direction."""
    features = [
        Feature(column.name, {index: 1.0}, {index: int(column.kind != "category")})
        for index, column in enumerate(schema.columns)
    ]
    for feature in derived:
        features.append(feature.describe(features))
    return features


@dataclass(frozen=True)
class Deriver:
    """Derived features packed for the kernel."""

    steps: Ints  # a row for each feature: operation, three operands, table start, table end
    tables: Floats

    @classmethod
    def pack(cls, features: Sequence[Derived]) -> "Deriver":
        """Pack features that follow the inputs in this order."""
        ends = np.cumsum([len(feature.table) for feature in features], dtype=np.int64)
        codes = get_args(Operation)
        steps = [
            (codes.index(f.operation), *(*f.operands, -1, -1)[:3], end - len(f.table), end)
            for f, end in zip(features, ends, strict=True)
        ]
        tables = np.concatenate([np.empty(0), *(feature.table for feature in features)])
        return cls(np.array(steps, np.int64).reshape(-1, 6), tables)

    def extend(self, inputs: Floats) -> Floats:
        """Return the matrix (rows by features) with the derived columns appended."""
        if not len(self.steps):
            return inputs
        rows, width = inputs.shape
        columns = np.empty((width + len(self.steps), rows))
        columns[:width] = inputs.T
        _derive(columns, self.steps, self.tables)
        return columns.T


@kernel
def _derive(columns: Floats, steps: Ints, tables: Floats) -> None:
    first = len(columns) - len(steps)
    for step in range(len(steps)):
        operation, a, b, c, start, end = steps[step]
        if operation >= _CROSS:
            operands = steps[step, 1 : 3 if c < 0 else 4]
            _combine(operation, columns, operands, tables[start:end], columns[first + step])
            continue
        b = a if b < 0 else b
        for row in range(columns.shape[1]):
            x, y = columns[a, row], columns[b, row]
            if operation <= _DEVIATION:
                value = tables[start + int(x) if 0 <= x < end - start else end - 1]
                if operation == _DEVIATION:
                    value = y - value
            elif operation == _DIFFERENCE:
                value = x - y
            elif operation == _RATIO:
                value = x / y
            elif operation == _LOG_RATIO:
                value = np.log(x / y)
            else:
                value = _cycle(operation, _local_days(x, tables, start, end) if start < end else x)
            columns[first + step, row] = value if np.isfinite(value) else np.nan


@kernel
def _combine(operation: int, columns: Floats, operands: Ints, table: Floats, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = operation == _PRODUCT
    for index in range(len(operands)):
        x = columns[operands[index]]
        if operation == _CROSS:
            for row in range(len(out)):
                digit = x[row] if x[row] < CROSS_RADIX else CROSS_RADIX - 1
                out[row] = out[row] * CROSS_RADIX + digit
        elif operation == _SUM:
            for row in range(len(out)):
                out[row] += table[index] * _finite(x[row])
        else:
            for row in range(len(out)):
                factor = _finite(x[row])
                out[row] = out[row] * factor if table[index] > 0 else out[row] / factor
    for row in range(len(out)):
        if operation == _CROSS:
            low, remaining = 0, len(table)
            while remaining > 1:
                half = remaining // 2
                low += half * (table[low + half] <= out[row])
                remaining -= half
            out[row] = low if table[low] == out[row] else np.nan
        elif not np.isfinite(out[row]):
            out[row] = np.nan


@kernel
def _finite(x: float) -> float:
    """Keep an infinite operand extreme, as it would otherwise make the result missing."""
    return float(np.copysign(EXTREME, x)) if np.isinf(x) else x


@kernel
def _cycle(operation: int, days: float) -> float:
    if operation == _WEEKDAY:
        return float((np.floor(days) + 3) % 7)  # 1 January 1970 was a Thursday
    if operation == _DAY_OF_YEAR:
        return float(np.floor(days) % DAYS_PER_YEAR)
    return float(np.rint(days % 1 * 1440) / 60) if operation == _HOUR else _day_of_month(days)


@kernel
def _local_days(days: float, tables: Floats, start: int, end: int) -> float:
    """Read a clock, in whole microseconds so that a local midnight is a whole day."""
    instant, changes = np.rint(days * DAY), (end - start) // 2
    low, high = 0, changes
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tables[start + middle] <= instant else (low, middle)
    return float((instant + tables[start + changes + low]) / DAY)


@kernel
def _day_of_month(days: float) -> float:
    # Years that start on 1 March put the leap day last, so month lengths follow a formula.
    of_era = (np.floor(days) + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    return float(of_year - (153 * ((5 * of_year + 2) // 153) + 2) // 5 + 1)


@fallback_of(_derive)
def _derive_in_numpy(columns: Floats, steps: Ints, tables: Floats) -> None:
    first = len(columns) - len(steps)
    for index, (operation, *operands, start, end) in enumerate(steps.tolist(), first):
        with np.errstate(all="ignore"):
            operand_columns = columns[[operand for operand in operands if operand >= 0]]
            values = _apply_in_numpy(operation, operand_columns, tables[start:end])
        columns[index] = np.where(np.isfinite(values), values, np.nan)


def _apply_in_numpy(operation: int, operands: Floats, table: Floats) -> Any:
    x, y = operands[0], operands[-1]
    if operation <= _DEVIATION:
        looked_up = table[np.where((x >= 0) & (x < len(table)), x, -1).astype(np.int64)]
        return looked_up if operation == _LOOKUP else y - looked_up
    if operation == _CROSS:
        keys = cross_keys(operands.T, range(len(operands)))
        place = (table.searchsorted(keys, "right") - 1).clip(0)
        return np.where(table[place] == keys, place, np.nan)
    if operation > _CROSS:
        out = np.full(len(x), float(operation == _PRODUCT))
        finite = np.nan_to_num(operands, nan=np.nan, posinf=EXTREME, neginf=-EXTREME)
        for w, z in zip(table, finite, strict=True):
            out = out + w * z if operation == _SUM else out * z if w > 0 else out / z
        return out
    if operation >= _WEEKDAY and len(table):
        x = Clock.from_table(table).reading(np.rint(x * DAY)) / DAY
    formulas: dict[int, Callable[[], Any]] = {
        _DIFFERENCE: lambda: x - y,
        _RATIO: lambda: x / y,
        # The C library's logarithm, as in a kernel. NumPy's own can differ in the last bit.
        _LOG_RATIO: lambda: [math.log(r) if r > 0 else np.nan for r in (x / y).tolist()],
        _WEEKDAY: lambda: (np.floor(x) + 3) % 7,
        _DAY_OF_YEAR: lambda: np.floor(x) % DAYS_PER_YEAR,
        _HOUR: lambda: np.rint(x % 1 * 1440) / 60,
    }
    if operation in formulas:
        return formulas[operation]()
    return [*map(unwrap(_day_of_month), x)]
