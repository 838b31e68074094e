"""Parquet files, read a range of rows at a time."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from rarecast._core.forks import require_polars_threads
from rarecast._tables.formats.source import CHUNK_ROWS, Chunk, Source, row_locator
from rarecast._tables.formats.stored import StoredFile, damaged, reporting_damage
from rarecast._tables.names import ColumnNames

_CELLS_PER_STEP = 2**24
# Polars loads a whole row group of each column that it reads, however few rows are wanted,
# so a long file is read a few columns at a time.
_READS_PER_STEP = 6


class ParquetFile(Source):
    """A Parquet file."""

    def __init__(self, file: StoredFile) -> None:
        require_polars_threads(f"Reading {file.name}")
        self._file = file
        with file.unchanged(), reporting_damage(file.name, "Parquet file"):
            schema = self._scan().collect_schema()
            self._rows: int = self._scan().select(pl.len()).collect().item()
        names = ColumnNames(file.name, schema.names())
        super().__init__(file.name, names, schema.dtypes(), {"format": "Parquet"})

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._file.path, glob=False, hive_partitioning=False)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield chunks of ``CHUNK_ROWS`` rows, whatever the size of the row groups."""
        require_polars_threads(f"Reading {self.name}")
        positions = [self.names.positions[name] for name in names]
        step = CHUNK_ROWS * min(8, max(1, _CELLS_PER_STEP // (CHUNK_ROWS * max(1, len(names)))))
        width = (
            max(1, len(positions) // _READS_PER_STEP) if self._rows > step else len(positions) or 1
        )
        for start in range(0, self._rows or 1, step):
            columns: list[pl.Series] = []
            for first in range(0, len(positions), width):
                scan = self._scan().select(pl.nth(positions[first : first + width]))
                with self._file.unchanged(), reporting_damage(self.name, "Parquet file"):
                    columns += scan.slice(start, step).collect().get_columns()
            if any(len(column) != min(step, self._rows - start) for column in columns):
                raise damaged(self.name, "Parquet file", ValueError("its row counts disagree"))
            for offset in range(0, min(step, self._rows - start) or 1, CHUNK_ROWS):
                yield Chunk(
                    {
                        n: c.alias("").slice(offset, CHUNK_ROWS)
                        for n, c in zip(names, columns, strict=True)
                    },
                    min(CHUNK_ROWS, self._rows - start - offset),
                    row_locator(self.name, "row", start + offset + 1),
                )
