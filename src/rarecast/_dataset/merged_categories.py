"""Spellings that are read as one category, though their event rates say that they are several."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.text import percentage, text_key
from rarecast._dataset.sample import Sample
from rarecast._metrics.association import p_value_of_difference
from rarecast._tables.names import quoted
from rarecast._tables.parsing.cells import read_cell
from rarecast._tables.parsing.spelling import trim

_MIN_ROWS = 20  # of a spelling, in the sample
_SIGNIFICANCE = 0.001  # over all the spellings of a table
_MAX_TESTS = 200  # in a column: those of its commonest levels
_MAX_SHOWN = 4

Level = list[str | None]  # the spellings that are read as one category, commonest first


def merged_category_findings(
    sample: Sample, written: pl.DataFrame, columns: Sequence[Column]
) -> list[Finding]:
    """Warn where common spellings of one category differ in event rate beyond chance.

    ``written`` has the sample's cells as the table has them. A column gets at most one finding on
    its missing values, and one on its other levels.
    """
    event, cluster = sample.targets.event, sample.targets.cluster
    tested = []
    for column in (each for each in columns if each.kind == "category"):
        cells = written[column.name].alias("")
        for level in _merged_levels(cells, column):
            rows = np.flatnonzero(cells.is_in(level, nulls_equal=True).to_numpy())
            own, groups = cells.gather(rows), None if cluster is None else cluster[rows]
            p_values = [
                p_value_of_difference(_marks(own, text), event[rows], groups)
                for text in (level if level[2:] else level[:1])
            ]
            tested.append((min(p_values), len(p_values), column, level))
    cutoff = _SIGNIFICANCE / max(1, sum(tests for _, tests, _, _ in tested))
    differing: dict[tuple[Column, bool], list[Level]] = defaultdict(list)
    for p_value, _, column, level in sorted(tested, key=lambda each: each[0]):
        if p_value < cutoff:
            differing[column, read_cell(level[0], column) is None].append(level)
    return [
        _finding(sample, written[column.name].alias(""), column, levels, is_missing)
        for (column, is_missing), levels in differing.items()
    ]


def _merged_levels(cells: pl.Series, column: Column) -> Iterator[Level]:
    """Yield the levels that have several common spellings, commonest first."""
    counts = cells.alias("text").value_counts(name="rows")
    common = counts.filter(counts["rows"] >= _MIN_ROWS).rows()
    levels: dict[str | None, Level] = defaultdict(list)
    for text, _ in sorted(common, key=lambda each: (-each[1], repr(each[0]))):
        value = read_cell(text, column)
        # The user who lists the spellings of missing has said that they are one.
        if value is not None or column.missing is None:
            levels[None if value is None else text_key(value)].append(text)
    room = _MAX_TESTS
    for level in levels.values():
        if len(level[:room]) > 1:
            yield level[:room]
            room = max(0, room - len(level))


def _marks(cells: pl.Series, text: str | None) -> Bools:
    return cells.eq_missing(text).to_numpy()


def _finding(
    sample: Sample, cells: pl.Series, column: Column, levels: Sequence[Level], is_missing: bool
) -> Finding:
    weight, event = sample.rows_represented() * sample.weights(), sample.targets.event
    rates = {
        text: float(np.average(event, weights=weight * _marks(cells, text))) for text in levels[0]
    }
    ranked = sorted(rates, key=lambda text: -rates[text])
    shown = ranked[: _MAX_SHOWN - 1] + ranked[_MAX_SHOWN - 1 :][-1:]
    spellings = ", ".join(
        f"{percentage(rates[text])} for {'no value' if text is None else quoted(text)}"
        for text in shown
    )
    cause = "as missing" if is_missing else "as one category, whatever their case and padding"
    more = f" The same holds for {len(levels) - 1:,} more of its categories." if levels[1:] else ""
    remedy = "rename one, such as by adding a suffix, in training and in scoring"
    if is_missing and (words := [text for text in shown if text and trim(text)]):
        remedy = (
            f'keep {quoted(words[0])} as a value with scan_table(data, missing=[]) (--missing "")'
        )
    message = (
        f"In {quoted(column.name)}, the event rate is {spellings}. These differ beyond chance, but "
        f"are read {cause}, so they get the same score.{more} If they mean different things, "
        f"{remedy}; if not, write them alike."
    )
    return Finding("categories-merged", "warning", message)
