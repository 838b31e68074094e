"""A pass over a table: collectors summarise each batch, and their summaries are merged in order.

The parts of a table are the tasks, so a pass is the same on threads and on a cluster.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.runner import Progress, Runner, silent, tracked
from rarecast._tables.table import Batch, Part, Table

_MERGE_EVERY = 32


class _HasRows(Protocol):
    @property
    def rows(self) -> int: ...


B = TypeVar("B", bound=_HasRows)  # a kind of batch
B_contra = TypeVar("B_contra", contravariant=True)
S = TypeVar("S")  # a summary


@dataclass(frozen=True, eq=False)
class Collector(Generic[B_contra, S]):
    """One thing to learn from a pass. Its functions must pickle."""

    summarise: Callable[[B_contra], S]
    merge: Callable[[Sequence[S]], S]  # merges the summaries of consecutive rows
    columns: Sequence[Column] = ()  # the columns that it needs parsed
    raw: Sequence[str] = ()  # the columns that it needs as they are stored
    takes_empty: bool = False  # whether it is also given the batches that have no rows


@dataclass(frozen=True)
class Batches(Generic[B]):
    """What a pass goes over: some parts, and a function that reads the batches of one part."""

    name: str
    parts: Sequence[Any]
    read: Callable[[Sequence[Column], Sequence[str], Any], Iterator[B]]
    runner: Runner
    progress: Progress = silent


def batches_of(table: Table, runner: Runner, *, strict: bool = False) -> Batches[Batch]:
    """Go over every row of a table. Unless ``strict``, an unreadable cell is missing."""
    return Batches(table.name, table.parts, partial(_read, strict), runner)


def _read(
    strict: bool, columns: Sequence[Column], raw: Sequence[str], part: Part
) -> Iterator[Batch]:
    return part.batches(list({c.name: c for c in columns}.values()), raw=raw, strict=strict)


@dataclass(frozen=True)
class Results:
    """Each collector's summary of the whole table, and the number of rows in each part."""

    summaries: dict[Collector[Any, Any], Any]
    part_rows: list[int]

    def __getitem__(self, collector: Collector[Any, S]) -> S:
        summary: S = self.summaries[collector]
        return summary

    def get(self, collector: Collector[Any, S] | None) -> S | None:
        """Return the summary of a collector that may have been left out."""
        return None if collector is None else self[collector]


def scan(batches: Batches[B], *collectors: Collector[B, Any] | None, stage: str = "") -> Results:
    """Read the table once for all the collectors that are not None."""
    present, part_rows = list(filter(None, collectors)), []
    columns = [column for collector in present for column in collector.columns]
    raw = list(dict.fromkeys(name for collector in present for name in collector.raw))
    task = partial(_scan_part, partial(batches.read, columns, raw), present)
    by_part = batches.runner.map(task, batches.parts)

    def summaries() -> Iterator[list[list[Any]]]:
        for rows, of_part in tracked(batches.progress, stage, by_part, len(batches.parts)):
            part_rows.append(rows)
            yield of_part

    merged = _merged(present, summaries())
    if not all(merged):
        raise DataError(f"{batches.name}: every row has a weight of zero or no label. Give some.")
    return Results({c: summary for c, [summary] in zip(present, merged, strict=True)}, part_rows)


def collect(batches: Batches[B], collector: Collector[B, S], stage: str = "") -> S:
    """Read the table for one collector."""
    return scan(batches, collector, stage=stage)[collector]


def _scan_part(
    read: Callable[[Any], Iterator[B]], collectors: Sequence[Collector[B, Any]], part: Any
) -> tuple[int, list[list[Any]]]:
    rows = 0

    def summaries() -> Iterator[list[list[Any]]]:
        nonlocal rows
        for batch in read(part):
            rows += batch.rows
            yield [[c.summarise(batch)] if batch.rows or c.takes_empty else [] for c in collectors]

    merged = _merged(collectors, summaries())
    return rows, merged


def _merged(
    collectors: Sequence[Collector[Any, Any]], pieces: Iterable[list[list[Any]]]
) -> list[list[Any]]:
    """Merge each collector's summaries into at most one, holding only a few at a time."""
    held: list[list[Any]] = [[] for _ in collectors]
    for piece in pieces:
        for collector, summaries, more in zip(collectors, held, piece, strict=True):
            summaries += more
            if len(summaries) == _MERGE_EVERY:
                summaries[:] = [collector.merge(summaries)]
    return [
        [collector.merge(summaries)] if len(summaries) > 1 else summaries
        for collector, summaries in zip(collectors, held, strict=True)
    ]
