"""Spellings that would be read as one category, though the training rows show that they are not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.names.identifiers import are_answers, name_key
from rarecast._core.names.naming import zeros_matter
from rarecast._dataset.profile import DataProfile
from rarecast._findings.columns import SPELLINGS_KEPT_APART
from rarecast._metrics.association import p_value_of_difference
from rarecast._rows.targets import Targets
from rarecast._tables.names import listed, quoted
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.spelling import MISSING, trim

_MAX_ANSWERS = 20  # the first spellings of a category show whether it holds answers
_MIN_ROWS = 20  # of a spelling, in the sample
_SIGNIFICANCE = 0.001  # over all the spellings of a table
_MAX_TESTS = 200  # for each column, spent on its commonest levels

Cells = list[str | None]  # as the table has them


@dataclass(frozen=True)
class _Merged:
    """The common spellings that are read as one, commonest first, each with its cells."""

    by: Literal["missing", "key", "trimming"]
    read_as: str
    spellings: dict[str, Cells]

    @property
    def apart(self) -> list[str]:
        """The spellings that need a name of their own. One keeps the name that they share."""
        shares = self.by == "missing" or self.read_as in self.spellings
        keeper = self.read_as if shares else next(iter(self.spellings))
        return [text for text in self.spellings if text != keeper]


def keep_spellings_apart(
    columns: Sequence[Column], profile: DataProfile, training: Bools
) -> tuple[list[Column], list[Finding]]:
    """Return the columns, with any spellings kept apart whose event rates differ beyond chance.

    ``training`` marks the training rows of the sample. Each column that changes has a note.
    """
    targets, tested = profile.targets.take(training), []
    for column in (column for column in columns if column.kind == "category"):
        cells = profile.written[column.name].alias("").filter(training)
        for merged in _merged_spellings(cells, column):
            tested.append((column, merged, _p_values(cells, merged, targets)))
    cutoff = _SIGNIFICANCE / max(1, sum(len(p_values) for _, _, p_values in tested))
    differing: dict[Column, list[_Merged]] = defaultdict(list)
    for column, merged, p_values in tested:
        if min(p_values) < cutoff:
            differing[column].append(merged)
    return (
        [_with_apart(column, differing.get(column, [])) for column in columns],
        [_note(column, merges) for column, merges in differing.items()],
    )


def with_other_forms(column: Column, cells: pl.Series) -> Column:
    """Record whether a category is recognised without its leading zeros, or as booleans."""
    if column.kind != "category" or column.zeros != "kept":
        return column
    names = cells.alias("").unique(maintain_order=True)
    if not names.str.contains("^[0-9]+$").any():
        levels = {name_key(name, column) for name in names.drop_nulls().head(_MAX_ANSWERS)}
        return structs.replace(column, boolean=are_answers(levels))
    return structs.replace(column, zeros="distinct" if any(zeros_matter(names)) else "ignored")


def _merged_spellings(cells: pl.Series, column: Column) -> Iterator[_Merged]:
    """Yield each set of common spellings that one step of reading makes equal."""
    counts = cells.alias("text").value_counts(name="rows")
    common = counts.filter(counts["rows"] >= _MIN_ROWS).rows()
    steps: dict[tuple[Literal["missing", "key", "trimming"], str], dict[str, Cells]] = {}
    for cell, _ in sorted(common, key=lambda counted: (-counted[1], repr(counted[0]))):
        if read_cell(cell, column) is not None:
            text = trim(cell)
            steps.setdefault(("key", name_key(text, column)), {}).setdefault(text, []).append(cell)
            steps.setdefault(("trimming", text), {})[cell] = [cell]
        elif column.missing is None:  # the user who lists the spellings has said that they are one
            word = trim(cell or "").lower()
            steps.setdefault(("missing", ""), {}).setdefault(word, []).append(cell)
    room = _MAX_TESTS
    for (by, read_as), spellings in steps.items():
        if len(tested := dict(list(spellings.items())[:room])) > 1:
            yield _Merged(by, read_as, tested)
            room -= len(tested)


def _p_values(cells: pl.Series, merged: _Merged, targets: Targets) -> list[float]:
    """Test each spelling against the others. Two spellings need one test."""
    marks = [
        cells.is_in(variants, nulls_equal=True).to_numpy() for variants in merged.spellings.values()
    ]
    rows = np.logical_or.reduce(marks)
    among = targets.take(rows)
    return [
        p_value_of_difference(is_spelling[rows], among.event, among.cluster)
        for is_spelling in (marks if marks[2:] else marks[:1])
    ]


def _with_apart(column: Column, merges: Sequence[_Merged]) -> Column:
    if words := {text for merged in merges if merged.by == "missing" for text in merged.apart}:
        column = structs.replace(column, missing=tuple(sorted(MISSING - words)))
    exact = {text for merged in merges if merged.by != "missing" for text in merged.apart}
    return structs.replace(column, exact=tuple(sorted(exact)))


def _note(column: Column, merges: Sequence[_Merged]) -> Finding:
    missing = [merged for merged in merges if merged.by == "missing"]
    values = [trim(merged.spellings[word][0] or "") for merged in missing for word in merged.apart]
    names = [text for merged in merges if merged.by != "missing" for text in merged.spellings]
    kept = [f"{listed(values)} apart from missing"] if values else []
    if names:
        kept.append(f"{listed(names)} apart")
    return SPELLINGS_KEPT_APART(column=quoted(column.name), kept=", and ".join(kept))
