"""Which columns a model reads, and the levels of its categories."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.columns import Column
from rarecast._core.findings import Finding
from rarecast._core.text import text_key
from rarecast._features.schema import Input, Schema
from rarecast._training.survey import Contents, Survey

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid)($|[\W_]))|[a-z]I[Dd]$|^ID[a-z]")
_FEWEST_ROWS_TO_TELL = 50
_MESSAGES = {
    "identifier-column": (
        "Left out, because nearly every row has a value of its own, as an identifier does: {}. "
        "To use one anyway, state its kind in types (--types)."
    ),
    "constant-column": "Left out, because they are empty or constant in training: {}.",
    "levels-dropped": (
        "There are too many categories to keep in {}, so the model knows only those in a random "
        "sample of the rows. It scores the rest, which are the rarer ones, as unknown."
    ),
}


def choose_inputs(
    survey: Survey,
    training: Bools,
    contents: Mapping[str, Contents],
    columns: Sequence[Column],
    stated: Collection[str],
) -> tuple[Schema, list[Finding]]:
    """Keep the columns that can carry information. One whose kind was stated is no identifier.

    ``training`` marks the survey's training rows, and ``contents`` is of all such rows.
    """
    inputs, noted = [], defaultdict(list)
    for column in columns:
        values, own = survey.frame[column.name], contents[column.name]
        if values.filter(training).n_unique() == 1:
            noted["constant-column"].append(f'"{column.name}"')
        elif column.name not in stated and _identifies_rows(values, survey.keep_rate):
            noted["identifier-column"].append(f'"{column.name}"')
        elif column.kind != "category":
            inputs.append(Input(column, (), own.has_missing))
        else:
            # Too many levels are cut to those of a uniform sample: the event-rich one would leak
            # the label.
            spellings = own.spellings or values.filter(survey.label_blind & training).drop_nulls()
            levels = {*map(text_key, spellings), *([""] if own.has_missing else [])}
            inputs.append(Input(column, tuple(sorted(levels)), own.has_missing))
            if own.spellings is None and survey.keep_rate < 1:
                noted["levels-dropped"].append(f'"{column.name}"')
    findings = [
        Finding(code, "info", _MESSAGES[code].format(", ".join(names)))
        for code, names in noted.items()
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
    counts_rows = float(numbers.max()) - float(numbers.min()) < 2 * len(numbers) / keep_rate
    return bool(counts_rows or _IDENTIFIER_NAME.search(values.name))
