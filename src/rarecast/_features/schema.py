"""The columns that a model reads, and their encoding as floats."""

import numpy as np
import polars as pl
from msgspec import Struct

from rarecast._core.arrays import Floats
from rarecast._core.columns import Column
from rarecast._core.text import text_key

_MICROSECONDS_A_DAY = 86_400e6
_NANOSECONDS_AN_HOUR = 3_600e9


class Input(Struct, frozen=True):
    """One column as training saw it. A category's code is its place in ``levels``.

    Levels are ``text_key`` spellings, with "" for missing. A model from elsewhere may tell apart
    levels that share a key: those keep their own spelling, and an exact match comes first.
    """

    column: Column
    levels: tuple[str, ...] = ()
    had_missing: bool = False


class Schema(Struct, frozen=True):
    """The inputs, in the order of the matrix."""

    inputs: tuple[Input, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        """How to read each input."""
        return tuple(each.column for each in self.inputs)


class Encoder:
    """Turns typed columns into the matrix. Missing values and unseen categories become NaN."""

    def __init__(self, schema: Schema) -> None:
        self._columns = schema.columns
        self._codes = [
            {level: float(code) for code, level in enumerate(each.levels)} for each in schema.inputs
        ]

    def matrix(self, frame: pl.DataFrame) -> Floats:
        """Encode a frame that has the schema's columns, as rows by inputs."""
        columns = np.empty((len(self._columns), frame.height))
        for index, column in enumerate(self._columns):
            series = frame.get_column(column.name)
            if column.kind == "category":
                columns[index] = self._category(index, series)
            elif column.kind == "number":
                columns[index] = series.to_numpy()
            else:
                unit = _MICROSECONDS_A_DAY if column.kind == "date" else _NANOSECONDS_AN_HOUR
                columns[index] = series.to_physical().to_numpy() / unit
        return columns.T

    def code(self, index: int, text: str | None) -> float:
        """Return the code of one cell of a category."""
        codes = self._codes[index]
        exact = codes.get(text or "")
        return codes.get(text_key(text or ""), np.nan) if exact is None else exact

    def _category(self, index: int, series: pl.Series) -> Floats:
        spellings = series.drop_nulls().unique()
        codes = [self.code(index, text) for text in (*spellings.to_list(), None)]
        places = series.cast(pl.Enum(spellings)).to_physical().cast(pl.UInt32)
        return np.array(codes).take(places.fill_null(len(spellings)).to_numpy())
