"""Faults that leave single rows with no score. The level depends on what became of the rows."""

from typing import Literal

from msgspec import Struct

from rarecast._core.finding import Finding


class RowFault(Struct, frozen=True):
    """The words for one fault. Each method takes the place of the first row, and the counts."""

    code: str
    cause: str
    remedy: str
    scored_as: str = "missing"  # where the fault is allowed
    can_be_allowed: bool = True
    nulls: str = "probability and prediction"

    def refused(self, place: str, counts: str) -> Finding:
        """Stop a job whose output has no nulls."""
        return self._finding("refusal", place, counts)

    def allowed(self, place: str, counts: str) -> Finding:
        """Say how the cells were scored, as the user has overruled the refusal."""
        return self._finding("info", place, counts, f"Such cells were scored as {self.scored_as}.")

    def nulled(self, place: str, counts: str) -> Finding:
        """Warn that the rows have nulls in the output."""
        return self._finding("warning", place, counts, f"Such rows have a null {self.nulls}.")

    def unobserved(self, place: str, counts: str) -> Finding:
        """Warn that monitoring has left the rows out."""
        outcome = "Such rows have no score, and are left out of the observed figures."
        return self._finding("warning", place, counts, outcome)

    def _finding(
        self, level: Literal["info", "warning", "refusal"], place: str, counts: str, *outcome: str
    ) -> Finding:
        sentences = f"{place}: {self.cause}: {counts}.", *outcome, self.remedy
        return Finding(self.code, level, " ".join(sentences))


UNREADABLE_CELL = RowFault(
    "unreadable-value",
    "cells cannot be read as in training",
    "Write them as in training: a date in its form and unit, with all its digits, and a time not "
    "as a duration. Or say how they are written with decimal, thousands or date_order.",
)
COUNTED_DATES = (
    "If the numbers are a spreadsheet's serial numbers or Unix times, pass --types {option} (in "
    "Python, scan_table takes types=)."
)
EMPTY_ROW = RowFault(
    "newly-missing", "every column of the model is empty", "Fill in such rows, or drop them."
)
NO_TIME = RowFault(
    "time-missing",
    "a time that the model needs is missing, is far from all others, or is a date with no time of "
    "day",
    "Correct the times, or drop such rows.",
    scored_as="they are",
)
FAR_NUMBER = RowFault(
    "out-of-range",
    "a number is far from all of training's, as a code for no value (-1, 9999) or another unit "
    "would be",
    "Empty the cells that are codes, or convert the unit.",
    scored_as="they are",
)
SPLIT_COLUMN = RowFault(
    "duplicate-columns",
    "a column of the model is empty, and one that has its name in another case or padding is "
    "filled",
    "If the two are one column, give it one name. If not, leave the other out.",
)
NO_EXPOSURE = RowFault(
    "no-exposure",
    "the exposure is missing, negative or infinite",
    "Give each row the exposure to predict for, such as 1 for one unit.",
    can_be_allowed=False,
)
# The probability is known, and the rule lacks a value. Nothing can overrule that.
NO_DECISION = RowFault(
    "no-decision",
    "the threshold rule lacks a period or a cost",
    "Fill in the column, or fix its cells.",
    can_be_allowed=False,
    nulls="prediction",
)

ROW_FAULTS = {
    fault.code: fault
    for fault in (
        UNREADABLE_CELL,
        EMPTY_ROW,
        NO_TIME,
        FAR_NUMBER,
        SPLIT_COLUMN,
        NO_EXPOSURE,
        NO_DECISION,
    )
}
