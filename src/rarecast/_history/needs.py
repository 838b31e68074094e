"""How much history the chosen features need, measured on the training rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY
from rarecast._core.time.span import TimeRange
from rarecast._history.copies import repeats_rows
from rarecast._history.rows import ARRIVAL, EVENT, TIME, key_of, known_events, label_names
from rarecast._history.spec import HistorySpec
from rarecast._history.statistics import HistoryFeature

HOLIDAY = 2 * DAY
LULL_WEEKS = 3  # a shorter lull may be a holiday
_STRETCHES = 1000  # about how many stretches of time the rows are counted in
_MIN_SIZES, _MAX_SIZES = 20, 50_000
_OTHER_UNIT = 20  # the least factor by which another unit moves both small and large values
_ALIKE = 5  # the most by which the factors of the small and the large values then differ


def with_features(
    spec: HistorySpec, features: Sequence[HistoryFeature], rows: pl.DataFrame
) -> HistorySpec:
    """Return the spec of the chosen features, with the figures that a history is compared with."""
    if not features:
        return spec
    spec = structs.replace(spec, features=tuple(features))
    rows = rows.select(TIME, *label_names(rows), *map(key_of, spec.sources)).drop_nulls(TIME)
    span = TimeRange.of(rows[TIME].to_numpy(), spec.time)
    rows = rows.filter(pl.col(TIME).is_between(span.first, span.last))
    times, labels = np.sort(rows[TIME].to_numpy()), rows[EVENT]
    longest = max(window + delay.length for window, delay in spec.look_backs)
    # The model has learnt from many rows with as little past as half the table.
    min_past = min(longest, span.length / 2)
    ends = times[times.searchsorted(times[0] + min_past) :: len(times) // _STRETCHES + 1]
    latest = rows.filter(pl.col(TIME) >= times[len(times) * 3 // 4])
    return structs.replace(
        spec,
        min_past=min_past,
        max_pause=max_pause(
            [f.window for f in spec.features], float(np.diff(times).max()), spec.time
        ),
        start=float(times[0]),
        rows=len(times),
        min_rows=int((times.searchsorted(ends) - times.searchsorted(ends - min_past)).min()),
        entity_counts=tuple(
            rows[key_of(entity)].drop_nulls().n_unique() for entity in spec.entities
        ),
        labelled_share=labels.count() / len(times),
        event_rate=int(labels.sum()) / max(labels.count(), 1),
        max_quiet=_max_quiet(rows.drop_nulls(EVENT).sort(TIME)),
        known_shares=tuple(known_share(e, latest, rows, min_past / 4) for e in spec.entities),
        copied_events=copied_share(spec, rows.filter(pl.col(EVENT))),
        repeats_rows=repeats_rows(spec, rows),
        sizes=tuple(usual_sizes(rows[key_of(column)]) for column in spec.numbers),
        blank_shares=tuple(_blank_shares(rows, column) for column in spec.sources),
        deepest_lull=_deepest_lull(times, LULL_WEEKS * week(spec.time, min_past)),
    )


def week(time: Column, min_past: float) -> float:
    """Return a week, or a like part of the past that is needed if the times are not dates."""
    return 7 * DAY if time.kind == "date" else min_past / 8


def _deepest_lull(times: Floats, length: float) -> float:
    """Return the least share that a stretch has of the rows of a busier one on each side of it."""
    ends = times[:: len(times) // _STRETCHES + 1]
    counts = times.searchsorted(ends, "right") - times.searchsorted(ends - length, "right")
    before, after = np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1]
    return float((counts / np.minimum(before, after).clip(1)).min())


def blanks(rows: pl.DataFrame, column: Column) -> tuple[Bools, Bools]:
    """Mark a column's empty cells, and its numbers that are zero or negative."""
    values = rows[key_of(column)]
    is_empty = values.is_null().to_numpy()
    return is_empty, values.to_numpy() <= 0 if column.kind == "number" else np.zeros_like(is_empty)


def _blank_shares(rows: pl.DataFrame, column: Column) -> tuple[float, float]:
    is_empty, is_zero = blanks(rows, column)
    return float(is_empty.mean()), float(is_zero.mean())


def known_share(entity: Column, rows: pl.DataFrame, history: pl.DataFrame, age: float) -> float:
    """Return the share of the rows whose entity has a row that is at least this much older."""
    key = key_of(entity)
    both = pl.concat([table.select(key, TIME) for table in (history, rows)])
    first = both.group_by(key).agg(first=pl.col(TIME).min())
    known = rows.select(key, TIME).join(first, on=key).filter(pl.col(TIME) - pl.col("first") >= age)
    return known.height / rows.height


def copied_share(spec: HistorySpec, rows: pl.DataFrame) -> float:
    """Return the share of the rows that repeat another in every column that the features read."""
    distinct = rows.select(TIME, *map(key_of, spec.sources)).n_unique()
    return 1 - distinct / rows.height if rows.height else 0.0


def _max_quiet(labelled: pl.DataFrame) -> int:
    """Return the most labelled rows between one event and the next, or one report and the next."""
    places = np.flatnonzero(labelled[EVENT].to_numpy())
    if ARRIVAL in labelled:
        places = labelled[TIME].to_numpy().searchsorted(known_events(labelled)[TIME].sort())
    return int(np.diff(places, prepend=0, append=labelled.height).max())


def usual_sizes(numbers: pl.Series) -> tuple[float, float]:
    """Return the first and last decile of the non-zero sizes; zeros if there are too few."""
    sizes = np.abs(numbers.gather_every(len(numbers) // _MAX_SIZES + 1).to_numpy())
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    low, high = np.quantile(sizes, [0.1, 0.9]) if len(sizes) >= _MIN_SIZES else (0, 0)
    return float(low), float(high)


def is_rescaled(
    sizes: tuple[float, float], others: tuple[float, float], factor: float = _OTHER_UNIT
) -> bool:
    """Say whether two `usual_sizes` differ as the same numbers in two units would."""
    if not all((*sizes, *others)):
        return False
    low, high = sorted(size / other for size, other in zip(sizes, others, strict=True))
    return (low > factor or high < 1 / factor) and high < _ALIKE * low


def max_pause(windows: Sequence[float], seen: float, time: Column) -> float:
    """Return the longest ordinary time with no row: as ``seen``, or too short to matter."""
    slack = HOLIDAY if time.kind == "date" else max(windows) / 30
    has_weekends = time.kind == "date" and 1.5 * DAY < seen < 5 * DAY
    negligible = min(max(min(windows) / 4, slack), max(windows) / 10)
    return max(1.5 * seen, seen + HOLIDAY if has_weekends else seen, negligible)
