"""Computing features at any scale: rows go to buckets by key, and their values go back to parts.

Every step is a task whose result stays where it was computed. On a cluster, the rows therefore pass
from worker to worker, and never through the client.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.runner import Held, Runner
from rarecast._history.rows import TIME, HeldRows, key_of
from rarecast._history.spec import FeatureGroup
from rarecast._history.statistics import Values

_TASK_ROWS = 250_000

_Positions = NDArray[np.uint32]  # of some rows in their part
_Computed = tuple[_Positions, Values]


@dataclass(frozen=True)
class _Bucketed:
    """The rows of a frame that fall in one bucket. They are copied only to be used or sent."""

    frame: pl.DataFrame
    rows: _Positions | None  # None once the frame holds just these rows
    positions: _Positions

    def taken(self) -> pl.DataFrame:
        return self.frame if self.rows is None else self.frame[self.rows]

    def __reduce__(self) -> Any:
        return _Bucketed, (self.taken(), None, self.positions)

    def __sizeof__(self) -> int:
        return 8 * self.frame.width * len(self.positions)


def feature_values(
    group: FeatureGroup, wanted: HeldRows, past: HeldRows, runner: Runner
) -> list[Held[Values]]:
    """Return an array of features by rows for each frame of ``wanted``.

    A row's values are NaN if its key or its time is missing.
    """
    tasks = -(-(sum(wanted.sizes) + sum(past.sizes)) // _TASK_ROWS)
    buckets = range(int(np.clip(tasks, 1, runner.max_buckets)))

    def by_bucket(rows: HeldRows, names: list[str]) -> list[list[Held[_Bucketed]]]:
        split = partial(_split, key_of(group.key), names, len(buckets))
        pieces = runner.hold(split, rows.frames)
        return [[of_frame[bucket] for of_frame in pieces] for bucket in buckets]

    sides = by_bucket(wanted, group.own_columns), by_bucket(past, group.past_columns)
    computed = runner.hold(partial(_compute, group), zip(*sides, strict=True))
    by_part = (
        (size, [of_bucket[part] for of_bucket in computed])
        for part, size in enumerate(wanted.sizes)
    )
    return runner.hold(partial(_assemble, len(group.features)), by_part)


def bucket_of(key: str, buckets: int) -> pl.Expr:
    """Give each key one of so many buckets. The high bits of a key are the better mixed."""
    return pl.col(key) // 2**20 % buckets


def _split(key: str, names: list[str], buckets: int, held: Held[pl.DataFrame]) -> list[_Bucketed]:
    frame = held.value.select(pl.selectors.by_name(names, require_all=False))
    bucket = pl.when(pl.col(TIME).is_not_null()).then(bucket_of(key, buckets)).fill_null(buckets)
    numbers = frame.select(bucket.cast(pl.UInt16)).to_series().to_numpy()
    order = np.argsort(numbers, kind="stable").astype(np.uint32)
    ends = np.cumsum(np.bincount(numbers, minlength=buckets))[:buckets]
    return [_Bucketed(frame, rows, rows) for rows in np.split(order, ends)[:buckets]]


def _compute(
    group: FeatureGroup, sides: tuple[Sequence[Held[_Bucketed]], Sequence[Held[_Bucketed]]]
) -> list[_Computed]:
    wanted, past = (pl.concat(piece.value.taken() for piece in side) for side in sides)
    values = group.of_rows(group.sorted(past), wanted)
    positions = [piece.value.positions for piece in sides[0]]
    ends = np.cumsum([len(rows) for rows in positions])
    return list(zip(positions, np.split(values, ends[:-1], axis=1), strict=True))


def _assemble(features: int, part: tuple[int, Sequence[Held[_Computed]]]) -> Values:
    size, pieces = part
    values = np.full((features, size), np.nan, np.float32)
    for positions, computed in (piece.value for piece in pieces):
        values[:, positions] = computed
    return values
