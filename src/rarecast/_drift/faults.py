"""Faults that leave single rows with no score: marked in a batch, counted, and reported.

An output that can hold nulls gives nulls to these rows, and scores the rest. Any other output
stops.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from rarecast._core.arrays import Bools
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._findings.refusals import Allowed, enforce
from rarecast._findings.row_faults import ROW_FAULTS
from rarecast._tables.names import quoted
from rarecast._tables.table import Batch

_MAX_NAMED = 8


class Fault(NamedTuple):
    """The rows of a batch that one column leaves with no score; with no column, the whole row."""

    code: str
    column: str
    rows: Bools
    hint: str = ""  # a remedy for these cells, to follow the fault's usual one


class FaultCount(Struct, frozen=True):
    """The rows that have one kind of fault, by column, and the place of the first."""

    columns: dict[str, int]
    first: str
    hints: tuple[str, ...] = ()

    def __add__(self, later: "FaultCount") -> "FaultCount":
        columns = dict(Counter(self.columns) + Counter(later.columns))
        return FaultCount(columns, self.first, tuple(dict.fromkeys(self.hints + later.hints)))


def rows_with(faults: Iterable[Fault]) -> Bools | None:
    """Mark the rows that have any of the faults. None stands for no row."""
    masks = [fault.rows for fault in faults]
    return np.logical_or.reduce(masks) if masks else None


def count_faults(faults: Sequence[Fault], batch: Batch, start: int) -> dict[str, FaultCount]:
    """Count by code the faults of a batch's rows from ``start`` on."""
    counts = {}
    for code in dict.fromkeys(fault.code for fault in faults):
        with_code = [fault for fault in faults if fault.code == code]
        first = batch.locate(start + min(int(fault.rows.argmax()) for fault in with_code))
        columns = {fault.column: int(fault.rows.sum()) for fault in with_code}
        counts[code] = FaultCount(columns, first, tuple(f.hint for f in with_code if f.hint))
    return counts


def fault_findings(
    counts: dict[str, FaultCount], rows: int, allow: Allowed, has_nulls: bool
) -> list[Finding]:
    """Return a warning for each kind of fault if its rows got nulls, or else a refusal."""
    findings, error = [], None
    for code, count in counts.items():
        fault, columns = ROW_FAULTS[code], column_counts(count.columns, rows)
        fault = structs.replace(fault, remedy=" ".join([fault.remedy, *count.hints[:_MAX_NAMED]]))
        if code in allow:
            findings.append(fault.allowed(count.first, columns))
        elif has_nulls:
            findings.append(fault.nulled(count.first, columns))
        elif fault.can_be_allowed:
            findings.append(fault.refused(count.first, columns))
        else:
            error = fault.refused(count.first, columns).message
    if error:
        enforce(findings, allow)  # an unreadable cell may be the cause
        raise DataError(error)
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
