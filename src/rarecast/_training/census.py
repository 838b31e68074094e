"""The first pass: count the rows and the labels."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from rarecast._core.columns import Column
from rarecast._core.findings import Finding
from rarecast._core.forks import require_polars_threads
from rarecast._core.labels import Label
from rarecast._core.runner import Runner
from rarecast._core.text import text_key
from rarecast._tables.table import Part, Table

_MOST_LABELS = 1000  # past this the column is no outcome, and counting on would only fill memory


@dataclass(frozen=True)
class Census:
    """How many rows carry each label, and where each part starts."""

    parts: list[tuple[Part, int]]
    labels: dict[Label, int]
    unlabelled: int

    @property
    def rows(self) -> int:
        """The rows that have a label."""
        return sum(self.labels.values())

    def findings(self, target: str) -> list[Finding]:
        """Account for the rows that will be left out."""
        message = f'Rows with no label in "{target}" were left out: {self.unlabelled:,}.'
        return [Finding("unlabelled-rows", "warning", message)] if self.unlabelled else []


def take_census(table: Table, target: Column, runner: Runner) -> Census:
    """Read the target column alone."""
    require_polars_threads("Reading labels", unless_single=True)
    by_part = list(runner.map(partial(_count_part, target), table.parts))
    starts = accumulate((counts.total() for counts in by_part), initial=0)
    counts = sum(by_part, Counter())
    unlabelled = counts.pop(None, 0)
    texts = {str(text): count for text, count in counts.items()}
    labels: Counter[Label] = Counter()
    for text, label in _as_written(texts, table, target).items():
        labels[label] += texts[text]
    return Census(list(zip(table.parts, starts, strict=False)), dict(labels), unlabelled)


def _count_part(target: Column, part: Part) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for batch in part.batches([target]):
        counts.update(dict(batch.frame.to_series().alias("label").value_counts().iter_rows()))
        if len(counts) > _MOST_LABELS:
            break
    return counts


def _as_written(texts: Collection[str], table: Table, target: Column) -> dict[str, Label]:
    """Give labels, which are read as text, back the type that they had or that they spell."""
    dtype, keys = table.dtype(target.name), {text: text_key(text) for text in texts}
    if dtype is not None and dtype.is_float():
        return {text: float(text) for text in texts}
    if dtype is None or dtype.to_python() in (int, bool):
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", key) for key in keys.values()):
            return {text: int(key) for text, key in keys.items()}
        if set(keys.values()) <= {"true", "false"}:
            return {text: key == "true" for text, key in keys.items()}
    return {text: text for text in texts}
