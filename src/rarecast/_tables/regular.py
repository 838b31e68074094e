"""The rows of a block whose grid has been checked, parsed by Polars."""

from collections.abc import Collection

import polars as pl

from rarecast._tables.grid import Grid
from rarecast._tables.numbers import is_exact


def parse_block(
    block: bytes, grid: Grid, separator: str, places: Collection[int], numbers: set[int]
) -> dict[int, pl.Series]:
    """Return the columns at these places: those in ``numbers`` as floats, the rest as text.

    A column that loses something as floats is read as text after all.
    """
    keys = [f"c{place}" for place in range(grid.width)]
    # Our own first line also stops Polars from taking a row such as "x^2" for compressed data.
    text = b"".join([separator.join(keys).encode(), b"\n", memoryview(block)[: grid.size]])

    def read(places: Collection[int], numbers: Collection[int]) -> dict[int, pl.Series]:
        if not places:
            return {}
        schema = {key: pl.Float64 if i in numbers else pl.String for i, key in enumerate(keys)}
        frame = pl.read_csv(
            text, separator=separator, schema=schema, columns=sorted(places), ignore_errors=True
        )
        return {place: frame[keys[place]] for place in places}

    columns = read(places, numbers)
    lossy = [place for place in numbers if not _is_faithful(columns[place], grid, place)]
    return columns | read(lossy, ())


def _is_faithful(values: pl.Series, grid: Grid, place: int) -> bool:
    if values.null_count() and values.null_count() != grid.empty_fields[place]:
        return False
    if any(value and value % 1 > 0 for value in values.head(20).to_list()):
        return True  # codes have no fractions
    return is_exact(values) and not grid.possible_codes[place]
