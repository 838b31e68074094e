"""Parquet files, read a range of rows at a time."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from rarecast._tables.names import Names
from rarecast._tables.source import CHUNK_ROWS, Chunk, Source, counted_from
from rarecast._tables.stored import StoredFile, refusing_damage

_CELLS_A_READ = 2**24


class Parquet(Source):
    """A Parquet file."""

    def __init__(self, file: StoredFile) -> None:
        self._file = file
        with refusing_damage(file.name, "Parquet file"):
            schema = self._scan().collect_schema()
            self._rows: int = self._scan().select(pl.len()).collect().item()
        names = Names(file.name, schema.names())
        super().__init__(file.name, names, schema.dtypes(), {"format": "Parquet"})

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._file.path, glob=False, hive_partitioning=False)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield chunks of one size, whatever the row groups."""
        self._file.check_unchanged()
        scan = self._scan().select(pl.nth([self.names.places[name] for name in names]))
        step = CHUNK_ROWS * min(8, max(1, _CELLS_A_READ // (CHUNK_ROWS * max(1, len(names)))))
        for start in range(0, self._rows or 1, step):
            with refusing_damage(self.name, "Parquet file"):
                columns = scan.slice(start, step).collect().get_columns() if names else []
            for offset in range(0, min(step, self._rows - start) or 1, CHUNK_ROWS):
                yield Chunk(
                    {
                        n: c.alias("").slice(offset, CHUNK_ROWS)
                        for n, c in zip(names, columns, strict=True)
                    },
                    min(CHUNK_ROWS, self._rows - start - offset),
                    counted_from(self.name, "row", start + offset + 1),
                )
