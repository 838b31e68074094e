"""The reasons of a few records, as `strongest` gives them for a table, without building a frame."""

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context
from math import isnan
from typing import Any, cast

import numpy as np
import polars as pl
from msgspec import Struct

from rarecast._core.arrays import Floats
from rarecast._model.model import FrozenModel
from rarecast._scoring.reasons import (
    FEATURE_DIGITS,
    SHORT_DIGITS,
    SHORT_UNITS,
    cells_as_text,
    largest,
    with_local_times,
)
from rarecast._scoring.words import strongest_words
from rarecast._tables.parsing.cells import typed_series


class Reason(Struct):
    """One of a record's strongest columns, and its effect on the log-odds."""

    column: str
    value: str | None
    effect: float


def reasons_of(
    model: FrozenModel, cells: Sequence[dict[str, Any]], inputs: Floats, effects: Floats, count: int
) -> list[list[Reason]]:
    """Return each record's reasons, given the cells that were read, and the model's inputs."""
    columns, by_record = model.schema.columns, []
    count = min(count, len(columns) - bool(model.exposure))
    for row, chosen in enumerate(largest(effects, count).tolist()):
        reasons = []
        for index in chosen:
            name, effect = columns[index].name, effects.item(row, index)
            if index < model.own_inputs:
                value = _own_value(model, index, cells[row][name], effect)
            else:
                value = _feature_value(model, name, inputs.item(row, index))
            reasons.append(Reason(name, value, effect))
        by_record.append(reasons)
    return by_record


def _own_value(model: FrozenModel, index: int, cell: Any, effect: float) -> str | None:
    column, scorer = model.schema.columns[index], model.schema.inputs[index].scorer
    if scorer:
        return strongest_words(scorer, [cell], np.array([effect >= 0]))[0]
    if cell is None or isinstance(cell, str):
        return cell
    if column.kind == "number":
        return _number(cell)
    shown = with_local_times(typed_series([cell], column).to_frame(column.name), [column])
    return cast(str, cells_as_text(shown.to_series().alias("")).item())


def _feature_value(model: FrozenModel, name: str, value: float) -> str | None:
    assert model.history is not None
    if isnan(value):
        return None
    if 0 < value < 1 and name in model.history.features_in_days:
        lengths = [(_rounded(value * count, SHORT_DIGITS), u) for u, count in SHORT_UNITS.items()]
        length, unit = next((pair for pair in lengths if pair[0] >= 1), lengths[-1])
        return f"{_number(length)} {unit}"
    return _number(_rounded(value, FEATURE_DIGITS))


def _rounded(value: float, digits: int) -> float:
    """Round to significant digits, with halves away from zero, as Polars does."""
    return float(Context(digits, ROUND_HALF_UP).create_decimal(value))


def _number(value: float) -> str:
    is_plain = 1e-4 <= abs(value) < 1e15 or not value  # Polars spells an exponent otherwise
    return repr(value).removesuffix(".0") if is_plain else cells_as_text(pl.Series([value])).item()
