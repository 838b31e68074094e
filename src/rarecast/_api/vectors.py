"""One argument or column, from any array library, that can name its rows in an error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.errors import DataError


@dataclass(frozen=True)
class Vector:
    """One value for each row."""

    name: str
    values: NDArray[Any]
    locate: Callable[[int], str] | None = None  # a row's place in its file

    @classmethod
    def of(cls, name: str, given: object) -> "Vector":
        """Take a list, an array, a series or a frame of one column."""
        try:
            values = np.asarray(given)
            if np.ma.is_masked(given):
                values = np.where(np.ma.getmaskarray(given), None, values.astype(object))  # type: ignore[call-overload]
            elif values.dtype.kind == "U" and isinstance(given, list | tuple):
                values = np.array(given, dtype=object)  # or NaN would become the label "nan"
        except (TypeError, ValueError) as error:
            raise DataError(f"{name}: not an array ({error}). Give one value a row.") from None
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            found = f"shape {values.shape}" if values.ndim else f"one {type(given).__name__}"
            remedy = "Give an array with one value for each row."
            if values.ndim == 2 and name.startswith("y_proba"):
                remedy = (
                    "If this is from predict_proba, give the event's column alone. "
                    "To compare models, give evaluate a dict of names and columns."
                )
            raise DataError(f"{name}: found {found}. {remedy}")
        if not len(values):
            raise DataError(f"{name}: there are no rows. Give at least one.")
        return cls(name, values)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_numeric(self) -> bool:
        """Whether the values are stored as numbers or booleans."""
        return self.values.dtype.kind in "biuf"

    def check_length(self, other: "Vector") -> None:
        """Refuse a length that differs from the other's."""
        if len(self) != len(other):
            raise DataError(
                f"{self.name} has {len(self):,} rows, but {other.name} has {len(other):,}. "
                "Give one value for each row, in the same order."
            )

    def refuse(self, bad: Bools, kind: str, remedy: str) -> None:
        """Raise for the first of the bad rows, if there are any."""
        if not bad.any():
            return
        row, count = int(bad.argmax()), int(bad.sum())
        value = self.values[row]
        place = self.locate(row) if self.locate else f"{self.name}[{row}]"
        found = f'"{value}"' if isinstance(value, str) else "nothing" if value is None else value
        rows = f"{count:,} of {len(self):,} rows {'is' if count == 1 else 'are'} {kind}"
        raise DataError(f"{place}: found {found}; {rows}. {remedy}")

    def numbers(self) -> Floats:
        """Return the values as finite floats."""
        if self.values.dtype.kind in "mM":
            raise DataError(f"{self.name}: found times. Convert them to numbers, such as of days.")
        if self.is_numeric:
            numbers = self.values.astype(np.float64, copy=False)
        else:
            numbers = np.array([_number(value) for value in self.values.tolist()])
        if not np.isfinite(numbers).all():
            self.refuse(
                ~np.isfinite(numbers),
                "missing, infinite or not a number",
                "Fill in or drop those rows.",
            )
        return numbers

    @cached_property
    def levels(self) -> tuple[list[Any], NDArray[np.integer]]:
        """The distinct values, with None for missing, and each row's index among them."""
        values = self.values
        if self.is_numeric:
            low, high = values.min(), values.max()
            is_high = values == high
            if low == high:
                return [low.item()], np.zeros(len(values), np.int8)
            if np.count_nonzero(is_high) + np.count_nonzero(values == low) == len(values):
                return [low.item(), high.item()], is_high.view(np.int8)
        if values.dtype.kind in "biufM":
            unique, codes = np.unique(values, return_inverse=True)
            distinct = unique.astype(
                "M8[us]" if unique.dtype == "M8[ns]" else unique.dtype
            ).tolist()
        else:
            index: dict[Any, int] = {}
            try:
                codes = np.array([index.setdefault(v, len(index)) for v in values.tolist()])
            except TypeError as error:
                raise DataError(f"{self.name}: {error}. Give one plain value a row.") from None
            distinct = list(index)
        return [_plain(value) for value in distinct], codes

    def codes(self) -> Ints:
        """Return an index that is equal where the values are; none may be missing."""
        distinct, codes = self.levels
        if None in distinct:
            missing = np.array([value is None for value in distinct])
            self.refuse(missing[codes], "missing", "Fill in or drop those rows.")
        return codes.astype(np.int64, copy=False)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _plain(value: Any) -> Any:
    """Return a Python value, with None for each library's way of saying that there is none."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value if value.strip() else None
    return None if type(value).__name__ == "NAType" or value != value else value
