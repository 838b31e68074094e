"""Cells that a model was not trained for: counted during scoring, and reported at the end."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl
from msgspec import Struct

from rarecast._core.arrays import Floats
from rarecast._core.finding import Finding
from rarecast._drift.reference import DriftCounts
from rarecast._features.inputs import Schema
from rarecast._features.text.terms import CUT_MESSAGE, MAX_CHARACTERS


class InputIssues(Struct, frozen=True, eq=False):
    """Counts of such cells by column, which can be added across batches."""

    rows: int = 0
    unseen: dict[str, int] = {}
    unreadable: dict[str, int] = {}
    missing: dict[str, int] = {}  # with the unreadable cells, which become missing
    examples: dict[str, str] = {}  # the first unseen category of each column
    drift: DriftCounts | None = None
    reading: tuple[Finding, ...] = ()  # the findings from reading the batches, without duplicates

    def __add__(self, later: "InputIssues") -> "InputIssues":
        return InputIssues(
            self.rows + later.rows,
            dict(Counter(self.unseen) + Counter(later.unseen)),
            dict(Counter(self.unreadable) + Counter(later.unreadable)),
            dict(Counter(self.missing) + Counter(later.missing)),
            later.examples | self.examples,
            self.drift + later.drift if self.drift and later.drift else self.drift or later.drift,
            self.reading + tuple(each for each in later.reading if each not in self.reading),
        )


def count_input_issues(
    schema: Schema, frame: pl.DataFrame, inputs: Floats, unreadable: Iterable[tuple[str, int]]
) -> InputIssues:
    """Count unseen categories, newly missing values and unreadable cells."""
    unseen, missing, examples = {}, {}, {}
    nulls = {series.name: series.null_count() for series in frame.get_columns()}
    for index, each in enumerate(schema.inputs):
        name, is_category = each.column.name, each.column.kind == "category"
        if nulls[name] and not each.had_missing:
            missing[name] = nulls[name]
        if is_category and (unknown := np.flatnonzero(np.isnan(inputs[:, index]))).size:
            texts = frame.get_column(name).alias("").gather(unknown).drop_nulls()
            if len(texts):
                unseen[name], examples[name] = len(texts), texts[0]
    counted = {name: count for name, count in unreadable if count}
    return InputIssues(frame.height, unseen, counted, missing, examples)


def text_findings(schema: Schema, frame: pl.DataFrame, absent: Collection[str]) -> list[Finding]:
    """Report the text columns that the table lacks, and those with a cell that is cut."""
    findings = []
    for name in (column.name for column in schema.columns if column.kind == "text"):
        if name in absent:
            message = (
                f'The model learnt from the text in "{name}", which these rows lack, so it is '
                "scored as missing. Add the column, or train with it in ignore (--ignore)."
            )
            findings.append(Finding("text-absent", "warning", message))
        elif (frame[name].alias("").str.len_chars() > MAX_CHARACTERS).any():
            findings.append(Finding("text-cut", "warning", CUT_MESSAGE.format(f'"{name}"')))
    return findings
