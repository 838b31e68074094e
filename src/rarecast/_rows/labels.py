"""Counting a table's labels, and finding the rows that have no label that counts."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rarecast._core.column import Column, Roles
from rarecast._core.finding import Finding
from rarecast._core.label import Label
from rarecast._core.runner import Runner
from rarecast._core.text import text_key
from rarecast._findings.labels import MOSTLY_UNLABELLED, ONLY_RARE_LABEL_FILLED, UNLABELLED_LEFT_OUT
from rarecast._roles.columns import times_of
from rarecast._roles.labels import LabelCells
from rarecast._rows.maturity import Maturity
from rarecast._scan import Collector, batches_of, scan
from rarecast._tables.table import Batch, Part, Table

# A column with more labels than this is not a target, and counting on would only fill memory.
_MAX_LABELS = 1000

_MIN_AFTER_GAPS, _NEARLY_ALL = 20, 0.9  # rows, and a share of them


@dataclass(frozen=True)
class LabelCounts:
    """How many rows carry each label, and where each part starts."""

    parts: list[tuple[Part, int]]
    labels: dict[Label, int]
    unlabelled: int
    findings: list[Finding]  # about the rows that are left out
    unreported: int  # the rows with an empty label that count as non-events so far

    @property
    def rows(self) -> int:
        """The rows that have a label."""
        return sum(self.labels.values()) + self.unreported

    @property
    def has_gaps(self) -> bool:
        """Whether some labels are missing, or are empty where most non-events are written out."""
        return bool(self.unlabelled) or 0 < 2 * self.unreported < self.rows

    @property
    def unlabelled_share(self) -> float:
        """The share of the rows that should have a label, and have none."""
        return self.unlabelled / max(self.rows + self.unlabelled, 1)


class CountedLabels(NamedTuple):
    """The labels of some rows, as they are written. None stands for no label."""

    labels: Counter[str | None]  # the labels that count
    immature: int  # the rows whose time rules their label out
    after_gaps: Counter[str | None]  # the labels of the rows that follow an unlabelled row
    unreported: int


def label_counter(roles: Roles, maturity: Maturity | None) -> Collector[Batch, CountedLabels]:
    """Return the collector that counts the labels that are known."""
    columns = [
        roles.target,
        *roles.labels.columns,
        *roles.of_earlier_rows,
        *([maturity.time] if maturity else []),
    ]
    return Collector(partial(_count_batch, roles, maturity), _merged, columns, takes_empty=True)


def count_labels(
    table: Table, roles: Roles, runner: Runner, maturity: Maturity | None = None
) -> LabelCounts:
    """Count the labels that are known, reading no feature."""
    present = tuple(column for column in roles.of_earlier_rows if table.has(column.name))
    counter = label_counter(structs.replace(roles, of_earlier_rows=present), maturity)
    results = scan(batches_of(table, runner), counter)
    return label_counts(table, roles.target, maturity, results[counter], results.part_rows)


def label_counts(
    table: Table,
    target: Column,
    maturity: Maturity | None,
    counted: CountedLabels,
    part_rows: Sequence[int],
) -> LabelCounts:
    """Give the counted labels their types, and report the rows that are left out."""
    counts, starts = counted.labels.copy(), accumulate(part_rows, initial=0)
    unlabelled = counts.pop(None, 0)
    labelled = counts.total() + counted.unreported
    findings = _unlabelled_findings(table, target, unlabelled, labelled)
    findings += _one_sided_findings(table, target, counted.after_gaps, counts)
    if maturity:
        findings += maturity.findings(table.name, counted.immature, labelled)
    texts = {str(text): count for text, count in counts.items()}
    labels: Counter[Label] = Counter()
    for text, label in _typed_labels(texts, table, target).items():
        labels[label] += texts[text]
    parts = list(zip(table.parts, starts, strict=False))
    return LabelCounts(parts, dict(labels), unlabelled, findings, counted.unreported)


def _unlabelled_findings(
    table: Table, target: Column, unlabelled: int, labelled: int
) -> list[Finding]:
    """Count the rows that are left out. If they are most rows, the rest cannot stand for them."""
    if unlabelled > labelled > 0:
        return [
            MOSTLY_UNLABELLED(
                table=table.name, target=target.name, unlabelled=unlabelled, labelled=labelled
            )
        ]
    return [UNLABELLED_LEFT_OUT(target=target.name, unlabelled=unlabelled)] if unlabelled else []


def _one_sided_findings(
    table: Table, target: Column, after_gaps: Counter[str | None], counts: Counter[str | None]
) -> list[Finding]:
    """Refuse a table in which, wherever labels are missing, only the rare label is filled in."""
    [(label, count)] = after_gaps.most_common(1) or [(None, 0)]
    if count < max(_MIN_AFTER_GAPS, _NEARLY_ALL * after_gaps.total()):
        return []
    if 2 * counts[label] >= counts.total():
        return []
    return [ONLY_RARE_LABEL_FILLED(table=table.name, target=target.name, label=label)]


def _count_batch(roles: Roles, maturity: Maturity | None, batch: Batch) -> CountedLabels:
    cells, is_mature = LabelCells(batch, roles.target, roles.labels), np.ones(batch.rows, np.bool_)
    if maturity:
        times = times_of(batch, maturity.time)
        is_mature = maturity.counts(times) | np.isnan(times)
    is_case = ~cells.blocked
    for column in roles.of_earlier_rows:
        is_case &= (batch.frame[column.name].is_null() | cells.written.is_not_null()).to_numpy()
    labels = cells.written.alias("label").filter(is_mature & is_case & ~cells.unreported)
    if roles.exposure:  # large counts are many labels, and all mean that there was an event
        labels = labels.str.replace(r"^[1-9][0-9]{2,14}(\.0)?$", "100")
    following = labels[1:].filter(labels[:-1].is_null()) if labels.has_nulls() else labels.clear()
    counts, after_gaps = (
        Counter(dict(values.value_counts().iter_rows()) if len(values) else {})
        for values in (labels, following.drop_nulls())
    )
    immature, unreported = map(np.count_nonzero, (~is_mature, is_mature & cells.unreported))
    return CountedLabels(counts, int(immature), after_gaps, int(unreported))


def _merged(parts: Sequence[CountedLabels]) -> CountedLabels:
    labels, after_gaps = Counter[str | None](), Counter[str | None]()
    for part in takewhile(lambda _: len(labels) <= _MAX_LABELS, parts):
        labels.update(part.labels)
        after_gaps.update(part.after_gaps)
    immature, unreported = sum(p.immature for p in parts), sum(p.unreported for p in parts)
    return CountedLabels(labels, immature, after_gaps, unreported)


def _typed_labels(texts: Collection[str], table: Table, target: Column) -> dict[str, Label]:
    """Convert labels from text to the column's stored type, or to the type that they spell."""
    dtype, keys = table.dtype(target.name), {text: text_key(text) for text in texts}
    if dtype is not None and dtype.is_float():
        return {text: float(text) for text in texts}
    if dtype is None or dtype.to_python() in (int, bool):
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", key) for key in keys.values()):
            return {text: int(key) for text, key in keys.items()}
        if set(keys.values()) <= {"true", "false"}:
            return {text: key == "true" for text, key in keys.items()}
    return {text: text for text in texts}
