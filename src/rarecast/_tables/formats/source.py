"""``Source``, the interface of every format: column names, and stored values a chunk at a time.

To add a file format:

1. Subclass ``Source`` in a new module of this folder; ``parquet.py`` is the shortest example.
   ``__init__`` takes a ``StoredFile``, finds the column names and calls ``Source.__init__``.
   ``chunks`` yields the cells as they are stored, and ``parsing/`` converts them. Keep no file open
   between calls, since a source is pickled for cluster workers.
2. Register it in ``files.py``, whose docstring lists the places.
3. If it takes ``encoding``, ``separator``, ``sheet`` or ``header``, list them in ``file_options``,
   and name the format in ``_APPLIES_TO`` in ``../ignored.py``.
4. To write the format too, add it to ``_FORMATS`` and ``write_table`` in ``../writing.py``.
5. Add it to ``FORMATS`` in tests/tables/test_formats.py, and name it where the others are named:
   docs/input.md, and the docstrings in ``_cli/train.py`` and ``_api/tables.py``.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from rarecast._core.finding import Finding
from rarecast._tables.names import ColumnNames

CHUNK_ROWS = 131_072


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows as stored. ``locate`` names a row for messages, as in "a.csv, line 7"."""

    columns: dict[str, pl.Series]
    rows: int
    locate: Callable[[int], str]
    findings: Sequence[Finding] = ()


class Source(ABC):
    """One file, or one slice of a frame. It is picklable and can be read many times.

    ``name`` identifies it in messages. ``dtypes`` has each column's stored type, and is None for a
    text format. ``details`` is what ``rarecast inspect`` shows, and must have the key "format".
    """

    separator: str | None = None
    """The field separator, which suggests the decimal mark of an ambiguous number."""
    decimal: str | None = None
    """The decimal mark that the numbers in the first rows agree on."""
    file_options: tuple[str, ...] = ()
    """Which of encoding, separator, sheet and header the format takes."""
    checks_rows = False
    """Whether its chunks can have findings."""

    def __init__(
        self,
        name: str,
        names: ColumnNames,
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

        A text format may return a column in ``numbers`` already parsed, in any chunk where
        it holds nothing but plain numbers.
        """


def row_locator(name: str, unit: str, first: int) -> Callable[[int], str]:
    """Return a ``locate`` function for rows that are numbered consecutively from ``first``."""
    return lambda row: f"{name}, {unit} {first + row}"


def joined_locator(pieces: Sequence[tuple[int, Callable[[int], str]]]) -> Callable[[int], str]:
    """Return a ``locate`` function for joined pieces, given each one's row count and ``locate``."""
    starts = [0, *accumulate(rows for rows, _ in pieces)]

    def locate(row: int) -> str:
        piece = bisect_right(starts, row) - 1
        return pieces[piece][1](row - starts[piece])

    return locate
