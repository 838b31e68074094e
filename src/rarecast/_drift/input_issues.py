"""Cells that a model was not trained for: counted during scoring, and reported at the end."""

from collections import Counter

import numpy as np
import polars as pl
from msgspec import Struct, structs

from rarecast._core.arrays import Bools, Floats
from rarecast._core.finding import Finding
from rarecast._drift.faults import FaultCount
from rarecast._drift.reference import DriftCounts
from rarecast._features.inputs import Schema, is_unseen
from rarecast._features.text.terms import MAX_CHARACTERS
from rarecast._findings.columns import SCORED_TEXT_CUT


class InputIssues(Struct, frozen=True, eq=False):
    """Counts of cells that the model was not trained for, by column. They add across batches."""

    rows: int = 0
    unseen: dict[str, int] = {}  # `unseen` and `missing` leave out the rows that have a fault
    missing: dict[str, int] = {}
    examples: dict[str, str] = {}  # the first unseen category of each column
    drift: DriftCounts | None = None
    reading: tuple[Finding, ...] = ()  # the findings from reading the batches, without duplicates
    faults: dict[str, FaultCount] = {}  # by code
    undecided: int = 0  # the rows that a fault has left with no prediction
    # The count of unusual numbers in each column that has left its range.
    shifted: dict[str, int] = {}

    @property
    def unreadable(self) -> dict[str, int]:
        """The number of unreadable cells in each input that has any."""
        count = self.faults.get("unreadable-value")
        return count.columns if count else {}

    def without_examples(self) -> "InputIssues":
        """Return the counts alone, for a report: an unseen category may be a person's name."""
        return structs.replace(self, examples={})

    def __add__(self, later: "InputIssues") -> "InputIssues":
        faults = dict(self.faults)
        for code, count in later.faults.items():
            faults[code] = faults[code] + count if code in faults else count
        return InputIssues(
            self.rows + later.rows,
            dict(Counter(self.unseen) + Counter(later.unseen)),
            dict(Counter(self.missing) + Counter(later.missing)),
            later.examples | self.examples,
            self.drift + later.drift if self.drift and later.drift else self.drift or later.drift,
            self.reading
            + tuple(finding for finding in later.reading if finding not in self.reading),
            faults,
            self.undecided + later.undecided,
            dict(Counter(self.shifted) + Counter(later.shifted)),
        )


def count_input_issues(
    schema: Schema, frame: pl.DataFrame, inputs: Floats, faulty: Bools | None
) -> InputIssues:
    """Count unseen categories and newly missing values, in the rows that are not ``faulty``."""
    unseen, missing, examples = {}, {}, {}
    counts = True if faulty is None else ~faulty
    nulls = {series.name: series.null_count() for series in frame.get_columns()}
    for index, input_ in enumerate(schema.inputs):
        name, is_category = input_.column.name, input_.column.kind == "category"
        is_new = nulls[name] and not input_.had_missing
        if is_new and (count := int((is_empty(frame[name]) & counts).sum())):
            missing[name] = count
        if is_category and (unknown := np.flatnonzero(is_unseen(inputs[:, index]) & counts)).size:
            texts = frame.get_column(name).alias("").gather(unknown).drop_nulls()
            if len(texts):
                unseen[name], examples[name] = len(texts), texts[0]
    return InputIssues(frame.height, unseen, missing, examples)


def is_empty(column: pl.Series) -> Bools:
    """Mark a column's missing values."""
    return np.asarray(column.alias("").is_null().to_numpy())


def text_findings(schema: Schema, frame: pl.DataFrame) -> list[Finding]:
    """Report the text columns that have a cell too long to be read in full."""
    return [
        SCORED_TEXT_CUT(names=f'"{name}"', limit=MAX_CHARACTERS)
        for name in (column.name for column in schema.columns if column.kind == "text")
        if (frame[name].alias("").str.len_chars() > MAX_CHARACTERS).any()
    ]
