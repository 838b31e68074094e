"""Which columns a model reads, and the levels of its categories."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import polars as pl

from rarecast._core.columns import Column
from rarecast._core.findings import Finding
from rarecast._core.text import text_key
from rarecast._features.schema import Input, Schema
from rarecast._training.survey import Survey

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid)($|[\W_]))|[a-z]I[Dd]$|^ID[a-z]")
_FEWEST_ROWS_TO_TELL = 50
_REASONS = {
    "identifier-column": (
        "Left out, because nearly every row has a value of its own, as an identifier does: {}. "
        "To use one anyway, state its kind in types (--types)."
    ),
    "constant-column": "Left out, because they are empty or hold one value: {}.",
}


def choose_inputs(
    survey: Survey, columns: Sequence[Column], stated: Collection[str]
) -> tuple[Schema, list[Finding]]:
    """Keep the columns that can carry information. One whose kind was stated is no identifier."""
    inputs, left_out = [], defaultdict(list)
    for column in columns:
        values = survey.frame[column.name]
        if values.n_unique() == 1:
            left_out["constant-column"].append(f'"{column.name}"')
        elif column.name not in stated and _identifies_rows(values, survey.keep_rate):
            left_out["identifier-column"].append(f'"{column.name}"')
        else:
            levels = _levels(survey, column.name) if column.kind == "category" else ()
            inputs.append(Input(column, levels, column.name in survey.has_missing))
    findings = [
        Finding(code, "info", _REASONS[code].format(", ".join(names)))
        for code, names in left_out.items()
    ]
    return Schema(tuple(inputs)), findings


def _identifies_rows(values: pl.Series, keep_rate: float) -> bool:
    present = values.drop_nulls()
    # A value that repeats in the table seldom repeats in a thin sample, so allow fewer repeats.
    repeats_allowed = 0.05 * keep_rate * len(present)
    if len(present) < _FEWEST_ROWS_TO_TELL or len(present) - present.n_unique() > repeats_allowed:
        return False
    if present.dtype == pl.String:
        return True
    if present.dtype != pl.Float64 or not (present == present.floor()).all():
        return False
    numbers = present.to_numpy()
    counts_rows = numbers.max() - numbers.min() < 2 * len(numbers) / keep_rate
    return bool(counts_rows or _IDENTIFIER_NAME.search(values.name))


def _levels(survey: Survey, name: str) -> tuple[str, ...]:
    # Of too many levels, those of a label-blind draw: or being known would mark the events.
    spellings = survey.spellings[name] or survey.frame[name].filter(survey.label_blind).drop_nulls()
    missing = [""] if name in survey.has_missing else []
    return tuple(sorted({*map(text_key, spellings), *missing}))
