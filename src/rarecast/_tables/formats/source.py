"""``Source``, the interface of every format: column names, and stored values a chunk at a time."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from rarecast._core.arrays import Bools, Ints
from rarecast._core.column import Column, ValueLabels
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._tables.names import ColumnNames

CHUNK_ROWS = 131_072

Locate = Callable[[int], str]
"""Names a row for messages, as in "a.csv, line 7"."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows as stored."""

    columns: dict[str, pl.Series]
    rows: int
    locate: Locate
    findings: Sequence[Finding] = ()
    is_empty: Bools | None = None  # marks a file's records that have no values, such as ",,"

    def take(self, rows: Ints) -> "Chunk":
        """Return some of the rows. Messages still name their places in the source."""
        return replace(
            self,
            columns={name: cells.gather(rows) for name, cells in self.columns.items()},
            rows=len(rows),
            locate=lambda row: self.locate(int(rows[row])),
            is_empty=None if self.is_empty is None else self.is_empty[rows],
        )


class Source(ABC):
    """One file, or one slice of a frame. It is picklable and can be read many times.

    ``name`` identifies it in messages. ``dtypes`` has each column's stored type, and is None for a
    text format. ``details`` is what ``rarecast inspect`` shows, and must have the key "format".
    """

    separator: str | None = None  # suggests the decimal mark of an ambiguous number
    decimal: str | None = None  # the mark that the numbers in the first rows agree on
    mixed_marks = False  # whether the parts of its table seem to have different decimal marks
    index: tuple[str, ...] = ()  # the columns of a pandas index, R's row names or side notes
    # The format's options among encoding, separator, sheet and header.
    file_options: tuple[str, ...] = ()
    labels: Mapping[str, ValueLabels] = {}  # each coded column's value labels
    shared_labels: Mapping[str, ValueLabels] = {}  # those of the table's first part that has any
    labelled_as_numbers: frozenset[str] = frozenset()  # columns whose labels are other codes
    serial_shift = 0  # days to add to serial numbers, as in a workbook of the 1904 system
    checks_rows = False  # whether its chunks can have findings
    digest = ""  # identifies what a view adds to the stored data
    # How the values of some columns were written before they were stored, as a new model must know.
    spellings: Mapping[str, Column] = {}
    related: Mapping[str, Sequence["Source"]] = {}  # the tables that are stored with it

    def __init__(
        self,
        name: str,
        names: ColumnNames,
        dtypes: Sequence[pl.DataType] | None,
        details: dict[str, str],
        findings: Sequence[Finding] = (),
    ) -> None:
        if not names.columns:
            raise DataError(f"{name} has no columns. Check the export that made it.")
        self.name, self.names, self.details = name, names, details
        self.dtypes = dict(zip(names.columns, dtypes, strict=True)) if dtypes else {}
        self.findings = list(findings)

    @abstractmethod
    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield at least one chunk of the named columns.

        A text format may return a column in ``numbers`` already parsed, in any chunk where
        it holds nothing but plain numbers.
        """

    def pieces(self) -> Sequence["Source"]:
        """Return runs of the rows, in order, that can be read side by side."""
        return [self]


class MemorySource(Source):
    """Columns that are held in memory, with the number that each row has in messages."""

    def __init__(
        self,
        name: str,
        names: ColumnNames,
        columns: Sequence[pl.Series],
        rows: Sequence[int],
        details: dict[str, str],
        findings: Sequence[Finding] = (),
    ) -> None:
        super().__init__(name, names, [column.dtype for column in columns], details, findings)
        self._columns, self._rows = [column.alias("") for column in columns], rows

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield one chunk, without copying."""
        columns = {name: self._columns[self.names.positions[name]] for name in names}
        locate = row_locator(self.name, "row", self._rows)
        yield Chunk(columns, len(self._rows), locate)


class SourceView(Source):
    """A wrapper with another source's names and details. A subclass changes the chunks."""

    source: Source

    def __init__(self, source: Source) -> None:
        vars(self).update(vars(source), source=source)
        self.file_options, self.checks_rows = source.file_options, source.checks_rows


def whole_file(name: str, named: Sequence[tuple[str, pl.Series]], description: str) -> Source:
    """Return the source for the columns of a file that a library has loaded whole."""
    names = ColumnNames(name, [heading for heading, _ in named])
    rows = range(1, max((len(column) for _, column in named), default=0) + 1)
    return MemorySource(name, names, [decoded(c) for _, c in named], rows, {"format": description})


def decoded(column: pl.Series) -> pl.Series:
    """Return bytes as text if they are UTF-8, as pandas leaves the text of a SAS file."""
    if column.dtype == pl.Binary:
        with suppress(pl.exceptions.ComputeError):
            text = column.cast(pl.String)
            return column if text.str.contains(r"[\x00-\x08]").any() else text
    return column


def row_locator(name: str, unit: str, numbers: Sequence[int]) -> Locate:
    """Return a ``Locate`` for rows with these numbers. ``unit`` is a word such as "line"."""
    return lambda row: f"{name}, {unit} {numbers[row]}"


def joined_locator(pieces: Sequence[tuple[int, Locate]]) -> Locate:
    """Return a ``Locate`` for joined pieces, given each one's row count and ``Locate``."""
    starts = [0, *accumulate(rows for rows, _ in pieces)]

    def locate(row: int) -> str:
        piece = bisect_right(starts, row) - 1
        return pieces[piece][1](row - starts[piece])

    return locate
