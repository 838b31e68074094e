"""Data that can be scored without building a table: one record, or an array of plain numbers.

Each returns None for anything else, which a table then reads, or refuses with the reason.
"""

from collections.abc import Mapping, Sized
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Floats, Ints
from rarecast._core.runner import Threads
from rarecast._drift.input_issues import InputIssues
from rarecast._features.text.terms import MAX_CHARACTERS
from rarecast._model.model import FrozenModel
from rarecast._scoring.job import even_ranges
from rarecast._tables.parsing.cells import read_cell

FastScores = tuple[Floats, InputIssues] | None


def score_record(model: FrozenModel, record: Mapping[Any, Any]) -> FastScores:
    """Score a record whose keys are spelt as in training, and whose values can be read."""
    values: list[float] = []
    issues = InputIssues(rows=1)
    for index, each in enumerate(model.schema.inputs):
        column = each.column
        try:
            cell = record[column.name]
            if type(cell) is not float and type(cell) is not str and _is_collection(cell):
                return None
            cell = read_cell(cell, column)
        except (KeyError, ValueError):
            return None
        if cell is None and not each.had_missing:
            issues.missing[column.name] = 1
        if each.scorer:
            if len(cell or "") > MAX_CHARACTERS:
                return None
            values.append(each.scorer.scores([cell])[0])
            continue
        if column.kind != "category":
            values.append(nan if cell is None else cell)
            continue
        values.append(model.encoder.code(index, cell))
        if cell is not None and isnan(values[-1]):
            issues.unseen[column.name], issues.examples[column.name] = 1, cell
    log_odds = float(model.log_odds(np.array([values]))[0])
    return np.array([model.calibration.apply_one(log_odds)]), issues


def _is_collection(cell: object) -> bool:
    return isinstance(cell, Sized) and not isinstance(cell, str)


def score_array(model: FrozenModel, array: NDArray[Any], threads: Threads) -> FastScores:
    """Score an array of numbers, for a model whose inputs are all numbers."""
    inputs = model.schema.inputs
    is_plain = all(each.column.kind == "number" and not each.column.missing for each in inputs)
    if not is_plain or array.dtype.kind not in "biuf" or array.shape[1:] != (len(inputs),):
        return None
    never_missing = [index for index, each in enumerate(inputs) if not each.had_missing]

    def score(rows: slice) -> tuple[Floats, Ints]:
        values = np.asarray(array[rows], np.float64)
        return model.probability(values), np.isnan(values[:, never_missing]).sum(axis=0)

    ranges = even_ranges(len(array))
    probabilities, missing_counts = zip(
        *(threads.map if ranges[1:] else map)(score, ranges), strict=True
    )
    counts = zip(never_missing, np.sum(missing_counts, axis=0).tolist(), strict=True)
    missing = {inputs[index].column.name: count for index, count in counts if count}
    return np.concatenate(probabilities), InputIssues(len(array), missing=missing)
