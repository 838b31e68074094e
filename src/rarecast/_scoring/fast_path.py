"""Data that can be scored without building a table: a few records, or an array of plain numbers.

Each function returns None for anything else, which a table then reads, or refuses with the reason.
"""

import re
from collections.abc import Mapping, Sequence, Sized
from datetime import date, time
from decimal import Decimal
from types import NoneType
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.runner import Threads
from rarecast._core.text import text_key
from rarecast._drift.input_issues import InputIssues
from rarecast._features.inputs import is_unseen
from rarecast._features.text.terms import MAX_CHARACTERS
from rarecast._model.model import FrozenModel
from rarecast._scoring.checks import MIN_LOST_ROWS
from rarecast._scoring.hours import may_lack_hour
from rarecast._scoring.scorer import even_ranges
from rarecast._tables.limits import MAX_COLUMNS
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.dates import read_date
from rarecast._tables.parsing.layouts import has_layout, with_marks
from rarecast._tables.parsing.numbers import AMBIGUOUS_NUMBER, read_number
from rarecast._tables.parsing.spelling import trim

FastResult = tuple[Floats, InputIssues] | None

_MAX_RECORDS = 64
_NUMBER_TYPES = {NoneType, float, int, np.float64, np.int64}
_TYPES: dict[str, tuple[type, ...]] = {  # beside str, which every kind takes
    "number": (int, np.integer, np.float32, np.bool_, Decimal),
    "category": (int, np.integer, np.bool_),
    "date": (date, np.datetime64),
    "time": (time,),
    "text": (),
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_EXACT_DAYS = 100_000  # from 1970; beyond, a column rounds the microseconds before it divides


def score_records(model: FrozenModel, data: object) -> FastResult:
    """Return the probabilities of a dict, or of a short list of them."""
    # A lone record has no other rows that could contradict how its cells are read.
    encoded = _encoded(model, [data], False) if type(data) is dict else encode_records(model, data)
    if encoded is None:
        return None
    log_odds, calibration = model.log_odds(encoded[0]), model.calibration
    if len(log_odds) == 1:
        return np.array([calibration.apply_one(float(log_odds[0]))]), encoded[1]
    return calibration.apply(log_odds), encoded[1]


def encode_records(model: FrozenModel, data: object) -> FastResult:
    """Return the inputs of a dict or a few, if a table of them would give and report the same."""
    records = cast(Sequence[Any], data if type(data) in (list, tuple) else [data])
    if not 0 < len(records) <= _MAX_RECORDS or {*map(type, records)} != {dict}:
        return None
    keys = set().union(*records)
    if len(keys) > len(model.schema.inputs) and not _are_plain_names(keys):
        return None
    for index, feature in enumerate(model.schema.inputs):
        # Text among category codes is refused, and numbers among texts count for a decimal point.
        if (is_coded := index in model.coded_inputs) or feature.column.decimal == ",":
            types = {type(record.get(feature.column.name)) for record in records}
            if not (types <= _NUMBER_TYPES or (types <= {NoneType, str} and not is_coded)):
                return None
    return _encoded(model, records, True)


def _are_plain_names(keys: set[Any]) -> bool:
    """Say whether a table would take each of these keys as a distinct column name."""
    return len(keys) <= MAX_COLUMNS and {*map(type, keys)} == {str} and "" not in keys


def _encoded(
    model: FrozenModel, records: Sequence[Mapping[Any, Any]], as_table: bool
) -> FastResult:
    """Encode records whose keys are spelt as in training, and whose values can be read."""
    rows: list[list[Any]] = []
    issues = InputIssues(rows=len(records))
    for record in records:
        rows.append(cells := [])
        for feature, (low, high) in zip(model.schema.inputs, model.ranges.safe, strict=True):
            column = feature.column
            try:
                value = record[column.name]
                is_number = type(value) in _NUMBER_TYPES and column.kind == "number"
                if not is_number and not isinstance(value, str) and isinstance(value, Sized):
                    return None
                cell = read_cell(value, column)
            except (KeyError, ValueError):
                return None
            if as_table and not is_number and not _reads_alike(value, cell, column):
                return None
            if cell is None:
                if not feature.had_missing:
                    issues.missing[column.name] = issues.missing.get(column.name, 0) + 1
            elif feature.range:
                if not low <= cast(float, cell) <= high:
                    return None
            elif feature.scorer and len(cast(str, cell)) > MAX_CHARACTERS:
                return None
            cells.append(cell)
        if None in cells and _may_have_fault(record, cells):
            return None
    inputs = encode_cells(model, rows, issues)
    is_shifted = len(rows) >= MIN_LOST_ROWS and model.shifted_inputs(inputs)
    may_lack = may_lack_hour(model, inputs) or model.lacks_exposure(inputs)
    return None if is_shifted or may_lack else (inputs, issues)


def _may_have_fault(record: Mapping[Any, Any], cells: Sequence[object]) -> bool:
    """Say whether a record is empty, or may hold a missing value under another spelling."""
    has_namesakes = len(record) > len(cells) and len({*map(text_key, record)}) < len(record)
    return has_namesakes or cells.count(None) == len(cells)


def _reads_alike(value: object, cell: Any, column: Column) -> bool:
    """Say whether a column gives a value the same cell, and no warning or error.

    A column weighs all its texts to choose a decimal mark or a date order. It has no choice to
    make if each of them is written as in training.
    """
    if cell is None:
        return True
    if column.kind == "date" and abs(cell) > _EXACT_DAYS:
        return type(value) is date
    if has_layout(column) and column.date_order:
        marked = with_marks(trim(str(value)), column.units[0])
        return read_date(marked, column.date_order) is not None
    if not isinstance(value, str):
        if isinstance(value, float) and column.kind == "category":
            return not re.match(AMBIGUOUS_NUMBER, cell)
        is_zoned_time = isinstance(value, time) and value.tzinfo is not None
        return isinstance(value, _TYPES[column.kind]) and not is_zoned_time
    if column.kind == "number":
        return bool(read_number(trim(value), column.decimal or ".") == cell)
    if column.kind == "date" and column.date_order and not value[:4].isdigit():
        return read_date(trim(value), column.date_order) is not None
    return value.isascii() or not _SURROGATE.search(value)


def encode_cells(model: FrozenModel, rows: list[list[Any]], issues: InputIssues) -> Floats:
    """Return the matrix of rows that `read_cell` gave, and count their unseen categories.

    The rows are overwritten.
    """
    for index, feature in model.string_inputs:
        if feature.scorer:
            for row, score in zip(
                rows, feature.scorer.scores([r[index] for r in rows]), strict=True
            ):
                row[index] = score
            continue
        for row in rows:
            cell = row[index]
            row[index] = code = model.encoder.code(index, cell)
            if code != code and cell is not None and is_unseen(code):
                name = feature.column.name
                issues.unseen[name] = issues.unseen.get(name, 0) + 1
                issues.examples.setdefault(name, cell)
    return np.array(rows, np.float64)


def score_array(model: FrozenModel, array: NDArray[Any], threads: Threads) -> FastResult:
    """Score an array of numbers, for a model whose inputs are all numbers."""
    inputs = model.schema.inputs
    is_plain = all(
        feature.column.kind == "number" and not feature.column.missing for feature in inputs
    )
    if not is_plain or array.dtype.kind not in "biuf" or array.shape[1:] != (len(inputs),):
        return None
    never_missing = [index for index, feature in enumerate(inputs) if not feature.had_missing]

    def score(rows: slice) -> tuple[Floats, Ints, bool]:
        values = np.asarray(model.rounded(array[rows]), np.float64)
        is_odd = model.ranges.no_readings(values) or (is_many and model.ranges.shifted(values))
        missing = np.isnan(values[:, never_missing]).sum(axis=0)
        return model.probability(values), missing, bool(is_odd) or model.lacks_exposure(values)

    ranges, is_many = even_ranges(len(array)), len(array) >= MIN_LOST_ROWS
    probabilities, missing_counts, are_odd = zip(
        *(threads.map if ranges[1:] else map)(score, ranges), strict=True
    )
    if any(are_odd):
        return None
    counts = zip(never_missing, np.sum(missing_counts, axis=0).tolist(), strict=True)
    missing = {inputs[index].column.name: count for index, count in counts if count}
    if missing and len(missing) == len(never_missing) and np.isnan(array).all(axis=1).any():
        return None  # an empty row has no score
    return np.concatenate(probabilities), InputIssues(len(array), missing=missing)
