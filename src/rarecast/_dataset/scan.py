"""Passes over a labelled table: each batch is summarised, and the summaries are merged in order."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.label import Label
from rarecast._core.refusals import refusal
from rarecast._core.runner import Progress, Runner, tracked
from rarecast._core.text import text_key
from rarecast._dataset.fingerprint import Fingerprint
from rarecast._dataset.maturity import Maturity
from rarecast._dataset.targets import TargetReader, Targets
from rarecast._roles.columns import times_of
from rarecast._tables.table import Batch, Part, Table

# beyond this the column is not a target, and counting on would only fill memory
_MAX_LABELS = 1000

S = TypeVar("S")
Summarise = Callable[[Targets, Batch], S]
Merge = Callable[[Sequence[S]], S]

_MERGE_EVERY = 32
_MIN_AFTER_GAPS, _NEARLY_ALL = 20, 0.9  # rows, and a share of them


@dataclass(frozen=True)
class LabelCounts:
    """How many rows carry each label, and where each part starts."""

    parts: list[tuple[Part, int]]
    labels: dict[Label, int]
    unlabelled: int
    findings: list[Finding]  # of the rows that are left out

    @property
    def rows(self) -> int:
        """The rows that have a label."""
        return sum(self.labels.values())


def count_table_labels(
    table: Table, target: Column, runner: Runner, maturity: Maturity | None = None
) -> LabelCounts:
    """Count the labels that are known, reading no feature."""
    require_polars_threads("Reading labels", unless_single=True)
    by_part = list(runner.map(partial(_count_part, target, maturity), table.parts))
    starts = accumulate((part.labels.total() + part.immature for part in by_part), initial=0)
    counts = sum((part.labels for part in by_part), Counter[str | None]())
    unlabelled = counts.pop(None, 0)
    findings = _unlabelled_findings(table, target, unlabelled, counts.total())
    after_gaps = sum((part.after_gaps for part in by_part), Counter[str | None]())
    findings += _one_sided_findings(table, target, after_gaps, counts)
    if maturity:
        left_out = sum(part.immature for part in by_part)
        findings += maturity.findings(table.name, left_out, counts.total())
    texts = {str(text): count for text, count in counts.items()}
    labels: Counter[Label] = Counter()
    for text, label in _typed_labels(texts, table, target).items():
        labels[label] += texts[text]
    return LabelCounts(
        list(zip(table.parts, starts, strict=False)), dict(labels), unlabelled, findings
    )


def _unlabelled_findings(
    table: Table, target: Column, unlabelled: int, labelled: int
) -> list[Finding]:
    """Count the rows that are left out. If they are most rows, the rest cannot stand for them."""
    if unlabelled > labelled > 0:
        message = (
            f'{table.name}, column "{target.name}": {unlabelled:,} rows have no label, and only '
            f"{labelled:,} have one. If an empty cell means that nothing happened, fill it in. If "
            "the labelled rows were picked out, as alerts are, then figures and probabilities from "
            "them do not hold for the rest. If they are a fair sample, drop the other rows."
        )
        return [refusal("unlabelled-rows", message)]
    message = f'Rows with no label in "{target.name}" were left out: {unlabelled:,}.'
    return [Finding("unlabelled-rows", "warning", message)] if unlabelled else []


class _PartCounts(NamedTuple):
    labels: Counter[str | None]  # those that count
    immature: int  # the rows whose time rules their label out
    after_gaps: Counter[str | None]  # the labels of the rows that follow one with none


def _one_sided_findings(
    table: Table, target: Column, after_gaps: Counter[str | None], counts: Counter[str | None]
) -> list[Finding]:
    """Refuse a table in which, wherever labels are missing, only the rare one is filled in."""
    [(label, count)] = after_gaps.most_common(1) or [(None, 0)]
    if count < max(_MIN_AFTER_GAPS, _NEARLY_ALL * after_gaps.total()):
        return []
    message = (
        f'{table.name}, column "{target.name}": among the rows that have no label, nearly every '
        f'labelled row is "{label}". Without those rows, it would seem too common. If an empty '
        "cell means that nothing happened, fill it in; if not, drop that whole part of the table."
    )
    return [refusal("unlabelled-rows", message)] if 2 * counts[label] < counts.total() else []


def _count_part(target: Column, maturity: Maturity | None, part: Part) -> _PartCounts:
    counts, after_gaps, immature = Counter[str | None](), Counter[str | None](), 0
    for batch in part.batches([target, maturity.time] if maturity else [target], strict=False):
        labels = batch.frame.to_series().alias("label")
        if maturity:
            times = times_of(batch, maturity.time)
            labels = labels.filter(maturity.counts(times) | np.isnan(times))
        immature += batch.rows - len(labels)
        counts.update(dict(labels.value_counts().iter_rows()))
        if labels.has_nulls():
            following = labels[1:].filter(labels[:-1].is_null()).drop_nulls()
            after_gaps.update(dict(following.value_counts().iter_rows()))
        if len(counts) > _MAX_LABELS:
            break
    return _PartCounts(counts, immature, after_gaps)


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


@dataclass(frozen=True)
class LabelledTable:
    """A table with a target, which can be scanned any number of times."""

    name: str
    parts: Sequence[tuple[Part, int]]  # each with the position of its first row
    reader: TargetReader
    runner: Runner
    progress: Progress

    def scan(
        self,
        stage: str,
        columns: Sequence[Column],
        summarise: Summarise[S],
        merge: Merge[S],
        *,
        raw: Sequence[str] = (),
        strict: bool = True,
        fingerprint: Fingerprint | None = None,
    ) -> S:
        """Summarise each batch of usable rows, and merge the summaries in order.

        An empty ``fingerprint`` is filled in the same pass.
        """
        task = partial(
            _scan_part, self.reader, columns, summarise, merge, raw, strict, deepcopy(fingerprint)
        )
        results = tracked(self.progress, stage, self.runner.map(task, self.parts), len(self.parts))

        def summaries() -> Iterator[S]:
            for of_part, its_fingerprint in results:
                if fingerprint and its_fingerprint:
                    fingerprint.merge(its_fingerprint)
                yield from of_part

        for merged in merge_in_order(merge, summaries()):
            return merged
        raise DataError(f"{self.name}: every row has a weight of zero or no label. Give some.")

    def empty_fingerprint(self, columns: Sequence[Column]) -> Fingerprint:
        """Return a fingerprint for a scan of these columns, and of those that have a role."""
        return Fingerprint.empty([*columns, *self.reader.columns], self.reader.roles.target)


def _scan_part(
    reader: TargetReader,
    columns: Sequence[Column],
    summarise: Summarise[S],
    merge: Merge[S],
    raw: Sequence[str],
    strict: bool,
    empty: Fingerprint | None,
    part: tuple[Part, int],
) -> tuple[list[S], Fingerprint | None]:
    fingerprint = deepcopy(empty)
    batches = reader.batches(*part, columns, raw, strict, fingerprint)
    summaries = (summarise(rows, batch) for rows, batch in batches if len(rows))
    return merge_in_order(merge, summaries), fingerprint


def merge_in_order(merge: Merge[S], summaries: Iterable[S]) -> list[S]:
    """Merge into at most one summary, holding only a few in memory at a time."""
    held: list[S] = []
    for summary in summaries:
        held.append(summary)
        if len(held) == _MERGE_EVERY:
            held = [merge(held)]
    return [merge(held)] if len(held) > 1 else held
