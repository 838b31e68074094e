"""Telling a row of totals from a case. The whole table is read only if a row is suspect."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import cast

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.finding import Finding
from rarecast._findings.files import (
    FALSE_TOTALS,
    INNER_TOTALS,
    STATISTIC_ROW,
    STORED_TOTALS,
    SUMMARY_ROWS,
    TOTALS_SKIPPED,
)
from rarecast._tables.formats.header import cell_kind
from rarecast._tables.formats.source import Chunk, Locate, Source, SourceView
from rarecast._tables.names import quoted
from rarecast._tables.parsing.numbers import read_number, read_numbers
from rarecast._tables.parsing.reader import is_readable
from rarecast._tables.parsing.spelling import MISSING, all_as_text, as_text, trim, trim_all

TAIL_ROWS = 30
_WORDS = "total|sum|gesamt|ergebnis|totaal|razem|合計|合计|总计|итого"  # every label holds one
_LABEL = re.compile(rf"((grand |sub-?)?totals?|totale|summe|gesamtergebnis|{_WORDS}) ?:?", re.I)
# A subtotal's label may name its group, as in "West Total" or "Total West".
_INNER_LABEL = re.compile(rf"(?i)^((.*\s)?{_LABEL.pattern}|{_LABEL.pattern}(\s+\S+){{1,3}})\s*$")
_MEANS = (
    "average|avg|mean|mittelwert|durchschnitt|gemiddelde?|moyenne|promedio|m[eé]dia|[sś]rednia"
    "|平均[値值]?|среднее( значение)?"
)
_STATISTIC = re.compile(rf"({_MEANS}|median|count|min(imum)?|max(imum)?) ?[.:]?", re.I)
_MIN_SUMMANDS = 4
_MAX_COLUMNS = 50
_FAR_LARGER = 20  # a labelled row this many times larger than every case holds totals
_ROUNDING = 1e-3  # the relative error of a sum of cells that were rounded for display

ReadColumns = Callable[[Sequence[int]], Iterable[Mapping[int, pl.Series]]]
"""Yields the text of the columns at some positions, chunk by chunk, from every row."""


def is_totals_label(cell: str) -> bool:
    """Say whether a cell is a word such as "Total"."""
    return bool(_LABEL.fullmatch(trim(cell)))


def _is_summary_label(cell: str) -> bool:
    return is_totals_label(cell) or bool(_STATISTIC.fullmatch(trim(cell)))


def totals_finding(
    place: str, tail: Sequence[Sequence[str]], decimal: str, read: ReadColumns, end: str = "last"
) -> Finding | None:
    """Return a note if the last row holds totals, a refusal if it may, and None if it is a case.

    ``tail`` has the table's last rows. For the ``end`` "first", it has the first ones in reverse.
    """
    *above, last = ([trim(cell) for cell in row[:_MAX_COLUMNS]] for row in tail)
    if not above:
        return None
    if end == "last" and (refused := _statistics_refusal(place, [*above, last])):
        return refused
    columns = list(zip(*above, strict=False))
    numbers = {
        position: number
        for position, cell in enumerate(last[: len(columns)])
        if (number := read_number(cell, decimal))
    }
    large = {p for p, number in numbers.items() if _is_large(number, columns[p], decimal)}
    at, label = next(((p, cell) for p, cell in enumerate(last) if cell), (0, ""))
    is_labelled = is_totals_label(label) and at < len(columns)
    is_statistic = _STATISTIC.fullmatch(label) and at < len(columns) and label not in columns[at]
    if end == "last" and is_statistic and numbers and _is_no_case(last, at, columns):
        return STATISTIC_ROW(place=place, label=quoted(label))
    if not (is_labelled or (large and 3 * len(large) >= len(numbers))):
        return None

    sums, namesakes = dict.fromkeys(numbers, 0.0), -1  # -1 leaves the last row uncounted
    for chunk in read(sorted({*numbers, at})):
        labels = chunk[at].str.strip_chars().str.to_lowercase()
        namesakes += int((labels == label.lower()).sum())
        for position in numbers:
            values = read_numbers(trim_all(chunk[position], MISSING))[decimal]
            sums[position] += float(values.sum())

    def summed(times: int) -> set[int]:
        """Return the columns in which the rows above add up to this many times the last."""
        return {
            p for p, n in numbers.items() if math.isclose(sums[p] - n, times * n, rel_tol=_ROUNDING)
        }

    def are_most(positions: set[int]) -> bool:
        return 2 * len(positions) >= max(1, len(numbers))

    evidence = bool(summed(1) & large), are_most(summed(1))
    is_lone_label = is_labelled and namesakes < 1
    if all(evidence) or (is_lone_label and (any(evidence) or _is_no_case(last, at, columns))):
        return TOTALS_SKIPPED(place=place, end=end)
    if (is_lone_label and large) or (is_labelled and are_most(summed(2))):
        return FALSE_TOTALS(place=place, end=end, label=quoted(label))
    return None


def has_totals_label(text: pl.Series, separator: str) -> bool:
    """Say quickly whether a field of some delimited text may be a word such as "Total"."""
    edge = rf'["\r\n\x{{{ord(separator):x}}}]'
    pattern = rf"(?i){_LABEL.pattern} *{edge}|(^|{edge}){_LABEL.pattern} "
    # Plain words are found five times as fast as the pattern.
    return bool(text.str.contains(f"(?i){_WORDS}").item() and text.str.contains(pattern).item())


def largest_rows(columns: Sequence[pl.Series]) -> set[int]:
    """Return the rows with a column's largest or least number. Any totals are among them."""
    if len(columns[0]) <= _MIN_SUMMANDS:
        return set()
    numbers = [c for c in columns[:_MAX_COLUMNS] if c.dtype.is_integer() or c.dtype.is_float()]
    return {row for c in numbers for row in (c.arg_max(), c.arg_min()) if row is not None}


def stored_totals(
    columns: Sequence[pl.Series], locate: Locate, extremes: set[int]
) -> list[Finding]:
    """Refuse any totals in typed columns, given their `largest_rows`.

    They are not skipped, as a program made the table and expects a score for each of its rows.
    """
    rows = len(columns[0])
    for end, at in (("first", 0), ("last", rows - 1)):
        texts = (column[at] for column in columns if rows > 1 and _is_text(column))
        may_be_sums = rows > TAIL_ROWS and at in extremes  # fewer rows may add up by chance
        if may_be_sums or any(_is_summary_label(text) for text in texts if text):
            tail = _end_rows(columns, end)
            if totals_finding("", tail, ".", lambda ps: [{p: all_as_text(columns[p]) for p in ps}]):
                return [STORED_TOTALS(place=locate(at), end=end)]
    return stored_inner_totals(columns, locate)


def _end_rows(columns: Iterable[pl.Series], end: str) -> list[list[str]]:
    """Return the rows at one end as text, with the outermost last."""
    near = (c.tail(TAIL_ROWS) if end == "last" else c.head(TAIL_ROWS) for c in columns)
    rows = [[as_text(value) or "" for value in row] for row in zip(*near, strict=True)]
    return rows if end == "last" else rows[::-1]


class TotalsRefused(SourceView):
    """A file of typed columns, or a piece of one. It is read in full only if a row is suspect."""

    def __init__(self, source: Source, whole: Source | None = None) -> None:
        super().__init__(source)
        self._whole = whole or source
        self._flat = [n for n in self.names.columns if is_readable(self.dtypes.get(n, pl.Null()))]
        self._at_ends: list[Finding] | None = None

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the source's chunks, with a refusal on any that has totals."""
        for position, chunk in enumerate(self.source.chunks(names, numbers)):
            refusals: list[Finding] = []
            if chunk.rows > _MIN_SUMMANDS and any(map(_may_end_in_sum, chunk.columns.values())):
                full = next(islice(self.source.chunks(self._flat, self._flat), position, None))
                columns = list(full.columns.values())
                refusals = stored_totals(columns, full.locate, largest_rows(columns))
                refusals = refusals or self._totals_of_all_chunks()
            elif chunk.rows <= TAIL_ROWS and (position or self.source is not self._whole):
                refusals = self._totals_of_all_chunks()  # the last rows are too few to judge by
            yield replace(chunk, findings=[*chunk.findings, *refusals])

    def pieces(self) -> Sequence[Source]:
        """Return the source's pieces, each with the same check."""
        return [TotalsRefused(piece, self._whole) for piece in self.source.pieces()]

    def _totals_of_all_chunks(self) -> list[Finding]:
        if self._at_ends is None:
            ends: dict[str, tuple[str, list[list[str]]]] = {}
            tail, count = list[list[str]](), 0
            for chunk in filter(lambda c: c.rows, self._whole.chunks(self._flat, self._flat)):
                columns, count = chunk.columns.values(), count + 1
                tail = [*tail, *_end_rows(columns, "last")][-TAIL_ROWS:]
                ends.setdefault("first", (chunk.locate(0), _end_rows(columns, "first")))
                ends["last"] = chunk.locate(chunk.rows - 1), tail
            self._at_ends = [
                STORED_TOTALS(place=place, end=end)
                for end, (place, rows) in ends.items()
                if count > 1 and totals_finding(place, rows, ".", self._as_text)
            ]
        return self._at_ends

    def _as_text(self, positions: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        names = [self._flat[position] for position in positions]
        for chunk in self._whole.chunks(names, names):
            yield {p: all_as_text(chunk.columns[self._flat[p]]) for p in positions}


def _may_end_in_sum(column: pl.Series) -> bool:
    """Say whether the first or last number reaches the others' sum, or is twice any of them."""
    if not (column.dtype.is_integer() or column.dtype.is_float()):
        return False
    inner, total = column[1:-1], float(column.sum())
    bounds = cast("tuple[float | None, ...]", (inner.min(), inner.max()))
    largest = max(abs(float(bound or 0)) for bound in bounds)
    return any(
        0 < 2 * largest < abs(end) or 0 < abs(total - end) * (1 - _ROUNDING) <= abs(end) >= largest
        for end in (float(column[0] or 0), float(column[-1] or 0))
    )


def stored_inner_totals(columns: Sequence[pl.Series], locate: Locate) -> list[Finding]:
    """Apply `inner_totals` to typed columns, if a row with an extreme number has a label."""
    rows = sorted(largest_rows(columns))
    cells = (cell for c in columns if rows and _is_text(c) for cell in c.gather(rows))
    is_suspect = any(cell and _INNER_LABEL.fullmatch(cell) for cell in cells)
    return inner_totals(columns, ".", locate) if is_suspect else []


def inner_totals(columns: Sequence[pl.Series], decimal: str, locate: Locate) -> list[Finding]:
    """Refuse labelled totals among the cases, such as subtotals or those of joined exports."""
    is_labelled = np.zeros(len(columns[0]), np.bool_)
    for column in filter(_is_text, columns):
        matches = column.cast(pl.String).str.contains(_INNER_LABEL.pattern)
        is_labelled |= matches.fill_null(False).to_numpy()
    rows = np.flatnonzero(is_labelled)
    if not 0 < 2 * len(rows) < len(is_labelled):
        return []
    gaps = np.array([column.is_null().to_numpy() for column in columns[:_MAX_COLUMNS]])
    gaps = gaps[gaps[:, ~is_labelled].mean(axis=1) < 0.1]  # keep the columns that cases fill
    is_sparse = 2 * gaps[:, rows].sum(axis=0) >= max(1, len(gaps) - 1)
    for column in columns[:_MAX_COLUMNS]:
        if column.dtype == pl.String:
            column = read_numbers(trim_all(column, MISSING))[decimal]
        if column.dtype.is_numeric():
            values = np.nan_to_num(column.cast(pl.Float64).to_numpy(), posinf=0, neginf=0)
            if (found := rows[_are_totals(values, is_labelled, is_sparse)]).size:
                return [INNER_TOTALS(place=locate(int(found[0])))]
    return []


def _are_totals(values: Floats, is_labelled: Bools, is_sparse: Bools) -> Bools:
    """Mark the labelled rows that sum the run of cases beside them, or that dwarf every case."""
    cases, own = np.where(is_labelled, 0, values), values[is_labelled]
    run = np.cumsum(is_labelled)
    sums, summands = np.bincount(run, cases), np.bincount(run, cases != 0)
    if summands.sum() < _MIN_SUMMANDS:
        return np.zeros_like(is_sparse)
    for side in (slice(None, -1), slice(1, None)):  # the runs above, and those below
        are_sums = np.isclose(sums[side], own, _ROUNDING, 0) & (summands[side] > 1)
        if 2 * are_sums.sum() >= len(own) and summands[side][are_sums].sum() >= 2 * _MIN_SUMMANDS:
            return np.asarray(are_sums)
    return np.asarray(np.abs(own) / np.where(is_sparse, 2, _FAR_LARGER) > np.abs(cases).max())


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _statistics_refusal(place: str, tail: Sequence[Sequence[str]]) -> Finding | None:
    """Refuse last rows such as an average, below a lone row of totals."""
    labels = [next(filter(None, row), "") for row in tail]
    others = [label for label in labels if label and not _STATISTIC.fullmatch(label)]
    totals = list(filter(is_totals_label, others))
    if not (_STATISTIC.fullmatch(labels[-1]) and totals and totals == others[-1:]):
        return None
    return SUMMARY_ROWS(place=place, first=quoted(totals[0]), last=quoted(labels[-1]))


def _is_large(number: float, above: Sequence[str], decimal: str) -> bool:
    """Say whether a number is over twice every number above it, as their sum would be."""
    summands = 0
    for cell in above:
        other = abs(read_number(cell, decimal) or 0)
        if not 2 * other < abs(number):
            return False
        summands += other > 0
    return summands >= _MIN_SUMMANDS


def _is_no_case(last: Sequence[str], label_at: int, columns: Sequence[Sequence[str]]) -> bool:
    """Say whether a label stands among numbers or dates, or its row lacks half a case's cells."""
    kinds = set(map(cell_kind, columns[label_at])) - {None}
    filled = [p for p, cells in enumerate(columns[: len(last)]) if p != label_at and all(cells)]
    lacking = sum(not last[position] for position in filled)
    return (bool(kinds) and "word" not in kinds) or 2 * lacking >= max(1, len(filled))
