"""A pass: one summary of each batch, merged across a table's parts wherever they are read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from rarecast._core.columns import Column
from rarecast._core.errors import DataError
from rarecast._core.progress import Progress, tracked
from rarecast._core.runner import Runner
from rarecast._tables.table import Batch, Part
from rarecast._training.outcomes import OutcomeReader, Outcomes

S = TypeVar("S")
Summarise = Callable[[Outcomes, Batch], S]
Merge = Callable[[Sequence[S]], S]

_MERGE_EVERY = 32


@dataclass(frozen=True)
class Source:
    """A labelled table, ready for passes."""

    name: str
    parts: Sequence[tuple[Part, int]]  # each with the position of its first row
    reader: OutcomeReader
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
    ) -> S:
        """Summarise every row that counts."""
        task = partial(_scan_part, self.reader, columns, summarise, merge, raw, strict)
        summaries = tracked(
            self.progress, stage, self.runner.map(task, self.parts), len(self.parts)
        )
        for merged in _reduce(merge, (summary for part in summaries for summary in part)):
            return merged
        raise DataError(f"{self.name}: every row has a weight of zero or no label. Give some.")


def _scan_part(
    reader: OutcomeReader,
    columns: Sequence[Column],
    summarise: Summarise[S],
    merge: Merge[S],
    raw: Sequence[str],
    strict: bool,
    part: tuple[Part, int],
) -> list[S]:
    batches = reader.batches(*part, columns, raw, strict)
    return _reduce(merge, (summarise(rows, batch) for rows, batch in batches if len(rows)))


def _reduce(merge: Merge[S], summaries: Iterable[S]) -> list[S]:
    """Merge down to one summary, or none, without ever holding many."""
    held: list[S] = []
    for summary in summaries:
        held.append(summary)
        if len(held) == _MERGE_EVERY:
            held = [merge(held)]
    return [merge(held)] if len(held) > 1 else held
