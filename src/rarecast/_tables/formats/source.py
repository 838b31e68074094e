"""What every format offers: column names, and the stored values a chunk at a time."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from rarecast._core.finding import Finding
from rarecast._tables.names import Names

CHUNK_ROWS = 131_072


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows as stored."""

    columns: dict[str, pl.Series]
    rows: int
    locate: Callable[[int], str]
    findings: Sequence[Finding] = ()


class Source(ABC):
    """One file, or one slice of a frame. It is picklable and can be read many times."""

    separator: str | None = None
    decimal: str | None = None
    """The decimal mark that the numbers in the first rows agree on."""
    file_options: tuple[str, ...] = ()
    """Which of encoding, separator, sheet and header the format takes."""
    checks_rows = False
    """Whether its chunks can have findings."""

    def __init__(
        self,
        name: str,
        names: Names,
        dtypes: Sequence[pl.DataType] | None,
        details: dict[str, str],
        findings: Sequence[Finding] = (),
    ) -> None:
        self.name = name
        self.names = names
        self.dtypes = dict(zip(names.columns, dtypes, strict=True)) if dtypes else {}
        self.details = details
        self.findings = [*findings, *names.findings]

    @abstractmethod
    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield at least one chunk of the named columns.

        A text format may hand over a column in ``numbers`` already parsed, in any chunk where
        it holds nothing but plain numbers.
        """


def counted_from(name: str, unit: str, first: int) -> Callable[[int], str]:
    """Return the ``locate`` of rows that are numbered without gaps."""
    return lambda row: f"{name}, {unit} {first + row}"


def counted_across(pieces: Sequence[tuple[int, Callable[[int], str]]]) -> Callable[[int], str]:
    """Return the ``locate`` of joined pieces, given each one's rows and its own ``locate``."""
    starts = [0, *accumulate(rows for rows, _ in pieces)]

    def locate(row: int) -> str:
        place = bisect_right(starts, row) - 1
        return pieces[place][1](row - starts[place])

    return locate
