"""Dates that are counts from an origin: Unix times, and a spreadsheet's serial numbers."""

import re
from collections.abc import Collection
from statistics import median

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import EPOCHS, Epoch
from rarecast._tables.parsing.dates import read_date

# Not 1.70001E+12: a spreadsheet has rounded that, and the time is lost.
_COUNT = r"^-?[0-9]+(?:[.,][0-9]+|[.,][0-9]{7,}[eE]\+?[0-9]+)?$"
SPELT = ((190_001, 219_913), (1.9e13, 2.2e13))
"""The ranges of numbers that spell a date, as yyyymm or yyyymmddHHMMSS, and so are not counts."""
PLACEHOLDER_COUNTS = (-9999, 1)
"""The range of the codes for no time among Unix times, such as 0 and -1."""
PLACEHOLDER_DAYS = (2_932_895, 2_932_897)
"""The range of the days since 1970 that stand for never: 31 December 9999, in any zone."""
MM, DD, _CLOCK = "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])", "([01][0-9]|2[0-3])[0-5][0-9]"
DATE_DIGITS = (
    f"^([0-9]{{2}}{MM}{DD}{_CLOCK}([0-5][0-9]([0-9]{{3}})?)?|({DD}{MM}|{MM}{DD})"
    f"([0-9]{{2}}{_CLOCK}[0-5][0-9]|(19|20)[0-9]{{2}}{_CLOCK}))$"
)
"""A date and a time, such as yymmddHHMMSS, whose digits have the size of a Unix time."""


def epoch_of(numbers: Collection[float]) -> Epoch | None:
    """Infer the numbers' epoch from their size. Return None for digits such as 2024010110.

    >>> epoch_of([45_292.5]), epoch_of([1_704_103_200_000]), epoch_of([20_240_101])
    ('serial', 'ms', None)
    """
    if 2 * sum(_spells_day(f"{number:.0f}") for number in numbers) >= len(numbers):
        return None
    size = median(map(abs, numbers))
    return next((name for name, c in EPOCHS.items() if c.usual[0] <= size < c.usual[1]), None)


def _spells_day(digits: str) -> bool:
    return bool(re.fullmatch("(19|20|21)[0-9]{6,12}", digits) and read_date(digits[:8], "ymd"))


def are_placeholders(counts: Floats, per_day: float) -> Bools:
    """Mark the Unix times that stand for none, or for never.

    >>> are_placeholders(np.array([-1, 0, 1_704_103_200, 253_402_300_799]), 86_400).tolist()
    [True, True, False, True]
    """
    (low, high), (first, end), days = PLACEHOLDER_COUNTS, PLACEHOLDER_DAYS, counts / per_day
    return np.asarray(((low <= counts) & (counts < high)) | ((first <= days) & (days < end)))


def read_counts(cells: pl.Series, epoch: Epoch) -> pl.Series:
    """Apply `read_count` to every cell."""
    plain = cells.set(~cells.str.contains(_COUNT), None).str.replace(",", ".", literal=True)
    moments = _microseconds(plain.cast(pl.Float64).to_numpy(), epoch)
    return pl.Series(moments, nan_to_null=True).cast(pl.Int64)


def read_count(text: str, epoch: Epoch) -> int | None:
    """Return microseconds since 1970; None unless the text is a count in this epoch's unit."""
    count = float(text.replace(",", ".")) if re.match(_COUNT, text) else np.nan
    moment = _microseconds(np.array([count]), epoch).item()
    return None if np.isnan(moment) else int(moment)


def _microseconds(counts: Floats, epoch: Epoch) -> Floats:
    unit = EPOCHS[epoch]
    is_valid = (unit.least <= np.abs(counts)) & (np.abs(counts) < unit.limit)
    for low, high in SPELT:
        is_valid &= (counts < low) | (counts >= high)
    if not unit.origin:
        days = counts / unit.per_day
        is_valid |= (np.abs(counts) < unit.least) & (days == np.floor(days))
        is_valid |= are_placeholders(counts, unit.per_day)
    ticks = np.rint((np.where(is_valid, counts, np.nan) - unit.origin) * unit.ticks)
    return np.asarray(ticks * unit.tick)
