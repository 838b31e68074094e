"""Faults that leave single rows with no score: marked in a batch, counted, and reported.

An output that has nulls gives them to these rows, and scores the rest. Any other output stops.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rarecast._core.arrays import Bools
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.refusals import Allowed, enforce, refusal
from rarecast._tables.names import quoted
from rarecast._tables.table import Batch

# The probability is known, and the rule lacks a value. Nothing can overrule that.
NO_DECISION = "no-decision"
_MAX_NAMED = 8
# For each code: the cause, with a place for the counts of its columns, and the remedy.
_WORDS = {
    "unreadable-value": (
        "cells cannot be read as in training: {}",
        "Write them as in training: a date in its form and unit, with all its digits, and a time "
        "not as a duration. Or say how they are written with decimal, thousands or date_order.",
    ),
    "newly-missing": (
        "every column of the model is empty: {}",
        "Fill in such rows, or drop them.",
    ),
    "time-missing": (
        "a time that the model needs is missing, is far from all others, or is a date with no time "
        "of day: {}",
        "Correct the times, or drop such rows.",
    ),
    "out-of-range": (
        "a number is far from all of training's, as a code for no value (-1, 9999) or another unit "
        "would be: {}",
        "Empty the cells that are codes, or convert the unit.",
    ),
    "duplicate-columns": (
        "a column of the model is empty, and one that has its name in another case or padding is "
        "filled: {}",
        "If the two are one column, give it one name. If not, leave the other out.",
    ),
    NO_DECISION: (
        "the threshold rule lacks a period, or a cost of zero or more: {}",
        "Fill in the column, or fix its cells.",
    ),
}


class Fault(NamedTuple):
    """The rows of a batch that one column leaves with no score. Of no column: the whole row."""

    code: str
    column: str
    rows: Bools


class FaultCount(Struct, frozen=True):
    """The rows that have one kind of fault, by column, and the place of the first."""

    columns: dict[str, int]
    first: str

    def __add__(self, later: "FaultCount") -> "FaultCount":
        return FaultCount(dict(Counter(self.columns) + Counter(later.columns)), self.first)


def rows_with(faults: Iterable[Fault]) -> Bools | None:
    """Mark the rows that have any of the faults. None stands for no row."""
    masks = [fault.rows for fault in faults]
    return np.logical_or.reduce(masks) if masks else None


def count_faults(faults: Sequence[Fault], batch: Batch, start: int) -> dict[str, FaultCount]:
    """Count by code the faults of a batch's rows from ``start`` on."""
    counts = {}
    for code in dict.fromkeys(fault.code for fault in faults):
        own = [fault for fault in faults if fault.code == code]
        first = batch.locate(start + min(int(fault.rows.argmax()) for fault in own))
        counts[code] = FaultCount({fault.column: int(fault.rows.sum()) for fault in own}, first)
    return counts


def describe_fault(code: str, count: FaultCount, rows: int, outcome: str = "") -> str:
    """Give the place, the cause, what became of the rows if that is given, and the remedy."""
    cause, remedy = _WORDS[code]
    cause = cause.format(column_counts(count.columns, rows))
    return " ".join(filter(None, [f"{count.first}: {cause}.", outcome, remedy]))


def allowed_outcome(code: str) -> str:
    """Say what becomes of the cells that have an allowed fault."""
    is_kept = code in ("time-missing", "out-of-range")
    return f"Such cells were scored as {'they are' if is_kept else 'missing'}."


def fault_findings(
    counts: dict[str, FaultCount], rows: int, allow: Allowed, has_nulls: bool
) -> list[Finding]:
    """Return a warning for each kind of fault if its rows got nulls, and else a refusal."""
    findings = []
    for code, count in counts.items():
        if code in allow:
            message = describe_fault(code, count, rows, allowed_outcome(code))
            findings.append(refusal(code, message))
        elif has_nulls:
            lacks = "prediction" if code == NO_DECISION else "probability and prediction"
            message = describe_fault(code, count, rows, f"Such rows have a null {lacks}.")
            findings.append(Finding(code, "warning", message))
        elif code != NO_DECISION:
            findings.append(refusal(code, describe_fault(code, count, rows)))
    if NO_DECISION in counts and not has_nulls:
        enforce(findings, allow)  # an unreadable cell may be the cause
        raise DataError(describe_fault(NO_DECISION, counts[NO_DECISION], rows))
    return findings


def column_counts(counts: dict[str, int], rows: int, examples: Mapping[str, str] = {}) -> str:
    """List the columns that have the most affected rows, for a message."""
    names = sorted(counts, key=lambda name: (-counts[name], name))
    listed = [
        (f"{quoted(name)} in " if name else "")
        + f"{counts[name]:,} of {rows:,} rows"
        + (f" (such as {quoted(examples[name])})" if name in examples else "")
        for name in names[:_MAX_NAMED]
    ]
    if len(names) > _MAX_NAMED:
        listed.append(f"and {len(names) - _MAX_NAMED:,} more columns")
    return ", ".join(listed)
